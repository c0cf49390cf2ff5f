//! Reads memory that may not be mapped.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Copies words from `address` until the buffer is full or a page cannot be read.
pub(crate) fn read_memory(address: usize, buffer: &mut [usize]) -> &[usize] {
    // SAFETY: any bytes make a word.
    let bytes = read_bytes(address, unsafe { plain::as_mut_bytes(buffer) });
    &buffer[..bytes / size_of::<usize>()]
}

/// The same for bytes. Gives how many it has copied.
pub(crate) fn read_bytes(address: usize, buffer: &mut [u8]) -> usize {
    let iov_len = buffer.len();
    let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as *mut _, iov_len };
    // SAFETY: the kernel checks the source, and writes only to the buffer.
    let mut len = unsafe {
        libc::process_vm_readv(libc::syscall(libc::SYS_gettid) as i32, &to, 1, &from, 1, 0)
    };
    // Some containers forbid that call.
    if len < 0
        && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
        && let Ok(memory) = File::open("/proc/self/mem")
    {
        // SAFETY: as above.
        len = unsafe { libc::pread(memory.as_raw_fd(), to.iov_base, iov_len, address as i64) };
    }
    usize::try_from(len).unwrap_or(0)
}
