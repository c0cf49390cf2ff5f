//! Arrays with an element for each object.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::memory::IS_PAGING;

/// Zeros, whose pages are touched only as they are used.
pub fn zeros<T: Copy + Default>(len: usize) -> Vec<T> {
    in_huge_pages(vec![T::default(); len])
}

pub fn with_capacity<T>(capacity: usize) -> Vec<T> {
    in_huge_pages(Vec::with_capacity(capacity))
}

/// Huge pages save most page faults, and most misses of the TLB.
fn in_huge_pages<T>(array: Vec<T>) -> Vec<T> {
    let (start, bytes) = (array.as_ptr() as usize, array.capacity() * size_of::<T>());
    if bytes >= 8 << 20 && !IS_PAGING.load(Relaxed) {
        // SAFETY: the advice changes no contents, and it does no harm if it is refused.
        unsafe { libc::madvise((start & !4095) as *mut _, bytes, libc::MADV_HUGEPAGE) };
    }
    array
}

/// Lets several threads write to an array.
pub fn shared(array: &mut [u32]) -> &[AtomicU32] {
    // SAFETY: both types have the same size and alignment, and the borrow is exclusive.
    unsafe { &*(std::ptr::from_mut(array) as *const [AtomicU32]) }
}

/// Asks for an element that will soon be read.
#[inline(always)]
pub fn prefetch<T>(array: &[T], index: usize) {
    crate::arch::prefetch(array.as_ptr().wrapping_add(index) as usize);
}
