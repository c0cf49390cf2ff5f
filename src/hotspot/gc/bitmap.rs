//! A collector's mark bitmap.

use std::ops::Range;

use crate::hotspot::oops::objects::Objects;
use crate::hotspot::runtime::memory::read;

/// One bit for each place where an object can start.
#[derive(Clone, Copy, Debug)]
pub struct Bitmap {
    /// The heap address of bit 0.
    pub start: usize,
    /// The logarithm of the bytes that a bit stands for.
    pub shift: u32,
    /// The address of the bits.
    pub bits: usize,
    /// Whether an object has two bits, of which either marks it. The second then reads as clear.
    pub is_paired: bool,
}

impl Bitmap {
    pub fn new(start: usize, shift: u32, bits: usize) -> Self {
        Self { start, shift, bits, is_paired: false }
    }

    /// With two bits for each place, as ZGC and Shenandoah have. `shift` is that of a place.
    pub fn of_pairs(start: usize, shift: u32, bits: usize) -> Self {
        Self { start, shift: shift - 1, bits, is_paired: true }
    }

    /// Recognises a bitmap over the whole heap at the start of `words`: the heap's start, its size in
    /// words, for G1 a shift, then the bits' address and their number. vmStructs describes neither
    /// G1's nor Parallel's.
    pub fn recognise(words: &[usize], objects: &Objects, has_shift: bool) -> Option<Self> {
        let (heap, shift) = (&objects.heap, objects.alignment_shift);
        let [start, size, rest @ ..] = words else { return None };
        let (stored_shift, rest) = rest.split_at_checked(has_shift.into())?;
        if (*start, *size) != (heap.start, heap.len() / 8)
            || stored_shift.iter().any(|&it| it as u32 != shift - 3)
        {
            return None;
        }
        // JDK 8 has an unused allocator in between.
        let pair = rest.windows(2).take(6).find(|pair| pair[1] == heap.len() >> shift)?;
        (pair[0] != 0).then_some(Self::new(heap.start, shift, pair[0]))
    }

    /// The indices of the 64-bit words that cover `span`.
    pub fn words(&self, span: &Range<usize>) -> Range<usize> {
        let bit = |address: usize| (address - self.start) >> self.shift;
        bit(span.start) / 64..bit(span.end).div_ceil(64)
    }

    /// # Safety
    /// The part of the bitmap with that word must be committed.
    #[inline(always)]
    pub unsafe fn word(&self, index: usize) -> u64 {
        // SAFETY: the caller's contract.
        let word = unsafe { read::<u64>(self.bits + index * 8) };
        if self.is_paired { (word | word >> 1) & (u64::MAX / 3) } else { word }
    }

    /// # Safety
    /// The part of the bitmap for `address` must be committed.
    #[inline(always)]
    pub unsafe fn is_marked(&self, address: usize) -> bool {
        let bit = (address - self.start) >> self.shift;
        // SAFETY: the caller's contract.
        unsafe { self.word(bit / 64) >> (bit % 64) & 1 != 0 }
    }
}
