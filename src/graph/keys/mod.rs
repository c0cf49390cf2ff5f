//! A sample of the keys of maps, which the agent and the reader of heap dumps take in the same way.
//!
//! `shape` tells the entries of maps from other objects. `probe` guesses what an entry retains, `sampler`
//! chooses entries by that guess, and `wording` turns their keys into text. All of them see the heap
//! through [`Objects`].

mod form;
mod objects;
mod probe;
mod record;
mod sampler;
mod shape;
mod wording;

pub(crate) use objects::{Declared, Field, Objects};
pub use record::{Key, MAX_KEY_BYTES, MAX_KEYS, Sampled};
pub(crate) use sampler::{Sampler, Visit};
pub(crate) use shape::Pair;
pub(crate) use wording::text;
