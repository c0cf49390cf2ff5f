//! The code cache: from an address to the compiled method that holds it.
//!
//! The VM's own `CodeCache::find_blob` will not do: up to JDK 19 it aborts on a zombie method.

use std::ops::Range;

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{read, text_at};
use crate::hotspot::runtime::structs::Structs;

/// The entry of a segment map for a segment that has never been used.
const FREE_SEGMENT: u8 = 0xff;

/// Where the code heaps and the fields of their blobs are.
pub struct CodeCache {
    heaps: Heaps,
    memory: usize,
    segment_map: usize,
    low: usize,
    high: usize,
    /// The offsets of the ends of all that is reserved.
    boundaries: [usize; 2],
    segment_shift: usize,
    block_size: usize,
    block_used: usize,
    name: usize,
    size: usize,
    code: CodeStart,
    method: usize,
    compile_id: usize,
    stub_offset: usize,
}

enum Heaps {
    One { variable: usize },
    Many { variable: usize, length: usize, data: usize },
}

/// The field that says where a blob's instructions start.
enum CodeStart {
    Address(usize),
    Offset(usize),
}

/// What lies at an address in the code cache.
pub enum Blob<'a> {
    Method(Nmethod<'a>),
    /// A stub or an adapter.
    Other,
}

/// A compiled method that stays in the code cache for `'a`.
#[derive(Clone, Copy)]
pub struct Nmethod<'a> {
    address: usize,
    layout: &'a CodeCache,
}

impl CodeCache {
    pub fn new(structs: &Structs) -> Result<Self, Error> {
        let field = |names| structs.field(names);
        Ok(Self {
            heaps: match field("CodeCache::_heap") {
                Ok(variable) => Heaps::One { variable },
                Err(_) => Heaps::Many {
                    variable: field("CodeCache::_heaps")?,
                    length: field("GrowableArrayBase::_len|GenericGrowableArray::_len")?,
                    data: field("GrowableArray<int>::_data")?,
                },
            },
            memory: field("CodeHeap::_memory")?,
            segment_map: field("CodeHeap::_segmap")?,
            low: field("VirtualSpace::_low")?,
            high: field("VirtualSpace::_high")?,
            boundaries: [
                field("VirtualSpace::_low_boundary")?,
                field("VirtualSpace::_high_boundary")?,
            ],
            segment_shift: field("CodeHeap::_log2_segment_size")?,
            block_size: structs.size("HeapBlock")?,
            block_used: field("HeapBlock::_header")? + field("HeapBlock::Header::_used")?,
            name: field("CodeBlob::_name")?,
            size: field("CodeBlob::_size")?,
            code: match field("CodeBlob::_code_begin") {
                Ok(address) => CodeStart::Address(address),
                Err(_) => CodeStart::Offset(field("CodeBlob::_code_offset")?),
            },
            method: field("nmethod::_method|CompiledMethod::_method")?,
            compile_id: field("nmethod::_compile_id")?,
            stub_offset: field("nmethod::_stub_offset")?,
        })
    }

    /// The blob that holds `address`, which may be any number.
    ///
    /// # Safety
    /// The VM must have made its code cache, and must not free that blob while it is used.
    pub unsafe fn find(&self, address: usize) -> Option<Blob<'_>> {
        // SAFETY: the caller's contract.
        unsafe { self.blob(self.start_of(address)?) }
    }

    /// Where the blob that holds `address` starts.
    ///
    /// # Safety
    /// The VM must have made its code cache.
    pub(crate) unsafe fn start_of(&self, address: usize) -> Option<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.heaps().iter().find_map(|&heap| self.find_in(heap, address)) }
    }

    /// The addresses that are reserved for code, and for the maps that lead to it.
    ///
    /// # Safety
    /// The VM must have made its code cache.
    pub unsafe fn reserved(&self) -> Vec<Range<usize>> {
        // SAFETY: the caller's contract. The boundaries of a space never change.
        unsafe {
            let spaces =
                self.heaps().iter().flat_map(|it| [it + self.memory, it + self.segment_map]);
            let [low, high] = self.boundaries;
            spaces.map(|space| read(space + low)..read(space + high)).collect()
        }
    }

    /// # Safety
    /// The VM must have made its code cache.
    unsafe fn heaps(&self) -> &[usize] {
        // SAFETY: the heaps are made once, before any code.
        unsafe {
            let (start, count) = match self.heaps {
                Heaps::One { variable } => (variable, 1),
                Heaps::Many { variable, length, data } => {
                    let array: usize = read(variable);
                    (read(array + data), read::<u32>(array + length) as usize)
                }
            };
            std::slice::from_raw_parts(start as *const usize, count)
        }
    }

    /// # Safety
    /// `blob` must be the start of a blob which is not freed while the result is used.
    pub(crate) unsafe fn blob(&self, blob: usize) -> Option<Blob<'_>> {
        // SAFETY: the caller's contract. A blob in use has a static name.
        unsafe {
            Some(match text_at(blob + self.name)?.to_bytes() {
                b"nmethod" | b"native nmethod" => Blob::Method(self.nmethod(blob)),
                _ => Blob::Other,
            })
        }
    }

    /// # Safety
    /// `address` must be that of an `nmethod` which is not freed while the result is used.
    pub unsafe fn nmethod(&self, address: usize) -> Nmethod<'_> {
        Nmethod { address, layout: self }
    }

    unsafe fn find_in(&self, heap: usize, address: usize) -> Option<usize> {
        // SAFETY: the memory from `low` to `high` is committed, and has a byte in the map for each
        // of its segments. That byte says how far to step back towards the start of the block.
        unsafe {
            let low: usize = read(heap + self.memory + self.low);
            if !(low..read(heap + self.memory + self.high)).contains(&address) {
                return None;
            }
            let map: usize = read(heap + self.segment_map + self.low);
            let shift: u32 = read(heap + self.segment_shift);
            let mut segment = (address - low) >> shift;
            loop {
                match read::<u8>(map + segment) {
                    0 => break,
                    FREE_SEGMENT => return None,
                    step => segment = segment.checked_sub(step.into())?,
                }
            }
            let block = low + (segment << shift);
            let blob = block + self.block_size;
            let used = read::<u8>(block + self.block_used) != 0;
            (used && (blob..blob + read::<u32>(blob + self.size) as usize).contains(&address))
                .then_some(blob)
        }
    }
}

impl Nmethod<'_> {
    pub fn address(self) -> usize {
        self.address
    }

    /// The address of its `Method`; null once the VM has given the code up.
    pub fn method(self) -> usize {
        self.field(self.layout.method)
    }

    pub fn compile_id(self) -> u32 {
        self.field(self.layout.compile_id)
    }

    /// The length of its instructions, without their stubs.
    pub fn instructions_size(self) -> u32 {
        let start = match self.layout.code {
            CodeStart::Address(field) => {
                self.field::<usize>(field).wrapping_sub(self.address) as u32
            }
            CodeStart::Offset(field) => self.field(field),
        };
        self.field::<u32>(self.layout.stub_offset).wrapping_sub(start)
    }

    /// Whether `address` is among the stubs that follow its instructions.
    pub fn has_stub_at(self, address: usize) -> bool {
        let [start, end] = [self.layout.stub_offset, self.layout.size]
            .map(|field| self.address + self.field::<u32>(field) as usize);
        (start..end).contains(&address)
    }

    fn field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the nmethod is alive, and this file reads its fields as integers of their width.
        unsafe { read(self.address + offset) }
    }
}
