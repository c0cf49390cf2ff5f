//! Finds the large chunks that have mappings of their own.
//!
//! No list has them, and the kernel merges neighbouring mappings. But each starts a page with a zero and
//! a size that reaches to the end of a page.

use std::ops::Range;

use super::chunk::{HEADER, IS_MAPPED, Kind, Segment};
use super::window::Window;

/// `malloc` maps nothing smaller, unless it is told to or can get no arena.
const SMALLEST: usize = 32 << 10;

/// Adds those in `range`, which is anonymous memory.
pub(super) fn find(
    range: Range<usize>,
    window: &mut Window,
    misses_left: &mut usize,
    segments: &mut Vec<Segment>,
) {
    let page = window.page_size();
    window.enter(range.clone());
    let mut start = range.start.next_multiple_of(page);
    while start + SMALLEST <= range.end {
        let header = if window.is_resident(start) { window.fetch(start) } else { None };
        match header.and_then(|it| length(it, page)).filter(|&it| it <= range.end - start) {
            Some(length) => {
                let range = start..start + length;
                segments.push(Segment { range, kind: Kind::Mapped, first: start, top: 0 });
                start += length;
            }
            None if *misses_left == 0 => return,
            None => {
                *misses_left -= 1;
                start = window.next_resident(start + page..range.end);
            }
        }
    }
}

/// The length of the mapping that starts with `header`, if that is a chunk's.
pub(super) fn length(header: [usize; 2], page: usize) -> Option<usize> {
    let [0, size] = header else { return None };
    // From glibc 2.43 on, the size leaves out one header.
    let lengths = [size.checked_sub(IS_MAPPED), size.checked_add(HEADER - IS_MAPPED)];
    lengths.into_iter().flatten().find(|&it| it % page == 0 && it >= SMALLEST)
}
