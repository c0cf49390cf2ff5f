//! Reads the barriers that the VM has just generated, to learn what they test.
//!
//! ```text
//! mov tmp, address;  xor tmp, value;  shr tmp, REGION_SHIFT;  je done
//! cmp value, 0;  je done
//! mov tmp, address;  shr tmp, CARD_SHIFT;  mov tmp2, CARD_BASE;  add tmp, tmp2
//! cmp byte [tmp], YOUNG;  je done
//! fence;  cmp byte [tmp], DIRTY;  je done
//! ```
//!
//! From JDK 26 (JEP 522) it is the same up to the card's shift. It then adds the base of whichever card
//! table the thread has been given, and no card says that its region is young.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

/// Where generated code holds a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// In the general register of this hardware number.
    Register(u8),
    /// At this offset from `rsp`.
    Stack(i32),
}

impl Operand {
    /// A general register that a site can read: neither `rsp`, nor one that only APX has.
    pub fn register(number: usize) -> Option<Self> {
        (number < 16 && number != 4).then_some(Self::Register(number as u8))
    }

    pub fn number(self) -> Option<u8> {
        if let Self::Register(number) = self { Some(number) } else { None }
    }
}

/// The registers of a post-write barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub address: u8,
    pub value: u8,
    /// Neither of those, and the first that the barrier overwrites.
    pub spare: u8,
}

/// How G1 finds and reads the region and card of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub region_shift: u32,
    /// Up to JDK 25.
    pub cards: Option<Cards>,
}

/// The one card table, in which young regions have a value of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cards {
    pub card_shift: u32,
    pub card_base: usize,
    pub young_card: u8,
    pub dirty_card: u8,
}

/// The constants of a whole barrier.
pub fn geometry(barrier: &[u8]) -> Option<Geometry> {
    let mut instructions = decode(barrier);
    let mut next = |codes: &[Code]| instructions.find(|it| codes.contains(&it.code()));
    let region_shift = next(&[Code::Shr_rm64_imm8])?.immediate(1) as u32;
    let card_shift = next(&[Code::Shr_rm64_imm8])?.immediate(1) as u32;
    (card_shift < region_shift && region_shift < 31).then_some(())?;
    let base = next(&[
        Code::Mov_r64_imm64,
        Code::Mov_rm64_imm32,
        Code::Mov_r32_imm32,
        Code::Add_r64_rm64,
    ])?;
    if base.code() == Code::Add_r64_rm64 {
        let is_in_thread = base.memory_base() == Register::R15;
        return is_in_thread.then_some(Geometry { region_shift, cards: None });
    }
    let cards = Cards {
        card_shift,
        card_base: base.immediate(1) as usize,
        young_card: next(&[Code::Cmp_rm8_imm8])?.immediate(1) as u8,
        dirty_card: next(&[Code::Cmp_rm8_imm8])?.immediate(1) as u8,
    };
    (cards.young_card != cards.dirty_card).then_some(Geometry { region_shift, cards: Some(cards) })
}

/// The registers of a barrier, from its first two instructions.
pub fn start(barrier: &[u8]) -> Option<Start> {
    let mut instructions = decode(barrier);
    let mut next = |mnemonic| {
        let [target, source] = operands(instructions.next()?, mnemonic)?;
        target.number().zip(source.number())
    };
    let ((spare, address), (target, value)) = (next(Mnemonic::Mov)?, next(Mnemonic::Xor)?);
    (spare == target && spare != value && spare != address).then_some(Start {
        address,
        value,
        spare,
    })
}

/// The operands of `code`, if it is one 64-bit `xor` and nothing else.
pub fn xor(code: &[u8]) -> Option<[Operand; 2]> {
    operands(decode(code).next().filter(|it| it.len() == code.len())?, Mnemonic::Xor)
}

fn decode(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().take_while(|it| !it.is_invalid())
}

fn operands(instruction: Instruction, mnemonic: Mnemonic) -> Option<[Operand; 2]> {
    let operand = |index| match instruction.op_kind(index) {
        OpKind::Register if instruction.op_register(index).is_gpr64() => {
            Operand::register(instruction.op_register(index).number())
        }
        OpKind::Memory
            if instruction.memory_base() == Register::RSP
                && instruction.memory_index() == Register::None =>
        {
            let offset = u16::try_from(instruction.memory_displacement64()).ok()?;
            Some(Operand::Stack(offset.into()))
        }
        _ => None,
    };
    (instruction.mnemonic() == mnemonic).then_some([operand(0)?, operand(1)?])
}

#[cfg(test)]
mod tests {
    use dynasmrt::x64::X64Relocation;
    use dynasmrt::{DynasmApi, VecAssembler, dynasm};

    use super::Operand::{Register, Stack};
    use super::*;

    macro_rules! code {
        ($($text:tt)*) => {{
            let mut code = VecAssembler::<X64Relocation>::new(0);
            dynasm!(code; .arch x64; $($text)*);
            code.finalize().unwrap()
        }};
    }

    #[test]
    fn a_barrier_gives_its_operands_and_constants() {
        let barrier = code!(mov r8, rdx; xor r8, rbx; shr r8, 22; cmp rbx, 0
            ; mov r8, rdx; shr r8, 9; mov rbx, QWORD 0x7f00_0000_1000; add r8, rbx
            ; cmp BYTE [r8], 2; lock add DWORD [rsp - 64], 0; cmp BYTE [r8], 0);
        assert_eq!(start(&barrier), Some(Start { address: 2, value: 3, spare: 8 }));
        let cards =
            Cards { card_shift: 9, card_base: 0x7f00_0000_1000, young_card: 2, dirty_card: 0 };
        assert_eq!(geometry(&barrier), Some(Geometry { region_shift: 22, cards: Some(cards) }));
        assert!((0..barrier.len()).all(|length| geometry(&barrier[..length]).is_none()));
    }

    #[test]
    fn a_barrier_with_the_threads_card_table_has_no_cards_to_read() {
        let thread_local_table = code!(mov r8, rdx; xor r8, rbx; shr r8, 22; mov r8, rdx; shr r8, 9
            ; add r8, [r15 + 64]; cmp BYTE [r8], -1; mov BYTE [r8], 0);
        assert_eq!(geometry(&thread_local_table), Some(Geometry { region_shift: 22, cards: None }));
    }

    #[test]
    fn other_barriers_are_not_taken_for_it() {
        assert_eq!(geometry(&code!(shr r8, 22; shr r8, 9; add r8, [rbx + 64])), None);
        assert_eq!(start(&code!(mov r8, rdx; xor r9, rbx)), None);
        assert_eq!(start(&code!(mov r8, rdx; xor r8d, ebx)), None);
    }

    #[test]
    fn an_xor_may_read_the_stack_but_not_the_heap() {
        assert_eq!(xor(&code!(xor r10, [rsp + 0x90])), Some([Register(10), Stack(0x90)]));
        assert_eq!(xor(&code!(xor r10, [rbx + 0x90])), None);
        assert_eq!(xor(&code!(xor r10, r11; nop)), None);
    }
}
