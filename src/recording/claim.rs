//! Finds a file to record in, without harm to any other.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const SIBLINGS: u32 = 10_000;

/// An empty file to record in.
pub struct Claimed {
    pub file: File,
    pub path: PathBuf,
    /// Whether it was there before.
    pub adopted: bool,
}

/// Opens an empty file at `wanted`, or else at the first free name of `app.1.hks`, `app.2.hks`, …
pub fn claim(wanted: &Path) -> io::Result<Claimed> {
    for attempt in 0..SIBLINGS {
        let path = if attempt == 0 { wanted.to_owned() } else { sibling(wanted, attempt) };
        let (file, adopted) = match create(&path) {
            Ok(file) => (Some(file), false),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => (adopt(&path)?, true),
            Err(error) => return Err(error),
        };
        // The lock settles a race for a file that is still empty, where the file system has locks.
        if let Some(file) = file
            && !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
            && file.metadata()?.len() == 0
        {
            return Ok(Claimed { file, path, adopted });
        }
    }
    Err(io::Error::other(format!("the name and {SIBLINGS} numbered ones beside it are taken")))
}

/// Makes a new, private file. It fails on any existing name, a symbolic link included.
pub fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Takes over an empty file of this user's, such as `mktemp` or `logrotate` leaves.
fn adopt(path: &Path) -> io::Result<Option<File>> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(None) };
    if !found.is_file() && !found.is_symlink() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    if found.is_symlink() || found.len() > 0 || found.uid() != user || found.nlink() != 1 {
        return Ok(None);
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(path)?;
    if !same_file(&file.metadata()?, &found) {
        return Ok(None);
    }
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(Some(file))
}

pub fn same_file(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

fn sibling(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{number}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}
