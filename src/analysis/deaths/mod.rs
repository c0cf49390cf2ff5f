//! Explains an `OutOfMemoryError` or a spike of the heap. `docs/deaths.md` has the rules.
//!
//! The recording says what happened, and which graph shows it. That graph says who is to blame.

mod cause;
mod error;
mod spikes;

pub use cause::{Basis, Cause, Named, cause};
pub use error::{Death, errors, has_emptied, times};
pub use spikes::{Peaks, Spike, SpikeOwner};
