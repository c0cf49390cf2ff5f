//! Reads of the VM's memory.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::{ptr, slice};

/// Reads a value that another thread may be writing.
///
/// # Safety
/// `address` must be mapped and aligned, and every bit pattern must be a valid `T`.
#[inline(always)]
pub unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's contract. Volatile, since the VM's writes are unknown to the compiler.
    unsafe { ptr::read_volatile(address as *const T) }
}

/// Reads at addresses that may be unmapped. Each read costs a system call, so it is for finding
/// structures by their shape, not for hooks.
pub struct CheckedReader(Option<File>);

impl CheckedReader {
    pub fn open() -> Self {
        Self(File::open("/proc/self/mem").ok())
    }

    /// Up to `words` words.
    pub fn read(&self, address: usize, words: usize) -> Vec<usize> {
        let mut bytes = vec![0; words * 8];
        let length = self.0.as_ref().and_then(|it| it.read_at(&mut bytes, address as u64).ok());
        let words = bytes[..length.unwrap_or(0)].as_chunks().0;
        words.iter().map(|&word| usize::from_ne_bytes(word)).collect()
    }
}

/// One read of a [`CheckedReader`].
pub fn try_read(address: usize, words: usize) -> Vec<usize> {
    CheckedReader::open().read(address, words)
}

/// The word at an address that may be unmapped. It costs a system call, and allocates nothing.
pub fn checked_word(address: usize) -> Option<usize> {
    crate::patch::read_memory(address, &mut [0]).first().copied()
}

/// As [`checked_word`], for `count` words. It gives fewer if it comes to a page that cannot be read.
pub fn checked_words(address: usize, count: usize) -> Vec<usize> {
    let mut words = vec![0; count];
    let read = crate::patch::read_memory(address, &mut words).len();
    words.truncate(read);
    words
}

/// As [`checked_words`], for bytes.
pub fn checked_bytes(address: usize, count: usize) -> Vec<u8> {
    let words = checked_words(address & !7, (address % 8 + count).div_ceil(8));
    words.into_iter().flat_map(usize::to_ne_bytes).skip(address % 8).take(count).collect()
}

/// The text of a `Symbol`, given the offsets of `Symbol::_length` and `Symbol::_body`.
///
/// # Safety
/// `symbol` must point to a `Symbol` that stays alive for `'a`.
pub unsafe fn symbol_bytes<'a>(symbol: usize, length: usize, body: usize) -> &'a [u8] {
    // SAFETY: a `Symbol` is immutable, and has as many bytes of body as its length says.
    unsafe { slice::from_raw_parts((symbol + body) as _, read::<u16>(symbol + length).into()) }
}

/// The C string that the pointer at `address` points to, if that is not null.
///
/// # Safety
/// `address` must hold null or a pointer to a string that is never freed.
pub unsafe fn text_at(address: usize) -> Option<&'static CStr> {
    // SAFETY: the caller's contract.
    unsafe { read::<*const c_char>(address).as_ref().map(|text| CStr::from_ptr(text)) }
}

/// A 32-bit variable of the VM that may be changed in a pause, or the low half of a wider one.
#[derive(Clone, Copy)]
pub struct Setting(usize);

impl Setting {
    /// # Safety
    /// `address` must be that of a writable number that lives as long as the VM.
    pub(super) unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    /// Returns the value that it had.
    pub fn replace(self, value: u32) -> u32 {
        // SAFETY: by the contract of `new`.
        unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }.swap(value, Ordering::SeqCst)
    }
}

/// A boolean variable of the VM that may be turned off for a while.
#[derive(Clone, Copy)]
pub struct Switch(&'static AtomicU8);

/// Dropping this gives a [`Switch`] the value that it had.
#[must_use]
pub struct TurnedOff(Switch, u8);

impl Switch {
    /// # Safety
    /// `address` must be that of a writable `bool` that lives as long as the VM.
    pub(super) unsafe fn new(address: usize) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { AtomicU8::from_ptr(address as *mut u8) })
    }

    pub fn turn_off(self) -> TurnedOff {
        TurnedOff(self, self.0.swap(0, Ordering::SeqCst))
    }
}

impl Drop for TurnedOff {
    fn drop(&mut self) {
        self.0.0.store(self.1, Ordering::SeqCst);
    }
}
