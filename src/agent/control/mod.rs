//! The control channel, which `docs/commands.md` describes.

mod answer;
mod census;
mod client;
mod graph;
mod guests;
pub(super) mod inspect;
pub mod protocol;
pub(super) mod server;
pub mod socket;
mod turn;
