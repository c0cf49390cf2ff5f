//! Finished censuses, on their way to the writer thread.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::stop::Stop;
use super::timeline::Gc;
use crate::probes::{Signal, lock};
use crate::recording::{Census, Entry, Margin, Skipped};

/// How many censuses, and how many entries in all, may wait for a slow disk.
const MAX_CENSUSES: usize = 4;
const MAX_ENTRIES: usize = 256;
/// How long a thread that may be about to end the process waits for the disk.
const WRITE_PATIENCE: Duration = Duration::from_secs(1);

/// A census, and why it lacks the graph that was ordered, if it does.
pub struct Taken {
    pub census: Census,
    pub shortfall: Option<Stop>,
}

impl Taken {
    pub fn within(mut self, margin: Option<Margin>) -> Self {
        self.census.summary.margin = margin;
        self
    }
}

/// What whoever waits for a census learns of it.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub time_ms: u64,
    pub objects: u64,
    pub bytes: u64,
    /// What it has cost, with its graph.
    pub cpu: Duration,
    pub shortfall: Option<Stop>,
}

pub struct Outbox {
    state: Mutex<State>,
    delivered: Condvar,
    signal: Arc<Signal>,
    /// Set when a wait for the writer has timed out, until the writer is back.
    stalled: AtomicBool,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Entry>,
    /// The number of the newest collection that has ended, and what came of it.
    newest: Option<(u64, Result<Receipt, Stop>)>,
}

impl Outbox {
    pub fn new(signal: Arc<Signal>) -> Self {
        let (state, delivered, stalled) = Default::default();
        Self { state, delivered, signal, stalled }
    }

    pub fn deliver(&self, gc: &Gc, outcome: Result<Taken, Stop>) {
        let skipped = |time_ms, kind, reason: Stop| {
            Entry::Skipped(Skipped { time_ms, kind, reason: reason.to_string() })
        };
        let mut state = lock(&self.state);
        let result = outcome.as_ref().map_err(|&reason| reason).map(|taken| Receipt {
            time_ms: gc.time_ms,
            objects: taken.census.classes.iter().map(|class| class.instances).sum(),
            bytes: taken.census.classes.iter().map(|class| class.bytes).sum(),
            cpu: Duration::from_nanos(taken.census.summary.cpu_ns),
            shortfall: taken.shortfall,
        });
        // The full GC that aborts a cycle brings a census of its own.
        if !matches!(result, Err(Stop::Aborted))
            && state.newest.is_none_or(|(number, _)| number < gc.number)
        {
            state.newest = Some((gc.number, result));
        }
        state.waiting.push_back(match outcome {
            Ok(Taken { census, .. }) => Entry::Census(census),
            Err(reason) => skipped(gc.time_ms, gc.kind, reason),
        });
        let newest_first = state.waiting.iter_mut().rev();
        if let Some(entry) =
            newest_first.filter(|it| matches!(it, Entry::Census(_))).nth(MAX_CENSUSES)
            && let Entry::Census(Census { summary, .. }) = entry
        {
            *entry = skipped(summary.time_ms, summary.kind, Stop::SlowDisk);
        }
        if state.waiting.len() > MAX_ENTRIES {
            state.waiting.pop_front();
        }
        drop(state);
        self.signal.wake();
        self.delivered.notify_all();
    }

    /// Adds an entry that is of no collection.
    pub fn post(&self, entry: Entry) {
        let mut state = lock(&self.state);
        if state.waiting.len() < MAX_ENTRIES {
            state.waiting.push_back(entry);
        }
        drop(state);
        self.signal.wake();
    }

    /// The census of the newest collection, if that gave one.
    pub fn newest(&self) -> Option<Receipt> {
        lock(&self.state).newest?.1.ok()
    }

    pub fn drain(&self, entries: &mut Vec<Entry>) {
        self.stalled.store(false, Relaxed);
        entries.extend(lock(&self.state).waiting.drain(..));
    }

    /// Waits for the outcome of a collection that began after the one numbered `after`.
    pub fn await_newer(&self, after: u64, timeout: Duration) -> Option<Result<Receipt, Stop>> {
        let newer = |state: &State| state.newest.filter(|&(number, _)| number > after);
        let waited =
            self.delivered.wait_timeout_while(lock(&self.state), timeout, |it| newer(it).is_none());
        newer(&waited.unwrap_or_else(PoisonError::into_inner).0).map(|(_, result)| result)
    }

    /// Waits, not for long, until all that has been delivered is on disk.
    pub fn flush(&self) {
        if !self.stalled.load(Relaxed) {
            self.signal.wake();
            self.stalled.fetch_or(!self.signal.await_written(WRITE_PATIENCE), Relaxed);
        }
    }
}
