//! What probes hand to the writer.

use serde::{Deserialize, Serialize};

use super::barriers::Barriers;
use super::census::{Census, GcKind};
use super::jit::{Batch, Compile, Touched, Transition};
use super::process::Process;
use super::shortage::{Occupancy, OutOfMemory};

/// The JVM that a recording is of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Its process id, in its own namespace.
    pub pid: u32,
    /// When the recording began, in milliseconds since the Unix epoch.
    pub start_ms: u64,
    /// Its version string.
    pub jvm_version: String,
    /// Its collector, such as `G1`.
    pub collector: String,
    /// Its main class or jar, without arguments.
    pub main: String,
    /// Whether the agent records each `OutOfMemoryError`. Earlier releases did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub records_errors: bool,
}

/// One thing that a probe has to record.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// A heap census.
    Census(Census),
    /// A collection that gave no census.
    Skipped(Skipped),
    /// The `marking` probe's counts for one collection.
    Marking(Marking),
    /// Methods that the `touched` probe has seen.
    Touched(Touched),
    /// Tasks that the `compiles` probe has seen.
    Compiles(Batch<Compile>),
    /// Changes that the `inline-caches` probe has seen.
    Transitions(Batch<Transition>),
    /// A reading of the `barriers` probe.
    Barriers(Barriers),
    /// An `OutOfMemoryError` for want of heap, as earlier releases recorded some.
    HeapRanOut(HeapRanOut),
    /// An `OutOfMemoryError`.
    OutOfMemory(OutOfMemory),
    /// What a collection has left in use.
    Occupancy(Occupancy),
    /// The exit code of the process. One that crashes or is killed leaves none.
    Exit(i32),
    /// A reading of the memory of the whole process.
    Process(Process),
}

/// A collection that gave no census.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    /// When it began, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The kind of collection.
    pub kind: GcKind,
    /// Why there is no census.
    pub reason: String,
}

/// An `OutOfMemoryError` for want of heap. Earlier releases recorded it where the censuses might not show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeapRanOut {
    /// When the collection that failed to make room began, in milliseconds since the Unix epoch.
    pub time_ms: u64,
}

/// Calls of each marking hook in one collection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marking {
    /// When it began, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The kind of collection.
    pub kind: GcKind,
    /// Its cause, in HotSpot's words.
    pub cause: String,
    /// Every hook of the probe.
    pub hooks: Vec<MarkingHook>,
}

/// One marking hook in one collection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkingHook {
    /// The hook's name in the table.
    pub name: String,
    /// Whether it was patched in while the collection ran.
    pub armed: bool,
    /// How often it was called.
    pub calls: u64,
}
