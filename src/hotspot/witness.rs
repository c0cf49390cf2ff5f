//! Checks a private offset against the machine code of a function that is known to use it.

use iced_x86::{Decoder, DecoderOptions, Register};

use super::{Error, Vm};

impl Vm {
    /// Whether some instruction of `function` reaches `offset` bytes into an object.
    pub fn uses_offset(&self, function: &str, offset: usize) -> Result<bool, Error> {
        let symbol = self.image.find(function)?;
        if !symbol.is_function() {
            return Ok(false);
        }
        // SAFETY: a function of the loaded library is readable for its whole size, for good.
        let code = unsafe { std::slice::from_raw_parts(symbol.address as *const u8, symbol.size) };
        Ok(uses_offset(code, offset))
    }
}

fn uses_offset(code: &[u8], offset: usize) -> bool {
    const NOT_OBJECTS: [Register; 4] =
        [Register::None, Register::RIP, Register::RSP, Register::RBP];
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().any(|instruction| {
        !NOT_OBJECTS.contains(&instruction.memory_base())
            && instruction.memory_displacement64() == offset as u64
    })
}

#[cfg(test)]
mod tests {
    use super::uses_offset;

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
