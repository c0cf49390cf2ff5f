//! The code that counts one store, and the call sites that reach it.
//!
//! There is a thunk for each pair of registers that may hold the address and the value, so that a
//! site passes nothing and stays short. A thunk keeps every register, and its usual path takes no
//! branch. The thunks are never freed.

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::counters::{self, Bins, Card, MULTIPLIER, SLOT_BITS, Slot, TABLE, Table};
use super::shape::{Geometry, Operand, Store};
use crate::patch::{self, Code};

/// The length of a site whose operands are both registers.
pub const SITE_LENGTH: usize = 14;

/// Whether the code after a site reads the condition flags.
#[derive(Clone, Copy, PartialEq)]
pub enum Flags {
    Dead,
    Live,
}

type Assembler = VecAssembler<X64Relocation>;

pub struct Thunks {
    /// By flags, the address's register and the value's.
    entries: Box<[[[usize; 16]; 16]; 2]>,
}

impl Thunks {
    pub fn new(geometry: &Geometry) -> Result<Self, patch::Error> {
        let mut code = Assembler::new(0);
        shared_part(&mut code, geometry);
        let mut entries = Box::new([[[0; 16]; 16]; 2]);
        let registers = || (0..16).filter(|&number| Operand::register(number).is_some());
        for flags in [Flags::Dead, Flags::Live] {
            for (address, value) in registers().flat_map(|a| registers().map(move |v| (a, v))) {
                dynasm!(code; .arch x64; .align 64);
                entries[flags as usize][address][value] = code.offset().0;
                thunk(&mut code, geometry, flags, address as u8, value as u8);
            }
        }
        let code = Code::new(&code.finalize().expect("every label is defined"))?;
        entries.iter_mut().flatten().flatten().for_each(|entry| *entry += code.address());
        Ok(Self { entries })
    }

    /// Code that counts `store`. It holds no relative address, since the VM will move it.
    pub fn site(&self, store: Store, flags: Flags) -> Vec<u8> {
        let (mut load, mut restore) = (Vec::new(), Vec::new());
        let mut operands = [store.address, store.value];
        let [address, value] = [0, 1].map(|index| match operands[index] {
            Operand::Register(number) => number,
            Operand::Stack(offset) => {
                let spare = u8::from(operands[1 - index] == Operand::Register(0));
                operands[index] = Operand::Register(spare);
                // push spare; mov spare, [rsp + …]; and afterwards pop spare
                load.extend([0x50 | spare, 0x48, 0x8b, 0x84 | (spare << 3), 0x24]);
                load.extend((offset + 8 * (restore.len() as i32 + 1)).to_le_bytes());
                restore.insert(0, 0x58 | spare);
                spare
            }
        });
        let entry = self.entries[flags as usize][usize::from(address)][usize::from(value)];
        let [scratch, _] = scratch(address, value);
        // push scratch; mov scratch, entry; call scratch; pop scratch
        let (start, end) =
            ([0x50 | scratch, 0x48, 0xb8 | scratch], [0xff, 0xd0 | scratch, 0x58 | scratch]);
        [&load[..], &start, &entry.to_le_bytes(), &end, &restore].concat()
    }
}

/// Two of the first four registers that hold no operand. The site saves the first.
fn scratch(address: u8, value: u8) -> [u8; 2] {
    let mut free = (0..4).filter(|&number| number != address && number != value);
    [(); 2].map(|()| free.next().expect("two operands leave two of four"))
}

/// The constants, and a routine that puts the thread's slot in the word above its return address.
fn shared_part(code: &mut Assembler, geometry: &Geometry) {
    let mut bins = [Card::Other; 256];
    bins[usize::from(geometry.young_card)] = Card::Young;
    bins[usize::from(geometry.dirty_card)] = Card::Dirty;
    let bins = Box::leak(Box::new(bins.map(|card| card as u8 * size_of::<Bins>() as u8)));
    dynasm!(code; .arch x64
        ; ->card_base: ; .u64 geometry.card_base as u64
        ; ->bins_of_card: ; .u64 bins.as_ptr() as u64
        ; ->region_mask: ; .u64 (1 << geometry.region_shift) - 1
        ; .align 64
        ; ->find_slot:
        ; push rax ; push rcx ; push rdx
        ; mov rax, QWORD counters::own_slot as *const () as i64
        ; call rax
        ; mov [rsp + 32], rax
        ; pop rdx ; pop rcx ; pop rax
        ; ret
    );
}

fn thunk(code: &mut Assembler, geometry: &Geometry, flags: Flags, address: u8, value: u8) {
    let [temp, slot] = scratch(address, value);
    let slots = offset_of!(Table, slots) as i32;
    let within = (offset_of!(Slot, bins) + offset_of!(Bins, within_region)) as i32;
    // Moves `slot` on to the bins for the card, and sets `temp` to -1 if the regions differ, else 0.
    let classify = |code: &mut Assembler| {
        dynasm!(code; .arch x64
            ; mov Rq(temp), Rq(address)
            ; shr Rq(temp), geometry.card_shift as i8
            ; add Rq(temp), [->card_base]
            ; movzx Rd(temp), BYTE [Rq(temp)]
            ; add Rq(temp), [->bins_of_card]
            ; movzx Rd(temp), BYTE [Rq(temp)]
            ; add Rq(slot), Rq(temp)
            ; mov Rq(temp), Rq(address)
            ; xor Rq(temp), Rq(value)
            ; cmp [->region_mask], Rq(temp)
            ; sbb Rq(temp), Rq(temp)
        );
    };

    dynasm!(code; .arch x64; push Rq(slot));
    if flags == Flags::Live {
        // Many times quicker than `pushf` and `popf`.
        dynasm!(code; .arch x64; mov Rq(temp), rax; lahf; seto al; push rax; mov rax, Rq(temp));
    }
    dynasm!(code; .arch x64
        ; mov Rq(slot), QWORD TABLE.slots.as_ptr() as i64
        ; cmp BYTE [Rq(slot) + offset_of!(Table, counting) as i32 - slots], 0
        ; je BYTE >done
        ; fs imul Rd(temp), [0], MULTIPLIER
        ; shr Rd(temp), 32 - SLOT_BITS as i8
        ; shl Rd(temp), size_of::<Slot>().ilog2() as i8
        ; add Rq(slot), Rq(temp)
        ; fs mov Rq(temp), [0]
        ; cmp [Rq(slot)], Rq(temp)
        ; jne BYTE >not_first_slot
        ; owned:
        ;; classify(code)
        ; inc QWORD [Rq(slot) + Rq(temp) * 8 + within]
        ; done:
    );
    if flags == Flags::Live {
        dynasm!(code; .arch x64; mov Rq(temp), rax; pop rax; add al, 127; sahf; mov rax, Rq(temp));
    }
    dynasm!(code; .arch x64
        ; pop Rq(slot)
        ; ret

        ; not_first_slot:
        ; push rax
        ; call ->find_slot
        ; pop Rq(slot)
        ; test Rq(slot), Rq(slot)
        ; jnz <owned
        ; mov Rq(slot), QWORD &raw const TABLE.shared as i64
        ;; classify(code)
        ; lock inc QWORD [Rq(slot) + Rq(temp) * 8 + within]
        ; jmp <done
    );
}

#[cfg(test)]
mod tests;
