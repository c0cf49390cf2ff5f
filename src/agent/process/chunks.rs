//! Adds up the free chunks of `malloc`'s heap.

use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use crate::malloc::{Chunk, Heap, Kind, State, Window};
use crate::recording::Malloc;

/// The start of a free chunk has its size and links, so a trim leaves that.
const KEPT: usize = 48;
const CHUNKS_AT_ONCE: usize = 1 << 18;

/// The figures, and the bytes that were changing too fast to be read.
pub fn walk(heap: &Heap, mut may_go_on: impl FnMut() -> bool) -> Option<(Malloc, usize)> {
    let (mut by_segment, mut segment) = (vec![0; heap.segments().len()], 0);
    let (mut run, mut trimmable, mut seen) = (Run::default(), 0, 0);
    let skipped = heap.walk(|chunk, window| {
        if chunk.state != State::InUse {
            while heap.segments()[segment].range.end <= chunk.start {
                segment += 1;
            }
            by_segment[segment] += window.resident(chunk.range()) as u64;
            trimmable += run.add(chunk, window);
        }
        seen += 1;
        if seen % CHUNKS_AT_ONCE != 0 || may_go_on() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    let mut by_arena = FxHashMap::<usize, u64>::default();
    for (segment, free) in heap.segments().iter().zip(by_segment) {
        *by_arena.entry(segment.arena()).or_default() += free;
    }
    let malloc = Malloc {
        free_bytes: by_arena.values().sum(),
        trimmable_bytes: trimmable as u64,
        arenas: heap.arenas() as u64,
        largest_arena_free_bytes: by_arena.into_values().max().unwrap_or(0),
    };
    Some((malloc, skipped))
}

/// Free chunks that follow each other. A trim merges them, and returns the whole pages.
#[derive(Default)]
struct Run {
    /// From the first page that has not been counted to the end of the last chunk.
    left: Range<usize>,
}

impl Run {
    /// Gives how many more resident bytes a trim would return.
    fn add(&mut self, chunk: Chunk, window: &mut Window) -> usize {
        let (page, end) = (window.page_size(), chunk.range().end);
        if chunk.start != self.left.end {
            self.left.start = (chunk.start + KEPT).next_multiple_of(page);
        }
        let pages = self.left.start..end & !(page - 1);
        self.left = pages.start.max(pages.end)..end;
        if chunk.state == State::Top && chunk.kind == Kind::Arena {
            0
        } else {
            window.resident(pages)
        }
    }
}
