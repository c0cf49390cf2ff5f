//! Typed views of the running VM.

mod bitmap;
mod code_cache;
mod fields;
mod frames;
mod handles;
mod jvmti;
mod klass;
mod memory;
mod method;
mod objects;
mod perf_data;
mod private;
mod regions;
mod root_places;
mod spaces;
mod structs;
mod threads;
mod vm;
mod witness;

pub use bitmap::Bitmap;
pub use code_cache::{Blob, CodeCache, Nmethod};
pub use fields::{Field, Fields};
pub use jvmti::Jvmti;
pub use klass::{Klass, Klasses};
pub use memory::{read, symbol_bytes, try_read};
pub use method::{Method, Methods};
pub use objects::{Objects, Oop, Sizing};
pub use perf_data::{PerfCounter, PerfData};
pub use regions::{Region, Regions};
pub use root_places::{Place, RootPlaces, Survey};
pub use spaces::Space;
pub use structs::Structs;
pub use threads::JavaThread;
pub use vm::Vm;

/// Why the VM cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Symbol(#[from] crate::symbols::Error),
    #[error("this JVM does not describe {0}")]
    Undescribed(String),
    #[error("{0}")]
    Unsupported(String),
}
