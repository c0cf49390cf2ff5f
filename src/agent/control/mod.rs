//! The control channel, which `docs/control.md` describes.

mod answer;
mod census;
mod client;
mod graph;
pub mod protocol;
pub(super) mod server;
pub mod socket;
