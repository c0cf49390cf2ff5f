//! A list that takes little more than a byte for each value that is like one of its neighbours.
//!
//! A heap is mostly made of a few shapes, over and over. So each block of the list has its different
//! values once, and a byte for each place says which of those it has.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::arrays;

pub const BLOCK: usize = 256;

#[derive(Default)]
pub struct Packed<T> {
    codes: Vec<u8>,
    /// Where each block's values start.
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T: Copy + Default + Eq + Hash> Packed<T> {
    /// An empty list. Memory is touched only as it is used.
    pub fn with_capacity(len: usize) -> Self {
        let (codes, values) = (arrays::with_capacity(len), arrays::with_capacity(len));
        Self { codes, starts: Vec::with_capacity(len.div_ceil(BLOCK)), values }
    }

    /// Adds the whole blocks of `other`, and returns the index of its first value.
    pub fn append(&mut self, other: &Self) -> usize {
        let (first, before) = (self.codes.len(), self.values.len());
        self.codes.extend(&other.codes);
        self.starts.extend(other.starts.iter().map(|start| before + start));
        self.values.extend(&other.values);
        first
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> T {
        self.values[self.place(index)]
    }

    #[inline(always)]
    fn place(&self, index: usize) -> usize {
        self.starts[index / BLOCK] + usize::from(self.codes[index])
    }

    /// Asks for the values at scattered `indexes`, so that the misses of the cache overlap.
    #[inline(always)]
    pub fn prefetch(&self, indexes: impl Iterator<Item = usize> + Clone) {
        indexes.clone().for_each(|index| arrays::prefetch(&self.codes, index));
        indexes.for_each(|index| arrays::prefetch(&self.values, self.place(index)));
    }

    /// Lets `change` replace the values in a range. Each block that changes takes its room anew.
    pub fn update(&mut self, range: Range<usize>, mut change: impl FnMut(usize, &mut T)) {
        for start in (range.start / BLOCK * BLOCK..range.end).step_by(BLOCK) {
            let old: [T; BLOCK] = std::array::from_fn(|at| self.get(start + at));
            let mut new = old;
            let within = (start..).zip(&mut new).filter(|it| range.contains(&it.0));
            within.for_each(|(index, value)| change(index, value));
            if new != old {
                self.write(start / BLOCK, &new);
            }
        }
    }

    /// A value whose hash is another's too is kept again, which saves searching.
    fn write(&mut self, block: usize, values: &[T; BLOCK]) {
        let (start, mut by_hash) = (self.values.len(), [0; 4 * BLOCK]);
        self.starts[block] = start;
        for (code, value) in self.codes[block * BLOCK..].iter_mut().zip(values) {
            let known = &mut by_hash[FxBuildHasher.hash_one(value) as usize % by_hash.len()];
            if self.values.get(start + usize::from(*known)) != Some(value) {
                *known = (self.values.len() - start) as u8;
                self.values.push(*value);
            }
            *code = *known;
        }
    }
}

/// Fills a list in the order of its indexes, up or down.
pub struct Packer<T> {
    packed: Packed<T>,
    block: usize,
    values: [T; BLOCK],
}

impl<T: Copy + Default + Eq + Hash> Packer<T> {
    /// For the indexes below `end`. Memory is touched only as it is used.
    pub fn new(end: usize) -> Self {
        let blocks = end.div_ceil(BLOCK).max(1);
        let packed = Packed {
            codes: arrays::zeros(blocks * BLOCK),
            starts: vec![0; blocks],
            values: arrays::with_capacity((blocks + 1) * BLOCK),
        };
        Self { packed, block: 0, values: [T::default(); BLOCK] }
    }

    /// As `new`, in the memory of a list that has served.
    pub fn reusing(mut packed: Packed<T>, end: usize) -> Self {
        let blocks = end.div_ceil(BLOCK).max(1);
        packed.codes.resize(blocks * BLOCK, 0);
        packed.starts.resize(blocks, 0);
        packed.values.clear();
        Self { packed, block: 0, values: [T::default(); BLOCK] }
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, value: T) {
        if index / BLOCK != self.block {
            self.packed.write(self.block, &self.values);
            self.block = index / BLOCK;
        }
        self.values[index % BLOCK] = value;
    }

    pub fn finish(mut self) -> Packed<T> {
        self.packed.write(self.block, &self.values);
        self.packed
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pack(values: impl ExactSizeIterator<Item = (usize, u32)>) -> Packed<u32> {
        let mut packer = Packer::new(values.len());
        values.for_each(|(index, value)| packer.set(index, value));
        packer.finish()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(28), ..Default::default() })]

        #[test]
        fn a_list_has_what_was_put_in(
            mut values in prop_oneof![vec(0..9u32, 1..1500), vec(any::<u32>(), 1..1500)],
            (is_backward, start, len) in (any::<bool>(), 0..1500usize, 0..600usize),
        ) {
            let all = values.iter().copied().enumerate();
            let mut packed = if is_backward { pack(all.rev()) } else { pack(all) };
            let range = start.min(values.len())..(start + len).min(values.len());
            packed.update(range.clone(), |index, value| *value ^= index as u32);
            range.for_each(|index| values[index] ^= index as u32);
            let mut joined = pack((0..start).map(|index| (index, 7)));
            let first = joined.append(&packed);
            prop_assert_eq!(Vec::from_iter((0..values.len()).map(|at| joined.get(first + at))), values);
        }
    }

    #[test]
    fn what_repeats_is_kept_once_in_a_block() {
        let packed = pack((0..40 * BLOCK).map(|index| (index, index as u32 % 5)));
        assert_eq!(packed.values.len(), 40 * 5);
    }
}
