//! The heap and marking probes, on real JVMs.

#[path = "../common/mod.rs"]
mod common;

mod concurrent;
mod full_gc;
mod graph;
mod marking;
mod oracle;
