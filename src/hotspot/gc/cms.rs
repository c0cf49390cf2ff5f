//! The old generation of CMS, and the state of its collector.

use std::ops::Range;

use super::bitmap::Bitmap;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

pub struct CmsOld {
    pub bitmap: Bitmap,
    /// The most that the generation can grow to, in bytes.
    pub max: u64,
    space: usize,
    end: usize,
    used: extern "C" fn(space: usize) -> u64,
    state: usize,
    cycle_requested: usize,
    cycle_cause: usize,
}

impl CmsOld {
    /// # Safety
    /// The VM must be using CMS. The addresses must be those of its collector's state, its request
    /// for a cycle and the cause of that; `used` must be its space's function of that name.
    pub unsafe fn new(
        vm: &Vm,
        heap: usize,
        [state, cycle_requested, cycle_cause]: [usize; 3],
        used: extern "C" fn(usize) -> u64,
    ) -> Result<Self, Error> {
        let field = |names| vm.structs.field(names);
        let old_generation = match field("GenCollectedHeap::_old_gen") {
            Ok(offset) => offset,
            Err(_) => field("GenCollectedHeap::_gens")? + 8,
        };
        // SAFETY: a chain of pointers that vmStructs describes, and that are final once the heap exists.
        unsafe {
            let generation: usize = read(heap + old_generation);
            let space: usize =
                read(generation + field("ConcurrentMarkSweepGeneration::_cmsSpace")?);
            let marks = read::<usize>(field("ConcurrentMarkSweepThread::_collector")?)
                + field("CMSCollector::_markBitMap")?;
            let bits = marks + field("CMSBitMap::_virtual_space")? + field("VirtualSpace::_low")?;
            let bitmap = Bitmap::new(
                read(space + field("Space::_bottom")?),
                3 + read::<u32>(marks + field("CMSBitMap::_shifter")?),
                read(bits),
            );
            let reserved = generation + field("Generation::_reserved")?;
            let max = 8 * read::<u64>(reserved + field("MemRegion::_word_size")?);
            let end = field("Space::_end")?;
            Ok(Self { bitmap, max, space, end, used, state, cycle_requested, cycle_cause })
        }
    }

    /// The part that is committed, which grows.
    pub fn span(&self) -> Range<usize> {
        // SAFETY: a field of the space.
        self.bitmap.start..unsafe { read(self.space + self.end) }
    }

    /// The bytes that are on no free list. It is approximate while others allocate.
    pub fn used(&self) -> u64 {
        (self.used)(self.space)
    }

    /// The collector's number for the step of the cycle that it is at.
    pub fn state(&self) -> u32 {
        // SAFETY: a static enum of the VM.
        unsafe { read(self.state) }
    }

    /// Asks for a cycle. The next safepoint wakes the thread that starts it.
    pub fn request_cycle(&self, cause: u32) {
        // SAFETY: a static enum and bool that the CMS thread polls. `CMSCollector::request_full_gc`
        // sets them just so.
        unsafe {
            (self.cycle_cause as *mut u32).write_volatile(cause);
            (self.cycle_requested as *mut u8).write_volatile(1);
        }
    }

    /// Fills the zeroed `copy` with a bit for the start of each marked object.
    pub fn copy_marks(&self, copy: &mut [u64]) {
        for (index, cell) in self.bitmap.words(&self.span()).zip(&mut *copy) {
            // SAFETY: the bitmap is committed for the whole generation.
            match unsafe { self.bitmap.word(index) } {
                0 => {}
                word => *cell = word,
            }
        }
        keep_starts(copy);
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
