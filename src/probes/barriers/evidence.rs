//! What a function of the VM shows of private offsets: the fields that its machine code reads.

use std::collections::HashMap;

use iced_x86::Register::{self, R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess, OpKind,
};

/// A pointer's origin: an argument's number, and the offset of each field followed from there.
type Path = (usize, Vec<usize>);

/// What a function does on its way from its entry to its first jump or return.
pub struct Evidence {
    loads: Vec<Path>,
    constants: Vec<u64>,
}

impl Evidence {
    pub fn new(function: &[u8]) -> Self {
        let arguments = [RDI, RSI, RDX, RCX, R8, R9].into_iter().zip(0..);
        let mut known: HashMap<Register, Path> =
            arguments.map(|(register, number)| (register, (number, Vec::new()))).collect();
        let mut evidence = Self { loads: Vec::new(), constants: Vec::new() };
        let mut factory = InstructionInfoFactory::new();

        for instruction in Decoder::new(64, function, DecoderOptions::NONE) {
            evidence.constants.extend(instruction.try_immediate(1));
            let result = match (instruction.code(), instruction.op1_kind()) {
                (Code::Mov_r64_rm64 | Code::Mov_rm64_r64, OpKind::Register)
                    if instruction.op0_kind() == OpKind::Register =>
                {
                    known.get(&instruction.op1_register()).cloned()
                }
                (Code::Mov_r64_rm64, _) if instruction.memory_index() == Register::None => {
                    known.get(&instruction.memory_base()).cloned().map(|mut path| {
                        path.1.push(instruction.memory_displacement64() as usize);
                        evidence.loads.push(path.clone());
                        path
                    })
                }
                _ => None,
            };
            for used in factory.info(&instruction).used_registers() {
                if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                    known.remove(&used.register().full_register());
                }
            }
            known.extend(result.map(|path| (instruction.op0_register(), path)));
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::ConditionalBranch => {}
                FlowControl::Call | FlowControl::IndirectCall => {
                    known.retain(|it, _| ![RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11].contains(it));
                }
                _ => break,
            }
        }
        evidence
    }

    /// The offsets of the pointer fields that it reads, in the order of first reading, from the
    /// object that `through` leads to from `argument`.
    pub fn fields(&self, argument: usize, through: &[usize]) -> Vec<usize> {
        let mut fields = Vec::new();
        for (_, path) in self.loads.iter().filter(|(number, _)| *number == argument) {
            if let Some(&[field]) = path.strip_prefix(through)
                && !fields.contains(&field)
            {
                fields.push(field);
            }
        }
        fields
    }

    /// Whether it uses these constants, one right after the other.
    pub fn uses(&self, constants: &[u64]) -> bool {
        self.constants.windows(constants.len()).any(|window| window == constants)
    }
}

#[cfg(test)]
mod tests {
    use dynasmrt::x64::X64Relocation;
    use dynasmrt::{DynasmApi, VecAssembler, dynasm};

    use super::*;

    #[test]
    fn fields_are_followed_through_copies_but_not_through_calls_or_arithmetic() {
        let mut code = VecAssembler::<X64Relocation>::new(0);
        dynasm!(code; .arch x64
            ; mov rbx, rdi; mov rax, [rdi + 8]; mov rax, [rax + 16]
            ; add esi, 1; mov rcx, [rsi + 24]
            ; call rax; mov rcx, [rdi + 32]; mov rcx, [rbx + 40]; mov rdx, [rbx + 8]
            ; and ecx, 0x187; cmp rcx, 0x83
            ; ret; mov rcx, [rbx + 48]);
        let evidence = Evidence::new(&code.finalize().unwrap());
        assert_eq!(evidence.fields(0, &[]), [8, 40]);
        assert_eq!(evidence.fields(0, &[8]), [16]);
        assert!(evidence.fields(1, &[]).is_empty());
        assert!(evidence.uses(&[0x187, 0x83]) && !evidence.uses(&[0x83, 0x187]));
    }
}
