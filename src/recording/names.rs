//! Names are stored once, under ids that are never reused, and snapshots refer to them by id.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;

use super::error::Error;
use super::frame;
use super::varint::{self, Input};

/// Names are spread over records of about this size, so that damage takes few of them.
const RECORD_BYTES: usize = 16 << 10;

/// Builds names records, from names in rising order of id.
#[derive(Default)]
pub struct Definitions {
    payload: Vec<u8>,
    last_id: u64,
}

impl Definitions {
    pub fn push(&mut self, out: &mut Vec<u8>, id: u64, text: &[u8]) -> io::Result<()> {
        varint::put(&mut self.payload, id - self.last_id);
        varint::put_bytes(&mut self.payload, text);
        self.last_id = id;
        if self.payload.len() >= RECORD_BYTES { self.flush(out) } else { Ok(()) }
    }

    pub fn flush(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if !self.payload.is_empty() {
            frame::put(out, frame::NAMES, &self.payload)?;
        }
        self.payload.clear();
        self.last_id = 0;
        Ok(())
    }
}

/// The ids and texts in a names record.
pub fn definitions(payload: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let (mut input, mut id) = (Input(payload), 0);
    std::iter::from_fn(move || {
        id = input.after(id).ok()?;
        Some((id, input.bytes().ok()?))
    })
}

/// Encodes sorted, distinct ids as runs.
pub fn put_runs(out: &mut Vec<u8>, ids: &[u64]) {
    let mut end = 0;
    for run in ids.chunk_by(|a, b| a + 1 == *b) {
        varint::put(out, run[0] - end);
        varint::put(out, run.len() as u64);
        end = run[0] + run.len() as u64;
    }
}

pub fn runs(section: &[u8]) -> impl Iterator<Item = Range<u64>> {
    let (mut input, mut end) = (Input(section), 0);
    std::iter::from_fn(move || {
        let start = input.after(end).ok()?;
        end = input.after(start).ok()?;
        Some(start..end)
    })
}

/// The names that the writer knows to be in the file. It keeps a keyed hash of each, not the text,
/// and forgets those that have gone out of use: one that comes back is written again.
#[derive(Default)]
pub struct Dictionary {
    hasher: RandomState,
    ids: HashMap<u64, u64>,
    next_id: u64,
    /// The most names that one census has used.
    peak: usize,
}

impl Dictionary {
    /// The id of `text`, and whether it is new.
    pub fn intern(&mut self, text: &str) -> (u64, bool) {
        let next = self.next_id;
        let id = *self.ids.entry(self.hasher.hash_one(text)).or_insert(next);
        self.next_id += u64::from(id == next);
        (id, id == next)
    }

    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Forgets all but the names that are still in the file.
    pub fn retain(&mut self, mut in_file: impl FnMut(u64) -> bool) {
        // A fresh table, because removal leaves tombstones that would make the old one grow.
        self.ids = self.ids.iter().map(|(&k, &id)| (k, id)).filter(|e| in_file(e.1)).collect();
    }

    /// Bounds the memory, given the sorted ids that the latest census used.
    pub fn trim(&mut self, used: &[u64]) {
        self.peak = self.peak.max(used.len());
        if self.ids.len() > self.peak + self.peak / 4 + 2048 {
            self.retain(|id| used.binary_search(&id).is_ok());
        }
    }
}

/// A name in an open recording. Two of them may have the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    /// Stands for the names whose record is damaged.
    const LOST: Name = Name(0);

    /// A small number, for use as an index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The reader's names.
#[derive(Default)]
pub struct Names {
    ids: Vec<u64>,
    ends: Vec<u32>,
    text: String,
}

impl Names {
    pub fn add(&mut self, id: u64, text: &[u8]) {
        if self.ids.last().is_none_or(|&last| last < id) {
            self.text.push_str(&String::from_utf8_lossy(text));
            self.ids.push(id);
            self.ends.push(self.text.len() as u32);
        }
    }

    pub fn memory(&self) -> usize {
        self.text.len() + 12 * self.ids.len()
    }

    pub fn text(&self, name: Name) -> &str {
        let Some(index) = name.index().checked_sub(1) else {
            return "(name lost)";
        };
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    /// The names in a snapshot's section of runs, of which there may be `limit`.
    pub fn resolve(&self, section: &[u8], limit: usize) -> Result<Vec<Name>, Error> {
        let mut names = Vec::new();
        for run in runs(section) {
            if run.end - run.start > (limit - names.len()) as u64 {
                return Err(Error::Malformed);
            }
            let mut at = self.ids.partition_point(|&id| id < run.start);
            names.extend(run.map(|id| {
                if self.ids.get(at) != Some(&id) {
                    return Name::LOST;
                }
                at += 1;
                Name(at as u32)
            }));
        }
        Ok(names)
    }
}
