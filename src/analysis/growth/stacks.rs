//! Where the objects that a suspect gained were allocated.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::answer::Allocation;
use crate::analysis::calls;
use crate::analysis::dominators::{Node, ROOT};
use crate::analysis::owners::heap::Heap;
use crate::graph::{GraphFile, Location, NativeKind, StackId};

const MOST_ALLOCATIONS: usize = 5;

/// Of the samples from `since_ms` on whose objects are `wanted`.
pub fn of(heap: &Heap, since_ms: u64, wanted: impl Fn(Node) -> bool) -> Vec<Allocation> {
    let samples = heap.file.samples.iter().zip(&heap.tree.marks.samples);
    let samples =
        samples.filter(|&(it, &node)| node != ROOT && it.time_ms >= since_ms && wanted(node));
    largest(heap.file, samples.map(|(it, _)| (it.stack, it.bytes)))
}

/// The same for the native samples of one kind.
pub fn outside(file: &GraphFile, since_ms: u64, kind: NativeKind) -> Vec<Allocation> {
    let samples = file.native_samples.iter().filter(|it| it.kind == kind && it.time_ms >= since_ms);
    largest(file, samples.map(|it| (it.stack, it.bytes)))
}

fn largest(file: &GraphFile, samples: impl Iterator<Item = (StackId, u64)>) -> Vec<Allocation> {
    let (mut allocations, _) = merge(file, samples);
    allocations.retain(|it| !it.stack.is_empty());
    allocations.sort_by_key(|it| Reverse(it.estimated_bytes));
    allocations.truncate(MOST_ALLOCATIONS);
    allocations
}

/// Adds up the stacks and bytes of samples, and says where each stack has gone. Stacks are merged by their
/// [site](calls::site) and its [caller](calls::caller), and the heaviest stands for the others.
pub fn merge(
    file: &GraphFile,
    samples: impl Iterator<Item = (StackId, u64)>,
) -> (Vec<Allocation>, FxHashMap<StackId, usize>) {
    let mut stacks = FxHashMap::<StackId, (u64, u64)>::default();
    for (stack, weight) in samples {
        let (bytes, samples) = stacks.entry(stack).or_default();
        (*bytes, *samples) = (bytes.saturating_add(weight), *samples + 1);
    }
    let mut stacks: Vec<_> = stacks.into_iter().collect();
    stacks.sort_unstable_by_key(|&(stack, (bytes, _))| (Reverse(bytes), stack));

    let (mut allocations, mut places) = (Vec::<Allocation>::new(), FxHashMap::default());
    let mut known = FxHashMap::<(Location, Option<Location>), usize>::default();
    for (id, (bytes, samples)) in stacks {
        let stack = Vec::from_iter(file.frames(id).cloned());
        let at = calls::site(&stack);
        let caller = at.and_then(|at| calls::caller(&stack, at)).map(|at| stack[at].clone());
        let unknown = || Location { method: "unknown code".into(), ..Location::default() };
        let site = at.map_or_else(unknown, |at| stack[at].clone());
        let at = *known.entry((site.clone(), caller.clone())).or_insert(allocations.len());
        if at == allocations.len() {
            let truncated = file.stacks[id as usize].truncated;
            let (estimated_bytes, samples) = (0, 0);
            allocations.push(Allocation {
                site,
                caller,
                estimated_bytes,
                samples,
                stack,
                truncated,
            });
        }
        allocations[at].estimated_bytes = allocations[at].estimated_bytes.saturating_add(bytes);
        allocations[at].samples += samples;
        places.insert(id, at);
    }
    (allocations, places)
}
