//! Class loaders that a concurrent cycle keeps out of caution, and that a full GC would free. A census
//! counts them and all that they hold, where a graph shows that no root reaches them.

use std::collections::HashMap;

use crate::analysis::names::family;
use crate::recording::{Counts, Error, GcKind, Recording, Snapshot};

/// Fewer new copies of a class than this say nothing.
const LEAST_COPIES: u64 = 3;

/// Whether loaders have accumulated in concurrent cycles, and no full GC has been seen to keep them.
pub fn are_unconfirmed(recording: &Recording, snapshots: &[&Snapshot]) -> Result<bool, Error> {
    let [first, .., last] = snapshots else { return Ok(false) };
    if last.summary.kind == GcKind::Full {
        return Ok(false);
    }
    let copies_in = |snapshot| Ok::<_, Error>(copies(recording, &recording.counts(snapshot)?));
    let (before, now) = (copies_in(first)?, copies_in(last)?);
    let then = |key| before.get(key).copied().unwrap_or(1);
    let gains = now.iter().map(|(key, count)| (count.saturating_sub(then(key)), key));
    let Some((gain @ LEAST_COPIES.., key)) = gains.max() else { return Ok(false) };
    let Some(full) = snapshots.iter().rfind(|it| it.summary.kind == GcKind::Full) else {
        return Ok(true);
    };
    Ok(copies_in(full)?.get(key).is_none_or(|&kept| kept < then(key) + gain.div_ceil(2)))
}

/// For each class of loader and each class that several define, how many do.
fn copies<'a>(recording: &'a Recording, counts: &Counts) -> HashMap<(&'a str, &'a str), u64> {
    let mut rows: Vec<_> =
        counts.rows.iter().map(|row| (row.name.index(), row.loader, row.name)).collect();
    rows.sort_unstable_by_key(|row| (row.0, row.1));
    rows.dedup_by_key(|row| (row.0, row.1));
    let mut copies = HashMap::new();
    let shared = rows.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1);
    for &(_, loader, name) in shared.flatten() {
        let loader = recording.text(counts.loaders[loader as usize].1);
        *copies.entry((loader, family(recording.text(name)))).or_default() += 1;
    }
    copies
}
