//! The place in the VM's code buffers where a site goes.

use std::{ptr, slice};

use crate::hotspot::read;

/// The end of the code that an assembler has written so far.
#[derive(Clone, Copy)]
pub struct Cursor(*mut usize);

impl Cursor {
    /// # Safety
    /// `field` must be the address of the end pointer of a `CodeSection` that this thread is
    /// writing to, between two instructions, with room for one site. HotSpot's compilers keep a
    /// kilobyte or more free ahead of each operation, and its interpreter takes what it needs from
    /// a block with tens of kilobytes to spare.
    pub unsafe fn new(field: usize) -> Self {
        Self(field as _)
    }

    pub fn position(self) -> usize {
        // SAFETY: `new`'s contract.
        unsafe { read(self.0 as usize) }
    }

    pub fn append(self, code: &[u8]) {
        let end = self.position();
        // SAFETY: `new`'s contract; the buffer is writable until the VM installs it.
        unsafe {
            ptr::copy_nonoverlapping(code.as_ptr(), end as *mut u8, code.len());
            self.0.write(end + code.len());
        }
    }

    /// What has been written since this cursor was at `start`, unless that is implausibly much.
    pub fn since(self, start: usize) -> Option<Vec<u8>> {
        let length = self.position().checked_sub(start).filter(|&length| length <= 2048)?;
        // SAFETY: the bytes between two positions of a cursor lie in its section.
        Some(unsafe { slice::from_raw_parts(start as *const u8, length) }.to_vec())
    }

    /// Writes `code` over everything since `start`, which [`since`](Self::since) has accepted.
    pub fn rewrite(self, start: usize, code: &[u8]) {
        // SAFETY: `new`'s contract.
        unsafe { self.0.write(start) };
        self.append(code);
    }
}
