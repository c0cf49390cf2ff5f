//! Histograms, diffs, reference queries and leak ranking: pure functions of a recording.

pub mod diff;
pub mod filter;
pub mod histogram;
pub mod jit;
pub mod leaks;
pub mod names;
pub mod place;
pub mod references;
