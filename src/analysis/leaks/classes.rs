//! Growth by class, which needs no holders.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::trend::Timeline;
use super::{Content, EVIDENCE, MAX_SERIES, Point, Suspect};
use crate::analysis::names::family;
use crate::recording::{Counts, Error, Name, Recording, Snapshot};

/// The classes whose size grows by `least` bytes or more. Those of one name count together.
pub fn suspects(
    recording: &Recording,
    snapshots: &[&Snapshot],
    timeline: &Timeline,
    least: f64,
) -> Result<Vec<Suspect>, Error> {
    let Some(last) = snapshots.last() else { return Ok(Vec::new()) };
    let candidates = candidates(recording, &recording.counts(last)?, least);
    let index: HashMap<&str, usize> = candidates.iter().zip(0..).map(|(c, i)| (c.0, i)).collect();
    let mut series = vec![vec![0.0; snapshots.len()]; candidates.len()];
    let mut known: Vec<Option<Option<usize>>> = Vec::new();
    let mut candidate = |name: Name| {
        known.resize(known.len().max(name.index() + 1), None);
        *known[name.index()].get_or_insert_with(|| index.get(family(recording.text(name))).copied())
    };
    for (at, snapshot) in snapshots.iter().enumerate() {
        for row in recording.counts(snapshot)?.rows {
            if let Some(candidate) = candidate(row.name) {
                series[candidate][at] += row.bytes as f64;
            }
        }
    }
    let suspect = |(&(name, (instances, bytes)), values): (&(&str, (u64, u64)), Vec<f64>)| {
        let trend = timeline.judge(&values, least)?;
        let series = Point::series(snapshots, &values);
        Some(Suspect { instances, bytes, ..Suspect::new(name, &trend, series) })
    };
    Ok(candidates.iter().zip(series).filter_map(suspect).collect())
}

pub fn largest(recording: &Recording, snapshot: &Snapshot) -> Result<Vec<Content>, Error> {
    let all = candidates(recording, &recording.counts(snapshot)?, snapshot.bytes as f64 / 100.0);
    let content =
        |(class, (instances, bytes)): (&str, _)| Content { class: class.into(), instances, bytes };
    Ok(all.into_iter().take(EVIDENCE).map(content).collect())
}

/// The instances and bytes of the classes that are now large enough to have grown by `least`.
fn candidates<'a>(
    recording: &'a Recording,
    now: &Counts,
    least: f64,
) -> Vec<(&'a str, (u64, u64))> {
    let mut totals: HashMap<&str, (u64, u64)> = HashMap::new();
    for rows in now.rows.chunk_by(|a, b| a.name == b.name) {
        let total = totals.entry(family(recording.text(rows[0].name))).or_default();
        total.0 += rows.iter().map(|row| row.instances).sum::<u64>();
        total.1 += rows.iter().map(|row| row.bytes).sum::<u64>();
    }
    let mut large: Vec<_> = totals
        .into_iter()
        .filter(|(name, total)| total.1 as f64 >= least && !is_filler(name))
        .collect();
    large.sort_unstable_by_key(|&(name, (_, bytes))| (Reverse(bytes), name));
    large.truncate(MAX_SERIES);
    large
}

/// What the collector puts in the gaps between objects.
fn is_filler(class: &str) -> bool {
    class.trim_start_matches("[L").starts_with("jdk.internal.vm.Filler")
}
