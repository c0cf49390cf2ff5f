//! The command's allocator, which can give its large blocks back to the kernel while they are in use.
//!
//! Merely to exit is not enough. From the moment that a process begins to exit, the kernel no longer
//! considers it as a victim, although it may hold its memory for many milliseconds more. If the cgroup
//! ran out in that time, the JVM would be killed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;

use hookspot::probes::lock;

const LARGE: usize = 256 << 10;
/// A multiple of every size of page.
const PAGE: usize = 64 << 10;

/// The address and size of each large block, as far as there are places. A free place has zeros.
static BLOCKS: Mutex<[(usize, usize); 1024]> = Mutex::new([(0, 0); 1024]);

struct Noting;

#[global_allocator]
static ALLOCATOR: Noting = Noting;

/// Runs `change`, which turns the block `old` into one of `size` bytes. Either may be none.
#[inline(always)]
fn noted(old: (*mut u8, usize), size: usize, change: impl FnOnce() -> *mut u8) -> *mut u8 {
    if old.1.max(size) < LARGE {
        return change();
    }
    let mut blocks = lock(&BLOCKS);
    let new = change();
    let mut replace = |from, to| blocks.iter_mut().find(|it| **it == from).map(|it| *it = to);
    if size == 0 || !new.is_null() {
        replace((old.0 as usize, old.1), (0, 0));
        if size >= LARGE {
            replace((0, 0), (new as usize, size));
        }
    }
    new
}

// SAFETY: each call is passed on to the system's allocator as it came, under the same contract.
unsafe impl GlobalAlloc for Noting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(Default::default(), layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(Default::default(), layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        noted((block, layout.size()), size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        noted((block, layout.size()), 0, || {
            // SAFETY: as above.
            unsafe { System.dealloc(block, layout) };
            std::ptr::null_mut()
        });
    }
}

extern "C" fn sleep_for_ever(_: i32) {
    loop {
        // SAFETY: a plain system call, which a signal handler may make.
        unsafe { libc::pause() };
    }
}

/// Frees every large block. A thread that then touches one, or asks for one, never runs again. So the
/// caller must do neither, must wait for no other thread, and must end the process.
pub fn surrender() {
    let blocks = lock(&BLOCKS);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: only pages that lie wholly inside a block are replaced, and the lock keeps that block
    // from being freed. No thread gets a value from them again, since the handler never returns.
    unsafe {
        libc::signal(libc::SIGSEGV, sleep_for_ever as *const () as usize);
        for &(start, size) in blocks.iter().filter(|block| block.1 > 0) {
            let (first, end) = (start.next_multiple_of(PAGE), (start + size) / PAGE * PAGE);
            libc::mmap(first as _, end - first, libc::PROT_NONE, flags, -1, 0);
        }
    }
    std::mem::forget(blocks);
}
