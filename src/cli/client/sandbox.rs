//! Acts in a JVM's file system, as its user.
//!
//! Root takes on the JVM's user for this: HotSpot insists on it, and whatever a container has put
//! in its `/tmp` can then lead us to nothing that its user could not reach.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hookspot::agent::control::socket;

use super::process::Process;
use crate::cli::library::{self, user};
use crate::cli::thread::on_a_thread;

pub struct Sandbox {
    process: Process,
    /// Its `/tmp`, if it has one.
    tmp: Option<Folder>,
}

/// A folder of the JVM's, held open so that it stays within reach when we change user.
pub struct Folder(File);

impl Folder {
    pub fn join(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    /// Whether a library in it could be mapped.
    pub fn allows_code(&self) -> bool {
        library::allows_code(&self.0)
    }
}

impl Sandbox {
    pub fn of(process: &Process) -> Result<Self> {
        let Process { pid, uid, .. } = *process;
        ensure!(
            [0, uid].contains(&user()),
            "process {pid} belongs to user {uid}; run hookspot as that user or as root"
        );
        let mut sandbox = Self { process: process.clone(), tmp: None };
        sandbox.tmp = match sandbox.folder("/tmp") {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            tmp => Some(tmp.with_context(|| format!("cannot open /tmp of process {pid}"))?),
        };
        Ok(sandbox)
    }

    pub fn tmp(&self) -> Result<&Folder> {
        self.tmp.as_ref().context("it has no /tmp, which attaching needs; start it with -agentpath")
    }

    /// Opens a folder, following symbolic links as the JVM would.
    pub fn folder(&self, path: &str) -> io::Result<Folder> {
        let flags = libc::O_PATH | libc::O_DIRECTORY | libc::O_CLOEXEC;
        let open = |path: &Path| File::options().read(true).custom_flags(flags).open(path);
        let root = open(&self.process.folder.join("root"))?;
        // `struct open_how`: flags, mode, resolve.
        let (name, how) = (CString::new(path)?, [flags as u64, 0, libc::RESOLVE_IN_ROOT]);
        // SAFETY: the arguments are as `openat2` wants them, and its result has no other owner.
        let opened = unsafe {
            let (root, size) = (root.as_raw_fd(), size_of_val(&how));
            let opened = libc::syscall(libc::SYS_openat2, root, name.as_ptr(), how.as_ptr(), size);
            (opened >= 0).then(|| File::from_raw_fd(opened as i32))
        };
        // Before Linux 5.6 there is no such call.
        opened.map_or_else(|| open(&self.process.reach(Path::new(path))), Ok).map(Folder)
    }

    /// Runs `work` on a thread that has the JVM's user and group.
    pub fn as_user<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_a_thread(|| self.become_user().and_then(|()| work()))
    }

    /// A connection to the agent, if it is listening.
    pub fn connect_agent(&self) -> Result<Option<UnixStream>> {
        let name = socket::name(&self.process.folder, self.process.own_pid);
        if let Some(stream) = self.connect_in_tmp(&name)? {
            return Ok(Some(stream));
        }
        let address = SocketAddr::from_abstract_name(name)?;
        self.verify(on_a_thread(|| {
            if let (false, Ok(network)) =
                (self.process.shares("ns/net"), File::open(self.process.folder.join("ns/net")))
            {
                // SAFETY: this moves only the calling thread, which ends in a moment.
                if unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) } != 0 {
                    return Err(ErrorKind::NotFound.into());
                }
            }
            self.become_user().and_then(|()| socket::connect(&address))
        }))
    }

    /// A connection to the socket `name` in the JVM's `/tmp`, if it is the JVM that listens there.
    pub fn connect_in_tmp(&self, name: &str) -> Result<Option<UnixStream>> {
        let Some(tmp) = &self.tmp else { return Ok(None) };
        self.verify(self.as_user(|| socket::connect(&SocketAddr::from_pathname(tmp.join(name))?)))
    }

    fn verify(&self, connection: io::Result<UnixStream>) -> Result<Option<UnixStream>> {
        use ErrorKind::{ConnectionRefused, NotFound, PermissionDenied, WouldBlock};
        let pid = self.process.pid;
        match connection {
            Ok(stream) => Ok((socket::peer(&stream)?.pid as u32 == pid).then_some(stream)),
            Err(cause)
                if matches!(cause.kind(), NotFound | ConnectionRefused | PermissionDenied) =>
            {
                Ok(None)
            }
            Err(cause) if cause.kind() == WouldBlock => {
                bail!(
                    "process {pid} has a queue of clients that it does not answer; try again later"
                )
            }
            Err(cause) => Err(cause).with_context(|| format!("cannot connect to process {pid}")),
        }
    }

    /// Changes the calling thread alone, which the C library's functions would not.
    fn become_user(&self) -> io::Result<()> {
        let Process { uid, gid, .. } = self.process;
        // SAFETY: plain system calls; no group is read from a list of none.
        let failed = unsafe {
            user() == 0 && (uid, gid) != (0, libc::getegid()) && {
                libc::syscall(libc::SYS_setgroups, 0, 0);
                libc::syscall(libc::SYS_setresgid, -1, gid, -1) != 0
                    || libc::syscall(libc::SYS_setresuid, -1, uid, -1) != 0
            }
        };
        let cause = io::Error::last_os_error();
        if failed {
            Err(io::Error::other(format!("cannot act as user {uid}: {cause}")))
        } else {
            Ok(())
        }
    }
}
