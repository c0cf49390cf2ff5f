//! What a row holds, level by level, with the insides of collections left out.

use std::ops::Range;

use super::groups::{Group, Sorter};
use super::heap::Heap;
use super::weights::Weights;
use crate::analysis::dominators::{Node, Slot};
use crate::graph::Shape;

/// How many levels a path goes on into its owner.
const MOST_LEVELS: usize = 12;

pub struct Contents<'a> {
    heap: &'a Heap<'a>,
    weights: &'a Weights<'a>,
    /// The tops of the rows that were cut out, in order.
    apart: &'a [Node],
    /// The weight of all those before each, and of all.
    apart_before: Vec<u64>,
}

impl<'a> Contents<'a> {
    pub fn new(heap: &'a Heap, weights: &'a Weights, apart: &'a [Node]) -> Self {
        let mut apart_before = vec![0];
        for (at, &node) in apart.iter().enumerate() {
            apart_before.push(apart_before[at] + weights.of(node));
        }
        Self { heap, weights, apart, apart_before }
    }

    fn apart_within(&self, node: Node) -> Range<usize> {
        let Range { start, end } = self.heap.tree.retained(node);
        self.apart.partition_point(|&it| it < start)..self.apart.partition_point(|&it| it < end)
    }

    /// What the row has of the node's weight.
    #[inline]
    pub fn weight(&self, node: Node) -> u64 {
        if self.apart.is_empty() {
            return self.weights.of(node);
        }
        let Range { start, end } = self.apart_within(node);
        self.weights.of(node) - (self.apart_before[end] - self.apart_before[start])
    }

    /// The ranges of the nodes that the row has under `node`.
    pub fn ranges(&self, node: Node, mut visit: impl FnMut(Range<Node>)) {
        let mut rest = self.heap.tree.retained(node);
        for &apart in &self.apart[self.apart_within(node)] {
            visit(rest.start..apart);
            rest.start = self.heap.tree.retained(apart).end;
        }
        visit(rest);
    }

    /// The next level under some nodes, heaviest first: of a collection its elements, and of
    /// another object its children, by field and class.
    pub fn below(&self, members: &[Node]) -> Vec<Group> {
        let (heap, tree) = (self.heap, self.heap.tree);
        let mut sorter = Sorter::new();
        for &member in members {
            let is_collection = heap.traits(member).is_collection;
            let mut nodes = tree.retained(member);
            nodes.start += 1;
            while let Some(node) = nodes.next() {
                let is_apart = self.apart.binary_search(&node).is_ok();
                let is_inside = is_collection && heap.traits(node).is_collection;
                if is_inside && !is_apart && !self.weights.is_sought(node) {
                    continue;
                }
                nodes.start = tree.retained(node).end;
                let weight = self.weight(node);
                if weight > 0 {
                    let first = tree.first_incoming(node);
                    let is_field = !is_collection && first.from == member;
                    let slot = if is_field { first.slot } else { Slot::ELEMENT };
                    sorter.add((heap.sort(node), slot), node, weight);
                }
            }
        }
        sorter.heaviest_first()
    }

    /// The levels from the top of a row down to what fills it: to the first of the program's own
    /// classes of which there are many, or to where no one part has much of the weight.
    pub fn levels(&self, top: &[Node]) -> Vec<Group> {
        let heap = self.heap;
        let mut sorter = Sorter::new();
        for &node in top {
            sorter.add(heap.sort(node), node, self.weight(node));
        }
        let mut levels = sorter.heaviest_first();
        levels.truncate(1);
        while let Some(level) = levels.last().filter(|_| levels.len() < MOST_LEVELS) {
            let (first, is_many) = (level.members[0], level.members.len() > 1);
            let traits = heap.traits(first);
            let is_telling = is_many && !traits.is_plumbing && !traits.is_collection;
            let is_end = is_telling && levels.len() > 1 && self.weights.is_by_bytes();
            if is_end || self.weights.is_sought(first) || traits.name == "java.lang.String" {
                break;
            }
            let Some(next) = self.below(&level.members).into_iter().next() else { break };
            let is_data = matches!(heap.shape(next.members[0]), Shape::PrimitiveArray { .. });
            let least = level.weight / if traits.is_collection { 10 } else { 3 };
            if next.weight < least || is_telling && is_data && self.weights.is_by_bytes() {
                break;
            }
            if is_data && !traits.is_plumbing && self.is_chain(first, next.members[0]) {
                // The links of a chain say more than the arrays that they hold.
                let links = level.members.iter().flat_map(|&member| heap.tree.retained(member));
                let links = links.filter(|&link| heap.sort(link) == heap.sort(first)).collect();
                let last = levels.len() - 1;
                levels[last].members = links;
                break;
            }
            levels.push(next);
        }
        levels
    }

    /// Whether `top` is a node of a list or a tree, and a node like it holds `data`.
    fn is_chain(&self, top: Node, data: Node) -> bool {
        let heap = self.heap;
        let is_like = |node| heap.sort(node) == heap.sort(top);
        let is_linked = heap.traits(top).is_collection && heap.tree.children(top).any(is_like);
        is_linked && is_like(heap.tree.dominator(data)) && self.apart.is_empty()
    }

    /// The heaviest of some nodes, and of equals the first.
    pub fn heaviest(&self, nodes: &[Node]) -> Node {
        // A sample of a long list tells as much, and its first nodes have the shortest paths.
        let sample = nodes[..nodes.len().min(10_000)].iter().rev();
        *sample.max_by_key(|&&node| self.weight(node)).expect("a group has members")
    }
}
