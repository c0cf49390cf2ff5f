//! What is remembered of the references that have been written, for each block of the heap.
//!
//! A *part* is an object or a slice of an array, and belongs to the block in which it starts. A block is
//! *hot* once it is known to change, or to refer to objects that move.

use std::ops::Range;

use super::layouts::SLICE;
use crate::hotspot::Objects;
use crate::probes::heap::bits::Bits;
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// The logarithm of the bytes in a block. No slice has fewer, so at most one array's later slice starts
/// in a block.
const SHIFT: u32 = 9;
/// No checksum has this bit, so a block that has it is written again whatever it holds.
const STALE: u32 = 1;

pub struct Blocks {
    start: usize,
    reference_size: usize,
    sums: Pages<u32>,
    /// How many words before its end the array starts that has a later slice in it; or 0.
    arrays: Pages<u32>,
    /// The address and the first slot of the latest such slice that a scan has passed.
    slice: (usize, u32),
    pub hot: Bits,
    /// Those that have become hot in the latest search for changes.
    pub changed: Bits,
}

/// What the slot of `holder` that refers to `target` adds to a checksum. A full product of the two has
/// each depend on the other, so references that change places are noticed.
#[inline(always)]
pub fn checksum(holder: usize, slot: u32, target: usize) -> u32 {
    let place = holder as u64 ^ u64::from(slot).rotate_right(24) ^ 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(place) * u128::from(target as u64 ^ 0xd1b5_4a32_d192_ed03);
    let folded = product as u64 ^ (product >> 64) as u64;
    (folded ^ folded >> 32) as u32 & !STALE
}

impl Blocks {
    /// It takes memory only where there are references.
    pub fn new(objects: &Objects) -> Result<Self, Stop> {
        let count = (objects.heap.len() >> SHIFT) + 1;
        let numbers = || Pages::new(count).ok_or(Stop::NoMemory);
        Ok(Self {
            start: objects.heap.start,
            reference_size: objects.reference_size,
            sums: numbers()?,
            arrays: numbers()?,
            slice: (0, 0),
            hot: Bits::new(count)?,
            changed: Bits::new(count)?,
        })
    }

    pub fn count(&self) -> usize {
        self.sums.len()
    }

    /// The block of the part from the slot `first` of the object at `address`.
    #[inline(always)]
    pub fn of(&self, address: usize, first: u32) -> usize {
        (address + first as usize * self.reference_size - self.start) >> SHIFT
    }

    pub fn addresses(&self, block: usize) -> Range<usize> {
        self.start + (block << SHIFT)..self.start + ((block + 1) << SHIFT)
    }

    /// Adds a part that has been written.
    #[inline(always)]
    pub fn add(&mut self, block: usize, sum: u32) {
        if sum != 0 {
            self.sums[block] = self.sums[block].wrapping_add(sum);
        }
    }

    #[inline(always)]
    pub fn has(&self, block: usize, sum: u32) -> bool {
        self.sums[block] == sum
    }

    /// Whether a block that is not hot has changed, given its checksum now. It is then hot.
    #[inline(always)]
    pub fn compare(&mut self, block: usize, sum: u32) -> bool {
        let has_changed = !self.has(block, sum) && !self.hot.has(block);
        if has_changed {
            self.mark_hot(block);
            self.changed.add(block);
        }
        has_changed
    }

    pub fn is_stale(&self, block: usize) -> bool {
        self.sums[block] & STALE != 0
    }

    /// Notes that all its parts have been written again.
    pub fn set(&mut self, block: usize, sum: u32) {
        self.sums[block] = sum;
    }

    /// Makes it hot, to be written again in the next round.
    #[cold]
    pub fn mark_hot(&mut self, block: usize) {
        self.sums[block] |= STALE;
        self.hot.add(block);
        if self.slice.1 > 0 && self.of(self.slice.0, self.slice.1) == block {
            self.note_slice(self.slice.0, self.slice.1);
        }
    }

    /// For a scan in the order of addresses. Its slices are noted only if their blocks become hot.
    #[inline(always)]
    pub fn pass(&mut self, address: usize, first: u32) {
        if first > 0 {
            self.slice = (address, first);
        }
    }

    /// Notes a slice other than its array's first, for [`slice_in`](Self::slice_in).
    pub fn note_slice(&mut self, address: usize, first: u32) {
        let block = self.of(address, first);
        self.arrays[block] = ((self.addresses(block).end - address) / 8) as u32;
    }

    /// The address of the array whose noted slice starts in `block`, and the slice's first slot.
    pub fn slice_in(&self, block: usize) -> Option<(usize, u32)> {
        let (addresses, words) = (self.addresses(block), self.arrays[block] as usize);
        let address = Some(addresses.end - 8 * words).filter(|_| words > 0)?;
        let slices = (addresses.start - address).div_ceil(SLICE as usize * self.reference_size);
        Some((address, slices as u32 * SLICE))
    }
}

#[cfg(test)]
mod tests {
    use super::checksum;

    #[test]
    fn references_that_change_places_change_the_checksum() {
        const HEAP: usize = 0x7_0000_0000;
        for holder in (HEAP..HEAP + (1 << 14)).step_by(512) {
            for (slot, apart) in (0..127).flat_map(|slot| (1..40).map(move |apart| (slot, apart))) {
                let (one, other) =
                    (HEAP + 128 * slot as usize, HEAP + 128 * (slot as usize + apart));
                let sum = |places: [(usize, u32); 2], targets: [usize; 2]| {
                    let [a, b] = [0, 1].map(|it| checksum(places[it].0, places[it].1, targets[it]));
                    a.wrapping_add(b)
                };
                // Between two slots of an array, and between the same field of two objects.
                for places in
                    [[(holder, slot), (holder, slot + 1)], [(holder, 0), (holder + 24, 0)]]
                {
                    assert_ne!(sum(places, [one, other]), sum(places, [other, one]));
                }
            }
        }
    }
}
