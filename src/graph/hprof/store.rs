//! A dump's objects, in about ten bytes each, to be read back in the order of their addresses.
//!
//! Most collectors dump long runs of rising addresses, which are merged. ZGC and Shenandoah dump
//! in the order of a traversal, which only makes the runs short.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::format::Type;
use crate::graph::layout::{at_distance, distance};
use crate::graph::naming::MAX_TITLE_CHARS;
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
    /// The offset in the dump of its elements or fields, if they may be a name's or a key's, or else 0.
    pub text_at: u64,
}

/// Whether an array is short enough for the name of a thread or a loader, even in UTF-16.
pub fn may_be_name(of: Type, length: u64) -> bool {
    matches!(of, Type::BYTE | Type::CHAR)
        && length * of.size(0) as u64 <= 2 * MAX_TITLE_CHARS as u64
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

    /// About what [`lookup`](Self::lookup) takes.
    pub fn memory_of_lookup(&self) -> u64 {
        self.objects * size_of::<Position>() as u64 + self.bytes.len() as u64 / 2
    }

    pub fn lookup(&self) -> Lookup<'_> {
        let (mut sorted, mut positions) =
            (self.sorted(), Vec::with_capacity(self.objects as usize));
        positions.extend(std::iter::from_fn(|| Some(sorted.advance()?.0)));
        Lookup { bytes: &self.bytes, positions, shortcuts: FxHashMap::default() }
    }
}

/// An object of a run that is yet to be read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    address: u64,
    at: usize,
    text_at: u64,
}

impl Position {
    #[inline(always)]
    fn read(self, bytes: &[u8]) -> Option<(Stored, References<'_>)> {
        let (mut input, address) = (Input(&bytes[self.at..]), self.address);
        let head = number(&mut input).ok()?;
        let mut object = Stored { address, class: (head >> 2) as u32, value: 0, text_at: 0 };
        if head & 2 != 0 {
            object.value = number(&mut input).ok()?;
        }
        if head & 1 != 0 {
            object.text_at = self.text_at + number(&mut input).ok()?;
        }
        Some((object, References { bytes: input.0, base: address >> 3, next_slot: 0 }))
    }
}

/// The objects in any order, by their ranks among all addresses.
pub struct Lookup<'a> {
    bytes: &'a [u8],
    positions: Vec<Position>,
    /// For long arrays, the rest of their references after every [`STRIDE`] of them.
    shortcuts: FxHashMap<usize, Vec<References<'a>>>,
}

const STRIDE: usize = 64;

impl<'a> Lookup<'a> {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn address(&self, rank: usize) -> u64 {
        self.positions[rank].address
    }

    pub fn get(&self, rank: usize) -> (Stored, References<'a>) {
        self.positions[rank].read(self.bytes).expect("it has been read before")
    }

    /// The object in that slot of another.
    pub fn follow(&mut self, rank: usize, slot: u32) -> Option<usize> {
        let mut references = self.get(rank).1;
        if slot as usize > 4 * STRIDE {
            let skip = |rest: &References<'a>| {
                let mut rest = rest.clone();
                rest.nth(STRIDE - 1).map(|_| rest)
            };
            let make = || std::iter::successors(Some(references), skip).collect();
            let shortcuts = self.shortcuts.entry(rank).or_insert_with(make);
            references =
                shortcuts[shortcuts.partition_point(|it| it.next_slot <= slot) - 1].clone();
        }
        let (_, address) = references.find(|it| it.0 >= slot).filter(|it| it.0 == slot)?;
        // Most objects are near those that refer to them.
        let near = rank.saturating_sub(STRIDE)..self.len().min(rank + STRIDE);
        let is_near = (self.address(near.start)..=self.address(near.end - 1)).contains(&address);
        let among = if is_near { near } else { 0..self.len() };
        let found = self.positions[among.clone()].binary_search_by_key(&address, |it| it.address);
        Some(among.start + found.ok()?)
    }
}

pub struct Sorted<'a> {
    bytes: &'a [u8],
    unstarted: &'a [(u64, usize)],
    waiting: BinaryHeap<Reverse<Position>>,
    /// In the run of the last object.
    open: Option<Position>,
}

impl<'a> Sorted<'a> {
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

    #[inline(always)]
    fn advance(&mut self) -> Option<(Position, Stored, References<'a>)> {
        let position = self.lowest()?;
        let (object, references) = position.read(self.bytes)?;
        let end = memchr::memchr(END_OF_OBJECT, references.bytes)?;
        let mut rest = Input(&references.bytes[end + 1..]);
        let step = number(&mut rest).ok()?;
        if step != u64::from(END_OF_RUN) {
            let (at, text_at) =
                (self.bytes.len() - rest.0.len(), position.text_at.max(object.text_at));
            self.open = Some(Position { address: object.address + (step << 3), at, text_at });
        }
        Some((position, object, references))
    }
}

impl<'a> Iterator for Sorted<'a> {
    type Item = (Stored, References<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance().map(|(_, object, references)| (object, references))
    }
}

/// The slots of an object that are not null, and the addresses in them.
#[derive(Clone)]
pub struct References<'a> {
    /// They go on past the end of the object.
    bytes: &'a [u8],
    base: u64,
    next_slot: u32,
}

impl Iterator for References<'_> {
    type Item = (u32, u64);

    #[inline(always)]
    fn next(&mut self) -> Option<(u32, u64)> {
        if *self.bytes.first()? == END_OF_OBJECT {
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
