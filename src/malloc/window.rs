//! Reads of this process's memory that cannot fault, and that make no page resident.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::pagemap::Pagemap;

const MOST_BYTES: usize = 64 << 10;
const FEWEST_BYTES: usize = 256;
/// How many pages one question to the kernel covers.
const PAGES: usize = 4096;

/// A copy of some memory, and which pages around it are resident. It reads further ahead the
/// closer the addresses follow each other.
pub struct Window {
    thread: libc::pid_t,
    /// Only if `process_vm_readv` is forbidden, as in some containers.
    file: Option<File>,
    pagemap: Pagemap,
    page: usize,
    bounds: Range<usize>,
    words: Vec<usize>,
    copied: Range<usize>,
    ahead: usize,
    pages: Vec<u8>,
    asked: Range<usize>,
}

impl Window {
    /// `None` if the process may not read itself, or ask which of its pages are resident.
    pub fn open() -> Option<Self> {
        let mut window = Self {
            // SAFETY: the call has no arguments.
            thread: unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t,
            file: None,
            pagemap: Pagemap::open()?,
            page: region::page::size(),
            bounds: 0..0,
            words: vec![0; MOST_BYTES / 8],
            copied: 0..0,
            ahead: FEWEST_BYTES,
            pages: vec![0; PAGES],
            asked: 0..0,
        };
        let witness = window.words.as_ptr() as usize;
        if window.fetch::<1>(witness).is_none() {
            window.file = File::open("/proc/self/mem").ok();
        }
        window.fetch::<1>(witness).map(|_| window)
    }

    pub fn page_size(&self) -> usize {
        self.page
    }

    /// Keeps the window within `bounds`, which are mapped, and forgets what it has seen.
    pub fn enter(&mut self, bounds: Range<usize>) {
        self.bounds = self.page_of(bounds.start)..bounds.end.next_multiple_of(self.page);
        (self.copied, self.asked) = (0..0, 0..0);
    }

    /// Words as they are now, at any address.
    pub fn fetch<const N: usize>(&self, address: usize) -> Option<[usize; N]> {
        let mut words = [0; N];
        (copy(self.thread, &self.file, address, &mut words) == N * 8).then_some(words)
    }

    /// The aligned word at `address`, which is within the bounds, as it was a moment ago.
    #[inline]
    pub fn word(&mut self, address: usize) -> Option<usize> {
        if !self.copied.contains(&address) {
            self.slide(address, 0)?;
        }
        Some(self.words[(address - self.copied.start) / 8])
    }

    /// Passes the resident words of `range` to `visit`, in runs, each with its address.
    #[inline]
    pub fn scan(&mut self, range: Range<usize>, mut visit: impl FnMut(usize, &[usize])) {
        let (mut address, end) = (range.start.next_multiple_of(8), range.end & !7);
        while address < end {
            let is_copied = self.copied.contains(&address)
                || self.is_resident(address) && self.slide(address, end - address).is_some();
            if is_copied {
                let (start, stop) = (self.copied.start, self.copied.end.min(end));
                visit(address, &self.words[(address - start) / 8..(stop - start) / 8]);
                address = stop;
            } else {
                address = self.next_resident(self.page_of(address) + self.page..end);
            }
        }
    }

    /// The first resident page of `range`, which starts with a page, or else an address at or past its end.
    pub fn next_resident(&mut self, Range { mut start, end }: Range<usize>) -> usize {
        while start < end.min(self.bounds.end) {
            if self.is_resident(start) {
                return start;
            }
            let pages = [start, self.asked.end.min(end)]
                .map(|it| (it - self.asked.start).div_ceil(self.page));
            start += self.page
                * memchr::memchr(1, &self.pages[pages[0]..pages[1]]).unwrap_or(pages[1] - pages[0]);
        }
        end
    }

    #[inline]
    pub fn is_resident(&mut self, address: usize) -> bool {
        if !self.asked.contains(&address) {
            if !self.bounds.contains(&address) {
                return false;
            }
            self.ask(self.page_of(address));
        }
        self.pages[(address - self.asked.start) >> self.page.trailing_zeros()] & 1 != 0
    }

    /// How many bytes of `range`, which is within the bounds, are resident.
    #[inline]
    pub fn resident(&mut self, range: Range<usize>) -> usize {
        let (mut address, mut bytes) = (range.start, 0);
        while address < range.end {
            let next = range.end.min(self.page_of(address) + self.page);
            if self.is_resident(address) {
                bytes += next - address;
            }
            address = next;
        }
        bytes
    }

    #[inline]
    fn page_of(&self, address: usize) -> usize {
        address & !(self.page - 1)
    }

    fn ask(&mut self, start: usize) {
        self.asked = start..self.bounds.end.min(start + PAGES * self.page);
        let (pages, shift) = (&mut self.pages, self.page.trailing_zeros());
        pages[..self.asked.len() >> shift].fill(0);
        self.pagemap.resident(self.asked.clone(), |page, _| pages[(page - start) >> shift] = 1);
    }

    /// Copies from `address` on, `wanted` bytes if it can, but no further page that is not resident.
    fn slide(&mut self, address: usize, wanted: usize) -> Option<()> {
        if !self.bounds.contains(&address) {
            return None;
        }
        let is_near = address.wrapping_sub(self.copied.end) < self.page;
        self.ahead = if is_near { (self.ahead * 4).min(MOST_BYTES) } else { FEWEST_BYTES };
        let limit = address + (wanted + FEWEST_BYTES).clamp(self.ahead, MOST_BYTES);
        let mut end = self.page_of(address) + self.page;
        while end < limit && self.is_resident(end) {
            end += self.page;
        }
        let words = &mut self.words[..(end.min(limit) - address) / 8];
        self.copied = address..address + (copy(self.thread, &self.file, address, words) & !7);
        (!self.copied.is_empty()).then_some(())
    }
}

/// Returns how many bytes could be read.
fn copy(thread: libc::pid_t, file: &Option<File>, address: usize, to: &mut [usize]) -> usize {
    let iov_len = size_of_val(to);
    let to = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as *mut _, iov_len };
    // SAFETY: the kernel checks the source, and writes only to the buffer.
    let length = unsafe {
        match file {
            None => libc::process_vm_readv(thread, &to, 1, &from, 1, 0),
            Some(file) => libc::pread(file.as_raw_fd(), to.iov_base, iov_len, address as i64),
        }
    };
    usize::try_from(length).unwrap_or(0)
}
