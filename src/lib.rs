//! A hook runtime for stock HotSpot JVMs on Linux, for x86-64 and aarch64.
//!
//! [`symbols`], [`patch`] and [`table`] hook any C++ shared object; [`recording`] reads what the
//! agent wrote. Modules hidden from this documentation serve the `hookspot` command and may change.

#[doc(hidden)]
pub mod analysis;
#[doc(hidden)]
pub mod arch;
#[doc(hidden)]
pub mod disk;
#[doc(hidden)]
pub mod draft;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod malloc;
#[doc(hidden)]
pub mod memory;
pub mod patch;
pub mod recording;
#[doc(hidden)]
pub mod spelling;
pub mod symbols;
mod sync;
pub mod table;
#[doc(hidden)]
pub mod units;

#[doc(hidden)]
pub mod agent;
#[doc(hidden)]
pub mod hotspot;
#[doc(hidden)]
pub mod probes;
