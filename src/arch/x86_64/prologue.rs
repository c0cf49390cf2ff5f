//! Decides whether a function's first instructions can be moved, and moves them.

use std::ops::RangeInclusive;

use iced_x86::{Decoder, DecoderOptions, Encoder, FlowControl, Instruction, OpKind};

use crate::arch::types::{Refusal, Relocated};

/// The length of `jmp rel32`.
pub const JUMP_LEN: usize = 5;
/// How near a trampoline must be for jumps between it and any part of the library.
pub const JUMP_REACH: usize = 3 << 29;
/// A jump to itself.
pub const SPIN: [u8; 2] = [0xeb, 0xfe];

/// A function's first instructions, up to the last that the jump replaces.
pub struct Prologue {
    entry: usize,
    /// How many one-byte instructions stay in place before the jump.
    kept: usize,
    instructions: Vec<Instruction>,
}

/// Builds the encoder's tables, which would otherwise cost the first detour over a millisecond.
pub fn prepare_encoder() {
    drop(Encoder::new(64));
}

/// A jump to be placed at `from`. Its target must be within 2 GB.
pub fn jump(from: usize, to: usize) -> [u8; JUMP_LEN] {
    let [a, b, c, d] = displacement(from + JUMP_LEN, to);
    [0xe9, a, b, c, d]
}

fn displacement(next: usize, to: usize) -> [u8; 4] {
    let distance = i32::try_from(to.wrapping_sub(next) as isize);
    distance.expect("stubs are mapped within reach").to_le_bytes()
}

/// Whether the processor checks each return against its call. If not, `rdssp` does nothing.
fn has_shadow_stack() -> bool {
    let mut pointer = 0u64;
    // SAFETY: the instruction only reads the shadow stack's pointer.
    unsafe { std::arch::asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}

impl Prologue {
    /// `body` is the whole function, all of which is searched for branches into the prologue.
    ///
    /// [`SPIN`] cannot replace an instruction of one byte, so the jump goes after any pushes and
    /// no-ops of that size, if there is room for it there.
    pub fn decode(entry: usize, body: &[u8]) -> Result<Prologue, Refusal> {
        const PUSHES: RangeInclusive<u8> = 0x50..=0x57;
        const NOP: u8 = 0x90;
        let can_stay = |byte: &&u8| PUSHES.contains(byte) || **byte == NOP;
        let kept = body.iter().take(JUMP_LEN).take_while(can_stay).count();
        Self::decode_after(kept, entry, body).or_else(|_| Self::decode_after(0, entry, body))
    }

    fn decode_after(kept: usize, entry: usize, body: &[u8]) -> Result<Prologue, Refusal> {
        let end = kept + JUMP_LEN;
        if body.len() < end {
            return Err(Refusal::TooShort(body.len()));
        }
        let window = entry as u64..(entry + end) as u64;
        let mut instructions = Vec::new();
        for it in Decoder::with_ip(64, body, window.start, DecoderOptions::NONE) {
            let offset = it.ip() as usize - entry;
            if it.is_invalid() {
                return Err(Refusal::Unrelocatable(offset));
            }
            // The copy of a call this far might not reach its target.
            if offset < end
                && it.is_call_near()
                && it.near_branch_target().abs_diff(window.start) >= 1 << 28
            {
                return Err(Refusal::Unrelocatable(offset));
            }
            // A loop back to the very first byte would pass for another call.
            let is_recursion = it.is_call_near() && it.near_branch_target() == window.start;
            if it.op0_kind() == OpKind::NearBranch64
                && window.contains(&it.near_branch_target())
                && !is_recursion
            {
                return Err(Refusal::BranchIntoPrologue(offset));
            }
            if offset >= end {
                continue;
            }
            if it.is_call_near_indirect() || it.is_call_near() && has_shadow_stack() {
                return Err(Refusal::CallInPrologue);
            }
            // The rest of `Call` is system calls, which the kernel restarts by stepping back.
            use FlowControl::{Call, IndirectCall, Interrupt, XbeginXabortXend};
            if matches!(it.flow_control(), Call | IndirectCall | Interrupt | XbeginXabortXend)
                && !it.is_call_near()
                || it.is_loop()
                || it.is_loopcc()
                || it.is_jcx_short()
            {
                return Err(Refusal::Unrelocatable(offset));
            }
            instructions.push(it);
        }
        Ok(Prologue { entry, kept, instructions })
    }

    /// Where the jump goes.
    pub fn site(&self) -> usize {
        self.entry + self.kept
    }

    /// Whether [`SPIN`] can take the place of the first instruction that the jump replaces.
    pub fn can_spin(&self) -> bool {
        self.instructions[self.kept].len() >= SPIN.len() && is_pair_atomic(self.site())
    }

    /// A trampoline for the address `start`. It undoes the pushes before the jump. It then jumps through
    /// the word at `head` unless the byte at `on` is zero, when it runs on into the moved instructions.
    pub fn relocate(&self, start: usize, on: usize, head: usize) -> Result<Relocated, Refusal> {
        const CMP_BYTE_AT_RIP: [u8; 2] = [0x80, 0x3d];
        const JNE_SHORT: u8 = 0x75;
        /// Past the longest copy: two branches that have grown to six bytes, and a moved call.
        const WAY_OUT: usize = 64;
        const JMP_THROUGH_RIP: [u8; 2] = [0xff, 0x25];
        const PUSH_THROUGH_RIP: [u8; 2] = [0xff, 0x35];
        const INT3: u8 = 0xcc;
        const LEA_RSP_FROM_RSP: [u8; 4] = [0x48, 0x8d, 0x64, 0x24];
        let mut bytes = Vec::new();
        let kept = &self.instructions[..self.kept];
        let pushed: i32 = kept.iter().map(|it| -it.stack_pointer_increment()).sum();
        if pushed != 0 {
            bytes.extend(LEA_RSP_FROM_RSP);
            bytes.push(pushed as u8);
        }
        bytes.extend(CMP_BYTE_AT_RIP);
        bytes.extend(displacement(start + bytes.len() + 5, on));
        bytes.extend([0, JNE_SHORT, (WAY_OUT - bytes.len() - 3) as u8]);
        let (mut moves, mut rest) = (Vec::new(), Some(self.entry));
        for mut it in self.instructions.iter().copied() {
            let (from, to) = (it.ip() as usize, start + bytes.len());
            rest = Some(it.next_ip() as usize).filter(|_| !it.is_call_near());
            moves.push((from, to));
            if it.is_call_near() {
                // A call is long enough to come last. It returns straight to the function, so that
                // unwinders never meet this copy.
                bytes.extend(PUSH_THROUGH_RIP);
                bytes.extend((JUMP_LEN as u32).to_le_bytes());
                bytes.extend(jump(start + bytes.len(), it.near_branch_target() as usize));
                bytes.extend(it.next_ip().to_le_bytes());
                break;
            }
            it.as_near_branch();
            let mut encoder = Encoder::new(64);
            encoder
                .encode(&it, to as u64)
                .map_err(|_| Refusal::Unrelocatable(from - self.entry))?;
            bytes.extend(encoder.take_buffer());
        }
        bytes.extend(rest.map(|rest| jump(start + bytes.len(), rest)).into_iter().flatten());
        assert!(bytes.len() <= WAY_OUT);
        bytes.resize(WAY_OUT, INT3);
        bytes.extend(JMP_THROUGH_RIP);
        bytes.extend(displacement(start + WAY_OUT + 6, head));
        Ok(Relocated { bytes, moves })
    }
}

/// Whether a processor fetches the two bytes at `address` together.
fn is_pair_atomic(address: usize) -> bool {
    address % 16 != 15
}
