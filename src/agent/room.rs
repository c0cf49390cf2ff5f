//! Keeps a graph from taking memory that the JVM's cgroup, or the machine, cannot spare.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};

use super::faults::{self, Result};
use super::threads;
use crate::memory::{self, Limits, Memory};
use crate::probes::heap::GraphOrder;

/// What a graph needs at least besides its tables, which take a hundredth of the heap.
const FIXED_BYTES: u64 = 3 << 20;
/// What the agent takes besides, if it has yet to be loaded.
pub const AGENT_BYTES: u64 = 3 << 20;
/// With no more than this to spare, what the agent keeps between two graphs may decide whether the second fits.
const SCARCE_BYTES: u64 = 64 << 20;
/// The graph's bytes that wait for their reader get one part in so many of what can be spared besides.
const PIPE_SHARE: u64 = 8;
const ADVICE: &str = "give the JVM's container more memory";

/// Whether that was so when the last graph began.
pub(super) static IS_SCARCE: AtomicBool = AtomicBool::new(false);

/// The memory that a graph takes in a JVM, by that JVM's folder in `/proc`.
pub fn needed(process: &Path) -> u64 {
    // ZGC's heap is shared memory.
    FIXED_BYTES + memory::resident(process, &["RssAnon:", "RssShmem:"]) / 100
}

/// Refuses a graph that needs more than can be spared under the JVM's `limits`.
/// Gives how much can be spared besides.
pub fn check(limits: &Limits, needed: u64) -> Result<u64> {
    let Some(memory) = limits.now() else { return Ok(u64::MAX) };
    memory.check(needed, "taking a graph", ADVICE).map(|()| memory.free - needed)
}

/// Why a graph was cancelled.
pub fn gave_way(memory: &Memory) -> String {
    format!(
        "the graph was given up, as {memory} was nearly reached and the kernel might have killed \
         the JVM; try again when it is less busy, or {ADVICE}"
    )
}

/// While this lives, a graph is cancelled as soon as memory runs short. That takes a thread, since
/// whoever passes the graph on may be waiting for a client or a disk. A process that has run out of
/// threads is looked at with each [`verdict`](Self::verdict) instead.
pub(super) struct Watch {
    shortage: Arc<OnceLock<Memory>>,
    _stop: mpsc::Sender<()>,
    unwatched: Option<Limits>,
}

impl Watch {
    /// Fails if there is no room for the graph to begin with.
    pub fn start(graph: Arc<GraphOrder>) -> Result<Self> {
        let limits = Limits::own();
        let spare = check(&limits, needed(Path::new("/proc/self")))?;
        graph.pipe.narrow_to(spare / PIPE_SHARE);
        IS_SCARCE.store(spare <= SCARCE_BYTES, Relaxed);
        let ((_stop, stopped), shortage) = (mpsc::channel(), Arc::new(OnceLock::new()));
        let found = shortage.clone();
        let thread = threads::spawn("hookspot-room", move || {
            while let Some(memory) = limits.now() {
                if memory.is_short() {
                    let _ = found.set(memory);
                    graph.pipe.close();
                    return faults::wake_writer();
                } else if stopped.recv_timeout(memory.safe_time()) != Err(RecvTimeoutError::Timeout)
                {
                    return;
                }
            }
        });
        Ok(Self { shortage, _stop, unwatched: thread.is_err().then(Limits::own) })
    }

    /// Why it has cancelled the graph, if it has.
    pub fn verdict(&self) -> Option<String> {
        let now = self.unwatched.as_ref().and_then(Limits::now).filter(Memory::is_short);
        self.shortage.get().or(now.as_ref()).map(gave_way)
    }
}
