//! What a graph file holds.
//!
//! [`Head`] and [`End`] are stored as JSON and may gain fields. The other types are stored by
//! position, so their fields and variants are fixed: what is new needs a new kind of frame.

use serde::{Deserialize, Serialize};

use super::layout::limits;
pub use crate::recording::Location;

/// 0 is null. Below [`UNMARKED`], an id is an object's address divided by [`Head::alignment`].
pub type Id = u64;

/// The first id of an object that the collector has not marked, since it is young or newer than the
/// cycle. Such an id is this plus the object's place in the heap, in units of the alignment.
pub const UNMARKED: Id = 1 << 60;

/// An object that moves is written again each time, with another multiple of this added to its id.
/// Only the copy that a root leads to counts.
pub const COPY: Id = 1 << 44;

/// The first id of a bridge, which format 1 has in place of an unmarked object. Older objects may hang
/// from it, so it has a class and references, but its bytes do not count.
pub const BRIDGE: Id = 1 << 61;

/// A class, by the order in which the shapes were written.
pub type ClassId = u32;

/// Where and when the graph was taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// Milliseconds since 1970.
    pub time_ms: u64,
    pub pid: Option<u32>,
    pub jvm_version: String,
    pub collector: String,
    pub source: Source,
    /// The alignment of objects in bytes, a power of two.
    pub alignment: u32,
    /// Bytes in a reference: 4 or 8.
    pub reference_size: u32,
    /// Bytes before the first field of an instance.
    pub object_header: u32,
    /// Bytes before the first element of a `byte[]`.
    pub array_header: u32,
    pub heap_used: Option<u64>,
    pub heap_max: Option<u64>,
    /// Whether there are [`Text::Name`] labels.
    pub names: bool,
    /// Whether the collection unloaded no class, so that each is a root.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_classes: bool,
    /// Whether primitive arrays have [`Digest`](super::Digest)s.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hashes: bool,
    /// Whether there is a sample of the [`Key`](super::Key)s of maps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keys: bool,
    /// Whether that sample is one of strings instead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strings: bool,
    /// Whether the JVM is known to run with `-XX:+UseStringDeduplication`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deduplicates_strings: bool,
    /// What the graph was taken to explain, if it was for one event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occasion: Option<Occasion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    /// A thread was waiting to throw an `OutOfMemoryError`.
    OutOfMemory,
    /// The heap had just surged. The graph also has what the program has dropped while it was taken.
    Spike,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    ConcurrentCycle,
    FullGc,
    Hprof,
    #[default]
    #[serde(other)]
    Other,
}

/// What it takes to decode the objects of a class. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// `slots` counts the reference fields, inherited ones included.
    Instance {
        size: u32,
        slots: u32,
    },
    /// Each element is a slot.
    ReferenceArray {
        header: u32,
        element: u32,
    },
    PrimitiveArray {
        header: u32,
        element: u32,
    },
    /// `java.lang.Class`. Its `slots` reference fields are followed by the [`Class::statics`] of the
    /// class whose [`Class::mirror`] the object is, and then by any number of that class's constants.
    Mirror {
        slots: u32,
    },
    /// The frames of a virtual thread. Any number of unnamed references follow its `slots` fields.
    StackChunk {
        slots: u32,
    },
}

impl Shape {
    /// The bytes, before alignment, and the number of slots, of an object with that extent.
    #[inline]
    pub(super) fn measure(self, extent: u64) -> (u64, u32) {
        let array = |header: u32, element: u32| {
            extent.saturating_mul(element.into()).saturating_add(header.into())
        };
        let (size, slots) = match self {
            Self::Instance { size, slots } => (size.into(), slots),
            Self::ReferenceArray { header, element } => (array(header, element), extent as u32),
            Self::PrimitiveArray { header, element } => (array(header, element), 0),
            Self::Mirror { .. } | Self::StackChunk { .. } => (extent, u32::MAX),
        };
        (size.min(limits::OBJECT_BYTES), slots)
    }

    #[inline]
    pub fn is_array(self) -> bool {
        matches!(self, Self::ReferenceArray { .. } | Self::PrimitiveArray { .. })
    }
}

/// The description of a class. One that was never written has an empty name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Class {
    /// As `Class.getName` gives it: `java.util.HashMap$Node`, `[B`, `[Ljava.lang.String;`.
    pub name: String,
    pub superclass: Option<ClassId>,
    /// Its `java.lang.Class` object.
    pub mirror: Id,
    /// Its `ClassLoader` object, or 0 for the boot loader.
    pub loader: Id,
    /// Whether it is hidden or anonymous, so that its loader does not keep it.
    pub hidden: bool,
    /// For a subclass of `java.lang.ref.Reference`, its strength and the slot of `referent`.
    pub referent: Option<(Strength, u32)>,
    /// The reference fields, inherited ones included, in the order of their slots.
    pub fields: Vec<Field>,
    /// The primitive instance fields that this class itself declares.
    pub primitives: Vec<Primitive>,
    /// The names of the static reference fields, in the order of their slots in the mirror.
    pub statics: Vec<String>,
}

impl Class {
    /// If it is a `Reference` whose field `discovered` is not among its `fields`, the class that
    /// declares that. The agent leaves the field out, since it is the collector's own.
    pub fn omitted_discovered(&self) -> Option<ClassId> {
        let declarer = self.fields.get(self.referent?.1 as usize)?.declarer;
        let is_it = |field: &Field| field.declarer == declarer && field.name == "discovered";
        (!self.fields.iter().any(is_it)).then_some(declarer)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// The class that declares it.
    pub declarer: ClassId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Primitive {
    pub name: String,
    /// One of `ZBCSIJFD`, as in a field descriptor.
    pub descriptor: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strength {
    Soft,
    Weak,
    Final,
    Phantom,
}

/// An object as it is read, without its references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub id: Id,
    pub class: ClassId,
    /// Bytes, aligned. A bridge has its size too, although that does not count.
    pub size: u64,
    /// The length of an array, or 0.
    pub length: u32,
}

impl Object {
    pub fn is_bridge(&self) -> bool {
        self.id >= BRIDGE
    }
}

/// A reference that an object has besides those in its record. In format 1 it is a later value of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub from: Id,
    pub slot: u32,
    /// 0 if the slot became null.
    pub to: Id,
}

impl Link {
    /// The slot of what the JVM keeps for as long as a loader or a hidden class lives.
    pub const HANDLE: u32 = u32::MAX;
}

/// Some slots of an object, which are written again together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub holder: Id,
    pub first: u32,
    /// How many they are, or 0 for all from `first` on.
    pub slots: u32,
}

impl Part {
    #[inline]
    pub fn has(self, slot: u32) -> bool {
        slot >= self.first && (self.slots == 0 || slot - self.first < self.slots)
    }
}

/// When the slots of a [`Part`] were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Up to the graph's moment. The values take the place of all earlier ones.
    Revision,
    /// After that. A slot that differs may have changed before the moment, too.
    Aftermath,
}

/// How the agent's walk ended, which says how far the graph is the heap of one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Closing {
    /// What the collection found alive.
    pub census_bytes: u64,
    pub census_accuracy: CensusAccuracy,
    /// In how many blocks of the heap the program changed a reference between two scans.
    pub changed_blocks: u64,
    /// Whether all young objects, and all that was known to change, were read at one moment.
    pub is_settled: bool,
    /// Whether all roots were, too, with what only they lead to.
    pub has_all_roots: bool,
    /// Whether each slot that changed, and was not read at that moment, is in the aftermath.
    pub is_checked: bool,
    /// Whether all slots were read at that moment.
    pub is_exact: bool,
    /// The bytes of the unmarked objects that the last round wrote after its pause.
    pub late_bytes: u64,
}

/// How far a census is the heap of one moment, and so a measure for its graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CensusAccuracy {
    #[default]
    OneMoment,
    /// It also has the old objects that died during marking.
    WithDead,
    /// Besides, its young objects were counted while the program replaced them.
    Rough,
}

impl Closing {
    /// From so many changed blocks on, the writer does not follow the changes one by one.
    pub const MANY_BLOCKS: u32 = 1 << 14;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Root {
    pub object: Id,
    pub kind: RootKind,
    /// A [`Thread::number`].
    pub thread: Option<u32>,
    /// The method whose frame holds it, as in `com.example.Worker.run`.
    pub method: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RootKind {
    /// A local variable or an operand in a Java frame.
    Local,
    /// The `Thread` object of a live thread.
    Thread,
    JniGlobal,
    JniLocal,
    /// An object whose monitor is in use.
    Monitor,
    /// One of the JVM's own tables and handles.
    Vm,
    /// A class or loader that the JVM keeps, or one of their handles.
    ClassData,
    /// A constant in compiled code.
    Code,
    /// A thread's stack or native code, with no more known.
    Stack,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// Any number that no other thread of the graph has.
    pub number: u32,
    /// If this is empty, the label of `object` names the thread.
    pub name: String,
    pub object: Id,
}

/// The little that a graph tells of an object's contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub object: Id,
    pub text: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Text {
    /// The name of a `Thread`.
    Thread(String),
    /// The name of a `ClassLoader`.
    Loader(String),
    /// The string in a field whose name ends in `name`, or the digits of an `int` that is an id.
    Name { field: String, value: String },
    /// The capacity of a direct buffer that owns its memory, unlike a slice or a duplicate.
    NativeBytes(u64),
}

/// A [`Location`] or a [`Stack`], by the order in which they were written.
pub type LocationId = u32;
pub type StackId = u32;

/// The calls that led to an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The allocating method comes first. Empty if no Java code was running.
    pub frames: Vec<LocationId>,
    /// Whether the outermost callers were left out.
    pub truncated: bool,
}

/// A live object whose allocation was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub object: Id,
    pub stack: StackId,
    /// The bytes that it stands for. Their sum over the samples of any set of objects is an
    /// estimate of those of its bytes that were allocated while sampling was on.
    pub bytes: u64,
    /// When it was allocated, in milliseconds since 1970.
    pub time_ms: u64,
}

/// How allocations were sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    /// When it began, in milliseconds since 1970. Older objects have no samples.
    pub since_ms: u64,
    /// The mean of the bytes allocated between two samples.
    pub interval: u64,
}

/// The totals, by which the reader checks the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    /// Objects, without bridges.
    pub objects: u64,
    /// Their bytes.
    pub bytes: u64,
    /// How many of them are unmarked, with all copies.
    pub unmarked: u64,
    pub bridges: u64,
    /// References that are not null, without links.
    pub references: u64,
    pub links: u64,
    /// The parts that were written again, in revisions and in the aftermath, and their references.
    pub parts: u64,
    pub values: u64,
    /// The frames before this one.
    pub frames: u64,
    /// What the user must be told, such as why the graph is inexact.
    pub notes: Vec<String>,
    /// Present if allocations were sampled, even if no sample was alive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// The same for allocations outside the heap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_sampling: Option<Sampling>,
    /// Absent from a heap dump, and from format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing: Option<Closing>,
}
