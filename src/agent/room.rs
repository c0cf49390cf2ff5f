//! Keeps a graph from taking memory that the JVM's cgroup, or the machine, cannot spare.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};

use super::faults::{self, Result};
use super::threads;
use crate::memory::{self, Limits, Memory};
use crate::probes::heap::GraphOrder;

/// What a graph needs at least besides its tables, which take a hundredth of the heap.
const FIXED_BYTES: u64 = 5 << 20;
/// The graph's bytes that wait for their reader get one part in so many of what can be spared besides.
const PIPE_SHARE: u64 = 8;
const ADVICE: &str = "give the JVM's container more memory";

/// The memory that a graph takes in a JVM, by that JVM's folder in `/proc`.
pub fn needed(process: &Path) -> u64 {
    // ZGC's heap is shared memory.
    FIXED_BYTES + memory::resident(process, &["RssAnon:", "RssShmem:"]) / 100
}

/// Refuses a graph that needs more than can be spared under the JVM's `limits`.
pub fn check(limits: &Limits, needed: u64) -> Result<()> {
    limits.now().map_or(Ok(()), |memory| memory.check(needed, "taking a graph", ADVICE))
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
        let needed = needed(Path::new("/proc/self"));
        check(&limits, needed)?;
        let free = limits.now().map_or(u64::MAX, |it| it.free);
        graph.pipe.narrow_to(free.saturating_sub(needed) / PIPE_SHARE);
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
