//! Why a census, or a part of it, was given up.

use std::sync::atomic::Ordering::Relaxed;

use crate::probes::SHORT_OF_MEMORY;

/// The text of each is what a recording keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("the JVM was exiting")]
    Exiting,
    #[error("the agent was being detached")]
    Detaching,
    #[error("a full GC aborted the cycle")]
    Aborted,
    #[error("hooks of the heap probe were switched off or overwritten")]
    Switched,
    #[error("the agent ran out of native memory")]
    NoMemory,
    #[error("the heap was filling up, so the census made way for the collector")]
    Pressure,
    #[error("the heap was filling up in an earlier cycle, so this one was spared the walk")]
    BackingOff,
    #[error("the heap is so full that asking for a collection could cause an OutOfMemoryError")]
    HeapFull,
    #[error("a young GC had failed, and left live objects in eden")]
    FailedPromotion,
    #[error("a worker failed")]
    WorkerFailed,
    #[error("the disk was too slow")]
    SlowDisk,
    #[error("on this JDK a full GC gives a graph only with class unloading on")]
    NeedsClassUnloading,
    #[error("it was cancelled")]
    Cancelled,
    #[error("it was not read as fast as it was written, and the collector cannot wait")]
    SlowReader,
    #[error("the heap has something that the file's format cannot hold")]
    Unencodable,
    #[error("the collection had begun before the request, or showed no roots")]
    Unprepared,
    #[error(
        "the program ran out of room during the cycle, so the collector finished it in a pause"
    )]
    Degenerated,
    #[error("the collector's marks are not laid out as the hook table says")]
    UnknownLayout,
    #[error(
        "on this processor new objects can be read only with membarrier, which the kernel refuses"
    )]
    NoBarrier,
}

impl Stop {
    /// Whether the next collection may well do better.
    pub fn may_pass(self) -> bool {
        matches!(
            self,
            Self::Aborted
                | Self::Pressure
                | Self::BackingOff
                | Self::FailedPromotion
                | Self::Unprepared
                | Self::Degenerated
        )
    }
}

/// Fails once the process's allocator has.
#[inline(always)]
pub fn has_memory() -> Result<(), Stop> {
    if SHORT_OF_MEMORY.load(Relaxed) { Err(Stop::NoMemory) } else { Ok(()) }
}
