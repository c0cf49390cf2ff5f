//! Decides whether a function's first instruction can be moved, and moves it.
//!
//! A function may start with a landing pad: `bti`, or an instruction that signs the return address.
//! Where branch targets are checked, a call through a pointer must find it there. So it stays, the jump
//! takes the place of the instruction after it, and the trampoline takes any signature off again.

use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::instruction::{Instruction, decode, words};
use crate::arch::types::{Refusal, Relocated};

/// The length of `b`, and of any other instruction.
pub const JUMP_LEN: usize = 4;
/// How near a trampoline must be for jumps between it and any part of the library: `b` reaches 128 MB.
pub const JUMP_REACH: usize = 96 << 20;

const PACIASP: u32 = 25;
const PACIBSP: u32 = 27;
/// The four forms of `bti`.
const BTI: [u32; 4] = [32, 34, 36, 38];
/// What turns `paciasp` into `autiasp`, and `pacibsp` into `autibsp`.
const AUTHENTICATE: u32 = 4 << 5;

/// A function's first instructions, up to the one that the jump replaces.
pub struct Prologue {
    entry: usize,
    pad: Option<u32>,
    displaced: u32,
}

/// This encoder has no tables to build.
pub fn prepare_encoder() {}

/// A jump to be placed at `from`. Its target must be within 128 MB.
pub fn jump(from: usize, to: usize) -> [u8; JUMP_LEN] {
    branch(from, to).expect("stubs are mapped within reach").to_le_bytes()
}

fn branch(from: usize, to: usize) -> Option<u32> {
    let words = to.wrapping_sub(from) as isize / 4;
    (-(1 << 25)..1 << 25).contains(&words).then_some(0x1400_0000 | words as u32 & 0x03ff_ffff)
}

fn signs(word: u32) -> bool {
    matches!(decode(0, word), Instruction::Hint(PACIASP | PACIBSP))
}

impl Prologue {
    /// `body` is the whole function, all of which is searched for branches into the prologue.
    pub fn decode(entry: usize, body: &[u8]) -> Result<Prologue, Refusal> {
        if !entry.is_multiple_of(JUMP_LEN) {
            return Err(Refusal::Unrelocatable(0));
        }
        let is_pad = |&word: &u32| {
            signs(word) || matches!(decode(0, word), Instruction::Hint(it) if BTI.contains(&it))
        };
        let mut first = words(entry, body).map(|(_, word)| word).peekable();
        let pad = first.next_if(is_pad);
        let displaced = first.next().ok_or(Refusal::TooShort(body.len()))?;
        let prologue = Prologue { entry, pad, displaced };
        let site = prologue.site();
        match decode(site, displaced) {
            Instruction::Branch { is_call: true, .. } | Instruction::Indirect { is_call: true } => {
                return Err(Refusal::CallInPrologue);
            }
            Instruction::Trap => return Err(Refusal::Unrelocatable(site - entry)),
            _ => {}
        }
        // A loop back to the start would pass for another call.
        for (at, word) in words(entry, body) {
            if let Instruction::Branch { target, is_call: false }
            | Instruction::BranchIf { target, .. } = decode(at, word)
                && (entry..=site).contains(&target)
            {
                return Err(Refusal::BranchIntoPrologue(at - entry));
            }
        }
        Ok(prologue)
    }

    /// Where the jump goes.
    pub fn site(&self) -> usize {
        self.entry + self.pad.map_or(0, |_| JUMP_LEN)
    }

    /// A trampoline for the address `start`. It undoes the landing pad, and jumps through the word at
    /// `head`, which leads to the moved instructions while the switch is off.
    ///
    /// It goes back by direct branches alone, since there is no landing pad within a function.
    pub fn relocate(&self, start: usize, _on: usize, head: usize) -> Result<Relocated, Refusal> {
        let (site, word) = (self.site(), self.displaced);
        let mut code = VecAssembler::<Aarch64Relocation>::new(start);
        let here = |code: &VecAssembler<_>| start + code.offset().0;
        let go_to = |code: &mut VecAssembler<_>, target| {
            let word = branch(here(code), target).ok_or(Refusal::Unrelocatable(site - self.entry));
            word.map(|word| code.push_u32(word))
        };
        code.extend(
            self.pad
                .filter(|&it| signs(it))
                .iter()
                .flat_map(|it| (it | AUTHENTICATE).to_le_bytes()),
        );
        let to_head = (head - here(&code)) as i32;
        dynasm!(code; .arch aarch64; ldr x16, to_head; br x16);

        let mut moves = Vec::new();
        if let Some(pad) = self.pad {
            moves.push((self.entry, here(&code)));
            code.push_u32(pad);
        }
        moves.push((site, here(&code)));
        let (mut constant, mut taken) = (0, None);
        match decode(site, word) {
            Instruction::Address { to, address } => {
                constant = address;
                dynasm!(code; .arch aarch64; ldr X(to as u32), >constant);
            }
            Instruction::Literal { address } => {
                constant = address;
                dynasm!(code; .arch aarch64; ldr x16, >constant; .u32 through_x16(word));
            }
            Instruction::Branch { target, .. } => go_to(&mut code, target)?,
            Instruction::BranchIf { target, .. } => {
                // The same test, of whether to skip the jump back.
                const IS_BIT_TEST: u32 = 1 << 25;
                let distance = if word & IS_BIT_TEST != 0 { 0x3fff } else { 0x7_ffff };
                code.push_u32(word & !(distance << 5) | 2 << 5);
                taken = Some(target);
            }
            _ => code.push_u32(word),
        }
        go_to(&mut code, site + JUMP_LEN)?;
        taken.map_or(Ok(()), |target| go_to(&mut code, target))?;
        dynasm!(code; .arch aarch64; .align 8; constant:; .u64 constant as u64);
        Ok(Relocated { bytes: code.finalize().expect("its one label is defined"), moves })
    }
}

/// What does the same as the load `literal`, with the address in x16.
fn through_x16(literal: u32) -> u32 {
    /// `ldr w`, `ldr x`, `ldrsw` and `prfm`; and `ldr s`, `ldr d`, `ldr q` and nothing.
    const LOADS: [[u32; 4]; 2] = [
        [0xb940_0000, 0xf940_0000, 0xb980_0000, 0xf980_0000],
        [0xbd40_0000, 0xfd40_0000, 0x3dc0_0000, 0],
    ];
    LOADS[literal as usize >> 26 & 1][literal as usize >> 30] | 16 << 5 | literal & 31
}
