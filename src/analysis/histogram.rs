//! The classes of one census, largest first.

use std::cmp::Reverse;

use serde::Serialize;

use super::filter::Filter;
use crate::recording::{Counts, Recording};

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
    let mut lines: Vec<Line> = Vec::new();
    // Classes of one loader and name are neighbours in a snapshot.
    for rows in counts.rows.chunk_by(|a, b| (a.loader, a.name) == (b.loader, b.name)) {
        let (loader_id, loader) = counts.loaders[rows[0].loader as usize];
        let line = Line {
            name: recording.text(rows[0].name),
            loader: recording.text(loader),
            loader_id,
            instances: rows.iter().map(|row| row.instances).sum(),
            bytes: rows.iter().map(|row| row.bytes).sum(),
        };
        if (line.instances > 0 || line.bytes > 0)
            && filter.admits_class(line.name)
            && filter.admits_loader(line.loader, loader_id)
        {
            lines.push(line);
        }
    }
    lines.sort_unstable_by_key(|line| (Reverse(line.bytes), line.name, line.loader_id));
    lines
}
