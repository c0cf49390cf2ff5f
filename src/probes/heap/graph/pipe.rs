//! Carries a graph's bytes from the collector's thread, which must do no I/O, to one that may.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::probes::heap::stop::Stop;
use crate::probes::{Signal, lock};

/// The bytes that may wait: if memory is plentiful, and at least.
const CAPACITY: usize = 8 << 20;
const LEAST_CAPACITY: usize = 2 << 20;

/// What the census of a graph's collection has found.
#[derive(Clone, Copy, Default)]
pub struct Start {
    pub time_ms: u64,
    pub objects: u64,
    pub bytes: u64,
}

pub enum Chunk {
    /// A graph begins. Whatever came before was given up.
    Start(Start),
    Bytes(Vec<u8>),
    /// The graph is whole. Nothing follows.
    End,
    /// The graph was given up. Another may start.
    Abandoned,
}

/// It takes attempts at one graph, until one succeeds or it is closed.
#[derive(Default)]
pub struct Pipe {
    state: Mutex<State>,
    changed: Condvar,
    /// Woken for each chunk, for a reader that has other work too.
    reader: Option<Arc<Signal>>,
    /// By how much it is narrower than [`CAPACITY`].
    narrowed_by: AtomicUsize,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    /// The number of the latest attempt. A full GC may start one while a cycle's has yet to notice.
    attempt: u64,
    /// The time of the census of the latest attempt.
    time_ms: Option<u64>,
    is_closed: bool,
    is_complete: bool,
    /// Whether the objects are complete, and another thread is yet to send the rest.
    is_held: bool,
}

/// One attempt's end of the pipe. Unless it is finished, dropping it tells the reader so.
pub struct Sender<'a> {
    pipe: &'a Pipe,
    attempt: u64,
    /// Whether it sends what follows the objects of a graph that is held.
    is_rest: bool,
}

impl Pipe {
    pub fn waking(reader: Arc<Signal>) -> Self {
        Self { reader: Some(reader), ..Self::default() }
    }

    /// Lets no more than about so many bytes wait.
    pub fn narrow_to(&self, bytes: u64) {
        self.narrowed_by
            .store(CAPACITY - (bytes as usize).clamp(LEAST_CAPACITY, CAPACITY), Relaxed);
    }

    pub(super) fn start(&self, start: Start) -> Result<Sender<'_>, Stop> {
        let mut state = lock(&self.state);
        if state.is_complete || state.is_closed {
            return Err(Stop::Cancelled);
        }
        let time_ms = Some(start.time_ms);
        *state = State { attempt: state.attempt + 1, time_ms, ..State::default() };
        let sender = Sender { pipe: self, attempt: state.attempt, is_rest: false };
        drop(state);
        sender.push(Chunk::Start(start)).map(|()| sender)
    }

    /// Goes on with a graph that was [held](Sender::hold).
    pub(super) fn resume(&self) -> Sender<'_> {
        Sender { pipe: self, attempt: lock(&self.state).attempt, is_rest: true }
    }

    /// Whether more chunks may come.
    pub fn is_flowing(&self) -> bool {
        let state = lock(&self.state);
        state.is_held || !state.is_complete && !state.is_closed
    }

    /// The next chunk, if one comes within `timeout`.
    pub fn receive(&self, timeout: Duration) -> Option<Chunk> {
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), timeout, |it| it.chunks.is_empty());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let chunk = state.chunks.pop_front()?;
        state.bytes -= chunk.size();
        drop(state);
        self.changed.notify_all();
        Some(chunk)
    }

    /// Says that nobody wants the graph any more.
    pub fn close(&self) {
        self.reset(true);
    }

    /// Makes it ready for another graph.
    pub fn reopen(&self) {
        self.reset(false);
    }

    fn reset(&self, is_closed: bool) {
        let mut state = lock(&self.state);
        let time_ms = state.time_ms;
        *state = State { attempt: state.attempt + 1, time_ms, is_closed, ..State::default() };
        drop(state);
        self.changed.notify_all();
    }

    /// Lets no other attempt start. What has been sent can still be received.
    pub fn retire(&self) {
        lock(&self.state).is_closed = true;
    }

    /// The time of the census whose graph was begun last.
    pub fn time_ms(&self) -> Option<u64> {
        lock(&self.state).time_ms
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }

    pub fn is_complete(&self) -> bool {
        lock(&self.state).is_complete
    }
}

impl Chunk {
    fn size(&self) -> usize {
        if let Self::Bytes(bytes) = self { bytes.capacity() } else { 0 }
    }
}

impl Sender<'_> {
    /// The pipe takes `chunk` even if it has no room. The writer then waits before it makes more.
    pub fn push(&self, chunk: Chunk) -> Result<(), Stop> {
        let mut state = lock(&self.pipe.state);
        self.check(&state)?;
        state.bytes += chunk.size();
        state.is_complete |= matches!(chunk, Chunk::End);
        state.is_held &= matches!(chunk, Chunk::Bytes(_));
        state.chunks.push_back(chunk);
        drop(state);
        self.pipe.changed.notify_all();
        self.pipe.reader.iter().for_each(|reader| reader.wake());
        Ok(())
    }

    /// Ends the attempt as a success, and leaves the end of the graph to [`Pipe::resume`].
    pub fn hold(self) -> Result<(), Stop> {
        let mut state = lock(&self.pipe.state);
        self.check(&state).map(|()| (state.is_complete, state.is_held) = (true, true))
    }

    fn check(&self, state: &State) -> Result<(), Stop> {
        let is_its_turn = if self.is_rest { state.is_held } else { !state.is_complete };
        (state.attempt == self.attempt && is_its_turn).then_some(()).ok_or(Stop::Cancelled)
    }

    /// Waits for so long at most, and returns whether there is room.
    pub fn await_room(&self, timeout: Duration) -> bool {
        // The reader of an unasked graph must first see whether its memory can be spared.
        let is_unseen = |state: &State| {
            self.pipe.reader.is_some() && matches!(state.chunks.front(), Some(Chunk::Start(_)))
        };
        let capacity = CAPACITY - self.pipe.narrowed_by.load(Relaxed);
        let is_full = |state: &mut State| state.bytes >= capacity || is_unseen(state);
        let waited = self.pipe.changed.wait_timeout_while(lock(&self.pipe.state), timeout, is_full);
        !is_full(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}

impl Drop for Sender<'_> {
    fn drop(&mut self) {
        let _ = self.push(Chunk::Abandoned);
    }
}
