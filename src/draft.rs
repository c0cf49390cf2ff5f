//! A file that has no name until it is whole, so that nothing is left of it however its writer ends.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The mode of a file that only its owner can read.
pub const PRIVATE: u32 = 0o600;

pub struct Draft {
    pub file: File,
    folder: PathBuf,
}

impl Draft {
    /// An empty file, which can later be given a name in `folder`.
    pub fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE);
        match options.open(folder) {
            Ok(file) => Ok(Self { file, folder: folder.into() }),
            Err(_) => Self::unlinked(folder, mode),
        }
    }

    /// One that can later be given the name `path`.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        let whole = std::path::absolute(path)?;
        Self::new(whole.parent().unwrap_or(&whole), mode)
    }

    /// For a file system without `O_TMPFILE`, such as NFS. To name such a file is to copy it.
    fn unlinked(folder: &Path, mode: u32) -> io::Result<Self> {
        let passing = PassingName::new(folder);
        Ok(Self { file: passing.create(mode)?, folder: folder.into() })
    }

    /// Gives it a name, in place of any file that has it.
    pub fn publish(&self, path: &Path) -> io::Result<()> {
        self.link(path).or_else(|_| fs::rename(&self.under_passing_name()?.0, path))
    }

    /// Gives it a name, unless that is taken.
    pub fn publish_new(&self, path: &Path) -> io::Result<()> {
        match self.link(path) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                let passing = self.under_passing_name()?;
                File::create_new(path)?;
                fs::rename(&passing.0, path)
            }
            linked => linked,
        }
    }

    fn under_passing_name(&self) -> io::Result<PassingName> {
        let (passing, mut file) = (PassingName::new(&self.folder), &self.file);
        if self.link(&passing.0).is_err() {
            let mut copy = passing.create(file.metadata()?.mode())?;
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
            // Whatever the umask. Some file systems have no modes.
            let _ = copy.set_permissions(file.metadata()?.permissions());
        }
        Ok(passing)
    }

    fn link(&self, path: &Path) -> io::Result<()> {
        let from = CString::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        let (to, here) = (CString::new(path.as_os_str().as_bytes())?, libc::AT_FDCWD);
        // SAFETY: both paths end in a NUL.
        let result = unsafe {
            libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

/// A name that a file has for a moment, since only `rename` replaces another in one step.
struct PassingName(PathBuf);

impl PassingName {
    fn new(folder: &Path) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        // Containers that share a folder may have the same pids.
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let (pid, count) = (std::process::id(), COUNT.fetch_add(1, Relaxed));
        Self(folder.join(format!(".hookspot-{pid}-{count}-{time}")))
    }

    fn create(&self, mode: u32) -> io::Result<File> {
        File::options().read(true).write(true).create_new(true).mode(mode).open(&self.0)
    }
}

impl Drop for PassingName {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn it_has_no_name_but_the_one_that_it_is_given() {
        for make in [Draft::new, Draft::unlinked] {
            let folder = tempfile::tempdir().unwrap();
            let (path, names) = (folder.path().join("a"), || folder.path().read_dir().unwrap());
            let [first, second] = ["first", "second"].map(|text| {
                let mut draft = make(folder.path(), PRIVATE).unwrap();
                draft.file.write_all(text.as_bytes()).map(|()| draft).unwrap()
            });
            assert_eq!(names().count(), 0);
            first.publish_new(&path).unwrap();
            assert_eq!(second.publish_new(&path).unwrap_err().kind(), ErrorKind::AlreadyExists);
            assert_eq!(fs::read_to_string(&path).unwrap(), "first");
            second.publish(&path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "second");
            assert_eq!((names().count(), path.metadata().unwrap().mode() & 0o777), (1, PRIVATE));
        }
    }
}
