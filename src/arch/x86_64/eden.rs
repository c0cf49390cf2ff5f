//! Finds the branches by which the generated code of JDK 8 to 10 allocates in eden by itself.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Register};

use crate::arch::types::Condition;

/// The second bytes of `jo` and `jno`. Comparing two addresses or two sizes never overflows.
const NEVER: u8 = 0x80;
const ALWAYS: u8 = 0x81;

/// `new` starts at the interpreter's code for that bytecode, `stubs` are C1's, and `waste_limit` is the
/// offset of that field in a thread. `None` is for a processor on which such code is not known.
pub fn eden_branches(new: &[u8], stubs: &[&[u8]], waste_limit: usize) -> Option<Vec<Condition>> {
    let template = decode(new).take_while(|it| it.flow_control() != FlowControl::IndirectBranch);
    let in_stubs = stubs.iter().filter_map(|stub| {
        let stub = Vec::from_iter(decode(stub));
        Some([to_refill(&stub, waste_limit)?, to_eden(&stub)?])
    });
    Some(to_eden(&Vec::from_iter(template)).into_iter().chain(in_stubs.flatten()).collect())
}

fn decode(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, code, code.as_ptr() as u64, DecoderOptions::NONE).into_iter()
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
