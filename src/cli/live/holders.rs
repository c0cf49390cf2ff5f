//! The holders or references of a census, for `hookspot snapshot --detail`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use hookspot::analysis::filter::Filter;
use hookspot::analysis::names::{simple_name, source_name};
use hookspot::analysis::place::Place;
use hookspot::analysis::references::{self, Link};
use hookspot::probes::Detail;
use hookspot::recording::Census;
use serde::Serialize;

use crate::cli::output::{count, size};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::TextTable;

/// What a census has beyond its classes, for the classes that were chosen.
#[derive(Default, Serialize)]
pub struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<Link<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holders: Option<Vec<Holder<'a>>>,
    /// The bytes that no holder has.
    #[serde(skip_serializing_if = "Option::is_none")]
    unattributed_bytes: Option<u64>,
    /// The rows that were cut, and their bytes.
    #[serde(skip)]
    cut: (usize, u64),
}

#[derive(Serialize)]
struct Holder<'a> {
    holder: Place<&'a str>,
    container: &'a str,
    instances: u64,
    bytes: u64,
    /// The class of which it has the most bytes.
    mostly: &'a str,
}

impl<'a> Details<'a> {
    /// The `top` largest holders or references, as `detail` says, if the census has them.
    pub fn new(census: &'a Census, detail: Detail, filter: &Filter, top: usize) -> Self {
        let (chosen, mut details) = (filter.choose(census), Self::default());
        if detail == Detail::Holders && census.holders.is_some() {
            let mut holders = holders(census, &chosen);
            details.cut = cut(&mut holders, top, |it| it.bytes);
            details.holders = Some(holders);
            let left = references::unattributed(census).into_iter().zip(&chosen);
            details.unattributed_bytes = Some(left.filter(|it| *it.1).map(|it| it.0.1).sum());
        } else if detail >= Detail::Refs && census.references.is_some() {
            let mut links = references::referrers(census, &chosen);
            details.cut = cut(&mut links, top, |it| it.bytes);
            details.references = Some(links);
        }
        details
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = TextTable::new(&[Right(19), Right(13), Left(0)]);
        if let Some(holders) = &self.holders {
            table.row(&[""]);
            table.row(&["objects", "bytes", "holder"]);
            for Holder { holder, container, instances, bytes, mostly } in holders {
                let [container, mostly] = [container, mostly].map(|it| simple_name(it));
                let what = format!("{} ({container}), mostly {mostly}", holder.describe());
                table.row(&[&count(*instances), &size(*bytes), &what]);
            }
        }
        if let Some(links) = &self.references {
            table.row(&[""]);
            table.row(&["references", "bytes", "from and to"]);
            for link in links {
                let what = format!("{} -> {}", link.from.describe(), source_name(link.to));
                table.row(&[&count(link.references), &size(link.bytes), &what]);
            }
        }
        if let (rows @ 1.., bytes) = self.cut {
            table.row(&[
                "",
                &size(bytes),
                &format!("in {} more; --top shows them", count(rows as u64)),
            ]);
        }
        if let Some(bytes) = self.unattributed_bytes {
            table.row(&["", &size(bytes), "unattributed"]);
        }
        table.write(out)
    }
}

fn holders<'a>(census: &'a Census, chosen: &[bool]) -> Vec<Holder<'a>> {
    let mut merged = BTreeMap::new();
    // The largest come first, so a holder is made from the class that it has most of.
    for held in references::holdings(census, chosen) {
        let (holder, container) = (held.holder, held.container);
        let empty = Holder { holder, container, instances: 0, bytes: 0, mostly: held.class };
        let sum = merged.entry((holder, container)).or_insert(empty);
        sum.instances += held.instances;
        sum.bytes += held.bytes;
    }
    let mut holders = Vec::from_iter(merged.into_values());
    holders.sort_by_key(|holder| Reverse(holder.bytes));
    holders
}

fn cut<T>(rows: &mut Vec<T>, top: usize, bytes: fn(&T) -> u64) -> (usize, u64) {
    let rest = rows.split_off(top.min(rows.len()));
    (rest.len(), rest.iter().map(bytes).sum())
}
