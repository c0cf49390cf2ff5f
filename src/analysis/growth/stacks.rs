//! Where the objects that a suspect gained were allocated.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::answer::Allocation;
use crate::analysis::dominators::{Node, ROOT};
use crate::analysis::names::is_plumbing;
use crate::analysis::owners::heap::Heap;
use crate::graph::{Location, StackId};

const MOST_ALLOCATIONS: usize = 5;

/// Of the samples from `since_ms` on whose objects are `wanted`. Stacks are merged by the innermost
/// line that is not the JDK's, and the heaviest stands for the others.
pub fn of(heap: &Heap, since_ms: u64, wanted: impl Fn(Node) -> bool) -> Vec<Allocation> {
    let file = heap.file;
    let mut stacks = FxHashMap::<StackId, (u64, u64)>::default();
    for (sample, &node) in file.samples.iter().zip(&heap.tree.marks.samples) {
        if node != ROOT && sample.time_ms >= since_ms && wanted(node) {
            let (bytes, samples) = stacks.entry(sample.stack).or_default();
            (*bytes, *samples) = (bytes.saturating_add(sample.bytes), *samples + 1);
        }
    }
    let mut stacks: Vec<_> = stacks.into_iter().collect();
    stacks.sort_unstable_by_key(|&(stack, (bytes, _))| (Reverse(bytes), stack));

    let mut allocations = Vec::<Allocation>::new();
    let mut known = FxHashMap::<&Location, usize>::default();
    for (stack, (bytes, samples)) in stacks {
        let stack = &file.stacks[stack as usize];
        let frames = || stack.frames.iter().map(|&it| &file.locations[it as usize]);
        let Some(site) = frames().find(|it| !is_plumbing(&it.class)).or(frames().next()) else {
            continue;
        };
        let at = *known.entry(site).or_insert(allocations.len());
        if at == allocations.len() {
            let (site, stack, truncated) =
                (site.clone(), frames().cloned().collect(), stack.truncated);
            allocations.push(Allocation { site, estimated_bytes: 0, samples: 0, stack, truncated });
        }
        allocations[at].estimated_bytes = allocations[at].estimated_bytes.saturating_add(bytes);
        allocations[at].samples += samples;
    }
    allocations.sort_by_key(|it| Reverse(it.estimated_bytes));
    allocations.truncate(MOST_ALLOCATIONS);
    allocations
}
