//! One census, whole in itself, as the heap probe hands it over.

use serde::{Deserialize, Serialize};

/// The live objects of one collection. Classes and loaders are referred to by their index here.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    /// When it was taken, and what it cost.
    pub summary: Summary,
    /// The loaders of `classes`.
    pub loaders: Vec<Loader>,
    /// Every class with instances, and those that `references` and `holders` name.
    pub classes: Vec<Class>,
    /// The class-to-class reference graph, from `detail=refs` on.
    pub references: Option<Vec<Edge>>,
    /// Who holds what, at `detail=holders`. What no holder has is unattributed.
    pub holders: Option<Vec<Holder>>,
}

/// The circumstances of a census.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// When the collection began, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The kind of collection.
    pub kind: GcKind,
    /// Its cause, in HotSpot's words.
    pub cause: String,
    /// The collector's own figure for bytes in use: after a full GC, or at the start of a cycle.
    pub heap_used: u64,
    /// The most that the heap can grow to, in bytes.
    pub heap_max: u64,
    /// CPU time that the census took, over all threads, in nanoseconds.
    pub cpu_ns: u64,
    /// Why the class counts cannot be trusted, if they do not add up to the collector's figure.
    pub mismatch: Option<String>,
    /// Why references and holders are approximate, or absent though asked for.
    pub graph_note: Option<String>,
    /// How far its collector's marks may be from what was alive, if they may be far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub margin: Option<Margin>,
}

/// Bounds on the error of a census whose collector is vague about short-lived objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Margin {
    /// At most this many bytes of live objects are not counted.
    pub missing_bytes: u64,
    /// So many of the bytes that are counted belong to young objects, any of which may be dead. A dead
    /// one may keep old objects too, which are not included.
    pub dead_bytes: u64,
}

/// The kind of collection that a census rode on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GcKind {
    /// A stop-the-world collection of the whole heap.
    #[default]
    Full,
    /// A concurrent marking cycle.
    Concurrent,
}

/// A class loader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Loader {
    /// Tells apart the loaders alive at one time, and stays the same while one lives. 0 is the
    /// bootstrap loader.
    pub id: u64,
    /// The name of the loader's own class, or `bootstrap`.
    pub name: String,
}

/// A class and its live instances.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// As `jcmd GC.class_histogram` spells it: `java.lang.String`, `[B`, `[Lcom.example.Foo;`.
    /// Hidden classes of one loader may share a name.
    pub name: String,
    /// Index of the defining loader.
    pub loader: u32,
    /// Live instances.
    pub instances: u64,
    /// Their size.
    pub bytes: u64,
}

/// Where a reference is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Source {
    /// A field of the instances of `class`, or a static field that `class` declares.
    Field {
        /// Index of the class.
        class: u32,
        /// The field's name.
        name: String,
        /// The superclass that declares the field, if it is inherited.
        declared_in: Option<String>,
        /// What sort of field it is.
        kind: FieldKind,
    },
    /// The elements of the arrays of `class`.
    Elements {
        /// Index of the array class.
        class: u32,
    },
    /// A GC root: a thread's stack, a JNI handle or one of the VM's own tables.
    Root,
}

/// What sort of field a reference is kept in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FieldKind {
    /// An ordinary field.
    Instance,
    /// A static field.
    Static,
    /// The referent of a `SoftReference`.
    Soft,
    /// The referent of a `WeakReference`.
    Weak,
    /// The referent of a `PhantomReference`.
    Phantom,
    /// An object that waits for its finalizer.
    Final,
}

/// The references from one source to the instances of one class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Where the references are kept.
    pub from: Source,
    /// Index of the class that they point to.
    pub to: u32,
    /// How many references there are.
    pub references: u64,
    /// The objects charged to this edge. A shared object is charged to one edge only, so the edges
    /// into a class never add up to more than the class.
    pub objects: u64,
    /// Their size.
    pub bytes: u64,
}

/// A field or root, with the objects charged to it. Each object is charged to one holder at most.
///
/// A holder is charged with the JDK's collections, arrays and strings that it reaches, and with the
/// application objects, threads, classes and loaders in them. The fields of those are holders of
/// their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The field or root.
    pub source: Source,
    /// Index of the class of the object in the field itself, such as `HashMap`. A field that holds
    /// objects of several classes is one holder for each.
    pub container: u32,
    /// What it holds, the container included.
    pub held: Vec<Held>,
}

/// The instances of one class that a holder is charged with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    /// Index of the class.
    pub class: u32,
    /// How many.
    pub instances: u64,
    /// Their size.
    pub bytes: u64,
}
