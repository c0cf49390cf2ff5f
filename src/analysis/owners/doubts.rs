//! How far off an owner's size may be, in a graph of a running program. `docs/why.md` has the rules.

use std::ops::Range;

use crate::analysis::dominators::{Balance, Node, ROOT, Slot, Tier, Tree};
use crate::graph::Closing;

/// An object with more references to it than this is shared whatever became of a few.
const MOST_HOLDERS: usize = 64;
/// Owners are sought by their doubts too, once one part in so many of the heap is missing.
const GRAVE_SHARE: u64 = 20;

#[derive(Default)]
pub struct Doubts {
    /// In order, the objects with a slot that may have had another value at the graph's moment.
    holders: Vec<Node>,
    /// In order, those with their targets, and the others that were written again, if there is any slack.
    changed: Vec<Node>,
    /// In order. An owner that has the first node, and not the second, may be off by the bytes.
    claims: Vec<(Node, Node, u64)>,
    /// In order, with their bytes: what only the later value of such a slot leads to.
    recovered: Vec<(Node, u64)>,
    /// The bytes that the claims are about.
    contested: u64,
    /// What an owner may be off by besides: any, one with a changed object, and one on a stack.
    slack: [u64; 3],
}

impl Doubts {
    /// `is_root` says whether a node is alive for its own sake.
    pub fn new(tree: &Tree, closing: Option<Closing>, is_root: impl Fn(Node) -> bool) -> Self {
        let Some(closing) = closing else { return Self::default() };
        let Balance { slack_bytes, slack_on_stacks, .. } = tree.balance;
        let slack =
            [if closing.is_checked { 0 } else { slack_bytes }, slack_bytes, slack_on_stacks];
        let mut doubts = Self { slack, ..Self::default() };
        if slack_bytes > 0 {
            doubts.changed.clone_from(&tree.marks.revised);
            // The slot that holds an owner, such as a static field, is not a part of it.
            doubts
                .changed
                .extend(tree.marks.doubts.iter().map(|it| it[1]).filter(|&it| it != ROOT));
            doubts.changed.sort_unstable();
        }
        let bytes = |node| tree.retained(node).map(|it| tree.bytes(it)).sum::<u64>();
        let mut slots =
            Vec::from_iter(tree.marks.doubts.iter().map(|&[holder, was, _]| [holder, was]));
        slots.sort_unstable_by_key(|&[holder, target]| (target, holder));
        let mut counted = 0..0;
        for same in slots.chunk_by(|a, b| a[1] == b[1]) {
            let target = same[0][1];
            if target == ROOT || counted.contains(&target) || tree.incoming(target).nth(1).is_none()
            {
                continue;
            }
            let holders =
                Vec::from_iter(tree.incoming(target).take(MOST_HOLDERS).map(|it| it.from));
            let is_doubtful = |&&it: &&Node| same.binary_search(&[it, target]).is_ok();
            let doubtful = Vec::from_iter(holders.iter().filter(is_doubtful));
            // It may only seem to be shared, having moved from one holder to another.
            if !doubtful.is_empty() && holders.len() - doubtful.len() <= 1 && !is_root(target) {
                let size = bytes(target);
                doubts.claims.extend(holders.iter().map(|&holder| (holder, target, size)));
                doubts.claims.push((target, *doubtful[0], size));
                (doubts.contested, counted) = (doubts.contested + size, tree.retained(target));
            }
        }
        // What only a local variable seems to keep may have been back in its field already.
        let on_stacks = tree.tier_nodes(Tier::Stack);
        let is_borrowed = |it: &&[Node; 3]| it[0] < on_stacks.start && on_stacks.contains(&it[2]);
        let mut borrowed = Vec::from_iter(tree.marks.doubts.iter().filter(is_borrowed));
        borrowed.sort_unstable_by_key(|it| it[2]);
        borrowed.dedup_by(|inner, outer| tree.retained(outer[2]).contains(&inner[2]));
        for &[holder, _, target] in borrowed {
            let size = bytes(target);
            doubts.claims.extend([(holder, target, size), (target, holder, size)]);
            doubts.contested += size;
        }
        doubts.claims.sort_unstable();
        doubts.holders = slots.into_iter().map(|[holder, _]| holder).collect();
        doubts.holders.sort_unstable();
        doubts.holders.dedup();

        let below = doubts.holders.iter().flat_map(|&holder| tree.children(holder));
        let mut later =
            Vec::from_iter(below.filter(|&it| tree.first_incoming(it).slot == Slot::LATER));
        later.sort_unstable();
        later.dedup_by(|inner, outer| tree.retained(*outer).contains(inner));
        doubts.recovered = later.into_iter().map(|node| (node, bytes(node))).collect();
        doubts
    }

    pub fn are_none(&self) -> bool {
        self.holders.is_empty() && self.slack == [0; 3]
    }

    /// The margin of all owners together.
    pub fn total(&self) -> u64 {
        let recovered: u64 = self.recovered.iter().map(|it| it.1).sum();
        self.contested + recovered + self.slack.into_iter().max().unwrap_or(0)
    }

    /// The margin of an owner that has those nodes.
    pub fn of(&self, mut nodes: Vec<Range<Node>>, is_on_stack: bool) -> u64 {
        fn within<'a, T>(list: &'a [T], nodes: &Range<Node>, node: fn(&T) -> Node) -> &'a [T] {
            let [start, end] =
                [nodes.start, nodes.end].map(|at| list.partition_point(|it| node(it) < at));
            &list[start..end]
        }
        nodes.sort_unstable_by_key(|range| (range.start, range.end));
        let has = |node: Node| {
            nodes[..nodes.partition_point(|it| it.start <= node)]
                .last()
                .is_some_and(|it| node < it.end)
        };
        let (mut contested, mut recovered, mut has_changed) = (0, 0, false);
        for range in &nodes {
            let claims = within(&self.claims, range, |it| it.0).iter();
            contested += claims.filter(|it| !has(it.1)).map(|it| it.2).sum::<u64>();
            recovered +=
                within(&self.recovered, range, |it| it.0).iter().map(|it| it.1).sum::<u64>();
            has_changed |= !within(&self.changed, range, |&it| it).is_empty();
        }
        let applying =
            self.slack.into_iter().zip([true, has_changed, is_on_stack]).filter(|it| it.1);
        contested + recovered + applying.map(|it| it.0).max().unwrap_or(0)
    }

    /// If much is missing, a share of it for each object that may have lost it. An owner that has lost
    /// nearly all would have no row without that.
    pub fn shares(&self, tree: &Tree) -> Vec<(Node, u64)> {
        let strong = self.holders.partition_point(|&it| it < tree.tier_nodes(Tier::Soft).start);
        let is_grave = || {
            let reached = 0..tree.tier_nodes(Tier::Unreached).start;
            GRAVE_SHARE * self.slack[1] > reached.map(|node| tree.bytes(node)).sum()
        };
        let holders = if self.slack[1] > 0 && is_grave() { &self.holders[..strong] } else { &[] };
        holders.iter().map(|&node| (node, self.slack[1].div_ceil(strong as u64))).collect()
    }
}
