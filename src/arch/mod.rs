//! What differs between processors: instructions, registers and calling conventions.
//!
//! Each processor has a folder that gives the same names, and only the one that is being built for is
//! compiled. `x86_64` has more, for the parts of the crate that exist only there.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod types;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use types::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
