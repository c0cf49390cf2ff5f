//! The marked objects that no reference has claimed yet.
//!
//! It starts as a copy of the collector's marks, so that one bit says both that an object is fixed and
//! that it is free to be claimed. The bits that stay set are what nothing reaches.

use std::ops::Range;

use crate::hotspot::{Batch, Objects};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// The words of bits in a block, which are looked through without making way.
const BLOCK_WORDS: usize = 64;

pub struct Unclaimed {
    bits: Pages<u64>,
    start: usize,
    shift: u32,
    /// The blocks that have had a bit set.
    blocks: Vec<usize>,
    /// When the lost objects were last taken out.
    epoch: u32,
}

impl Unclaimed {
    /// It is empty until it is [filled](Self::fill).
    pub fn new(objects: &Objects) -> Result<Self, Stop> {
        let blocks = (objects.heap.len() >> objects.alignment_shift).div_ceil(64 * BLOCK_WORDS);
        let bits = Pages::new(blocks * BLOCK_WORDS).ok_or(Stop::NoMemory)?;
        let (start, shift) = (objects.heap.start, objects.alignment_shift);
        Ok(Self { bits, start, shift, blocks: Vec::new(), epoch: 0 })
    }

    pub fn fill(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        live.each_batch(|batch| self.add(&batch))
    }

    fn add(&mut self, batch: &Batch) -> Result<(), Stop> {
        for (address, mut word) in batch.words().filter(|it| it.1 != 0) {
            let first = self.bit(address);
            if batch.shift() == self.shift && first.is_multiple_of(64) {
                self.set(first / 64, word)?;
            } else if batch.shift() + 1 == self.shift && first.is_multiple_of(32) {
                self.set(first / 64, even_bits(word) << (first % 64))?;
            } else {
                while word != 0 {
                    let bit =
                        self.bit(address + ((word.trailing_zeros() as usize) << batch.shift()));
                    self.set(bit / 64, 1 << (bit % 64))?;
                    word &= word - 1;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn set(&mut self, index: usize, bits: u64) -> Result<(), Stop> {
        if self.blocks.last() != Some(&(index / BLOCK_WORDS)) {
            self.blocks.try_reserve(1).or(Err(Stop::NoMemory))?;
            self.blocks.push(index / BLOCK_WORDS);
        }
        self.bits[index] |= bits;
        Ok(())
    }

    #[inline(always)]
    fn bit(&self, address: usize) -> usize {
        (address - self.start) >> self.shift
    }

    /// Takes out the object at `address`, and says whether it was in.
    #[inline(always)]
    pub fn take(&mut self, address: usize) -> bool {
        let bit = self.bit(address);
        let (word, mask) = (&mut self.bits[bit / 64], 1 << (bit % 64));
        let was_in = *word & mask != 0;
        // A store alone would make the page resident.
        if was_in {
            *word ^= mask;
        }
        was_in
    }

    /// Takes out the objects that are lost, since others will take their places.
    pub fn forget_lost(&mut self, live: &LiveSet) {
        let since = std::mem::replace(&mut self.epoch, live.epoch());
        for start in live.vacancies().into_iter().flat_map(|it| it.since(since)) {
            self.take(start);
        }
    }

    /// The addresses of the block numbered `number`, if there are so many.
    pub fn block(&self, number: usize) -> Option<Range<usize>> {
        let address = |block: usize| self.start + ((block * BLOCK_WORDS * 64) << self.shift);
        self.blocks.get(number).map(|&block| address(block)..address(block + 1))
    }

    /// The first object in `rest`, which is the end of a block. `rest` then starts after it.
    pub fn next(&self, rest: &mut Range<usize>) -> Option<usize> {
        let (mut bit, end) = (self.bit(rest.start), self.bit(rest.end));
        while bit < end {
            match self.bits[bit / 64] >> (bit % 64) {
                0 => bit = (bit | 63) + 1,
                word => {
                    let address =
                        self.start + ((bit + word.trailing_zeros() as usize) << self.shift);
                    rest.start = address + (1 << self.shift);
                    return Some(address);
                }
            }
        }
        None
    }
}

/// Bits 0, 2, 4 and so on of `word`, which has no others, side by side.
fn even_bits(mut word: u64) -> u64 {
    for distance in [1, 2, 4, 8, 16] {
        word = (word | word >> distance) & (u64::MAX / ((1 << (2 * distance)) + 1));
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_even_bit_goes_to_half_its_number() {
        for (low, high) in (0..32).flat_map(|low| (low..32).map(move |high| (low, high))) {
            assert_eq!(even_bits(1 << (2 * low) | 1 << (2 * high)), 1 << low | 1 << high);
        }
    }
}
