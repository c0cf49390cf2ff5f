//! Adds up what each keeper has.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::answer::{Bytes, Keeper, KeptBlock, Sizes, Unowned, UnownedKind};
use super::freed::dropped_class;
use super::holders::{Holders, Lease};
use super::keepers::{Evidence, Root};
use super::links::Costs;
use super::objects::Objects;
use crate::analysis::dominators::Node;
use crate::graph::{Area, Block, BlockState, Error, GraphFile, LongField, Shape};

const MOST_SIZES: usize = 3;

pub struct Join {
    /// An object may be in this more than once.
    pub kept: Vec<(Node, Bytes)>,
    pub unowned: Vec<Unowned>,
    pub statics: Vec<(Node, LongField, Bytes)>,
    pub blocks: Vec<KeptBlock>,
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
        let evidence = Evidence {
            blocks: &blocks,
            pointers: &pointers,
            areas: &native.areas,
            claims: &holders.claims,
        };
        let roots = evidence.weigh(objects, &costs);
        drop(costs);
        drop(pointers);

        let mut sums = Sums::default();
        let mut statics = BTreeMap::<_, Bytes>::new();
        let mut leases = holders.leases.iter().peekable();
        for ((index, block), (Root { keeper, field }, is_doubtful)) in (0..).zip(&blocks).zip(roots)
        {
            if block.state == BlockState::Free {
                continue;
            }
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
            let class =
                keeper.object().filter(|&it| matches!(objects.shape(it), Shape::Mirror { .. }));
            let of_class = class.zip(field);
            sums.blocks.push(KeptBlock {
                address: block.address,
                size: block.size,
                keeper,
                is_doubtful,
                static_field: of_class.map(|it| it.1),
            });
            bytes.doubtful = bytes.resident * u64::from(is_doubtful);
            sums.add(keeper, block, bytes);
            if let Some(field) = of_class {
                let sum = statics.entry(field).or_default();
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
