//! The class counts of every snapshot, packed for the page. `counts.js` unpacks them.
//!
//! Each snapshot is stored as its changes from the one before: their number, then for each the gap
//! in class index and the change in instances and in bytes, all as postcard's varints.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use hookspot::analysis::filter::Filter;
use hookspot::analysis::names::source_name;
use hookspot::recording::{Recording, Row, Snapshot};
use serde::Serialize;

/// Past this, snapshots are left out evenly, so that the page stays quick to open.
const BUDGET_BYTES: usize = 32 << 20;

#[derive(Default, Serialize)]
pub struct Counts<'a> {
    loaders: Vec<&'a str>,
    /// The name and loader of each class.
    classes: Vec<(Cow<'a, str>, usize)>,
    /// The indices of the snapshots that are in `changes`.
    snapshots: Vec<usize>,
    changes: String,
}

/// Gives each class of the recording one index.
struct Indexer<'a, 'f> {
    recording: &'a Recording,
    filter: &'f Filter,
    counts: Counts<'a>,
    loaders: HashMap<(&'a str, u64), usize>,
    classes: HashMap<(&'a str, usize), Option<usize>>,
    /// For each name, the loader that it was last seen in and the answer then. This spares nearly
    /// every look-up by text.
    recent: Vec<Option<(usize, Option<usize>)>>,
    name_bytes: usize,
}

impl<'a> Counts<'a> {
    pub fn read(recording: &'a Recording, snapshots: &[Snapshot], filter: &Filter) -> Result<Self> {
        let (counts, loaders, classes, recent) = Default::default();
        let mut indexer =
            Indexer { recording, filter, counts, loaders, classes, recent, name_bytes: 0 };
        let (mut packed, mut previous) = (Vec::new(), Vec::new());
        for (at, snapshot) in snapshots.iter().enumerate() {
            let allowed = BUDGET_BYTES * (at + 1) / snapshots.len();
            if packed.len() + indexer.name_bytes > allowed && at + 1 < snapshots.len() {
                continue;
            }
            let current = indexer.amounts(snapshot)?;
            previous.resize(current.len(), (0, 0));
            let mut last = 0;
            let changed = current.iter().zip(&previous).enumerate().filter(|(_, (a, b))| a != b);
            let changes: Vec<(usize, i64, i64)> = changed
                .map(|(index, (now, then))| {
                    (index - std::mem::replace(&mut last, index), now.0 - then.0, now.1 - then.1)
                })
                .collect();
            packed = postcard::to_extend(&changes, packed)?;
            indexer.counts.snapshots.push(at);
            previous = current;
        }
        Ok(Self { changes: BASE64_STANDARD.encode(packed), ..indexer.counts })
    }
}

impl Indexer<'_, '_> {
    /// The instances and bytes of every class seen so far.
    fn amounts(&mut self, snapshot: &Snapshot) -> Result<Vec<(i64, i64)>> {
        let counts = self.recording.counts(snapshot)?;
        let mut amounts = vec![(0, 0); self.counts.classes.len()];
        for rows in counts.rows.chunk_by(|a, b| a.loader == b.loader) {
            let (id, name) = counts.loaders[rows[0].loader as usize];
            let name = self.recording.text(name);
            if !self.filter.admits_loader(name, id) {
                continue;
            }
            let loader = *self.loaders.entry((name, id)).or_insert_with(|| {
                self.name_bytes += name.len() + 16;
                self.counts.loaders.push(name);
                self.counts.loaders.len() - 1
            });
            for row in rows.iter().filter(|row| row.instances > 0) {
                let Some(index) = self.class(row, loader) else { continue };
                if index == amounts.len() {
                    amounts.push((0, 0));
                }
                amounts[index].0 += row.instances as i64;
                amounts[index].1 += row.bytes as i64;
            }
        }
        Ok(amounts)
    }

    fn class(&mut self, row: &Row, loader: usize) -> Option<usize> {
        match self.recent.get(row.name.index()) {
            Some(&Some((seen_in, index))) if seen_in == loader => return index,
            Some(_) => {}
            None => self.recent.resize(row.name.index() + 1, None),
        }
        let name = self.recording.text(row.name);
        let index = *self.classes.entry((name, loader)).or_insert_with(|| {
            self.filter.admits_class(name).then(|| {
                self.name_bytes += name.len() + 16;
                self.counts.classes.push((source_name(name), loader));
                self.counts.classes.len() - 1
            })
        });
        self.recent[row.name.index()] = Some((loader, index));
        index
    }
}
