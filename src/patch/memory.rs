//! Reads memory that may not be mapped.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Copies words from `address` until the buffer is full or a page cannot be read.
pub(crate) fn read_memory(address: usize, buffer: &mut [usize]) -> &[usize] {
    let iov_len = size_of_val(buffer);
    let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as *mut _, iov_len };
    // SAFETY: the kernel checks the source, and writes only to the buffer.
    let mut len = unsafe {
        libc::process_vm_readv(libc::syscall(libc::SYS_gettid) as i32, &to, 1, &from, 1, 0)
    };
    // Some containers forbid that call.
    if len < 0
        && let Ok(memory) = File::open("/proc/self/mem")
    {
        // SAFETY: as above.
        len = unsafe { libc::pread(memory.as_raw_fd(), to.iov_base, iov_len, address as i64) };
    }
    &buffer[..usize::try_from(len).unwrap_or(0) / size_of::<usize>()]
}
