//! Which objects a walk has claimed: a bit for each place where one can start.

use super::live_set::LiveSet;
use super::stop::Stop;
use crate::hotspot::Objects;
use crate::probes::pages::Pages;

/// The words of bits in a block, which is the unit in which moving objects are tracked.
const BLOCK_WORDS: usize = 128;

pub struct Claims {
    bits: Pages<u64>,
    start: usize,
    shift: u32,
    /// A bit for each block that has claims on objects that may move.
    is_unsettled: Pages<u64>,
    unsettled: Vec<usize>,
    /// When claims were last dropped.
    epoch: u32,
}

impl Claims {
    pub fn new(objects: &Objects) -> Result<Self, Stop> {
        let blocks = (objects.heap.len() >> objects.alignment_shift).div_ceil(64 * BLOCK_WORDS);
        Ok(Self {
            bits: Pages::new(blocks * BLOCK_WORDS).ok_or(Stop::NoMemory)?,
            start: objects.heap.start,
            shift: objects.alignment_shift,
            is_unsettled: Pages::new(blocks.div_ceil(64)).ok_or(Stop::NoMemory)?,
            unsettled: Vec::new(),
            epoch: 0,
        })
    }

    #[inline(always)]
    fn bit(&self, address: usize) -> usize {
        (address - self.start) >> self.shift
    }

    /// Claims the object at `address`. False if it had been claimed.
    #[inline(always)]
    pub fn claim(&mut self, address: usize) -> bool {
        let bit = self.bit(address);
        set(&mut self.bits, bit)
    }

    #[inline(always)]
    pub fn is_claimed(&self, address: usize) -> bool {
        let bit = self.bit(address);
        self.bits[bit / 64] >> (bit % 64) & 1 != 0
    }

    /// Notes that the object claimed at `address` may move.
    pub fn may_move(&mut self, address: usize) {
        let block = self.bit(address) / (64 * BLOCK_WORDS);
        if set(&mut self.is_unsettled, block) {
            self.unsettled.push(block);
        }
    }

    /// Drops the claims on objects that may have moved or are lost, since others will take their places.
    pub fn forget_moved(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        while let Some(block) = self.unsettled.pop() {
            live.make_way()?;
            self.is_unsettled[block / 64] &= !(1 << (block % 64));
            for index in block * BLOCK_WORDS..(block + 1) * BLOCK_WORDS {
                let mut rest = self.bits[index];
                while rest != 0 {
                    let bit = rest.trailing_zeros() as usize;
                    rest &= rest - 1;
                    if !live.is_fixed(self.start + ((index * 64 + bit) << self.shift)) {
                        self.bits[index] &= !(1 << bit);
                    }
                }
            }
        }
        let since = std::mem::replace(&mut self.epoch, live.epoch());
        for start in live.vacancies().into_iter().flat_map(|it| it.since(since)) {
            let bit = self.bit(start);
            // A store alone would make the page resident.
            if self.is_claimed(start) {
                self.bits[bit / 64] &= !(1 << (bit % 64));
            }
        }
        Ok(())
    }
}

/// Sets a bit, and says whether it was clear.
#[inline(always)]
fn set(words: &mut [u64], bit: usize) -> bool {
    let (word, mask) = (&mut words[bit / 64], 1 << (bit % 64));
    let was_clear = *word & mask == 0;
    *word |= mask;
    was_clear
}
