//! Shenandoah's regions and their marks.

use std::ops::{Range, RangeInclusive};

use super::bitmap::Bitmap;
use super::marks::{Marks, Piece, Scratch};
use crate::hotspot::error::Error;
use crate::hotspot::oops::objects::Objects;
use crate::hotspot::oops::oop::NoGc;
use crate::hotspot::oops::pointers::{Pointers, copy_of};
use crate::hotspot::runtime::memory::{read, try_read};
use crate::hotspot::runtime::vm::Vm;

/// The words of a marking context up to its array with each region's top at the start of marking.
const CONTEXT_WORDS: usize = 7;

pub struct ShenandoahRegions {
    heap: Range<usize>,
    /// The array of pointers to regions.
    regions: usize,
    count: usize,
    pub shift: u32,
    /// In a region.
    state: usize,
    top: usize,
    live_words: usize,
    /// The states of regions that may have marked objects, and those that are to be evacuated.
    in_use: u32,
    chosen: u32,
    bitmap: Bitmap,
    mark_tops: usize,
}

/// What Shenandoah has marked, each object in its newest place.
pub struct ShenandoahMarked {
    pub marks: Marks,
    /// What its own count allows those objects' bytes to be. That count includes whatever was
    /// allocated in the same regions during marking.
    pub bytes: RangeInclusive<u64>,
    pub is_evacuated: Vec<bool>,
}

impl ShenandoahRegions {
    /// `live_after_top` is how far a region's count of live words is from its `_top`.
    pub fn new(
        vm: &Vm,
        heap: usize,
        objects: &Objects,
        live_after_top: usize,
    ) -> Result<Self, Error> {
        let field = |name| vm.structs.field(name);
        let states = |names: &[&str]| {
            let state = |name| vm.structs.constant(&format!("ShenandoahHeapRegion::_{name}"));
            names.iter().try_fold(0, |all, name| state(name).map(|state| all | 1 << state))
        };
        let unknown = |what| Error::Unsupported(format!("Shenandoah's {what} an unknown layout"));
        let words = try_read(heap, vm.structs.size("ShenandoahHeap")? / 8);
        let context = words.into_iter().find_map(|word| marking_context(word, objects));
        let (bitmap, mark_tops) = context.ok_or_else(|| unknown("mark bitmap has"))?;
        let (chosen, top) =
            (states(&["cset", "pinned_cset"])?, field("ShenandoahHeapRegion::_top")?);
        let others =
            ["regular", "pinned", "humongous_start", "pinned_humongous_start", "humongous_cont"];
        // SAFETY: two fields of the heap and a static variable, which are final.
        let regions = unsafe {
            Self {
                heap: objects.heap.clone(),
                regions: read(heap + field("ShenandoahHeap::_regions")?),
                count: read(heap + field("ShenandoahHeap::_num_regions")?),
                shift: read(field("ShenandoahHeapRegion::RegionSizeBytesShift")?),
                state: field("ShenandoahHeapRegion::_state")?,
                top,
                live_words: top + live_after_top,
                in_use: chosen | states(&others)?,
                chosen,
                bitmap,
                mark_tops,
            }
        };
        let tops = try_read(mark_tops, regions.count);
        let is_sound = |index: usize| {
            let (span, live) =
                (regions.span(index), try_read(regions.at(index) + regions.live_words, 1));
            tops.get(index).is_some_and(|top| (span.start..=span.end).contains(top))
                && live.first().is_some_and(|&words| words <= span.len() / 8)
        };
        let sample = (0..regions.count).step_by(regions.count.div_ceil(16));
        sample.into_iter().all(is_sound).then_some(regions).ok_or_else(|| unknown("regions have"))
    }

    fn span(&self, index: usize) -> Range<usize> {
        let bottom = self.heap.start + (index << self.shift);
        bottom..bottom + (1 << self.shift)
    }

    fn at(&self, index: usize) -> usize {
        assert!(index < self.count);
        // SAFETY: the array is final, and has that many entries.
        unsafe { read(self.regions + index * 8) }
    }

    fn is_in(&self, states: u32, index: usize) -> bool {
        // SAFETY: a field of a region, which is never freed.
        let state = unsafe { read::<u32>(self.at(index) + self.state) };
        states.checked_shr(state).is_some_and(|it| it & 1 != 0)
    }

    /// Whether the cycle in progress has chosen regions to evacuate.
    pub fn has_collection_set(&self) -> bool {
        (0..self.count).any(|index| self.is_in(self.chosen, index))
    }

    /// The part of a region that may have marks.
    fn marked_span(&self, index: usize) -> Range<usize> {
        let bottom = self.span(index).start;
        // SAFETY: the array has an entry for each region. It is reset before a region is used again.
        let top = || unsafe { read(self.mark_tops + index * 8) };
        bottom..if self.is_in(self.in_use, index) { top() } else { bottom }
    }

    /// `None` if `has_evacuated`, but some object of the collection set has no copy, or if `may_go_on`
    /// says no while the copies are looked up.
    ///
    /// # Safety
    /// Marking must be complete, and the caller must be the thread that would go on with that
    /// collection. The result holds until it does.
    pub unsafe fn marked(
        &self,
        has_evacuated: bool,
        may_go_on: &dyn Fn() -> bool,
    ) -> Option<ShenandoahMarked> {
        let is_evacuated = |index| has_evacuated && self.is_in(self.chosen, index);
        let is_evacuated = Vec::from_iter((0..self.count).map(is_evacuated));
        // SAFETY: the caller's contract.
        let copies = unsafe { self.with_copies(&is_evacuated, may_go_on) }?;
        let (mut marks, mut least, mut most) = (self.no_marks(), 0, 0);
        for (index, copy) in copies.into_iter().enumerate() {
            let (span, region) = (self.marked_span(index), self.at(index));
            // SAFETY: the caller's contract, and two fields of a region.
            unsafe {
                if !span.is_empty() {
                    let live = 8 * read::<u64>(region + self.live_words);
                    let newer = read::<usize>(region + self.top).saturating_sub(span.end);
                    (least, most) = (least + live.saturating_sub(newer as u64), most + live);
                }
                match copy {
                    Some(words) => {
                        let bitmap = Bitmap { start: span.start, ..self.bitmap };
                        marks.add_copy(self.span(index), bitmap, words);
                    }
                    None if is_evacuated[index] => {}
                    None => marks.add(span, self.bitmap, u64::MAX),
                }
            }
        }
        Some(ShenandoahMarked { marks, bytes: least..=most, is_evacuated })
    }

    fn no_marks(&self) -> Marks {
        Marks::empty(self.heap.start, self.count, self.shift)
    }

    /// A copy has no mark. So for each region that has received some, this makes a bitmap that has
    /// them beside its own marked objects.
    ///
    /// # Safety
    /// As for [`marked`](Self::marked).
    unsafe fn with_copies(
        &self,
        is_evacuated: &[bool],
        may_go_on: &dyn Fn() -> bool,
    ) -> Option<Vec<Option<Box<[u64]>>>> {
        let (mut originals, mut bitmaps) = (self.no_marks(), vec![None; self.count]);
        for index in (0..self.count).filter(|&index| is_evacuated[index]) {
            // SAFETY: the caller's contract. Only the originals' headers are read.
            unsafe { originals.add(self.marked_span(index), self.bitmap, u64::MAX) };
        }
        let own_marks = |index| {
            let (all, marked) = (self.span(index), self.bitmap.words(&self.marked_span(index)));
            // SAFETY: the bitmap is committed for a region that is in use.
            let word = |it| if marked.contains(&it) { unsafe { self.bitmap.word(it) } } else { 0 };
            Box::from_iter(self.bitmap.words(&all).map(word))
        };
        let mut scratch = Scratch::default();
        for piece in originals.pieces().flat_map(Piece::batches) {
            // SAFETY: the caller's contract.
            let batch = unsafe { originals.batch(piece, NoGc::new(self)) };
            let visited = batch.visit(&mut scratch, |original| {
                // SAFETY: as above.
                let copy = unsafe { copy_of(original.address()) }.ok_or(())?;
                let offset = copy.wrapping_sub(self.heap.start);
                let index = offset >> self.shift;
                let words =
                    bitmaps.get_mut(index).ok_or(())?.get_or_insert_with(|| own_marks(index));
                let bit = (offset & ((1 << self.shift) - 1)) >> self.bitmap.shift;
                words[bit / 64] |= 1 << (bit % 64);
                Ok::<_, ()>(())
            });
            visited.ok().filter(|_| may_go_on())?;
        }
        Some(bitmaps)
    }

    /// # Safety
    /// The result must not outlive `marked`, nor be used once the collection has gone on.
    pub unsafe fn pointers(&self, marked: &ShenandoahMarked) -> Pointers {
        // SAFETY: the caller's contract. Evacuated regions are freed at the end of the cycle.
        unsafe { Pointers::forwarded(&self.heap, self.shift, &marked.is_evacuated) }
    }
}

/// The bitmap and the array of tops, if a marking context is at `address`. vmStructs has neither.
fn marking_context(address: usize, objects: &Objects) -> Option<(Bitmap, usize)> {
    let (heap, shift) = (&objects.heap, objects.alignment_shift);
    let may_be_one = address >= 1 << 16 && address.is_multiple_of(8) && !heap.contains(&address);
    let [stored_shift, start, words, bits, bit_count, _, tops] =
        may_be_one.then(|| try_read(address, CONTEXT_WORDS))?[..]
    else {
        return None;
    };
    let expected = (shift - 3, heap.start, heap.len() / 8, 2 * (heap.len() >> shift));
    ((stored_shift as u32, start, words, bit_count) == expected)
        .then(|| (Bitmap::of_pairs(heap.start, shift, bits), tops))
}
