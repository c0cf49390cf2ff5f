//! The numbers that the encoder and the reader agree on.

pub const MAGIC: &[u8; 8] = b"HKSGRAPH";
pub const VERSION: u32 = 2;
/// Where the first frame starts.
pub const START: u64 = 12;

/// The tags of frames.
pub mod tag {
    pub const HEAD: u8 = 1;
    pub const SHAPES: u8 = 2;
    pub const CLASSES: u8 = 3;
    pub const OBJECTS: u8 = 4;
    /// Continues the last `OBJECTS` frame, which ended inside an object.
    pub const MORE_OBJECTS: u8 = 5;
    pub const LINKS: u8 = 6;
    pub const ROOTS: u8 = 7;
    pub const THREADS: u8 = 8;
    pub const LABELS: u8 = 9;
    pub const END: u8 = 10;
    pub const LOCATIONS: u8 = 11;
    pub const STACKS: u8 = 12;
    pub const SAMPLES: u8 = 13;
    pub const REVISIONS: u8 = 14;
    pub const AFTERMATH: u8 = 15;
    pub const PROCESS: u8 = 16;
    pub const NATIVE: u8 = 17;
    pub const BLOCKS: u8 = 18;
    pub const POINTERS: u8 = 19;
    pub const ADDRESSES: u8 = 20;
    pub const NATIVE_SAMPLES: u8 = 22;
    pub const DIGESTS: u8 = 28;
    pub const KEYS: u8 = 29;
    /// The first tag that this release does not know.
    pub const UNKNOWN: u8 = 30;
}

/// What stands for the slots of an object.
pub mod token {
    /// One null.
    pub const NULL: u64 = 0;
    /// All further slots are null.
    pub const REST: u64 = 1;
    /// As many nulls as the next number says.
    pub const NULLS: u64 = 2;
    /// This and all above: a reference, by its distance.
    pub const REFERENCE: u64 = 3;
}

/// What a graph may hold. The reader refuses more.
pub mod limits {
    /// Objects, bridges included.
    pub const OBJECTS: u64 = 2_000_000_000;
    /// References that are not null, with links and the values of revisions.
    pub const REFERENCES: u64 = 2_000_000_000;
    pub const CLASSES: usize = 1 << 22;
    /// Bytes in one object.
    pub const OBJECT_BYTES: u64 = 1 << 35;
    /// Bytes in all objects.
    pub const HEAP_BYTES: u64 = 1 << 50;
    /// Memory for the classes, roots, threads, labels and samples.
    pub const TABLE_BYTES: usize = 2 << 30;
    /// Native blocks, and each of the two lists of what points to them.
    pub const NATIVE_RECORDS: u64 = 50_000_000;
    /// The summary of the native blocks.
    pub const NATIVE_BYTES: usize = 4 << 20;
    pub const FRAMES: usize = 1 << 22;
    /// Frames in one allocation stack.
    pub const STACK_DEPTH: usize = 1024;
}

/// The distance from `base` to `id`, as a number that is small if it is short either way.
#[inline]
pub fn distance(base: u64, id: u64) -> u64 {
    let delta = id.wrapping_sub(base) as i64;
    ((delta << 1) ^ (delta >> 63)) as u64
}

/// The inverse of [`distance`].
#[inline]
pub fn at_distance(base: u64, distance: u64) -> u64 {
    base.wrapping_add((distance >> 1) ^ (distance & 1).wrapping_neg())
}
