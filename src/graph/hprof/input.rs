//! Buffered reading of a dump's numbers.

use std::io::{ErrorKind, Read};

use super::error::Error;
use super::format::Type;

/// The most that can be taken at once.
pub const CAPACITY: usize = 1 << 20;

/// The end of the source is [`Error::CutShort`].
pub struct Input<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    at: usize,
    end: usize,
    /// The offset in the dump of the start of `buffer`.
    start: u64,
    /// Bytes in an id: 4 or 8.
    pub id_size: usize,
    /// What makes an id look like an address, in a dump that only numbers its objects.
    pub id_shift: u32,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        let buffer = vec![0; CAPACITY];
        Self { source, buffer, at: 0, end: 0, start: 0, id_size: 8, id_shift: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.start + self.at as u64
    }

    pub fn damaged(&self, why: &'static str) -> Error {
        Error::Damaged(self.offset(), why)
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&[u8], Error> {
        if self.end - self.at < len {
            self.fill(len)?;
        }
        self.at += len;
        Ok(&self.buffer[self.at - len..self.at])
    }

    #[inline(always)]
    pub fn skip(&mut self, mut len: u64) -> Result<(), Error> {
        while len > (self.end - self.at) as u64 {
            len -= (self.end - self.at) as u64;
            self.at = self.end;
            self.fill(1)?;
        }
        self.at += len as usize;
        Ok(())
    }

    pub fn peek(&mut self) -> Result<u8, Error> {
        let byte = self.u8()?;
        self.at -= 1;
        Ok(byte)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8, Error> {
        Ok(self.take(1)?[0])
    }

    /// A number of `size` bytes.
    #[inline(always)]
    pub fn number(&mut self, size: usize) -> Result<u64, Error> {
        self.take(size).map(number)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Result<u32, Error> {
        Ok(self.number(4)? as u32)
    }

    #[inline(always)]
    pub fn id(&mut self) -> Result<u64, Error> {
        Ok(self.number(self.id_size)? << self.id_shift)
    }

    /// The value of a field of that type.
    pub fn value(&mut self, of: Type) -> Result<u64, Error> {
        if of == Type::REFERENCE { self.id() } else { self.number(of.size(0)) }
    }

    #[cold]
    fn fill(&mut self, len: usize) -> Result<(), Error> {
        if len > CAPACITY {
            return Err(self.damaged("a record is too long"));
        }
        self.buffer.copy_within(self.at..self.end, 0);
        (self.start, self.end, self.at) = (self.offset(), self.end - self.at, 0);
        while self.end < len {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Err(Error::CutShort),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Err(Error::CutShort);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

#[inline(always)]
pub fn number(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => u64::from_be_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_be_bytes([a, b, c, d]).into(),
        _ => bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}
