//! Writes to pages that are not meant to be written, and leaves them as they were.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use region::Protection;

use super::error::Error;
use crate::sync::lock;

/// How often pages have been made writable, and put back. A query that overlaps such a time would
/// take the passing protection for the real one, so it is repeated.
static OPENED: AtomicUsize = AtomicUsize::new(0);
static CLOSED: AtomicUsize = AtomicUsize::new(0);

/// Held while a page of data is writable, so that no thread closes it under another.
static DATA_PAGES: Mutex<()> = Mutex::new(());

/// Each query reads all of /proc/self/maps, and hooks are prepared dozens at a time. So what was found
/// for a library, whose layout is fixed, serves for the rest of the burst.
static RECENT: Mutex<Vec<(Instant, Range<usize>, Protection)>> = Mutex::new(Vec::new());
const BURST: Duration = Duration::from_millis(100);
/// How far past an address in a library the same reading is used, so that a vtable's serves for the
/// library's variables too.
const AHEAD: usize = 4 << 20;

/// For when other tools may have changed some protection since the last query.
pub(crate) fn forget_protections() {
    lock(&RECENT).clear();
}

/// The lasting protection of the pages that hold `len` bytes at `address`, if they have just one.
pub(super) fn query(address: usize, len: usize) -> Option<Protection> {
    let end = address.checked_add(len)?;
    let mut recent = lock(&RECENT);
    recent.retain(|(when, ..)| when.elapsed() < BURST);
    if let Some((.., found)) = recent.iter().find(|it| it.1.start <= address && end <= it.1.end) {
        return Some(*found);
    }
    let library = library_of(address);
    let reach = if library.is_some() { len.max(AHEAD) } else { len };
    let regions = loop {
        let closed = CLOSED.load(SeqCst);
        let regions: Result<Vec<_>, _> =
            region::query_range(address as *const u8, reach).ok()?.collect();
        if OPENED.load(SeqCst) == closed {
            break regions.ok()?;
        }
        std::thread::yield_now();
    };
    let (regions, later) =
        regions.split_at(regions.partition_point(|it| it.as_range().start < end));
    let (first, last) = (regions.first()?, regions.last()?);
    let range = first.as_range().start..last.as_range().end;
    let whole = regions.iter().map(|it| it.len()).sum::<usize>() == range.len();
    let alike = regions.iter().all(|it| it.protection() == first.protection());
    if !whole || !alike || address < range.start || range.end < end {
        return None;
    }
    if library.is_some() {
        let now = Instant::now();
        recent.push((now, range, first.protection()));
        let later = later.iter().take_while(|it| library_of(it.as_range().start) == library);
        recent.extend(later.map(|it| (now, it.as_range(), it.protection())));
    }
    Some(first.protection())
}

/// The base of the loaded object that holds `address`.
pub(super) fn library_of(address: usize) -> Option<usize> {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only compares the address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut info) != 0).then_some(info.dli_fbase as usize)
    }
}

/// Runs `write` while the pages of `range` are writable. Allocates nothing.
///
/// Executable pages take no lock here, as a parked thread might hold it: their one writer holds the
/// lock for installing detours.
///
/// # Safety
/// The range must be mapped, with the protection `normal`.
pub(super) unsafe fn while_writable<T>(
    range: Range<usize>,
    normal: Protection,
    write: impl FnOnce() -> T,
) -> Result<T, Error> {
    if normal.contains(Protection::WRITE) {
        return Ok(write());
    }
    let _alone = (!normal.contains(Protection::EXECUTE)).then(|| lock(&DATA_PAGES));
    // SAFETY: the caller's contract.
    unsafe { open_for(range, normal, write) }
}

/// Runs `write` as [`while_writable`] does if the word's page is read-only, and otherwise not at all.
/// Unlike [`query`], it reads no file and takes none of the loader's locks.
///
/// # Safety
/// The word must be aligned, and in a page that is readable and not executable.
pub(super) unsafe fn if_read_only<T>(
    address: usize,
    write: impl FnOnce() -> T,
) -> Result<Option<T>, Error> {
    let _alone = lock(&DATA_PAGES);
    let call = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    let add_nothing = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the kernel adds zero to the word atomically, or says that it cannot. Nobody waits on it.
    if unsafe { libc::syscall(libc::SYS_futex, address, call, 0, 0usize, address, add_nothing) }
        >= 0
    {
        return Ok(None);
    }
    if std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
        return Err(Error::last("learn whether a page is writable"));
    }
    // SAFETY: the caller's contract, and the page cannot be written.
    unsafe { open_for(address..address + 8, Protection::READ, write) }.map(Some)
}

/// # Safety
/// As for [`while_writable`], whose lock the caller must have.
unsafe fn open_for<T>(
    range: Range<usize>,
    normal: Protection,
    write: impl FnOnce() -> T,
) -> Result<T, Error> {
    // SAFETY: the pages never allow less than they did, so no other thread can fault on them.
    let protect = |to| unsafe { region::protect(range.start as *const u8, range.len(), to) };
    OPENED.fetch_add(1, SeqCst);
    let result = match protect(normal | Protection::WRITE) {
        Ok(()) => {
            let result = write();
            protect(normal).map(|()| result).map_err(|_| Error::last("protect a page again"))
        }
        Err(_) => Err(Error::last("make a page writable")),
    };
    CLOSED.fetch_add(1, SeqCst);
    result
}
