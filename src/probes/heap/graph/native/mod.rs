//! `malloc`'s blocks in a graph. `looks` has the steps.

mod areas;
mod freed;
mod index;
pub mod longs;
pub mod looks;
mod scan;
