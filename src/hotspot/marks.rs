//! Walks the objects that a mark bitmap says are live.

use std::ops::Range;

use super::{Bitmap, NoGc, Oop};
use crate::arch::prefetch;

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
    /// Likewise, the part whose objects all count though none is marked.
    runs: Vec<Range<usize>>,
    granule_shift: u32,
}

/// Some words of the bitmap, all of one span.
#[derive(Clone)]
pub struct Piece(Range<usize>);

/// Marked objects that lie close together.
pub struct Batch<'a> {
    bitmap: Bitmap,
    words: Range<usize>,
    no_gc: NoGc<'a>,
}

/// Room to decode a [`Batch`] in.
pub struct Scratch([u16; BATCH_WORDS * 64 + LOOKAHEAD]);

impl Default for Scratch {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Marks {
    /// The granule of an address is its distance from the bitmap's start, shifted down. Spans must
    /// start and end so that no bitmap word is in two.
    ///
    /// # Safety
    /// While this value is used, the bitmap must be committed for every span, and each bit in a span
    /// must mark the start of a whole object that does not move.
    pub unsafe fn new(bitmap: Bitmap, spans: Vec<Range<usize>>, granule_shift: u32) -> Self {
        Self { bitmap, spans, runs: Vec::new(), granule_shift }
    }

    /// Adds all the objects of `run`, which have no marks. It is the only one in its granule.
    ///
    /// # Safety
    /// It must be whole objects from end to end, which do not move while this value is used.
    pub unsafe fn add_run(&mut self, run: Range<usize>) {
        let granule = (run.start - self.bitmap.start) >> self.granule_shift;
        self.runs.resize(self.spans.len(), 0..0);
        self.runs[granule] = run;
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs.iter().cloned()
    }

    /// Whether the object at `address` is marked, or in a run.
    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        let granule = address.wrapping_sub(self.bitmap.start) >> self.granule_shift;
        let is_in =
            |parts: &[Range<usize>]| parts.get(granule).is_some_and(|it| it.contains(&address));
        // SAFETY: the bitmap is committed for every span.
        is_in(&self.spans) && unsafe { self.bitmap.is_marked(address) } || is_in(&self.runs)
    }

    /// One piece for each span, in address order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> + Clone {
        let spans = self.spans.iter().filter(|span| !span.is_empty());
        spans.map(|span| Piece(self.bitmap.words(span)))
    }

    /// # Safety
    /// `piece` must be one of the [`batches`](Piece::batches) of a piece of these marks.
    #[inline(always)]
    pub unsafe fn batch<'a>(&self, piece: Piece, no_gc: NoGc<'a>) -> Batch<'a> {
        Batch { bitmap: self.bitmap, words: piece.0, no_gc }
    }
}

impl Piece {
    pub fn words(&self) -> usize {
        self.0.len()
    }

    /// Cuts it into pieces of at most `words` words.
    pub fn cut(self, words: usize) -> impl Iterator<Item = Piece> {
        let end = self.0.end;
        self.0.step_by(words).map(move |first| Piece(first..end.min(first + words)))
    }

    /// Cuts it into pieces that [`Marks::batch`] takes.
    pub fn batches(self) -> impl Iterator<Item = Piece> {
        self.cut(BATCH_WORDS)
    }
}

impl<'a> Batch<'a> {
    /// The logarithm of the bytes that a bit stands for.
    pub fn shift(&self) -> u32 {
        self.bitmap.shift
    }

    /// Calls `visit` for each object, in address order. Where the caller has compared
    /// [`shift`](Self::shift) with a constant, that becomes part of the addressing.
    ///
    /// Where nearly every cache line has an object, all lines are prefetched. Elsewhere the bits are
    /// decoded first, so that just the objects can be.
    #[inline(always)]
    pub fn visit<E>(
        &self,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Oop<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let marked = self.words.clone().map(|index| self.word(index).count_ones());
        let count = marked.sum::<u32>() as usize;
        if count * CACHE_LINE >= (self.words.len() * 64) << self.shift() {
            self.visit_dense(&mut visit)
        } else if count > 0 {
            self.visit_sparse(scratch, &mut visit)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        // SAFETY: callers pass one of `words`, which belong to a span.
        unsafe { self.bitmap.word(index) }
    }

    #[inline(always)]
    fn visit_sparse<E>(
        &self,
        scratch: &mut Scratch,
        visit: &mut impl FnMut(Oop<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let shift = self.shift();
        let start = self.bitmap.start + ((self.words.start * 64) << shift);
        let address = |bit: u16| start + (usize::from(bit) << shift);
        let count = self.decode(scratch);
        let bits = &scratch.0;
        bits[..count.min(LOOKAHEAD)].iter().for_each(|&bit| prefetch(address(bit)));
        for (&bit, &ahead) in bits[..count].iter().zip(&bits[LOOKAHEAD..]) {
            prefetch(address(ahead));
            // SAFETY: a marked object of a span, by the contract of `Marks::new`.
            visit(unsafe { Oop::new(address(bit), self.no_gc) })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn visit_dense<E>(&self, visit: &mut impl FnMut(Oop<'a>) -> Result<(), E>) -> Result<(), E> {
        let shift = self.shift();
        // Stepping it keeps the compiler from adding the word's number to each bit's, which is slower.
        let mut next = self.bitmap.start + ((self.words.start * 64) << shift);
        for index in self.words.clone() {
            let start = next;
            next += 64 << shift;
            for line in 0..(64 << shift) / CACHE_LINE {
                prefetch(start + STREAM_AHEAD + line * CACHE_LINE);
            }
            let mut word = self.word(index);
            while word != 0 {
                let address = start + ((word.trailing_zeros() as usize) << shift);
                // SAFETY: a marked object of a span, by the contract of `Marks::new`.
                visit(unsafe { Oop::new(address, self.no_gc) })?;
                word &= word - 1;
            }
        }
        Ok(())
    }

    /// Writes the numbers of the set bits to `scratch`, and returns how many there are.
    #[inline(always)]
    fn decode(&self, scratch: &mut Scratch) -> usize {
        let mut count = 0;
        for (base, index) in (0..).step_by(64).zip(self.words.clone()) {
            let mut word = self.word(index);
            let end = count + word.count_ones() as usize;
            // Eight at a time, to spare branches. What is written past the end is written over.
            while count < end {
                for cell in &mut scratch.0[count..count + 8] {
                    // SAFETY: a cell of the array. Plain stores would be gathered into a vector first.
                    unsafe { (&raw mut *cell).write_volatile(base + word.trailing_zeros() as u16) };
                    word &= word.wrapping_sub(1);
                }
                count += 8;
            }
            count = end;
        }
        count
    }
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
            let (mut visited, mut scratch) = (Vec::new(), Scratch::default());
            for piece in marks.pieces().flat_map(|it| it.cut(words)).flat_map(Piece::batches) {
                // SAFETY: as above.
                let batch = unsafe { marks.batch(piece, NoGc::new(&bits)) };
                let Ok(()) = batch.visit(&mut scratch, |oop| {
                    visited.push(oop.address());
                    Ok::<_, std::convert::Infallible>(())
                });
            }
            let marked = span.step_by(1 << shift).filter(|&address| marks.contains(address));
            prop_assert_eq!(visited, marked.collect::<Vec<_>>());
        }
    }
}
