//! A dump's objects, in about ten bytes each, to be read back in the order of their addresses.
//!
//! Most collectors dump long runs of rising addresses, which are merged. ZGC and Shenandoah dump
//! in the order of a traversal, which only makes the runs short.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::layout::{at_distance, distance};
use crate::graph::objects::number;
use crate::recording::varint::{self, Input};

/// Ends a run, where the distance to the next object would be.
const END_OF_RUN: u8 = 0;
/// Ends an object's references.
const END_OF_OBJECT: u8 = 0;

#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub address: u64,
    pub class: u32,
    /// The length of an array, or the one primitive field that is kept of a few classes.
    pub value: u64,
    /// The offset in the dump of the elements of an array that may be a name's, or else 0.
    pub text_at: u64,
}

/// Addresses are multiples of 8, and below 2^63.
#[derive(Default)]
pub struct Store {
    bytes: Vec<u8>,
    /// The first address of each run, and where it starts in `bytes`.
    runs: Vec<(u64, usize)>,
    /// The last address and text offset in the open run.
    last: Stored,
    /// The slot after the last reference, and that reference.
    next_slot: u32,
    base: u64,
    /// Where the last whole object ends.
    whole: usize,
    pub objects: u64,
    /// The bits that are set in any address.
    pub address_bits: u64,
}

impl Store {
    pub fn memory(&self) -> usize {
        self.bytes.len() + self.runs.len() * size_of::<Position>()
    }

    /// Starts an object, which counts once it is [closed](Self::close).
    #[inline(always)]
    pub fn open(&mut self, object: Stored) {
        if object.address > self.last.address && !self.runs.is_empty() {
            varint::put(&mut self.bytes, (object.address - self.last.address) >> 3);
        } else {
            self.bytes.push(END_OF_RUN);
            self.runs.push((object.address, self.bytes.len()));
            self.last.text_at = 0;
        }
        let (has_value, has_text) = (object.value != 0, object.text_at != 0);
        let flags = u64::from(has_value) << 1 | u64::from(has_text);
        varint::put(&mut self.bytes, u64::from(object.class) << 2 | flags);
        if has_value {
            varint::put(&mut self.bytes, object.value);
        }
        if has_text {
            varint::put(&mut self.bytes, object.text_at - self.last.text_at);
            self.last.text_at = object.text_at;
        }
        (self.last.address, self.base, self.next_slot) = (object.address, object.address >> 3, 0);
    }

    /// Slots must rise. No byte of a reference is zero, so that they are quick to step over.
    #[inline(always)]
    pub fn reference(&mut self, slot: u32, to: u64) {
        if to == 0 || !to.is_multiple_of(8) {
            return;
        }
        let nulls = slot - self.next_slot;
        varint::put(
            &mut self.bytes,
            (distance(self.base, to >> 3) + 1) << 1 | u64::from(nulls > 0),
        );
        if nulls > 0 {
            varint::put(&mut self.bytes, nulls.into());
        }
        (self.base, self.next_slot) = (to >> 3, slot + 1);
    }

    #[inline(always)]
    pub fn close(&mut self) {
        self.bytes.push(END_OF_OBJECT);
        self.whole = self.bytes.len();
        self.objects += 1;
        self.address_bits |= self.last.address;
    }

    /// Drops any object that was left open. The next starts a run.
    pub fn abandon(&mut self) {
        self.bytes.truncate(self.whole);
        self.runs.pop_if(|run| run.1 > self.whole);
        self.last.address = u64::MAX;
    }

    /// Prepares for [`sorted`](Self::sorted).
    pub fn finish(&mut self) {
        self.bytes.push(END_OF_RUN);
        self.runs.sort_unstable();
    }

    pub fn sorted(&self) -> Sorted<'_> {
        Sorted { bytes: &self.bytes, unstarted: &self.runs, waiting: BinaryHeap::new(), open: None }
    }
}

/// An object of a run that is yet to be read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    address: u64,
    at: usize,
    text_at: u64,
}

pub struct Sorted<'a> {
    bytes: &'a [u8],
    unstarted: &'a [(u64, usize)],
    waiting: BinaryHeap<Reverse<Position>>,
    /// In the run of the last object.
    open: Option<Position>,
}

impl Sorted<'_> {
    #[inline(always)]
    fn lowest(&mut self) -> Option<Position> {
        let unstarted = self.unstarted.first().map_or(u64::MAX, |run| run.0);
        let waiting = self.waiting.peek().map_or(u64::MAX, |position| position.0.address);
        match self.open.take() {
            Some(open) if open.address <= unstarted.min(waiting) => return Some(open),
            open => self.waiting.extend(open.map(Reverse)),
        }
        if waiting <= unstarted {
            return self.waiting.pop().map(|position| position.0);
        }
        let &(address, at) = self.unstarted.split_off_first()?;
        Some(Position { address, at, text_at: 0 })
    }
}

impl<'a> Iterator for Sorted<'a> {
    type Item = (Stored, References<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Position { address, at, mut text_at } = self.lowest()?;
        let mut input = Input(&self.bytes[at..]);
        let head = number(&mut input).ok()?;
        let mut object = Stored { address, class: (head >> 2) as u32, value: 0, text_at: 0 };
        if head & 2 != 0 {
            object.value = number(&mut input).ok()?;
        }
        if head & 1 != 0 {
            text_at += number(&mut input).ok()?;
            object.text_at = text_at;
        }
        let (references, rest) = input.0.split_at(memchr::memchr(END_OF_OBJECT, input.0)?);
        let mut rest = Input(&rest[1..]);
        let step = number(&mut rest).ok()?;
        if step != u64::from(END_OF_RUN) {
            let at = self.bytes.len() - rest.0.len();
            self.open = Some(Position { address: address + (step << 3), at, text_at });
        }
        Some((object, References { bytes: references, base: address >> 3, next_slot: 0 }))
    }
}

/// The slots of an object that are not null, and the addresses in them.
#[derive(Clone)]
pub struct References<'a> {
    bytes: &'a [u8],
    base: u64,
    next_slot: u32,
}

impl Iterator for References<'_> {
    type Item = (u32, u64);

    #[inline(always)]
    fn next(&mut self) -> Option<(u32, u64)> {
        if self.bytes.is_empty() {
            return None;
        }
        let mut input = Input(self.bytes);
        let code = number(&mut input).ok()?;
        let nulls = if code & 1 == 0 { 0 } else { number(&mut input).ok()? as u32 };
        self.bytes = input.0;
        self.base = at_distance(self.base, (code >> 1) - 1);
        self.next_slot += nulls + 1;
        Some((self.next_slot - 1, self.base << 3))
    }
}
