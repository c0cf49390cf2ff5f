//! A line of progress, on a terminal only, and Ctrl-C meanwhile.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crate::cli::client::Watcher;
use crate::cli::output;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn interrupted(_: i32) {
    INTERRUPTED.store(true, Relaxed);
}

/// While this lives, the first Ctrl-C is only noted, and a second ends the process.
pub struct Interrupts(libc::sigaction);

impl Interrupts {
    pub fn catch() -> Self {
        // SAFETY: zeros are a valid `sigaction`, and the handler only stores to an atomic.
        unsafe {
            let [mut action, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
            action.sa_sigaction = interrupted as *const () as usize;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGINT, &action, &mut before);
            Self(before)
        }
    }

    /// From now on SIGTERM and SIGHUP count as a first Ctrl-C too, unless they are being ignored.
    pub fn catch_all() -> Self {
        for signal in [libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler only stores to an atomic.
            unsafe {
                if libc::signal(signal, interrupted as *const () as usize) == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
        Self::catch()
    }

    pub fn has_come(&self) -> bool {
        INTERRUPTED.load(Relaxed)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // SAFETY: it is the action that the process had before.
        unsafe { libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut()) };
    }
}

/// The line is wiped when this is dropped.
pub struct Progress {
    start: Instant,
    shown: bool,
    ends_early: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { start: Instant::now(), shown: false, ends_early: false }
    }

    /// Has the work finish early at a Ctrl-C that [`Interrupts`] has caught.
    pub fn until_interrupt() -> Self {
        Self { start: Instant::now(), shown: false, ends_early: true }
    }
}

impl Watcher for Progress {
    fn progress(&mut self, stage: &str, percent: Option<u8>) {
        if io::stderr().is_terminal() {
            let percent = percent.map(|percent| format!(" {percent}%")).unwrap_or_default();
            let seconds = self.start.elapsed().as_secs_f32();
            let _ =
                write!(io::stderr(), "\r{}{percent} ({seconds:.1} s)\x1b[K", output::text(stage));
            self.shown = true;
        }
    }

    fn is_done(&self) -> bool {
        self.ends_early && INTERRUPTED.load(Relaxed)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
