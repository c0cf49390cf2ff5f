//! Histograms, diffs, reference queries and leak ranking: pure functions of a recording.

pub mod filter;
pub mod histogram;
pub mod jit;
pub mod names;
