//! A file's bytes, mapped so that only the pages in use are resident.

use std::fs::{self, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{ptr, slice};

pub(super) struct Mapping {
    start: usize,
    path: PathBuf,
    metadata: Metadata,
}

impl Mapping {
    pub fn open(path: &Path) -> io::Result<Mapping> {
        // Without O_NONBLOCK, a FIFO at this path would hang the caller.
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Err(io::Error::other("it is empty or not a regular file"));
        }
        let (len, fd) = (metadata.len() as usize, file.as_raw_fd());
        // SAFETY: a new read-only mapping, at an address that the kernel picks.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_READ, libc::MAP_PRIVATE, fd, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Mapping { start: start as usize, path: std::path::absolute(path)?, metadata })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping has this length and lives as long as `self`. Users ask `is_intact`
        // first, since pages cut off the end of a file cannot be read.
        unsafe { slice::from_raw_parts(self.start as *const u8, self.metadata.len() as usize) }
    }

    /// False once the file has been truncated or rewritten in place. A file that was deleted or
    /// renamed over is intact: the mapping keeps its old contents.
    pub fn is_intact(&self) -> bool {
        let then = &self.metadata;
        fs::metadata(&self.path).map_or(true, |now| {
            (now.dev(), now.ino()) != (then.dev(), then.ino())
                || (now.len(), now.modified().ok()) == (then.len(), then.modified().ok())
        })
    }

    pub fn release_pages(&self) {
        // SAFETY: the pages are clean, so the kernel reads them again when they are next used.
        unsafe { libc::madvise(self.start as *mut _, self.bytes().len(), libc::MADV_DONTNEED) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is our own mapping, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.start as *mut _, self.bytes().len()) };
    }
}
