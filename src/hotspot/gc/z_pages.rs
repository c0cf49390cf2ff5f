//! ZGC's pages, each of which has a *live map* with its marks.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::marks::Marks;
use crate::hotspot::error::Error;
use crate::hotspot::oops::objects::Objects;
use crate::hotspot::oops::oop::{NoGc, Oop};
use crate::hotspot::runtime::memory::{checked_word, read};
use crate::hotspot::runtime::vm::Vm;

/// The logarithm of the bytes that one entry of the page table stands for.
const GRANULE_SHIFT: u32 = 21;
/// A live map's bits are in this many segments, of which only some are in use.
const SEGMENTS: usize = 64;

/// Where things are in a live map, in bytes.
#[derive(Clone, Copy)]
pub struct LiveMapLayout {
    /// From a page's `_top` to the first field.
    pub after_top: usize,
    pub objects: usize,
    pub bytes: usize,
    pub segments: usize,
    pub bits: usize,
    pub bit_count: usize,
}

pub struct ZPages {
    /// The addresses of the `ZHeap`, and of two of its parts.
    pub heap: usize,
    pub allocator: usize,
    pub table: usize,
    /// The array in `table`.
    entries: usize,
    /// In a page.
    kind: usize,
    sequence: usize,
    start: usize,
    map: usize,
    layout: LiveMapLayout,
    /// The logarithm of the alignment of objects on a medium page.
    medium_shift: u32,
    /// The share of a page that must be garbage for ZGC to compact it.
    fragmentation: f64,
}

/// What ZGC has marked in one generation.
pub struct ZMarked {
    pub marks: Marks,
    /// Its own count of those objects' bytes.
    pub bytes: u64,
    /// What they will take up, with the gaps that are too small for it to close.
    pub room: u64,
}

/// Why the marks cannot be read.
#[derive(Debug)]
pub enum Unreadable {
    Layout,
    NoMemory,
}

/// One page's marks, once their size has been checked.
struct Page {
    span: Range<usize>,
    bitmap: Bitmap,
    segments: u64,
    bit_count: usize,
    count: u32,
    live_bytes: u64,
}

impl ZPages {
    /// The addresses that ZGC has reserved for the heap, in the view that starts at `base`.
    pub fn reserved(base: usize, offset_max: usize) -> Result<Range<usize>, Error> {
        let unknown = |why: String| Error::Unsupported(format!("ZGC's heap was not found: {why}"));
        let mappings = region::query_range(base as *const u8, offset_max);
        let last = mappings.and_then(|mappings| mappings.last().transpose());
        let end = last.map_err(|cause| unknown(cause.to_string()))?.map(|it| it.as_range().end);
        Ok(base..end.ok_or_else(|| unknown("nothing is mapped".into()))?.min(base + offset_max))
    }

    /// `prefix` is the first letter of the collector's classes.
    ///
    /// # Safety
    /// The VM must be up with that collector. `medium_shift` must be the address of that `int`.
    pub unsafe fn new(
        vm: &Vm,
        (heap, prefix): (usize, &str),
        layout: LiveMapLayout,
        medium_shift: usize,
    ) -> Result<Self, Error> {
        let field = |name: &str| vm.structs.field(&format!("{prefix}{name}"));
        let heap = heap + field("CollectedHeap::_heap")?;
        let table = heap + field("Heap::_page_table")?;
        let entries = table + field("PageTable::_map")? + field("GranuleMapForPageTable::_map")?;
        let limit = vm.flag_address("ZFragmentationLimit");
        let limit = limit.ok_or_else(|| Error::Undescribed("ZFragmentationLimit".into()))?;
        // SAFETY: a pointer of the heap, that `int` and a `double` flag, all final by now.
        let (entries, medium_shift, percent) =
            unsafe { (read(entries), read(medium_shift), read::<f64>(limit)) };
        Ok(Self {
            heap,
            allocator: heap + field("Heap::_page_allocator")?,
            table,
            entries,
            kind: field("Page::_type")?,
            sequence: field("Page::_seqnum")?,
            start: field("Page::_virtual")? + field("VirtualMemory::_start")?,
            map: field("Page::_top")? + layout.after_top,
            layout,
            medium_shift,
            fragmentation: percent / 100.0,
        })
    }

    /// The marks of the cycle numbered `sequence`, on the pages that `is_included` accepts. No object
    /// is read until each page's bits have been found to agree with its count of them.
    ///
    /// # Safety
    /// That cycle must have marked, and must not have begun to free pages. ZGC must be keeping the
    /// descriptors of all pages during the call. The result holds until the cycle goes on.
    pub unsafe fn marked(
        &self,
        objects: &Objects,
        sequence: u32,
        is_included: impl Fn(usize) -> bool,
    ) -> Result<ZMarked, Unreadable> {
        let granules = objects.heap.len().div_ceil(1 << GRANULE_SHIFT);
        // SAFETY: the table has an entry for each granule that can be reserved.
        let entry = |granule| unsafe { self.entry(granule) };
        let (mut pages, mut granule) = (Vec::new(), 0);
        while granule < granules {
            let (page, first) = (entry(granule), granule);
            granule = (first + 1..granules).find(|&it| entry(it) != page).unwrap_or(granules);
            // SAFETY: the caller's contract. A page from before the cycle stays as it is, and any
            // other stays one that is newer.
            unsafe {
                if page != 0
                    && is_included(page)
                    && read::<u32>(page + self.sequence) < sequence
                    && read::<u32>(page + self.map) == sequence
                {
                    let offsets = first << GRANULE_SHIFT..granule << GRANULE_SHIFT;
                    let heap = (objects.heap.start, objects.alignment_shift);
                    let page = self.plausible(heap, page, offsets, pages.is_empty());
                    pages.try_reserve(1).or(Err(Unreadable::NoMemory))?;
                    pages.push(page.filter(Page::adds_up).ok_or(Unreadable::Layout)?);
                }
            }
        }

        let marks = Marks::empty(objects.heap.start, granules, GRANULE_SHIFT);
        let mut marked = ZMarked { marks, bytes: 0, room: 0 };
        for page in pages {
            let size = page.span.len() as u64;
            let is_kept = (size - page.live_bytes) as f64 <= size as f64 * self.fragmentation;
            marked.room += if is_kept { size } else { page.live_bytes };
            // SAFETY: the caller's contract.
            let padding = unsafe { page.add_to(&mut marked.marks, objects) };
            marked.bytes += page.live_bytes.saturating_sub(padding);
        }
        Ok(marked)
    }

    /// The descriptor of the page that is so many bytes into the heap, or 0.
    ///
    /// # Safety
    /// ZGC must have reserved that address.
    pub unsafe fn page_at(&self, offset: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe { self.entry(offset >> GRANULE_SHIFT) }
    }

    /// Whether the object so many bytes into the heap outlives the cycle numbered `sequence`. It is false
    /// if that cannot be told. Until `is_trusted`, a page's bits must agree with its count of them.
    ///
    /// # Safety
    /// That cycle must be of the object's generation. It must have marked, and must not have begun to
    /// free pages. The heap's offsets must end at `offset_max`.
    pub unsafe fn survives(
        &self,
        (offset, offset_max): (usize, usize),
        (sequence, alignment_shift): (u32, u32),
        is_trusted: &mut bool,
    ) -> bool {
        // SAFETY: the caller's contract. So the page stays, and one with marks stays as it is.
        unsafe {
            let page = self.page_at(offset);
            if page == 0 || read::<u32>(page + self.sequence) == sequence {
                return page != 0;
            }
            let start = read::<usize>(page + self.start);
            if read::<u32>(page + self.map) != sequence || start > offset {
                return false;
            }
            let mut granules = (start..offset_max).step_by(1 << GRANULE_SHIFT);
            let end = granules.find(|&it| self.page_at(it) != page).unwrap_or(offset_max);
            let page = self.plausible((0, alignment_shift), page, start..end, !*is_trusted);
            page.is_some_and(|page| {
                *is_trusted = *is_trusted || page.adds_up();
                *is_trusted && page.has(offset)
            })
        }
    }

    /// # Safety
    /// The table must have an entry for that granule.
    unsafe fn entry(&self, granule: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe { read(self.entries + granule * 8) }
    }

    /// # Safety
    /// `page` must be a descriptor that stays as it is.
    unsafe fn plausible(
        &self,
        (heap_start, alignment_shift): (usize, u32),
        page: usize,
        offsets: Range<usize>,
        is_first: bool,
    ) -> Option<Page> {
        let (map, layout) = (page + self.map, self.layout);
        // SAFETY: all of these lie within a descriptor, even if they are not what the table says.
        let (kind, start, count, live_bytes, segments, bits, bit_count) = unsafe {
            (
                read::<u8>(page + self.kind),
                read::<usize>(page + self.start),
                read::<u32>(map + layout.objects),
                read::<u64>(map + layout.bytes),
                read::<u64>(map + layout.segments),
                read::<usize>(map + layout.bits),
                read::<usize>(map + layout.bit_count),
            )
        };
        // A small, a medium or a large page. A large one holds one object.
        let shift = *[alignment_shift, self.medium_shift, GRANULE_SHIFT].get(kind as usize)?;
        let places = if shift == GRANULE_SHIFT { 1 } else { offsets.len() >> shift };
        let is_mapped = |offset| bits.checked_add(offset).and_then(checked_word).is_some();
        let is_plausible = start == offsets.start
            && bit_count == 2 * places.max(SEGMENTS)
            && live_bytes <= offsets.len() as u64
            && bits.is_multiple_of(8)
            && (!is_first || is_mapped(0) && is_mapped(bit_count / 8 - 8));
        let span = heap_start + offsets.start..heap_start + offsets.end;
        let bitmap = Bitmap::of_pairs(span.start, shift, bits);
        is_plausible.then_some(Page { span, bitmap, segments, bit_count, count, live_bytes })
    }
}

impl Page {
    /// Whether its bits come to its count of objects.
    fn adds_up(&self) -> bool {
        self.words().map(u64::count_ones).sum::<u32>() == self.count
    }

    /// Whether the object at `address` is marked.
    fn has(&self, address: usize) -> bool {
        let bit = address.wrapping_sub(self.span.start) >> self.bitmap.shift;
        bit < self.bit_count
            && self.segments >> (bit / (self.bit_count / SEGMENTS)) & 1 != 0
            // SAFETY: the size of the bitmap has been checked.
            && unsafe { self.bitmap.word(bit / 64) } >> (bit % 64) & 1 != 0
    }

    /// The words of its bitmap, without the stale bits of the segments that are not in use.
    fn words(&self) -> impl Iterator<Item = u64> {
        let length = self.bit_count / SEGMENTS;
        let (shift, whole) = (length.ilog2(), u64::MAX >> (64 - length.min(64)));
        (0..self.bit_count / 64).map(move |index| {
            let is_used = |bit: &usize| self.segments >> ((index * 64 + bit) >> shift) & 1 != 0;
            let used = (0..64).step_by(length).filter(is_used).fold(0, |all, it| all | whole << it);
            // SAFETY: the size of the bitmap has been checked.
            if used == 0 { 0 } else { used & unsafe { self.bitmap.word(index) } }
        })
    }

    /// Returns the bytes by which ZGC's count rounds its objects up.
    ///
    /// # Safety
    /// As for [`ZPages::marked`].
    unsafe fn add_to(&self, marks: &mut Marks, objects: &Objects) -> u64 {
        let shift = self.bitmap.shift + 1;
        if shift == objects.alignment_shift {
            // SAFETY: the caller's contract. A small page is one granule.
            unsafe { marks.add(self.span.clone(), self.bitmap, self.segments) };
            return 0;
        }
        let (words, mut padding) = (Box::from_iter(self.words()), 0);
        for (index, mut word) in words.iter().copied().enumerate() {
            while word != 0 {
                let offset = (index * 64 + word.trailing_zeros() as usize) << self.bitmap.shift;
                // SAFETY: a marked object, by the caller's contract.
                let size =
                    objects.size(unsafe { Oop::new(self.span.start + offset, NoGc::new(self)) });
                padding += size.next_multiple_of(1 << shift) - size;
                word &= word - 1;
            }
        }
        // Of a large page, only the start counts.
        let end =
            if shift == GRANULE_SHIFT { self.span.start + (1 << shift) } else { self.span.end };
        // SAFETY: the caller's contract.
        unsafe { marks.add_copy(self.span.start..end, self.bitmap, words) };
        padding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_that_are_not_in_use_count_for_nothing() {
        // Segments of 2, 32 and 128 bits, of which the second and the last are in use.
        for (bit_count, expected) in [(128, [2, 126]), (2048, [32, 2016]), (8192, [128, 8064])] {
            let stale = vec![u64::MAX; bit_count / 64];
            let bitmap = Bitmap::of_pairs(0, 3, stale.as_ptr() as usize);
            let page = Page {
                span: 0..0,
                bitmap,
                segments: 2 | 1 << 63,
                bit_count,
                count: 0,
                live_bytes: 0,
            };
            let words = Vec::from_iter(page.words());
            let set = (0..bit_count).filter(|bit| words[bit / 64] >> (bit % 64) & 1 != 0);
            let starts = expected.into_iter().flat_map(|it| (it..it + bit_count / 64).step_by(2));
            assert!(set.eq(starts.clone()), "{bit_count}");
            let marked = (0..2 * bit_count).step_by(2).filter(|bit| page.has(bit << 2));
            assert!(marked.eq(starts), "{bit_count}");
        }
    }
}
