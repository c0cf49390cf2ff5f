//! The least that collections have left in use lately. It bounds the live heap from above, and costs
//! no marking.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::probes::{Signal, lock};

/// The least time between two readings.
const WINDOW: Duration = Duration::from_secs(2);

pub struct Floor {
    state: Mutex<State>,
    signal: Arc<Signal>,
}

struct State {
    since: Instant,
    lowest: u64,
    reading: Option<u64>,
}

impl Floor {
    pub fn new(signal: Arc<Signal>) -> Self {
        let state = State { since: Instant::now(), lowest: u64::MAX, reading: None };
        Self { state: Mutex::new(state), signal }
    }

    /// Notes what a collection has left. The writer thread is woken for a reading only if it has taken
    /// the one before.
    pub fn note(&self, now: Instant, used: u64) {
        let mut state = lock(&self.state);
        state.lowest = state.lowest.min(used);
        if now - state.since >= WINDOW {
            if state.reading.is_none() {
                self.signal.wake();
            }
            *state = State { since: now, lowest: u64::MAX, reading: Some(state.lowest) };
        }
    }

    /// The latest reading, unless it has been taken.
    pub fn take(&self) -> Option<u64> {
        lock(&self.state).reading.take()
    }
}
