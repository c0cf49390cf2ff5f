//! The heap and marking probes, on real JVMs.

#[path = "../common/mod.rs"]
mod common;

#[path = "../native/mod.rs"]
mod native;

mod audit;
mod concurrent;
mod full_gc;
mod graph;
mod growth;
mod host;
mod low_pause;
mod low_pause_host;
mod marker;
mod marking;
mod oracle;
mod traces;
mod young_gcs;
