//! The probes: what hooks do, one module each. This module gives what they share, and [`kinds`] lists them.

mod actions;
mod allocations;
#[cfg(target_arch = "x86_64")]
mod barriers;
mod collections;
mod compiles;
mod context;
mod error;
mod events;
pub mod heap;
mod hooks;
#[cfg(target_arch = "x86_64")]
mod inline_caches;
pub mod kinds;
mod marking;
mod native;
mod pages;
mod probe;
mod resolved;
mod rows;
mod signal;
mod timer;
mod touched;
#[cfg(not(target_arch = "x86_64"))]
mod unported;
pub mod user;
mod zgc;

use std::sync::atomic::AtomicBool;

pub use context::{Context, Detail, Phase};
pub use error::Error;
pub use hooks::{HookStatus, Hooks};
pub use probe::{Kind, Probe};
pub use resolved::Resolved;
pub use signal::Signal;
pub use timer::{Latency, Timing};

pub use crate::sync::lock;

/// Raised when an allocation has failed and come from the agent's small reserve. Work that may
/// need much memory must stop.
pub static SHORT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// The time, in milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}
