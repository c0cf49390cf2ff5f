//! The room on a file system.

use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const RAMFS_MAGIC: u32 = 0x8584_58f6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    /// In bytes. A file system in memory may have no limit of its own.
    pub size: u64,
    pub free: u64,
    /// Whether its files take memory, as on tmpfs.
    pub in_memory: bool,
}

impl Disk {
    /// That of a file or folder that exists.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (path, mut stats) = (CString::new(path.as_os_str().as_bytes())?, MaybeUninit::uninit());
        // SAFETY: the path ends in a NUL, and `stats` has room for the result.
        if unsafe { libc::statfs(path.as_ptr(), stats.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call succeeded, so it filled `stats`.
        let stats: libc::statfs = unsafe { stats.assume_init() };
        let in_memory = [RAMFS_MAGIC, libc::TMPFS_MAGIC as u32].contains(&(stats.f_type as u32));
        let bytes = |blocks: u64| match in_memory && stats.f_blocks == 0 {
            true => u64::MAX,
            false => blocks.saturating_mul(stats.f_bsize as u64),
        };
        Ok(Self { size: bytes(stats.f_blocks), free: bytes(stats.f_bavail), in_memory })
    }
}
