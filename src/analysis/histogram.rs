//! The classes of one census, largest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::filter::Filter;
use crate::recording::{Census, Counts, Loader, Recording};

/// One name in one loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Line<'a> {
    pub name: &'a str,
    pub loader: &'a str,
    pub loader_id: u64,
    pub instances: u64,
    pub bytes: u64,
}

/// The classes that have instances. Hidden classes that share a name and a loader are one line.
pub fn histogram<'a>(recording: &'a Recording, counts: &Counts, filter: &Filter) -> Vec<Line<'a>> {
    // Classes of one loader and name are neighbours in a snapshot.
    let lines = counts.rows.chunk_by(|a, b| (a.loader, a.name) == (b.loader, b.name)).map(|rows| {
        let (loader_id, loader) = counts.loaders[rows[0].loader as usize];
        Line {
            name: recording.text(rows[0].name),
            loader: recording.text(loader),
            loader_id,
            instances: rows.iter().map(|row| row.instances).sum(),
            bytes: rows.iter().map(|row| row.bytes).sum(),
        }
    });
    ranked(lines, filter)
}

/// The same for a census that is in no recording.
pub fn of_census<'a>(census: &'a Census, filter: &Filter) -> Vec<Line<'a>> {
    let mut lines = BTreeMap::new();
    for class in &census.classes {
        let (name, Loader { id, name: loader }) =
            (&*class.name, &census.loaders[class.loader as usize]);
        let empty = Line { name, loader, loader_id: *id, instances: 0, bytes: 0 };
        let line = lines.entry((class.loader, name)).or_insert(empty);
        line.instances += class.instances;
        line.bytes += class.bytes;
    }
    ranked(lines.into_values(), filter)
}

fn ranked<'a>(lines: impl Iterator<Item = Line<'a>>, filter: &Filter) -> Vec<Line<'a>> {
    let mut lines = Vec::from_iter(lines.filter(|line| {
        (line.instances > 0 || line.bytes > 0)
            && filter.admits_class(line.name)
            && filter.admits_loader(line.loader, line.loader_id)
    }));
    lines.sort_unstable_by_key(|line| (Reverse(line.bytes), line.name, line.loader_id));
    lines
}
