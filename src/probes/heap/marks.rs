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
/// How many objects ahead to prefetch.
const LOOKAHEAD: usize = 48;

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
    /// Bits are decoded a batch at a time, so that objects can be prefetched well ahead.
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
            let start = self.bitmap.start + ((first * 64) << shift);
            let address = |bit: u16| start + (usize::from(bit) << shift);
            let count = self.decode(first..piece.end.min(first + BATCH_WORDS), &mut batch);
            batch[..count.min(LOOKAHEAD)].iter().for_each(|&bit| prefetch(address(bit)));
            for (&bit, &ahead) in batch[..count].iter().zip(&batch[LOOKAHEAD..]) {
                prefetch(address(ahead));
                // SAFETY: a marked object of a span, by the contract of `new`.
                visit(unsafe { Oop::new(address(bit)) })?;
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
                    marks.walk_shifting($shift, piece, between, |oop| {
                        if !tally.try_add(&$local, oop) {
                            tally.add(objects, oop, totals);
                        }
                        Ok(())
                    })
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
