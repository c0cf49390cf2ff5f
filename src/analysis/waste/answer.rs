//! The answer. Its fields are those of `hookspot waste --json`, which `docs/waste.md` describes.

use serde::Serialize;

use crate::analysis::owners::{Amount, Step};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// What the roots reach. Nothing else is looked at.
    pub live_bytes: u64,
    pub live_objects: u64,
    pub unreached_bytes: u64,
    /// How many bytes may be missing or misplaced, since the program changed them meanwhile.
    pub uncertain_bytes: u64,
    /// Of all findings, listed or not, in which no byte is counted twice.
    pub wasted_bytes: u64,
    /// Their share of `live_bytes`, from 0 to 1.
    pub wasted_share: f64,
    /// What none of `findings` has.
    pub unlisted_bytes: u64,
    pub has_hashes: bool,
    /// The primitive arrays of whose contents nothing is known.
    pub uncompared: Amount,
    /// Largest first.
    pub findings: Vec<Finding>,
    /// All findings by their kind, largest first.
    pub kinds: Vec<Total>,
    /// Each by itself on the heap as it is, so they overlap with the findings and with each other.
    pub flags: Vec<Flag>,
}

/// One kind of waste under one field.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub kind: Kind,
    /// The field to change, as in `com.example.Customer.country`, or else the root.
    pub holder: String,
    /// The field or root that keeps the object with that field. For a static field it is the same.
    pub owner: String,
    /// That of one example, and the last field on the way to it.
    pub class: String,
    pub field: String,
    /// The strings, arrays, boxes or collections that could go or shrink.
    pub count: u64,
    pub wasted_bytes: u64,
    pub cure: &'static str,
    /// From a root to the example.
    pub path: Vec<Step>,
    /// For equal strings, if the graph has a sample of strings: the values that waste the most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commonest: Vec<CommonValue>,
}

/// The part of a finding that is copies of one value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CommonValue {
    pub value: String,
    pub count: u64,
    pub wasted_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Total {
    pub kind: Kind,
    pub count: u64,
    pub wasted_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    EqualStrings,
    EqualArrays,
    EmptyCollections,
    UnusedCapacity,
    MostlyNull,
    MostlyZero,
    BoxedNumbers,
    CollectionNodes,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Self::EqualStrings => "equal strings",
            Self::EqualArrays => "equal arrays",
            Self::EmptyCollections => "empty collections",
            Self::UnusedCapacity => "unused capacity",
            Self::MostlyNull => "arrays that are mostly null",
            Self::MostlyZero => "arrays that are mostly zero",
            Self::BoxedNumbers => "boxed numbers",
            Self::CollectionNodes => "nodes of collections",
        }
    }

    /// What a finding's count is of.
    pub fn noun(self) -> &'static str {
        match self {
            Self::EqualStrings => "string",
            Self::EqualArrays | Self::MostlyNull | Self::MostlyZero => "array",
            Self::BoxedNumbers => "number",
            Self::EmptyCollections | Self::UnusedCapacity | Self::CollectionNodes => "collection",
        }
    }

    /// The change whose saving is given.
    pub fn cure(self) -> &'static str {
        match self {
            Self::EqualStrings => {
                "Keep one string for each value, by intern() or a map of your own."
            }
            Self::EqualArrays => "If they are never written to, keep one array for each value.",
            Self::EmptyCollections => "Make each on first use, or share one such as List.of().",
            Self::UnusedCapacity => {
                "Give each the capacity that it needs, or trim it once it is filled."
            }
            Self::MostlyNull | Self::MostlyZero => {
                "Allocate them when needed and only as long as needed, or store just what is set."
            }
            Self::BoxedNumbers => "Use a primitive field, array or collection, such as fastutil's.",
            Self::CollectionNodes => {
                "Use one that is made of arrays: ArrayList, ArrayDeque, or open addressing."
            }
        }
    }
}

/// What an option of the JVM would save.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Flag {
    pub flag: &'static str,
    pub saved_bytes: u64,
    /// What it takes besides.
    pub condition: &'static str,
}
