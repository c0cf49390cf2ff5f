//! The freed chunks whose headers still say that they are in use: those in fast bins and in the threads' caches.

use super::arenas::{Arenas, FAST_BINS};
use super::chunk::{FLAGS, HEADER, SMALLEST, Segment};
use super::window::Window;

/// Each chunk of a fast bin costs a system call. Before glibc 2.32, any beyond these count as in use.
const MOST_FAST: usize = 1 << 20;
/// From then on, those beyond these are known by their scrambled links.
const MOST_SCRAMBLED: usize = 1 << 14;
/// The largest chunk that a thread's cache takes.
const LARGEST: usize = 1040;

pub(super) struct Cached {
    /// For each segment, a bit for each place where a chunk of a fast bin starts, or nothing.
    fast: Vec<Vec<u64>>,
    /// The second word of each block in a thread's cache. Before glibc 2.34 there is no such one word, and
    /// those blocks, at most 240 kB for each thread, count as in use.
    key: Option<usize>,
    /// A bit for each size, in units of a header, of which a fast bin with scrambled links was too long to follow.
    long_bins: u64,
    /// All segments, if there is such a bin.
    segments: Vec<Segment>,
}

impl Cached {
    /// `minor` is the second number of glibc's version.
    pub fn find(arenas: &Arenas, segments: &[Segment], minor: u32, window: &Window) -> Self {
        let key = if minor >= 34 { key(window) } else { None };
        let mut cached = Self {
            fast: vec![Vec::new(); segments.len()],
            key,
            long_bins: 0,
            segments: Vec::new(),
        };
        let mut budget = if minor >= 32 { MOST_SCRAMBLED } else { MOST_FAST };
        for top in arenas.tops.iter().filter(|_| arenas.have_fast_bins()) {
            let heads = window.fetch::<FAST_BINS>(top - FAST_BINS * 8).unwrap_or_default();
            for (size, mut chunk) in (SMALLEST..).step_by(HEADER).zip(heads) {
                while chunk != 0
                    && budget > 0
                    && let Some([_, found, link]) = window.fetch(chunk)
                    && found & !FLAGS == size
                    && cached.add(chunk, segments)
                {
                    budget -= 1;
                    // From 2.32 on, a link is scrambled with its own address.
                    chunk = if minor >= 32 { link ^ ((chunk + HEADER) >> 12) } else { link };
                }
                cached.long_bins |=
                    u64::from(minor >= 32 && budget == 0 && chunk != 0) << (size / HEADER);
            }
        }
        if cached.long_bins != 0 {
            cached.segments = segments.to_vec();
        }
        cached
    }

    /// False if it is no chunk, or is known already.
    fn add(&mut self, chunk: usize, segments: &[Segment]) -> bool {
        let index = segments.partition_point(|it| it.range.end <= chunk);
        let Some(segment) = segments.get(index).filter(|it| it.range.contains(&chunk)) else {
            return false;
        };
        let (bits, place) = (&mut self.fast[index], (chunk - segment.range.start) / SMALLEST);
        if bits.is_empty() {
            *bits = vec![0; segment.range.len() / SMALLEST / 64 + 1];
        }
        let is_new = bits[place / 64] >> (place % 64) & 1 == 0;
        bits[place / 64] |= 1 << (place % 64);
        is_new
    }

    /// Whether the chunk at `offset` in the segment with that index is in a fast bin.
    #[inline]
    pub fn is_fast(&self, index: usize, offset: usize) -> bool {
        let place = offset / SMALLEST;
        self.fast[index].get(place / 64).is_some_and(|bits| bits >> (place % 64) & 1 != 0)
    }

    /// Whether the chunk at `start` in the segment with that index, whose block has that first word, is in a fast
    /// bin that was too long to follow. A program's own data does not unscramble to a chunk of the same arena.
    #[inline]
    pub fn is_in_long_bin(&self, index: usize, start: usize, size: usize, word: usize) -> bool {
        let next = word ^ ((start + HEADER) >> 12);
        if size / HEADER >= 64
            || self.long_bins >> (size / HEADER) & 1 == 0
            || !next.is_multiple_of(HEADER)
        {
            return false;
        }
        let other = self.segments.get(self.segments.partition_point(|it| it.range.end <= next));
        next == 0
            || other
                .is_some_and(|it| it.range.contains(&next) && it.top == self.segments[index].top)
    }

    /// Whether a chunk of that size, whose block has that second word, is in a thread's cache.
    #[inline]
    pub fn is_of_thread(&self, size: usize, word: usize) -> bool {
        size <= LARGEST && Some(word) == self.key
    }
}

/// Frees blocks of two sizes, and sees what is written to both.
fn key(window: &Window) -> Option<usize> {
    let [one, other] = [600, 700].map(|size| {
        let block = std::hint::black_box(vec![0u8; size]);
        let address = block.as_ptr() as usize;
        drop(std::hint::black_box(block));
        window.fetch::<2>(address).map(|it| it[1])
    });
    // With the caches off, that word is a link of a bin.
    one.filter(|&key| one == other && key != 0 && window.fetch::<1>(key).is_none())
}
