//! Finds glibc's arenas, which have no symbols, and their heaps.
//!
//! An arena has a lock and flags, in most versions fast bins, then `top`, one more pointer, 127 bins, a
//! bitmap and `next`, which links all arenas in a ring. Only what comes before `top` differs between
//! versions. The last bin is never used, so it always points to itself, and that gives an arena away.

use super::chunk::{FLAGS, HEADER, Kind, Segment};
use super::maps::Mapping;
use super::window::Window;

/// The size and alignment of the heaps of the arenas for threads.
pub(super) const HEAP: usize = 64 << 20;
const MOST_ARENAS: usize = 1 << 16;
const MOST_HEAPS: usize = 1 << 16;

// Distances from `top`.
const LAST_BIN: usize = 2032;
const NEXT: usize = 2064;
const END: usize = NEXT + 40;

/// In an arena's first word, which has its lock and its flags.
const IS_SCATTERED: usize = 2 << 32;

/// The fast bins come just before `top`.
pub(super) const FAST_BINS: usize = 10;

pub(super) struct Arenas {
    /// The address of each one's `top`. The main arena is the first.
    pub tops: Vec<usize>,
    /// The offset of `top` in an arena.
    offset: usize,
}

impl Arenas {
    /// Looks in `data`, the C library's variables.
    pub fn find(data: &Mapping, window: &Window) -> Option<Self> {
        let offsets = || (8..=128).step_by(8);
        let mut pages = data.range.clone().step_by(4096);
        pages.find_map(|page| {
            let words = (page..).step_by(8).zip(window.fetch::<512>(page)?);
            let empty_bins = words.filter(|&(address, word)| word == address - HEADER);
            let mut tops = empty_bins.map(|it| it.0 - LAST_BIN).filter(|&it| is_top(it, window));
            tops.find_map(|top| offsets().find_map(|offset| Self::ring(top, offset, window)))
        })
    }

    fn ring(main: usize, offset: usize, window: &Window) -> Option<Self> {
        let mut tops = vec![main];
        while tops.len() < MOST_ARENAS {
            let [next] = window.fetch(tops.last()? + NEXT)?;
            let top = next.checked_add(offset)?;
            if top == main {
                return Some(Self { tops, offset });
            }
            if !is_top(top, window) || window.fetch(next & !(HEAP - 1))? != [next] {
                return None;
            }
            tops.push(top);
        }
        None
    }

    pub fn have_fast_bins(&self) -> bool {
        self.offset > FAST_BINS * 8
    }

    /// The heaps of all arenas, or `None` if one has not the expected shape.
    pub fn segments(&self, maps: &[Mapping], window: &Window) -> Option<Vec<Segment>> {
        let mut segments = Vec::from_iter(main_heap((self.tops[0], self.offset), maps, window));
        for &top in &self.tops[1..] {
            // A heap that has just become empty is unmapped a moment before `top` leaves it.
            segments.extend((0..100).find_map(|_| {
                self.heaps(top, window).or_else(|| {
                    std::thread::yield_now();
                    None
                })
            })?);
        }
        Some(segments)
    }

    /// A heap starts with its arena, the heap before it and its size. The first also has the arena in it.
    fn heaps(&self, top: usize, window: &Window) -> Option<Vec<Segment>> {
        let arena = top - self.offset;
        let mut heaps = Vec::new();
        let mut start = window.fetch::<1>(top)?[0] & !(HEAP - 1);
        while start != 0 {
            let [owner, previous, size] = window.fetch(start)?;
            if owner != arena || size > HEAP || heaps.len() == MOST_HEAPS {
                return None;
            }
            let first = match previous {
                0 => (top + END).next_multiple_of(HEADER),
                _ => start + arena % HEAP,
            };
            heaps.push(Segment { range: start..start + size, kind: Kind::Arena, first, top });
            start = previous;
        }
        Some(heaps)
    }
}

fn is_top(top: usize, window: &Window) -> bool {
    let bin = top.wrapping_add(LAST_BIN);
    let itself = bin.wrapping_sub(HEADER);
    window.fetch(bin).is_some_and(|[next, last, after]| [next, last] == [itself; 2] && after != bin)
}

/// Once the program's break can move no further, the main arena goes on in mappings that nothing lists.
fn main_heap((top, offset): (usize, usize), maps: &[Mapping], window: &Window) -> Option<Segment> {
    let mut named = maps.iter().filter(|it| it.name == "[heap]").map(|it| it.range.clone());
    let range = match named.next() {
        Some(first) => first.start..named.next_back().unwrap_or(first).end,
        // An emulator may not name it. It ends with the top chunk, and the arena knows its size.
        None => {
            window.fetch(top - offset).filter(|[flags]| flags & IS_SCATTERED == 0)?;
            let [chunk] = window.fetch(top)?;
            let end = chunk.checked_add(window.fetch::<2>(chunk)?[1] & !FLAGS)?;
            let [size] = window.fetch(top + NEXT + 24)?;
            Some(end.checked_sub(size)?..end).filter(|_| end % window.page_size() == 0)?
        }
    };
    Some(Segment { first: range.start.next_multiple_of(HEADER), range, kind: Kind::Main, top })
}
