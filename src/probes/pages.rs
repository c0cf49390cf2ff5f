//! Large tables that are mostly empty.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

/// A type for which zero bytes are a value.
///
/// # Safety
/// That must be so, and the type must need no drop.
pub unsafe trait Zeroable {}

// SAFETY: an integer.
unsafe impl Zeroable for u64 {}
// SAFETY: an integer.
unsafe impl Zeroable for usize {}
// SAFETY: an integer.
unsafe impl Zeroable for u32 {}
// SAFETY: an integer.
unsafe impl Zeroable for u8 {}
// SAFETY: an integer.
unsafe impl Zeroable for std::sync::atomic::AtomicU8 {}
// SAFETY: an integer.
unsafe impl Zeroable for std::sync::atomic::AtomicU32 {}
// SAFETY: an integer.
unsafe impl Zeroable for std::sync::atomic::AtomicU64 {}

#[cfg(test)]
thread_local! {
    /// How many bytes this thread has given back.
    pub static UNMAPPED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// A zeroed array straight from the kernel. Unlike a `Vec`, it costs only the pages that are
/// touched, gives them back when dropped, and can fail without ending the process.
pub struct Pages<T> {
    start: NonNull<T>,
    length: usize,
}

// SAFETY: it owns its elements, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Pages<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Pages<T> {}

impl<T: Zeroable> Pages<T> {
    pub fn new(length: usize) -> Option<Self> {
        let bytes = length.checked_mul(size_of::<T>())?.max(1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, wherever the kernel has room, and advice on that mapping alone.
        // A huge page would make a sparse table resident whole.
        let start = unsafe {
            let start = libc::mmap(
                ptr::null_mut(),
                bytes,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
            if start == libc::MAP_FAILED {
                return None;
            }
            libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE);
            start
        };
        Some(Self { start: NonNull::new(start.cast())?, length })
    }

    /// The first element, which never moves.
    pub fn start(&mut self) -> NonNull<T> {
        self.start
    }
}

impl<T> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is ours, has that many elements, and started as valid zeroes.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for Pages<T> {
    fn drop(&mut self) {
        // The kernel locks the process's mappings meanwhile, which holds up the program's threads.
        const AT_ONCE: usize = 16 << 20;
        let (start, bytes) = (self.start.as_ptr() as usize, (self.length * size_of::<T>()).max(1));
        for offset in (0..bytes).step_by(AT_ONCE) {
            // SAFETY: the mapping is ours, and no borrow of it is left.
            unsafe { libc::munmap((start + offset) as _, AT_ONCE.min(bytes - offset)) };
        }
        #[cfg(test)]
        UNMAPPED.set(UNMAPPED.get() + bytes);
    }
}
