//! Infers an `OutOfMemoryError` from the censuses of an earlier release, whose agent did not record it.
//!
//! HotSpot seldom throws one before it has tried a full GC twice in a row, the second time without soft
//! references. That pair shows in the censuses, however little of the heap is in use: one large array may
//! be all that did not fit. Where a collector may try only once, the agent left a note.

use super::ending::{
    AFTERMATH_MS, AFTERMATH_SNAPSHOTS, Ending, Fullness, collector, is_for_room, is_nearly_full,
    share, used,
};
use crate::recording::{Entry, GcKind, Recording, Snapshot, Tag};

/// A full GC that leaves more than this has freed nothing that a program could run in.
const BRIM: f64 = 0.98;
/// One failed allocation takes at most this many full GCs.
const ATTEMPTS: usize = 4;
/// The cause of the last GC before metaspace runs out, on JDK 8 and on later ones.
const FOR_METASPACE: [&str; 2] = ["Last ditch collection", "Metadata GC Clear Soft References"];

/// Leaves out the few snapshots of a heap that an error has emptied.
pub fn without_aftermath<'a>(recording: &Recording, snapshots: &'a [Snapshot]) -> &'a [Snapshot] {
    let Some(last) = snapshots.last().filter(|_| at_last(recording, snapshots).is_none()) else {
        return snapshots;
    };
    let ends = (1..snapshots.len()).rev().take(AFTERMATH_SNAPSHOTS).map(|end| &snapshots[..end]);
    let is_recent =
        |it: &Snapshot| last.summary.time_ms.saturating_sub(it.summary.time_ms) <= AFTERMATH_MS;
    let mut ends = ends.take_while(|it| it.last().is_some_and(is_recent));
    ends.find(|it| exhaustion(it, collector(recording)).is_some()).unwrap_or(snapshots)
}

pub fn at_last(recording: &Recording, snapshots: &[Snapshot]) -> Option<Ending> {
    let (last, collector) = (snapshots.last()?, collector(recording));
    // A JVM may linger after the error, with a few more collections of other kinds.
    let lingers = |s: &&Snapshot| used(s).abs_diff(used(last)) <= used(last) / 20;
    let tail = snapshots.iter().rev().take(2 * ATTEMPTS).take_while(lingers).count();
    let earlier = |back| exhaustion(&snapshots[..snapshots.len() - back], collector);
    let is_sure = |found: &Ending| {
        found.state != Fullness::RanOut
            || is_nearly_full(last, collector)
            || !has_cycle_before_last(recording, snapshots)
    };
    let ran_out =
        ran_out(snapshots, collector).filter(is_sure).or_else(|| (1..tail).find_map(earlier));
    ran_out
        .or_else(|| {
            is_followed_by_error(recording, last).then(|| Ending::at(last, Fullness::RanOut, 1))
        })
        .or_else(|| {
            is_nearly_full(last, collector).then(|| Ending::at(last, Fullness::NearlyFull, 0))
        })
}

fn is_followed_by_error(recording: &Recording, snapshot: &Snapshot) -> bool {
    let mut errors = recording.entries(Tag::HeapRanOut);
    errors
        .any(|it| matches!(it, Ok(Entry::HeapRanOut(it)) if it.time_ms == snapshot.summary.time_ms))
}

/// Whether a concurrent cycle began between the last two full GCs. The program then ran between
/// them, so the second was no retry.
fn has_cycle_before_last(recording: &Recording, snapshots: &[Snapshot]) -> bool {
    let starts = |kind| {
        snapshots
            .iter()
            .rev()
            .filter(move |it| it.summary.kind == kind)
            .map(|it| it.summary.time_ms)
    };
    let [last, before] = [0, 1].map(|back| starts(GcKind::Full).nth(back).unwrap_or(0));
    let skipped = recording.entries(Tag::Skipped).filter_map(|entry| match entry {
        Ok(Entry::Skipped(it)) if it.kind == GcKind::Concurrent => Some(it.time_ms),
        _ => None,
    });
    starts(GcKind::Concurrent).chain(skipped).any(|start| before < start && start < last)
}

/// The last time that a full heap ran out, whatever came after.
pub fn last_exhaustion(recording: &Recording, snapshots: &[Snapshot]) -> Option<Ending> {
    (1..=snapshots.len()).rev().find_map(|end| exhaustion(&snapshots[..end], collector(recording)))
}

/// Away from the end of a recording, only a full heap is proof enough that it ran out.
fn exhaustion(snapshots: &[Snapshot], collector: &str) -> Option<Ending> {
    snapshots.last().filter(|last| is_nearly_full(last, collector))?;
    ran_out(snapshots, collector)
}

fn ran_out(snapshots: &[Snapshot], collector: &str) -> Option<Ending> {
    let (last, before) = snapshots.split_last()?;
    if last.summary.kind == GcKind::Full && FOR_METASPACE.contains(&last.summary.cause.as_str()) {
        return Some(Ending::at(last, Fullness::OutOfMetaspace, 1));
    }
    if !is_for_room(last) || last.summary.heap_max == 0 {
        return None;
    }
    let (mut futile, mut next) = (1, last);
    for earlier in before.iter().rev().filter(|s| s.summary.kind == GcKind::Full) {
        if !is_for_room(earlier) || !is_retry(earlier, next) {
            break;
        }
        (futile, next) = (futile + 1, earlier);
    }
    let is_out = if is_nearly_full(last, collector) {
        futile > 1 || share(last) >= BRIM
    } else {
        // With room to spare, a long run of full GCs is a program that makes large garbage fast.
        let made_nothing = before.last().is_some_and(|s| last.instances <= s.instances);
        (2..=ATTEMPTS).contains(&futile) && made_nothing && last.summary.cause != "Ergonomics"
    };
    is_out.then(|| Ending::at(last, Fullness::RanOut, futile))
}

/// Whether `next` began about when `earlier` can have ended, and found the same heap.
fn is_retry(earlier: &Snapshot, next: &Snapshot) -> bool {
    // A slow full GC, in milliseconds.
    let pause = 50 + earlier.instances / 1500 + earlier.bytes / 1_000_000;
    let census = earlier.summary.cpu_ns / 1_000_000;
    let gap = next.summary.time_ms.saturating_sub(earlier.summary.time_ms);
    // A retry may close the gaps that the first attempt left, so that only the live bytes agree.
    let change = used(earlier).abs_diff(used(next)).min(earlier.bytes.abs_diff(next.bytes));
    gap <= pause.saturating_add(census) && change <= next.summary.heap_max / 50
}
