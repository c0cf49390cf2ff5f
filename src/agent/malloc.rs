//! The shared library's `malloc` and its kin: the process's own, and the [reserve](super::reserve)
//! where those fail. `build.rs` has the linker send every call in the library here. That is no
//! `#[global_allocator]`, which would be forced on each program that links this crate.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::reserve::{PAGE, give_back, order_of, rescue};
use super::room::IS_SCARCE;

/// Once glibc has freed a block with a mapping of its own, it keeps all blocks up to that size in its arenas, the
/// program's too. So a block that is larger than this is made small first.
const LARGE: usize = 1 << 20;
/// While memory is scarce, the kernel gets back the pages of each freed block that has so many bytes. glibc would keep
/// them in the arena of the thread that had it, where the next graph's threads do not look.
const RELEASED: usize = 16 << 10;

/// Defines `__wrap_NAME`, which calls `NAME` here with the C library's function as one more argument.
/// The references are weak because only the shared library is linked with `--wrap`.
macro_rules! wrap {
    ($($name:ident, $arguments:tt;)*) => {$(
        std::arch::global_asm!(
            concat!(".pushsection .text.__wrap_", stringify!($name), ", \"ax\""),
            concat!(".weak __real_", stringify!($name)),
            concat!(".globl __wrap_", stringify!($name)),
            concat!(".hidden __wrap_", stringify!($name)),
            ".p2align 2",
            concat!("__wrap_", stringify!($name), ":"),
            crate::arch::pass_symbol!(concat!("__real_", stringify!($name)), $arguments),
            ".popsection",
            sym $name,
        );
    )*};
}

wrap! {
    malloc, 1;
    calloc, 2;
    posix_memalign, 3;
    realloc, 2;
    free, 1;
}

unsafe extern "C" {
    /// Under this name, the compiler does not take it for the C library's.
    #[link_name = "__wrap_free"]
    fn wrapped_free(block: *mut u8);
}

// Each of these has the contract of its namesake, which `real` must be.

unsafe extern "C" fn malloc(size: usize, real: unsafe extern "C" fn(usize) -> *mut u8) -> *mut u8 {
    // SAFETY: the caller's contract.
    let block = unsafe { real(size) };
    if block.is_null() { rescue(size) } else { block }
}

unsafe extern "C" fn calloc(
    count: usize,
    size: usize,
    real: unsafe extern "C" fn(usize, usize) -> *mut u8,
) -> *mut u8 {
    // SAFETY: the caller's contract.
    let mut block = unsafe { real(count, size) };
    if block.is_null() {
        block = rescue(count.saturating_mul(size));
        if !block.is_null() {
            // SAFETY: the block is ours, and at least that long.
            unsafe { block.write_bytes(0, count * size) };
        }
    }
    block
}

unsafe extern "C" fn posix_memalign(
    block: *mut *mut u8,
    alignment: usize,
    size: usize,
    real: unsafe extern "C" fn(*mut *mut u8, usize, usize) -> i32,
) -> i32 {
    // SAFETY: the caller's contract.
    unsafe {
        let status = real(block, alignment, size);
        if status != libc::ENOMEM || alignment > PAGE {
            return status;
        }
        *block = rescue(size.max(alignment));
        if (*block).is_null() { status } else { 0 }
    }
}

unsafe extern "C" fn realloc(
    old: *mut u8,
    size: usize,
    real: unsafe extern "C" fn(*mut u8, usize) -> *mut u8,
) -> *mut u8 {
    // SAFETY: the caller's contract. `old` is whole until it is freed, since a failed `realloc`
    // leaves it alone, and `length` is no more than either block has.
    unsafe {
        let (new, length) = match order_of(old) {
            Some(order) if size <= 1 << order => return old,
            Some(order) => (real(null_mut(), size), 1 << order),
            None => match real(old, size) {
                new if new.is_null() && size > 0 => match libc::malloc_usable_size(old.cast()) {
                    length if size <= length => return old,
                    length => (new, length),
                },
                new => return new,
            },
        };
        let new = if new.is_null() { rescue(size) } else { new };
        if !new.is_null() {
            new.copy_from_nonoverlapping(old, size.min(length));
            wrapped_free(old);
        }
        new
    }
}

unsafe extern "C" fn free(block: *mut u8, real: unsafe extern "C" fn(*mut u8)) {
    // SAFETY: the caller's contract: the block is no longer used. The pages that lie wholly in it are its alone.
    unsafe {
        if let Some(order) = order_of(block) {
            return give_back(block, order);
        }
        let size = libc::malloc_usable_size(block.cast());
        if size >= RELEASED && IS_SCARCE.load(Relaxed) {
            let page = region::page::size();
            // From an odd page, which starts no huge one: some kernels would clear all of that.
            let start = block.addr().next_multiple_of(page) | page;
            let end = (block.addr() + size) / page * page;
            libc::madvise(
                block.with_addr(start).cast(),
                end.saturating_sub(start),
                libc::MADV_DONTNEED,
            );
        }
        real(if size > LARGE { libc::realloc(block.cast(), 1).cast() } else { block });
    }
}
