//! What the join finds. The fields are those of `hookspot why --json`, which `docs/native-owners.md` describes.

use std::ops::{Add, Sub};

use serde::Serialize;

use crate::analysis::allocation::Allocation;
use crate::analysis::dominators::Node;
use crate::graph::ClassId;

/// Memory outside the heap. A direct buffer counts with its capacity, and a block with its header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Bytes {
    #[serde(rename = "native_bytes")]
    pub resident: u64,
    /// With the pages that have never been touched.
    #[serde(rename = "native_allocated_bytes")]
    pub allocated: u64,
    /// The part of `resident` that may be another's.
    #[serde(rename = "native_doubtful_bytes")]
    pub doubtful: u64,
}

impl Bytes {
    pub(super) fn exactly(bytes: u64) -> Self {
        Self { resident: bytes, allocated: bytes, doubtful: 0 }
    }

    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            resident: combine(self.resident, other.resident),
            allocated: combine(self.allocated, other.allocated),
            doubtful: combine(self.doubtful, other.doubtful),
        }
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Bytes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

/// What a chain of pointers to a block starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keeper {
    Object(Node),
    /// An object of that class that only a cleaner has, or that is as good as dead.
    Cleaner(ClassId),
    Jvm,
    /// The variables of a library, by its place among the file's areas.
    Library(u32),
    Mappings,
    /// Nothing, but the first block is newer than the graph's collection.
    New,
    Nothing,
}

impl Keeper {
    pub fn object(self) -> Option<Node> {
        if let Self::Object(node) = self { Some(node) } else { None }
    }
}

/// A block in use, and what keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptBlock {
    pub address: u64,
    pub size: u64,
    pub keeper: Keeper,
    /// Whether it may be another's.
    pub is_doubtful: bool,
    /// If the keeper is a class, its static field's index among the file's fields.
    pub static_field: Option<u32>,
}

/// Blocks that no Java object keeps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unowned {
    pub kind: UnownedKind,
    /// The library, or the class whose cleaner has yet to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub bytes: Bytes,
    pub blocks: u64,
    /// The sizes that have the most bytes.
    pub mostly: Vec<Sizes>,
    /// Where those that were sampled were allocated.
    pub allocations: Vec<Allocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnownedKind {
    /// Nothing points to them, other than such blocks.
    Nothing,
    /// Their objects have been dropped, and wait for a collection or for their cleaners.
    Cleaner,
    Library,
    Jvm,
    /// Only stacks and other anonymous memory point to them.
    Mappings,
    /// They are newer than the graph's collection.
    New,
}

/// Blocks of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Sizes {
    pub size: u64,
    pub blocks: u64,
    pub native_bytes: u64,
}

/// Memory or threads that the program had dropped without closing, and that the graph's collection has freed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FreedByCycle {
    /// The class of the dropped objects, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// How many of them were seen. Of those with threads there may have been more.
    pub objects: u64,
    /// The name of the threads that have ended, or are about to, and how many they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    pub threads: u64,
    /// Resident bytes. Those of threads are an estimate.
    pub native_bytes: u64,
    pub native_allocated_bytes: u64,
    /// With no class, it is only known to have gone meanwhile. The program or the JIT may have freed it.
    pub is_doubtful: bool,
}
