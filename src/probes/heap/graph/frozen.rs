//! The bytes of the newest objects as they were in a pause, so that those can be read after it.
//!
//! Freezing an object takes a tenth as long as writing it. Just after a young GC all that it has left alive lies
//! together, in the survivor space and at the top of the old one, and eden is nearly empty.

use std::ops::Range;
use std::time::Instant;

use crate::hotspot::{Generations, Oop};
use crate::memory::Memory;
use crate::probes::heap::bits::{Bits, Cursor};
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::pages::Pages;

/// It takes at most one part in so many of the memory that can be spared.
const MEMORY_SHARE: u64 = 4;
/// The threads take buffers of about one part in so many of eden before the pause comes.
const EDEN_SHARE: u64 = 16;
/// The bytes between two looks at the clock, and those of the smallest page.
const AT_ONCE: usize = 256 << 10;
const PAGE: usize = 4 << 10;

pub struct Frozen {
    spaces: Generations,
    /// The newest of the objects that stay.
    old: Range<usize>,
    room: Pages<u8>,
    /// What has been frozen, each with its place in the room, and the epoch of that pause.
    ranges: Vec<(Range<usize>, usize)>,
    epoch: u32,
    /// A bit for each word of the room at which an object starts that has been put off.
    put_off: Bits,
    cursor: Option<Cursor>,
}

impl Frozen {
    /// The room for what the next young GC will leave of about so many bytes of `young` objects, and for the old ones
    /// from `old_top` on.
    pub fn room_for(
        Generations { old, eden, survivors }: Generations,
        young: u64,
        old_top: usize,
    ) -> u64 {
        let alive =
            (young.max(survivors.used().len() as u64) * 5 / 4).min(2 * survivors.capacity());
        alive + eden.capacity() / EDEN_SHARE + (old_top..old.used().end).len() as u64
    }

    /// `None` unless so many `bytes` can be spared. It reads files, and takes long.
    pub fn new(spaces: Generations, bytes: u64, old_top: usize) -> Option<Self> {
        Memory::now().filter(|it| bytes <= it.free / MEMORY_SHARE)?;
        let (mut room, put_off) =
            (Pages::new(bytes as usize)?, Bits::new(bytes as usize / 8).ok()?);
        // Getting the pages would take longer than filling them.
        room.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
        let (old, ranges) = (old_top..old_top, Vec::new());
        Some(Self { spaces, old, room, ranges, epoch: 0, put_off, cursor: None })
    }

    /// Freezes each space for which there is room and time. That is done once, and only in a pause.
    pub fn fill(&mut self, live: &LiveSet, until: Option<Instant>) {
        let Some(cards) = live.cards().filter(|_| live.is_paused() && self.ranges.is_empty())
        else {
            return;
        };
        (self.old.end, self.epoch) = (cards.old().end, live.epoch());
        let mut place = 0;
        for used in [self.spaces.survivors.used(), self.spaces.eden.used(), self.old.clone()] {
            let Some(room) = self.room[place..].get_mut(..used.len()) else { continue };
            for (to, from) in room.chunks_mut(AT_ONCE).zip(used.clone().step_by(AT_ONCE)) {
                if until.is_some_and(|until| Instant::now() > until) {
                    return;
                }
                // SAFETY: the used part of a space is committed, and nothing changes it in a pause.
                to.copy_from_slice(unsafe {
                    std::slice::from_raw_parts(from as *const u8, to.len())
                });
            }
            self.ranges.push((used.clone(), place));
            place += used.len();
        }
    }

    /// Where in the room the object at `address` is, unless a young GC has come since.
    #[inline(always)]
    fn place(&self, live: &LiveSet, address: usize) -> Option<usize> {
        let (range, place) = self.ranges.iter().find(|it| it.0.contains(&address))?;
        (self.epoch == live.epoch()).then(|| place + (address - range.start))
    }

    /// The object as it was in the pause, if it is frozen.
    ///
    /// # Safety
    /// It must have existed in the pause. Threads go on filling their buffers in eden, whose frozen bytes are then those
    /// of objects long dead. Only the result's header, fields and elements may be read, and only while this lives.
    #[inline(always)]
    pub unsafe fn of<'o>(&self, live: &'o LiveSet, object: Oop<'o>) -> Option<Oop<'o>> {
        let place = self.place(live, object.address())?;
        // SAFETY: a range ends between two objects, so the whole of this one is there. No collection has come since,
        // and so all that it referred to then is still in place.
        Some(unsafe { Oop::new(self.room.as_ptr() as usize + place, object.no_gc()) })
    }

    /// Keeps an object for [`take`](Self::take). False if it is not frozen.
    #[inline]
    pub fn put_off(&mut self, live: &LiveSet, object: Oop) -> bool {
        let place = self.place(live, object.address());
        place.map(|place| self.put_off.add(place / 8)).is_some()
    }

    /// The next object that was put off. The inner `None` is for one that a young GC has moved.
    pub fn take(&mut self, live: &LiveSet) -> Option<Option<Handle>> {
        let cursor = self.cursor.get_or_insert_with(|| self.put_off.cursor());
        let place = 8 * self.put_off.next(cursor)?;
        let (range, first) = self.ranges.iter().rfind(|it| it.1 <= place)?;
        let address = range.start + (place - first);
        let epoch = if self.old.contains(&address) { live.epoch() } else { self.epoch };
        // SAFETY: an object was there in the pause's epoch, and one that was old then has not moved since.
        Some(unsafe { live.found_in(epoch, address) }.map(|it| live.lasting_handle(it).1))
    }
}
