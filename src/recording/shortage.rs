//! The signs that a JVM is short of memory: its errors, and the peaks of its heap.

use serde::{Deserialize, Serialize};

use super::location::Location;

/// An `OutOfMemoryError`, where it was raised. It is stored as JSON, and may gain fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutOfMemory {
    /// When it was raised, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// How many there have been, with this one. Of a flood only some are recorded.
    pub number: u64,
    /// What ran out.
    pub resource: Resource,
    /// Its message, if that is one of the JVM's own.
    pub message: Option<String>,
    /// The size of the allocation that failed, for the heap and for metaspace.
    pub requested_bytes: Option<u64>,
    /// The name of its thread. For a virtual thread it is the carrier's.
    pub thread: String,
    /// That thread's frames, the innermost first.
    pub stack: Vec<Location>,
    /// Whether the outermost callers were left out.
    pub truncated: bool,
    /// The bytes of the heap that were in use.
    pub heap_used: u64,
    /// The most that the heap can have.
    pub heap_max: u64,
    /// If the error was to have a graph: the time of one that was written while the allocation waited, or
    /// else `time_ms`, after which the thread has waited for one.
    pub graph_since_ms: Option<u64>,
}

/// What an [`OutOfMemory`] is for want of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Resource {
    /// Room in the heap, or time for anything but collecting it.
    Heap,
    /// Room for classes.
    Metaspace,
    /// Room for direct buffers.
    DirectMemory,
    /// Another thread.
    Threads,
    /// A longer array than Java has.
    ArrayLength,
    /// Memory for the JDK's native code, or for `Unsafe`.
    NativeMemory,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// What one collection, which may be a young one, has left in use. Only the turning points are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occupancy {
    /// When it ended, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The bytes in use, with the garbage in what it has not collected.
    pub bytes: u64,
    /// How much more that is than the collection before has left, or any of the last five to ten seconds.
    pub rise_bytes: u64,
    /// The most that the heap can have.
    pub heap_max: u64,
}

impl Occupancy {
    /// The least rise that makes a spike in this heap.
    pub fn least_spike(&self) -> u64 {
        (self.heap_max / 5).max(1)
    }

    /// Whether the heap has risen fast enough for a spike. It is one if it falls back.
    pub fn is_surging(&self) -> bool {
        self.rise_bytes >= self.least_spike()
    }

    /// What it has risen from.
    pub fn base_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.rise_bytes)
    }
}
