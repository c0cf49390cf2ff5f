//! Whether a JVM was short of memory when some snapshots ended, or before.

use super::ending::{
    AFTERMATH_MS, AFTERMATH_SNAPSHOTS, Ending, Fullness, collector, is_nearly_full,
};
use super::inferred;
use crate::analysis::deaths;
use crate::recording::{OutOfMemory, Recording, Snapshot};

pub struct Trouble<'a> {
    /// An `OutOfMemoryError` often frees what filled the heap, as it unwinds a stack or stops a server.
    /// If the recording ends right after that, these lack the few snapshots of the emptied heap.
    pub snapshots: &'a [Snapshot],
    pub ending: Option<Ending>,
    /// The last time that something ran out, whatever came after.
    pub ran_out: Option<Ending>,
}

/// The trouble that the JVM is in at the last of `snapshots`.
pub fn ending(recording: &Recording, snapshots: &[Snapshot]) -> Option<Ending> {
    Trouble::read(recording, snapshots).ending
}

impl<'a> Trouble<'a> {
    pub fn read(recording: &Recording, range: &'a [Snapshot]) -> Self {
        let mut trouble = match deaths::errors(recording, range).last() {
            Some(error) => Self::of_error(recording, range, &error),
            None if recording.origin().is_some_and(|it| it.records_errors) => {
                Self { snapshots: range, ending: nearly_full(recording, range), ran_out: None }
            }
            None => {
                let snapshots = inferred::without_aftermath(recording, range);
                let ending = inferred::at_last(recording, snapshots);
                Self { snapshots, ending, ran_out: inferred::last_exhaustion(recording, snapshots) }
            }
        };
        let fall =
            trouble.snapshots.windows(2).rfind(|pair| deaths::has_emptied(&pair[0], &pair[1]));
        if let Some((ending, fall)) = trouble.ending.as_mut().zip(fall) {
            ending.since_ms = fall[1].summary.time_ms;
        }
        trouble
    }

    fn of_error(recording: &Recording, range: &'a [Snapshot], error: &OutOfMemory) -> Self {
        // The collection that the thread has waited for is still of the heap that ran out.
        let before = range.partition_point(|it| it.summary.time_ms < error.time_ms);
        let own = usize::from(error.graph_since_ms == Some(error.time_ms));
        let (up_to, after) = range.split_at(range.len().min(before + own));
        let ran_out = Some(Ending::of_error(error, up_to.last()));
        let is_recent =
            |it: &Snapshot| it.summary.time_ms.saturating_sub(error.time_ms) <= AFTERMATH_MS;
        if after.len() <= AFTERMATH_SNAPSHOTS && after.iter().all(is_recent) {
            return Self { snapshots: up_to, ending: ran_out, ran_out };
        }
        let is_still_full = ran_out.is_some_and(|it| it.state == Fullness::RanOut)
            && after.iter().all(|it| is_nearly_full(it, collector(recording)));
        let ending = if is_still_full { ran_out } else { nearly_full(recording, range) };
        Self { snapshots: range, ending, ran_out }
    }
}

fn nearly_full(recording: &Recording, snapshots: &[Snapshot]) -> Option<Ending> {
    let last = snapshots.last().filter(|it| is_nearly_full(it, collector(recording)))?;
    Some(Ending::at(last, Fullness::NearlyFull, 0))
}
