//! From the id of an object to its rank among all ids, by a sparse bitmap.

use rustc_hash::FxHashMap;

use super::arrays;
use super::node::{Node, ROOT};
use super::sets::Ranked;
use crate::graph::Id;

/// A page has 64 words of 64 ids.
const PAGE_BITS: u32 = 12;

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
    /// The pages that have any id.
    pages: FxHashMap<u64, Ranked>,
    /// The words that have any id.
    words: Vec<Ranked>,
    /// One more than the highest node.
    pub nodes: usize,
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

    /// Finds the nodes of scattered ids. In two loops the misses of the cache overlap.
    pub fn nodes(&self, ids: &[Id], mut found: impl FnMut(usize, Node)) {
        const AT_ONCE: usize = 64;
        for (chunk, ids) in ids.chunks(AT_ONCE).enumerate() {
            let mut words = [None; AT_ONCE];
            for (word, id) in words.iter_mut().zip(ids) {
                *word = self.pages.get(&(id >> PAGE_BITS)).and_then(|page| page.rank(id / 64));
                arrays::prefetch(&self.words, word.unwrap_or(0) as usize);
            }
            for (at, (word, &id)) in words.into_iter().zip(ids).enumerate() {
                let node = word.and_then(|word| self.words[word as usize].rank(id));
                found(chunk * AT_ONCE + at, node.unwrap_or(ROOT));
            }
        }
    }

    pub fn cursor(&self) -> Cursor<'_> {
        let (page, word) = Default::default();
        Cursor { index: self, last: Id::MAX, page, word }
    }
}

/// Looks up ids, and is quickest when each is near the last.
pub struct Cursor<'a> {
    index: &'a Index,
    /// The id whose page and word these are.
    last: Id,
    page: Ranked,
    word: Ranked,
}

impl Cursor<'_> {
    /// [`ROOT`] if no object has that id.
    #[inline(always)]
    pub fn node(&mut self, id: Id) -> Node {
        if (id ^ self.last) >> PAGE_BITS != 0 {
            self.page = self.index.pages.get(&(id >> PAGE_BITS)).copied().unwrap_or_default();
        }
        if id ^ self.last >= 64 {
            (self.last, self.word) = (id, self.word_of(id));
        }
        self.word.rank(id).unwrap_or(ROOT)
    }

    /// As `node`, for an id on the page of the last. The cursor stays where it is.
    #[inline(always)]
    pub fn near(&self, id: Id) -> Option<Node> {
        let word = match id ^ self.last {
            ..64 => self.word,
            apart if apart >> PAGE_BITS == 0 => self.word_of(id),
            _ => return None,
        };
        Some(word.rank(id).unwrap_or(ROOT))
    }

    #[inline(always)]
    fn word_of(&self, id: Id) -> Ranked {
        self.page.rank(id / 64).map(|word| self.index.words[word as usize]).unwrap_or_default()
    }
}
