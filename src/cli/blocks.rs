//! The command's allocator, which can keep its large blocks in files, or give them back to the kernel while
//! they are in use.
//!
//! Merely to exit is not enough. From the moment that a process begins to exit, the kernel no longer
//! considers it as a victim, although it may hold its memory for many milliseconds more. If the cgroup
//! ran out in that time, the JVM would be killed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cmp::Reverse;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use hookspot::memory::IS_PAGING;
use hookspot::probes::lock;

use super::mapped;

const LARGE: usize = 256 << 10;
/// A multiple of every size of page, and the least of those.
const PAGE: usize = 64 << 10;
const LEAST_PAGE: usize = 4 << 10;

/// A large block. A free place has zeros.
#[derive(Clone, Copy, PartialEq)]
struct Block {
    start: usize,
    size: usize,
    /// Whether it is from [`mapped::block`], or else from the system's allocator.
    is_file: bool,
}

const FREE: Block = Block { start: 0, size: 0, is_file: false };

/// Each large block, as far as there are places. A block in a file always has one. Workers never hold the
/// lock across a system call, after which a thread of low priority may have to wait.
static BLOCKS: Mutex<[Block; 1024]> = Mutex::new([FREE; 1024]);

/// Returns whether there was a place.
fn remember(start: *mut u8, size: usize, is_file: bool) -> bool {
    let block = Block { start: start as usize, size, is_file };
    let mut blocks = lock(&BLOCKS);
    let place = blocks.iter_mut().find(|place| **place == FREE).filter(|_| !start.is_null());
    place.map(|place| *place = block).is_some()
}

/// Returns whether the block is in a file.
fn forget(start: *mut u8) -> bool {
    let mut blocks = lock(&BLOCKS);
    let place = blocks.iter_mut().find(|place| place.start == start as usize);
    place.is_some_and(|place| std::mem::replace(place, FREE).is_file)
}

#[cold]
fn allocate_large(layout: Layout, from_system: impl FnOnce() -> *mut u8) -> *mut u8 {
    if IS_PAGING.load(Relaxed) && layout.align() <= LEAST_PAGE {
        let block = mapped::block(layout.size());
        if block.is_null() || remember(block, layout.size(), true) {
            return block;
        }
        // SAFETY: it is the mapping that was just made.
        unsafe { libc::munmap(block.cast(), layout.size()) };
    }
    let block = from_system();
    remember(block, layout.size(), false);
    block
}

struct TrackingAllocator;

#[global_allocator]
static ALLOCATOR: TrackingAllocator = TrackingAllocator;

// SAFETY: a block in a file is a mapping of its own, which has zeros, is aligned, and is known as such until it
// is unmapped. For any other block each call is passed on to the system's allocator, under the same contract.
unsafe impl GlobalAlloc for TrackingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let from_system = || unsafe { System.alloc(layout) };
        if layout.size() < LARGE { from_system() } else { allocate_large(layout, from_system) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let from_system = || unsafe { System.alloc_zeroed(layout) };
        if layout.size() < LARGE { from_system() } else { allocate_large(layout, from_system) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above; the caller vouches for the new layout. Paging never ends, and whoever was given a
        // block in a file sees that it has begun.
        unsafe {
            if layout.size().max(size) < LARGE {
                return System.realloc(old, layout, size);
            } else if IS_PAGING.load(Relaxed) {
                let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !new.is_null() {
                    new.copy_from_nonoverlapping(old, layout.size().min(size));
                    self.dealloc(old, layout);
                }
                return new;
            }
            forget(old);
            let new = System.realloc(old, layout, size);
            let (now, size) = if new.is_null() { (old, layout.size()) } else { (new, size) };
            if size >= LARGE {
                remember(now, size, false);
            }
            new
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if layout.size() >= LARGE && forget(block) {
                libc::munmap(block.cast(), layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }
}

pub fn bytes_in_files() -> u64 {
    lock(&BLOCKS).iter().filter(|block| block.is_file).map(|block| block.size as u64).sum()
}

/// Leaves the pages of the blocks that are in files to the kernel's cache, from which each comes back when
/// it is touched.
pub fn unmap_pages_of_files() {
    for block in lock(&BLOCKS).iter().filter(|block| block.is_file) {
        // SAFETY: the lock keeps the block from being freed, and a shared mapping keeps its contents.
        unsafe { libc::madvise(block.start as _, block.size, libc::MADV_DONTNEED) };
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
    blocks.sort_unstable_by_key(|block| Reverse(block.size));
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
        for &Block { start, size, is_file } in blocks.iter().filter(|it| it.size > 0) {
            let (first, end) = (start.next_multiple_of(PAGE), (start + size) / PAGE * PAGE);
            let advice = if is_file { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
            libc::madvise(first as _, end - first, advice);
        }
    }
    std::mem::forget((blocks, threads));
}
