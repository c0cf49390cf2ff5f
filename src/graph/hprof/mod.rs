//! HotSpot's heap dumps, in the HPROF format, to and from graphs.
//!
//! A dump is read once. Its objects are kept in a compact form, without their contents, and sorted
//! by address, since only the distances between them tell their true sizes.

mod classes;
mod convert;
mod export;
mod format;
mod input;
mod labels;
mod read;
mod roots;
mod sizes;
mod store;

use std::io::{Read, Seek, Write};

pub use export::Export;
pub use format::MAGIC;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to keep the short strings in fields whose names end in `name`.
    pub names: bool,
    /// The bytes of memory that the conversion may take.
    pub memory: u64,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a heap dump of HotSpot: {0}")]
    Foreign(&'static str),
    #[error("the heap dump is damaged near byte {0}: {1}")]
    Damaged(u64, &'static str),
    #[error("the heap dump is malformed: {0}")]
    Malformed(&'static str),
    /// One that ends later is converted, with a note.
    #[error("the heap dump ends before its first object")]
    CutShort,
    #[error("the heap dump is past a limit: {0}")]
    PastLimit(&'static str),
    #[error("the heap dump needs more memory than can be spared")]
    OutOfMemory,
    #[error("cannot write the graph: {0}")]
    Write(std::io::Error),
}

/// Writes a dump's graph. `dump` is read to its end, and then again at a few rising offsets.
pub fn convert(
    mut dump: impl Read + Seek,
    options: Options,
    graph: &mut dyn Write,
) -> Result<(), Error> {
    let read = read::read(&mut dump, options.memory)?;
    convert::write(&read, &mut dump, options, graph)
}
