//! Walks the objects that a mark bitmap says are live.

use std::ops::Range;
use std::sync::Arc;

use super::bitmap::Bitmap;
use super::g1::vacancies::{Humongous, Vacancies};
use crate::arch::prefetch;
use crate::hotspot::oops::oop::{NoGc, Oop};

/// The bitmap words in a batch. That is 32 KB of heap: a few microseconds between two looks for a
/// waiting safepoint.
const BATCH_WORDS: usize = 64;
/// How many objects ahead to prefetch where they are sparse.
const LOOKAHEAD: usize = 48;
/// How many bytes ahead to prefetch where they are dense.
const STREAM_AHEAD: usize = 4096;
const CACHE_LINE: usize = 64;

/// Complete bitmaps, and the parts of the heap for which they may be read.
pub struct Marks {
    start: usize,
    granule_shift: u32,
    /// For each granule of the heap, the index of the span that counts there.
    granules: Vec<u32>,
    /// The first is empty, and the others rise.
    spans: Vec<Span>,
    /// The bits of the spans that do not read the collector's own.
    copies: Vec<Box<[u64]>>,
    /// Where the collector may free a span meanwhile: those that it has freed, which no longer count,
    /// and the marked objects that it may free, in the order of their addresses.
    vacancies: Option<Arc<Vacancies>>,
    humongous: Vec<Humongous>,
}

struct Span {
    range: Range<usize>,
    bitmap: Bitmap,
    /// A bit for each 64th of a granule, which is clear where the bitmap is stale.
    segments: u64,
}

/// Some words of a bitmap, all of one span.
#[derive(Clone)]
pub struct Piece(Range<usize>, Bitmap);

/// Marked objects that lie close together.
pub struct Batch<'a> {
    bitmap: Bitmap,
    words: Range<usize>,
    no_gc: NoGc<'a>,
}

/// Room to decode a [`Batch`] in.
pub struct Scratch([u16; Batch::MOST_OBJECTS + LOOKAHEAD]);

impl Default for Scratch {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Marks {
    /// The granule of an address is its distance from `start`, shifted down.
    pub fn empty(start: usize, granules: usize, granule_shift: u32) -> Self {
        let spans = vec![Span { range: 0..0, bitmap: Bitmap::new(0, 0, 0), segments: 0 }];
        let (granules, copies) = (vec![0; granules], Vec::new());
        Self {
            start,
            granule_shift,
            granules,
            spans,
            copies,
            vacancies: None,
            humongous: Vec::new(),
        }
    }

    /// With as many granules as `spans`, from the bitmap's start.
    ///
    /// # Safety
    /// As for [`add`](Self::add).
    pub unsafe fn new(bitmap: Bitmap, spans: Vec<Range<usize>>, granule_shift: u32) -> Self {
        let mut marks = Self::empty(bitmap.start, spans.len(), granule_shift);
        // SAFETY: the caller's contract.
        spans.into_iter().for_each(|span| unsafe { marks.add(span, bitmap, u64::MAX) });
        marks
    }

    /// Adds a span above all others, which shares no bitmap word with them. Only the last in a granule
    /// is known to [`contains`](Self::contains). If any bit of `segments` is clear, it must be one
    /// whole granule.
    ///
    /// # Safety
    /// While this value is used, the bitmap must be committed for the span, and each bit in those
    /// segments must mark the start of a whole object that does not move. A span that is
    /// [freed](Self::skip_vacancies) is exempt from then on.
    pub unsafe fn add(&mut self, range: Range<usize>, bitmap: Bitmap, segments: u64) {
        if !range.is_empty() {
            let granules = self.granule(range.start)..=self.granule(range.end - 1);
            self.granules[granules].fill(self.spans.len() as u32);
            self.spans.push(Span { range, bitmap, segments });
        }
    }

    /// As [`add`](Self::add), with `words` for the bits of `bitmap`.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn add_copy(&mut self, range: Range<usize>, bitmap: Bitmap, words: Box<[u64]>) {
        assert!(bitmap.words(&range).end <= words.len());
        self.copies.push(words);
        let bits = self.copies[self.copies.len() - 1].as_ptr() as usize;
        // SAFETY: the caller's contract, and this value keeps the words.
        unsafe { self.add(range, Bitmap { bits, ..bitmap }, u64::MAX) }
    }

    /// Takes the mark off the object at `address`, which must have one, in a copy of its span's bits.
    pub fn remove(&mut self, address: usize) {
        assert!(self.contains(address));
        let index = self.granules[self.granule(address)] as usize;
        let Span { range, bitmap, .. } = &mut self.spans[index];
        let (indices, bit) = (bitmap.words(range), (address - bitmap.start) >> bitmap.shift);
        // SAFETY: the bitmap is committed for its span.
        let mut words = Box::from_iter(indices.clone().map(|it| unsafe { bitmap.word(it) }));
        words[bit / 64 - indices.start] &= !(1 << (bit % 64));
        self.copies.push(words);
        bitmap.start += (indices.start * 64) << bitmap.shift;
        bitmap.bits = self.copies[self.copies.len() - 1].as_ptr() as usize;
    }

    /// Leaves out each span once `vacancies` says that it is freed. Such a span has no marks, or just
    /// that of one of `humongous`.
    pub fn skip_vacancies(&mut self, vacancies: Arc<Vacancies>, humongous: Vec<Humongous>) {
        (self.vacancies, self.humongous) = (Some(vacancies), humongous);
    }

    #[inline(always)]
    pub fn vacancies(&self) -> Option<&Vacancies> {
        self.vacancies.as_deref()
    }

    #[inline(always)]
    fn is_freed(&self, address: usize) -> bool {
        self.vacancies().is_some_and(|it| it.has_freed(address, 0))
    }

    /// The first address that `piece` stands for.
    #[inline(always)]
    pub fn start_of(&self, piece: &Piece) -> usize {
        piece.1.start + ((piece.0.start * 64) << piece.1.shift)
    }

    /// The marked object that was at `address`, if it has been freed.
    #[inline(always)]
    pub fn lost(&self, address: usize) -> Option<Humongous> {
        let find = || self.humongous.binary_search_by_key(&address, |it| it.address).ok();
        Some(self.humongous[self.is_freed(address).then(find)??])
    }

    #[inline(always)]
    fn granule(&self, address: usize) -> usize {
        address.wrapping_sub(self.start) >> self.granule_shift
    }

    /// The span for `address`, if its bitmap may be read there.
    #[inline(always)]
    fn span(&self, address: usize) -> Option<&Span> {
        let span = &self.spans[*self.granules.get(self.granule(address))? as usize];
        let segment = (address - self.start) >> (self.granule_shift - 6) & 63;
        let counts = span.range.contains(&address) && span.segments >> segment & 1 != 0;
        (counts && !self.is_freed(address)).then_some(span)
    }

    /// Whether the object at `address` is marked.
    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        // SAFETY: the bitmap is committed for a span that has not been freed.
        self.span(address).is_some_and(|span| unsafe { span.bitmap.is_marked(address) })
    }

    /// Calls `visit` with the address of each marked object in `block`, which no span or segment
    /// starts inside.
    #[inline]
    pub fn each_in(&self, block: Range<usize>, mut visit: impl FnMut(usize)) {
        let Some(Span { range, bitmap, .. }) = self.span(block.start) else { return };
        let block = block.start..block.end.min(range.end);
        for index in bitmap.words(&block) {
            // SAFETY: as in `contains`.
            let mut word = unsafe { bitmap.word(index) };
            while word != 0 {
                let bit = index * 64 + word.trailing_zeros() as usize;
                word &= word - 1;
                let address = bitmap.start + (bit << bitmap.shift);
                if block.contains(&address) {
                    visit(address);
                }
            }
        }
    }

    /// One piece for each span, or for each run of its segments, in address order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> + Clone {
        self.spans.iter().flat_map(|&Span { ref range, bitmap, mut segments }| {
            let words = bitmap.words(range);
            let at = move |segment: u32| words.start + words.len() * segment as usize / 64;
            std::iter::from_fn(move || {
                let first = (segments != 0).then(|| segments.trailing_zeros())?;
                let end = first + (segments >> first).trailing_ones();
                segments &= u64::MAX.unbounded_shl(end);
                Some(Piece(at(first)..at(end), bitmap))
            })
        })
    }

    /// # Safety
    /// `piece` must be one of the [`batches`](Piece::batches) of a piece of these marks.
    #[inline(always)]
    pub unsafe fn batch<'a>(&self, piece: Piece, no_gc: NoGc<'a>) -> Batch<'a> {
        let words = if self.is_freed(self.start_of(&piece)) { 0..0 } else { piece.0 };
        Batch { bitmap: piece.1, words, no_gc }
    }
}

impl Piece {
    pub fn words(&self) -> usize {
        self.0.len()
    }

    /// Cuts it into pieces of at most `words` words.
    pub fn cut(self, words: usize) -> impl Iterator<Item = Piece> {
        let Piece(all @ Range { end, .. }, bitmap) = self;
        all.step_by(words).map(move |first| Piece(first..end.min(first + words), bitmap))
    }

    /// Cuts it into pieces that [`Marks::batch`] takes.
    pub fn batches(self) -> impl Iterator<Item = Piece> {
        self.cut(BATCH_WORDS)
    }
}

impl<'a> Batch<'a> {
    pub const MOST_OBJECTS: usize = BATCH_WORDS * 64;

    /// The logarithm of the bytes that a bit stands for.
    pub fn shift(&self) -> u32 {
        self.bitmap.shift
    }

    /// Calls `visit` for each object, in address order, and returns how many there are. Where the caller
    /// has compared [`shift`](Self::shift) with a constant, that becomes part of the addressing.
    ///
    /// Where nearly every cache line has an object, all lines are prefetched. Elsewhere the bits are
    /// decoded first, so that just the objects can be.
    #[inline(always)]
    pub fn visit<E>(
        &self,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Oop<'a>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let marked = self.words.clone().map(|index| self.word(index).count_ones());
        let count = marked.sum::<u32>() as usize;
        if count * CACHE_LINE >= (self.words.len() * 64) << self.shift() {
            self.visit_dense(&mut visit)?;
        } else if count > 0 {
            self.visit_sparse(scratch, &mut visit)?;
        }
        Ok(count)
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
            // SAFETY: a marked object of a span, by the contract of `Marks::add`.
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
                // SAFETY: a marked object of a span, by the contract of `Marks::add`.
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

    fn visited(marks: &Marks, words: usize) -> Vec<usize> {
        let (mut visited, mut scratch) = (Vec::new(), Scratch::default());
        for piece in marks.pieces().flat_map(|it| it.cut(words)).flat_map(Piece::batches) {
            // SAFETY: nothing here reads an object.
            let batch = unsafe { marks.batch(piece, NoGc::new(marks)) };
            let Ok(_) = batch.visit(&mut scratch, |oop| {
                visited.push(oop.address());
                Ok::<_, std::convert::Infallible>(())
            });
        }
        visited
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
            let bitmap = Bitmap::new(1 << 40, shift, bits.as_ptr() as usize);
            let span = bitmap.start..bitmap.start + ((bits.len() * 64) << shift);
            // SAFETY: the bits cover the span, and nothing here reads an object.
            let marks = unsafe { Marks::new(bitmap, [span.clone()].into(), usize::BITS - 1) };
            let marked = span.clone().step_by(1 << shift).filter(|&address| marks.contains(address));
            prop_assert_eq!(visited(&marks, words), marked.collect::<Vec<_>>());
            let mut by_blocks = Vec::new();
            for start in span.step_by(512) {
                marks.each_in(start..start + 512, |address| by_blocks.push(address));
            }
            prop_assert_eq!(visited(&marks, words), by_blocks);
        }

        #[test]
        fn either_bit_of_a_pair_marks_in_the_segments_in_use(
            bits in vec(any::<u64>(), 128),
            segments in prop_oneof![any::<u64>(), Just(0), Just(u64::MAX)],
        ) {
            let (start, mut marks) = (1 << 40 | 1 << 15, Marks::empty(1 << 40, 3, 15));
            let bitmap = Bitmap::of_pairs(start, 3, bits.as_ptr() as usize);
            // SAFETY: the bits cover the span, and nothing here reads an object.
            unsafe { marks.add(start..start + (1 << 15), bitmap, segments) };
            let is_marked = |it: &usize| segments >> (it / 64) & 1 != 0 && bits[it / 32] >> (it % 32 * 2) & 3 != 0;
            let expected = Vec::from_iter((0..4096).filter(is_marked).map(|it| start + 8 * it));
            let all = (start - (1 << 16)..start + (1 << 17)).step_by(8);
            prop_assert_eq!(&Vec::from_iter(all.filter(|&it| marks.contains(it))), &expected);
            prop_assert_eq!(&visited(&marks, 100), &expected);
            expected.iter().take(2).for_each(|&address| marks.remove(address));
            prop_assert_eq!(visited(&marks, 100), expected.get(2..).unwrap_or_default());
        }
    }
}
