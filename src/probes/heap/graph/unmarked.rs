//! The ids of the objects that are young, or newer than the cycle, and the queue of those to write.
//!
//! Such an object's id comes from its address too, so a reference to it can be written at once. One that
//! stays in place is written once. One that moves is written anew in each round and after each young GC,
//! as another *copy*. So nothing has to follow it, and the collector's pauses are as they were.

use crate::arch;
use crate::graph::{BRIDGE, COPY, Id, UNMARKED};
use crate::hotspot::{Objects, Oop};
use crate::probes::heap::bits::{Bits, Cursor};
use crate::probes::heap::live_set::{Handle, LiveSet, Tenure};
use crate::probes::heap::queue::Queue;
use crate::probes::heap::stop::Stop;

/// An object that is yet to be written, or a slice of an array that is.
#[derive(Clone, Copy)]
pub struct Task {
    pub object: Handle,
    /// The first slot of the slice.
    pub slice: Option<u32>,
    pub id: Id,
}

pub struct Unmarked {
    start: usize,
    alignment_shift: u32,
    /// A bit for each word of the heap at which an object starts that has its id.
    moving: Bits,
    staying: Bits,
    /// The first id of the present copies, and the epoch in which their addresses hold.
    copies: Id,
    epoch: u32,
    pub tasks: Queue<Task>,
    /// How many more objects the round may find. A program can make them faster than they are written.
    left: u64,
    adopts_none: bool,
    /// How many it has found that move.
    pub copied: u32,
    /// Whether the round has left any out.
    pub has_given_up: bool,
}

/// Whether the id is that of a copy.
#[inline(always)]
pub fn moves(id: Id) -> bool {
    id >= UNMARKED + COPY
}

impl Unmarked {
    pub fn new(objects: &Objects, epoch: u32) -> Result<Self, Stop> {
        let words = objects.heap.len() / 8 + 64;
        Ok(Self {
            start: objects.heap.start,
            alignment_shift: objects.alignment_shift,
            moving: Bits::new(words)?,
            staying: Bits::new(words)?,
            copies: UNMARKED + COPY,
            epoch,
            tasks: Queue::new()?,
            left: 0,
            adopts_none: false,
            copied: 0,
            has_given_up: false,
        })
    }

    /// A round may find the `most` objects. One that `adopts_none` takes each for one that moves.
    pub fn start_round(&mut self, most: u64, adopts_none: bool) {
        (self.left, self.adopts_none) = (most, adopts_none);
        (self.copied, self.has_given_up) = (0, false);
    }

    /// Whether a young GC may have moved the objects that have been found.
    #[inline(always)]
    pub fn is_outdated(&self, live: &LiveSet) -> bool {
        live.epoch() != self.epoch
    }

    /// From now on each object that moves is found again, as a new copy.
    pub fn forget_moving(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        if self.moving.clear_some() {
            self.copies =
                Some(self.copies + COPY).filter(|&it| it < BRIDGE).ok_or(Stop::Pressure)?;
            while self.moving.clear_some() {
                live.make_way()?;
            }
        }
        self.epoch = live.epoch();
        Ok(())
    }

    /// The id of the object at `address`, if it has been found.
    #[inline(always)]
    pub fn known(&self, address: usize) -> Option<Id> {
        let offset = address - self.start;
        let first = match self.moving.has(offset / 8) {
            true => self.copies,
            false => self.staying.has(offset / 8).then_some(UNMARKED)?,
        };
        Some(first + (offset >> self.alignment_shift) as Id)
    }

    /// The id of an object that is not in the live set. A new one gets a task, unless there is no room.
    /// Its id is then that of a copy, which is never written. This must not be [outdated](Self::is_outdated).
    #[inline(always)]
    pub fn id<'o>(&mut self, live: &'o LiveSet, object: Oop<'o>) -> Id {
        let address = object.address();
        if let Some(id) = self.known(address) {
            return id;
        }
        let (offset, (tenure, handle)) = (address - self.start, live.lasting_handle(object));
        let place = (offset >> self.alignment_shift) as Id;
        if self.left == 0 || self.tasks.is_full() {
            self.has_given_up = true;
            return self.copies + place;
        }
        arch::prefetch(address);
        let stays = tenure == Tenure::Stays && !self.adopts_none;
        let (bits, first) = match stays {
            true => (&mut self.staying, UNMARKED),
            false => (&mut self.moving, self.copies),
        };
        bits.add(offset / 8);
        (self.left, self.copied) = (self.left - 1, self.copied.saturating_add((!stays).into()));
        self.tasks.push(Task { object: handle, slice: None, id: first + place });
        first + place
    }

    /// Queues an object again that has been found, and whose task was put off. The queue must not be full.
    pub fn resume(&mut self, object: Handle) {
        if let Some(id) = self.known(object.address()) {
            self.tasks.push(Task { object, slice: None, id });
        }
    }

    /// The start of a listing of those found so far that stay, or of those that move, and the epoch of the latter.
    pub fn listing(&self, stay: bool) -> (Cursor, u32) {
        (if stay { &self.staying } else { &self.moving }.cursor(), self.epoch)
    }

    /// The id and the address of the next in that listing.
    pub fn next_found(&self, stay: bool, cursor: &mut Cursor) -> Option<(Id, usize)> {
        let (bits, first) =
            if stay { (&self.staying, UNMARKED) } else { (&self.moving, self.copies) };
        let offset = 8 * bits.next(cursor)?;
        Some((first + (offset >> self.alignment_shift) as Id, self.start + offset))
    }

    /// Calls `visit` with each staying object that starts in the 512 bytes from `address`.
    pub fn each_in(&self, address: usize, live: &LiveSet, mut visit: impl FnMut(Handle)) {
        let mut word = self.staying.word((address - self.start) / 512);
        while word != 0 {
            // SAFETY: only an object that stays gets such a bit.
            visit(unsafe {
                Handle::of_staying(address + 8 * word.trailing_zeros() as usize, live)
            });
            word &= word - 1;
        }
    }
}
