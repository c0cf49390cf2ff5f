//! Which pages of this process are resident, from `/proc/self/pagemap`.
//!
//! `smaps` would hold the lock on the process's mappings for all of a large heap, and so stall any thread that
//! maps memory. This file is read with the lock held for 2 MiB at a time. `mincore` would count the page of zeros
//! that stands in for memory that has only been read, such as much of a mark bitmap. It also ends a process under
//! systemd's usual filter on system calls, and gVisor's calls every page resident.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PRESENT: u64 = 1 << 63;
/// The page is a file's, or of shared memory.
const OF_FILE: u64 = 1 << 61;
/// No other mapping has the page. Linux has it from 4.2 on.
const EXCLUSIVE: u64 = 1 << 56;
const PAGES_AT_ONCE: usize = 4096;

pub struct Pagemap {
    file: File,
    pub page: usize,
    /// An entry with none of these bits is that of the page of zeros, or of one that is shared with a child.
    own: u64,
    entries: Vec<u8>,
}

impl Pagemap {
    /// `None` if the kernel lacks it, or keeps it from this process.
    pub fn open() -> Option<Self> {
        let (file, page) = (File::open("/proc/self/pagemap").ok()?, region::page::size());
        let mut entry = [0; 8];
        file.read_exact_at(&mut entry, (&raw const page as usize / page * 8) as u64).ok()?;
        let of_stack = u64::from_ne_bytes(entry);
        let own = if of_stack & EXCLUSIVE != 0 { EXCLUSIVE | OF_FILE } else { PRESENT };
        (of_stack & PRESENT != 0).then(|| Self {
            file,
            page,
            own,
            entries: vec![0; PAGES_AT_ONCE * 8],
        })
    }

    /// Visits the pages that start in `range` and are resident, each with whether it is a file's.
    #[inline]
    pub fn resident(&mut self, range: Range<usize>, mut visit: impl FnMut(usize, bool)) {
        let (mut next, end) = (range.start.div_ceil(self.page), range.end.div_ceil(self.page));
        while next < end {
            let entries = &mut self.entries[..(end - next).min(PAGES_AT_ONCE) * 8];
            if self.file.read_exact_at(entries, next as u64 * 8).is_err() {
                return;
            }
            for &entry in entries.as_chunks().0 {
                let entry = u64::from_ne_bytes(entry);
                if entry & PRESENT != 0 && entry & self.own != 0 {
                    visit(next * self.page, entry & OF_FILE != 0);
                }
                next += 1;
            }
        }
    }
}
