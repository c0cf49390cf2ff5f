//! Writes the records of a heap dump.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::graph::hprof::format::{MAGIC, Type, record};

pub const ID_SIZE: u64 = 8;
pub const MAX_RECORD: u64 = u32::MAX as u64;
/// The serial number of an empty stack trace, which stands for where each object was allocated.
pub const NO_TRACE: u32 = 1;
/// The bytes of an object's record before its fields or elements, at most.
pub const OBJECT_HEAD: u64 = 25;
const SEGMENT_BYTES: usize = 1 << 20;

pub struct Output<'a> {
    out: &'a mut dyn Write,
    /// What follows the header of a record.
    body: Vec<u8>,
    /// Whether the header is written already, so that `body` may be written in parts.
    is_streaming: bool,
    symbols: FxHashMap<String, u64>,
}

impl<'a> Output<'a> {
    pub fn new(out: &'a mut dyn Write, time_ms: u64) -> io::Result<Self> {
        let id_size = (ID_SIZE as u32).to_be_bytes();
        out.write_all(&[&MAGIC[..], b"2\0", &id_size, &time_ms.to_be_bytes()].concat())?;
        Ok(Self { out, body: Vec::new(), is_streaming: false, symbols: FxHashMap::default() })
    }

    /// Writes a symbol unless it is known. All must come before other records.
    pub fn define(&mut self, text: &str) -> io::Result<()> {
        if self.symbols.contains_key(text) {
            return Ok(());
        }
        let id = self.symbols.len() as u64 + 1;
        self.symbols.insert(text.into(), id);
        self.id(id).bytes(&simd_cesu8::mutf8::encode(text)).record(record::SYMBOL)
    }

    pub fn symbol(&mut self, text: &str) -> &mut Self {
        self.id(self.symbols.get(text).copied().unwrap_or(0))
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.body.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn id(&mut self, id: u64) -> &mut Self {
        self.bytes(&id.to_be_bytes())
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn zeros(&mut self, mut len: u64) -> io::Result<()> {
        loop {
            let part = len.min(SEGMENT_BYTES as u64);
            self.body.resize(self.body.len() + part as usize, 0);
            if self.is_streaming && self.body.len() >= SEGMENT_BYTES {
                self.flush()?;
            }
            len -= part;
            if len == 0 {
                return Ok(());
            }
        }
    }

    /// Makes a record of what was added since the last.
    pub fn record(&mut self, tag: u8) -> io::Result<()> {
        self.header(tag, self.body.len() as u64)?;
        self.flush()
    }

    /// Starts a part of the heap. If it may be large, `len` is its exact size, with the tag.
    #[inline]
    pub fn start(&mut self, tag: u8, len: u64) -> io::Result<()> {
        if self.is_streaming || self.body.len() as u64 + len > SEGMENT_BYTES as u64 {
            self.end_segment()?;
        }
        if len > SEGMENT_BYTES as u64 {
            self.header(record::SEGMENT, len)?;
            self.is_streaming = true;
        }
        self.body.push(tag);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_segment()?;
        self.record(record::END)
    }

    fn end_segment(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.is_streaming) || self.body.is_empty() {
            true => self.flush(),
            false => self.record(record::SEGMENT),
        }
    }

    fn header(&mut self, tag: u8, len: u64) -> io::Result<()> {
        let [a, b, c, d] = (len as u32).to_be_bytes();
        self.out.write_all(&[tag, 0, 0, 0, 0, a, b, c, d])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.body)?;
        self.body.clear();
        Ok(())
    }
}

/// An array must fit in a record, so the JVM too shortens a longer one.
pub fn dumped_length(length: u32, of: Type) -> u64 {
    let most = (MAX_RECORD - OBJECT_HEAD) / of.size(ID_SIZE as usize) as u64;
    most.min(length.min(i32::MAX as u32).into())
}
