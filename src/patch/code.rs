//! Executable memory, which is never writable and executable at once.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::error::Error;
use crate::arch::{self, JUMP_REACH as REACH};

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
    .map_err(|_| Error::last("make a stub executable"))?;
    // SAFETY: they are still readable.
    unsafe { arch::publish_code(address..address + bytes.len()) };
    Ok(())
}

/// Maps pages that a jump reaches from anywhere in the library that holds `address`.
pub(super) fn map_near(address: usize, len: usize) -> Result<usize, Error> {
    const STEP: usize = 1 << 20;
    static LAST: AtomicUsize = AtomicUsize::new(0);
    let (last, base) = (LAST.load(Relaxed), address / STEP * STEP);
    let outwards = (1..REACH / STEP).flat_map(|n| [base.saturating_sub(n * STEP), base + n * STEP]);
    for hint in [0, last + len, last.saturating_sub(len)].into_iter().chain(outwards) {
        let pages = map(hint, len)?;
        if pages.abs_diff(address) < REACH {
            LAST.store(pages, Relaxed);
            return Ok(pages);
        }
        // SAFETY: nothing refers to the pages.
        unsafe { unmap(pages, len) };
    }
    Err(Error::NoNearbyMemory(address))
}

/// # Safety
/// The pages must come from [`map`], and nothing may refer to them.
pub(super) unsafe fn unmap(pages: usize, len: usize) {
    // SAFETY: the caller owns the pages.
    unsafe { libc::munmap(pages as *mut _, len) };
}

/// Where in its page a stub starts. At one offset, all would compete for a few cache lines.
pub(super) fn stagger(number: usize) -> usize {
    number % 32 * 64
}
