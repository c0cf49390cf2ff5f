//! The finished tree, with its nodes in preorder.

use std::mem;
use std::ops::Range;

use super::kinds::Kinds;
use super::marks::Marks;
use super::moment::Balance;
use super::node::{Node, ROOT};
use super::reference::{Reference, Slot, Tier};
use super::search::{self, Spanning};
use super::{arrays, load, moment, replaced, semi_nca};
use crate::graph::{ClassId, Error, GraphFile};

/// The dominator tree, and for each object the references that lead to it.
pub struct Tree {
    kinds: Kinds,
    dominators: Vec<Node>,
    /// How many nodes each dominates, itself included.
    counts: Vec<u32>,
    parents: Vec<Node>,
    slots: Vec<Slot>,
    /// Sorted by target.
    others: Vec<Reference>,
    tiers: [Node; Tier::ALL.len()],
    pub marks: Marks,
    /// How many references lead to no object of the graph.
    pub dangling: u64,
    pub balance: Balance,
    /// What was dead at the graph's moment, by the numbers of [`Outgoing`](super::Outgoing).
    pub(super) dead: Vec<Node>,
}

impl Tree {
    /// [`memory_needed`](super::memory_needed) tells beforehand what this takes.
    pub fn build(file: &GraphFile) -> Result<Self, Error> {
        Self::of(file, load::load(file)?)
    }

    /// As `build`, with the four more bytes an object that [`Details`](super::Details) need.
    pub fn build_numbered(file: &GraphFile) -> Result<Self, Error> {
        let mut loaded = load::load(file)?;
        loaded.marks.numbers = (0..loaded.first.len() as Node).collect();
        Self::of(file, loaded)
    }

    fn of(file: &GraphFile, loaded: load::Loaded) -> Result<Self, Error> {
        let mut graph = search::search(file, loaded);
        replaced::charge_to_holders(file, &mut graph);
        let balance = moment::settle(file, &mut graph);
        let dead = graph.take_dead();
        let mut most_per_class = 64usize;
        loop {
            arrays::sort_by_key(&mut graph.others, |reference| reference.to);
            let order = Order::new(semi_nca::dominators(&mut graph));
            if !order.add_missing_instances(&mut graph, most_per_class) {
                return Ok(order.apply(graph, balance, dead));
            }
            graph.spare = vec![order.dominators, order.counts, order.places];
            most_per_class = most_per_class.saturating_mul(64);
        }
    }

    /// How many nodes there are, [`ROOT`] included.
    pub fn nodes(&self) -> Node {
        self.counts[ROOT as usize]
    }

    #[inline]
    pub fn class(&self, node: Node) -> ClassId {
        self.kinds.class(node)
    }

    /// The object's own bytes. [`ROOT`], bridges and what was dead at the graph's moment have none.
    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        self.kinds.bytes(node)
    }

    #[inline]
    pub fn dominator(&self, node: Node) -> Node {
        self.dominators[node as usize]
    }

    /// The node and all that it dominates.
    #[inline]
    pub fn retained(&self, node: Node) -> Range<Node> {
        node..node + self.counts[node as usize]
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
        Reference { from: self.parents[node as usize], to: node, slot: self.slots[node as usize] }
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

/// The dominator tree over the numbers of the search.
struct Order {
    dominators: Vec<Node>,
    counts: Vec<u32>,
    /// Each node's place in preorder.
    places: Vec<Node>,
}

impl Order {
    /// A dominator always has a lower number than its children, so two sweeps do.
    fn new((dominators, [mut counts, mut places]): (Vec<Node>, [Vec<u32>; 2])) -> Self {
        counts.fill(1);
        for (node, &dominator) in dominators.iter().enumerate().skip(1).rev() {
            counts[dominator as usize] += counts[node];
            places[node] = counts[dominator as usize] - 1;
        }
        places[ROOT as usize] = ROOT;
        for (node, &dominator) in dominators.iter().enumerate().skip(1) {
            places[node] = places[dominator as usize] + counts[dominator as usize] - places[node];
        }
        Self { dominators, counts, places }
    }

    #[inline]
    fn dominates(&self, above: Node, below: Node) -> bool {
        let distance = self.places[below as usize].wrapping_sub(self.places[above as usize]);
        distance < self.counts[above as usize]
    }

    /// The search kept few of the references from instances to their classes. One that it left out
    /// changes nothing if the dominator of the class dominates the instance. This adds the others.
    fn add_missing_instances(&self, graph: &mut Spanning, most_per_class: usize) -> bool {
        let classes = 0..graph.marks.mirrors.len() as ClassId;
        let mirrors = classes.map(|class| graph.marks.kept_mirror(class));
        let mut room: Vec<_> = mirrors
            .map(|mirror| if self.dominators[mirror as usize] == ROOT { 0 } else { most_per_class })
            .collect();
        if room.iter().all(|&room| room == 0) {
            return false;
        }
        let before = graph.others.len();
        for from in 1..graph.tiers[Tier::Unreached as usize] {
            let class = graph.kinds.class(from) as usize;
            if room[class] > 0 {
                let to = graph.marks.mirrors[class];
                let dominator = self.dominators[to as usize];
                let is_grafted = graph.slots[to as usize].is_deferred();
                if !self.dominates(dominator, from)
                    && graph.tier(from) == graph.tier(to)
                    && !is_grafted
                {
                    graph.others.push(Reference { from, to, slot: Slot::CLASS });
                    room[class] -= 1;
                }
            }
        }
        graph.others.len() > before
    }

    fn apply(self, graph: Spanning, balance: Balance, dead: Vec<Node>) -> Tree {
        let Spanning { mut kinds, mut parents, mut slots, mut others, mut marks, .. } = graph;
        others.retain(|other| other.from != ROOT && !self.dominates(other.to, other.from));
        others.shrink_to_fit();
        let Self { mut dominators, counts: mut spare, places } = self;
        let place = |node: Node| places[node as usize];
        for other in &mut others {
            (other.from, other.to) = (place(other.from), place(other.to));
        }
        arrays::sort_by_key(&mut others, |reference| reference.to);
        marks.renumber(place);
        let nodes = places.len() as Node;
        let tiers = graph.tiers.map(|start| {
            (start..nodes).find(|&node| dominators[node as usize] == ROOT).map_or(nodes, place)
        });

        arrays::scatter(&mut spare, |i| places[i], |i| kinds.packed[i]);
        mem::swap(&mut kinds.packed, &mut spare);
        for nodes in [&mut parents, &mut dominators] {
            arrays::scatter(&mut spare, |i| places[i], |i| place(nodes[i]));
            mem::swap(nodes, &mut spare);
        }
        arrays::scatter(&mut spare, |i| places[i], |i| slots[i].0.into());
        slots.iter_mut().zip(&spare).for_each(|(slot, &value)| *slot = Slot(value as u16));

        let mut counts = spare;
        counts.fill(1);
        for (node, &dominator) in dominators.iter().enumerate().skip(1).rev() {
            counts[dominator as usize] += counts[node];
        }
        let dangling = graph.dangling;
        Tree {
            kinds,
            dominators,
            counts,
            parents,
            slots,
            others,
            tiers,
            marks,
            dangling,
            balance,
            dead,
        }
    }
}
