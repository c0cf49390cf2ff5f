//! How hooks and the writer thread wait for each other.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::sync::lock;

/// Wakes the writer thread. Its lock is never held across I/O.
#[derive(Default)]
pub struct Signal {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    woken: u64,
    written: u64,
    /// Set when the writer thread has ended.
    is_closed: bool,
}

impl Signal {
    /// Says that there is something to drain.
    pub fn wake(&self) {
        lock(&self.counts).woken += 1;
        self.changed.notify_all();
    }

    /// Waits until all that was announced before this call is written. False if it timed out.
    pub fn await_written(&self, timeout: Duration) -> bool {
        let counts = lock(&self.counts);
        let wanted = counts.woken;
        let waited = self
            .changed
            .wait_timeout_while(counts, timeout, |now| now.written < wanted && !now.is_closed);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// For the writer thread, as it ends: nobody need wait for it any more.
    pub fn close(&self) {
        lock(&self.counts).is_closed = true;
        self.changed.notify_all();
    }

    /// For the writer thread: sleeps until woken or `timeout`, then calls `write`.
    pub fn serve<T>(&self, timeout: Duration, write: impl FnOnce() -> T) -> T {
        let idle = |now: &mut Counts| now.written == now.woken;
        let waited = self.changed.wait_timeout_while(lock(&self.counts), timeout, idle);
        let woken = waited.unwrap_or_else(PoisonError::into_inner).0.woken;
        let result = write();
        lock(&self.counts).written = woken;
        self.changed.notify_all();
        result
    }
}
