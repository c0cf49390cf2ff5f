//! Each object's kind and outgoing references, with the nodes in the order of their ids.

use super::arrays;
use super::kinds::Kind;
use super::node::{Node, ROOT, absolute, relative};
use super::packed::{Packed, Packer};
use super::reference::Slot;

/// In an entry's `value`, the bit for an object's last reference.
const LAST: u32 = 1 << 31;
/// The slot of the first entry of an object that has no others.
const LEAF: Slot = Slot(1);

/// An object has an entry for its kind, and then one for each reference. A target is [`relative`] to its
/// holder, or in an array to the element before.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C, packed(2))]
struct Entry {
    value: u32,
    slot: Slot,
}

/// A reference whose holder is known.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct Edge {
    pub to: Node,
    pub slot: Slot,
}

pub struct Records {
    /// Where each node's entries start. Once it has [opened](Self::open) a node, a search may use its place.
    pub first: Vec<u32>,
    entries: Packed<Entry>,
}

/// A place among an object's references.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The next entry, or 0 if there is none.
    pub at: u32,
    base: Node,
}

impl Records {
    pub fn nodes(&self) -> usize {
        self.first.len()
    }

    #[inline(always)]
    pub fn open(&self, node: Node) -> (Kind, Cursor) {
        let start = self.first[node as usize];
        let Entry { value, slot } = self.entries.get(start as usize);
        (Kind(value), Cursor { at: if slot == LEAF { 0 } else { start + 1 }, base: node })
    }

    #[inline(always)]
    pub fn kind(&self, node: Node) -> Kind {
        self.open(node).0
    }

    /// The cursor must not be at its end. A reference to an id that no object has leads to [`ROOT`].
    #[inline(always)]
    pub fn next(&self, cursor: &mut Cursor) -> (Slot, Node) {
        let Entry { value, slot } = self.entries.get(cursor.at as usize);
        let to = absolute(value & !LAST, cursor.base);
        cursor.at = if value & LAST == 0 { cursor.at + 1 } else { 0 };
        cursor.base = if slot == Slot::ELEMENT { to } else { cursor.base };
        (slot, to)
    }

    #[inline(always)]
    pub fn rest(&self, mut cursor: Cursor) -> impl Iterator<Item = (Slot, Node)> + Clone {
        std::iter::from_fn(move || (cursor.at != 0).then(|| self.next(&mut cursor)))
    }

    /// All that the node's slots have.
    #[inline(always)]
    pub fn slots(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> + Clone {
        self.rest(self.open(node).1)
    }

    /// The node's references that lead to an object of the graph.
    #[inline(always)]
    pub fn references(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        self.slots(node).filter(|&(_, to)| to != ROOT)
    }

    /// Asks for the records of scattered nodes.
    pub fn prefetch(&self, nodes: &[Node]) {
        self.entries.prefetch(nodes.iter().map(|&node| self.first[node as usize] as usize));
    }
}

/// Takes the objects in any order.
pub struct Recorder {
    first: Vec<u32>,
    entries: Packer<Entry>,
    next: usize,
    end: usize,
}

impl Recorder {
    /// It has room for so many `objects` and `references`. A node that gets no record is like [`ROOT`].
    pub fn new(nodes: usize, objects: usize, references: usize) -> Self {
        let end = 1 + objects + references;
        let mut entries = Packer::new(end);
        entries.set(0, Entry { value: 0, slot: LEAF });
        Self { first: arrays::zeros(nodes), entries, next: 1, end }
    }

    pub fn room(&self) -> usize {
        self.end - self.next
    }

    /// That takes one more of its [`room`](Self::room) than there are `edges`.
    #[inline(always)]
    pub fn add(&mut self, node: Node, kind: Kind, edges: &[Edge]) {
        let (start, mut base) = (self.next, node);
        (self.first[node as usize], self.next) = (start as u32, start + 1 + edges.len());
        let slot = if edges.is_empty() { LEAF } else { Slot::default() };
        self.entries.set(start, Entry { value: kind.0, slot });
        for (at, &Edge { to, slot }) in (start + 1..).zip(edges) {
            let last = if at + 1 == self.next { LAST } else { 0 };
            self.entries.set(at, Entry { value: relative(to, base) | last, slot });
            base = if slot == Slot::ELEMENT { to } else { base };
        }
    }

    pub fn finish(self) -> Records {
        Records { first: self.first, entries: self.entries.finish() }
    }
}
