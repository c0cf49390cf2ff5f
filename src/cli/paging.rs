//! Lets an analysis that does not fit in memory keep its large blocks in files.
//!
//! The kernel may take the pages of a mapped file back whenever the JVM needs them, so they get nobody
//! killed. The analysis does not know where its blocks are, and so its answer is the same.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use hookspot::memory::IS_PAGING;

/// What `mkostemp` makes the name of each file from.
static TEMPLATE: OnceLock<CString> = OnceLock::new();
static NO_DISK: OnceLock<String> = OnceLock::new();

/// From now on, each large block is a file in `folder`.
pub fn begin(folder: &Path) {
    let path = folder.join("hookspot-XXXXXX").into_os_string().into_vec();
    let Ok(template) = CString::new(path) else { return };
    TEMPLATE.get_or_init(|| template);
    NO_DISK.get_or_init(|| {
        let folder = super::output::text(&folder.display().to_string()).into_owned();
        format!("hookspot: the analysis cannot write in {folder}; set TMPDIR to a folder on a disk with room\n")
    });
    // SAFETY: the handler only writes and exits.
    unsafe { libc::signal(libc::SIGBUS, no_disk as *const () as usize) };
    IS_PAGING.store(true, Relaxed);
}

/// The kernel sends SIGBUS for a page that gets no room on the disk.
extern "C" fn no_disk(_: i32) -> ! {
    let line = NO_DISK.get().map_or("", String::as_str);
    // SAFETY: plain system calls, which a signal handler may make.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        libc::_exit(1)
    }
}

/// A block of zeros that starts on a page, in a file that has no name. It does not allocate.
pub fn map(size: usize) -> *mut u8 {
    let mut path = [0u8; libc::PATH_MAX as usize];
    let template = TEMPLATE.get().map_or(&[][..], |it| it.as_bytes());
    let length = template.len().min(path.len() - 1);
    path[..length].copy_from_slice(&template[..length]);
    // SAFETY: the path ends in a NUL, and the mapping is a new one, of a file that only this process has.
    unsafe {
        let file = libc::mkostemp(path.as_mut_ptr().cast(), libc::O_CLOEXEC);
        if file < 0 || libc::unlink(path.as_ptr().cast()) | libc::ftruncate(file, size as _) != 0 {
            no_disk(0);
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let block = libc::mmap(null_mut(), size, access, libc::MAP_SHARED, file, 0);
        libc::close(file);
        if block == libc::MAP_FAILED {
            return null_mut();
        }
        // One touch of a huge page would make all of it resident.
        libc::madvise(block, size, libc::MADV_NOHUGEPAGE);
        block.cast()
    }
}
