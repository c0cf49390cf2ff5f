//! Leaves out of a graph what was not alive at its moment.
//!
//! The agent writes all that the collector marked, some of which the program drops meanwhile, and it
//! may write a young object more than once. Such objects stay in the tree, but have no bytes.

use super::node::{Node, ROOT};
use super::reference::Slot;
use super::search::Spanning;
use crate::graph::{CensusAccuracy, Closing, GraphFile, Source};

/// With changes in more blocks than this, it is no surprise that the program has dropped objects.
const BUSY_BLOCKS: u64 = 32;
/// The JVM keeps a little that no root of a graph leads to: so many bytes, or one part in so many.
const NOISE_BYTES: u64 = 256_000;
const NOISE_SHARE: u64 = 1000;
/// A heap that shrinks by one part in so many during a cycle is no cause for doubt.
const DYING_SHARE: u64 = 100;
/// With more dead than one part in so many, an excess need not be growth.
const CHURN_SHARE: u64 = 10;
/// What a full GC leaves in place of dead objects, where the JDK has no classes for that.
const FILLERS: [&str; 2] = ["[I", "java.lang.Object"];

#[derive(Clone, Copy, Default)]
pub struct Balance {
    /// The objects that have bytes.
    pub objects: u64,
    /// By how much the objects that are reached differ from the census, as far as a walk that was not of
    /// one moment could be the cause.
    pub slack_bytes: u64,
    /// The part of that which a heap that only grows would have too.
    pub slack_of_growth: u64,
    /// What it lacks of the census, if some stacks were not read at its moment.
    pub slack_on_stacks: u64,
}

pub fn settle(file: &GraphFile, graph: &mut Spanning) -> Balance {
    let objects = file.end.objects;
    let Some(closing) = file.end.closing else { return Balance { objects, ..Balance::default() } };
    let first = graph.first_unreached();
    let Spanning { rows, marks, unreached_copies: dead, swept, .. } = graph;
    let unreached = *swept..rows.nodes;
    let is_filler = |&node: &Node| {
        let class = &*file.classes[rows.class(node) as usize].name;
        file.head.source == Source::FullGc && rows.parent(node) == ROOT && FILLERS.contains(&class)
    };
    unreached.clone().filter(is_filler).for_each(|node| _ = dead.insert(node));
    let taken = rows.take_bytes(first..rows.nodes, |node| dead.has(node));
    let (mut objects, bytes) = (objects - taken.0, file.end.bytes - taken.1);

    let lost: u64 = unreached.clone().map(|node| rows.bytes(node)).sum();
    let (reached, census) = (bytes - lost, closing.census_bytes);
    let slack_bytes = slack(closing, reached, lost);
    let is_explained =
        closing.is_settled && slack_bytes == 0 && closing.changed_blocks > BUSY_BLOCKS;
    // Unless others have taken their place, they may be alive by references that the graph lacks.
    if is_explained || 2 * census.saturating_sub(reached) < lost {
        objects -= rows.take_bytes(unreached, |_| true).0;
    }
    let is_gone = |node: Node| node >= first && rows.bytes(node) == 0;
    marks
        .labels
        .iter_mut()
        .chain(&mut marks.samples)
        .chain(&mut marks.addresses)
        .filter(|it| is_gone(**it))
        .for_each(|it| *it = ROOT);
    marks.doubts.retain(|&[holder, ..]| !is_gone(holder));
    cut_off_copies(graph);
    let only_grows = reached > census && lost < census / CHURN_SHARE;
    let slack_on_stacks = above(NOISE_SHARE, census, census.saturating_sub(reached));
    Balance {
        objects,
        slack_bytes,
        slack_of_growth: if only_grows { slack_bytes } else { 0 },
        slack_on_stacks: if closing.has_all_roots { 0 } else { slack_on_stacks },
    }
}

/// The aftermath has young objects once more. They stay under their holders only where they lead to
/// something that has bytes.
fn cut_off_copies(graph: &mut Spanning) {
    let first = graph.first_unreached();
    let Spanning { rows, others, swept, .. } = graph;
    let mut is_kept = Vec::from_iter((first..*swept).map(|node| rows.bytes(node) > 0));
    for node in (first..*swept).rev() {
        if is_kept[(node - first) as usize]
            && let Some(parent) = rows.parent(node).checked_sub(first)
        {
            is_kept[parent as usize] = true;
        }
    }
    let is_cut = |node: Node| is_kept.get(node.wrapping_sub(first) as usize) == Some(&false);
    rows.regraft(first..*swept, |node| is_cut(node).then_some((ROOT, Slot::UNNAMED)));
    others.retain(|other| !is_cut(other.from) && !is_cut(other.to));
}

/// The `bytes`, unless they are within the noise or one part in so many of the `census`.
fn above(share: u64, census: u64, bytes: u64) -> u64 {
    if bytes < NOISE_BYTES.max(census / share) { 0 } else { bytes }
}

/// `lost` are the bytes of the marked objects that are not `reached`.
fn slack(closing: Closing, reached: u64, lost: u64) -> u64 {
    let (census, missing) = (closing.census_bytes, closing.census_bytes.saturating_sub(reached));
    let is_sound = closing.is_settled && closing.is_checked;
    if closing.is_exact || is_sound && closing.changed_blocks <= BUSY_BLOCKS {
        0
    } else if is_sound {
        // The slots of a ring buffer are null before the pause and after it, and yet may have had objects
        // in it. As many others may then seem to be where they no longer were.
        2 * above(DYING_SHARE, census, missing.min(lost))
    } else {
        // An excess is the program's growth, but for about as much as it made while the last round ran.
        // One that rewrites much of its heap has also left stale slots, which the pause did not read.
        let is_rewritten = closing.changed_blocks >= Closing::MANY_BLOCKS.into();
        let most = if is_rewritten { u64::MAX } else { closing.late_bytes.saturating_mul(2) };
        let with_dead = (reached + lost).saturating_sub(census).min(most);
        let excess = match closing.census_accuracy {
            CensusAccuracy::OneMoment => reached.saturating_sub(census).min(most),
            CensusAccuracy::WithDead => with_dead,
            CensusAccuracy::Rough => with_dead.max(closing.late_bytes.min(reached)),
        };
        // The census is of an earlier moment, so the difference itself is not exact.
        let difference = above(NOISE_SHARE, census, missing.max(excess));
        difference.saturating_add(difference / 4)
    }
}
