/// An object, by its number.
pub type Node = u32;

/// Stands for all GC roots together, and in [`Marks`](super::Marks) for an object that is missing.
pub const ROOT: Node = 0;

/// How far apart two nodes of one small structure may be.
const NEAR: u32 = 64;

/// Writes a node as seen from `base`: by its distance if it is near. So it comes out the same in all
/// structures of one shape, and so does an object that they share.
#[inline(always)]
pub fn relative(node: Node, base: Node) -> u32 {
    let distance = node.wrapping_sub(base).wrapping_add(NEAR);
    if distance < 2 * NEAR { distance } else { node + 2 * NEAR }
}

/// The reverse of [`relative`].
#[inline(always)]
pub fn absolute(relative: u32, base: Node) -> Node {
    if relative < 2 * NEAR { base + relative - NEAR } else { relative - 2 * NEAR }
}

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

    pub fn ranked(self) -> Ranks {
        let mut count = 0;
        let before = |word: &u64| {
            count += word.count_ones();
            count - word.count_ones()
        };
        Ranks { before: self.0.iter().map(before).collect(), set: self }
    }
}

/// A set that can count its members.
pub struct Ranks {
    set: NodeSet,
    /// How many members come before each word.
    before: Vec<u32>,
}

impl Ranks {
    /// How many members there are up to and including the node.
    #[inline(always)]
    pub fn up_to(&self, node: Node) -> u32 {
        let word = node as usize / 64;
        self.before[word] + (self.set.0[word] << (63 - node % 64)).count_ones()
    }
}
