//! The keys of an owner's maps. The fields are those of `hookspot why --json`, which `docs/which-one.md`
//! describes.

use serde::Serialize;

/// One map, or all the maps that an owner has in one field.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MapKeys {
    /// The field that has the map, as in `com.example.Shop.sessions`, or else the map's class.
    pub field: String,
    /// The same in words, such as `static Shop.sessions`.
    pub link: String,
    /// The key of the outer map under which this one is, if it is inside another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    /// Its entries, and what they have of the owner's bytes. Both are exact.
    pub entries: u64,
    pub bytes: u64,
    /// How many of them are in the sample.
    pub sampled: u64,
    /// Whether the sample lacks any, which makes the figures of the patterns estimates.
    pub is_estimate: bool,
    /// The part of `bytes` for which no sampled key can stand.
    pub unknown_bytes: u64,
    /// Heaviest first.
    pub heaviest: Vec<HeavyKey>,
    /// Whether no entry that is left out of `heaviest` is heavier than one in it.
    pub heaviest_is_exact: bool,
    /// Heaviest first. No key counts for two of them.
    pub patterns: Vec<KeyPattern>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HeavyKey {
    /// Absent if the sample lacks it.
    pub key: Option<String>,
    /// Exact.
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyPattern {
    /// With `*` for what varies, as in `user:*:cart`; or a range of numbers, as in `100 to 199`.
    pub pattern: String,
    pub entries: u64,
    pub bytes: u64,
    /// Two standard errors of `bytes`.
    pub margin_bytes: u64,
    /// Narrower patterns within it.
    pub parts: Vec<KeyPattern>,
}
