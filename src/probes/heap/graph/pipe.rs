//! Carries a graph's bytes from the collector's thread, which must do no I/O, to one that may.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::probes::heap::stop::Stop;
use crate::probes::lock;

/// The bytes that may wait.
const CAPACITY: usize = 8 << 20;

pub enum Chunk {
    /// A graph begins. Whatever came before was given up.
    Start,
    Bytes(Vec<u8>),
}

#[derive(Default)]
pub struct Pipe {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    is_closed: bool,
    /// Set when a whole graph has been sent.
    is_complete: bool,
}

impl Pipe {
    pub(super) fn start(&self) -> Result<(), Stop> {
        let mut state = lock(&self.state);
        if state.is_complete {
            return Err(Stop::Cancelled);
        }
        (state.chunks, state.bytes) = (VecDeque::new(), 0);
        drop(state);
        self.push(Chunk::Start, 0)
    }

    /// It takes `bytes` even if it has no room. The writer then waits before it makes more.
    pub(super) fn send(&self, bytes: Vec<u8>) -> Result<(), Stop> {
        let size = bytes.capacity();
        self.push(Chunk::Bytes(bytes), size)
    }

    /// Sends a graph's last bytes. No other can start after it.
    pub(super) fn finish(&self, bytes: Vec<u8>) -> Result<(), Stop> {
        self.send(bytes).map(|()| lock(&self.state).is_complete = true)
    }

    fn push(&self, chunk: Chunk, size: usize) -> Result<(), Stop> {
        let mut state = lock(&self.state);
        if state.is_closed {
            return Err(Stop::Cancelled);
        }
        state.chunks.push_back(chunk);
        state.bytes += size;
        drop(state);
        self.changed.notify_all();
        Ok(())
    }

    /// Waits for so long at most, and returns whether there is room.
    pub(super) fn await_room(&self, timeout: Duration) -> bool {
        let is_full = |state: &mut State| state.bytes >= CAPACITY;
        let waited = self.changed.wait_timeout_while(lock(&self.state), timeout, is_full);
        !is_full(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// The next chunk, if one comes within `timeout`.
    pub fn receive(&self, timeout: Duration) -> Option<Chunk> {
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), timeout, |it| it.chunks.is_empty());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let chunk = state.chunks.pop_front()?;
        if let Chunk::Bytes(bytes) = &chunk {
            state.bytes -= bytes.capacity();
        }
        drop(state);
        self.changed.notify_all();
        Some(chunk)
    }

    /// Says that nobody wants the graph any more.
    pub fn close(&self) {
        *lock(&self.state) = State { is_closed: true, ..State::default() };
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }

    pub fn is_complete(&self) -> bool {
        lock(&self.state).is_complete
    }
}
