//! The live heap as one tree, in which every byte stands once: the picture in the report.
//!
//! It finds no owner and no suspect of its own. `graph` puts the owners of `why` at the top, and
//! `census` the suspects of `leaks`; both then divide what is below them. `sketch` adds up the
//! cells, and keeps the largest.

mod census;
mod graph;
mod model;
mod sketch;

pub use census::{of_classes, of_holders};
pub use graph::{memory_needed, of_graph};
pub use model::*;
