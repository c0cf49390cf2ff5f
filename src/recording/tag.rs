//! The records of probes: their tags, and what becomes of them when the file is full.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::barriers::Barriers;
use super::entry::Entry;
use super::error::Error;
use super::limits;

/// What happens to a kind of record when the file reaches `max-size`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retention {
    /// The oldest are dropped, and counted.
    Event,
    /// All are kept, and carried over when the file is rotated.
    State,
    /// The latest are kept, and older ones evenly spaced in time. The payload is JSON with `time_ms`.
    Series,
}

/// How a payload is encoded.
enum Format {
    Postcard,
    Json,
}

impl Format {
    fn encode(self, record: &impl Serialize) -> io::Result<Vec<u8>> {
        match self {
            Self::Postcard => postcard::to_stdvec(record).map_err(io::Error::other),
            Self::Json => Ok(serde_json::to_vec(record)?),
        }
    }

    fn decode<T: DeserializeOwned>(self, payload: &[u8]) -> Option<T> {
        match self {
            Self::Postcard => postcard::from_bytes(payload).ok(),
            Self::Json if payload.len() > limits::JSON_BYTES => None,
            Self::Json => serde_json::from_slice(payload).ok(),
        }
    }
}

/// The tag of the first layout of [`Barriers`], which is read and no longer written.
const FIRST_BARRIERS: u8 = 48;

/// The tag under which the reader gives the records that a file has under `stored`.
pub(super) fn current(stored: u8) -> u8 {
    if stored == FIRST_BARRIERS { Tag::Barriers as u8 } else { stored }
}

macro_rules! records {
    ($($variant:ident = $tag:literal, $retention:ident, $format:ident;)*) => {
        /// A kind of [`Entry`] other than a census.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Tag {
            $(#[doc = concat!("[`Entry::", stringify!($variant), "`].")] $variant = $tag,)*
        }

        pub(super) fn retention(tag: u8) -> Option<Retention> {
            match tag {
                $($tag => Some(Retention::$retention),)*
                _ => None,
            }
        }

        /// The tag and payload of any entry but a census.
        pub(super) fn encode(entry: &Entry) -> io::Result<(u8, Vec<u8>)> {
            match entry {
                $(Entry::$variant(record) => Ok(($tag, Format::$format.encode(record)?)),)*
                Entry::Census(_) => Err(io::ErrorKind::InvalidInput.into()),
            }
        }

        pub(super) fn decode(tag: u8, payload: &[u8]) -> Result<Entry, Error> {
            match tag {
                $($tag => Format::$format.decode(payload).map(Entry::$variant),)*
                FIRST_BARRIERS => Barriers::from_first_layout(payload).ok().map(Entry::Barriers),
                _ => None,
            }
            .filter(|entry| !matches!(entry, Entry::Process(it) if !it.is_possible()))
            .ok_or(Error::Malformed)
        }
    };
}

// A payload is the variant's value. Postcard has no field names: once such a tag is released, its
// type is frozen, and a new layout takes a new tag. Tags below 16 are the format's own.
records! {
    // Collections: 16 to 31.
    Skipped = 16, Event, Postcard;
    Marking = 17, Event, Postcard;
    HeapRanOut = 18, Event, Postcard;
    Exit = 19, Event, Postcard;
    OutOfMemory = 20, Event, Json;
    Occupancy = 21, Event, Postcard;

    // The JIT probes: 32 to 47.
    Touched = 32, State, Postcard;
    Compiles = 33, Event, Postcard;
    Transitions = 34, Event, Postcard;

    // Write barriers: 48 to 63.
    Barriers = 49, Event, Postcard;

    // Memory outside the heap: 64 to 79.
    Process = 64, Series, Json;
}
