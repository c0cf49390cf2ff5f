//! Chooses the keeper of each block, from all that points to it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::Keeper;
use super::branching::{Branching, Link, Links};
use super::holders::Claim;
use super::kinds::Kinds;
use super::links::{Costs, FIELD, FIRM, LOST, MANY};
use super::objects::Objects;
use crate::graph::{Area, Block, BlockState, Pointer};

/// A block is doubtful if a rival would have cost less than this more. The cost of a link that is one of a
/// kind is a rougher guess.
const MARGIN: i16 = 2;
const WIDE_MARGIN: i16 = 4;

/// What a chain of pointers starts from: a keeper and, if that has the first block by a `long`, that field.
#[derive(Clone, Copy)]
pub struct Root {
    pub keeper: Keeper,
    pub field: Option<u32>,
}

/// All that leads to blocks.
pub struct Evidence<'a> {
    pub blocks: &'a [Block],
    pub pointers: &'a [Pointer],
    pub areas: &'a [Area],
    pub claims: &'a [Claim],
}

/// Where firm links to a block come from, at best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Nowhere,
    Variables,
    Objects,
}

impl Evidence<'_> {
    /// Each block's root, and whether that is doubtful.
    pub fn weigh(&self, objects: &Objects, costs: &Costs) -> Vec<(Root, bool)> {
        let roots = self.roots();
        // The first answer tells apart the blocks of one size that are of different libraries or uses.
        let links = self.links(costs, &Kinds::new(self.blocks, |_| 0));
        let first = Branching::new(&links);
        let kinds = Kinds::new(self.blocks, |block| {
            let root = first.root(block);
            roots[root as usize].field.map_or(root, |field| !field)
        });
        drop(first);
        drop(links);

        let links = self.links(costs, &kinds);
        let is_rough = |cost| (FIELD.into()..LOST.into()).contains(&cost);
        let margin = |cost| i32::from(if is_rough(cost) { WIDE_MARGIN } else { MARGIN });
        let branching = Branching::new(&links);
        let doubts = branching.doubts((MARGIN.into(), margin), |one, other| {
            are_rivals(objects, [one, other].map(|root| roots[root as usize].keeper))
        });
        let all =
            (0..).zip(doubts).map(|(block, doubt)| (roots[branching.root(block) as usize], doubt));
        let mut all = Vec::from_iter(all);
        self.lose_with_peers(&mut all);
        all
    }

    /// A lost block has no true pointer to outbid a leftover. So one that is in doubt, and that no field has, is
    /// taken for lost if most blocks of its size are.
    fn lose_with_peers(&self, all: &mut [(Root, bool)]) {
        let mut sizes = FxHashMap::<u64, (u32, u32)>::default();
        let blocks = self.blocks.iter().zip(&*all).filter(|it| it.0.state != BlockState::Free);
        for (block, (root, _)) in blocks {
            let (lost, peers) = sizes.entry(block.size).or_default();
            (*lost, *peers) = (*lost + u32::from(root.keeper == Keeper::Nothing), *peers + 1);
        }
        sizes.retain(|_, (lost, peers)| *lost >= MANY && 4 * *lost >= 3 * *peers);
        let claimed = self.claims.iter().filter(|it| it.cost <= FIRM).map(|it| it.to);
        let claimed = FxHashSet::from_iter(claimed);
        for ((index, block), (root, is_doubtful)) in (0..).zip(self.blocks).zip(all) {
            let is_old = block.state != BlockState::New;
            if *is_doubtful
                && is_old
                && sizes.contains_key(&block.size)
                && !claimed.contains(&index)
            {
                *root = Root { keeper: Keeper::Nothing, field: None };
            }
        }
    }

    /// The areas, two for the blocks that nothing keeps, and one for each claim.
    fn roots(&self) -> Vec<Root> {
        let areas = (0..).zip(self.areas).map(|(index, area)| match area {
            Area::Jvm => Keeper::Jvm,
            Area::Library(_) => Keeper::Library(index),
            Area::Mappings => Keeper::Mappings,
        });
        let others =
            areas.chain([Keeper::Nothing, Keeper::New]).map(|keeper| Root { keeper, field: None });
        let claims = self.claims.iter().map(|it| Root { keeper: it.keeper, field: Some(it.field) });
        others.chain(claims).collect()
    }

    fn links(&self, costs: &Costs, kinds: &Kinds) -> Links {
        let Self { blocks, pointers, areas, claims } = *self;
        let costs = costs.of(areas, kinds);
        let reach = reach(blocks.len(), (pointers, &costs), claims);
        let nothing = (blocks.len() + areas.len()) as u32;
        let is_alike = |from: u32, to: u32| {
            blocks.get(from as usize).is_some_and(|it| it.size == blocks[to as usize].size)
        };
        // For each block, the cheapest link from one of its own size.
        let mut from_alike = vec![LOST; blocks.len()];
        for (it, &cost) in pointers.iter().zip(&costs) {
            if it.from != it.to && is_alike(it.from, it.to) {
                from_alike[it.to as usize] = cost.min(from_alike[it.to as usize]);
            }
        }
        Links::new(blocks.len(), |add| {
            for (&Pointer { from, to, .. }, &cost) in pointers.iter().zip(&costs) {
                // A tie goes to the block's own list.
                let cost = cost + i16::from(cost == from_alike[to as usize] && !is_alike(from, to));
                // What is in use is more likely kept by what is in use, and a library's block by Java's.
                let cost = match reach.get(from as usize).map(|&it| (it, reach[to as usize])) {
                    Some((Reach::Nowhere, Reach::Variables | Reach::Objects)) => cost + 2,
                    Some((Reach::Variables, Reach::Objects)) => cost + 1,
                    _ => cost,
                };
                if cost < LOST + WIDE_MARGIN {
                    add(to, Link { cost, from });
                }
            }
            for (to, block) in (0..).zip(blocks) {
                let from = nothing + u32::from(block.state == BlockState::New);
                add(to, Link { cost: LOST, from });
            }
            for (from, &Claim { to, cost, .. }) in (nothing + 2..).zip(claims) {
                add(to, Link { cost, from });
            }
        })
    }
}

/// The first has the block.
fn are_rivals(objects: &Objects, keepers: [Keeper; 2]) -> bool {
    use Keeper::*;
    match keepers {
        [Object(one), Object(other)] => objects.are_rivals(one, other),
        // What a field or a variable keeps is its, even if a thread is at work on it.
        [Nothing | New, Nothing | New] | [Object(_) | Jvm | Library(_), Mappings] => false,
        [one, other] => one != other,
    }
}

fn reach(blocks: usize, (pointers, costs): (&[Pointer], &[i16]), claims: &[Claim]) -> Vec<Reach> {
    let mut starts = vec![0u32; blocks + 2];
    pointers.iter().for_each(|it| starts[blocks.min(it.from as usize) + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let firm = |from: usize| {
        let own = starts[from] as usize..starts[from + 1] as usize;
        own.filter(|&at| costs[at] <= FIRM).map(|at| pointers[at].to)
    };
    let claimed = |by_jvm: bool| {
        let claims =
            claims.iter().filter(move |it| it.cost <= FIRM && (it.keeper == Keeper::Jvm) == by_jvm);
        claims.map(|it| it.to)
    };
    let mut reach = vec![Reach::Nowhere; blocks];
    let firsts = [Vec::from_iter(claimed(false)), claimed(true).chain(firm(blocks)).collect()];
    for (sort, mut stack) in [Reach::Objects, Reach::Variables].into_iter().zip(firsts) {
        while let Some(block) = stack.pop() {
            if reach[block as usize] == Reach::Nowhere {
                reach[block as usize] = sort;
                stack.extend(firm(block as usize));
            }
        }
    }
    reach
}
