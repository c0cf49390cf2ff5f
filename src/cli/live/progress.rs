//! A line of progress, on a terminal only, and Ctrl-C meanwhile.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{SigId, flag, low_level};

use crate::cli::client::Watcher;
use crate::cli::output;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Whether the next Ctrl-C ends the process. A handler cannot be taken out again, so it asks this.
static IS_FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_fatal = Arc::new(AtomicBool::new(!is_ignored(SIGINT)));
    flag::register_conditional_default(SIGINT, is_fatal.clone()).expect(CATCHABLE);
    is_fatal
});
const CATCHABLE: &str = "the signal can be caught";

/// While this lives, the first Ctrl-C is only noted, and a second ends the process.
pub struct Interrupts {
    actions: [SigId; 2],
    was_fatal: bool,
}

impl Interrupts {
    pub fn catch() -> Self {
        let is_fatal = &*IS_FATAL;
        let raise = |flag: &Arc<AtomicBool>| flag::register(SIGINT, flag.clone()).expect(CATCHABLE);
        let actions = [&*INTERRUPTED, is_fatal].map(raise);
        Self { actions, was_fatal: is_fatal.swap(false, Relaxed) }
    }

    /// From now on SIGTERM and SIGHUP count as a first Ctrl-C too, unless they are being ignored.
    pub fn catch_all() -> Self {
        for signal in [SIGTERM, SIGHUP].into_iter().filter(|&it| !is_ignored(it)) {
            flag::register(signal, INTERRUPTED.clone()).expect(CATCHABLE);
        }
        Self::catch()
    }

    pub fn has_come(&self) -> bool {
        INTERRUPTED.load(Relaxed)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        IS_FATAL.store(self.was_fatal, Relaxed);
        for action in self.actions {
            low_level::unregister(action);
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and this only reads the disposition.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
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
