//! Reads memory that may not be mapped.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Copies words from `address` until the buffer is full or a page cannot be read.
pub(crate) fn read_memory(address: usize, buffer: &mut [usize]) -> &[usize] {
    // SAFETY: any bytes make a word.
    let bytes = read_bytes(address, unsafe { plain::as_mut_bytes(buffer) });
    &buffer[..bytes / size_of::<usize>()]
}

/// The same for bytes. Gives how many it has copied.
pub(crate) fn read_bytes(address: usize, buffer: &mut [u8]) -> usize {
    match copy(address, buffer) {
        Ok(length) => length,
        Err(error) if error.raw_os_error() == Some(libc::EFAULT) => 0,
        // Some containers forbid that call.
        Err(_) => File::open("/proc/self/mem").map_or(0, |memory| {
            let (to, length) = (buffer.as_mut_ptr().cast(), buffer.len());
            // SAFETY: the kernel checks the source, and writes only to the buffer.
            let length = unsafe { libc::pread(memory.as_raw_fd(), to, length, address as i64) };
            usize::try_from(length).unwrap_or(0)
        }),
    }
}

/// As [`read_bytes`], but it never opens a file, which takes a descriptor and may cancel the thread.
pub(crate) fn read_directly(address: usize, buffer: &mut [u8]) -> usize {
    copy(address, buffer).unwrap_or(0)
}

/// Whether the calling thread may make the system call of [`read_directly`].
pub(crate) fn can_read_directly() -> bool {
    static BYTE: u8 = 0;
    copy(&raw const BYTE as usize, &mut [0]).is_ok()
}

fn copy(address: usize, buffer: &mut [u8]) -> io::Result<usize> {
    let iov_len = buffer.len();
    let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as *mut _, iov_len };
    // SAFETY: the kernel checks the source, and writes only to the buffer.
    let length = unsafe {
        libc::process_vm_readv(libc::syscall(libc::SYS_gettid) as i32, &to, 1, &from, 1, 0)
    };
    usize::try_from(length).map_err(|_| io::Error::last_os_error())
}
