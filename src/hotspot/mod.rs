//! Typed views of the running VM.

mod jvmti;
mod memory;
mod structs;
mod vm;

pub use jvmti::Jvmti;
pub use memory::{read, symbol_bytes, try_read};
pub use structs::Structs;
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
