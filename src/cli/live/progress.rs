//! A line of progress, on a terminal only.

use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use crate::cli::client::Watcher;
use crate::cli::output;

/// The line is wiped when this is dropped.
pub struct Progress {
    start: Instant,
    shown: bool,
    is_done: fn() -> bool,
}

impl Progress {
    pub fn new() -> Self {
        Self::until(|| false)
    }

    /// Has the work finish early once `is_done`.
    pub fn until(is_done: fn() -> bool) -> Self {
        Self { start: Instant::now(), shown: false, is_done }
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
        (self.is_done)()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
