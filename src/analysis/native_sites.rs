//! The sampled memory outside the heap, by where it was allocated.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::calls;
use super::growth::{Allocation, stacks};
use crate::graph::{GraphFile, Location, NativeKind, NativeSample, StackId};

/// The samples of one line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NativeSite {
    pub kind: NativeKind,
    /// Whether the JVM allocated them for its own work, as for a class or a compilation.
    pub for_jvm: bool,
    #[serde(flatten)]
    pub allocation: Allocation,
    /// The oldest first. Each has its time and the bytes that it stands for.
    #[serde(skip)]
    pub live: Vec<NativeSample>,
}

/// The samples that are `wanted`, the most bytes first. They are of what was allocated from
/// [`End::native_sampling`](crate::graph::End::native_sampling) on.
pub fn of(file: &GraphFile, wanted: impl Fn(&NativeSample) -> bool) -> Vec<NativeSite> {
    let mut kinds = FxHashMap::<_, Vec<NativeSample>>::default();
    for sample in file.native_samples.iter().filter(|it| it.bytes > 0 && wanted(it)) {
        kinds.entry((sample.kind, is_for_jvm(file, sample.stack))).or_default().push(*sample);
    }
    let mut sites = Vec::new();
    for ((kind, for_jvm), mut samples) in kinds {
        samples.sort_by_key(|it| it.time_ms);
        let (allocations, places) =
            stacks::merge(file, samples.iter().map(|it| (it.stack, it.bytes)));
        let first = sites.len();
        let site = |allocation| NativeSite { kind, for_jvm, allocation, live: Vec::new() };
        sites.extend(allocations.into_iter().map(site));
        samples.into_iter().for_each(|it| sites[first + places[&it.stack]].live.push(it));
    }
    sites.sort_by_key(|it| (Reverse(it.allocation.estimated_bytes), it.live[0].address));
    sites
}

/// `Unsafe` is the one way in which the JVM allocates for the program.
fn is_for_jvm(file: &GraphFile, stack: StackId) -> bool {
    let is_unsafe =
        |it: &Location| it.class.ends_with(".misc.Unsafe") && it.method.contains("Memory");
    file.frames(stack).find(|it| !calls::is_runtime(it)).is_some_and(|it| it.file == "libjvm.so")
        && !file.frames(stack).find(|it| !it.is_native()).is_some_and(is_unsafe)
}
