//! The object graph of a heap, and its file format, which `docs/graph-format.md` specifies.
//!
//! An [`Encoder`] turns classes, objects and roots into bytes, with no I/O. A [`GraphFile`] reads
//! them back.

mod blocks;
mod digest;
mod encode;
mod error;
pub mod hprof;
pub(crate) mod keys;
mod layout;
mod model;
pub mod naming;
mod native_sample;
mod objects;
mod reader;
mod revisions;

pub use blocks::{Address, Area, Block, BlockState, Freed, LongField, Native, Pointer};
pub use digest::{Digest, HashKey};
pub use encode::Encoder;
pub use error::Error;
pub use keys::{Key, MAX_KEY_BYTES, MAX_KEYS, Sampled};
pub use layout::{MAGIC, START, limits};
pub(crate) use layout::{at_distance, distance};
pub use model::*;
pub use native_sample::{NativeKind, NativeSample};
pub use objects::Objects;
pub use reader::GraphFile;
pub use revisions::{Revisions, Value};
