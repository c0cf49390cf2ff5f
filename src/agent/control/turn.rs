//! The queue of clients that need the heap probe to themselves.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};

use super::census::BEAT;
use super::client::Client;
use super::protocol::Reply;
use crate::agent::faults::Result;
use crate::agent::lifecycle;
use crate::probes::lock;

/// The first has the turn.
static QUEUE: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());
static MOVED: Condvar = Condvar::new();

/// A place in the queue, until it is dropped.
pub(super) struct Turn(u64);

impl Turn {
    /// Waits for those who came earlier. It fails if the client goes meanwhile.
    pub fn take(client: &Client) -> Result<Self> {
        let turn = Self::join();
        while !turn.comes_soon(client) {
            client.wait(Default::default()).then_some(()).ok_or("it was cancelled")?;
        }
        Ok(turn)
    }

    /// For work that must be done even if the client has gone.
    pub fn insist(client: &Client) -> Self {
        let turn = Self::join();
        while !turn.comes_soon(client) {}
        turn
    }

    /// For a client that may make a heap probe. There can be only one, and unless the session's is
    /// on, a graph has its own.
    pub fn take_unless_probe_is_on(client: &Client) -> Result<Option<Self>> {
        let taker = lifecycle::session().and_then(|session| lock(&session.roster).census_taker());
        taker.is_none().then(|| Self::take(client)).transpose()
    }

    fn join() -> Self {
        static NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NUMBER.fetch_add(1, Relaxed);
        lock(&QUEUE).push_back(number);
        Self(number)
    }

    /// Waits for a beat at most, and then tells the client if it must wait longer.
    fn comes_soon(&self, client: &Client) -> bool {
        let is_first = |queue: &VecDeque<u64>| queue.front() == Some(&self.0);
        drop(MOVED.wait_timeout_while(lock(&QUEUE), BEAT, |queue| !is_first(queue)));
        let has_come = is_first(&lock(&QUEUE));
        if !has_come {
            let stage = "waiting for another command".into();
            client.send(&Reply::Progress { stage, percent: None });
        }
        has_come
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&QUEUE).retain(|&number| number != self.0);
        MOVED.notify_all();
    }
}
