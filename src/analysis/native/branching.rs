//! The cheapest way to give each block one parent, so that each hangs from a root.
//!
//! That is an optimum branching, by the method of Chu, Liu and Edmonds in Tarjan's form. Each block takes
//! its cheapest link. Where that closes a circle, the circle becomes one *group*, and a link into it costs
//! only what it adds to the link that it would replace. Unlike a search for shortest paths, this does not
//! let one stray pointer into a structure outbid a long chain of sound ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

/// A link into a block. `from` is a block or, from the number of blocks on, a root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(2))]
pub struct Link {
    pub cost: i16,
    pub from: u32,
}

/// The links into each block. Each block must have one from a root.
pub struct Links {
    pub all: Vec<Link>,
    /// Where each block's begin, and where the last one's end.
    pub starts: Vec<u32>,
}

impl Links {
    /// `each` must give the same links twice, each with its target.
    pub fn new(blocks: usize, each: impl Fn(&mut dyn FnMut(u32, Link))) -> Self {
        let mut starts = vec![0u32; blocks + 1];
        each(&mut |to, _| starts[to as usize] += 1);
        for block in 1..=blocks {
            starts[block] += starts[block - 1];
        }
        let mut all = vec![Link::default(); starts[blocks] as usize];
        each(&mut |to, link| {
            starts[to as usize] -= 1;
            all[starts[to as usize] as usize] = link;
        });
        Self { all, starts }
    }

    fn blocks(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    fn to_block(&self, block: u32) -> &[Link] {
        &self.all[self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize]
    }
}

const NONE: u32 = u32::MAX;
/// Stands for the root of a group whose chain of parents is being followed.
const OPEN: u32 = u32::MAX - 1;

/// A block, or a circle of groups.
#[derive(Clone, Copy)]
struct Group {
    /// The circle that it is in, and some circle around it.
    outer: u32,
    shortcut: u32,
    /// Where its link comes from, and what that adds to the costs within it.
    from: u32,
    cost: i32,
    root: u32,
}

const FRESH: Group = Group { outer: NONE, shortcut: NONE, from: NONE, cost: 0, root: NONE };

/// The links into a circle. Each costs `offset` more than it says.
#[derive(Default)]
struct Queue {
    links: BinaryHeap<Reverse<(i32, u32)>>,
    offset: i32,
}

pub struct Branching<'a> {
    links: &'a Links,
    groups: Vec<Group>,
    queues: FxHashMap<u32, Queue>,
}

impl<'a> Branching<'a> {
    pub fn new(links: &'a Links) -> Self {
        let groups = vec![FRESH; links.blocks() as usize];
        let mut branching = Self { links, groups, queues: FxHashMap::default() };
        let mut chain = Vec::new();
        for block in 0..links.blocks() {
            if branching.groups[block as usize].root == NONE {
                branching.climb(block, &mut chain);
            }
        }
        // From here on, the cost of a group includes those of all circles around it.
        for group in (0..branching.groups.len()).rev() {
            let outer = branching.groups.get(branching.groups[group].outer as usize).copied();
            let own = &mut branching.groups[group];
            own.shortcut = outer.map_or(group as u32, |it| it.shortcut);
            if let Some(outer) = outer {
                (own.cost, own.root) = (own.cost + outer.cost, outer.root);
            }
        }
        branching
    }

    /// Roots are numbered from 0 here.
    pub fn root(&self, block: u32) -> u32 {
        self.groups[block as usize].root
    }

    /// For each block, whether it would have had a rival root, by links that each cost less than `margin`
    /// more than those that were taken. A link straight from a rival's block that is in no such doubt has
    /// a `wide_margin`, by the cost of the one taken. `are_rivals` is asked about different roots only.
    pub fn doubts(
        &self,
        (margin, wide_margin): (i32, impl Fn(i32) -> i32),
        mut are_rivals: impl FnMut(u32, u32) -> bool,
    ) -> Vec<bool> {
        let (blocks, mut doubts) = (self.links.blocks(), vec![false; self.groups.len()]);
        let outermost = |block: u32| self.groups[block as usize].shortcut;
        // The links between outermost groups: the close ones, and those from rivals.
        let (mut close, mut rivals) = (Vec::new(), [Vec::new(), Vec::new()]);
        for block in 0..blocks {
            let Group { cost, root, shortcut: to, .. } = self.groups[block as usize];
            let links = self.links.to_block(block).iter();
            for link in links.filter(|it| i32::from(it.cost) < cost + wide_margin(cost)) {
                let other = link.from.checked_sub(blocks).unwrap_or_else(|| self.root(link.from));
                let from = (link.from < blocks).then(|| outermost(link.from));
                let is_close = i32::from(link.cost) < cost + margin;
                if other != root && are_rivals(root, other) {
                    rivals[usize::from(!is_close)].push((from.filter(|_| !is_close), to));
                } else if let Some(from) = from.filter(|&from| is_close && from != to) {
                    close.push((from, to));
                }
            }
        }
        close.sort_unstable();
        for mut rivals in rivals {
            rivals.retain(|(from, _)| from.is_none_or(|from| !doubts[from as usize]));
            let mut doubtful = Vec::from_iter(rivals.into_iter().map(|it| it.1));
            while let Some(from) = doubtful.pop() {
                if !std::mem::replace(&mut doubts[from as usize], true) {
                    let onward = close[close.partition_point(|it| it.0 < from)..].iter();
                    doubtful.extend(onward.take_while(|it| it.0 == from).map(|it| it.1));
                }
            }
        }
        (0..blocks).map(|block| doubts[outermost(block) as usize]).collect()
    }

    /// Follows the cheapest links up from `group`, to a root or to a group that has one.
    fn climb(&mut self, mut group: u32, chain: &mut Vec<u32>) {
        let root = loop {
            chain.push(group);
            let (cost, from) = self.cheapest(group);
            let own = &mut self.groups[group as usize];
            (own.cost, own.from, own.root) = (cost, from, OPEN);
            if let Some(root) = from.checked_sub(self.links.blocks()) {
                break root;
            }
            let parent = self.outermost(from);
            group = match self.groups[parent as usize].root {
                NONE => parent,
                OPEN => self.contract(chain, parent),
                root => break root,
            };
        };
        chain.drain(..).for_each(|group| self.groups[group as usize].root = root);
        self.queues = FxHashMap::default();
    }

    fn cheapest(&mut self, group: u32) -> (i32, u32) {
        let Some(mut queue) = self.queues.remove(&group) else {
            let link = self.links.to_block(group).iter().filter(|it| it.from != group).min();
            return link.map(|it| (it.cost.into(), it.from)).expect("a link from a root");
        };
        loop {
            let Reverse((cost, from)) = queue.links.pop().expect("a link from a root");
            if from >= self.links.blocks() || self.outermost(from) != group {
                let cost = cost + queue.offset;
                self.queues.insert(group, queue);
                return (cost, from);
            }
        }
    }

    /// Makes one group of the chain from `first` on.
    fn contract(&mut self, chain: &mut Vec<u32>, first: u32) -> u32 {
        let (circle, mut all) = (self.groups.len() as u32, Queue::default());
        self.groups.push(FRESH);
        while let Some(member) = chain.pop() {
            let Group { outer, shortcut, cost, .. } = &mut self.groups[member as usize];
            (*outer, *shortcut) = (circle, circle);
            match self.queues.remove(&member) {
                Some(mut queue) => {
                    queue.offset -= *cost;
                    if queue.links.len() > all.links.len() {
                        std::mem::swap(&mut queue, &mut all);
                    }
                    let more = queue.offset - all.offset;
                    all.links.extend(
                        queue.links.into_iter().map(|Reverse(it)| Reverse((it.0 + more, it.1))),
                    );
                }
                None => {
                    let (links, less) = (self.links.to_block(member).iter(), *cost + all.offset);
                    all.links.extend(links.map(|it| Reverse((i32::from(it.cost) - less, it.from))));
                }
            }
            if member == first {
                break;
            }
        }
        self.queues.insert(circle, all);
        circle
    }

    fn outermost(&mut self, mut group: u32) -> u32 {
        loop {
            let above = self.groups[group as usize].shortcut;
            match self.groups.get(above as usize).map(|it| it.shortcut) {
                None => return group,
                Some(NONE) => return above,
                Some(higher) => (self.groups[group as usize].shortcut, group) = (higher, higher),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BLOCKS: usize = 5;

    /// Each way to give all blocks a parent: its cost, and each block's root.
    fn all_branchings(links: &Links) -> Vec<(i32, [u32; BLOCKS])> {
        let choices =
            (0..BLOCKS as u32).fold(vec![Vec::new()], |choices: Vec<Vec<Link>>, block| {
                let longer = |it: &Vec<Link>| {
                    Vec::from_iter(
                        links.to_block(block).iter().map(|link| [&it[..], &[*link]].concat()),
                    )
                };
                choices.iter().flat_map(longer).collect()
            });
        let rooted = choices.iter().filter_map(|parents| {
            let up = |at: u32, _| parents.get(at as usize).map_or(at, |it| it.from);
            let tops =
                (0..BLOCKS as u32).map(|it| (0..BLOCKS).fold(it, up).checked_sub(BLOCKS as u32));
            let roots = tops.collect::<Option<Vec<_>>>()?.try_into().ok()?;
            Some((parents.iter().map(|it| i32::from(it.cost)).sum(), roots))
        });
        rooted.collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24), ..ProptestConfig::default() })]

        #[test]
        fn it_is_the_cheapest_and_any_close_rival_gives_a_doubt(
            list in prop::collection::vec((0..BLOCKS as u32, 0..BLOCKS as u32 + 3, 0..10i16), 0..16),
        ) {
            let links = Links::new(BLOCKS, |add| {
                list.iter().for_each(|&(to, from, cost)| add(to, Link { cost, from }));
                (0..BLOCKS as u32).for_each(|to| add(to, Link { cost: 10, from: BLOCKS as u32 }));
            });
            let (branching, all) = (Branching::new(&links), all_branchings(&links));
            let roots: [u32; BLOCKS] = std::array::from_fn(|block| branching.root(block as u32));
            let least = all.iter().map(|it| it.0).min().unwrap();
            prop_assert!(all.contains(&(least, roots)));
            let doubts = branching.doubts((2, |_| 2), |_, _| true);
            for (_, others) in all.iter().filter(|it| it.0 < least + 2) {
                prop_assert!((0..BLOCKS).all(|block| others[block] == roots[block] || doubts[block]));
            }
        }
    }
}
