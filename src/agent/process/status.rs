//! The kernel's totals for this process.

use std::fs;

use crate::memory::entry;

/// All are bytes, but for `threads`.
#[derive(Clone, Copy, Default)]
pub struct Status {
    /// A page counts for each mapping of it.
    pub resident: u64,
    /// The part of `resident` that is of files and shared memory.
    pub of_files: u64,
    pub swapped: u64,
    pub threads: u64,
}

impl Status {
    pub fn now() -> Option<Self> {
        let status = fs::read("/proc/self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let bytes = |key| entry(&status, key).map(|kilobytes| kilobytes * 1024);
        let of_files = match bytes("RssFile:").zip(bytes("RssShmem:")) {
            Some((files, shared)) => files + shared,
            // Before Linux 4.5.
            None => {
                let figures = fs::read_to_string("/proc/self/statm").ok()?;
                figures.split(' ').nth(2)?.parse::<u64>().ok()? * region::page::size() as u64
            }
        };
        Some(Self {
            resident: bytes("VmRSS:")? + bytes("HugetlbPages:").unwrap_or(0),
            of_files,
            swapped: bytes("VmSwap:").unwrap_or(0),
            threads: entry(&status, "Threads:")?,
        })
    }
}
