//! The VM as a whole: its memory, flags, published offsets and interfaces.

pub mod cleaners;
pub mod jvmti;
pub mod memory;
pub mod metaspace;
pub mod perf_data;
pub mod private;
pub mod structs;
pub mod unsigned5;
pub mod vm;
pub mod witness;
