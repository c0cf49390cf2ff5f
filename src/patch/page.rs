//! Changes code by putting a changed copy in the place of its page, as the kernel's own probes do.
//!
//! `mremap` takes the old page from every core before it maps the new one, and holds the lock on the
//! process's mappings throughout. A thread that needs the page meanwhile waits in its fault for that
//! lock. No memory that a core may be fetching from is ever written.
//!
//! The copy is a private mapping of the same part of the same file, if that still has its name.
//! Profilers and the kernel's probes know code by its file.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::ptr;

use super::code;
use super::error::Error;
use crate::symbols::MapsLine;

/// Serves one batch of changes, for which it reads the process's mappings once.
#[derive(Default)]
pub(super) struct Swapper {
    maps: OnceCell<Vec<u8>>,
}

impl Swapper {
    /// Puts `bytes` at `address`, in a page that can be read and run, and has the flags `guard`.
    ///
    /// # Safety
    /// The bytes must lie in one mapped page that nothing else changes, and suit any thread in it.
    pub unsafe fn replace(&self, address: usize, bytes: &[u8], guard: i32) -> Result<(), Error> {
        let size = region::page::size();
        let page = address / size * size;
        let copy = self.map_file_of(page, size).map_or_else(|| code::map(0, size), Ok)?;
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_EXEC | guard, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the copy is ours alone until it takes the page's place, which the caller allows.
        unsafe {
            ptr::copy_nonoverlapping(page as *const u8, copy as *mut u8, size);
            ptr::copy_nonoverlapping(bytes.as_ptr(), (copy + address - page) as _, bytes.len());
            let is_in_place = libc::mprotect(copy as _, size, access) == 0 && {
                crate::arch::publish_code(copy..copy + size);
                // A kernel that is short of memory may fail after it has taken the old page away.
                loop {
                    let has_moved =
                        libc::mremap(copy as _, size, size, flags, page) != libc::MAP_FAILED;
                    if has_moved || libc::msync(page as _, size, libc::MS_ASYNC) == 0 {
                        break has_moved;
                    }
                }
            };
            if !is_in_place {
                let error = Error::last("replace a page of code");
                code::unmap(copy, size);
                return Err(error);
            }
            // Some instruction caches go by the virtual address.
            crate::arch::publish_code(page..page + size);
        }
        Ok(())
    }

    /// A private, writable mapping of what `page` was mapped from.
    fn map_file_of(&self, page: usize, size: usize) -> Option<usize> {
        let maps = self.maps.get_or_init(|| fs::read("/proc/self/maps").unwrap_or_default());
        let line = MapsLine::holding(maps, page).filter(|it| it.path.is_absolute())?;
        let offset = line.offset + (page - line.range.start);
        // A page past the end of a file cannot be touched.
        fs::metadata(line.path).ok().filter(|it| it.is_file() && it.len() > offset as u64)?;
        let (file, access) = (File::open(line.path).ok()?, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: without MAP_FIXED the kernel replaces no mapping.
        let copy = unsafe {
            libc::mmap(
                ptr::null_mut(),
                size,
                access,
                libc::MAP_PRIVATE,
                file.as_raw_fd(),
                offset as _,
            )
        };
        (copy != libc::MAP_FAILED).then_some(copy as usize)
    }
}

/// These run on every processor, so that a real kernel is seen to do what an emulator only imitates.
#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};

    use super::*;

    const ROUNDS: usize = 2000;

    /// Counts up in the second page of a mapped file while threads read it. Gives that page's line.
    fn count_up(is_deleted: bool) -> (String, usize) {
        let size = region::page::size();
        let mut file = tempfile::NamedTempFile::with_suffix_in(".so", env!("OUT_DIR")).unwrap();
        file.write_all(&vec![0; 3 * size]).unwrap();
        let (access, fd) = (libc::PROT_READ | libc::PROT_EXEC, file.as_raw_fd());
        // SAFETY: a new mapping of our own file, which is never unmapped.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), 3 * size, access, libc::MAP_PRIVATE, fd, 0) };
        assert_ne!(start, libc::MAP_FAILED);
        let _file = (!is_deleted).then_some(file);
        let address = start as usize + size + 8;
        // SAFETY: an aligned word of that mapping.
        let word = unsafe { &*(address as *const AtomicUsize) };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut last = 0;
                    while last < ROUNDS {
                        let now = word.load(Relaxed);
                        assert!(now >= last);
                        last = now;
                        std::sync::atomic::fence(SeqCst);
                    }
                });
            }
            let pages = Swapper::default();
            for round in 1..=ROUNDS {
                // SAFETY: only this thread changes the page.
                unsafe { pages.replace(address, &round.to_ne_bytes(), 0) }.unwrap();
            }
        });
        let maps = fs::read("/proc/self/maps").unwrap();
        let line = MapsLine::holding(&maps, address).unwrap();
        (line.path.display().to_string(), line.offset + (address - line.range.start))
    }

    #[test]
    fn readers_never_miss_the_page_and_it_stays_its_files() {
        let (path, offset) = count_up(false);
        assert_eq!((path.ends_with(".so"), offset), (true, region::page::size() + 8), "{path}");
    }

    #[test]
    fn a_deleted_file_is_no_obstacle() {
        assert_eq!(count_up(true).0, "");
    }
}
