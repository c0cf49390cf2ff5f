//! HotSpot's heap dumps, in the HPROF format, to and from graphs.
//!
//! A dump is read once. Its objects are kept in a compact form, without their contents, and sorted
//! by address, since only the distances between them tell their true sizes.

mod classes;
mod convert;
mod error;
mod export;
mod format;
mod input;
mod keys;
mod labels;
mod options;
mod places;
mod read;
mod roots;
mod sizes;
mod stacks;
mod store;

use std::io::{Read, Seek, Write};

pub use error::Error;
pub use export::Export;
pub use format::{MAGIC, OPENJ9_MAGIC};
pub use options::Options;

/// Writes a dump's graph. `dump` is read to its end, and then again at a few rising offsets. One
/// of the `hprof` agent is read once more before that.
pub fn convert(
    mut dump: impl Read + Seek,
    options: Options,
    graph: &mut dyn Write,
) -> Result<(), Error> {
    let read = read::read(&mut dump, options)?;
    convert::write(&read, &mut dump, options, graph)
}
