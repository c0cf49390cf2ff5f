//! From the id of an object to its rank among all ids, by a sparse bitmap.

use rustc_hash::FxHashMap;

use super::{Node, ROOT, arrays};
use crate::graph::Id;

/// The ids of some objects, 64 neighbours to a word.
#[derive(Default)]
pub struct Ids(Vec<(u64, u64)>);

impl Ids {
    #[inline]
    pub fn insert(&mut self, id: Id) {
        match self.0.last_mut() {
            Some((word, bits)) if *word == id / 64 => *bits |= 1 << (id % 64),
            _ => self.0.push((id / 64, 1 << (id % 64))),
        }
    }
}

pub struct Index {
    /// The pages of 64 words that have any id.
    pages: FxHashMap<u64, Ranked>,
    /// The words that have any id.
    words: Vec<Ranked>,
    /// One more than the highest node.
    pub nodes: usize,
}

/// A set of 64 possible members, and the rank of its first.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Ranked {
    bits: u64,
    first: u32,
}

impl Ranked {
    #[inline(always)]
    fn rank(self, member: u64) -> Option<u32> {
        let bit = 1 << (member % 64);
        (self.bits & bit != 0).then(|| self.first + (self.bits & (bit - 1)).count_ones())
    }
}

impl Index {
    pub fn new(parts: Vec<Ids>) -> Self {
        let mut all = Vec::with_capacity(parts.iter().map(|part| part.0.len()).sum());
        parts.into_iter().for_each(|part| all.extend(part.0));
        // Each part is mostly in order, which this sort makes use of.
        all.sort_by_key(|&(word, _)| word);
        let words = arrays::with_capacity(all.len());
        let mut index = Self { pages: FxHashMap::default(), words, nodes: 1 };
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            let (word, bits) = (same[0].0, same.iter().fold(0, |all, (_, bits)| all | bits));
            let page = Ranked { bits: 0, first: index.words.len() as u32 };
            index.pages.entry(word / 64).or_insert(page).bits |= 1 << (word % 64);
            index.words.push(Ranked { bits, first: index.nodes as u32 });
            index.nodes += bits.count_ones() as usize;
        }
        index
    }

    /// [`ROOT`] if no object has that id.
    pub fn node(&self, id: Id) -> Node {
        self.cursor().node(id)
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { index: self, page_number: u64::MAX, page: Ranked::default() }
    }
}

/// Looks up ids, and is quickest when each is near the last.
#[derive(Clone)]
pub struct Cursor<'a> {
    index: &'a Index,
    page_number: u64,
    page: Ranked,
}

impl Cursor<'_> {
    /// [`ROOT`] if no object has that id.
    #[inline(always)]
    pub fn node(&mut self, id: Id) -> Node {
        if id >> 12 != self.page_number {
            self.page_number = id >> 12;
            self.page = self.index.pages.get(&self.page_number).copied().unwrap_or_default();
        }
        let word = self.page.rank(id / 64);
        word.and_then(|word| self.index.words[word as usize].rank(id)).unwrap_or(ROOT)
    }
}
