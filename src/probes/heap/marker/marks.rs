//! The marker's own bits, and the objects that have one and are yet to be read.

use crate::arch;
use crate::hotspot::{Bitmap, Objects, Oop};
use crate::probes::heap::bits::Bits;
use crate::probes::heap::cards::{CARD, Cards};
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::queue::Queue;
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// No larger object is left to be found again by its cards.
const SMALL: usize = 8 * CARD;

/// An object that is yet to be read, or an array from that element on.
#[derive(Clone, Copy)]
pub struct Task {
    pub object: Handle,
    pub first: u32,
}

pub struct Marking<'a> {
    objects: &'a Objects,
    cards: &'a Cards,
    /// A bit for each word of the old generation, and for each of the heap at which a young object starts.
    pub old: Pages<u64>,
    pub young: Bits,
    pub queue: Queue<Task>,
    /// How many old objects have a mark.
    pub count: u64,
    /// Whether one has been left to its cards, and whether one has been left unmarked.
    pub has_spilled: bool,
    pub has_given_up: bool,
    /// Whether that was an old one, which no later pass need find again.
    pub has_lost: bool,
}

impl<'a> Marking<'a> {
    pub fn new(objects: &'a Objects, cards: &'a Cards) -> Result<Self, Stop> {
        Ok(Self {
            objects,
            cards,
            old: Pages::new(objects.heap.len() / CARD + 1).ok_or(Stop::NoMemory)?,
            young: Bits::new(objects.heap.len() / 8 + 64)?,
            queue: Queue::new()?,
            count: 0,
            has_spilled: false,
            has_given_up: false,
            has_lost: false,
        })
    }

    /// The old objects' bits, for as long as `old` lives.
    pub fn bitmap(&self) -> Bitmap {
        Bitmap::new(self.cards.old().start, 3, self.old.as_ptr() as usize)
    }

    #[inline(always)]
    pub fn has(&self, object: Oop) -> bool {
        let (address, old) = (object.address(), self.cards.old());
        match old.contains(&address) {
            true => self.starts_in(address) >> (address / 8 % 64) & 1 != 0,
            false => self.young.has((address - self.objects.heap.start) / 8),
        }
    }

    /// A bit for each word of the old card with `address` at which a marked object starts.
    #[inline(always)]
    pub fn starts_in(&self, address: usize) -> u64 {
        self.old[(address - self.cards.old().start) / CARD]
    }

    /// Marks `object`, and returns whether it is young. The young objects' bits must be of the set's epoch.
    #[inline(always)]
    pub fn mark<'o>(&mut self, live: &'o LiveSet, object: Oop<'o>) -> bool {
        let address = object.address();
        let is_old = self.cards.old().contains(&address);
        if self.has(object) {
            return !is_old;
        } else if is_old && self.queue.is_half_full() && self.spill(object) {
            self.set_old(address);
            return false;
        } else if self.queue.is_full() {
            (self.has_given_up, self.has_lost) = (true, self.has_lost || is_old);
            return !is_old;
        }
        let handle = if is_old {
            self.set_old(address);
            // SAFETY: that is the tenure of all in this range.
            unsafe { Handle::of_staying(address, live) }
        } else {
            self.young.add((address - self.objects.heap.start) / 8);
            live.lasting_handle(object).1
        };
        arch::prefetch(address);
        self.queue.push(Task { object: handle, first: 0 });
        !is_old
    }

    #[inline(always)]
    fn set_old(&mut self, address: usize) {
        self.old[(address - self.cards.old().start) / CARD] |= 1 << (address / 8 % 64);
        self.count += 1;
    }

    /// Has a small old object read with the cards that have changed, so that it needs no room in the queue.
    #[cold]
    fn spill(&mut self, object: Oop) -> bool {
        let range = object.address()..object.address() + self.objects.size(object) as usize;
        if range.len() > SMALL {
            return false;
        }
        self.cards.cover(range.start, range.clone());
        self.cards.note(range);
        self.has_spilled = true;
        true
    }
}
