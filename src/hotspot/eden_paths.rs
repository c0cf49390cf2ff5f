//! The generated code that allocates in eden by itself when a thread's buffer is full, up to JDK 10.
//!
//! Each such path has branches to the VM's slow path, which is right at any time. Closing a path
//! changes the condition of those branches to one whose outcome is known. That is one byte each, and
//! no instruction moves, so threads may run through any mix of old and new bytes.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Register};

use super::memory::{read, text_at};
use super::{Error, Vm};
use crate::symbols::Symbol;

const WORD: usize = size_of::<usize>();
/// The last row of the interpreter's table, of 256 entries, is for an empty top of the stack.
const NEW_FROM_END: usize = (256 - 187) * WORD;
/// The allocation lies within so many bytes of the start of the interpreter's `new`.
const NEW_BYTES: usize = 256;
/// The second bytes of `jo` and `jno`. Comparing two addresses or two sizes never overflows.
const NEVER: u8 = 0x80;
const ALWAYS: u8 = 0x81;

/// One byte of code, as it is while its path is open and closed.
#[derive(Debug, PartialEq)]
struct Condition {
    address: usize,
    open: u8,
    closed: u8,
}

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
            let decode = |code: Range<usize>| {
                let bytes = std::slice::from_raw_parts(code.start as *const u8, code.len());
                Decoder::with_ip(64, bytes, code.start as u64, DecoderOptions::NONE).into_iter()
            };
            let new: usize = read(bytecodes.address + bytecodes.size - NEW_FROM_END);
            let template = decode(new..new + NEW_BYTES)
                .take_while(|it| it.flow_control() != FlowControl::IndirectBranch);
            let mut conditions = Vec::from_iter(to_eden(&Vec::from_iter(template)));
            for entry in (stubs.address..stubs.address + stubs.size).step_by(WORD) {
                let blob: usize = read(entry);
                let Some(name) = (blob != 0).then(|| text_at(blob + name)).flatten() else {
                    continue;
                };
                if names.split(' ').any(|start| name.to_bytes().starts_with(start.as_bytes())) {
                    let within = |field| blob + read::<u32>(blob + field) as usize;
                    let start = if is_offset { within(code) } else { read(blob + code) };
                    let stub = Vec::from_iter(decode(start..within(data)));
                    let both = to_refill(&stub, waste_limit).zip(to_eden(&stub));
                    conditions.extend(both.into_iter().flat_map(<[_; 2]>::from));
                }
            }
            Ok(Self(conditions))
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

/// The branch for a full eden, in the last attempt to allocate there. An earlier one is for a new buffer.
fn to_eden(code: &[Instruction]) -> Option<Condition> {
    let [_, branch, _] = code.array_windows().rfind(|[compare, branch, swap]| {
        compare.code() == Code::Cmp_r64_rm64
            && branch.code() == Code::Ja_rel32_64
            && swap.code() == Code::Cmpxchg_rm64_r64
    })?;
    Some(Condition { address: branch.ip() as usize + 1, open: 0x87, closed: ALWAYS })
}

/// The branch on which a stub replaces the buffer, and does not try eden.
fn to_refill(code: &[Instruction], waste_limit: usize) -> Option<Condition> {
    let [_, branch] = code.array_windows().find(|[compare, branch]| {
        compare.code() == Code::Cmp_r64_rm64
            && compare.memory_base() == Register::R15
            && compare.memory_displacement64() == waste_limit as u64
            && branch.code() == Code::Jle_rel32_64
    })?;
    Some(Condition { address: branch.ip() as usize + 1, open: 0x8e, closed: NEVER })
}
