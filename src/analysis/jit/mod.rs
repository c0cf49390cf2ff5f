//! What the JIT probes recorded: filters, losses and summaries.

pub mod class_file;
pub mod compiles;
pub mod events;
pub mod filter;
pub mod sites;
pub mod touched;
