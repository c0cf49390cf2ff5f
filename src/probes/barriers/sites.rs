//! The code that counts one store, which goes in line with its barrier.
//!
//! A site adds one to the bin `2 * card + within_region` of the thread's slot. It branches on neither,
//! so it costs the same for every store. It holds no relative address, since the VM will move it, and
//! has no safepoint, so it may spoil a register that holds a reference as long as it puts it right.

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::counters::{self, Counters};
use super::shape::{Cards, Geometry, Operand, Start};

/// The length of what [`Sites::ahead`] gives.
pub const SITE_LENGTH: usize = 76;
pub const NOP: u8 = 0x90;

/// Places in the red zone, below all that a thread's first store pushes. Pushing instead would hide
/// the frame from a profiler's signal.
const SAVED_REGISTER: i8 = -120;
const SAVED_FLAG: i8 = -128;

type Assembler = VecAssembler<X64Relocation>;

pub struct Sites {
    geometry: Geometry,
    /// Where a thread keeps its slot, from `fs`.
    word: i32,
}

impl Sites {
    pub fn new(geometry: Geometry, counters: &Counters) -> Self {
        Self { geometry, word: counters.word() }
    }

    /// The site for a barrier that starts as `start` says. It changes the flags and `start.spare`.
    pub fn ahead(&self, Start { address, value, spare }: Start) -> Vec<u8> {
        let mut code = Assembler::new(0);
        self.read_card(&mut code, spare, Operand::Register(address));
        if address == value {
            dynasm!(code; .arch x64; stc);
            self.count(&mut code, spare);
        } else {
            dynasm!(code; .arch x64
                ; xor Rq(value), Rq(address)
                ; cmp Rq(value), DWORD self.region_size()
                ;; self.count(&mut code, spare)
                ; xor Rq(value), Rq(address)
            );
        }
        let mut code = finish(code);
        assert!(code.len() <= SITE_LENGTH);
        code.resize(SITE_LENGTH, NOP);
        code
    }

    /// A site that takes the place of a barrier's `xor target, source`, of which `address` is one.
    /// It leaves other flags than the `xor` would, which the shift that follows does not read.
    pub fn instead_of_xor(&self, target: u8, source: Operand, address: Operand) -> Vec<u8> {
        let is_free = |&number: &u8| number != target && source != Operand::Register(number);
        let spare = (0..3).find(is_free).expect("two operands leave one of three");
        let mut code = Assembler::new(0);
        dynasm!(code; .arch x64; mov [BYTE rsp + SAVED_REGISTER], Rq(spare));
        self.read_card(&mut code, spare, address);
        match source {
            Operand::Register(source) => dynasm!(code; .arch x64; xor Rq(target), Rq(source)),
            Operand::Stack(offset) => dynasm!(code; .arch x64; xor Rq(target), [rsp + offset]),
        }
        dynasm!(code; .arch x64
            ; cmp Rq(target), DWORD self.region_size()
            ;; self.count(&mut code, spare)
            ; mov Rq(spare), [BYTE rsp + SAVED_REGISTER]
        );
        finish(code)
    }

    /// The site between a barrier's `cmp regions, 0` and its branch. The flags are then again those
    /// of a number that is zero or above zero, as `regions` was.
    pub fn before_branch(&self, address: u8) -> Vec<u8> {
        let spare = u8::from(address == 0);
        let mut code = Assembler::new(0);
        dynasm!(code; .arch x64
            ; mov [BYTE rsp + SAVED_REGISTER], Rq(spare)
            ; setne BYTE [BYTE rsp + SAVED_FLAG]
            ;; self.read_card(&mut code, spare, Operand::Register(address))
            ; cmp BYTE [BYTE rsp + SAVED_FLAG], 1
            ;; self.count(&mut code, spare)
            ; cmp BYTE [BYTE rsp + SAVED_FLAG], 0
            ; mov Rq(spare), [BYTE rsp + SAVED_REGISTER]
        );
        finish(code)
    }

    /// The site ahead of a bulk barrier on `count` elements. It changes the flags.
    pub fn before_bulk(&self, count: u8) -> Vec<u8> {
        let mut code = Assembler::new(0);
        dynasm!(code; .arch x64
            ; push Rq(count)
            ; mov Rq(count), QWORD counters::bulk_store()
            ; call Rq(count)
            ; pop Rq(count)
        );
        finish(code)
    }

    fn region_size(&self) -> i32 {
        1 << self.geometry.region_shift
    }

    /// Adding the table's base before the shift takes one register, where after it would take two.
    /// Where cards say nothing of use, each reads as 0.
    fn read_card(&self, code: &mut Assembler, into: u8, address: Operand) {
        let Some(Cards { card_base, card_shift, .. }) = self.geometry.cards else {
            return dynasm!(code; .arch x64; xor Rd(into), Rd(into));
        };
        dynasm!(code; .arch x64; mov Rq(into), QWORD (card_base << card_shift) as i64);
        match address {
            Operand::Register(address) => dynasm!(code; .arch x64; add Rq(into), Rq(address)),
            Operand::Stack(offset) => dynasm!(code; .arch x64; add Rq(into), [rsp + offset]),
        }
        dynasm!(code; .arch x64; shr Rq(into), card_shift as i8; movzx Rd(into), BYTE [Rq(into)]);
    }

    /// With the card in `card`, and the carry flag set for a store within a region.
    fn count(&self, code: &mut Assembler, card: u8) {
        dynasm!(code; .arch x64
            ; adc Rd(card), Rd(card)
            // That adds the slot, and borrows unless the thread has none.
            ; fs sub Rq(card), [self.word]
            ; jc BYTE >counted
            ; push Rq(card)
            ; mov Rq(card), QWORD counters::first_store()
            ; call Rq(card)
            ; pop Rq(card)
            ; counted:
        );
        // add qword [card * 8], 1; which the assembler would make three bytes longer.
        code.extend([0x48 | (card >> 3) << 1, 0x83, 0x04, 0xc5 | (card & 7) << 3, 0, 0, 0, 0, 1]);
    }
}

fn finish(code: Assembler) -> Vec<u8> {
    code.finalize().expect("every label is defined")
}

#[cfg(test)]
mod tests;
