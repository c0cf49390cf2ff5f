//! Which keys a map's bytes are under.
//!
//! The graph gives the exact bytes of every entry, but the keys of only a sample. `estimate` shares the
//! bytes of the others out among that, and `patterns` finds what the keys have in common.

mod answer;
mod estimate;
mod patterns;
mod range;
mod weighted;

pub use answer::*;
pub(super) use estimate::{Entry, summarise};
