//! Leaves out of a graph what was not alive at its moment.
//!
//! The agent writes all that the collector marked, some of which the program drops meanwhile, and it
//! may write a young object more than once. Such objects stay in the tree, but have no bytes.

use super::search::Spanning;
use super::{Node, ROOT, Tier};
use crate::graph::{Closing, GraphFile, Source};

/// With changes in more blocks than this, it is no surprise that the program has dropped objects.
const BUSY_BLOCKS: u64 = 32;
/// The JVM keeps a little that no root of a graph leads to: so many bytes, or one part in so many.
const NOISE_BYTES: u64 = 256_000;
const NOISE_SHARE: u64 = 1000;
/// What a full GC leaves in place of dead objects, where the JDK has no classes for that.
const FILLERS: [&str; 2] = ["[I", "java.lang.Object"];

#[derive(Clone, Copy, Default)]
pub struct Balance {
    /// The objects that have bytes.
    pub objects: u64,
    /// By how much the objects that are reached differ from the census, as far as a walk that was not of
    /// one moment could be the cause.
    pub slack_bytes: u64,
}

pub fn settle(file: &GraphFile, graph: &mut Spanning) -> Balance {
    let (mut objects, mut bytes) = (file.end.objects, file.end.bytes);
    let Some(closing) = file.end.closing else { return Balance { objects, slack_bytes: 0 } };
    let Spanning { kinds, parents, marks, unreached_copies, swept, tiers, .. } = graph;
    let unreached = *swept..parents.len() as Node;
    let is_filler = |&node: &Node| {
        let class = &*file.classes[kinds.class(node) as usize].name;
        file.head.source == Source::FullGc
            && parents[node as usize] == ROOT
            && FILLERS.contains(&class)
    };
    let fillers = Vec::from_iter(unreached.clone().filter(is_filler));
    for node in std::mem::take(unreached_copies).into_iter().chain(fillers) {
        let own = kinds.take_bytes(node);
        (objects, bytes) = (objects - u64::from(own > 0), bytes - own);
    }

    let lost: u64 = unreached.clone().map(|node| kinds.bytes(node)).sum();
    let Closing { census_bytes, is_settled, is_checked, changed_blocks, late_bytes, .. } = closing;
    let (reached, is_busy) = (bytes - lost, changed_blocks > BUSY_BLOCKS);
    let missing = census_bytes.saturating_sub(reached);
    // Unless others have taken their place, they may be alive by references that the graph lacks.
    if is_settled && is_checked && is_busy || 2 * missing < lost {
        objects -= unreached.filter(|&node| kinds.take_bytes(node) > 0).count() as u64;
    }
    let is_gone = |node: Node| node >= tiers[Tier::Unreached as usize] && kinds.bytes(node) == 0;
    marks
        .labels
        .iter_mut()
        .chain(&mut marks.samples)
        .filter(|it| is_gone(**it))
        .for_each(|it| *it = ROOT);
    marks.doubts.retain(|&[holder, _]| !is_gone(holder));

    // An excess is the program's growth, but for about as much as it made while the last round ran. And
    // the census is of an earlier moment, so the difference itself is not exact.
    let difference =
        missing.max(reached.saturating_sub(census_bytes).min(late_bytes.saturating_mul(2)));
    let slack = difference.saturating_add(difference / 4);
    let is_noise = slack < NOISE_BYTES.max(census_bytes / NOISE_SHARE);
    Balance { objects, slack_bytes: if is_noise { 0 } else { slack } }
}
