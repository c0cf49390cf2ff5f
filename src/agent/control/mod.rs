//! The control channel, which `docs/control.md` describes.

mod answer;
mod client;
pub mod protocol;
pub(super) mod server;
pub mod socket;
