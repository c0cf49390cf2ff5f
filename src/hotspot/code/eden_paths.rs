//! The generated code that allocates in eden by itself when a thread's buffer is full, up to JDK 10.
//!
//! Each such path has branches to the VM's slow path, which is right at any time. Closing a path
//! changes the condition of those branches to one whose outcome is known. That is one byte each, and
//! no instruction moves, so threads may run through any mix of old and new bytes.

use std::ops::Range;

use crate::arch::{self, Condition};
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{read, text_at};
use crate::hotspot::runtime::vm::Vm;
use crate::symbols::Symbol;

const WORD: usize = size_of::<usize>();
/// The last row of the interpreter's table, of 256 entries, is for an empty top of the stack.
const NEW_FROM_END: usize = (256 - 187) * WORD;
/// The allocation lies within so many bytes of the start of the interpreter's `new`.
const NEW_BYTES: usize = 256;

#[derive(Default)]
pub struct EdenPaths(Vec<Condition>);

impl EdenPaths {
    /// Finds them in the interpreter, and in those of C1's stubs whose names start with one of `names`.
    ///
    /// # Safety
    /// The VM must be up. `bytecodes` must be the interpreter's table, and `stubs` C1's array of blobs.
    pub unsafe fn find(
        vm: &Vm,
        bytecodes: &Symbol,
        stubs: &Symbol,
        names: &str,
    ) -> Result<Self, Error> {
        let field = |names| vm.structs.field(names);
        let waste_limit =
            field("Thread::_tlab")? + field("ThreadLocalAllocBuffer::_refill_waste_limit")?;
        let (name, data) = (field("CodeBlob::_name")?, field("CodeBlob::_data_offset")?);
        let code = field("CodeBlob::_code_begin|CodeBlob::_code_offset")?;
        let is_offset = field("CodeBlob::_code_begin").is_err();
        // SAFETY: the caller's contract. Neither the interpreter nor a stub is ever freed.
        unsafe {
            let bytes = |code: Range<usize>| {
                std::slice::from_raw_parts(code.start as *const u8, code.len())
            };
            let new: usize = read(bytecodes.address + bytecodes.size - NEW_FROM_END);
            let mut chosen = Vec::new();
            for entry in (stubs.address..stubs.address + stubs.size).step_by(WORD) {
                let blob: usize = read(entry);
                let Some(name) = (blob != 0).then(|| text_at(blob + name)).flatten() else {
                    continue;
                };
                if names.split(' ').any(|start| name.to_bytes().starts_with(start.as_bytes())) {
                    let within = |field| blob + read::<u32>(blob + field) as usize;
                    let start = if is_offset { within(code) } else { read(blob + code) };
                    chosen.push(bytes(start..within(data)));
                }
            }
            let found = arch::eden_branches(bytes(new..new + NEW_BYTES), &chosen, waste_limit);
            let unknown = || format!("this JDK's allocation code is not known on {}", arch::NAME);
            found.map(Self).ok_or_else(|| Error::Unsupported(unknown()))
        }
    }

    /// Sends those allocations to the VM, or leaves them to the generated code again.
    pub fn set_closed(&self, is_closed: bool) {
        for &Condition { address, open, closed } in &self.0 {
            // SAFETY: the code cache is writable, and both bytes make correct code.
            unsafe { (address as *mut u8).write_volatile(if is_closed { closed } else { open }) };
        }
    }
}
