//! The preorder of the dominator tree, in which what an object retains is a range of numbers.

use std::ops::Range;

use super::kinds::Kind;
use super::node::{Node, ROOT, absolute, relative};
use super::packed::{Packed, Packer};
use super::pieces::{Piece, Pieces};
use super::reference::{Reference, Slot};
use super::rows::{Row, Rows};
use super::search::Spanning;
use super::semi_nca;
use crate::analysis::threads;
use crate::graph::ClassId;

/// A node's place in the dominator tree.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// It is [`relative`] to the node.
    dominator: u32,
    /// How many nodes it dominates, itself included.
    pub count: u32,
}

impl Span {
    #[inline(always)]
    pub fn dominator(self, node: Node) -> Node {
        absolute(self.dominator, node)
    }
}

/// The dominator tree over the numbers of the search. Each list is by piece.
pub struct Order {
    pieces: Pieces,
    dominators: Vec<Piece>,
    /// How many nodes it has, with the pieces that it dominates.
    counts: Vec<u32>,
    /// The place of its first node in preorder.
    places: Vec<Node>,
}

impl Order {
    /// A dominator always has a lower number than its children, so two sweeps do.
    pub fn new(graph: &Spanning) -> Self {
        let pieces = Pieces::new(graph);
        let (dominators, [mut counts, mut places]) = semi_nca::dominators(graph, &pieces);
        let own = |piece| pieces.nodes(piece).len() as u32;
        (0..).zip(&mut counts).for_each(|(piece, count)| *count = own(piece));
        for (piece, &dominator) in dominators.iter().enumerate().skip(1).rev() {
            counts[dominator as usize] += counts[piece];
            places[piece] = counts[dominator as usize] - own(dominator);
        }
        places[0] = ROOT;
        for (piece, &dominator) in dominators.iter().enumerate().skip(1) {
            places[piece] = places[dominator as usize] + counts[dominator as usize] - places[piece];
        }
        Self { pieces, dominators, counts, places }
    }

    #[inline(always)]
    pub fn place(&self, node: Node) -> Node {
        let piece = self.pieces.of(node);
        self.places[piece as usize] + node - self.pieces.nodes(piece).start
    }

    pub fn dominator(&self, rows: &Rows, node: Node) -> Node {
        match self.pieces.of(node) {
            piece if self.pieces.nodes(piece).start != node => rows.parent(node),
            piece => self.pieces.nodes(self.dominators[piece as usize]).start,
        }
    }

    /// The places of an [open](super::pieces) node and of all that it dominates.
    #[inline]
    pub fn retained(&self, node: Node) -> Range<Node> {
        let piece = self.pieces.of(node) as usize;
        self.places[piece]..self.places[piece] + self.counts[piece]
    }

    /// The search kept few of the references from instances to their classes. One that it left out
    /// changes nothing if the dominator of the class dominates the instance. This adds the others.
    pub fn add_missing_instances(&self, graph: &mut Spanning, most_per_class: usize) -> bool {
        let classes = 0..graph.marks.mirrors.len() as ClassId;
        let above = classes.map(|it| self.dominator(&graph.rows, graph.marks.kept_mirror(it)));
        let mut room =
            Vec::from_iter(above.map(|it| (it, most_per_class * usize::from(it != ROOT))));
        if room.iter().all(|it| it.1 == 0) {
            return false;
        }
        let before = graph.others.len();
        for from in 1..graph.first_unreached() {
            let class = graph.rows.class(from) as usize;
            if let (dominator, room @ 1..) = &mut room[class] {
                let to = graph.marks.mirrors[class];
                let is_grafted = graph.rows.slot(to).is_deferred();
                if !self.retained(*dominator).contains(&self.place(from))
                    && graph.tier(from) == graph.tier(to)
                    && !is_grafted
                {
                    graph.others.push(Reference { from, to, slot: Slot::CLASS });
                    *room -= 1;
                }
            }
        }
        graph.others.len() > before
    }

    /// Writes the rows in this order, and a span for each.
    pub fn apply(mut self, rows: Rows) -> (Rows, Packed<Span>) {
        let mut sorted = std::mem::take(&mut self.counts);
        (0..).zip(&mut sorted).for_each(|(piece, place)| *place = piece);
        threads::sort_by_key(&mut sorted, |&piece| self.places[piece as usize]);
        let (packed, spans) =
            threads::side_by_side(|| self.rows(&rows, &sorted), || self.spans(&rows, &sorted));
        (Rows { packed, ..rows }, spans)
    }

    /// The kind and the first reference of each node of the piece, by the numbers of this order.
    #[inline(always)]
    fn moved(
        &self,
        rows: &Rows,
        piece: Piece,
    ) -> impl DoubleEndedIterator<Item = (Kind, Reference)> {
        let (nodes, place) = (self.pieces.nodes(piece), self.places[piece as usize]);
        let head = nodes.start;
        nodes.map(move |node| {
            let (kind, Reference { from, slot, .. }) = rows.get(node);
            let from = if from >= head { place + from - head } else { self.place(from) };
            (kind, Reference { from, to: place + node - head, slot })
        })
    }

    fn rows(&self, rows: &Rows, sorted: &[Piece]) -> Packed<Row> {
        let mut packer = Packer::new(rows.nodes as usize);
        for &piece in sorted {
            for (kind, reference) in self.moved(rows, piece) {
                packer.set(reference.to as usize, Row::new(kind, reference));
            }
        }
        packer.finish()
    }

    /// It goes backward, so that the nodes below each have been counted.
    fn spans(&self, rows: &Rows, sorted: &[Piece]) -> Packed<Span> {
        let mut packer = Packer::new(rows.nodes as usize);
        // The dominators that are yet to come, each with the end of what it retains.
        let mut waiting = Vec::<(Node, Node)>::new();
        for &piece in sorted.iter().rev() {
            let of_head = self.places[self.dominators[piece as usize] as usize];
            for (_, Reference { from, to: node, .. }) in self.moved(rows, piece).rev() {
                let dominator = if node == self.places[piece as usize] { of_head } else { from };
                let end = waiting.pop_if(|it| it.0 == node).map_or(node + 1, |it| it.1);
                if waiting.last().is_none_or(|it| it.0 != dominator) {
                    waiting.push((dominator, end));
                }
                let span = Span { dominator: relative(dominator, node), count: end - node };
                packer.set(node as usize, span);
            }
        }
        packer.finish()
    }
}
