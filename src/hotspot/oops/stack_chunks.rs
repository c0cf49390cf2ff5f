//! The frames of virtual threads that are not running, which are kept in objects.
//!
//! A chunk has its fields, then its stack, then a bit for each place in the stack that can hold a
//! reference. A collection fills in the bits when it first meets the chunk.

use super::objects::Objects;
use super::oop::Oop;
use crate::hotspot::runtime::memory::read;

const HAS_BITMAP: u8 = 1 << 4;
/// The words below the stack pointer that belong to the top frame.
const FRAME_HEADER_WORDS: usize = 2;

/// The offsets in a `StackChunk`.
pub struct StackChunks {
    stack: usize,
    size: usize,
    pointer: usize,
    flags: usize,
}

impl StackChunks {
    /// # Safety
    /// The addresses must be those of the variables with the offsets of the stack, and of the fields
    /// `size`, `sp` and `flags`. The VM must be up.
    pub unsafe fn new(variables: [usize; 4]) -> Self {
        // SAFETY: the caller's contract. Each is an `int`.
        let [stack, size, pointer, flags] = variables.map(|it| unsafe { read::<u32>(it) } as usize);
        Self { stack, size, pointer, flags }
    }

    /// Calls `visit` with the number of each place in the stack that holds a reference, the address
    /// there, and whether that is surely an object's.
    ///
    /// A chunk that has no bits yet gives every word that points into the heap, and none is sure. One
    /// that has them is never written to again, though its thread may take frames out meanwhile.
    ///
    /// # Safety
    /// `chunk` must be a `StackChunk`.
    pub unsafe fn each(
        &self,
        objects: &Objects,
        chunk: Oop,
        mut visit: impl FnMut(u32, usize, bool),
    ) {
        let stack = chunk.address() + self.stack;
        // SAFETY: the caller's contract. A chunk's size never changes, and each place that is read is
        // within its stack or its bits.
        unsafe {
            let [size, pointer] =
                [self.size, self.pointer].map(|it| objects.primitive::<u32>(chunk, it) as usize);
            let is_exact = objects.primitive::<u8>(chunk, self.flags) & HAS_BITMAP != 0;
            if pointer >= size {
                return;
            }
            let (width, bits) =
                (if is_exact { objects.reference_size } else { 8 }, stack + 8 * size);
            for place in pointer.saturating_sub(FRAME_HEADER_WORDS) * 8 / width..size * 8 / width {
                if !is_exact || read::<u64>(bits + place / 64 * 8) >> (place % 64) & 1 != 0 {
                    let target = objects.address_in(stack + place * width, width == 4);
                    target.inspect(|&target| visit(place as u32, target, is_exact));
                }
            }
        }
    }
}
