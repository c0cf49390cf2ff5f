//! Arrays with an element for each object, and work on them that all cores share.

use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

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

/// How many threads to use for `len` objects.
pub fn cores(len: usize) -> usize {
    match len >> 16 {
        0 => 1,
        most => thread::available_parallelism().map_or(1, NonZero::get).min(most).min(16),
    }
}

/// Runs `work` on that many threads, and gives each its number.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> = (1..threads).map(|index| scope.spawn(move || work(index))).collect();
        let others = others.into_iter().map(|other| other.join().expect("a worker panicked"));
        [work(0)].into_iter().chain(others).collect()
    })
}

/// Sorts in place, on all cores.
pub fn sort_by_key<T: Send>(items: &mut [T], key: impl Fn(&T) -> u32 + Copy + Send) {
    if items.is_sorted_by_key(key) {
        return;
    }
    let mut parts = vec![(cores(items.len()), items)];
    thread::scope(|scope| {
        while let Some((threads, part)) = parts.pop() {
            if threads > 1 {
                let (low, _, high) = part.select_nth_unstable_by_key(part.len() / 2, key);
                parts.extend([(threads / 2, low), (threads - threads / 2, high)]);
            } else if parts.is_empty() {
                part.sort_unstable_by_key(key);
            } else {
                scope.spawn(move || part.sort_unstable_by_key(key));
            }
        }
    });
}
