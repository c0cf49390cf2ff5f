//! What a collector that moves objects beside the program makes of a reference.

use std::ops::Range;

use crate::hotspot::runtime::memory::read;

/// The low bits of a generational ZGC pointer, which hold its colour. Null may have one too.
const COLOUR_BITS: u32 = 16;
/// Of those, the first of four that say by how much the address is shifted.
const REMAP_BIT: u32 = 12;
/// No address in a process is as large, and every shifted one is.
const SHIFTED_FROM: usize = 1 << 48;
/// The low bits of a header that Shenandoah has replaced with the address of a copy. On
/// generational ZGC they flag an array that is still being cleared.
const FLAGGED: usize = 0b11;

/// How to get from the value of a reference to the address of its object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointers(Kind);

#[derive(Clone, Copy, Debug, Default)]
enum Kind {
    #[default]
    Plain,
    /// ZGC without generations maps its heap several times, and the high bits of a pointer choose
    /// the view.
    Viewed { offset_mask: usize, view: usize },
    /// Generational ZGC shifts the address up, and may leave it stale.
    /// If it `is_loading`, even a value that is only peeked at goes through the barrier.
    Shifted { barrier: extern "C" fn(value: usize, slot: usize) -> usize, is_loading: bool },
    /// Shenandoah leaves the address of the copy in an object that it has evacuated.
    /// `is_evacuated` is the address of a `bool` for each region.
    Forwarded { heap_start: usize, region_shift: u32, is_evacuated: usize, regions: usize },
}

impl Pointers {
    /// For ZGC without generations, whose objects are then all read through `view`.
    pub fn viewed(offset_mask: usize, view: usize) -> Self {
        Self(Kind::Viewed { offset_mask, view })
    }

    /// For generational ZGC. Given no slot, its load barrier heals nothing and marks nothing.
    pub fn shifted(barrier: extern "C" fn(usize, usize) -> usize) -> Self {
        Self(Kind::Shifted { barrier, is_loading: false })
    }

    /// A copy whose [`peek`](Self::peek) is right for stale values too.
    ///
    /// # Safety
    /// It must be given only what [`load`](Self::load) may be, or the value of a slot in a stack.
    pub(super) unsafe fn loading(self) -> Self {
        match self.0 {
            Kind::Shifted { barrier, .. } => Self(Kind::Shifted { barrier, is_loading: true }),
            _ => self,
        }
    }

    /// For Shenandoah, once it has evacuated the regions for which `is_evacuated` says so.
    ///
    /// # Safety
    /// `is_evacuated` must outlive the result and its copies, and those regions must stay committed.
    pub unsafe fn forwarded(heap: &Range<usize>, region_shift: u32, is_evacuated: &[bool]) -> Self {
        let (is_evacuated, regions) = (is_evacuated.as_ptr() as usize, is_evacuated.len());
        Self(Kind::Forwarded { heap_start: heap.start, region_shift, is_evacuated, regions })
    }

    /// The address that `value` stands for, if no collection has left it stale. Any number may be
    /// given, so the result need not be an object's, nor in the heap.
    #[inline(always)]
    pub fn peek(self, value: usize) -> usize {
        match self.0 {
            Kind::Plain => value,
            Kind::Viewed { offset_mask, view } => {
                // One of three views, and perhaps the bit for an object that awaits its finalizer.
                let colour = value >> offset_mask.count_ones();
                let is_pointer = colour < 16 && (colour & 7).is_power_of_two();
                if is_pointer { value & offset_mask | view } else { 0 }
            }
            // A stack holds plain addresses.
            Kind::Shifted { .. } if value < SHIFTED_FROM => value,
            Kind::Shifted { barrier, is_loading: true } => barrier(value, 0),
            Kind::Shifted { .. } => {
                value >> (REMAP_BIT + 1 + (value >> REMAP_BIT | 8).trailing_zeros())
            }
            Kind::Forwarded { heap_start, region_shift, is_evacuated, regions } => {
                let region = value.wrapping_sub(heap_start) >> region_shift;
                // SAFETY: by the contract of `forwarded`. The word is aligned, and in such a region.
                unsafe {
                    let may_have_moved = region < regions && read::<u8>(is_evacuated + region) != 0;
                    let copy =
                        || (may_have_moved && value.is_multiple_of(8)).then(|| copy_of(value))?;
                    copy().unwrap_or(value)
                }
            }
        }
    }

    /// Where the object that `value` refers to is now, or 0.
    ///
    /// # Safety
    /// `value` must have been read from a field or a handle that the collector keeps up to date, by
    /// one of its own threads, with no safepoint since.
    #[inline(always)]
    pub unsafe fn load(&self, value: usize) -> usize {
        // Left to itself, the compiler would look even the commonest kind up in a table of jumps.
        #[cold]
        #[inline(always)]
        fn seldom() {}
        if let Kind::Plain = self.0 {
            return value;
        }
        seldom();
        match self.0 {
            Kind::Shifted { .. } if is_null(value) => 0,
            Kind::Shifted { barrier, .. } => barrier(value, 0),
            _ => self.peek(value),
        }
    }

    /// Whether the elements of the array at `address` may still be what was in that memory before.
    ///
    /// # Safety
    /// An array must start there.
    #[inline(always)]
    pub(super) unsafe fn is_unfinished(self, address: usize) -> bool {
        // SAFETY: the caller's contract.
        matches!(self.0, Kind::Shifted { .. })
            && unsafe { read::<usize>(address) } & FLAGGED == FLAGGED
    }
}

/// Whether a reference that is not compressed is null, on any collector.
#[inline(always)]
pub fn is_null(value: usize) -> bool {
    value >> COLOUR_BITS == 0
}

/// Where Shenandoah has copied the object at `address`, if it has.
///
/// # Safety
/// `address` must be that of a word in the heap.
#[inline(always)]
pub unsafe fn copy_of(address: usize) -> Option<usize> {
    // SAFETY: the caller's contract.
    let header = unsafe { read::<usize>(address) };
    (header & FLAGGED == FLAGGED).then_some(header & !FLAGGED)
}

/// How the VM writes an address into a handle.
#[derive(Clone, Copy, Default)]
pub struct Colouring(Option<[usize; 2]>);

impl Colouring {
    /// # Safety
    /// The addresses must be those of generational ZGC's variables with the shift and the colour of a
    /// pointer that has just been stored.
    pub unsafe fn new(variables: [usize; 2]) -> Self {
        Self(Some(variables))
    }

    /// The value for `address`, until the next safepoint.
    pub fn of(self, address: usize) -> usize {
        // SAFETY: by the contract of `new`.
        let coloured = |[shift, colour]: [usize; 2]| unsafe {
            address << read::<usize>(shift) | read::<usize>(colour)
        };
        self.0.map_or(address, coloured)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_in_any_view_leads_to_the_chosen_one() {
        let pointers = Pointers::viewed((1 << 42) - 1, 2 << 42);
        for colour in [1, 2, 4, 9, 10] {
            assert_eq!(pointers.peek(colour << 42 | 0x40), 2 << 42 | 0x40);
        }
        for other in [0, 0x40, 3 << 42, 0x7f12_3456_7000, usize::MAX] {
            assert_eq!(pointers.peek(other), 0, "{other:#x}");
        }
    }

    #[test]
    fn a_shifted_pointer_says_by_how_much() {
        extern "C" fn barrier(_: usize, _: usize) -> usize {
            1
        }
        let (pointers, address) = (Pointers::shifted(barrier), 1 << 42 | 0x1238);
        for remap in 0..4 {
            let variables: [usize; 2] = [13 + remap, 1 << (12 + remap) | 0x510];
            // SAFETY: the variables outlive it.
            let colouring =
                unsafe { Colouring::new(variables.each_ref().map(|it| it as *const _ as _)) };
            assert_eq!(pointers.peek(colouring.of(address)), address);
            // SAFETY: this barrier takes anything.
            let loaded = [0, address].map(|it| unsafe { pointers.load(colouring.of(it)) });
            assert_eq!(loaded, [0, 1]);
        }
        assert_eq!(pointers.peek(address), address);
    }

    #[test]
    fn only_headers_in_evacuated_regions_are_followed() {
        let words = [0x1000 | FLAGGED, 1, 0x2000 | FLAGGED, 1];
        let (start, is_evacuated) = (words.as_ptr() as usize, [true, false]);
        // SAFETY: both arrays outlive it.
        let pointers = unsafe { Pointers::forwarded(&(start..start + 32), 4, &is_evacuated) };
        let found = [0, 1, 8, 16, 32].map(|offset| pointers.peek(start + offset));
        assert_eq!(found, [0x1000, start + 1, start + 8, start + 16, start + 32]);
    }
}
