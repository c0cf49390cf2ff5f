//! The head of a snapshot record, and its sections.

use serde::{Deserialize, Serialize};

use super::census::{Census, Summary};
use super::error::Error;
use super::limits;
use super::varint::Input;

/// What is known of a census without reading its classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Counts from 1, and stays the same when other snapshots are thinned out.
    pub number: u64,
    /// When it was taken, and what it cost.
    #[serde(flatten)]
    pub summary: Summary,
    /// Live objects, over all classes.
    pub instances: u64,
    /// Their size.
    pub bytes: u64,
    /// Whether the census has the reference graph.
    pub has_references: bool,
    /// Whether the census has holders.
    pub has_holders: bool,
    /// The start and end of its frame in the file.
    #[serde(skip)]
    pub(super) place: (u64, u64),
}

impl Snapshot {
    /// The head of a census that is in no recording. Its number is 0.
    #[doc(hidden)]
    pub fn unnumbered(census: &Census) -> Self {
        let (instances, bytes) = census.classes.iter().fold((0u64, 0u64), |sum, class| {
            (sum.0.saturating_add(class.instances), sum.1.saturating_add(class.bytes))
        });
        Self {
            number: 0,
            summary: census.summary.clone(),
            instances,
            bytes,
            has_references: census.references.is_some(),
            has_holders: census.holders.is_some(),
            place: (0, 0),
        }
    }
}

/// A snapshot record, split up. A later release may add sections after these.
pub(super) struct Sections<'a> {
    head: &'a [u8],
    pub names: &'a [u8],
    pub classes: &'a [u8],
    pub references: &'a [u8],
    pub holders: &'a [u8],
}

impl<'a> Sections<'a> {
    pub fn split(payload: &'a [u8]) -> Result<Self, Error> {
        let mut input = Input(payload);
        Ok(Self {
            head: input.bytes()?,
            names: input.bytes()?,
            classes: input.bytes()?,
            references: input.bytes()?,
            holders: input.bytes()?,
        })
    }

    pub fn head(&self) -> Result<Snapshot, Error> {
        if self.head.len() > limits::JSON_BYTES {
            return Err(Error::Malformed);
        }
        serde_json::from_slice(self.head)
            .ok()
            .filter(|head: &Snapshot| head.instances.max(head.bytes) <= limits::TOTAL)
            .ok_or(Error::Malformed)
    }

    pub fn head_len(&self) -> usize {
        self.head.len()
    }
}
