//! A key as a graph stores it.

use serde::{Deserialize, Serialize};

use crate::graph::model::Id;

/// The size of the sample, for all maps of a heap together.
pub const MAX_KEYS: usize = 20_000;
/// A longer key is cut, and ends in three dots.
pub const MAX_KEY_BYTES: usize = 200;

/// What a sample is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled {
    Keys,
    /// For `waste`. Each is the holder of its own text.
    Strings,
}

impl Sampled {
    /// By the flags of a head.
    pub fn of(keys: bool, strings: bool) -> Option<Self> {
        keys.then_some(Self::Keys).or(strings.then_some(Self::Strings))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// The map's entry or, if the map is two parallel arrays, one of those.
    pub holder: Id,
    /// The element of that array which goes with the key, or 0 for an entry.
    pub element: Id,
    /// How many entries it stands for: 1 divided by its chance to be in the sample.
    pub stands_for: f32,
    pub text: String,
}
