//! The answer. Its fields are those of `hookspot diff OLD NEW --json`, which `docs/reading.md` describes.

use serde::Serialize;

use crate::analysis::owners::Owner;
use crate::graph::Head;

/// Each list goes from the most growth to the most loss. What no root reaches is in no figure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub from: Total,
    pub to: Total,
    pub bytes_change: i64,
    pub instances_change: i64,
    /// An owner that has changed by less is not listed.
    pub min_change_bytes: u64,
    /// No two have an object in common.
    pub owners: Vec<OwnerChange>,
    /// The part of `bytes_change` that none of `owners` has.
    pub unattributed_bytes_change: i64,
    pub classes: Vec<ClassChange>,
}

/// One of the two heaps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Total {
    pub graph: Head,
    pub notes: Vec<String>,
    pub reachable_bytes: u64,
    pub reachable_objects: u64,
    pub uncertain_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OwnerChange {
    /// As it is in the heap where it is larger, but with its sizes in the new one.
    #[serde(flatten)]
    pub owner: Owner,
    pub bytes_change: i64,
    pub objects_change: i64,
    pub native_bytes_change: i64,
    /// The classes, and the fields within it, that account for the most of that.
    pub changed_classes: Vec<PartChange>,
    pub changed_fields: Vec<PartChange>,
    /// If both graphs have names, the members that have changed most.
    pub changed_names: Vec<NameChange>,
}

impl OwnerChange {
    /// In the heap and outside it.
    pub fn all_bytes_change(&self) -> i64 {
        self.bytes_change + self.native_bytes_change
    }

    pub fn old_bytes(&self) -> u64 {
        self.owner.retained_bytes.saturating_add_signed(-self.bytes_change)
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartChange {
    pub name: String,
    pub objects_change: i64,
    pub bytes_change: i64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NameChange {
    pub name: String,
    pub retained_bytes: u64,
    pub bytes_change: i64,
}

/// The classes of one name in all loaders, as they are in the new heap.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ClassChange {
    /// As `jcmd` spells it, with `*` for what a generator varies.
    pub name: String,
    pub instances: u64,
    pub bytes: u64,
    pub instances_change: i64,
    pub bytes_change: i64,
}
