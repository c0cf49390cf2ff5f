//! Learns or checks a private offset from the machine code of a function that is known to use it.

use super::vm::Vm;
use crate::arch::{field_set_by, uses_offset};
use crate::hotspot::error::Error;

impl Vm {
    /// Whether some instruction of `function` reaches `offset` bytes into an object.
    pub fn uses_offset(&self, function: &str, offset: usize) -> Result<bool, Error> {
        Ok(uses_offset(self.code(function)?, offset))
    }

    /// The offset of the one `bool` field that `function` sets, if it sets just one.
    pub fn field_set_by(&self, function: &str) -> Result<Option<usize>, Error> {
        Ok(field_set_by(self.code(function)?))
    }

    fn code(&self, function: &str) -> Result<&[u8], Error> {
        let symbol = self.image.find(function)?;
        let size = if symbol.is_function() { symbol.size } else { 0 };
        // SAFETY: a function of the loaded library is readable for its whole size, for good.
        Ok(unsafe { std::slice::from_raw_parts(symbol.address as *const u8, size) })
    }
}
