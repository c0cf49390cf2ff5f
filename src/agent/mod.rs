//! The library inside a JVM: its entry points, options and threads.
//!
//! | Thread | Lives | Does |
//! |---|---|---|
//! | `hookspot-writer` | With the session | Drains the probes into the recording |
//! | `hookspot-timer` | With the session, given `interval` | Asks for censuses |
//!
//! No thread of the JVM waits for one of these without a time limit.

mod entry;
mod faults;
mod interval;
mod options;
#[allow(dead_code)]
mod recorder;
#[allow(dead_code)]
mod roster;
mod session;
mod threads;

pub use options::{Options, OptionsError};

/// A failure, in words for the user.
type Result<T, E = String> = std::result::Result<T, E>;
