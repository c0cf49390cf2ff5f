//! The answer. Its fields are those of `hookspot why --json`, which `docs/why.md` describes.

use serde::Serialize;

use crate::analysis::allocation::Allocation;
use crate::analysis::dominators::Node;
use crate::analysis::footprint::Footprint;
use crate::analysis::keys::MapKeys;
use crate::analysis::native::{FreedByCycle, Unowned};
use crate::analysis::native_sites::NativeSite;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The memory of the whole process, if the graph has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Footprint>,
    /// All that the graph has, with what no root reaches.
    pub live_bytes: u64,
    pub live_objects: u64,
    /// The same without that, which is what every text calls live.
    pub reachable_bytes: u64,
    pub reachable_objects: u64,
    /// How many bytes the sizes may be off by together, since the program changed them meanwhile.
    pub uncertain_bytes: u64,
    /// What none of `owners` has.
    pub unattributed_bytes: u64,
    /// What only soft references keep. Like the next three, it is an owner if it is large enough,
    /// and otherwise a part of `unattributed_bytes`.
    pub soft_bytes: u64,
    pub weak_bytes: u64,
    pub finalizer_bytes: u64,
    pub unreached_bytes: u64,
    /// What objects keep outside the heap: direct buffers, and what is resident of native blocks.
    pub native_bytes: u64,
    pub dangling_references: u64,
    /// All instances of the classes that were asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<Amount>,
    /// Largest first. No two have an object in common.
    pub owners: Vec<Owner>,
    /// The owners of the most `native_bytes`. They may overlap with `owners`.
    pub native_owners: Vec<Owner>,
    /// The native blocks that no object keeps. Empty if the graph has no blocks.
    pub native_unowned: Vec<Unowned>,
    pub native_freed: Vec<FreedByCycle>,
    /// For how long native allocations have been sampled, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_sampled_seconds: Option<f64>,
    /// The largest of the sampled mappings, and of the sampled blocks if the graph has no blocks.
    pub native_sites: Vec<NativeSite>,
    /// Why native blocks, or some of their owners, are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

/// One object or several of one kind, with all that they retain.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// The field to blame, as in `com.example.Shop.sessions`, or else the root.
    pub holder: String,
    /// Whether some of its many `instances` have other holders.
    pub holder_is_example: bool,
    pub kind: Link,
    /// The path to the owner without addresses, counts or serial numbers. The same owner has the
    /// same key in another graph of the same program, and the key of a part of it starts with it.
    pub key: String,
    /// The class of the objects at its top, and how many they are.
    pub class: String,
    pub instances: u64,
    /// The nearest name that tells it from others like it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What tells it from another owner with that holder and name, such as `via Shop.archive`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distinction: Option<String>,
    pub retained_bytes: u64,
    pub retained_objects: u64,
    /// By how much `retained_bytes` may be off, since the program changed it while the graph was taken.
    pub uncertain_bytes: u64,
    /// What it retains besides, which other owners in the list have.
    pub listed_apart_bytes: u64,
    /// The part of `retained_bytes` that is in replaced arrays, whose holder is inferred.
    pub inferred_bytes: u64,
    pub native_bytes: u64,
    /// With the pages of its blocks that have never been touched.
    pub native_allocated_bytes: u64,
    /// The part of `native_bytes` that may be another owner's, or nobody's.
    pub native_doubtful_bytes: u64,
    /// For one of `native_owners`, where its sampled blocks were allocated.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub native_allocations: Vec<Allocation>,
    /// Its instances of the classes that were asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<Amount>,
    /// Its largest classes.
    pub mostly: Vec<Share>,
    /// Other objects at its top, each kind with its retained bytes: the pools of a group of threads.
    pub together: Vec<Share>,
    /// If the graph has keys: its large maps, and the keys under which it is itself, the outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<MapKeys>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub under_keys: Vec<String>,
    /// How it divides by the names of what fills it. Each is another division of the same bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<Split>,
    /// The threads that have it, or much of it, in a local variable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads_at_work: Vec<ThreadAtWork>,
    /// From a root to the owner, and on to what fills it.
    pub path: Vec<Step>,
    /// Other ways in, which must be cut too before the owner is freed.
    pub other_paths: Vec<Vec<Step>>,
    pub parts: Vec<Part>,
    /// The objects at its top, if it is one of an [`Answer`].
    #[serde(skip)]
    pub(in crate::analysis) tops: Vec<Node>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    pub class: String,
    pub objects: u64,
    pub bytes: u64,
}

/// The members of an owner, added up by one of their names.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Split {
    /// The field that has the names, as in `com.example.Index.name`.
    pub by: String,
    /// The largest few, largest first.
    pub shares: Vec<NamedShare>,
    /// How many more names there are, and what their members retain.
    pub other_names: u64,
    pub other_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NamedShare {
    pub name: String,
    /// Its members of the class that has the most bytes.
    pub instances: u64,
    pub retained_bytes: u64,
}

/// A thread, or several whose names differ only in their numbers.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ThreadAtWork {
    /// That of the first. It is empty if the thread has none.
    pub name: String,
    pub threads: u64,
    /// The innermost method that has the owner, if the graph knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The methods of its frames that have any object, the innermost first.
    pub stack: Vec<String>,
}

/// A root or a reference, and the object that it leads to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    pub kind: Link,
    /// The root or the reference in words, such as `static Shop.sessions`.
    pub link: String,
    /// For a field, its name after that of the class that declares it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// How many more references, inside a collection, the step stands for.
    pub collapsed: u64,
    pub class: String,
    /// How many objects like this one the owner has at this step.
    pub instances: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub blamed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Link {
    StaticField,
    Field,
    Element,
    /// A class as a root, or a tie between an object, its class, the class's constants and loader.
    #[default]
    Class,
    Thread,
    Local,
    VirtualThreadStack,
    JniGlobal,
    /// Any other root.
    Vm,
    Soft,
    Weak,
    Finalizer,
    /// An array that its holder is inferred to have replaced while the graph was taken.
    Replaced,
    /// What its holder had just after the moment of the graph, and nothing else had at that moment.
    Later,
    Unreached,
}

/// Objects of one class that an owner, or a larger part, holds in one way.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    pub link: String,
    pub class: String,
    pub instances: u64,
    pub retained_bytes: u64,
    pub parts: Vec<Part>,
}
