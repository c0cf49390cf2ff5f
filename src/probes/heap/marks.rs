//! Walks the objects that a mark bitmap says are live.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ops::Range;

use super::Stop;
use super::tally::{Tally, Totals};
use crate::hotspot::{Bitmap, Objects, Oop};
use crate::probes::pages::Pages;

/// The bitmap words in a batch. That is 32 KB of heap: a few microseconds between two looks for a
/// waiting safepoint.
const BATCH_WORDS: usize = 64;
/// How many objects ahead to prefetch where they are sparse.
const LOOKAHEAD: usize = 48;
/// How many bytes ahead to prefetch where they are dense.
const STREAM_AHEAD: usize = 4096;
const CACHE_LINE: usize = 64;

/// A complete bitmap, and the parts of the heap for which it may be read.
pub struct Marks {
    bitmap: Bitmap,
    /// For each granule of the heap, the part that counts; it may be empty.
    spans: Vec<Range<usize>>,
    granule_shift: u32,
    /// The bits, if they are ours.
    _copy: Option<Pages<u64>>,
}

impl Marks {
    /// The granule of an address is its distance from the bitmap's start, shifted down. Spans must
    /// start and end so that no bitmap word is in two.
    ///
    /// # Safety
    /// While this value is used, the bitmap must be committed for every span, and each bit in a span
    /// must mark the start of a whole object that does not move.
    pub unsafe fn new(bitmap: Bitmap, spans: Vec<Range<usize>>, granule_shift: u32) -> Self {
        Self { bitmap, spans, granule_shift, _copy: None }
    }

    /// The marks of one span, from a copy of the bits of `original`.
    ///
    /// # Safety
    /// As for [`new`](Self::new); `copy` must cover the span.
    pub unsafe fn copied(original: Bitmap, copy: Pages<u64>, span: Range<usize>) -> Self {
        let bitmap = Bitmap { bits: copy.as_ptr() as usize, ..original };
        Self { bitmap, spans: [span].into(), granule_shift: usize::BITS - 1, _copy: Some(copy) }
    }

    /// Whether a marked object starts at `address`.
    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        let span = self.spans.get(address.wrapping_sub(self.bitmap.start) >> self.granule_shift);
        let is_covered = span.is_some_and(|span| span.contains(&address));
        // SAFETY: the bitmap is committed for every span.
        is_covered && unsafe { self.bitmap.is_marked(address) }
    }

    /// Cuts the bitmap into pieces of at most `words` words, to walk one at a time.
    pub fn pieces(&self, words: usize) -> Vec<Range<usize>> {
        let spans = self.spans.iter().filter(|span| !span.is_empty());
        let cut = |all: Range<usize>| {
            all.clone().step_by(words).map(move |first| first..all.end.min(first + words))
        };
        spans.map(|span| self.bitmap.words(span)).flat_map(cut).collect()
    }

    /// Calls `visit` for each object of `piece`, which came from [`pieces`](Self::pieces), and
    /// `between` before each batch of them.
    ///
    /// Where nearly every cache line has an object, all lines are prefetched. Elsewhere the bits of a
    /// batch are decoded first, so that just the objects can be.
    #[inline(always)]
    pub fn walk(
        &self,
        piece: Range<usize>,
        between: impl FnMut() -> Result<(), Stop>,
        visit: impl FnMut(Oop) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.walk_shifting(self.bitmap.shift, piece, between, visit)
    }

    /// `shift` is the bitmap's. As a constant, it becomes part of the addressing.
    #[inline(always)]
    fn walk_shifting(
        &self,
        shift: u32,
        piece: Range<usize>,
        mut between: impl FnMut() -> Result<(), Stop>,
        mut visit: impl FnMut(Oop) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut batch = [0u16; BATCH_WORDS * 64 + LOOKAHEAD];
        for first in piece.clone().step_by(BATCH_WORDS) {
            between()?;
            let words = first..piece.end.min(first + BATCH_WORDS);
            // SAFETY: the words belong to a span.
            let marked = words.clone().map(|index| unsafe { self.bitmap.word(index) }.count_ones());
            let count = marked.sum::<u32>() as usize;
            if count * CACHE_LINE >= (words.len() * 64) << shift {
                self.visit_dense(shift, words, &mut visit)?;
            } else if count > 0 {
                self.visit_sparse(shift, words, &mut batch, &mut visit)?;
            }
        }
        Ok(())
    }

    /// Decodes `words` into `batch`, and visits its objects.
    #[inline(always)]
    fn visit_sparse(
        &self,
        shift: u32,
        words: Range<usize>,
        batch: &mut [u16; BATCH_WORDS * 64 + LOOKAHEAD],
        visit: &mut impl FnMut(Oop) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let start = self.bitmap.start + ((words.start * 64) << shift);
        let address = |bit: u16| start + (usize::from(bit) << shift);
        let count = self.decode(words, batch);
        batch[..count.min(LOOKAHEAD)].iter().for_each(|&bit| prefetch(address(bit)));
        for (&bit, &ahead) in batch[..count].iter().zip(&batch[LOOKAHEAD..]) {
            prefetch(address(ahead));
            // SAFETY: a marked object of a span, by the contract of `new`.
            visit(unsafe { Oop::new(address(bit)) })?;
        }
        Ok(())
    }

    /// Visits the objects of `words` straight from their bits.
    #[inline(always)]
    fn visit_dense(
        &self,
        shift: u32,
        words: Range<usize>,
        visit: &mut impl FnMut(Oop) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        for index in words {
            let start = self.bitmap.start + ((index * 64) << shift);
            for line in 0..(64 << shift) / CACHE_LINE {
                prefetch(start + STREAM_AHEAD + line * CACHE_LINE);
            }
            // SAFETY: the word belongs to a span.
            let mut word = unsafe { self.bitmap.word(index) };
            while word != 0 {
                // SAFETY: a marked object of a span, by the contract of `new`.
                visit(unsafe { Oop::new(start + ((word.trailing_zeros() as usize) << shift)) })?;
                word &= word - 1;
            }
        }
        Ok(())
    }

    /// Writes the numbers of the set bits to `batch`, and returns how many there are.
    #[inline(always)]
    fn decode(
        &self,
        words: Range<usize>,
        batch: &mut [u16; BATCH_WORDS * 64 + LOOKAHEAD],
    ) -> usize {
        let mut count = 0;
        for (base, index) in (0..).step_by(64).zip(words) {
            // SAFETY: the word belongs to a span.
            let mut word = unsafe { self.bitmap.word(index) };
            let end = count + word.count_ones() as usize;
            // Eight at a time, to spare branches. What is written past the end is written over.
            while count < end {
                for cell in &mut batch[count..count + 8] {
                    // SAFETY: a cell of the batch. Plain stores would be gathered into a vector first.
                    unsafe { (&raw mut *cell).write_volatile(base + word.trailing_zeros() as u16) };
                    word &= word.wrapping_sub(1);
                }
                count += 8;
            }
            count = end;
        }
        count
    }

    /// Counts the objects of `piece`.
    pub fn count(
        &self,
        piece: Range<usize>,
        objects: &Objects,
        (tally, totals): (&mut Tally, &Totals),
        between: &mut dyn FnMut() -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        #[inline(always)]
        fn count(
            marks: &Marks,
            piece: Range<usize>,
            objects: &Objects,
            (tally, totals): (&mut Tally, &Totals),
            between: &mut dyn FnMut() -> Result<(), Stop>,
        ) -> Result<(), Stop> {
            // A copy that nothing else can change stays in registers.
            macro_rules! walk {
                ($shift:expr, $local:expr) => {
                    marks.walk_shifting(
                        $shift,
                        piece,
                        between,
                        #[inline(always)]
                        |oop| {
                            if !tally.try_add(&$local, oop) {
                                tally.add(objects, oop, totals);
                            }
                            Ok(())
                        },
                    )
                };
            }
            if objects.is_usual() && marks.bitmap.shift == 3 {
                // SAFETY: as just tested.
                let local = unsafe { objects.usual() };
                walk!(3, local)
            } else {
                let local = objects.clone();
                walk!(marks.bitmap.shift, local)
            }
        }

        #[target_feature(enable = "bmi1,bmi2,popcnt")]
        fn count_with_bmi(
            marks: &Marks,
            piece: Range<usize>,
            objects: &Objects,
            into: (&mut Tally, &Totals),
            between: &mut dyn FnMut() -> Result<(), Stop>,
        ) -> Result<(), Stop> {
            count(marks, piece, objects, into, between)
        }

        if is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: the processor has those instructions.
            unsafe { count_with_bmi(self, piece, objects, (tally, totals), between) }
        } else {
            count(self, piece, objects, (tally, totals), between)
        }
    }
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Runs of words that are empty, sparse, dense or full.
    fn bits() -> impl Strategy<Value = Vec<u64>> {
        let run = |word: BoxedStrategy<u64>| vec(word, 1..3 * BATCH_WORDS);
        let runs = prop_oneof![
            run(Just(0).boxed()),
            run((0..64u32).prop_map(|bit| 1 << bit).boxed()),
            run(any::<u64>().boxed()),
            run(Just(u64::MAX).boxed()),
        ];
        vec(runs, 1..6).prop_map(|runs| runs.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_walk_visits_each_mark_once(bits in bits(), shift in 3..=8u32, words in 1..200usize) {
            let bitmap = Bitmap { start: 1 << 40, shift, bits: bits.as_ptr() as usize };
            let span = bitmap.start..bitmap.start + ((bits.len() * 64) << shift);
            // SAFETY: the bits cover the span, and nothing here reads an object.
            let marks = unsafe { Marks::new(bitmap, [span.clone()].into(), usize::BITS - 1) };
            let mut visited = Vec::new();
            for piece in marks.pieces(words) {
                let visit = |oop: Oop| {
                    visited.push(oop.address());
                    Ok(())
                };
                marks.walk(piece, || Ok(()), visit).unwrap();
            }
            let marked = span.step_by(1 << shift).filter(|&address| marks.contains(address));
            prop_assert_eq!(visited, marked.collect::<Vec<_>>());
        }
    }
}
