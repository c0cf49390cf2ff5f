//! The finished tree, with its nodes in preorder.

use std::ops::Range;

use super::marks::Marks;
use super::moment::Balance;
use super::node::{Node, ROOT};
use super::order::{Order, Span};
use super::packed::Packed;
use super::reference::{Reference, Tier};
use super::rows::Rows;
use super::search::{self, Spanning};
use super::sets::NodeSet;
use super::{load, moment, replaced};
use crate::analysis::threads;
use crate::graph::{ClassId, Error, GraphFile};

/// The dominator tree, and for each object the references that lead to it.
pub struct Tree {
    rows: Rows,
    spans: Packed<Span>,
    /// Sorted by target.
    others: Vec<Reference>,
    tiers: [Node; Tier::ALL.len()],
    pub marks: Marks,
    /// How many references lead to no object of the graph.
    pub dangling: u64,
    pub balance: Balance,
    /// What was dead at the graph's moment, by the numbers of [`Outgoing`](super::Outgoing).
    pub(super) dead: NodeSet,
}

impl Tree {
    /// [`memory_needed`](super::memory_needed) tells beforehand what this takes.
    pub fn build(file: &GraphFile) -> Result<Self, Error> {
        Self::of(file, load::load(file)?)
    }

    /// As `build`, with the four more bytes an object that [`Details`](super::Details) need.
    pub fn build_numbered(file: &GraphFile) -> Result<Self, Error> {
        let mut loaded = load::load(file)?;
        loaded.marks.numbers = (0..loaded.records.nodes() as Node).collect();
        Self::of(file, loaded)
    }

    fn of(file: &GraphFile, loaded: load::Loaded) -> Result<Self, Error> {
        let mut graph = search::search(file, loaded);
        replaced::charge_to_holders(file, &mut graph);
        let balance = moment::settle(file, &mut graph);
        let dead = graph.take_dead();
        let mut most_per_class = 64usize;
        let order = loop {
            threads::sort_by_key(&mut graph.others, |reference| reference.to);
            let order = Order::new(&graph);
            if !order.add_missing_instances(&mut graph, most_per_class) {
                break order;
            }
            most_per_class = most_per_class.saturating_mul(64);
        };

        let Spanning { rows, mut others, mut marks, tiers, dangling, .. } = graph;
        others.retain_mut(|other| {
            let (from, retained) = (order.place(other.from), order.retained(other.to));
            (other.from, other.to) = (from, retained.start);
            from != ROOT && !retained.contains(&from)
        });
        others.shrink_to_fit();
        threads::sort_by_key(&mut others, |reference| reference.to);
        marks.renumber(|node| order.place(node));
        let tiers = tiers.map(|start| {
            let top = (start..rows.nodes).find(|&node| order.dominator(&rows, node) == ROOT);
            top.map_or(rows.nodes, |node| order.place(node))
        });
        let (rows, spans) = order.apply(rows);
        Ok(Self { rows, spans, others, tiers, marks, dangling, balance, dead })
    }

    /// How many nodes there are, [`ROOT`] included.
    pub fn nodes(&self) -> Node {
        self.rows.nodes
    }

    #[inline]
    pub fn class(&self, node: Node) -> ClassId {
        self.rows.class(node)
    }

    /// The object's own bytes. [`ROOT`], bridges and what was dead at the graph's moment have none.
    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        self.rows.bytes(node)
    }

    #[inline]
    pub fn dominator(&self, node: Node) -> Node {
        self.spans.get(node as usize).dominator(node)
    }

    /// The node and all that it dominates.
    #[inline]
    pub fn retained(&self, node: Node) -> Range<Node> {
        node..node + self.spans.get(node as usize).count
    }

    /// The nodes that it dominates immediately.
    #[inline]
    pub fn children(&self, node: Node) -> impl Iterator<Item = Node> {
        let Range { mut start, end } = self.retained(node);
        start += 1;
        std::iter::from_fn(move || {
            let child = Some(start).filter(|&child| child < end)?;
            start = self.retained(child).end;
            Some(child)
        })
    }

    /// A reference to the node. Following these backward always leads to [`ROOT`].
    #[inline]
    pub fn first_incoming(&self, node: Node) -> Reference {
        self.rows.get(node).1
    }

    /// The references that keep the node, but for GC roots and for those from what it dominates.
    pub fn incoming(&self, node: Node) -> impl Iterator<Item = Reference> {
        let others = &self.others[self.others.partition_point(|other| other.to < node)..];
        let first = Some(self.first_incoming(node)).filter(|first| first.from != ROOT);
        first.into_iter().chain(others.iter().copied().take_while(move |other| other.to == node))
    }

    /// The nodes of a tier. What is charged to a holder is in the holder's tier.
    pub fn tier_nodes(&self, tier: Tier) -> Range<Node> {
        let end = self.tiers.get(tier as usize + 1).copied();
        self.tiers[tier as usize]..end.unwrap_or(self.nodes())
    }

    pub fn reachable_objects(&self) -> u64 {
        let unreached = self.tier_nodes(Tier::Unreached).filter(|&node| self.bytes(node) > 0);
        self.balance.objects.saturating_sub(unreached.count() as u64)
    }

    /// The bytes of the objects that no root reaches.
    pub fn unreached_bytes(&self) -> u64 {
        self.tier_nodes(Tier::Unreached).map(|node| self.bytes(node)).sum()
    }
}
