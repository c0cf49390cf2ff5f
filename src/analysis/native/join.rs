//! Gives each block its keeper, and adds up what each keeper has.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::answer::{Bytes, Keeper, KeptBlock, Sizes, Unowned, UnownedKind};
use super::branching::{Branching, Link, Links};
use super::freed::dropped_class;
use super::holders::{Claim, Holders, Lease};
use super::links::{Costs, FIRM, LOST};
use super::objects::Objects;
use crate::analysis::dominators::Node;
use crate::graph::{Area, Block, BlockState, Error, GraphFile, LongField, Pointer, Shape};

/// A block is doubtful if a rival would have cost less than this more.
const MARGIN: i16 = 2;
const MOST_SIZES: usize = 3;

pub struct Join {
    /// An object may be in this more than once.
    pub kept: Vec<(Node, Bytes)>,
    pub unowned: Vec<Unowned>,
    pub statics: Vec<(Node, LongField, Bytes)>,
    pub blocks: Vec<KeptBlock>,
}

/// Where firm links to a block come from, at best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Nowhere,
    Variables,
    Objects,
}

impl Join {
    /// `capacities` has the direct buffers that own their memory.
    pub fn new(objects: &Objects, mut capacities: FxHashMap<Node, u64>) -> Result<Self, Error> {
        let (file, none) = (objects.file, Default::default());
        let native = file.native.as_ref().unwrap_or(&none);
        let (blocks, pointers) = (file.blocks()?, file.pointers()?);
        let costs = Costs::new(&blocks, &pointers);
        let holders =
            Holders::new(objects, &costs, (file.addresses()?, &native.fields), &capacities);
        let costs = costs.of(&pointers, &native.areas);

        // The roots are the areas, these two, and one for each claim.
        let mut keepers =
            Vec::from_iter((0..).zip(&native.areas).map(|(index, area)| match area {
                Area::Jvm => Keeper::Jvm,
                Area::Library(_) => Keeper::Library(index),
                Area::Mappings => Keeper::Mappings,
            }));
        let nothing = (blocks.len() + keepers.len()) as u32;
        keepers.extend([Keeper::Nothing, Keeper::New]);
        let first_claim = keepers.len();
        keepers.extend(holders.claims.iter().map(|it| it.keeper));
        let reach = reach(blocks.len(), (&pointers, &costs), &holders.claims);
        let links = Links::new(blocks.len(), |add| {
            for (&Pointer { from, to, .. }, &cost) in pointers.iter().zip(&costs) {
                // What is in use is more likely kept by what is in use, and a library's block by Java's.
                let cost = match reach.get(from as usize).map(|&it| (it, reach[to as usize])) {
                    Some((Reach::Nowhere, Reach::Variables | Reach::Objects)) => cost + 2,
                    Some((Reach::Variables, Reach::Objects)) => cost + 1,
                    _ => cost,
                };
                if cost < LOST + MARGIN {
                    add(to, Link { cost, from });
                }
            }
            for (to, block) in (0..).zip(&blocks) {
                add(
                    to,
                    Link { cost: LOST, from: nothing + u32::from(block.state == BlockState::New) },
                );
            }
            for (from, &Claim { to, cost, .. }) in (nothing + 2..).zip(&holders.claims) {
                add(to, Link { cost, from });
            }
        });
        drop((pointers, costs));
        let branching = Branching::new(&links);
        let doubts = branching.doubts(MARGIN.into(), |one, other| {
            are_rivals(objects, [one, other].map(|root| keepers[root as usize]))
        });

        let mut sums = Sums::default();
        let mut statics = BTreeMap::<_, Bytes>::new();
        let mut leases = holders.leases.iter().peekable();
        for ((index, block), is_doubtful) in (0..).zip(&blocks).zip(doubts) {
            if block.state == BlockState::Free {
                continue;
            }
            let keeper = keepers[branching.root(index) as usize];
            let is_doubtful =
                is_doubtful || keeper == Keeper::Nothing && native.shortfall.is_some();
            let mut bytes = match holders.buffers.get(&index).and_then(|it| capacities.remove(it)) {
                Some(capacity) => Bytes::exactly(capacity),
                None => Bytes { resident: block.resident, allocated: block.size, doubtful: 0 },
            };
            while let Some(&Lease { holder, bytes: length, .. }) =
                leases.next_if(|it| it.block == index)
            {
                let rest = bytes - Bytes::exactly(length);
                sums.kept.push((holder, bytes - rest));
                bytes = rest;
            }
            sums.blocks.push(KeptBlock {
                address: block.address,
                size: block.size,
                keeper,
                is_doubtful,
                static_field: None,
            });
            bytes.doubtful = bytes.resident * u64::from(is_doubtful);
            sums.add(keeper, block, bytes);
            if let Keeper::Object(node) = keeper
                && let Shape::Mirror { .. } = objects.shape(node)
            {
                let claim = holders.claims[branching.root(index) as usize - first_claim];
                sums.blocks.last_mut().expect("it was just added").static_field = Some(claim.field);
                let sum = statics.entry((node, claim.field)).or_default();
                *sum = *sum + bytes;
            }
        }
        sums.kept.extend(capacities.into_iter().map(|(node, bytes)| (node, Bytes::exactly(bytes))));
        let statics = statics
            .into_iter()
            .map(|((node, field), bytes)| (node, native.fields[field as usize].clone(), bytes));
        Ok(Self {
            statics: statics.collect(),
            unowned: unowned(file, sums.unowned),
            kept: sums.kept,
            blocks: sums.blocks,
        })
    }
}

fn are_rivals(objects: &Objects, keepers: [Keeper; 2]) -> bool {
    use Keeper::*;
    match keepers {
        [Object(one), Object(other)] => objects.are_rivals(one, other),
        [Nothing | New, Nothing | New] | [Jvm | Mappings, Jvm | Mappings] => false,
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

#[derive(Default)]
struct Sums {
    kept: Vec<(Node, Bytes)>,
    /// By the keeper and the size of the blocks, with their number.
    unowned: FxHashMap<(Keeper, u64), (Bytes, u64)>,
    blocks: Vec<KeptBlock>,
}

impl Sums {
    fn add(&mut self, keeper: Keeper, block: &Block, bytes: Bytes) {
        match (keeper, self.kept.last_mut()) {
            (Keeper::Object(node), Some(last)) if last.0 == node => last.1 = last.1 + bytes,
            (Keeper::Object(node), _) => self.kept.push((node, bytes)),
            _ => {
                let sum = self.unowned.entry((keeper, block.size)).or_default();
                *sum = (sum.0 + bytes, sum.1 + 1);
            }
        }
    }
}

fn unowned(file: &GraphFile, sums: FxHashMap<(Keeper, u64), (Bytes, u64)>) -> Vec<Unowned> {
    let mut rows = FxHashMap::<_, Unowned>::default();
    for ((keeper, size), (bytes, blocks)) in sums {
        let (kind, name) = row_of(file, keeper);
        let row = rows.entry((kind, name)).or_insert_with(|| Unowned {
            kind,
            name: name.map(Into::into),
            bytes: Bytes::default(),
            blocks: 0,
            mostly: Vec::new(),
            allocations: Vec::new(),
        });
        (row.bytes, row.blocks) = (row.bytes + bytes, row.blocks + blocks);
        row.mostly.push(Sizes { size, blocks, native_bytes: bytes.resident });
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_cached_key(|it| (Reverse(it.bytes.resident), it.kind, it.name.clone()));
    for row in &mut rows {
        row.mostly.sort_by_key(|it| (Reverse(it.native_bytes), it.size));
        row.mostly.truncate(MOST_SIZES);
    }
    rows
}

/// The kind and the name of the row that a keeper is in, if it is no object.
pub fn row_of(file: &GraphFile, keeper: Keeper) -> (UnownedKind, Option<&str>) {
    let areas = file.native.as_ref().map_or(&[][..], |it| &it.areas);
    match keeper {
        Keeper::Cleaner(class) => {
            (UnownedKind::Cleaner, Some(dropped_class(&file.classes[class as usize].name)))
        }
        Keeper::Library(area) => match &areas[area as usize] {
            Area::Library(name) => (UnownedKind::Library, Some(&**name)),
            _ => (UnownedKind::Library, None),
        },
        Keeper::Jvm => (UnownedKind::Jvm, None),
        Keeper::Mappings => (UnownedKind::Mappings, None),
        Keeper::New => (UnownedKind::New, None),
        Keeper::Nothing | Keeper::Object(_) => (UnownedKind::Nothing, None),
    }
}
