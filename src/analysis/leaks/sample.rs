//! Picks the snapshots to read, so that a long recording takes no longer than a short one.

use crate::analysis::trend::jitter;
use crate::recording::Snapshot;

/// At most `limit` snapshots, spread over time, with the first and the last.
pub fn spread<'a>(snapshots: &[&'a Snapshot], limit: usize) -> Vec<&'a Snapshot> {
    if snapshots.len() <= limit {
        return snapshots.to_vec();
    }
    let last = snapshots.len() - 1;
    let time = |index: usize| snapshots[index].summary.time_ms as f64;
    let mut chosen = vec![0, last];
    // Half by time and half by count, as collections come in bursts.
    let slots = (limit - 2) / 2;
    for slot in 0..slots {
        let share = |turn: usize| (slot as f64 + jitter(2 * slot + turn)) / slots as f64;
        let at = time(0) + (time(last) - time(0)) * share(0);
        chosen.push(snapshots.partition_point(|s| (s.summary.time_ms as f64) < at).min(last));
        chosen.push((last as f64 * share(1)) as usize);
    }
    chosen.sort_unstable();
    chosen.dedup();
    chosen.into_iter().map(|index| snapshots[index]).collect()
}
