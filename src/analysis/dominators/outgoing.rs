//! Every reference of a graph's moment. The tree keeps only those that can decide a dominator.

use super::load::{Loaded, load};
use super::marks::Marks;
use super::node::Node;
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

    /// How many nodes there are, [`ROOT`](super::ROOT) included.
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
        self.0.references(node)
    }
}
