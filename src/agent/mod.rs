//! The library inside a JVM: its entry points, options, control channel and threads.
//!
//! | Thread | Lives | Does |
//! |---|---|---|
//! | `hookspot-writer` | With the session | Drains the probes into the recording, adds readings of the process's memory, and writes the graphs beside it |
//! | `hookspot-timer` | With the session, given `interval` | Asks for censuses |
//! | `hookspot-ctl` | With the session, or while a client needs it | Takes clients |
//! | `hookspot-client` | For one request | Answers it |
//! | `hookspot-census` | For one `snapshot` | Causes the collection |
//! | `hookspot-growth` | For one cycle | Asks for the graph of a heap that has grown |
//! | `hookspot-room` | While a graph is written | Cancels it if memory runs short |
//! | `hookspot-start` | During an attach by `jcmd` | Starts the session |
//!
//! No lock of the agent's is held across a write to the recording, and the JVM's start and exit
//! wait for the writer with a time limit.

mod advice;
pub mod control;
mod entry;
mod exit;
mod faults;
mod graphs;
mod growth;
mod interval;
mod lifecycle;
#[cfg(wrapped_malloc)]
mod malloc;
mod options;
mod pending;
mod preload;
mod process;
mod recorder;
mod reserve;
pub mod room;
mod roster;
mod session;
mod threads;

use faults::Result;
pub use options::{Options, OptionsError};
