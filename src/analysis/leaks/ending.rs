//! How full a heap is, and what a JVM has run out of.

use serde::Serialize;

use crate::analysis::growth::Point;
use crate::recording::{GcKind, OutOfMemory, Recording, Resource, Snapshot};

const NEARLY_FULL: f64 = 0.9;
/// Parallel may give two ninths of the heap to survivor spaces, which are empty after a full GC.
const PARALLEL_USABLE: f64 = 0.8;
/// How long a JVM may take to end after an `OutOfMemoryError`, and how many censuses it may give meanwhile.
pub const AFTERMATH_MS: u64 = 30_000;
pub const AFTERMATH_SNAPSHOTS: usize = 4;
/// The causes of a full GC that nobody asked for.
const FOR_ROOM: [&str; 7] = [
    "Allocation Failure",
    "Ergonomics",
    "G1 Evacuation Pause",
    "G1 Compaction Pause",
    "G1 Humongous Allocation",
    "G1 Preventive Collection",
    "GCLocker Initiated GC",
];

/// A JVM in trouble.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ending {
    pub state: Fullness,
    /// The snapshot that shows it, or the last before the error, if there is one.
    pub snapshot: Option<u64>,
    pub time_ms: u64,
    pub used_bytes: u64,
    pub heap_max: u64,
    /// If the error is inferred, how many full GCs in a row freed next to nothing.
    pub futile_collections: usize,
    /// Whether the agent has seen the error itself.
    pub recorded: bool,
    /// Whether growth of the heap can be to blame. It is not for a request that no heap of this size could meet.
    #[serde(skip)]
    pub is_filled: bool,
    /// When the heap last lost a quarter of what it had. What came before is of another heap.
    #[serde(skip)]
    pub since_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fullness {
    NearlyFull,
    /// There was an `OutOfMemoryError` for want of heap.
    RanOut,
    OutOfMetaspace,
    OutOfDirectMemory,
    OutOfThreads,
    /// There was one for any other reason.
    OtherError,
}

impl Fullness {
    pub fn is_of_heap(self) -> bool {
        matches!(self, Self::NearlyFull | Self::RanOut)
    }
}

impl From<Resource> for Fullness {
    fn from(resource: Resource) -> Self {
        match resource {
            Resource::Heap => Self::RanOut,
            Resource::Metaspace => Self::OutOfMetaspace,
            Resource::DirectMemory => Self::OutOfDirectMemory,
            Resource::Threads => Self::OutOfThreads,
            _ => Self::OtherError,
        }
    }
}

impl Ending {
    fn new(state: Fullness, time_ms: u64, used_bytes: u64, heap_max: u64) -> Self {
        Self {
            state,
            snapshot: None,
            time_ms,
            used_bytes,
            heap_max,
            futile_collections: 0,
            recorded: false,
            is_filled: true,
            since_ms: 0,
        }
    }

    pub(super) fn at(snapshot: &Snapshot, state: Fullness, futile_collections: usize) -> Self {
        let ending =
            Self::new(state, snapshot.summary.time_ms, used(snapshot), snapshot.summary.heap_max);
        Self { snapshot: Some(snapshot.number), futile_collections, ..ending }
    }

    pub(super) fn of_error(error: &OutOfMemory, last: Option<&Snapshot>) -> Self {
        Self {
            snapshot: last.map(|it| it.number),
            recorded: true,
            is_filled: matches!(error.resource, Resource::Heap | Resource::Metaspace)
                && error.requested_bytes <= Some(error.heap_max),
            ..Self::new(error.resource.into(), error.time_ms, error.heap_used, error.heap_max)
        }
    }

    /// Whether a graph or a census is of the heap that came to this: it has half of it, which has not emptied since.
    pub fn is_shown_by(&self, point: Point) -> bool {
        point.bytes.saturating_mul(2) >= self.used_bytes && point.time_ms >= self.since_ms
    }
}

/// Whether a graph that has no census is of a heap that is nearly full.
pub fn of_graph(Point { time_ms, bytes, .. }: Point, heap_max: u64) -> Option<Ending> {
    (bytes as f64 >= NEARLY_FULL * heap_max as f64)
        .then(|| Ending::new(Fullness::NearlyFull, time_ms, bytes, heap_max))
}

pub fn is_nearly_full(snapshot: &Snapshot, collector: &str) -> bool {
    let is_parallel = collector.starts_with("Parallel") && is_for_room(snapshot);
    share(snapshot) >= NEARLY_FULL * if is_parallel { PARALLEL_USABLE } else { 1.0 }
}

pub fn collector(recording: &Recording) -> &str {
    recording.origin().map_or("", |origin| &origin.collector)
}

pub fn is_for_room(snapshot: &Snapshot) -> bool {
    snapshot.summary.kind == GcKind::Full && FOR_ROOM.contains(&snapshot.summary.cause.as_str())
}

/// What a full GC leaves in use includes the gaps that it could not close.
pub fn used(snapshot: &Snapshot) -> u64 {
    match snapshot.summary.kind {
        GcKind::Full => snapshot.bytes.max(snapshot.summary.heap_used),
        _ => snapshot.bytes,
    }
}

pub fn share(snapshot: &Snapshot) -> f64 {
    match snapshot.summary.heap_max {
        0 => 0.0,
        max => used(snapshot) as f64 / max as f64,
    }
}
