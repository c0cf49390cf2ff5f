//! The parts of the heap.

use std::ops::Range;

/// The bytes of a chunk before its block: the size of the chunk before it, and its own.
pub(super) const HEADER: usize = 16;
pub(super) const SMALLEST: usize = 32;

// The low bits of a chunk's size.
pub(super) const FOLLOWS_USED: usize = 1;
pub(super) const IS_MAPPED: usize = 2;
pub(super) const IS_OF_THREADS: usize = 4;
pub(super) const FLAGS: usize = 7;

/// A range of addresses that `malloc` has from the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Whole pages.
    pub range: Range<usize>,
    pub kind: Kind,
    /// Where its first chunk starts. The arena's own data comes before that.
    pub(super) first: usize,
    /// The address of its arena's pointer to the top chunk, or 0.
    pub(super) top: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The heap of the main arena, which ends at the program's break.
    Main,
    /// One of the heaps of an arena for threads.
    Arena,
    /// One large chunk with a mapping of its own.
    Mapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// Where its header starts.
    pub start: usize,
    /// Bytes, with the header.
    pub size: usize,
    pub state: State,
    /// That of its segment.
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    InUse,
    /// Freed into a fast bin or a thread's cache, and not yet merged with its neighbours.
    Cached,
    /// In a bin. `malloc_trim` returns the whole pages in it.
    Free,
    /// The free end of a heap. `malloc_trim` returns that of the main arena alone.
    Top,
}

impl Segment {
    /// A number that the segments of one arena have in common.
    pub fn arena(&self) -> usize {
        self.top
    }
}

impl Chunk {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    /// What the program may use, from the address that `malloc` gave it. In a heap, that includes the
    /// first word of the next chunk.
    pub fn block(&self) -> Range<usize> {
        let borrowed = if self.kind == Kind::Mapped { 0 } else { 8 };
        self.start + HEADER..self.start + self.size + borrowed
    }
}
