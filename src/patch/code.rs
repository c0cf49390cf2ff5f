use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use super::{Error, lock};

/// Machine code in executable memory, for generated code or a stub to call.
///
/// The memory is never writable and executable at once. It is never freed either, since a thread
/// may be in it, but the same bytes always give the same copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    address: usize,
}

impl Code {
    /// Copies position-independent code, such as the output of a `dynasmrt::VecAssembler`.
    pub fn new(bytes: &[u8]) -> Result<Code, Error> {
        static COPIES: Mutex<BTreeMap<Box<[u8]>, Code>> = Mutex::new(BTreeMap::new());
        let mut copies = lock(&COPIES);
        if let Some(code) = copies.get(bytes) {
            return Ok(*code);
        }
        // Staggered, or every stub would compete for the same few lines of the instruction cache.
        let offset = copies.len() % 32 * 64;
        let pages = map(0, offset + bytes.len().max(1))?;
        // SAFETY: the pages are new and long enough.
        unsafe { seal(pages + offset, bytes) }?;
        let code = Code { address: pages + offset };
        copies.insert(bytes.into(), code);
        Ok(code)
    }

    /// The address of the first byte.
    pub fn address(&self) -> usize {
        self.address
    }
}

/// Maps zeroed, writable pages: at `hint` if that is free, and otherwise anywhere.
pub(super) fn map(hint: usize, len: usize) -> Result<usize, Error> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: without MAP_FIXED the kernel replaces no mapping.
    match unsafe { libc::mmap(hint as *mut _, len, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(Error::last("map memory for a hook")),
        pages => Ok(pages as usize),
    }
}

/// Writes code and makes its pages executable and read-only.
///
/// # Safety
/// The range must lie in pages from [`map`] that nothing else uses.
pub(super) unsafe fn seal(address: usize, bytes: &[u8]) -> Result<(), Error> {
    // SAFETY: the caller owns the pages, and they are still writable.
    unsafe {
        ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len());
        region::protect(address as *const u8, bytes.len().max(1), region::Protection::READ_EXECUTE)
    }
    .map_err(|_| Error::last("make a stub executable"))
}
