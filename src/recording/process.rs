//! The memory of the whole process at one time. It is stored as JSON, and may gain fields.

use serde::{Deserialize, Serialize};

use super::limits;

/// A reading of the process's memory. A recording has a series of them, and a graph has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// When it was taken, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The resident size. A page of the heap counts once, however often ZGC has mapped it.
    pub resident_bytes: u64,
    /// What has gone to swap, and is in no part.
    #[serde(skip_serializing_if = "is_zero")]
    pub swapped_bytes: u64,
    /// The limit of the cgroup that has the least room left, if any has a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
    /// What all processes of that cgroup use, without the cached files that the kernel drops first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup_bytes: Option<u64>,
    /// What the resident size consists of. Absent if the kernel does not say, and from a reading
    /// that had to follow the last one too soon to afford it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
    /// All threads, the JVM's and those of libraries included.
    pub threads: u64,
    /// How many collections there have been, young ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collections: Option<u64>,
    /// The heap's committed size and its maximum. Touching it can make it resident up to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<Usage>,
    /// What metaspace has committed, and `MaxMetaspaceSize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metaspace: Option<Usage>,
    /// The capacity of the JDK's direct buffers, and `MaxDirectMemorySize`. What is resident of them
    /// belongs to [`Parts::malloc`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direct: Option<Usage>,
    /// What a walk of `malloc`'s chunks found. A graph has it, if the allocator is glibc's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub malloc: Option<Malloc>,
    /// What the user must be told, such as why a part is missing. A recording has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// Resident bytes, by what they are used for. No byte is in two parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parts {
    /// The Java heap, live or not.
    pub heap: u64,
    /// The card tables, mark bitmaps and the like. They grow as the heap is touched.
    pub gc_tables: u64,
    /// The JVM's data on classes.
    pub metaspace: u64,
    /// The code cache.
    pub code: u64,
    /// The stacks of all threads.
    pub stacks: u64,
    /// All that glibc's `malloc` holds, in use or free.
    pub malloc: u64,
    /// Other anonymous memory, which a library or another allocator has mapped for itself.
    pub other_mappings: u64,
    /// Mapped files, such as libraries and the archive of shared classes.
    pub files: u64,
}

/// How much is taken of something that may have a limit of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// What counts against the limit, whether or not it is resident.
    pub bytes: u64,
    /// Absent if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
}

/// How much of [`Parts::malloc`] is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Malloc {
    /// The resident bytes that the program has freed.
    pub free_bytes: u64,
    /// Those of them that `malloc_trim` would return to the kernel.
    pub trimmable_bytes: u64,
    /// How many arenas there are.
    pub arenas: u64,
    /// The resident free bytes of the arena that has the most.
    pub largest_arena_free_bytes: u64,
}

impl Process {
    /// The resident bytes that are in no part.
    pub fn unclassified_bytes(&self) -> u64 {
        self.resident_bytes.saturating_sub(self.parts.map_or(0, |parts| parts.total()))
    }

    /// Whether its figures are small enough to add and subtract. The readers refuse any other.
    pub(crate) fn is_possible(&self) -> bool {
        let usages = [self.heap, self.metaspace, self.direct].into_iter().flatten();
        let usages = usages.flat_map(|it| [it.bytes, it.limit_bytes.unwrap_or(0)]);
        let malloc = self.malloc.iter().flat_map(|it| [it.free_bytes, it.trimmable_bytes]);
        let optional = [self.limit_bytes, self.cgroup_bytes, self.parts.map(|it| it.total())];
        let plain = [self.time_ms, self.resident_bytes, self.swapped_bytes, self.threads];
        let mut all = usages.chain(malloc).chain(optional.into_iter().flatten()).chain(plain);
        all.all(|figure| figure <= limits::TOTAL)
    }
}

impl Parts {
    /// Each part with its name, which is that of its field.
    pub fn named(&self) -> [(&'static str, u64); 8] {
        [
            ("heap", self.heap),
            ("gc_tables", self.gc_tables),
            ("metaspace", self.metaspace),
            ("code", self.code),
            ("stacks", self.stacks),
            ("malloc", self.malloc),
            ("other_mappings", self.other_mappings),
            ("files", self.files),
        ]
    }

    /// The sum of all parts.
    pub fn total(&self) -> u64 {
        self.named().iter().fold(0, |sum, part| sum.saturating_add(part.1))
    }
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}
