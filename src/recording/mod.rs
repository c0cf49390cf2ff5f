//! The data model and its file format.

mod census;
mod entry;

pub use census::*;
pub use entry::*;
