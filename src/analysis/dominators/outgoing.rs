//! Every reference of a graph's moment. The tree keeps only those that can decide a dominator.

use super::load::{Loaded, load, unpack};
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::reference::Slot;
use super::tree::Tree;
use crate::graph::{ClassId, Error, GraphFile};

/// Its nodes are in the order of their ids, and so are not those of the [`Tree`].
pub struct Outgoing(Loaded);

impl Outgoing {
    /// Decodes the file again. What the tree found dead has no bytes and no references.
    pub fn load(file: &GraphFile, tree: &Tree) -> Result<Self, Error> {
        let mut loaded = load(file)?;
        if loaded.first.len() != tree.nodes() as usize {
            return Err(Error::Malformed("it changed while it was being read"));
        }
        for &node in &tree.dead {
            loaded.kinds.take_bytes(node);
            loaded.first[node as usize] = 0;
        }
        Ok(Self(loaded))
    }

    /// How many nodes there are, [`ROOT`] included.
    pub fn nodes(&self) -> Node {
        self.0.first.len() as Node
    }

    pub fn marks(&self) -> &Marks {
        &self.0.marks
    }

    #[inline]
    pub fn class(&self, node: Node) -> ClassId {
        self.0.kinds.class(node)
    }

    /// As [`Tree::bytes`].
    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        self.0.kinds.bytes(node)
    }

    /// The node's references that lead to an object of the graph.
    #[inline]
    pub fn of(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        let mut next = self.0.first[node as usize] as usize;
        let all = std::iter::from_fn(move || {
            let (to, slot, is_last) = unpack(*self.0.edges.get(next).filter(|_| next != 0)?);
            next = if is_last { 0 } else { next + 1 };
            Some((slot, to))
        });
        all.filter(|&(_, to)| to != ROOT)
    }
}
