//! Whether there is memory and disk for a piece of work, before it begins.

use std::env;
use std::ffi::CString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use hookspot::memory::{self, Memory};

use super::mapped;
use super::output::size;
use super::paging::{self, DISK_RESERVE};

/// A refusal for want of memory.
#[derive(Debug, thiserror::Error)]
#[error("{shortage}; {advice}")]
pub struct NoRoom {
    pub shortage: String,
    advice: String,
}

/// What `--max-memory` allows.
static MOST: OnceLock<u64> = OnceLock::new();

/// What work needs in memory although its large blocks are in files.
pub const LEAST_RESIDENT: u64 = 2 << 20;
/// Work that is more than so many times the memory would spend its time waiting for the disk.
const MOST_PAGED: u64 = 32;

/// Holds the command to that many resident bytes.
pub fn limit_to(bytes: u64) {
    MOST.get_or_init(|| bytes);
}

fn most() -> Option<u64> {
    MOST.get().copied()
}

/// The memory that is free to take, and in words the limit that leaves no more.
pub fn spare() -> Option<(u64, String)> {
    let of_system = Memory::now().map(|memory| (memory.free, memory.to_string()));
    let chosen = most().map(|it| {
        (it.saturating_sub(paging::fixed_bytes()), format!("--max-memory's {}", size(it)))
    });
    of_system.into_iter().chain(chosen).min()
}

/// Makes room for `work`, such as "the analysis", that takes `bytes` more: in memory, or else in files. If
/// there is none, it refuses with `advice`.
pub fn require(bytes: u64, work: &str, advice: &str) -> Result<()> {
    let chosen = mapped::folder();
    let Some((free, limit)) = spare().filter(|it| it.0 < bytes || chosen.is_some()) else {
        return Ok(());
    };
    let (least, room) = ((bytes / MOST_PAGED).max(LEAST_RESIDENT), bytes + DISK_RESERVE);
    let folder = chosen.map(Path::to_owned).or_else(|| scratch_folder(room).ok());
    let folder =
        folder.filter(|it| Disk::of(it).is_ok_and(|disk| !disk.in_memory && disk.free >= room));
    let needed = match folder {
        Some(folder) if least <= free => {
            paging::begin(bytes, &folder, most());
            return Ok(());
        }
        Some(_) => format!("{} of memory", size(least)),
        None => format!("{} of memory, or of a disk that TMPDIR names", size(bytes)),
    };
    let shortage = memory::shortage(work, &needed, free, &limit);
    Err(NoRoom { shortage, advice: advice.into() }.into())
}

/// A file system's room for more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    /// On tmpfs, no more than the memory that can be spared.
    pub free: u64,
    /// Whether its files take memory, as on tmpfs.
    pub in_memory: bool,
}

impl Disk {
    /// That of a file or folder, or of the folder in which a new file would be.
    pub fn of(path: &Path) -> Result<Self> {
        let whole = std::path::absolute(path)?;
        let existing = if whole.exists() { &whole } else { whole.parent().unwrap_or(&whole) };
        let disk = hookspot::disk::Disk::of(existing)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let spare =
            disk.in_memory.then(Memory::now).flatten().map_or(u64::MAX, |memory| memory.free);
        Ok(Self { free: disk.free.min(spare), in_memory: disk.in_memory })
    }
}

/// A file with no name in a folder that has that much room, and the folder.
pub fn temporary(room: u64) -> Result<(File, PathBuf)> {
    let folder = scratch_folder(room)?;
    let file = tempfile::tempfile_in(&folder)
        .with_context(|| format!("cannot make a temporary file in {}", folder.display()))?;
    Ok((file, folder))
}

/// A folder for a temporary file of about `bytes`: `TMPDIR`, `/tmp`, `/var/tmp`, the working or the
/// home folder. One on a real disk is preferred.
pub fn scratch_folder(bytes: u64) -> Result<PathBuf> {
    let folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into(), ".".into()];
    let writable = folders.into_iter().chain(env::home_dir()).filter(|folder| {
        let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
        // SAFETY: the path ends in a NUL.
        folder.is_dir() && unsafe { libc::access(path.as_ptr(), libc::W_OK | libc::X_OK) } == 0
    });
    choose(writable.filter_map(|folder| Some((Disk::of(&folder).ok()?, folder))), bytes)
}

fn choose(folders: impl Iterator<Item = (Disk, PathBuf)>, bytes: u64) -> Result<PathBuf> {
    match folders.filter(|(disk, _)| disk.free >= bytes).min_by_key(|(disk, _)| disk.in_memory) {
        Some((_, folder)) => Ok(folder),
        None => bail!(
            "no folder has room for a temporary file of about {}; set TMPDIR to one on a disk that has",
            size(bytes)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_disk_with_room_is_preferred() {
        let folders = [("ram", 900, true), ("small", 10, false), ("large", 500, false)]
            .map(|(name, free, in_memory)| (Disk { free, in_memory }, PathBuf::from(name)));
        let chosen = |bytes| choose(folders.iter().cloned(), bytes).ok();
        let expected = [Some("small"), Some("large"), Some("ram"), None];
        assert_eq!([5, 100, 600, 1000].map(chosen), expected.map(|name| name.map(PathBuf::from)));
    }

    #[test]
    fn a_new_file_has_the_disk_of_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Disk::of(&folder.path().join("new")).unwrap().free > 0);
        assert!(Disk::of(&folder.path().join("missing/new")).is_err());
    }
}
