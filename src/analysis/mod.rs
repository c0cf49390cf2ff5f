//! Histograms, diffs, reference queries, leak ranking and owners: pure functions of a recording or
//! of a graph.

pub mod allocation;
pub mod calls;
pub mod census;
pub mod comparison;
pub mod deaths;
pub mod diff;
pub mod dominators;
pub mod filter;
pub mod footprint;
pub mod growth;
pub mod histogram;
pub mod inside;
pub mod jit;
pub mod keys;
pub mod leaks;
pub mod names;
pub mod native;
pub mod native_sites;
pub mod owners;
pub mod picture;
pub mod place;
pub mod references;
pub mod threads;
pub mod trend;
pub mod waste;
