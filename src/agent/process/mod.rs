//! The memory of the whole process, by what it is used for. `docs/native.md` describes the parts.
//!
//! The kernel merges neighbouring mappings, so a mapping says little. Each part instead claims ranges of
//! addresses, and `pagemap` says which pages of those are resident. Nothing here takes a lock of the JVM's or of
//! `malloc`'s, and all that other threads may unmap is read through the kernel.

mod chunks;
mod claims;
mod look;
mod series;
mod stacks;
mod status;
mod tally;

pub use look::Look;
pub use series::Series;
