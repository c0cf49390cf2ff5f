//! Hides samples from generational ZGC's young marking, which takes weak handles for strong.
//!
//! Young samples leave their handles just before the roots are marked. Those that survive go back
//! before any page is freed. In between no young object moves, and pointers keep their colour: the
//! pauses that change it belong to the young collection, or wait for its end.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::followed::{Followed, Storage};
use crate::hotspot::{Colouring, Pointers, ZPages, is_null, read};
use crate::probes::zgc::{self, Generations};
use crate::probes::{Context, Error};

pub struct Young {
    pages: ZPages,
    generations: Generations,
    pointers: Pointers,
    colouring: Colouring,
    heap_start: usize,
    offset_max: usize,
    alignment_shift: u32,
}

impl Young {
    pub fn new(context: &Context, colouring: Colouring) -> Result<Self, Error> {
        let heap = context.vm.heap().ok_or_else(|| Error::Refused("there is no heap".into()))?;
        // SAFETY: the rows name the load barrier, and words that are final once the heap exists.
        unsafe {
            Ok(Self {
                pages: zgc::pages(context, heap)?,
                generations: Generations::new(context)?,
                pointers: Pointers::shifted(context.function("z-load-barrier")?),
                colouring,
                heap_start: read(context.symbol("z-heap-base")?),
                offset_max: read(context.symbol("z-offset-max")?),
                alignment_shift: context.vm.small_flag("ObjectAlignmentInBytes")?.ilog2(),
            })
        }
    }

    pub fn is_at(&self, generation: usize) -> bool {
        generation == self.generations.addresses[0]
    }

    /// Drops the hidden samples if their objects may have moved, as when a hook was off.
    pub fn drop_stale(&self, followed: &mut Followed) {
        let now = [self.generations.sequences()[0], self.colouring.of(0)];
        if std::mem::replace(&mut followed.hidden_at, now) != now {
            let hidden = followed.places.iter_mut().filter(|it| matches!(it, Storage::Hidden(_)));
            hidden.for_each(|place| *place = Storage::Handle);
        }
    }

    /// # Safety
    /// The caller must be the driver of a young collection, about to mark the roots.
    pub unsafe fn hide(&self, followed: &mut Followed) {
        self.drop_stale(followed);
        // The barrier could have to move an old object, so one that is known to be old is left alone.
        let places = followed.slots.iter().zip(&mut followed.places);
        for (&slot, place) in places.filter(|it| matches!(it.1, Storage::Handle)) {
            // SAFETY: the slot is ours, and no pause can change a colour meanwhile. An old cycle frees
            // an object's page only after it has cleared the slot, which the swap then shows.
            unsafe {
                let slot = AtomicUsize::from_ptr(slot as *mut usize);
                let address = self.pointers.load(slot.load(SeqCst));
                let offset = address.wrapping_sub(self.heap_start);
                let page = if offset < self.offset_max { self.pages.page_at(offset) } else { 0 };
                if page == 0 {
                    continue;
                }
                if !self.is_at((self.generations.of_page)(page)) {
                    *place = Storage::Old;
                // A worker that is healing the slot would overwrite a null that has no colour.
                } else if !is_null(slot.swap(self.colouring.of(0), SeqCst)) {
                    *place = Storage::Hidden(self.colouring.of(address));
                }
            }
        }
    }

    /// # Safety
    /// The caller must be the driver of a young collection, about to choose pages.
    pub unsafe fn put_back(&self, followed: &mut Followed) {
        self.drop_stale(followed);
        let cycle = (self.generations.sequences()[0] as u32, self.alignment_shift);
        let mut is_trusted = false;
        for (&slot, place) in followed.slots.iter().zip(&mut followed.places) {
            let Storage::Hidden(value) = *place else { continue };
            *place = Storage::Handle;
            let offset = self.pointers.peek(value) - self.heap_start;
            // SAFETY: the caller's contract. The object was young in this cycle, and the slot is ours.
            // Marking would have left a survivor's handle with a colour that is as good.
            unsafe {
                if self.pages.survives((offset, self.offset_max), cycle, &mut is_trusted) {
                    (slot as *mut usize).write_volatile(value);
                }
            }
        }
    }
}
