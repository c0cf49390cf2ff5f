//! Samples, added up by the lines that have allocated them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::calls;
use crate::graph::{GraphFile, Location, NativeKind, NativeSample, StackId};

const MOST_ALLOCATIONS: usize = 5;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// Present if it is of memory outside the heap.
    pub native: Option<NativeKind>,
    /// As [`calls::site`] chooses it.
    pub site: Location,
    /// The frame that has called the library of `site`, if the stack leaves that.
    pub caller: Option<Location>,
    pub estimated_bytes: u64,
    pub samples: u64,
    /// The heaviest stack through both, from the allocating method outward.
    pub stack: Vec<Location>,
    pub truncated: bool,
}

/// The few with the most bytes, the largest first.
pub fn largest(mut allocations: Vec<Allocation>) -> Vec<Allocation> {
    allocations.retain(|it| !it.stack.is_empty());
    allocations.sort_by_key(|it| Reverse(it.estimated_bytes));
    allocations.truncate(MOST_ALLOCATIONS);
    allocations
}

/// The same of native samples.
pub fn largest_native(
    file: &GraphFile,
    samples: impl Iterator<Item = NativeSample> + Clone,
) -> Vec<Allocation> {
    let of_kind = |kind| {
        let samples = samples.clone().filter(|it| it.kind == kind && it.bytes > 0);
        merge(file, Some(kind), samples.map(|it| (it.stack, it.bytes))).0
    };
    largest([NativeKind::Block, NativeKind::Mapping].map(of_kind).concat())
}

/// Adds up the stacks and bytes of samples, and says where each stack has gone. Stacks are merged by their
/// [site](calls::site) and its [caller](calls::caller), and the heaviest stands for the others.
pub fn merge(
    file: &GraphFile,
    native: Option<NativeKind>,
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
                native,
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
