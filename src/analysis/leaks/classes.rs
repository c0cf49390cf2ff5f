//! Growth by class, which needs no holders.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::trend::Timeline;
use super::{MAX_SERIES, Point, Suspect};
use crate::analysis::names::family;
use crate::recording::{Counts, Error, Name, Recording, Snapshot};

/// The classes whose size grows by `least` bytes or more. Those of one name count together.
pub fn suspects(
    recording: &Recording,
    snapshots: &[&Snapshot],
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
    let timeline = Timeline::new(snapshots);
    let suspect = |(&(name, (instances, bytes)), values): (&(&str, (u64, u64)), Vec<f64>)| {
        let trend = timeline.judge(&values, least)?;
        let series = Point::series(snapshots, &values);
        Some(Suspect { instances, bytes, ..Suspect::new(name, &trend, series) })
    };
    Ok(candidates.iter().zip(series).filter_map(suspect).collect())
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
    let mut large: Vec<_> =
        totals.into_iter().filter(|(_, total)| total.1 as f64 >= least).collect();
    large.sort_unstable_by_key(|&(name, (_, bytes))| (Reverse(bytes), name));
    large.truncate(MAX_SERIES);
    large
}
