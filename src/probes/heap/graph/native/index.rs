//! From an address to the number of the block that has it, in a hundredth of the heap's size.
//!
//! A *line* stands for 4 kB of a segment. It has a bit for each 16 bytes at which a chunk starts, the
//! number of chunks that start before it, and how far back the last of those starts.

use std::ops::{ControlFlow, Range};

use crate::graph::limits;
use crate::malloc::{Heap, Kind, State};
use crate::memory::Memory;
use crate::probes::pages::Pages;

const HEADER: usize = 16;
const LINE_BYTES: usize = 4096;
/// Four words of bits follow one with the two numbers.
const LINE_WORDS: usize = 5;
/// How many chunks are visited between two questions whether to stop.
const CHUNKS_AT_ONCE: u32 = 4096;
const NO_MEMORY: &str = "the memory for a table of them cannot be spared";

pub struct Index {
    parts: Vec<Part>,
    lines: Pages<u64>,
    /// A bit for each block that is in use. Each stretch of free chunks is one block.
    used: Pages<u64>,
    pub blocks: u32,
    /// Of the blocks in use.
    pub resident_bytes: u64,
}

struct Part {
    range: Range<usize>,
    kind: Kind,
    /// Its first line and its first block. A mapped chunk has no lines.
    line: usize,
    block: u32,
}

/// A place in a block.
#[derive(Clone, Copy)]
pub struct Found {
    pub block: u32,
    /// The block's own address.
    pub address: usize,
}

/// A block, with its header, and the segment that it is in.
pub struct Listed {
    pub block: u32,
    pub chunk: Range<usize>,
    pub segment: Range<usize>,
}

impl Listed {
    pub fn address(&self) -> usize {
        self.chunk.start + HEADER
    }

    /// The program may use the first word of the next chunk too.
    pub fn contents(&self) -> Range<usize> {
        self.address()..self.segment.end.min(self.chunk.end + 8)
    }
}

impl Index {
    /// Walks the heap. `foreign` is as for [`Heap::find`].
    pub fn new(foreign: &[Range<usize>], is_cancelled: &dyn Fn() -> bool) -> Result<Self, String> {
        if Heap::is_swapped() {
            return Err("much of the process is in swap".into());
        }
        let heap = Heap::find(foreign, usize::MAX).map_err(|refusal| refusal.to_string())?;
        let (mut parts, mut lines) = (Vec::new(), 0);
        for segment in heap.segments() {
            let (range, kind) = (segment.range.clone(), segment.kind);
            let more = if kind == Kind::Mapped { 0 } else { range.len().div_ceil(LINE_BYTES) };
            parts.push(Part { range, kind, line: lines, block: 0 });
            lines += more;
        }
        if Memory::now().is_some_and(|it| it.free < (2 * 8 * LINE_WORDS * lines) as u64) {
            return Err(NO_MEMORY.into());
        }
        let used = Pages::new(4 * lines + parts.len()).ok_or(NO_MEMORY)?;
        let lines = Pages::new(LINE_WORDS * lines).ok_or(NO_MEMORY)?;
        let index = Self { parts, lines, used, blocks: 0, resident_bytes: 0 };
        let mut builder = Builder { index, part: 0, line: 0, last: None, end: 0 };
        let mut chunks = 0u32;
        let walked = heap.walk(|chunk, window| {
            if chunk.state == State::InUse {
                builder.add_used(chunk.range());
                builder.index.resident_bytes += window.resident(chunk.range()) as u64;
            }
            chunks = chunks.wrapping_add(1);
            match chunks.is_multiple_of(CHUNKS_AT_ONCE) && (builder.is_full() || is_cancelled()) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        builder.close_before(usize::MAX);
        if builder.is_full() {
            return Err(format!(
                "there are more than {} million",
                limits::NATIVE_RECORDS / 1_000_000
            ));
        }
        walked.map(|_| builder.index).ok_or("the walk was cancelled".into())
    }

    pub fn segments(&self) -> impl Iterator<Item = (Range<usize>, Kind)> {
        self.parts.iter().map(|part| (part.range.clone(), part.kind))
    }

    #[inline]
    pub fn is_used(&self, block: u32) -> bool {
        self.used[block as usize / 64] >> (block % 64) & 1 != 0
    }

    /// `None` too for an address in a header, to which only `malloc` points, and pointers to an end.
    #[inline]
    pub fn find(&self, address: usize) -> Option<Found> {
        let (block, start) = self.chunk_at(self.part_at(address)?, address);
        (address >= start + HEADER).then_some(Found { block, address: start + HEADER })
    }

    /// Whether it has a block in use with just that extent.
    pub fn has(&self, chunk: &Range<usize>) -> bool {
        self.part_at(chunk.start).is_some_and(|part| {
            let (block, start) = self.chunk_at(part, chunk.start);
            start == chunk.start && self.is_used(block) && self.end(part, start) == chunk.end
        })
    }

    /// The block that has an address which [`find`](Self::find) has found.
    pub fn listed(&self, address: usize) -> Option<Listed> {
        let part = self.part_at(address)?;
        let (block, start) = self.chunk_at(part, address);
        Some(Listed { block, chunk: start..self.end(part, start), segment: part.range.clone() })
    }

    /// In the order of their numbers.
    pub fn all(&self) -> impl Iterator<Item = Listed> {
        self.parts.iter().flat_map(move |part| {
            let (mut block, mut start) = (part.block, part.range.start);
            std::iter::from_fn(move || {
                let chunk = (start < part.range.end).then(|| start..self.end(part, start))?;
                (block, start) = (block + 1, chunk.end);
                Some(Listed { block: block - 1, chunk, segment: part.range.clone() })
            })
        })
    }

    #[inline]
    fn part_at(&self, address: usize) -> Option<&Part> {
        let part = self.parts.get(self.parts.partition_point(|it| it.range.end <= address))?;
        (part.range.start <= address).then_some(part)
    }

    #[inline]
    fn line(&self, part: &Part, offset: usize) -> &[u64] {
        &self.lines[(part.line + offset / LINE_BYTES) * LINE_WORDS..][..LINE_WORDS]
    }

    /// The number and the start of the chunk that has `address`.
    #[inline]
    fn chunk_at(&self, part: &Part, address: usize) -> (u32, usize) {
        if part.kind == Kind::Mapped {
            return (part.block, part.range.start);
        }
        let offset = address - part.range.start;
        let (line, bit) = (self.line(part, offset), offset % LINE_BYTES / HEADER);
        let first = address - offset % LINE_BYTES;
        let (mut count, mut start) = (line[0] as u32, first - (line[0] >> 32) as usize * HEADER);
        for word in 0..=bit / 64 {
            let mask = if word == bit / 64 { u64::MAX >> (63 - bit % 64) } else { u64::MAX };
            if let Some(last) = (line[1 + word] & mask).checked_ilog2() {
                count += (line[1 + word] & mask).count_ones();
                start = first + (64 * word + last as usize) * HEADER;
            }
        }
        (count - 1, start)
    }

    /// Where the next chunk starts.
    fn end(&self, part: &Part, start: usize) -> usize {
        let mut offset = start + HEADER - part.range.start;
        while part.kind != Kind::Mapped && offset < part.range.len() {
            let bit = offset % LINE_BYTES / HEADER;
            match self.line(part, offset)[1 + bit / 64] >> (bit % 64) {
                0 => offset += (64 - bit % 64) * HEADER,
                bits => return part.range.start + offset + bits.trailing_zeros() as usize * HEADER,
            }
        }
        part.range.end
    }
}

/// Takes the chunks in use in the order of their addresses. All between them is free.
struct Builder {
    index: Index,
    /// The open part, how many of its lines have their numbers, and where its last block starts.
    part: usize,
    line: usize,
    last: Option<usize>,
    /// The end of the last chunk in use.
    end: usize,
}

impl Builder {
    fn is_full(&self) -> bool {
        u64::from(self.index.blocks) > limits::NATIVE_RECORDS
    }

    fn add_used(&mut self, chunk: Range<usize>) {
        self.close_before(chunk.start);
        self.add_free_up_to(chunk.start);
        let block = self.index.blocks;
        self.index.used[block as usize / 64] |= 1 << (block % 64);
        self.add(chunk.start);
        let Part { range, kind, .. } = &self.index.parts[self.part];
        self.end = if *kind == Kind::Mapped { range.end } else { chunk.end };
    }

    fn close_before(&mut self, address: usize) {
        while let Some(end) = self.index.parts.get(self.part).map(|it| it.range.end)
            && end <= address
        {
            self.add_free_up_to(end);
            self.number_lines(end - 1);
            (self.part, self.line, self.last) = (self.part + 1, 0, None);
        }
    }

    fn add_free_up_to(&mut self, address: usize) {
        let start = self.end.max(self.index.parts[self.part].range.start);
        if start < address {
            self.add(start);
        }
    }

    fn add(&mut self, start: usize) {
        self.number_lines(start);
        let Index { parts, lines, blocks, .. } = &mut self.index;
        let part = &mut parts[self.part];
        if self.last.replace(start).is_none() {
            part.block = *blocks;
        }
        *blocks += 1;
        if part.kind != Kind::Mapped {
            let bit = (start - part.range.start) / HEADER;
            lines[(part.line + bit / 256) * LINE_WORDS + 1 + bit % 256 / 64] |= 1 << (bit % 64);
        }
    }

    /// Up to the one that has `address`.
    fn number_lines(&mut self, address: usize) {
        let Index { parts, lines, blocks, .. } = &mut self.index;
        let part = &parts[self.part];
        while part.kind != Kind::Mapped && part.range.start + self.line * LINE_BYTES <= address {
            let first = part.range.start + self.line * LINE_BYTES;
            let back = self.last.map_or(0, |last| (first - last) / HEADER) as u64;
            lines[(part.line + self.line) * LINE_WORDS] = back << 32 | u64::from(*blocks);
            self.line += 1;
        }
    }
}
