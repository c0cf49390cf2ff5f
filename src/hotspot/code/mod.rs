//! Methods, and the code that the VM generates.

pub mod code_cache;
pub mod eden_paths;
pub mod method;
pub mod scopes;
