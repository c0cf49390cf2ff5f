//! Sets of numbers as bits.

use super::node::Node;

/// A bit for each node.
pub struct NodeSet(Vec<u64>);

impl NodeSet {
    pub fn new(nodes: usize, members: impl IntoIterator<Item = Node>) -> Self {
        let mut set = Self(vec![0; nodes.div_ceil(64)]);
        members.into_iter().for_each(|node| _ = set.insert(node));
        set
    }

    #[inline(always)]
    pub fn has(&self, node: Node) -> bool {
        self.0[node as usize / 64] >> (node % 64) & 1 != 0
    }

    /// Returns whether it is new.
    #[inline(always)]
    pub fn insert(&mut self, node: Node) -> bool {
        let is_new = !self.has(node);
        self.0[node as usize / 64] |= 1 << (node % 64);
        is_new
    }

    pub fn iter(&self) -> impl Iterator<Item = Node> {
        let words = (0..).step_by(64).zip(&self.0).filter(|it| *it.1 != 0);
        words.flat_map(|(first, _)| first..first + 64).filter(|&node| self.has(node))
    }
}

/// A set of 64 possible members, and the rank of its first.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Ranked {
    pub bits: u64,
    pub first: u32,
}

impl Ranked {
    /// One for each 64 nodes of the set, whose first member gets the rank 0.
    pub fn all_of(set: NodeSet) -> Vec<Self> {
        let mut next = 0;
        let ranked = |bits: u64| {
            let first = next;
            next += bits.count_ones();
            Self { bits, first }
        };
        set.0.into_iter().map(ranked).collect()
    }

    /// The rank after that of the last member up to and including `number`.
    #[inline(always)]
    pub fn rank_after(self, number: u64) -> u32 {
        self.first + (self.bits << (63 - number % 64)).count_ones()
    }

    #[inline(always)]
    pub fn rank(self, member: u64) -> Option<u32> {
        (self.bits >> (member % 64) & 1 != 0).then(|| self.rank_after(member) - 1)
    }
}
