#[cfg(not(target_arch = "x86_64"))]
use super::unported::{barriers, inline_caches};
use super::{Kind, allocations, compiles, heap, marking, native, touched};
#[cfg(target_arch = "x86_64")]
use super::{barriers, inline_caches};

/// Every probe.
pub const KINDS: &[Kind] = &[
    // One line a probe.
    heap::KIND,
    marking::KIND,
    touched::KIND,
    compiles::KIND,
    inline_caches::KIND,
    barriers::KIND,
    allocations::KIND,
    native::KIND,
];
