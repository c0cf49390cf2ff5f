//! Folds the objects that have one referrer into that, since it is their dominator.
//!
//! A node is *open* if it has another referrer too, or if the spanning tree leads from it to such a node.
//! A *piece* is a stretch of the preorder that stays together: an open node with what is folded into it
//! next, or some siblings that are not open with all below them. Only pieces need their dominators found.

use std::ops::Range;

use super::arrays;
use super::node::{Node, ROOT};
use super::reference::Tier;
use super::search::Spanning;
use super::sets::{NodeSet, Ranked};

/// A piece, by its number in preorder. The first is that of [`ROOT`].
pub type Piece = u32;

pub struct Pieces {
    /// The first node of each, and then the number of nodes.
    heads: Vec<Node>,
    /// Those first nodes, 64 nodes at a time.
    ranks: Vec<Ranked>,
}

impl Pieces {
    pub fn new(graph: &Spanning) -> Self {
        let (rows, open) = (&graph.rows, open_nodes(graph));
        let mut heads = arrays::with_capacity(rows.nodes as usize + 1);
        heads.push(ROOT);
        // The present piece's first node, and its parent if the piece is of siblings.
        let (mut head, mut of_siblings) = (ROOT, None);
        for node in 1..rows.nodes {
            let (parent, is_open) = (rows.parent(node), open.has(node));
            if is_open || parent < head && Some(parent) != of_siblings {
                debug_assert!(open.has(parent), "a subtree that is folded has a gap");
                (head, of_siblings) = (node, (!is_open).then_some(parent));
                heads.push(node);
            }
        }
        let ranks = Ranked::all_of(NodeSet::new(rows.nodes as usize, heads.iter().copied()));
        heads.push(rows.nodes);
        Self { heads, ranks }
    }

    pub fn count(&self) -> usize {
        self.heads.len() - 1
    }

    /// The piece that has the node.
    #[inline(always)]
    pub fn of(&self, node: Node) -> Piece {
        self.ranks[node as usize / 64].rank_after(node.into()) - 1
    }

    #[inline(always)]
    pub fn nodes(&self, piece: Piece) -> Range<Node> {
        self.heads[piece as usize]..self.heads[piece as usize + 1]
    }
}

/// A node that is not where its parent's search left off counts as open too: one behind a deferred
/// slot, a mirror, and one among the later values of slots, some of which are cut off.
fn open_nodes(graph: &Spanning) -> NodeSet {
    let Spanning { rows, others, marks, tiers, swept, .. } = graph;
    let deferred = tiers[Tier::Stack as usize]..rows.nodes;
    let apart = (deferred.filter(|&node| rows.slot(node).is_deferred()))
        .chain(marks.mirrors.iter().copied())
        .chain(graph.first_unreached()..*swept);
    let mut open = NodeSet::new(rows.nodes as usize, [ROOT]);
    for mut node in others.iter().map(|other| other.to).chain(apart) {
        while open.insert(node) {
            node = rows.parent(node);
        }
    }
    open
}
