//! Finds the fields that a function's instructions use.
//!
//! A store takes its value from a register, and a global variable is reached through one, as a field
//! is. So this keeps what the instructions just before have put in each register.

use super::instruction::{Access, FRAME_POINTER, Instruction, SP_OR_ZERO, decode, words};

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Unknown,
    Constant(u64),
    /// An address in the library or on the stack.
    NoObject,
}

/// Each instruction, with what the registers hold if it is reached from the one before.
fn follow(code: &[u8]) -> impl Iterator<Item = (Instruction, [Holds; 32])> {
    let mut registers = [Holds::Unknown; 32];
    words(0, code).map(move |(at, word)| {
        (registers[FRAME_POINTER], registers[SP_OR_ZERO]) = (Holds::NoObject, Holds::NoObject);
        let (it, before) = (decode(at, word), registers);
        match it {
            Instruction::Constant { to, value } => registers[to] = Holds::Constant(value),
            Instruction::Address { to, .. } => registers[to] = Holds::NoObject,
            Instruction::Add { to, from, .. } if before[from] == Holds::NoObject => {
                registers[to] = Holds::NoObject;
            }
            Instruction::Access(Access { is_store: true, .. })
            | Instruction::BranchIf { .. }
            | Instruction::Hint(_) => {}
            Instruction::Access(it) => {
                it.registers.into_iter().flatten().for_each(|to| registers[to] = Holds::Unknown);
            }
            // A function keeps the others.
            Instruction::Branch { is_call: true, .. } | Instruction::Indirect { is_call: true } => {
                registers[..19].fill(Holds::Unknown);
            }
            Instruction::Branch { .. } | Instruction::Indirect { .. } => {
                registers = [Holds::Unknown; 32];
            }
            // Whatever else writes a register names it in these bits.
            _ => registers[word as usize & 31] = Holds::Unknown,
        }
        (it, before)
    })
}

/// The offset of the one byte that `code` sets to 1, if there is just one.
pub fn field_set_by(code: &[u8]) -> Option<usize> {
    let mut offsets = follow(code).filter_map(|(it, registers)| match it {
        Instruction::Access(it @ Access { is_store: true, bytes: 1, .. })
            if registers[it.registers[0]?] == Holds::Constant(1)
                && registers[it.base] == Holds::Unknown =>
        {
            usize::try_from(it.offset).ok()
        }
        _ => None,
    });
    let first = offsets.next()?;
    offsets.all(|other| other == first).then_some(first)
}

/// Whether some instruction of `code` reaches `offset` bytes into an object.
pub fn uses_offset(code: &[u8], offset: usize) -> bool {
    let offset = offset as i64;
    follow(code).any(|(it, registers)| match it {
        Instruction::Access(it) if registers[it.base] == Holds::Unknown => {
            it.offset == offset || it.is_pair && it.offset + it.bytes as i64 == offset
        }
        Instruction::Add { from, amount, mask: u64::MAX, sets_flags: false, .. } => {
            registers[from] == Holds::Unknown && amount == offset
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use dynasmrt::aarch64::Aarch64Relocation;
    use dynasmrt::{DynasmApi, VecAssembler, dynasm};

    use super::{field_set_by, uses_offset};

    macro_rules! code {
        ($($text:tt)*) => {{
            let mut code = VecAssembler::<Aarch64Relocation>::new(0);
            dynasm!(code; .arch aarch64; $($text)*);
            code.finalize().unwrap()
        }};
    }

    #[test]
    fn a_function_names_a_field_only_if_it_sets_no_other() {
        let code = code!(movz w1, 1; strb w1, [x2, 0x3d3]; strb wzr, [x2, 8]; strb w1, [sp, 9]
            ; adrp x3, 0; strb w1, [x3, 10]; ldr w1, [x2]; strb w1, [x2, 11]);
        assert_eq!(field_set_by(&code), Some(0x3d3));
        assert_eq!(field_set_by(&[code, code!(movz w4, 1; strb w4, [x2, 8])].concat()), None);
    }

    #[test]
    fn only_fields_count() {
        let code = code!(ldr x1, [x0, 0x58]; ldp x1, x2, [x0, 0x70]; add x1, x0, 0x80
            ; ldr x1, [sp, 0x60]; movz w0, 0x68; adrp x3, 0; ldr x3, [x3, 0x88]; cmp x1, 0x90; ret);
        let used = (0x58..=0x90).step_by(8).filter(|&offset| uses_offset(&code, offset));
        assert_eq!(Vec::from_iter(used), [0x58, 0x70, 0x78, 0x80]);
    }
}
