//! The command's allocator, which can give its large blocks back to the kernel while they are in use.
//!
//! Merely to exit is not enough. From the moment that a process begins to exit, the kernel no longer
//! considers it as a victim, although it may hold its memory for many milliseconds more. If the cgroup
//! ran out in that time, the JVM would be killed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cmp::Reverse;
use std::fs;
use std::sync::Mutex;

use hookspot::probes::lock;

const LARGE: usize = 256 << 10;
/// A multiple of every size of page.
const PAGE: usize = 64 << 10;

/// The address and size of each large block, as far as there are places. A free place has zeros.
static BLOCKS: Mutex<[(usize, usize); 1024]> = Mutex::new([(0, 0); 1024]);

struct TrackingAllocator;

#[global_allocator]
static ALLOCATOR: TrackingAllocator = TrackingAllocator;

/// Runs `change`, which turns the block `old` into one of `size` bytes. Either may be none.
#[inline(always)]
fn tracked(old: (*mut u8, usize), size: usize, change: impl FnOnce() -> *mut u8) -> *mut u8 {
    let (none, old) = ((0, 0), (old.0 as usize, old.1));
    if old.1 >= LARGE {
        replace(old, none);
    }
    let new = change();
    let now = if new.is_null() && size > 0 { old } else { (new as usize, size) };
    if now.1 >= LARGE {
        replace(none, now);
    }
    new
}

/// The lock is never held across a system call, after which a thread of low priority may have to wait.
#[cold]
fn replace(from: (usize, usize), to: (usize, usize)) {
    if let Some(place) = lock(&BLOCKS).iter_mut().find(|place| **place == from) {
        *place = to;
    }
}

// SAFETY: each call is passed on to the system's allocator as it came, under the same contract.
unsafe impl GlobalAlloc for TrackingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        tracked(Default::default(), layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        tracked(Default::default(), layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        tracked((block, layout.size()), size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        tracked((block, layout.size()), 0, || {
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

/// Stops all other threads for good, and frees every large block. They may have any lock, so the caller
/// must neither allocate nor free from now on, and must end the process.
///
/// To unmap the blocks would need no signal, but would wait for each thread that is making a page.
pub fn stop_threads_and_free() {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let threads =
        Vec::from_iter(tasks.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok()));
    if threads.is_empty() {
        return;
    }
    let mut blocks = lock(&BLOCKS);
    // This thread may lose its processor after any of them.
    blocks.sort_unstable_by_key(|block| Reverse(block.1));
    // SAFETY: only pages that lie wholly inside a block are emptied, and the lock keeps that block from
    // being freed. To see the zeros a thread must fault, and it then takes its signal first. One that is
    // too new for the list works for one that has stopped, and stops too if the zeros lead it astray.
    unsafe {
        // `signal-hook` would allocate, and refuses SIGSEGV.
        for signal in [libc::SIGUSR1, libc::SIGSEGV] {
            libc::signal(signal, sleep_for_ever as *const () as usize);
        }
        let own = libc::syscall(libc::SYS_gettid) as i32;
        for &thread in threads.iter().filter(|&&thread| thread != own) {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR1);
        }
        for &(start, size) in blocks.iter().filter(|block| block.1 > 0) {
            let (first, end) = (start.next_multiple_of(PAGE), (start + size) / PAGE * PAGE);
            libc::madvise(first as _, end - first, libc::MADV_DONTNEED);
        }
    }
    std::mem::forget((blocks, threads));
}
