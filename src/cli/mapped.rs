//! Blocks of memory that are temporary files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Where the files are, and the last words if it has no more room.
static FOLDER: OnceLock<(PathBuf, String)> = OnceLock::new();
/// What `mkostemp` makes the name of each file from.
const TEMPLATE: &[u8] = b"/hookspot-XXXXXX";

/// Only the first call counts.
pub fn choose(folder: &Path) {
    let name = super::output::text(&folder.display().to_string()).into_owned();
    let advice = "set TMPDIR to a folder on a disk with more";
    FOLDER.get_or_init(|| {
        (folder.into(), format!("hookspot: the analysis has no room in {name}; {advice}\n"))
    });
    // SAFETY: the handler only writes and exits.
    unsafe { libc::signal(libc::SIGBUS, no_room as *const () as usize) };
}

pub fn folder() -> Option<&'static Path> {
    FOLDER.get().map(|it| &*it.0)
}

/// Ends the command. The kernel sends SIGBUS for a page that gets no room on the disk.
pub extern "C" fn no_room(_signal: i32) -> ! {
    let line = FOLDER.get().map_or("", |it| &it.1);
    // SAFETY: plain system calls, which a signal handler may make.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        libc::_exit(1)
    }
}

/// A block of zeros that starts on a page, in a file that has no name. It does not allocate.
pub fn block(size: usize) -> *mut u8 {
    let mut path = [0u8; libc::PATH_MAX as usize];
    let folder = folder().map_or(OsStr::new("."), Path::as_os_str).as_bytes();
    let template = folder.iter().chain(TEMPLATE).take(path.len() - 1);
    path.iter_mut().zip(template).for_each(|(to, from)| *to = *from);
    // SAFETY: the path ends in a NUL, and the mapping is a new one, of a file that only this process has.
    unsafe {
        let file = libc::mkostemp(path.as_mut_ptr().cast(), libc::O_CLOEXEC);
        if file < 0 || libc::unlink(path.as_ptr().cast()) | libc::ftruncate(file, size as _) != 0 {
            no_room(0);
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
