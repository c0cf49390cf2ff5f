//! Ranks sustained growth, and names the field to blame. `docs/leaks.md` explains the method.

mod blame;
mod classes;
mod finding;
mod history;
mod holders;
mod sample;
mod trend;

use std::cmp::Reverse;
use std::collections::HashSet;

pub use finding::*;
use history::History;
pub use trend::MIN_SNAPSHOTS;

use super::filter::Filter;
use super::names::family;
use super::references::unattributed;
use crate::recording::{Census, Error, Recording, Snapshot};

/// How many snapshots are read for their classes, and how many for their holders.
const CLASS_SAMPLES: usize = 160;
const HOLDER_SAMPLES: usize = 48;
/// How many classes or fields are traced, the largest first.
const MAX_SERIES: usize = 50_000;
/// An idle JVM drifts by less than this.
const MIN_GROWTH: u64 = 100_000;

/// `min_growth` is in bytes; by default it is 100 kB or a thousandth of the live heap.
pub fn find(
    recording: &Recording,
    range: &[Snapshot],
    filter: &Filter,
    min_growth: Option<u64>,
) -> Result<Findings, Error> {
    let mut usable: Vec<&Snapshot> =
        range.iter().filter(|s| s.summary.mismatch.is_none()).collect();
    if usable.len() < MIN_SNAPSHOTS {
        usable = range.iter().collect();
    }
    let (Some(first), Some(last)) = (usable.first(), usable.last()) else {
        return Ok(Findings::default());
    };
    let with_holders: Vec<&Snapshot> = usable.iter().copied().filter(|s| s.has_holders).collect();
    let for_classes = sample::spread(&usable, CLASS_SAMPLES);
    let for_holders = sample::spread(&with_holders, HOLDER_SAMPLES);
    let mut findings = Findings {
        snapshots: usable.len(),
        snapshots_with_holders: with_holders.len(),
        snapshots_left_out: range.len() - usable.len(),
        seconds: last.summary.time_ms.saturating_sub(first.summary.time_ms) as f64 / 1000.0,
        live_bytes: last.bytes,
        heap_max: last.summary.heap_max,
        min_growth_bytes: min_growth.unwrap_or(MIN_GROWTH.max(last.bytes / 1000)).max(1),
        marked: marked(&for_classes, &for_holders),
        ..Findings::default()
    };
    if usable.len() < MIN_SNAPSHOTS {
        return Ok(findings);
    }

    let least = findings.min_growth_bytes as f64;
    let mut suspects = classes::suspects(recording, &for_classes, least)?;
    if let Some(snapshot) = for_holders.last() {
        let census = recording.census(snapshot)?;
        findings.unattributed_share = Some(unattributed_share(&census, snapshot));
        let history = History::read(recording, &for_holders, &census)?;
        suspects.retain(|class| !holders::account_for(&history, &for_holders, class));
        for suspect in &mut suspects {
            suspect.largest_holders = largest_holders(&history, &suspect.class);
        }
        suspects.extend(holders::suspects(&history, &for_holders, least));
    }
    if !filter.is_empty() {
        let counts = recording.counts(last)?;
        let admitted = counts.rows.iter().filter(|row| {
            let (id, loader) = counts.loaders[row.loader as usize];
            filter.admits_class(recording.text(row.name))
                && filter.admits_loader(recording.text(loader), id)
        });
        let admitted = admitted.map(|row| family(recording.text(row.name))).collect();
        suspects.retain(|suspect| passes(suspect, filter, &admitted));
    }
    findings.rank(suspects);
    Ok(findings)
}

impl Findings {
    fn rank(&mut self, mut suspects: Vec<Suspect>) {
        suspects.sort_by(|a, b| b.bytes_per_hour.total_cmp(&a.bytes_per_hour));
        let collectable =
            |s: &Suspect| s.holder.as_ref().is_some_and(|h| h.place.kind.is_collectable());
        (self.collectable, self.suspects) = suspects.into_iter().partition(collectable);
        let free =
            (self.heap_max > 0).then(|| self.heap_max.saturating_sub(self.live_bytes) as f64);
        let until_full =
            |per_hour: f64| free.filter(|_| per_hour > 0.0).map(|f| f / per_hour * 3600.0);
        self.seconds_until_full = until_full(self.suspects.iter().map(|s| s.bytes_per_hour).sum());
        for suspect in &mut self.suspects {
            suspect.seconds_until_full = until_full(suspect.bytes_per_hour);
        }
        self.verdict = if self.suspects.is_empty() { Verdict::NoLeak } else { Verdict::Leak };
    }
}

/// The latest snapshot read with each distinct mark.
fn marked(for_classes: &[&Snapshot], for_holders: &[&Snapshot]) -> Vec<Snapshot> {
    let mut read = [for_classes, for_holders].concat();
    read.sort_by_key(|snapshot| Reverse(snapshot.number));
    let mut seen = HashSet::from([(&None, &None)]);
    read.retain(|snapshot| seen.insert((&snapshot.summary.mismatch, &snapshot.summary.graph_note)));
    read.into_iter().cloned().collect()
}

fn unattributed_share(census: &Census, snapshot: &Snapshot) -> f64 {
    unattributed(census).iter().map(|left| left.1).sum::<u64>() as f64
        / snapshot.bytes.max(1) as f64
}

/// The fields that have gained the most of a class or, if there is no telling, that have the most.
fn largest_holders(history: &History, class: &str) -> Vec<Share> {
    let Some(class) = history.class_id(class) else { return Vec::new() };
    let held = |field: usize| &history.fields[field].held[&class];
    let mut fields = history.classes[class].held_by.clone();
    fields.sort_by_cached_key(|&field| {
        let held = held(field);
        let now = held.instances.now as f64;
        let gain = held.instances.values.first().map_or(0.0, |before| (now - before) / now);
        Reverse(((gain * held.bytes as f64) as u64, held.bytes))
    });
    let share = |field: usize| Share {
        holder: holders::holder(history, field),
        instances: held(field).instances.now,
        bytes: held(field).bytes,
    };
    fields.into_iter().take(3).map(share).collect()
}

/// A field passes by its own class or by what it holds, unless it is excluded by name.
fn passes(suspect: &Suspect, filter: &Filter, admitted: &HashSet<&str>) -> bool {
    let owner = suspect.holder.as_ref().and_then(|holder| holder.place.class.as_deref());
    let named = || owner.into_iter().chain([suspect.class.as_str()]);
    let contents = suspect.contents.iter().map(|content| content.class.as_str());
    !named().any(|class| filter.exclude.iter().any(|pattern| pattern.matches(class)))
        && named().chain(contents).any(|class| admitted.contains(class))
}
