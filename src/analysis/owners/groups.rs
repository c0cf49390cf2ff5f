//! Gathers the objects that nothing but the GC roots dominates into groups of one kind.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::heap::{Heap, Origin};
use super::labels::thread_pattern;
use super::weights::Weights;
use crate::analysis::dominators::{Node, ROOT, Slot, Tier};
use crate::graph::RootKind;

/// An object with this share of the whole, in thousandths, is looked at on its own.
const OUTSTANDING_SHARE: u64 = 20;
/// How many groups are tried as the holders of others.
const MOST_HOLDING_GROUPS: usize = 64;

/// Nodes of which none dominates another, in order.
#[derive(Clone, Default)]
pub struct Group {
    pub members: Vec<Node>,
    /// More such nodes, of other kinds, that go with the members: the pools of a group of threads.
    pub dependents: Vec<Node>,
    pub weight: u64,
}

/// Sorts nodes into groups by a key.
pub struct Sorter<K> {
    indexes: FxHashMap<K, usize>,
    groups: Vec<Group>,
}

impl<K: Hash + Eq> Sorter<K> {
    pub fn new() -> Self {
        Self { indexes: FxHashMap::default(), groups: Vec::new() }
    }

    /// Returns the index of the node's group.
    #[inline]
    pub fn add(&mut self, key: K, node: Node, weight: u64) -> usize {
        let index = *self.indexes.entry(key).or_insert(self.groups.len());
        if index == self.groups.len() {
            self.groups.push(Group::default());
        }
        self.groups[index].members.push(node);
        self.groups[index].weight += weight;
        index
    }

    pub fn heaviest_first(mut self) -> Vec<Group> {
        self.groups.sort_by_key(|group| Reverse(group.weight));
        self.groups
    }
}

/// Those of `peers` that are large, and of whose size there are at most two. The others are many
/// of one kind.
pub fn outstanding(weights: &Weights, peers: &[Node]) -> Vec<Node> {
    let least = (weights.total() * OUTSTANDING_SHARE / 1000).max(1);
    let sized = peers.iter().map(|&node| (weights.of(node), node));
    let mut large: Vec<_> = sized.filter(|&(weight, _)| 2 * weight >= least).collect();
    large.sort_unstable_by_key(|&(weight, node)| (Reverse(weight), node));
    let stands_out = |&(at, &(weight, _)): &(usize, &(u64, Node))| {
        weight >= least && large.get(at + 2).is_none_or(|next| 2 * next.0 < weight)
    };
    large.iter().enumerate().take_while(stands_out).map(|(_, &(_, node))| node).collect()
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Class(u32),
    Root {
        sort: u32,
        kind: RootKind,
        method: Option<&'a str>,
        thread: Option<String>,
    },
    /// `within` is the sort of the large object that retains the holder, if there is one.
    Shared {
        sort: u32,
        holder: u32,
        slot: Slot,
        within: u32,
    },
    /// Held by another of its kind.
    Linked(u32),
    Outstanding(Node),
}

/// The groups of the tiers that strong references reach.
pub fn top_groups(heap: &Heap, weights: &Weights) -> Vec<Group> {
    let tree = heap.tree;
    let end = tree.tier_nodes(Tier::Soft).start;
    let tops: Vec<Node> = tree.children(ROOT).take_while(|&node| node < end).collect();
    let least = (weights.total() / 1000).max(1);
    let large: Vec<Node> = tops.iter().copied().filter(|&node| weights.of(node) >= least).collect();

    let mut peers = Sorter::new();
    for &node in &large {
        peers.add(key(heap, &large, node), node, 0);
    }
    let alone = peers.groups.iter().flat_map(|group| outstanding(weights, &group.members));
    let alone: FxHashSet<Node> = alone.collect();

    let mut sorter = Sorter::new();
    let mut add = |node| {
        let key =
            if alone.contains(&node) { Key::Outstanding(node) } else { key(heap, &large, node) };
        sorter.add(key, node, weights.of(node)) as u32
    };
    let indexes: Vec<u32> = tops.iter().map(|&node| add(node)).collect();
    absorb_dependents(heap, &tops, &indexes, &mut sorter.groups, least);
    sorter.heaviest_first()
}

fn key<'a>(heap: &Heap<'a>, large: &[Node], node: Node) -> Key<'a> {
    let sort = heap.sort(node);
    if heap.mirrored(node).is_some() {
        return Key::Class(sort);
    }
    if let Some(Origin::Root(root)) = heap.origin(node) {
        let thread = heap.labels.thread_of(root).or(heap.labels.thread(node)).map(thread_pattern);
        return Key::Root { sort, kind: root.kind, method: root.method.as_deref(), thread };
    }
    let first = heap.tree.first_incoming(node);
    if first.from == ROOT || heap.sort(first.from) == sort {
        return Key::Linked(sort);
    }
    let before = large[..large.partition_point(|&top| top <= first.from)].last();
    let within = before.filter(|&&top| heap.tree.retained(top).contains(&{ first.from }));
    let within = within.map_or(0, |&top| heap.sort(top));
    Key::Shared { sort, holder: heap.sort(first.from), slot: first.slot, within }
}

/// Moves a group into another of about as many members, if every way to it leads through that one.
fn absorb_dependents(
    heap: &Heap,
    tops: &[Node],
    indexes: &[u32],
    groups: &mut [Group],
    least: u64,
) {
    let is_many = |group: &Group| group.members.len() > 2 && 8 * group.weight >= least;
    let mut holders: Vec<usize> = (0..groups.len()).filter(|&it| is_many(&groups[it])).collect();
    if holders.len() < 2 {
        return;
    }
    holders.sort_by_key(|&index| Reverse(groups[index].weight));
    holders.truncate(MOST_HOLDING_GROUPS);

    // The graph of the groups. Its last node stands for the roots.
    let roots = groups.len();
    let mut edges = FxHashSet::default();
    for (&node, &to) in tops.iter().zip(indexes) {
        if heap.origin(node).is_some() {
            edges.insert((roots as u32, to));
            continue;
        }
        for reference in heap.tree.incoming(node) {
            let above = tops.partition_point(|&top| top <= reference.from);
            edges.insert((indexes[above.saturating_sub(1)], to));
        }
    }
    let mut edges: Vec<_> = edges.into_iter().collect();
    edges.sort_unstable();
    // A thread that started after the roots were taken is no root, but it goes with those that are.
    let is_like = |index: usize, holder: usize| {
        let [first, other] = [index, holder].map(|it| groups[it].members[0]);
        let is_late = heap.origin(first).is_none() && heap.origin(other).is_some();
        index == holder || is_late && heap.sort(first) == heap.sort(other)
    };
    let reached_without = |avoided: usize| {
        let (mut reached, mut stack) = (vec![false; roots], vec![roots as u32]);
        while let Some(from) = stack.pop() {
            let rest = &edges[edges.partition_point(|edge| edge.0 < from)..];
            for &(_, to) in rest.iter().take_while(|edge| edge.0 == from) {
                let is_new = !std::mem::replace(&mut reached[to as usize], true);
                if is_new && !is_like(to as usize, avoided) {
                    stack.push(to);
                }
            }
        }
        (0..roots).filter(|&index| !reached[index]).collect::<Vec<_>>()
    };
    let mut kept: Vec<_> = holders.into_iter().map(|it| (it, reached_without(it))).collect();
    // Of two holders of one group, the outer keeps more.
    kept.sort_by_key(|(_, dependents)| Reverse(dependents.len()));
    for (holder, dependents) in kept {
        for dependent in dependents {
            let counts = (groups[dependent].members.len(), groups[holder].members.len());
            let is_part =
                (3..=8 * counts.1).contains(&counts.0) || groups[dependent].weight < least;
            if is_part && counts.1 > 0 && dependent != holder {
                let Group { members, dependents, weight } = std::mem::take(&mut groups[dependent]);
                groups[holder].dependents.extend(members.into_iter().chain(dependents));
                groups[holder].weight += weight;
            }
        }
    }
}
