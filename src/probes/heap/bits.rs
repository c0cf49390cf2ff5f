//! A set of numbers from a large range, of which few stretches have any.

use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// The words in a line.
const LINE: usize = 8;

pub struct Bits {
    words: Pages<u64>,
    /// The lines that have any bit, in the order in which they got their first.
    lines: Vec<usize>,
}

/// A place in the listing of a set. It goes on to the end of the lines that there were at its start.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// Bits, counted through the lines in their order.
    next: usize,
    end: usize,
}

impl Bits {
    /// For the numbers below `end`.
    pub fn new(end: usize) -> Result<Self, Stop> {
        let words = Pages::new(end.div_ceil(64 * LINE) * LINE).ok_or(Stop::NoMemory)?;
        Ok(Self { words, lines: Vec::new() })
    }

    #[inline(always)]
    pub fn has(&self, number: usize) -> bool {
        self.words[number / 64] >> (number % 64) & 1 != 0
    }

    /// The bits of the 64 numbers from 64 times `index` on.
    pub fn word(&self, index: usize) -> u64 {
        self.words[index]
    }

    #[inline(always)]
    pub fn add(&mut self, number: usize) {
        let (index, line) = (number / 64, number / 64 / LINE);
        let is_empty = |words: &[u64]| words.iter().fold(0, |any, it| any | it) == 0;
        if self.words[index] == 0 && is_empty(&self.words[line * LINE..][..LINE]) {
            self.lines.push(line);
        }
        self.words[index] |= 1 << (number % 64);
    }

    /// Takes out the numbers of a few lines. False if there were none.
    pub fn clear_some(&mut self) -> bool {
        let rest = self.lines.len().saturating_sub(256);
        let had_any = !self.lines.is_empty();
        self.lines.drain(rest..).for_each(|line| self.words[line * LINE..][..LINE].fill(0));
        had_any
    }

    pub fn count(&self) -> usize {
        let words = self.lines.iter().flat_map(|line| &self.words[line * LINE..][..LINE]);
        words.map(|word| word.count_ones() as usize).sum()
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { next: 0, end: self.lines.len() * LINE * 64 }
    }

    pub fn next(&self, cursor: &mut Cursor) -> Option<usize> {
        while cursor.next < cursor.end {
            let (word, bit) = (cursor.next / 64, cursor.next % 64);
            let index = self.lines[word / LINE] * LINE + word % LINE;
            let skipped = (self.words[index] >> bit).trailing_zeros() as usize;
            cursor.next += (skipped + 1).min(64 - bit);
            if skipped < 64 {
                return Some(index * 64 + bit + skipped);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn it_lists_each_number_once(numbers in prop::collection::vec(0..5000usize, 0..300)) {
            let mut bits = Bits::new(5000).unwrap();
            numbers.iter().for_each(|&number| bits.add(number));
            let mut cursor = bits.cursor();
            let mut listed = Vec::from_iter(std::iter::from_fn(|| bits.next(&mut cursor)));
            listed.sort();
            prop_assert_eq!(listed.len(), bits.count());
            prop_assert_eq!(listed, Vec::from_iter(BTreeSet::from_iter(numbers)));
            while bits.clear_some() {}
            prop_assert!((0..5000).all(|number| !bits.has(number)));
        }
    }
}
