//! What the kernel knows of this process's threads. After `Threads::open`, nothing here allocates.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::{mem, ptr};

use crate::patch::error::Error;

pub(super) struct Threads {
    directory: File,
}

pub(super) struct Status {
    /// Whether the signal would reach its handler: it is neither blocked nor waited for.
    pub takes_signal: bool,
    pub activity: Activity,
}

pub(super) enum Activity {
    /// In the kernel, and due to come back here.
    Asleep { stack: usize, pc: usize },
    /// In a system call of which `/proc` tells no more, as in some sandboxes.
    InHiddenCall,
    /// Or waiting for a core.
    Running,
}

fn failure(cause: io::Error) -> Error {
    Error::System { action: "read /proc/self/task", cause }
}

impl Threads {
    pub fn open() -> Result<Threads, Error> {
        Ok(Threads { directory: File::open("/proc/self/task").map_err(failure)? })
    }

    pub fn for_each_other(
        &mut self,
        mut visit: impl FnMut(i32) -> Result<(), Error>,
    ) -> Result<(), Error> {
        const LENGTH_AT: usize = mem::offset_of!(libc::dirent64, d_reclen);
        const NAME_AT: usize = mem::offset_of!(libc::dirent64, d_name);
        self.directory.rewind().map_err(failure)?;
        let (mut buffer, fd) = ([0u8; 4096], self.directory.as_raw_fd());
        let (own, mut saw_own) = (current(), false);
        loop {
            // SAFETY: the kernel writes at most the buffer's length.
            let len =
                unsafe { libc::syscall(libc::SYS_getdents64, fd, &raw mut buffer, buffer.len()) };
            let len = usize::try_from(len).map_err(|_| failure(io::Error::last_os_error()))?;
            if len == 0 {
                // A listing can end early when a thread exits, and one from another PID namespace
                // has other numbers. Either way it cannot be trusted.
                return if saw_own { Ok(()) } else { Err(Error::ThreadNotParked(own)) };
            }
            let mut records = &buffer[..len];
            while records.len() > NAME_AT {
                let name = CStr::from_bytes_until_nul(&records[NAME_AT..]).unwrap_or_default();
                match name.to_str().unwrap_or_default().parse() {
                    Ok(id) if id == own => saw_own = true,
                    Ok(id) => visit(id)?,
                    Err(_) => {}
                }
                let length = u16::from_ne_bytes([records[LENGTH_AT], records[LENGTH_AT + 1]]);
                records = &records[length.into()..];
            }
        }
    }

    /// `None` if the thread has ended.
    pub fn inspect(&self, id: i32, signal: c_int) -> Result<Option<Status>, Error> {
        let mut buffer = [0; 8192];
        let status = match self.read(id, "status", &mut buffer) {
            Ok(status) => status,
            Err(it) if matches!(it.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                return Ok(None);
            }
            Err(cause) => return Err(failure(cause)),
        };
        let field = |name: &[u8]| {
            let value = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(name))?;
            str::from_utf8(value.trim_ascii()).ok()
        };
        if field(b"State:").is_some_and(|state| state.starts_with(['Z', 'X'])) {
            return Ok(None);
        }
        let sleeps = field(b"State:").is_some_and(|state| state.starts_with('S'));
        let blocked = field(b"SigBlk:").and_then(hex).unwrap_or(0) >> (signal - 1) & 1 == 1;

        // "running", or the call's number and arguments, then the stack pointer and the pc.
        let call = self.read(id, "syscall", &mut buffer).unwrap_or_default();
        let is_hidden = call.is_empty();
        let mut words = str::from_utf8(call).unwrap_or_default().split_ascii_whitespace();
        let waits = words.next().and_then(|it| it.parse().ok()) == Some(libc::SYS_rt_sigtimedwait);
        let activity = match (words.next_back().and_then(hex), words.next_back().and_then(hex)) {
            (Some(pc), Some(stack)) => Activity::Asleep { stack, pc },
            _ if sleeps && is_hidden => Activity::InHiddenCall,
            _ => Activity::Running,
        };
        Ok(Some(Status { takes_signal: !blocked && !waits, activity }))
    }

    fn read<'a>(&self, id: i32, name: &str, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let mut path = [0u8; 32];
        write!(&mut path[..31], "{id}/{name}")?;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: the path ends in a zero, and the new descriptor has no other owner.
        let mut file = unsafe {
            match libc::openat(self.directory.as_raw_fd(), path.as_ptr().cast(), flags) {
                -1 => return Err(io::Error::last_os_error()),
                fd => File::from_raw_fd(fd),
            }
        };
        let len = file.read(buffer)?;
        Ok(&buffer[..len])
    }
}

fn hex(text: &str) -> Option<usize> {
    usize::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

pub(super) fn current() -> i32 {
    // SAFETY: this call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// Whether the signal was sent.
pub(super) fn signal(id: i32, signal: c_int) -> bool {
    // SAFETY: the signal goes to a thread of this process, and has our handler.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, signal) == 0 }
}

/// Signals a thread once, at the first clock tick that finds it running. Dropping it cancels that.
pub(super) struct CpuTimer(c_int);

impl CpuTimer {
    /// `None` if the thread has ended, or the process may have no more timers.
    pub fn start(id: i32, signal: c_int) -> Option<CpuTimer> {
        // What `pthread_getcpuclockid` gives: the id, and the bits for "one thread" and "CPU time".
        let clock = !id << 3 | 0b110;
        let mut timer: c_int = 0;
        // SAFETY: all zeros is valid for both structures, and the signal has our handler. The C
        // library's wrappers are avoided, since some allocate.
        unsafe {
            let (mut event, mut soon): (libc::sigevent, libc::itimerspec) = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            (event.sigev_notify_thread_id, soon.it_value.tv_nsec) = (id, 1);
            let made = libc::syscall(libc::SYS_timer_create, clock, &event, &mut timer) == 0;
            let timer = made.then(|| CpuTimer(timer))?;
            (libc::syscall(libc::SYS_timer_settime, timer.0, 0, &soon, 0usize) == 0)
                .then_some(timer)
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

/// Keeps signals from this thread until it is dropped.
pub(super) struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    pub fn new() -> SignalsBlocked {
        // SAFETY: all zeros is a valid set, and the calls fill both in.
        unsafe {
            let (mut all, mut before) = mem::zeroed();
            libc::sigfillset(&mut all);
            // A sandbox may carry out system calls in a handler.
            libc::sigdelset(&mut all, libc::SIGSYS);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            SignalsBlocked(before)
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: the set is the mask that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
