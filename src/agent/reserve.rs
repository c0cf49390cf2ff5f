//! What the agent does when `malloc` fails, which Rust would answer by ending the process.
//!
//! What the process's allocator refuses comes from a reserve, mapped as the agent was loaded. That
//! raises [`SHORT_OF_MEMORY`]: censuses stop, and the writer thread removes the probes.

#![cfg_attr(not(wrapped_malloc), allow(dead_code))]

use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use super::faults;
use crate::probes::{SHORT_OF_MEMORY, lock};

/// Address space. Only the pages that are handed out become resident.
const BYTES: usize = 64 << 20;
pub const PAGE: usize = 4096;
/// What `malloc` aligns to.
const SMALLEST: usize = 16;

/// The reserve's address, or 0. It is set once, before any block is handed out.
static START: AtomicUsize = AtomicUsize::new(0);
/// For each page in which blocks start, the logarithm of their size.
static ORDERS: [AtomicU8; BYTES / PAGE] = [const { AtomicU8::new(0) }; BYTES / PAGE];
/// No holder of this lock allocates or waits.
static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { used: 0, free: [0; ORDER_COUNT] });
const ORDER_COUNT: usize = BYTES.ilog2() as usize + 1;

/// Blocks have sizes that are powers of two, and are used again only at the same size.
struct Blocks {
    /// How many bytes of the reserve have been divided up.
    used: usize,
    /// For each order the first free block, which holds the address of the next; or 0.
    free: [usize; ORDER_COUNT],
}

/// Maps the reserve, unless that is done. If it cannot, it says so without allocating, and the
/// caller must not allocate either.
#[must_use]
pub fn prepare() -> bool {
    let blocks = lock(&BLOCKS);
    if START.load(SeqCst) == 0 {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, wherever the kernel has room.
        let start = unsafe { libc::mmap(null_mut(), BYTES, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            drop(blocks);
            let line = b"hookspot: not started: the process is out of native memory\n";
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line);
            return false;
        }
        START.store(start as usize, SeqCst);
    }
    true
}

/// Whether an allocation has failed since the last call.
pub fn take_shortage() -> bool {
    SHORT_OF_MEMORY.swap(false, SeqCst)
}

impl Blocks {
    fn take(&mut self, start: usize, order: usize) -> Option<usize> {
        if *self.free.get(order)? == 0 {
            let (offset, length) = (self.used, PAGE.max(1 << order));
            self.used = Some(offset + length).filter(|&end| end <= BYTES)?;
            ORDERS[offset / PAGE].store(order as u8, Relaxed);
            for block in (offset..offset + length).step_by(1 << order) {
                // SAFETY: this part of the reserve has never been handed out.
                unsafe { self.give(start + block, order) };
            }
        }
        let block = self.free[order];
        // SAFETY: `give` stored the next free block there.
        self.free[order] = unsafe { (block as *const usize).read() };
        Some(block)
    }

    /// # Safety
    /// `block` must be a block of that order, which nobody uses.
    unsafe fn give(&mut self, block: usize, order: usize) {
        // SAFETY: the caller's contract; every block has room and alignment for a word.
        unsafe { (block as *mut usize).write(self.free[order]) };
        self.free[order] = block;
    }
}

/// A block from the reserve, aligned to its size or to a page; or null.
#[cold]
pub fn rescue(size: usize) -> *mut u8 {
    let start = START.load(SeqCst);
    if start == 0 {
        return null_mut();
    }
    if !SHORT_OF_MEMORY.swap(true, SeqCst) {
        faults::wake_writer();
    }
    let order = size.max(SMALLEST).checked_next_power_of_two().map(|size| size.ilog2() as usize);
    order.and_then(|order| lock(&BLOCKS).take(start, order)).unwrap_or(0) as *mut u8
}

/// The order of `block`, if it is of the reserve.
pub fn order_of(block: *mut u8) -> Option<usize> {
    let start = Some(START.load(Relaxed)).filter(|&start| start != 0)?;
    Some(ORDERS.get((block as usize).wrapping_sub(start) / PAGE)?.load(Relaxed).into())
}

/// # Safety
/// `block` must be from [`rescue`], of that order, and no longer used.
pub unsafe fn give_back(block: *mut u8, order: usize) {
    // SAFETY: the caller's contract.
    unsafe { lock(&BLOCKS).give(block as usize, order) }
}
