//! Unsigned LEB128 numbers, of which the large records are made.

use super::error::Error;

#[inline(always)]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `bytes` after their length.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The unread rest of a record.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64, Error> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Error::Malformed)
    }

    /// A number stored as its distance from `base`.
    #[inline]
    pub fn after(&mut self, base: u64) -> Result<u64, Error> {
        match base.checked_add(self.number()?) {
            Some(value) => Ok(value),
            None => Err(Error::Malformed),
        }
    }

    /// An index into a list of `len` items.
    pub fn index(&mut self, len: usize) -> Result<u32, Error> {
        let index = self.number()?;
        if index < len as u64 { Ok(index as u32) } else { Err(Error::Malformed) }
    }

    /// Bytes after their length.
    pub fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let len = self.number()? as usize;
        self.0.split_off(..len).ok_or(Error::Malformed)
    }
}
