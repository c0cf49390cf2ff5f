//! Which one: what divides an owner, the threads that work on it, and the answer of `why --in`.

use anyhow::Result;
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::inside::{self, Inside};
use hookspot::analysis::keys::{KeyPattern, MapKeys};
use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{Answer, Owner, Split, ThreadAtWork};
use hookspot::graph::GraphFile;
use serde::Serialize;

use crate::cli::output::{count, size};
use crate::cli::why::text::in_one_line;
use crate::cli::{graphs, headroom};

/// To open an owner takes a pass over the graph. So it is done for a few that have one part in so many of
/// the heap, and after the first only while the passes are over fewer objects than this.
const MOST_OPENED: usize = 3;
const OPENED_SHARE: u64 = 20;
const MOST_OBJECTS: u64 = 20_000_000;
/// How many classes, referrers and single keys are listed.
const MOST_ROWS: usize = 10;
const MOST_KEYS: usize = 5;

#[derive(Default, Serialize)]
pub struct CloseUp<'a> {
    under_keys: &'a [String],
    divisions: Vec<Division>,
    threads: &'a [ThreadAtWork],
    /// These two are only of the largest owners.
    classes: Option<Division>,
    /// Each is a number of references, what they are, and the way to one of them.
    referrers: Vec<(u64, String, String)>,
}

/// Parts of a whole.
#[derive(Serialize)]
struct Division {
    title: String,
    bytes: u64,
    /// Each with how deep it is in the one before.
    rows: Vec<(u64, String, usize)>,
}

/// Opens the first owners. The tree must be from [`Tree::build_numbered`].
pub fn open_largest(file: &GraphFile, tree: &Tree, answer: &Answer) -> Result<Vec<Inside>> {
    headroom::require(inside::memory_needed(file), "the analysis", graphs::ELSEWHERE)?;
    let most = MOST_OPENED.min((MOST_OBJECTS / file.end.objects.max(1)).max(1) as usize);
    let is_large = |it: &&Owner| OPENED_SHARE * it.retained_bytes >= answer.reachable_bytes;
    let large = answer.owners.iter().take(most).take_while(is_large).count();
    (0..large).map(|at| Ok(inside::inside(file, tree, answer, at)?)).collect()
}

impl<'a> CloseUp<'a> {
    pub fn new(owner: &'a Owner, inside: Option<&Inside>) -> Self {
        let splits = owner.splits.iter().map(|it| Division::of_split(it, owner.retained_bytes));
        Self {
            under_keys: &owner.under_keys,
            divisions: splits.chain(owner.keys.iter().map(Division::of_keys)).collect(),
            threads: &owner.threads_at_work,
            classes: inside.map(|it| Division::of_classes(it, owner.retained_bytes)),
            referrers: inside.map_or(Vec::new(), referrers),
        }
    }
}

fn referrers(Inside { referrers, unlisted_references, .. }: &Inside) -> Vec<(u64, String, String)> {
    let (shown, rest) = referrers.split_at(referrers.len().min(MOST_ROWS));
    let mut rows = Vec::from_iter(shown.iter().map(|it| {
        let place = if it.is_to_top { "" } else { ", within it" };
        let way = if it.path.len() > 1 { in_one_line(&it.path) } else { String::new() };
        (it.references, format!("{} -> {}{place}", it.link, simple_name(&it.class)), way)
    }));
    let more = rest.iter().fold(*unlisted_references, |sum, it| sum + it.references);
    rows.extend((more > 0).then(|| (more, "more".into(), String::new())));
    rows
}

impl Division {
    fn of_split(Split { by, shares, other_names, other_bytes, .. }: &Split, bytes: u64) -> Self {
        let mut rows =
            Vec::from_iter(shares.iter().map(|it| (it.retained_bytes, quoted(&it.name), 0)));
        rows.extend(
            (*other_names > 0).then(|| (*other_bytes, format!("{} more", count(*other_names)), 0)),
        );
        let (class, field) = by.rsplit_once('.').unwrap_or_default();
        Self { title: format!("By {}.{field}", simple_name(class)), bytes, rows }
    }

    fn of_keys(map: &MapKeys) -> Self {
        let mut title = format!("By the keys of {}", map.link);
        title.extend(map.within.iter().map(|key| format!(" under {}", quoted(key))));
        title += &match map.is_estimate {
            true => format!(", estimated from {} of {}", count(map.sampled), count(map.entries)),
            false => format!(", of which there are {}", count(map.entries)),
        };
        let mut division = Self { title, bytes: map.bytes, rows: Vec::new() };
        division.add_patterns(&map.patterns, map.is_estimate, 0);
        let unknown = (map.unknown_bytes, "under keys that the sample says nothing of".into(), 0);
        division.rows.extend((100 * map.unknown_bytes >= map.bytes).then_some(unknown));
        let stand_out =
            map.heaviest.iter().filter(|it| it.bytes >= 2 * map.bytes / map.entries.max(1));
        let heaviest = map.heaviest.iter().take(stand_out.count().clamp(1, MOST_KEYS));
        division.rows.extend(heaviest.map(|it| {
            let key = it.key.as_deref().map(|key| format!("the one key {}", quoted(key)));
            (it.bytes, key.unwrap_or("a key that the sample lacks".into()), 0)
        }));
        division
    }

    fn add_patterns(&mut self, patterns: &[KeyPattern], is_estimate: bool, depth: usize) {
        for it in patterns {
            let about = if is_estimate { "about " } else { "" };
            let mut text = format!("{} in {about}{} keys", quoted(&it.pattern), count(it.entries));
            if 200 * it.margin_bytes >= it.bytes {
                text += &format!(", give or take {}", size(it.margin_bytes));
            }
            self.rows.push((it.bytes, text, depth));
            self.add_patterns(&it.parts, is_estimate, depth + 1);
        }
    }

    fn of_classes(Inside { classes, .. }: &Inside, bytes: u64) -> Self {
        let (shown, rest) = classes.split_at(classes.len().min(MOST_ROWS));
        let mut rows = Vec::from_iter(
            shown.iter().map(|it| (it.bytes, format!("{} x {}", count(it.objects), it.class), 0)),
        );
        let more =
            (rest.iter().map(|it| it.bytes).sum(), format!("{} more", count(rest.len() as u64)), 0);
        rows.extend((!rest.is_empty()).then_some(more));
        Self { title: "Its classes, by their own bytes".into(), bytes, rows }
    }
}

fn quoted(name: &str) -> String {
    format!("\u{201c}{name}\u{201d}")
}
