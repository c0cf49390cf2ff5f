//! Every reference of a graph's moment. The tree keeps only those that can decide a dominator.

use super::load::{Loaded, load};
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::reference::Slot;
use super::sets::NodeSet;
use super::tree::Tree;
use crate::graph::{ClassId, Error, GraphFile};

/// Its nodes are in the order of their ids, and so are not those of the [`Tree`].
pub struct Outgoing<'a> {
    loaded: Loaded,
    dead: &'a NodeSet,
}

impl<'a> Outgoing<'a> {
    /// Decodes the file again. What the tree found dead has no bytes and no references.
    pub fn load(file: &GraphFile, tree: &'a Tree) -> Result<Self, Error> {
        let loaded = load(file)?;
        if loaded.records.nodes() != tree.nodes() as usize {
            return Err(Error::Malformed("it changed while it was being read"));
        }
        Ok(Self { loaded, dead: &tree.dead })
    }

    /// How many nodes there are, [`ROOT`] included.
    pub fn nodes(&self) -> Node {
        self.loaded.records.nodes() as Node
    }

    pub fn marks(&self) -> &Marks {
        &self.loaded.marks
    }

    #[inline]
    pub fn class(&self, node: Node) -> ClassId {
        self.loaded.kinds.class(self.loaded.records.kind(node))
    }

    /// As [`Tree::bytes`].
    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        if self.dead.has(node) {
            0
        } else {
            self.loaded.kinds.bytes(self.loaded.records.kind(node))
        }
    }

    /// The node's references that lead to an object of the graph.
    #[inline]
    pub fn of(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        self.loaded.records.references(if self.dead.has(node) { ROOT } else { node })
    }
}
