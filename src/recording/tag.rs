//! The records of probes: their tags, and what becomes of them when the file is full.

use super::barriers::Barriers;
use super::entry::Entry;
use super::error::Error;

/// What happens to a kind of record when the file reaches `max-size`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retention {
    /// The oldest are dropped, and counted.
    Event,
    /// All are kept, and carried over when the file is rotated.
    State,
}

/// The tag of the first layout of [`Barriers`], which is read and no longer written.
const FIRST_BARRIERS: u8 = 48;

/// The tag under which the reader gives the records that a file has under `stored`.
pub(super) fn current(stored: u8) -> u8 {
    if stored == FIRST_BARRIERS { Tag::Barriers as u8 } else { stored }
}

macro_rules! records {
    ($($variant:ident = $tag:literal, $retention:ident;)*) => {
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
        pub(super) fn encode(entry: &Entry) -> postcard::Result<(u8, Vec<u8>)> {
            match entry {
                $(Entry::$variant(record) => Ok(($tag, postcard::to_stdvec(record)?)),)*
                Entry::Census(_) => Err(postcard::Error::WontImplement),
            }
        }

        pub(super) fn decode(tag: u8, payload: &[u8]) -> Result<Entry, Error> {
            match tag {
                $($tag => postcard::from_bytes(payload).map(Entry::$variant),)*
                FIRST_BARRIERS => Barriers::from_first_layout(payload).map(Entry::Barriers),
                _ => return Err(Error::Malformed),
            }
            .map_err(|_| Error::Malformed)
        }
    };
}

// A payload is the variant's value in postcard, which has no field names: once a tag is released,
// its type is frozen, and a new layout takes a new tag. Tags below 16 are the format's own.
records! {
    // Collections: 16 to 31.
    Skipped = 16, Event;
    Marking = 17, Event;
    HeapRanOut = 18, Event;
    Exit = 19, Event;

    // The JIT probes: 32 to 47.
    Touched = 32, State;
    Compiles = 33, Event;
    Transitions = 34, Event;

    // Write barriers: 48 to 63.
    Barriers = 49, Event;
}
