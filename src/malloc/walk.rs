//! Follows the headers of the chunks in one segment, while other threads change them.

use std::ops::ControlFlow;

use super::arenas::HEAP;
use super::cached::Cached;
use super::chunk::{
    Chunk, FLAGS, FOLLOWS_USED, HEADER, IS_MAPPED, IS_OF_THREADS, Kind, SMALLEST, Segment, State,
};
use super::mapped;
use super::window::Window;

/// So many sound headers in a row are taken for real ones.
const PROOF: usize = 4;

pub(super) struct Walk<'a> {
    pub segment: &'a Segment,
    /// That of the segment in the heap.
    pub index: usize,
    pub cached: &'a Cached,
    pub window: &'a mut Window,
}

impl Walk<'_> {
    /// Continues with the bytes that it had to skip.
    pub fn run(
        mut self,
        visit: &mut impl FnMut(Chunk, &mut Window) -> ControlFlow<()>,
    ) -> ControlFlow<(), usize> {
        let Segment { ref range, kind, first, .. } = *self.segment;
        self.window.enter(range.clone());
        if kind == Kind::Mapped {
            let page = self.window.page_size();
            let length = self.window.fetch(first).and_then(|it| mapped::length(it, page));
            if let Some(size) = length.map(|it| it.min(range.len())) {
                visit(Chunk { start: first, size, state: State::InUse, kind }, self.window)?;
            }
            return ControlFlow::Continue(0);
        }
        let (mut start, mut skipped) = (first, 0);
        // A heap that is full ends with two headers of no chunk.
        while start + SMALLEST < range.end {
            if let Some(chunk) = self.inner_chunk(start).or_else(|| self.last_chunk(start)) {
                visit(chunk, self.window)?;
                start += chunk.size;
            } else {
                let next = self.next_sound(start + HEADER);
                skipped += next - start;
                start = next;
            }
        }
        ControlFlow::Continue(skipped)
    }

    /// The size and flags at `start`, if they can be those of a chunk with another after it.
    #[inline]
    fn header(&mut self, start: usize) -> Option<usize> {
        let word = self.window.word(start + 8)?;
        let foreign = if self.segment.kind == Kind::Main { IS_OF_THREADS } else { 0 };
        let fits = (SMALLEST..self.segment.range.end - start).contains(&(word & !FLAGS));
        (fits && word & (8 | IS_MAPPED | foreign) == 0).then_some(word)
    }

    #[inline]
    fn inner_chunk(&mut self, start: usize) -> Option<Chunk> {
        let size = self.header(start)? & !FLAGS;
        let first_word = self.window.word(start + HEADER)?;
        let second_word = self.window.word(start + HEADER + 8)?;
        let (size_before, next) =
            (self.window.word(start + size)?, self.window.word(start + size + 8)?);
        let state = if next & FOLLOWS_USED == 0 {
            (size_before == size).then_some(State::Free)?
        } else if self.cached.is_of_thread(size, second_word)
            || self.cached.is_fast(self.index, start - self.segment.range.start)
            || self.cached.is_in_long_bin(self.index, start, size, first_word)
        {
            State::Cached
        } else {
            State::InUse
        };
        Some(Chunk { start, size, state, kind: self.segment.kind })
    }

    /// The rest of the segment, if the top chunk has it all, or had when the heap was found.
    fn last_chunk(&mut self, start: usize) -> Option<Chunk> {
        let Segment { ref range, kind, top, .. } = *self.segment;
        let [top] = self.window.fetch(top)?;
        let end = start.saturating_add(self.window.word(start + 8).unwrap_or(0) & !FLAGS);
        let is_here = kind == Kind::Main || top.wrapping_sub(range.start) < HEAP;
        let has_grown = is_here && (range.end..=top).contains(&end);
        let is_rest = (range.start..=start).contains(&top) || end == range.end || has_grown;
        is_rest.then_some(Chunk { start, size: range.end - start, state: State::Top, kind })
    }

    /// The first place from `start` on where chunks follow each other again, or the segment's end.
    fn next_sound(&mut self, mut start: usize) -> usize {
        let (end, page) = (self.segment.range.end, self.window.page_size());
        let top = self.window.fetch(self.segment.top).map_or(0, |[top]| top);
        while start + SMALLEST < end {
            if start == top {
                return start;
            } else if !self.window.is_resident(start) {
                start = (start + 1).next_multiple_of(page);
            } else if self.header(start).is_some() && self.starts_chain(start, top) {
                return start;
            } else {
                start += HEADER;
            }
        }
        end
    }

    fn starts_chain(&mut self, mut start: usize, top: usize) -> bool {
        for _ in 0..PROOF {
            let Some(word) = self.header(start) else { return start == top };
            start += word & !FLAGS;
            if !self.window.is_resident(start) {
                return false;
            }
        }
        true
    }
}
