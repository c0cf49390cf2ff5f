//! The regions that G1's young GCs have left empty since Remark.
//!
//! From JDK 26 a young GC may free any humongous object, a marked one too. It may also shrink the heap,
//! and an empty region then loses its memory and its part of the bitmap. So nothing of a region may be
//! read that was learned before it last stood empty.
//!
//! The VM thread writes this in a pause, and a walk reads it between pauses. The suspendible thread set
//! orders the two.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::regions::Regions;
use crate::hotspot::oops::klass::Klass;

/// No cycle is past its Remark.
const IDLE: u64 = u64::MAX;

pub struct Vacancies {
    start: usize,
    shift: u32,
    /// The number of the pause that epochs are counted from, or [`IDLE`].
    first_pause: AtomicU64,
    /// For each region, the last epoch that began with it empty, or else 0.
    epochs: Box<[AtomicU32]>,
}

/// What is kept of a marked humongous object, in case it is freed before a walk reaches it.
#[derive(Clone, Copy)]
pub struct Humongous {
    pub address: usize,
    pub klass: Klass,
    /// 0 unless it is an array.
    pub length: usize,
    pub bytes: u64,
}

impl Vacancies {
    /// `start` is the address of the first region.
    pub fn new(start: usize, regions: &Regions) -> Self {
        let epochs = (0..regions.count()).map(|_| AtomicU32::new(0)).collect();
        Self { start, shift: regions.shift, first_pause: IDLE.into(), epochs }
    }

    /// At the end of Remark, in the cycle that began with the pause numbered `first_pause`.
    pub fn watch(&self, first_pause: u64) {
        self.epochs.iter().for_each(|epoch| epoch.store(0, Relaxed));
        self.first_pause.store(first_pause, Relaxed);
    }

    pub fn end_cycle(&self) {
        self.first_pause.store(IDLE, Relaxed);
    }

    /// At the end of the young GC numbered `pause`, which has not used again what it freed.
    pub fn end_young_gc(&self, regions: &Regions, pause: u64) {
        let first = self.first_pause.load(Relaxed);
        if first != IDLE {
            let empty = self.epochs.iter().enumerate().filter(|it| regions.get(it.0).is_none());
            empty.for_each(|(_, epoch)| epoch.store((pause - first) as u32, Relaxed));
        }
    }

    /// Whether what lay at `address` in `epoch` has been freed since.
    #[inline(always)]
    pub fn has_freed(&self, address: usize, epoch: u32) -> bool {
        let last = self.epochs.get(address.wrapping_sub(self.start) >> self.shift);
        last.is_some_and(|last| last.load(Relaxed) > epoch)
    }
}
