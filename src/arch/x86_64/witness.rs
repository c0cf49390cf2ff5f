//! Finds the fields that a function's instructions use.

use iced_x86::{Code, Decoder, DecoderOptions, Register};

/// The offset of the one byte that `code` sets to 1, if there is just one.
pub fn field_set_by(code: &[u8]) -> Option<usize> {
    let stores = Decoder::new(64, code, DecoderOptions::NONE).into_iter().filter(|instruction| {
        instruction.code() == Code::Mov_rm8_imm8
            && instruction.immediate8() == 1
            && ![Register::None, Register::RIP, Register::RSP].contains(&instruction.memory_base())
    });
    // A negative displacement is a local variable's.
    let mut offsets = stores.filter_map(|it| u16::try_from(it.memory_displacement64()).ok());
    let first = offsets.next()?;
    offsets.all(|other| other == first).then_some(first.into())
}

/// Whether some instruction of `code` reaches `offset` bytes into an object.
pub fn uses_offset(code: &[u8], offset: usize) -> bool {
    const NOT_OBJECTS: [Register; 4] =
        [Register::None, Register::RIP, Register::RSP, Register::RBP];
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().any(|instruction| {
        !NOT_OBJECTS.contains(&instruction.memory_base())
            && instruction.memory_displacement64() == offset as u64
    })
}

#[cfg(test)]
mod tests {
    use super::{field_set_by, uses_offset};

    #[test]
    fn a_function_names_a_field_only_if_it_sets_no_other() {
        // mov byte [rax+0x3d3], 1; mov byte [rax+8], 0; mov byte [rbp-9], 1
        let code = b"\xc6\x80\xd3\x03\x00\x00\x01\xc6\x40\x08\x00\xc6\x45\xf7\x01";
        assert_eq!(field_set_by(code), Some(0x3d3));
        // mov byte [rax+8], 1
        assert_eq!(field_set_by(&[code, &b"\xc6\x40\x08\x01"[..]].concat()), None);
    }

    #[test]
    fn only_fields_count() {
        // cmp qword [rdi+0x58], 0; mov rax, [rsp+0x60]; mov eax, 0x68; ret
        let code = b"\x48\x83\x7f\x58\x00\x48\x8b\x44\x24\x60\xb8\x68\x00\x00\x00\xc3";
        assert_eq!(
            [0x58, 0x60, 0x68].map(|offset| uses_offset(code, offset)),
            [true, false, false]
        );
    }
}
