//! What G1 has marked, and its own count of that.

use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use crate::hotspot::{
    G1Marker, Humongous, MarkedBytes, Marks, NoGc, Objects, Oop, Regions, Vacancies,
};
use crate::probes::heap::census::Counts;
use crate::probes::heap::live_set::LooseArray;

/// The heap as Remark left it.
pub struct Remarked {
    pub marks: Marks,
    /// Marked primitive arrays that a young GC could free before the walk reaches them.
    pub humongous: Counts,
    pub loose_arrays: Vec<LooseArray>,
    /// What fills the last regions of the marked humongous objects.
    padding: u64,
    /// G1's own count of the marked bytes, where it is complete by then.
    marked_bytes: Option<u64>,
}

impl Remarked {
    /// Notes which regions the marks are for. Young regions have none yet, but may get some if an
    /// evacuation fails; so may the region of a humongous array, once a young GC has freed it.
    ///
    /// # Safety
    /// Remark must have just ended, and the caller must hold the heap's lock, which keeps other
    /// collections out. The marks hold until Cleanup, or until a full GC begins. From JDK 26
    /// there must be `vacancies`, which are kept up from now on.
    pub unsafe fn new(
        (regions, objects): (&Regions, &Objects),
        marker: &G1Marker,
        figure: Option<MarkedBytes>,
        vacancies: Option<&Arc<Vacancies>>,
    ) -> Self {
        let bitmap = marker.complete_bitmap();
        let (mut spans, mut humongous) = (vec![0..0; regions.count()], Counts::default());
        let (mut padding, mut loose_arrays, mut with_references) = (0, Vec::new(), Vec::new());
        for region in regions.iter().filter(|region| region.is_young != Some(true)) {
            let may_start = region.is_humongous != Some(false) && !region.is_continuation;
            // SAFETY: the region is in use, so its part of the bitmap is committed. A marked object
            // starts at its bottom, and no collection can start.
            let first = unsafe {
                (may_start && bitmap.is_marked(region.bottom))
                    .then(|| Oop::new(region.bottom, NoGc::new(regions)))
            };
            // If marking has overflowed, the bit may be left from the last cycle, and the object so
            // new that its class is still null.
            let first = first.filter(|&oop| objects.key(oop) != 0);
            // The partner of the releasing store with which the VM sets the class, after the length.
            fence(Acquire);
            let size = first.map_or(0, |oop| objects.size(oop));
            if size > regions.size() as u64 / 2 {
                padding += size.next_multiple_of(regions.size() as u64) - size;
            }
            let mut top = region.top;
            if region.is_humongous == Some(true) {
                let Some(oop) = first else { continue };
                let klass = objects.klass(oop);
                if objects.is_array(klass) && objects.reference_elements(klass).is_none() {
                    humongous.add_object(objects, oop);
                    loose_arrays.push(LooseArray {
                        address: region.bottom,
                        klass,
                        length: objects.length(oop),
                    });
                    continue;
                }
                let length = if objects.is_array(klass) { objects.length(oop) } else { 0 };
                with_references.push(Humongous {
                    address: region.bottom,
                    klass,
                    length,
                    bytes: size,
                });
                top = region.bottom + 1 + (1 << bitmap.shift);
            }
            spans[regions.index_of(region.bottom)] = region.bottom..top;
        }
        // SAFETY: until Cleanup, G1 moves and frees no marked object but those primitive arrays, whose
        // marks it clears, and uncommits only regions that were free at Remark. Where it does more,
        // `vacancies` has each span that is affected.
        let mut marks = unsafe { Marks::new(bitmap, spans, regions.shift) };
        if let Some(vacancies) = vacancies {
            marks.skip_vacancies(vacancies.clone(), with_references);
        }
        let complete = figure.filter(|it| matches!(it, MarkedBytes::Statistics { .. }));
        Self {
            marks,
            humongous,
            loose_arrays,
            padding,
            marked_bytes: complete.map(|it| it.total(regions)),
        }
    }

    /// G1's count of the marked bytes, at the start of Cleanup.
    pub fn marked_bytes(&self, regions: &Regions, figure: Option<MarkedBytes>) -> Option<u64> {
        self.marked_bytes.or_else(|| Some(figure?.total(regions)))
    }

    /// Compares the bytes that a walk of the marks came to with `expected`, from
    /// [`marked_bytes`](Self::marked_bytes). `recount` calls that again.
    pub fn audit(
        &self,
        walked: u64,
        expected: u64,
        recount: impl FnOnce() -> Option<u64>,
    ) -> Option<String> {
        let counted = walked + self.humongous.total().bytes;
        let agrees = match self.marked_bytes {
            Some(exact) => counted == exact,
            // A count that is kept in the regions may include that padding, and falls when a young
            // GC frees a humongous array.
            None => {
                let most = counted + self.padding;
                most >= expected || recount().is_some_and(|now| most >= now)
            }
        };
        (!agrees).then(|| {
            format!("{counted} marked bytes were counted, but the collector has marked {expected}")
        })
    }
}

/// Whether a humongous array of that class and length starts at that address.
///
/// # Safety
/// No safepoint may pass during the call.
pub unsafe fn is_in_place((regions, objects): (&Regions, &Objects), array: LooseArray) -> bool {
    let region = regions.get(regions.index_of(array.address));
    if !region.is_some_and(|it| it.is_humongous == Some(true) && !it.is_continuation) {
        return false;
    }
    // G1 commits all regions of a humongous object, and clears its header, before it uses the first.
    fence(Acquire);
    // SAFETY: the region is in use, and nothing but the class is read unless there is one.
    let oop = unsafe { Oop::new(array.address, NoGc::new(regions)) };
    let is_of_class = objects.key(oop) != 0 && objects.klass(oop) == array.klass;
    // The partner of the releasing store with which the VM sets the class, after the length.
    fence(Acquire);
    is_of_class && objects.length(oop) == array.length
}
