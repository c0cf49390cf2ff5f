//! Where what a suspect gained was allocated.

use crate::analysis::allocation::{self, Allocation};
use crate::analysis::dominators::{Node, ROOT};
use crate::analysis::native::{Keeper, KeptSample};
use crate::analysis::native_sites;
use crate::analysis::owners::heap::Heap;
use crate::graph::{GraphFile, NativeKind};

/// Of the samples from `since_ms` on whose objects are `wanted`.
pub fn of(heap: &Heap, since_ms: u64, wanted: impl Fn(Node) -> bool) -> Vec<Allocation> {
    let samples = heap.file.samples.iter().zip(&heap.tree.marks.samples);
    let samples =
        samples.filter(|&(it, &node)| node != ROOT && it.time_ms >= since_ms && wanted(node));
    let samples = samples.map(|(it, _)| (it.stack, it.bytes));
    allocation::largest(allocation::merge(heap.file, None, samples).0)
}

/// The same, with the native blocks that those objects keep.
pub fn with_blocks(heap: &Heap, since_ms: u64, wanted: impl Fn(Node) -> bool) -> Vec<Allocation> {
    let is_kept = |it: &KeptSample| {
        it.block.is_some_and(|block| matches!(block.keeper, Keeper::Object(node) if wanted(node)))
    };
    allocation::largest([native(heap, since_ms, &is_kept), of(heap, since_ms, &wanted)].concat())
}

/// The same for the native samples of one kind that no object keeps.
pub fn outside(heap: &Heap, since_ms: u64, kind: NativeKind) -> Vec<Allocation> {
    let has_owner =
        |it: &KeptSample| it.block.is_some_and(|it| matches!(it.keeper, Keeper::Object(_)));
    native(heap, since_ms, &|it| it.sample.kind == kind && !has_owner(it))
}

fn native(heap: &Heap, since_ms: u64, wanted: &dyn Fn(&KeptSample) -> bool) -> Vec<Allocation> {
    let samples =
        heap.native().samples.iter().filter(|it| it.sample.time_ms >= since_ms && wanted(it));
    allocation::largest_native(heap.file, samples.map(|it| it.sample))
}

/// The bytes that the native samples from `since_ms` on stand for, without the JVM's own.
pub fn for_program(file: &GraphFile, since_ms: u64) -> Option<u64> {
    file.end.native_sampling?;
    let samples = file.native_samples.iter().copied().filter(|it| it.time_ms >= since_ms);
    let sites = native_sites::of(file, samples).into_iter().filter(|it| !it.for_jvm);
    Some(sites.fold(0, |sum, it| sum.saturating_add(it.allocation.estimated_bytes)))
}
