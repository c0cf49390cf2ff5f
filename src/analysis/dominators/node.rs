/// An object, by its number.
pub type Node = u32;

/// Stands for all GC roots together, and in [`Marks`](super::Marks) for an object that is missing.
pub const ROOT: Node = 0;
