//! CMS. Its full GC is Serial's; its cycle marks the old generation alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::serial::Serial;
use super::{Books, Collector, Concurrent, Marked};
use crate::hotspot::{Bitmap, Oop, Space, read};
use crate::probes::collections::Causes;
use crate::probes::heap::marks::Marks;
use crate::probes::heap::tally::Counts;
use crate::probes::heap::view::View;
use crate::probes::heap::{NO_MEMORY, Stop};
use crate::probes::pages::Pages;
use crate::probes::{Context, Error};

/// The old generation rounds a small object up to the smallest free chunk, by at most this.
const CHUNK_ROUNDING: u64 = 16;

struct Cms {
    serial: Serial,
    from: Space,
    bitmap: Bitmap,
    /// The address of the old generation's space, which grows.
    old: usize,
    old_end: usize,
    state: usize,
    state_after_remark: AtomicU32,
    cycle_requested: usize,
    cycle_cause: usize,
    request_cause: u32,
}

pub fn adapter(context: &Context, view: &View) -> Result<Box<dyn Collector>, Error> {
    let field = |names| context.vm.structs.field(names);
    let old_generation = match field("GenCollectedHeap::_old_gen") {
        Ok(offset) => offset,
        Err(_) => field("GenCollectedHeap::_gens")? + 8,
    };
    // SAFETY: a chain of pointers that vmStructs describes, and that are final once the heap exists.
    let (old, bitmap) = unsafe {
        let generation: usize = read(view.heap + old_generation);
        let old: usize = read(generation + field("ConcurrentMarkSweepGeneration::_cmsSpace")?);
        let marks = read::<usize>(field("ConcurrentMarkSweepThread::_collector")?)
            + field("CMSCollector::_markBitMap")?;
        let bitmap = Bitmap {
            start: read(old + field("Space::_bottom")?),
            shift: 3 + read::<u32>(marks + field("CMSBitMap::_shifter")?),
            bits: read(marks + field("CMSBitMap::_virtual_space")? + field("VirtualSpace::_low")?),
        };
        (old, bitmap)
    };
    Ok(Box::new(Arc::new(Cms {
        serial: Serial::new(context, view)?,
        from: Space::young(context.vm, view.heap, "from")?,
        bitmap,
        old,
        old_end: field("Space::_end")?,
        state: context.symbol("cms-state")?,
        state_after_remark: 0.into(),
        cycle_requested: context.symbol("cms-cycle-requested")?,
        cycle_cause: context.symbol("cms-cycle-cause")?,
        request_cause: Causes::new(context)?.number(context.text("cms-request-cause")?)?,
    })))
}

impl Collector for Arc<Cms> {
    unsafe fn finish_full_gc(&self, view: &View, counts: &mut Counts) -> Result<Books, Stop> {
        let dead_space = counts.total().instances * CHUNK_ROUNDING;
        Ok(Books { used: self.serial.used(view), dead_space, ..Books::default() })
    }

    fn concurrent(&self) -> Option<Arc<dyn Concurrent>> {
        Some(self.clone())
    }
}

impl Cms {
    fn state(&self) -> u32 {
        // SAFETY: a static enum of the VM.
        unsafe { read(self.state) }
    }
}

impl Concurrent for Cms {
    fn is_survivor(&self, address: usize) -> bool {
        self.from.used().contains(&address)
    }

    /// Each young GC marks what it promotes, so the survivors are counted and the bitmap is copied
    /// at one moment. Otherwise an object could be counted in both, or in neither.
    unsafe fn after_remark(&self, view: &View) -> Result<Marked, Stop> {
        if self.serial.has_failed_to_promote() {
            return Err("a young GC had failed, and left live objects in eden");
        }
        self.state_after_remark.store(self.state(), Relaxed);
        let (mut others, survivors) = (Counts::default(), self.from.used());
        let mut address = survivors.start;
        while address < survivors.end {
            // SAFETY: a survivor space is whole objects from bottom to top, and no GC can start.
            let oop = unsafe { Oop::new(address) };
            address += match view.objects.looks_like_padding(oop, view.klasses.object()) {
                true => view.objects.size(oop) as usize,
                false => others.add_object(&view.objects, oop),
            };
        }

        // SAFETY: a field of the space.
        let old = self.bitmap.start..unsafe { read(self.old + self.old_end) };
        let mut copy = Pages::<u64>::new(self.bitmap.words(&old).end).ok_or(NO_MEMORY)?;
        for (index, cell) in copy.iter_mut().enumerate() {
            // SAFETY: the bitmap is committed for the whole generation.
            match unsafe { self.bitmap.word(index) } {
                0 => {}
                word => *cell = word,
            }
        }
        keep_starts(&mut copy);
        // SAFETY: CMS moves no old object before a full GC, and sweeps only after the walk. Whoever
        // allocated a marked object initialised it before the safepoint of Remark.
        let marks = unsafe { Marks::copied(self.bitmap, copy, old) };
        Ok(Marked { marks, others })
    }

    fn counts_at_remark(&self) -> bool {
        true
    }

    /// On JDK 8 an allocation failure can finish the cycle in the foreground, with no compaction.
    fn marks_hold(&self) -> bool {
        self.state() == self.state_after_remark.load(Relaxed)
    }

    fn want_cycle(&self) {
        // SAFETY: a static enum and bool that the CMS thread polls. `CMSCollector::request_full_gc`
        // sets them just so, and the next safepoint wakes that thread.
        unsafe {
            (self.cycle_cause as *mut u32).write_volatile(self.request_cause);
            (self.cycle_requested as *mut u8).write_volatile(1);
        }
    }
}

/// An object that was allocated in the old generation during the cycle has three bits: for its first,
/// second and last words. This clears the latter two. No object there is shorter than three words.
fn keep_starts(words: &mut [u64]) {
    let mut clear_next = false;
    let mut previous = 0;
    for word in words {
        let mut rest = *word;
        if clear_next || rest & (rest << 1 | previous >> 63) != 0 {
            while rest != 0 {
                let bit = rest & rest.wrapping_neg();
                rest ^= bit;
                let follows_start = (*word << 1 | previous >> 63) & bit != 0;
                if clear_next || follows_start {
                    *word ^= bit;
                    clear_next = !clear_next;
                }
            }
        }
        previous = *word;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn only_the_starts_of_objects_stay_marked(
            objects in prop::collection::vec((0..3usize, 3..200usize, any::<bool>()), 0..60),
        ) {
            let (mut marks, mut starts, mut at) = (vec![0u64; 200], vec![0u64; 200], 0);
            let set = |words: &mut [u64], bit: usize| words[bit / 64] |= 1 << (bit % 64);
            for (gap, size, is_new) in objects {
                let size = if size % 2 == 0 { 3 + size % 3 } else { size };
                at += gap;
                set(&mut starts, at);
                set(&mut marks, at);
                if is_new {
                    set(&mut marks, at + 1);
                    set(&mut marks, at + size - 1);
                }
                at += size;
            }
            super::keep_starts(&mut marks);
            prop_assert_eq!(marks, starts);
        }
    }
}
