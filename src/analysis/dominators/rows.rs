//! Each object's kind and the reference by which it was first reached, with the nodes in a preorder.

use std::ops::Range;

use super::kinds::{Kind, Kinds};
use super::node::{Node, absolute, relative};
use super::packed::Packed;
use super::reference::{Reference, Slot};
use crate::graph::ClassId;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C, packed(2))]
pub struct Row {
    kind: Kind,
    /// It is [`relative`] to the row's node.
    parent: u32,
    slot: Slot,
}

impl Row {
    #[inline(always)]
    pub fn new(kind: Kind, Reference { from, to, slot }: Reference) -> Self {
        Self { kind, parent: relative(from, to), slot }
    }
}

pub struct Rows {
    pub kinds: Kinds,
    pub packed: Packed<Row>,
    pub nodes: Node,
}

impl Rows {
    #[inline(always)]
    pub fn get(&self, to: Node) -> (Kind, Reference) {
        let Row { kind, parent, slot } = self.packed.get(to as usize);
        (kind, Reference { from: absolute(parent, to), to, slot })
    }

    #[inline(always)]
    pub fn class(&self, node: Node) -> ClassId {
        self.kinds.class(self.get(node).0)
    }

    #[inline(always)]
    pub fn bytes(&self, node: Node) -> u64 {
        self.kinds.bytes(self.get(node).0)
    }

    pub fn size(&self, node: Node) -> u64 {
        self.kinds.size(self.get(node).0)
    }

    /// Behind a deferred slot, that is its parent in name only.
    #[inline(always)]
    pub fn parent(&self, node: Node) -> Node {
        self.get(node).1.from
    }

    #[inline(always)]
    pub fn slot(&self, node: Node) -> Slot {
        self.get(node).1.slot
    }

    /// Leaves some of the `nodes` with no bytes. Returns how many of those had any, and their bytes.
    pub fn take_bytes(&mut self, nodes: Range<Node>, is_dead: impl Fn(Node) -> bool) -> (u64, u64) {
        let (mut objects, mut bytes) = (0, 0);
        self.packed.update(nodes.start as usize..nodes.end as usize, |node, row| {
            if is_dead(node as Node) {
                let own = self.kinds.bytes(row.kind);
                (objects, bytes) = (objects + u64::from(own > 0), bytes + own);
                row.kind = self.kinds.without_bytes(row.kind);
            }
        });
        (objects, bytes)
    }

    /// Gives some of the `nodes` another parent and slot.
    pub fn regraft(&mut self, nodes: Range<Node>, new: impl Fn(Node) -> Option<(Node, Slot)>) {
        self.packed.update(nodes.start as usize..nodes.end as usize, |node, row| {
            if let Some((from, slot)) = new(node as Node) {
                *row = Row::new(row.kind, Reference { from, to: node as Node, slot });
            }
        });
    }
}
