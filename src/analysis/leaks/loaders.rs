//! Class loaders that pile up: who keeps them, and whether anyone does.
//!
//! A loader, its classes and their static fields all reach each other, so a census may charge the
//! loader to a part of itself. And a concurrent cycle may keep loaders that a full GC would free.

use std::collections::HashMap;

use super::{LeakedLoaders, Suspect};
use crate::analysis::names::family;
use crate::recording::{Counts, Error, GcKind, Recording, Snapshot};

/// The JDK's classes whose instances belong to a loader, and point back to it.
pub const PARTS: [&str; 5] = [
    "java.lang.Class",
    "java.lang.Module",
    "java.lang.Package",
    "java.security.ProtectionDomain",
    "jdk.internal.loader.NativeLibraries",
];
/// Fewer new copies of a class than this are no pile.
pub const LEAST_COPIES: u64 = 3;

/// Loaders that have piled up in concurrent cycles, and that no full GC has been seen to keep.
pub fn unconfirmed(
    recording: &Recording,
    snapshots: &[&Snapshot],
) -> Result<Option<LeakedLoaders>, Error> {
    let [first, .., last] = snapshots else { return Ok(None) };
    if last.summary.kind == GcKind::Full {
        return Ok(None);
    }
    let copies_in = |snapshot| Ok::<_, Error>(copies(recording, &recording.counts(snapshot)?));
    let (before, now) = (copies_in(first)?, copies_in(last)?);
    let then = |key| before.get(key).copied().unwrap_or(1);
    let gains = now.iter().map(|(key, count)| (count.saturating_sub(then(key)), key));
    let Some((gain @ LEAST_COPIES.., key)) = gains.max() else { return Ok(None) };
    if let Some(full) = snapshots.iter().rfind(|s| s.summary.kind == GcKind::Full)
        && copies_in(full)?.get(key).is_some_and(|&kept| kept >= then(key) + gain.div_ceil(2))
    {
        return Ok(None);
    }
    let hours = last.summary.time_ms.saturating_sub(first.summary.time_ms).max(1) as f64 / 3.6e6;
    Ok(Some(LeakedLoaders {
        loader: key.0.into(),
        class: key.1.into(),
        count: now[key],
        per_hour: gain as f64 / hours,
    }))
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

/// Whether a suspect is only a part of the loaders that pile up, and not what keeps them.
pub fn is_part(suspect: &Suspect, is_reloaded: impl Fn(&str) -> bool) -> bool {
    let (Some(leaked), Some(holder)) = (&suspect.loaders, &suspect.holder) else { return false };
    let owner = holder.place.class.as_deref();
    owner.is_some_and(|it| it == leaked.loader || PARTS.contains(&it) || is_reloaded(it))
}

/// Makes one suspect of each pile of loaders: the field that keeps them, or else their class.
pub fn fold(parts: Vec<Suspect>, suspects: &mut Vec<Suspect>) {
    for part in parts {
        let Some(leaked) = part.loaders.clone() else { continue };
        let same =
            |it: &&mut Suspect| it.loaders.as_ref().is_some_and(|it| it.loader == leaked.loader);
        let whole = suspects.iter_mut().filter(same);
        match whole.max_by(|a, b| a.bytes_per_hour.total_cmp(&b.bytes_per_hour)) {
            Some(whole) => whole.absorb(part),
            None => suspects.push(Suspect {
                holder: None,
                class: leaked.loader,
                instances: leaked.count,
                estimated: true,
                causes: Vec::new(),
                reached_from: Vec::new(),
                alternatives: Vec::new(),
                ..part
            }),
        }
    }
}
