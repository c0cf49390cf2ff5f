//! Chooses the error to explain, and its graph.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::cause::Cause;
use crate::analysis::calls;
use crate::graph::{Head, Location, Occasion};
use crate::recording::{Entry, OutOfMemory, Recording, Snapshot, Tag};

/// An error, and what is known of its cause.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Death {
    #[serde(flatten)]
    pub error: OutOfMemory,
    /// The innermost frame that is not the JDK's, or else the innermost.
    pub site: Option<Location>,
    /// How many more are known to have followed it, and when the last error was recorded.
    pub later_errors: u64,
    pub last_error_ms: u64,
    /// The time of its graph.
    pub graph_ms: Option<u64>,
    /// What that graph shows.
    pub cause: Option<Cause>,
}

/// The time that some snapshots of a recording stand for. It is open at an end that they reach.
pub fn times(recording: &Recording, range: &[Snapshot]) -> RangeInclusive<u64> {
    let all = recording.snapshots();
    let time = |it: &Snapshot| it.summary.time_ms;
    let from = if range.first() == all.first() { 0 } else { range.first().map_or(u64::MAX, time) };
    let to = if range.last() == all.last() { u64::MAX } else { range.last().map_or(0, time) };
    from..=to
}

/// The errors of that time, oldest first. One that cannot be read is left out.
pub fn errors(recording: &Recording, range: &[Snapshot]) -> impl Iterator<Item = OutOfMemory> {
    let times = times(recording, range);
    recording.entries(Tag::OutOfMemory).filter_map(move |entry| match entry {
        Ok(Entry::OutOfMemory(error)) if times.contains(&error.time_ms) => Some(error),
        _ => None,
    })
}

impl Death {
    /// The last error, or the latest before it that has one of the `graphs` and is of the same shortage.
    pub fn find(recording: &Recording, range: &[Snapshot], graphs: &[&Head]) -> Option<Self> {
        let mut errors = Vec::from_iter(errors(recording, range));
        errors.sort_by_key(|error| error.time_ms);
        let last = errors.last()?;
        // An error's own graph begins before the next error is given one.
        let mut until = u64::MAX;
        let explained = errors.iter().rev().find_map(|error| {
            let (since, until) =
                (error.graph_since_ms?, std::mem::replace(&mut until, error.time_ms));
            let is_its = |head: &&&Head| match head.occasion {
                Some(Occasion::OutOfMemory) => (since..until).contains(&head.time_ms),
                _ => head.time_ms == since,
            };
            Some((error, graphs.iter().find(is_its)?.time_ms))
        });
        let explained = explained.filter(|&(error, time_ms)| {
            let is_alike =
                site(error) == site(last) || !has_emptied_within(range, time_ms..=last.time_ms);
            error.resource == last.resource && is_alike
        });
        let error = explained.map_or(last, |it| it.0);
        Some(Self {
            site: site(error).cloned(),
            later_errors: last.number.saturating_sub(error.number),
            last_error_ms: last.time_ms,
            graph_ms: explained.map(|it| it.1),
            cause: None,
            error: error.clone(),
        })
    }
}

fn site(error: &OutOfMemory) -> Option<&Location> {
    Some(&error.stack[calls::site(&error.stack)?])
}

fn has_emptied_within(snapshots: &[Snapshot], times: RangeInclusive<u64>) -> bool {
    let mut within = snapshots.iter().filter(|it| times.contains(&it.summary.time_ms));
    within.next().is_some_and(|first| within.any(|later| has_emptied(first, later)))
}

/// Whether the heap has lost a quarter of what it had. Only a full GC counts what fills the gaps after
/// large arrays, so between two kinds of census the objects must have become fewer too.
pub fn has_emptied(before: &Snapshot, after: &Snapshot) -> bool {
    let is_comparable =
        before.summary.kind == after.summary.kind || after.instances < before.instances / 4 * 3;
    is_comparable && after.bytes < before.bytes / 4 * 3 && after.summary.mismatch.is_none()
}
