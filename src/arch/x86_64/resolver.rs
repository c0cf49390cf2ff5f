//! Works out what a resolver would store in its slot, without running it.
//!
//! A resolver tests global flags, picks a function and stores it. This follows those instructions
//! with only the values that are certain, and gives up at anything else: at a call, at a store
//! outside the stack, or at a branch that depends on an argument. So an ordinary function is never
//! taken for a resolver, and no address is read that the code itself would not read.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

const MAX_STEPS: usize = 64;
const PAGE: usize = 4096;

/// Builds the decoder's tables, so that [`resolve`] allocates nothing.
pub fn prepare_decoder() {
    let _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
}

/// What the code at `function` would store at `slot` if it were called now.
///
/// # Safety
/// `function` must be the entry of a function that could be called now.
pub unsafe fn resolve(function: usize, slot: usize) -> Option<usize> {
    let mut machine = Machine { registers: [None; 16], equal: None };
    let mut at = function as u64;
    for _ in 0..MAX_STEPS {
        // SAFETY: a call of the function would reach this instruction.
        let it = unsafe { decode(at as usize) }?;
        at = it.next_ip();
        // SAFETY: a call of the function would read this operand.
        let operand = |index| unsafe { machine.operand(&it, index) };
        match it.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Push => {}
            Mnemonic::Mov if it.op0_kind() == OpKind::Memory => {
                if machine.address(&it) == Some(slot as u64) && it.memory_size().size() == 8 {
                    return operand(1).map(|value| value as usize);
                }
                if !matches!(it.memory_base(), Register::RSP | Register::RBP) {
                    return None;
                }
            }
            Mnemonic::Mov | Mnemonic::Movzx => machine.set(&it, operand(1))?,
            Mnemonic::Lea => machine.set(&it, machine.address(&it))?,
            Mnemonic::Pop | Mnemonic::Movsxd => machine.set(&it, None)?,
            Mnemonic::Add | Mnemonic::Sub | Mnemonic::Xor | Mnemonic::And => {
                machine.set(&it, None)?;
                machine.equal = None;
            }
            Mnemonic::Cmp => machine.equal = operand(0).zip(operand(1)).map(|(a, b)| a == b),
            Mnemonic::Test => machine.equal = operand(0).zip(operand(1)).map(|(a, b)| a & b == 0),
            Mnemonic::Cmove | Mnemonic::Cmovne => {
                let moves = machine.equal? == (it.mnemonic() == Mnemonic::Cmove);
                machine.set(&it, operand(u32::from(moves)))?;
            }
            Mnemonic::Je | Mnemonic::Jne => {
                if machine.equal? == (it.mnemonic() == Mnemonic::Je) {
                    at = it.near_branch_target();
                }
            }
            Mnemonic::Jmp if it.op0_kind() == OpKind::NearBranch64 => at = it.near_branch_target(),
            _ => return None,
        }
    }
    None
}

/// # Safety
/// An instruction must start at `address`.
unsafe fn decode(address: usize) -> Option<Instruction> {
    const LONGEST: usize = 15;
    // The next page is read only if the instruction runs on into it.
    [LONGEST.min(PAGE - address % PAGE), LONGEST].into_iter().find_map(|len| {
        // SAFETY: the bytes are in a page that holds part of the instruction.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, len) };
        let it = Decoder::with_ip(64, bytes, address as u64, DecoderOptions::NONE).decode();
        (!it.is_invalid()).then_some(it)
    })
}

/// The general registers and the zero flag, where they are known.
struct Machine {
    registers: [Option<u64>; 16],
    equal: Option<bool>,
}

fn truncate(value: u64, bytes: usize) -> u64 {
    if bytes >= 8 { value } else { value & ((1 << (8 * bytes)) - 1) }
}

impl Machine {
    fn get(&self, register: Register) -> Option<u64> {
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        if !register.is_gpr() || is_high_byte {
            return None;
        }
        Some(truncate(self.registers[register.full_register().number()]?, register.size()))
    }

    /// Writes the first operand; `None` if that is not a general register.
    fn set(&mut self, it: &Instruction, value: Option<u64>) -> Option<()> {
        let register = Some(it.op0_register()).filter(|register| register.is_gpr())?;
        let value = value.filter(|_| register.size() >= 4).map(|it| truncate(it, register.size()));
        self.registers[register.full_register().number()] = value;
        Some(())
    }

    fn address(&self, it: &Instruction) -> Option<u64> {
        if it.memory_index() != Register::None || it.has_segment_prefix() {
            return None;
        }
        match it.memory_base() {
            Register::RIP | Register::None => Some(it.memory_displacement64()),
            base => Some(self.get(base)?.wrapping_add(it.memory_displacement64())),
        }
    }

    /// # Safety
    /// If the operand is in memory at a known address, that must be readable.
    unsafe fn operand(&self, it: &Instruction, index: u32) -> Option<u64> {
        match it.op_kind(index) {
            OpKind::Register => self.get(it.op_register(index)),
            OpKind::Memory => {
                let (address, mut bytes) = (self.address(it)? as *const u8, [0; 8]);
                for (offset, byte) in bytes.iter_mut().enumerate().take(it.memory_size().size()) {
                    // SAFETY: the caller says that the operand is readable.
                    *byte = unsafe { address.add(offset).read_volatile() };
                }
                Some(u64::from_le_bytes(bytes))
            }
            _ => {
                let width = match it.op0_kind() {
                    OpKind::Register => it.op0_register().size(),
                    _ => it.memory_size().size(),
                };
                Some(truncate(it.try_immediate(index).ok()?, width))
            }
        }
    }
}
