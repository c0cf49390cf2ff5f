//! What the `native` probe adds to a graph. The records are stored by position, so they are fixed.

use serde::{Deserialize, Serialize};

use super::model::StackId;

/// Memory outside the heap whose allocation was sampled, and that has not been given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeSample {
    pub kind: NativeKind,
    pub address: u64,
    /// The bytes that were asked for, or what is left of a mapping.
    pub size: u64,
    /// The bytes that it stands for, as in a [`Sample`](super::model::Sample). Of a mapping only the
    /// resident pages count.
    pub bytes: u64,
    /// When it was allocated, in milliseconds since 1970.
    pub time_ms: u64,
    /// Native frames, and then the Java frames that called them.
    pub stack: StackId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NativeKind {
    /// From `malloc`, its kin, or C++'s `new`.
    Block,
    /// From `mmap`, with no file.
    Mapping,
}
