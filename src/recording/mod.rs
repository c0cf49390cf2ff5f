//! The data model and its file format, which `docs/recording-format.md` specifies.
//!
//! ```no_run
//! let recording = hookspot::recording::Recording::open("app.hks")?;
//! for snapshot in recording.snapshots() {
//!     let census = recording.census(snapshot)?;
//!     println!("{}: {} classes", snapshot.number, census.classes.len());
//! }
//! # Ok::<(), hookspot::recording::Error>(())
//! ```

mod barriers;
mod census;
mod claim;
mod decode;
mod encode;
mod entry;
mod error;
pub(crate) mod frame;
mod jit;
mod limits;
mod location;
mod names;
mod process;
mod reader;
mod shortage;
mod snapshot;
mod tag;
mod thin;
pub(crate) mod varint;
mod writer;

pub use barriers::{BarrierCounts, Barriers};
pub use census::*;
#[doc(hidden)]
pub use decode::{Counts, Row};
pub use entry::*;
pub use error::Error;
pub use jit::*;
pub use location::Location;
#[doc(hidden)]
pub use names::Name;
pub use process::{Malloc, Parts, Process, Usage};
pub use reader::Recording;
pub use shortage::{Occupancy, OutOfMemory, Resource};
pub use snapshot::Snapshot;
pub use tag::Tag;
#[doc(hidden)]
pub use writer::Writer;
