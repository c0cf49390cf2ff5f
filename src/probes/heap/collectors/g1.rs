//! G1.

use std::ops::Range;
use std::sync::Arc;

use super::{Books, Collector, Concurrent, Marked, Pause};
use crate::hotspot::{Bitmap, Objects, Oop, Regions, Vm, read, try_read};
use crate::probes::heap::Stop;
use crate::probes::heap::marks::Marks;
use crate::probes::heap::tally::Counts;
use crate::probes::heap::view::View;
use crate::probes::{Context, Error};

/// How far to look into `G1CollectedHeap` for its `G1ConcurrentMark`, and into that for bitmaps.
const HEAP_WORDS: usize = 400;
const MARKER_WORDS: usize = 96;
/// How far to look into a VM operation for its message.
const OPERATION_WORDS: usize = 10;

struct G1 {
    vm: &'static Vm,
    heap_start: usize,
    regions: Regions,
    bitmaps: Bitmaps,
    adjusts_humongous: bool,
    counts_humongous_filler: bool,
    /// The dead bytes that a full GC may leave in a region.
    dead_space: u64,
    messages: [(Vec<u8>, Pause); 2],
}

/// Where the bitmap is that holds a complete marking after Remark.
enum Bitmaps {
    One(Bitmap),
    /// Two that swap, each with its address, and the address of the pointer to the complete one.
    Two([(usize, Bitmap); 2], usize),
}

pub fn adapter(context: &Context, view: &View) -> Result<Box<dyn Collector>, Error> {
    let regions = Regions::new(context.vm, view.heap, view.objects.heap.len())?;
    let which = context.text("g1-complete-bitmap")?;
    let pointers = try_read(view.heap, HEAP_WORDS).into_iter().filter(|&word| {
        word % 8 == 0 && (1 << 16..1 << 47).contains(&word) && !view.objects.heap.contains(&word)
    });
    let bitmaps = { pointers }
        .find_map(|marker| find_bitmaps(marker, view, which))
        .ok_or_else(|| Error::Refused("G1's mark bitmap has an unknown layout".into()))?;
    let dead_percent = context.vm.small_flag("MarkSweepDeadRatio").unwrap_or(0);
    let message = |name| context.text(name).map(|text| [text.as_bytes(), &[0]].concat());
    Ok(Box::new(Arc::new(G1 {
        vm: context.vm,
        heap_start: view.objects.heap.start,
        bitmaps,
        adjusts_humongous: context.integer("g1-adjusts-humongous")? != 0,
        counts_humongous_filler: context.integer("g1-counts-humongous-filler")? != 0,
        dead_space: match context.integer("g1-leaves-dead-space")? {
            0 => 0,
            _ => {
                (regions.size() as u64 * u64::from(dead_percent)).div_ceil(100)
                    + 8 * u64::from(dead_percent.min(1))
            }
        },
        regions,
        messages: [
            (message("g1-remark-message")?, Pause::Remark),
            (message("g1-cleanup-message")?, Pause::Cleanup),
        ],
    })))
}

/// Looks for the bitmaps in the object at `marker`. A `G1ConcurrentMark` points back at the heap,
/// and holds them by value; where there are two, pointers to the previous and the next follow.
fn find_bitmaps(marker: usize, view: &View, which: &str) -> Option<Bitmaps> {
    let words = try_read(marker, MARKER_WORDS);
    if !words.iter().take(4).any(|&word| word == view.heap) {
        return None;
    }
    let found = (0..words.len()).filter_map(|index| {
        Some((marker + index * 8, Bitmap::recognise(&words[index..], &view.objects, true)?))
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

impl G1 {
    fn complete_bitmap(&self) -> Bitmap {
        match self.bitmaps {
            Bitmaps::One(only) => only,
            Bitmaps::Two([(address, first), (_, second)], pointer) => {
                // SAFETY: a field of the `G1ConcurrentMark`, which lives as long as the VM.
                if unsafe { read::<usize>(pointer) } == address { first } else { second }
            }
        }
    }

    fn index_of(&self, address: usize) -> usize {
        address.wrapping_sub(self.heap_start) >> self.regions.shift
    }
}

/// Counts the objects that fill `span`.
///
/// # Safety
/// `span` must be empty, or whole objects from end to end.
unsafe fn count_all(span: Range<usize>, objects: &Objects, counts: &mut Counts) {
    let mut address = span.start;
    while address < span.end {
        // SAFETY: the caller's contract.
        address += counts.add_object(objects, unsafe { Oop::new(address) });
    }
}

impl Collector for Arc<G1> {
    unsafe fn finish_full_gc(&self, view: &View, counts: &mut Counts) -> Result<Books, Stop> {
        let objects = &view.objects;
        let mut books = Books { used: view.used(), ..Books::default() };
        let mut humongous_end = 0;
        for region in self.regions.iter() {
            if region.bottom < humongous_end {
                books.dead_space += region.top.saturating_sub(humongous_end) as u64;
                continue;
            }
            // SAFETY: a humongous region starts with its object. So does every other in the
            // releases that do not publish the type, whose full GC compacts them all.
            let first =
                (region.is_humongous != Some(false)).then(|| unsafe { Oop::new(region.bottom) });
            let size = first.map_or(0, |first| objects.size(first) as usize);
            if let Some(first) =
                first.filter(|_| region.is_humongous.unwrap_or(size > self.regions.size() / 2))
            {
                if !self.adjusts_humongous {
                    counts.add_object(objects, first);
                }
                humongous_end = region.bottom + size;
                let rest = humongous_end..region.top;
                match self.counts_humongous_filler {
                    // SAFETY: if the object ends before its region's top, a filler follows it.
                    true => unsafe { count_all(rest, objects, counts) },
                    false => books.dead_space += rest.len() as u64,
                }
            } else if region.is_closed_archive {
                // SAFETY: such a region is never changed, and the archive's classes stay mapped.
                unsafe { count_all(region.bottom..region.top, objects, counts) };
            } else if region.is_pinned {
                books.dead_space += (region.top - region.bottom) as u64;
            } else {
                books.dead_space += self.dead_space;
            }
        }
        Ok(books)
    }

    fn concurrent(&self) -> Option<Arc<dyn Concurrent>> {
        Some(self.clone())
    }
}

impl Concurrent for G1 {
    /// Up to JDK 11 the first pause marks all that it does not copy to a survivor region, so where
    /// the type is not published, anything that is asked about is in one.
    fn is_survivor(&self, address: usize) -> bool {
        self.regions.get(self.index_of(address)).is_some_and(|it| it.is_young != Some(false))
    }

    unsafe fn pause_of(&self, operation: usize) -> Option<Pause> {
        (0..OPERATION_WORDS).find_map(|index| {
            // SAFETY: the operation is on a stack, with its thread's earlier frames above it.
            let pointer = unsafe { read(operation + index * 8) };
            let says = |text: &[u8]| self.vm.image.read(pointer, text.len()) == Some(text);
            self.messages.iter().find(|(text, _)| says(text)).map(|&(_, pause)| pause)
        })
    }

    /// Notes which regions the marks are for. Young regions have none yet, but may get some if an
    /// evacuation fails; so may the region of a humongous array, once a young GC has freed it.
    unsafe fn after_remark(&self, view: &View) -> Result<Marked, Stop> {
        let (objects, bitmap) = (&view.objects, self.complete_bitmap());
        let mut spans = vec![0..0; objects.heap.len() >> self.regions.shift];
        let mut others = Counts::default();
        for region in self.regions.iter().filter(|region| region.is_young != Some(true)) {
            let mut top = region.top;
            if region.is_humongous == Some(true) {
                // SAFETY: the region is in use, so its part of the bitmap is committed.
                if region.is_continuation || !unsafe { bitmap.is_marked(region.bottom) } {
                    continue;
                }
                // SAFETY: an object starts here, and no collection can start. If marking has
                // overflowed, the bit may be left from the last cycle, and the object so new that
                // its class is still null.
                let oop = unsafe { Oop::new(region.bottom) };
                if objects.key(oop) == 0 {
                    continue;
                }
                let klass = objects.klass(oop);
                if objects.is_array(klass) && objects.reference_elements(klass).is_none() {
                    others.add_object(objects, oop);
                    continue;
                }
                top = region.bottom + 1 + (1 << bitmap.shift);
            }
            spans[self.index_of(region.bottom)] = region.bottom..top;
        }
        // SAFETY: until Cleanup, G1 moves and frees no marked object but those primitive arrays, whose
        // marks it clears, and uncommits only regions that were free at Remark.
        let marks = unsafe { Marks::new(bitmap, spans, self.regions.shift) };
        Ok(Marked { marks, others })
    }
}
