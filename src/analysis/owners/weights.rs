//! What owners are ranked by, summed over any range of nodes at once.

use std::ops::Range;

use crate::analysis::dominators::{Node, ROOT, Tree};
use crate::graph::ClassId;

/// One running sum is kept for this many nodes.
const BLOCK: Node = 8;

pub struct Weights<'a> {
    tree: &'a Tree,
    sums: Sums,
    /// What a few nodes weigh besides, as in [`Sums::Sparse`].
    more: Vec<(Node, u64)>,
}

enum Sums {
    /// The bytes of all objects, or of those whose class is chosen, before each block.
    Bytes { chosen: Option<Vec<bool>>, before: Vec<u64> },
    /// A few nodes in order, each with the sum up to and including it.
    Sparse(Vec<(Node, u64)>),
}

impl<'a> Weights<'a> {
    pub fn bytes(tree: &'a Tree, chosen: Option<Vec<bool>>) -> Self {
        let mut before = Vec::with_capacity((tree.nodes() / BLOCK + 1) as usize);
        let mut sum = 0;
        for start in (0..=tree.nodes()).step_by(BLOCK as usize) {
            before.push(sum);
            sum += bytes(tree, &chosen, start..tree.nodes().min(start + BLOCK));
        }
        Self { tree, sums: Sums::Bytes { chosen, before }, more: Vec::new() }
    }

    pub fn sparse(tree: &'a Tree, weights: Vec<(Node, u64)>) -> Self {
        Self { tree, sums: Sums::Sparse(running(weights)), more: Vec::new() }
    }

    pub fn with_more(self, weights: Vec<(Node, u64)>) -> Self {
        Self { more: running(weights), ..self }
    }

    pub fn total(&self) -> u64 {
        self.of(ROOT)
    }

    /// Of the node and all that it dominates.
    #[inline]
    pub fn of(&self, node: Node) -> u64 {
        self.of_range(self.tree.retained(node))
    }

    pub fn own(&self, node: Node) -> u64 {
        self.of_range(node..node + 1)
    }

    /// Whether every object has the weight of its bytes.
    #[inline]
    pub fn is_by_bytes(&self) -> bool {
        matches!(self.sums, Sums::Bytes { chosen: None, .. })
    }

    /// Whether only the instances of some classes have weight.
    pub fn is_by_class(&self) -> bool {
        matches!(self.sums, Sums::Bytes { chosen: Some(_), .. })
    }

    /// Whether it is one of those classes.
    pub fn chooses(&self, class: ClassId) -> bool {
        matches!(&self.sums, Sums::Bytes { chosen: Some(chosen), .. } if chosen[class as usize])
    }

    /// Whether the node is one of those that the question is about, and so the end of a path.
    #[inline]
    pub fn is_sought(&self, node: Node) -> bool {
        !self.is_by_bytes() && self.own(node) > 0
    }

    #[inline]
    pub fn of_range(&self, Range { start, end }: Range<Node>) -> u64 {
        let more = if self.more.is_empty() { 0 } else { between(&self.more, start..end) };
        more + match &self.sums {
            Sums::Bytes { chosen, .. } if end - start <= BLOCK => {
                bytes(self.tree, chosen, start..end)
            }
            Sums::Bytes { chosen, before } => {
                let up_to = |node: Node| {
                    let block = node / BLOCK;
                    before[block as usize] + bytes(self.tree, chosen, block * BLOCK..node)
                };
                up_to(end) - up_to(start)
            }
            Sums::Sparse(sums) => between(sums, start..end),
        }
    }
}

/// Puts the nodes in order, each with the sum up to and including it.
fn running(mut weights: Vec<(Node, u64)>) -> Vec<(Node, u64)> {
    weights.sort_unstable();
    for at in 1..weights.len() {
        weights[at].1 += weights[at - 1].1;
    }
    weights
}

fn between(sums: &[(Node, u64)], nodes: Range<Node>) -> u64 {
    let up_to = |node| sums[..sums.partition_point(|it| it.0 < node)].last();
    up_to(nodes.end).map_or(0, |it| it.1) - up_to(nodes.start).map_or(0, |it| it.1)
}

#[inline]
fn bytes(tree: &Tree, chosen: &Option<Vec<bool>>, nodes: Range<Node>) -> u64 {
    match chosen {
        None => nodes.map(|node| tree.bytes(node)).sum(),
        Some(chosen) => {
            let is_chosen = |&node: &Node| node != ROOT && chosen[tree.class(node) as usize];
            nodes.filter(is_chosen).map(|node| tree.bytes(node)).sum()
        }
    }
}
