//! The file header, and the checksummed frame around each record.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::limits;

pub const MAGIC: &[u8; 8] = b"HOOKSPOT";
pub const VERSION: u32 = 1;
/// Where the first frame starts.
pub const START: u64 = 12;

/// Starts each frame. UTF-8 has no byte 0xF5, so no name can pass for a frame.
const MARKER: &[u8; 4] = b"\xF5HKS";
/// Marker, checksum, length and tag.
pub const OVERHEAD: usize = 13;
const READ_AHEAD: usize = 256 << 10;

// The format's own tags. Those of probes are in `tag.rs`.
pub const ORIGIN: u8 = 1;
pub const NAMES: u8 = 2;
pub const SNAPSHOT: u8 = 3;
pub const DROPPED: u8 = 4;

pub fn file_header() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

/// Appends one frame to `out`.
pub fn put(out: &mut Vec<u8>, tag: u8, payload: &[u8]) -> io::Result<()> {
    if payload.len() > limits::RECORD_BYTES {
        return Err(io::Error::other("a record is larger than the limit of 32 MiB"));
    }
    out.try_reserve(OVERHEAD + payload.len())?;
    let start = out.len();
    out.extend_from_slice(MARKER);
    out.extend_from_slice(&[0; 4]);
    out.extend_from_slice(&(payload.len() as u32).to_le_bytes());
    out.push(tag);
    out.extend_from_slice(payload);
    let checksum = crc32fast::hash(&out[start + 8..]);
    out[start + 4..start + 8].copy_from_slice(&checksum.to_le_bytes());
    Ok(())
}

/// The tag and the payload's length, if `header` can start a frame.
pub fn parse_header(header: &[u8; OVERHEAD]) -> Option<(u8, usize)> {
    let len = u32::from_le_bytes(std::array::from_fn(|i| header[8 + i])) as usize;
    (header.starts_with(MARKER) && len <= limits::RECORD_BYTES).then_some((header[12], len))
}

/// Whether a whole frame, header included, matches its checksum.
pub fn is_intact(frame: &[u8]) -> bool {
    crc32fast::hash(&frame[8..]).to_le_bytes() == frame[4..8]
}

/// A frame whose checksum is good.
pub struct Frame<'a> {
    pub offset: u64,
    pub tag: u8,
    pub payload: &'a [u8],
    /// All of it, as it is in the file.
    pub bytes: &'a [u8],
}

/// Reads the whole frames in a range of a file, and steps over anything else.
pub struct Frames<'a> {
    file: &'a File,
    position: u64,
    end: u64,
    window: Vec<u8>,
    window_start: u64,
    /// Bytes examined in vain, which bounds the time that a damaged file can take.
    wasted: u64,
    /// Where the last whole frame ended.
    pub whole_end: u64,
    /// Bytes stepped over before `whole_end`.
    pub damaged: u64,
}

impl<'a> Frames<'a> {
    pub fn new(file: &'a File, start: u64, end: u64) -> Self {
        Self {
            file,
            position: start,
            end,
            window: Vec::new(),
            window_start: start,
            wasted: 0,
            whole_end: start,
            damaged: 0,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Frame<'_>>> {
        while self.position + OVERHEAD as u64 <= self.end && !self.gave_up() {
            let Some(len) = self.whole_frame_len()? else {
                self.seek_marker()?;
                continue;
            };
            let offset = self.position;
            self.damaged += offset - self.whole_end;
            self.position += len as u64;
            self.whole_end = self.position;
            let bytes = &self.window[(offset - self.window_start) as usize..][..len];
            let (tag, payload) = (bytes[OVERHEAD - 1], &bytes[OVERHEAD..]);
            return Ok(Some(Frame { offset, tag, payload, bytes }));
        }
        Ok(None)
    }

    pub fn gave_up(&self) -> bool {
        self.wasted > limits::DAMAGE_BYTES
    }

    fn whole_frame_len(&mut self) -> io::Result<Option<usize>> {
        let left = self.end - self.position;
        let header = self.ahead(OVERHEAD)?.first_chunk().and_then(parse_header);
        let len = header.map(|(_, payload)| OVERHEAD + payload);
        let Some(len) = len.filter(|&len| len as u64 <= left) else {
            return Ok(None);
        };
        if is_intact(&self.ahead(len)?[..len]) {
            return Ok(Some(len));
        }
        self.wasted += len as u64;
        Ok(None)
    }

    fn seek_marker(&mut self) -> io::Result<()> {
        let rest = &self.ahead(OVERHEAD)?[1..];
        let step = 1 + memchr::memmem::find(rest, MARKER).unwrap_or(rest.len() - MARKER.len());
        self.position += step as u64;
        self.wasted += step.max(64) as u64;
        Ok(())
    }

    /// At least `len` bytes from the current position, which the caller knows to be in range.
    fn ahead(&mut self, len: usize) -> io::Result<&[u8]> {
        let used = (self.position - self.window_start) as usize;
        if used + len <= self.window.len() {
            return Ok(&self.window[used..]);
        }
        self.window.drain(..used);
        self.window_start = self.position;
        let kept = self.window.len();
        let wanted = (len + READ_AHEAD).min((self.end - self.position) as usize);
        self.window.try_reserve_exact(wanted - kept)?;
        self.window.resize(wanted, 0);
        self.file.read_exact_at(&mut self.window[kept..], self.position + kept as u64)?;
        Ok(&self.window)
    }
}
