//! Each object's kind and outgoing references, with the nodes in the order of their ids.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::arrays;
use super::kinds::Kind;
use super::node::{Node, ROOT, absolute, relative};
use super::packed::{BLOCK, Packed, Packer};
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

impl Edge {
    /// What the next target is relative to, if this one is to `base`.
    #[inline(always)]
    fn next_base(self, base: Node) -> Node {
        if { self.slot } == Slot::ELEMENT { self.to } else { base }
    }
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
        cursor.base = Edge { to, slot }.next_base(cursor.base);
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

/// Some objects that are yet to be recorded.
#[derive(Default)]
pub struct Draft {
    /// Each with the end of its edges.
    pub objects: Vec<(Node, Kind, u32)>,
    pub edges: Vec<Edge>,
    entries: Packed<Entry>,
}

impl Draft {
    fn pack(&mut self) {
        let end = self.objects.len() + self.edges.len();
        let (mut entries, mut next) = (Packer::reusing(mem::take(&mut self.entries), end), 0);
        for (index, &(mut base, kind, end)) in self.objects.iter().enumerate() {
            let (start, end) = (next, end as usize);
            let slot = if start == end { LEAF } else { Slot::default() };
            entries.set(index + start, Entry { value: kind.0, slot });
            for (at, edge) in (start + 1..).zip(&self.edges[start..end]) {
                let value = relative(edge.to, base) | if at == end { LAST } else { 0 };
                entries.set(index + at, Entry { value, slot: edge.slot });
                base = edge.next_base(base);
            }
            next = end;
        }
        self.entries = entries.finish();
    }
}

/// Takes drafts in any order, and from any thread.
pub struct Recorder<'a> {
    first: &'a [AtomicU32],
    /// With how many more it may take.
    entries: Mutex<(Packed<Entry>, usize)>,
}

impl Records {
    /// Has `fill` record up to so many objects and references together, in so many `drafts`. A node that gets no
    /// record is like [`ROOT`].
    pub fn record<T>(
        nodes: usize,
        (entries, drafts): (usize, usize),
        fill: impl FnOnce(&Recorder) -> T,
    ) -> (Self, T) {
        let packed = Packed::with_capacity(entries + (1 + drafts) * BLOCK);
        let (mut first, entries) = (arrays::zeros(nodes), Mutex::new((packed, 1 + entries)));
        let recorder = Recorder { first: arrays::shared(&mut first), entries };
        recorder.add(&mut Draft { objects: vec![(ROOT, Kind(0), 0)], ..Draft::default() });
        let filled = fill(&recorder);
        let (entries, _) = recorder.entries.into_inner().expect("a worker panicked");
        (Self { first, entries }, filled)
    }
}

impl Recorder<'_> {
    /// Empties the draft. False if there was no room for it.
    pub fn add(&self, draft: &mut Draft) -> bool {
        /// The room that a draft keeps after a very large array.
        const MOST_EDGES: usize = 1 << 18;
        draft.pack();
        let Some(first) = self.append(draft) else { return false };
        let mut edges = 0;
        for (index, (node, _, end)) in draft.objects.drain(..).enumerate() {
            self.first[node as usize].store((first + index + edges) as u32, Relaxed);
            edges = end as usize;
        }
        if edges > MOST_EDGES {
            *draft = Draft::default();
        }
        draft.edges.clear();
        true
    }

    /// Returns the place of its first entry.
    fn append(&self, draft: &Draft) -> Option<usize> {
        let len = draft.objects.len() + draft.edges.len();
        let (entries, room) = &mut *self.entries.lock().expect("a worker panicked");
        *room = room.checked_sub(len)?;
        Some(entries.append(&draft.entries)).filter(|first| first + len <= u32::MAX as usize)
    }
}
