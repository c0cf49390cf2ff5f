//! Writes the blocks, and each word that points into one, as a block's number and an offset.

use std::ops::Range;
use std::time::Duration;

use super::areas;
use super::freed::Before;
use super::index::{Found, Index, Listed};
use super::longs::{Filter, Longs, Note};
use crate::graph::{Address, Area, Block, BlockState, Encoder, Native, Pointer, limits};
use crate::malloc::Window;
use crate::probes::heap::graph::pipe::{Chunk, Sender};
use crate::probes::pages::Pages;

/// The bytes that are sent at once, and that are read between two looks at the pipe.
const CHUNK: usize = 256 << 10;
const STRETCH: usize = 1 << 20;
/// How long the reader may take for a chunk.
const PATIENCE: Duration = Duration::from_secs(10);
/// A pointer so far into a block is a cursor or a link within a pool, unless the one before had the same
/// offset. A block's first few say as much as all of them.
const DEEP: usize = 256;
const MOST_DEEP: u32 = 64;

pub struct Scan<'a> {
    index: &'a Index,
    filter: Filter,
    encoder: &'a mut Encoder,
    sender: &'a Sender<'a>,
    native: Native,
    /// Two bits for each block: whether the JVM or a mapping points into it, and whether to its start.
    seen: Pages<u64>,
    /// What has been read since the last look at the pipe.
    unreported: usize,
}

impl<'a> Scan<'a> {
    pub fn new(
        index: &'a Index,
        (encoder, sender): (&'a mut Encoder, &'a Sender),
    ) -> Result<Self, String> {
        let seen = Pages::new(index.blocks as usize / 32 + 1).ok_or("there is no memory for it")?;
        let native = Native { blocks: index.blocks.into(), ..Native::default() };
        Ok(Self {
            index,
            filter: Filter::around(index),
            encoder,
            sender,
            native,
            seen,
            unreported: 0,
        })
    }

    /// `before` has the blocks from before the collection. `foreign` has the Java heap, and all that is `of_jvm`.
    pub fn write(
        mut self,
        before: &Before,
        mut longs: Longs,
        (foreign, of_jvm): (&[Range<usize>], Vec<Range<usize>>),
    ) -> Result<Native, String> {
        let window = &mut Window::open().ok_or("the process may not read its own memory")?;
        longs.read_late_arrays(window);
        longs.notes().try_for_each(|note| self.address(note))?;
        if longs.is_cut {
            self.native.shortfall =
                Some("not all addresses in the Java heap could be noted".into());
        }
        self.native.fields = { longs }.fields;
        for listed in self.index.all() {
            self.block(&listed, before, window)?;
        }
        let heaps = self.index.segments().map(|it| it.0).chain(foreign.iter().cloned());
        for (area, ranges) in areas::find(heaps.collect(), of_jvm) {
            let (from, written) =
                (self.index.blocks + self.native.areas.len() as u32, self.native.pointers);
            for range in ranges {
                window.enter(range.clone());
                self.read(range, window, |scan, _, found, offset| {
                    scan.of_area(&area, from, found, offset)
                })?;
            }
            self.native.areas.extend((self.native.pointers > written).then_some(area));
        }
        if crate::memory::resident("/proc/self".as_ref(), &["VmSwap:"]) > 0 {
            self.native.shortfall =
                Some("a part of the process is in swap, and was not read".into());
        }
        Ok(self.native)
    }

    fn address(&mut self, Note { holder, field, address, length }: Note) -> Result<(), String> {
        if let Some(found) = find(self.index, address)
            && self.native.addresses < limits::NATIVE_RECORDS
        {
            let offset = small(address - found.address);
            self.encoder.address(Address { holder, field, to: found.block, offset, length });
            self.native.addresses += 1;
        }
        self.pass_on(64)
    }

    fn block(
        &mut self,
        listed: &Listed,
        before: &Before,
        window: &mut Window,
    ) -> Result<(), String> {
        let Listed { block: from, chunk, segment } = listed;
        if chunk.start == segment.start {
            window.enter(segment.clone());
        }
        let (state, resident) = match self.index.is_used(*from) {
            true if before.had(chunk) => (BlockState::Lasting, window.resident(chunk.clone())),
            true => (BlockState::New, window.resident(chunk.clone())),
            false => (BlockState::Free, 0),
        };
        let [address, size, resident] =
            [listed.address(), chunk.len(), resident].map(|it| it as u64);
        self.encoder.block(Block { address, size, resident, state });
        if state == BlockState::Free {
            return Ok(());
        }
        let (mut last, mut deep) = (Pointer { to: *from, ..Pointer::default() }, 0);
        self.read(listed.contents(), window, |scan, at, found, offset| {
            let place = small((at - listed.address()) / 8);
            let pointer = Pointer { from: *from, place, to: found.block, offset: small(offset) };
            if pointer.to == *from || (pointer.to, pointer.offset) == (last.to, last.offset) {
                return;
            }
            let is_deep = offset > DEEP && pointer.offset != last.offset;
            deep += u32::from(is_deep && deep <= MOST_DEEP);
            if !is_deep || deep <= MOST_DEEP {
                scan.pointer(pointer);
            }
            last = pointer;
        })
    }

    fn of_area(&mut self, area: &Area, from: u32, Found { block: to, .. }: Found, offset: usize) {
        if !matches!(area, Area::Library(_)) {
            let (word, bits) = (&mut self.seen[to as usize / 32], if offset <= 16 { 3 } else { 1 });
            let bits = bits << (to % 32 * 2);
            if std::mem::replace(word, *word | bits) & bits == bits {
                return;
            }
        }
        if self.index.is_used(to) {
            self.pointer(Pointer { from, place: 0, to, offset: small(offset) });
        }
    }

    fn pointer(&mut self, pointer: Pointer) {
        if self.native.pointers < limits::NATIVE_RECORDS {
            self.encoder.pointer(pointer);
            self.native.pointers += 1;
        } else if self.native.shortfall.is_none() {
            self.native.shortfall = Some("there are too many pointers to note them all".into());
        }
    }

    /// Calls `visit` with the address of each word that points into a block, that block, and the offset.
    #[inline]
    fn read(
        &mut self,
        range: Range<usize>,
        window: &mut Window,
        mut visit: impl FnMut(&mut Self, usize, Found, usize),
    ) -> Result<(), String> {
        let (index, filter) = (self.index, self.filter);
        for start in range.clone().step_by(STRETCH) {
            let stretch = start..range.end.min(start + STRETCH);
            window.scan(stretch.clone(), |first, words| {
                let mut rest = words;
                while let Some((at, address)) = filter.first_address(rest) {
                    let own = first + 8 * (words.len() - rest.len() + at);
                    if let Some(found) = find(index, address) {
                        visit(self, own, found, address - found.address);
                    }
                    rest = &rest[at + 1..];
                }
            });
            self.pass_on(stretch.len())?;
        }
        Ok(())
    }

    /// Sends what is ready, after so many more bytes have been read.
    #[inline]
    fn pass_on(&mut self, read: usize) -> Result<(), String> {
        self.unreported += read;
        if self.encoder.ready() < CHUNK && self.unreported < 16 * STRETCH {
            return Ok(());
        }
        self.unreported = 0;
        let bytes = self.encoder.take().map_err(|cause| cause.to_string())?;
        self.sender.push(Chunk::Bytes(bytes)).map_err(|stop| stop.to_string())?;
        match self.sender.await_room(PATIENCE) {
            true => Ok(()),
            false => Err("the graph was not read as fast as it was written".into()),
        }
    }
}

/// The heap of a `java` that is not position-independent lies where ordinary numbers do. A block and an offset
/// would give such a number away, so there only the start of a block in use is taken for an address.
#[inline]
fn find(index: &Index, address: usize) -> Option<Found> {
    let is_start = |it: &Found| it.address == address && index.is_used(it.block);
    index.find(address).filter(|it| address > u32::MAX as usize || is_start(it))
}

fn small(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}
