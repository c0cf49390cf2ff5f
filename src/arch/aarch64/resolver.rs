//! Works out what a resolver would store in its slot, without running it.
//!
//! A resolver tests global flags, picks a function and stores it. This follows those instructions
//! with only the values that are certain, and gives up at anything else: at a call, at a store
//! outside the stack, or at a branch that depends on an argument. So an ordinary function is never
//! taken for a resolver, and no address is read that the code itself would not read.

use super::instruction::{Access, Instruction, Register, SP_OR_ZERO, Test, decode};

const MAX_STEPS: usize = 64;

/// This decoder has no tables to build.
pub fn prepare_decoder() {}

/// What the code at `function` would store at `slot` if it were called now.
///
/// # Safety
/// `function` must be the entry of a function that could be called now.
pub unsafe fn resolve(function: usize, slot: usize) -> Option<usize> {
    let mut machine = Machine { registers: [None; 32], equal: None };
    let mut at = Some(function).filter(|it| it.is_multiple_of(4))?;
    for _ in 0..MAX_STEPS {
        // SAFETY: a call of the function would reach this instruction.
        let it = decode(at, unsafe { (at as *const u32).read_volatile() });
        at += 4;
        match it {
            Instruction::Hint(_) => {}
            Instruction::Address { to, address } => machine.set(to, Some(address as u64)),
            Instruction::Constant { to, value } => machine.set(to, Some(value)),
            Instruction::Copy { to, from, mask } => {
                machine.set(to, machine.get(from).map(|it| it & mask));
            }
            Instruction::Add { to, from, amount, mask, sets_flags } => {
                let sum = machine.registers[from].map(|it| it.wrapping_add_signed(amount) & mask);
                machine.compute(to, sum, sets_flags);
            }
            Instruction::And { to, from, bits, sets_flags } => {
                machine.compute(to, machine.get(from).map(|it| it & bits), sets_flags);
            }
            Instruction::Select { to, from: [yes, no], condition, mask } => {
                let from = if machine.passes(Test::Flags(condition))? { yes } else { no };
                machine.set(to, machine.get(from).map(|it| it & mask));
            }
            Instruction::Branch { target, is_call: false } => at = target,
            Instruction::BranchIf { test, target } => {
                if machine.passes(test)? {
                    at = target;
                }
            }
            Instruction::Access(it @ Access { is_store: true, .. }) => {
                if machine.address(it) == Some(slot) && it.bytes == 8 {
                    return machine.get(it.registers[0]?).map(|value| value as usize);
                }
                if it.base != SP_OR_ZERO {
                    return None;
                }
            }
            // SAFETY: a call of the function would do this load.
            Instruction::Access(it) => unsafe { machine.load(it) },
            _ => return None,
        }
    }
    None
}

/// The general registers and the zero flag, where they are known. The stack pointer never is.
struct Machine {
    registers: [Option<u64>; 32],
    equal: Option<bool>,
}

impl Machine {
    fn get(&self, register: Register) -> Option<u64> {
        if register == SP_OR_ZERO { Some(0) } else { self.registers[register] }
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        self.registers[register] = value.filter(|_| register != SP_OR_ZERO);
    }

    fn compute(&mut self, register: Register, value: Option<u64>, sets_flags: bool) {
        self.set(register, value);
        if sets_flags {
            self.equal = value.map(|it| it == 0);
        }
    }

    fn passes(&self, test: Test) -> Option<bool> {
        match test {
            Test::Flags(condition @ 0..=1) => Some(self.equal? == (condition == 0)),
            Test::Flags(_) => None,
            Test::Bits { of, bits, any } => Some((self.get(of)? & bits != 0) == any),
        }
    }

    fn address(&self, it: Access) -> Option<usize> {
        Some(self.registers[it.base]?.wrapping_add_signed(it.offset) as usize)
    }

    /// # Safety
    /// If the address is known, it must be readable.
    unsafe fn load(&mut self, it: Access) {
        // A prefetch, which may name any address, passes for a load that extends the sign.
        let address = self.address(it).filter(|_| !it.is_pair && !it.extends_sign);
        let value = address.filter(|_| it.registers[0].is_some()).map(|address| {
            // SAFETY: the caller's contract.
            let byte = |offset| unsafe { ((address + offset) as *const u8).read_volatile() };
            (0..it.bytes).rev().fold(0, |value, offset| value << 8 | u64::from(byte(offset)))
        });
        it.registers.into_iter().flatten().for_each(|register| self.set(register, value));
        if it.changes_base {
            self.set(it.base, None);
        }
    }
}
