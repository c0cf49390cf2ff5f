//! The sampled memory outside the heap, by where it was allocated.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::allocation::{self, Allocation};
use super::calls;
use crate::graph::{GraphFile, Location, NativeSample, StackId};

/// The samples of one line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NativeSite {
    /// Whether the JVM allocated them for its own work, as for a class or a compilation.
    pub for_jvm: bool,
    #[serde(flatten)]
    pub allocation: Allocation,
    /// The oldest first. Each has its time and the bytes that it stands for.
    #[serde(skip)]
    pub live: Vec<NativeSample>,
}

/// Adds up some of the file's samples, the most bytes first. They are of what was allocated from
/// [`End::native_sampling`](crate::graph::End::native_sampling) on.
pub fn of(file: &GraphFile, samples: impl Iterator<Item = NativeSample>) -> Vec<NativeSite> {
    let mut kinds = FxHashMap::<_, Vec<NativeSample>>::default();
    for sample in samples.filter(|it| it.bytes > 0) {
        kinds.entry((sample.kind, is_for_jvm(file, sample.stack))).or_default().push(sample);
    }
    let mut sites = Vec::new();
    for ((kind, for_jvm), mut samples) in kinds {
        samples.sort_by_key(|it| it.time_ms);
        let (allocations, places) =
            allocation::merge(file, Some(kind), samples.iter().map(|it| (it.stack, it.bytes)));
        let first = sites.len();
        let site = |allocation| NativeSite { for_jvm, allocation, live: Vec::new() };
        sites.extend(allocations.into_iter().map(site));
        samples.into_iter().for_each(|it| sites[first + places[&it.stack]].live.push(it));
    }
    sites.sort_by_key(|it| (Reverse(it.allocation.estimated_bytes), it.live[0].address));
    sites
}

/// The JVM allocates for the program in `Unsafe`, and in the functions of JNI whose results must be released.
fn is_for_jvm(file: &GraphFile, stack: StackId) -> bool {
    let is_unsafe =
        |it: &Location| it.class.ends_with(".misc.Unsafe") && it.method.contains("Memory");
    let is_lent = |it: &Location| {
        it.method.starts_with("jni_")
            && ["Chars", "Elements", "GlobalRef"].iter().any(|end| it.method.ends_with(end))
    };
    file.frames(stack).find(|it| !calls::is_runtime(it)).is_some_and(|it| it.file == "libjvm.so")
        && !file.frames(stack).find(|it| !it.is_native()).is_some_and(is_unsafe)
        && !file.frames(stack).any(is_lent)
}
