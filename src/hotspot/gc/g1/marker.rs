//! G1's `G1ConcurrentMark`. vmStructs has nothing of it, so its parts are found by their shapes.

use std::ops::Range;

use super::regions::Regions;
use crate::hotspot::error::Error;
use crate::hotspot::gc::bitmap::Bitmap;
use crate::hotspot::oops::objects::Objects;
use crate::hotspot::runtime::memory::{CheckedReader, read, try_read};
use crate::hotspot::runtime::vm::Vm;

/// How far to look into `G1CollectedHeap` for the marker, into that for its bitmaps and for the
/// rest, and into a marking task.
const HEAP_WORDS: usize = 400;
const BITMAP_WORDS: usize = 96;
const LIST_WORDS: usize = 5;
const MARKER_WORDS: usize = 400;
const TASK_WORDS: usize = 24;
/// How far to look into a VM operation for its message.
const OPERATION_WORDS: usize = 10;

pub struct G1Marker {
    address: usize,
    /// Its start, as it was when it was found.
    words: Vec<usize>,
    bitmaps: Bitmaps,
}

/// Where the bitmap is that holds a complete marking after Remark.
enum Bitmaps {
    One(Bitmap),
    /// Two that swap, each with its address, and the address of the pointer to the complete one.
    Two([(usize, Bitmap); 2], usize),
}

/// Where G1 keeps its own count of the bytes that it has marked.
#[derive(Clone, Copy)]
pub enum MarkedBytes {
    /// From JDK 11: an array with an entry for each region, which starts with a number of words.
    /// It is complete from the end of Remark.
    Statistics { array: usize, stride: usize },
    /// Before: a field of each region. It is complete at the start of Cleanup.
    InRegions { offset: usize },
}

/// G1's list of root regions: a pointer, the number of regions that there can be, and its own length.
#[derive(Clone, Copy)]
pub struct RootRegionList {
    address: usize,
    /// Whether those two numbers share a word.
    is_packed: bool,
}

fn may_be_native_pointer(word: usize, objects: &Objects) -> bool {
    word.is_multiple_of(8)
        && (1 << 16..crate::arch::ADDRESS_LIMIT).contains(&word)
        && !objects.heap.contains(&word)
}

impl G1Marker {
    /// `which` says which bitmap is complete after Remark: the `only`, the `previous` or the `next`.
    pub fn find(heap: usize, objects: &Objects, which: &str) -> Result<Self, Error> {
        let memory = CheckedReader::open();
        let pointers = memory.read(heap, HEAP_WORDS).into_iter();
        let found =
            pointers.filter(|&it| may_be_native_pointer(it, objects)).filter_map(|address| {
                let words = memory.read(address, BITMAP_WORDS + LIST_WORDS);
                // It points back at the heap.
                words.iter().take(4).find(|&&word| word == heap)?;
                let head = &words[..words.len().min(BITMAP_WORDS)];
                let is_bitmap =
                    |&index: &usize| Bitmap::recognise(&head[index..], objects, true).is_some();
                let distance = (0..head.len()).find(is_bitmap)?;
                Some((
                    distance,
                    Self { address, bitmaps: find_bitmaps(address, head, objects, which)?, words },
                ))
            });
        // An object that lies just before the marker may point back too, and seem to hold its bitmaps.
        found
            .min_by_key(|it| it.0)
            .map(|it| it.1)
            .ok_or_else(|| Error::Unsupported("G1's mark bitmap has an unknown layout".into()))
    }

    /// The bitmap that is complete from the end of Remark until Cleanup.
    pub fn complete_bitmap(&self) -> Bitmap {
        match self.bitmaps {
            Bitmaps::One(only) => only,
            Bitmaps::Two([(address, first), (_, second)], pointer) => {
                // SAFETY: a field of the marker, which lives as long as the VM.
                if unsafe { read::<usize>(pointer) } == address { first } else { second }
            }
        }
    }

    /// Finds the statistics, whose entries have `stride` bytes. The marker has an array of tasks.
    /// Each points at the heap and the marker, and `distance` words after the first of those at the
    /// statistics, as the marker itself does. From JDK 27 the tasks are made for the first cycle.
    pub fn statistics(
        &self,
        heap: usize,
        objects: &Objects,
        [stride, distance]: [usize; 2],
    ) -> Option<MarkedBytes> {
        let is_pointer = |word: &usize| may_be_native_pointer(*word, objects);
        let memory = CheckedReader::open();
        let words = memory.read(self.address, MARKER_WORDS);
        words.iter().copied().filter(is_pointer).find_map(|tasks| {
            let task = memory.read(memory.read(tasks, 1).into_iter().find(is_pointer)?, TASK_WORDS);
            let first = task.windows(2).position(|it| it == [heap, self.address])?;
            let array = *task.get(first.checked_add(distance)?)?;
            (is_pointer(&array) && words.contains(&array))
                .then_some(MarkedBytes::Statistics { array, stride })
        })
    }

    /// Finds the list of root regions that JDK 13 and later have. It follows the last copy of the
    /// heap's bounds.
    pub fn root_region_list(
        &self,
        objects: &Objects,
        regions: &Regions,
        is_packed: bool,
    ) -> Option<RootRegionList> {
        let bounds = [objects.heap.start, objects.heap.len() / 8];
        let index = self.words.windows(LIST_WORDS).position(|it| {
            let [room, length] = room_and_length([it[3], it[4]], is_packed);
            it[..2] == bounds
                && may_be_native_pointer(it[2], objects)
                && room == regions.count()
                && length <= room
        })?;
        Some(RootRegionList { address: self.address + 8 * (index + 2), is_packed })
    }

    /// Whether the VM operation at `operation` has the C string `message` as its description.
    ///
    /// # Safety
    /// The operation must be on a thread's stack.
    pub unsafe fn is_described_as(vm: &Vm, operation: usize, message: &[u8]) -> bool {
        (0..OPERATION_WORDS).any(|index| {
            // SAFETY: the thread's earlier frames lie above the operation.
            let pointer = unsafe { read(operation + index * 8) };
            vm.image.read(pointer, message.len()) == Some(message)
        })
    }
}

fn room_and_length(words: [usize; 2], is_packed: bool) -> [usize; 2] {
    if is_packed { [words[0] as u32 as usize, words[0] >> 32] } else { words }
}

impl RootRegionList {
    /// What the cycle's first pause has left for the root region scan.
    ///
    /// # Safety
    /// No pause may be adding to the list.
    pub unsafe fn spans(self) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the caller's contract. An entry is a `MemRegion`: a start and a number of words.
        unsafe {
            let [entries, numbers @ ..]: [usize; 3] = read(self.address);
            (0..room_and_length(numbers, self.is_packed)[1]).map(move |index| {
                let [start, words]: [usize; 2] = read(entries + 16 * index);
                start..start + 8 * words
            })
        }
    }
}

impl MarkedBytes {
    /// The field that lies `from_end` bytes before the end of a region's object. It is recognised by
    /// the region's two tops at mark start, which come five words later.
    pub fn in_regions(
        vm: &Vm,
        regions: &Regions,
        heap: &Range<usize>,
        from_end: usize,
    ) -> Option<Self> {
        let offset = vm.structs.size("HeapRegion").ok()?.checked_sub(from_end)?;
        let region = regions.iter().next()?;
        let [before, bytes, .., previous_top, next_top] =
            try_read(region.descriptor + offset - 8, 8)[..]
        else {
            return None;
        };
        let is_top = |top| (region.bottom..=heap.end).contains(&top);
        (is_top(previous_top) && is_top(next_top) && before.max(bytes) <= heap.len())
            .then_some(Self::InRegions { offset })
    }

    /// The sum over the heap.
    pub fn total(self, regions: &Regions) -> u64 {
        // SAFETY: the array has an entry for each region, and a region's object is never freed.
        unsafe {
            match self {
                Self::Statistics { array, stride } => {
                    (0..regions.count()).map(|index| 8 * read::<u64>(array + index * stride)).sum()
                }
                Self::InRegions { offset } => {
                    regions.iter().map(|region| read::<u64>(region.descriptor + offset)).sum()
                }
            }
        }
    }
}

/// The marker at `marker` holds its bitmaps by value. Where there are two, pointers to the previous
/// and the next follow.
fn find_bitmaps(marker: usize, words: &[usize], objects: &Objects, which: &str) -> Option<Bitmaps> {
    let found = (0..words.len()).filter_map(|index| {
        Some((marker + index * 8, Bitmap::recognise(&words[index..], objects, true)?))
    });
    match (&found.collect::<Vec<_>>()[..], which) {
        (&[(_, only)], "only") => Some(Bitmaps::One(only)),
        (&[first, second], "previous" | "next") => {
            // The fields that were recognised may follow a vtable pointer. The search runs backwards,
            // since each bitmap ends with a pointer to itself.
            let (index, lead) = words.windows(2).enumerate().rev().find_map(|(index, pair)| {
                let lead = first.0.checked_sub(pair[0].min(pair[1])).filter(|&lead| lead <= 8)?;
                (pair[0].max(pair[1]) == second.0 - lead).then_some((index, lead))
            })?;
            let pointer = marker + 8 * (index + usize::from(which == "next"));
            Some(Bitmaps::Two([first, second].map(|(at, bitmap)| (at - lead, bitmap)), pointer))
        }
        _ => None,
    }
}
