//! The heap and marking probes, on real JVMs.

#[path = "../common/mod.rs"]
mod common;

mod full_gc;
mod oracle;
