//! What each pointer between blocks costs.
//!
//! A cost is about the logarithm, to the base 2, of the odds against the pointer being the one that keeps
//! its target. It has a part for where the pointer leads, and a part for where it lies. Both are learnt from
//! the other blocks of the same size or [kind](super::kinds).

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::kinds::Kinds;
use crate::graph::{Area, Block, BlockState, Pointer};

/// What it costs to say that nothing keeps a block.
pub const LOST: i16 = 10;
/// A link up to this cost is rarely a leftover.
pub const FIRM: i16 = 5;

/// A word of a small block, which a program mostly fills. A cheaper link is like many others.
pub const FIELD: i16 = 3;
/// One whose target points back. Any less, and a leftover that leads into a structure would take all above that too.
const MUTUAL: i16 = FIELD;
/// One of several like pointers to one target. Those lead back to a parent, or to something shared.
const SHARED: i16 = 5;
/// A word of a small block that its many peers do not use for a pointer.
const RARE: i16 = 6;
/// A word of a large block that its peers do not use for a pointer.
const STRAY: i16 = 9;
/// What it adds if the words around it, or the same word of the peers, lead nowhere.
const STALE: i16 = 2;
/// A variable of the JVM or of a library, and a word of a stack or of another mapping.
const VARIABLE: i16 = 5;
const MAPPED: i16 = 7;
/// Where the target is free.
const NEVER: i16 = 2 * LOST;
/// Up to this cost, a target is one that a program would keep the address of.
const PROPER: i16 = 2;

const SMALL_BYTES: u64 = 1040;
/// So many blocks of a kind show what is usual for it.
pub const MANY: u32 = 32;
/// So many pointers make a table, or an offset usual.
const SEVERAL: u32 = 8;
/// The words of a block that can be fields.
const FIELD_PLACES: u32 = 1024;

/// How many pointers lead to proper targets, to free memory, and elsewhere.
#[derive(Clone, Copy, Default)]
struct Tally {
    proper: u32,
    free: u32,
    odd: u32,
}

impl Tally {
    /// `cost` is the part for where a pointer leads.
    fn add(&mut self, cost: i16) {
        match cost {
            ..=PROPER => self.proper += 1,
            NEVER => self.free += 1,
            _ => self.odd += 1,
        }
    }

    /// For one word of all blocks of a size.
    fn is_field(self) -> bool {
        self.proper >= 3 && 4 * (self.free + self.odd) <= self.proper
    }

    /// For all words of one block.
    fn is_table(self) -> bool {
        self.proper >= SEVERAL && 8 * (self.free + self.odd) <= self.proper
    }
}

pub struct Costs<'a> {
    blocks: &'a [Block],
    /// How many blocks in use have each size.
    peers: FxHashMap<u64, u32>,
    /// For each size and offset, how many blocks have a pointer to there.
    entries: FxHashMap<(u64, u32), u32>,
    pointers: &'a [Pointer],
    /// For each of those, the part for where it leads, and whether that has one back.
    targets: Vec<i16>,
    is_mutual: Vec<bool>,
}

impl<'a> Costs<'a> {
    pub fn new(blocks: &'a [Block], pointers: &'a [Pointer]) -> Self {
        let (peers, entries, targets, is_mutual) = Default::default();
        let mut costs = Self { blocks, peers, entries, pointers, targets, is_mutual };
        for block in blocks.iter().filter(|it| it.state != BlockState::Free) {
            *costs.peers.entry(block.size).or_default() += 1;
        }
        let inner = pointers.iter().filter(|it| it.offset > 0 && costs.is_used(it.to));
        let mut inner = Vec::from_iter(inner.map(|it| (costs.size(it.to), it.offset, it.to)));
        inner.sort_unstable();
        inner.dedup();
        let entries = inner.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let entries = entries.filter(|it| it.len() >= SEVERAL as usize);
        costs.entries.extend(entries.map(|it| ((it[0].0, it[0].1), it.len() as u32)));
        let target = |it: &Pointer| costs.target(it.to, it.offset).unwrap_or(NEVER);
        costs.targets = pointers.iter().map(target).collect();
        costs.is_mutual = mutual(pointers, &costs.targets);
        costs
    }

    pub fn is_used(&self, block: u32) -> bool {
        self.blocks[block as usize].state != BlockState::Free
    }

    pub fn size(&self, block: u32) -> u64 {
        self.blocks[block as usize].size
    }

    /// The part for where it leads, or `None` if that is free. The larger a block is, the more easily an
    /// old address falls into it.
    pub fn target(&self, block: u32, offset: u32) -> Option<i16> {
        let Block { address, size, state, .. } = self.blocks[block as usize];
        let is_usual =
            || self.entries.get(&(size, offset)).is_some_and(|&it| 4 * it >= self.peers[&size]);
        let alignment = 1 << (address + u64::from(offset)).trailing_zeros().min(32);
        match offset {
            _ if state == BlockState::Free => None,
            0 => Some(0),
            _ if is_usual() => Some(0),
            // A tag in the low bits, or a header of the program's own.
            1..=16 => Some(1),
            _ if u64::from(offset) <= alignment => Some(PROPER),
            _ => Some((size / 16).clamp(8, 256).ilog2() as i16),
        }
    }

    pub fn is_proper(&self, block: u32, offset: u32) -> bool {
        self.target(block, offset).is_some_and(|cost| cost <= PROPER)
    }

    /// For each pointer. One that cannot keep its target costs more than [`LOST`].
    pub fn of(&self, areas: &[Area], kinds: &Kinds) -> Vec<i16> {
        let Self { pointers, targets, is_mutual, .. } = self;
        let mut fields = FxHashMap::<_, Tally>::default();
        for (pointer, &cost) in pointers.iter().zip(targets) {
            field(kinds, pointer)
                .into_iter()
                .for_each(|it| fields.entry(it).or_default().add(cost));
        }
        let is_shared = shared(kinds, pointers);
        // For each block, the pointers in the largest table that has it.
        let mut tables = vec![0; self.blocks.len()];
        for (own, tally) in by_source(pointers, targets).filter(|it| it.1.is_table()) {
            for pointer in pointers[own].iter().filter(|it| kinds.of(it.from).is_some()) {
                tables[pointer.to as usize] = tally.proper.max(tables[pointer.to as usize]);
            }
        }

        let mut costs = targets.clone();
        for (own, mut tally) in by_source(pointers, targets) {
            let from = pointers[own.start].from;
            let Some(kind) = kinds.of(from) else {
                let is_mapped = areas[from as usize - self.blocks.len()] == Area::Mappings;
                costs[own]
                    .iter_mut()
                    .for_each(|cost| *cost += if is_mapped { MAPPED } else { VARIABLE });
                continue;
            };
            // A table grows by being copied, so what a larger one has too is left over from an old copy.
            let is_old = |it: &&Pointer| tables[it.to as usize] / 3 * 2 > tally.proper;
            if tally.is_table()
                && 2 * pointers[own.clone()].iter().filter(is_old).count() > own.len()
            {
                tally = Tally { proper: 0, free: tally.proper, odd: 0 };
            }
            let source = Source { size: self.size(from), peers: kinds.members(kind), own: tally };
            for index in own {
                let cost = source
                    .cost(field(kinds, &pointers[index]).map(|it| fields[&it]).unwrap_or_default());
                costs[index] += match cost {
                    _ if is_shared[index] => cost.max(SHARED),
                    _ if is_mutual[index] => cost.min(MUTUAL),
                    _ => cost,
                };
            }
        }
        costs
    }
}

/// A block that has pointers.
struct Source {
    size: u64,
    /// How many blocks its kind has.
    peers: u32,
    own: Tally,
}

impl Source {
    /// The part for where a pointer lies. Its peers have `field` in the same word.
    fn cost(&self, field: Tally) -> i16 {
        let Self { size, peers, own } = *self;
        // The more peers do not use that word for a pointer, the likelier it is left over. But small blocks
        // of one kind are of more types than large ones.
        let unknown = match size {
            ..=SMALL_BYTES => RARE.min(FIELD + peers.max(1).ilog(8) as i16),
            _ if peers >= MANY => STRAY,
            _ => STRAY.min(FIELD + 1 + (size >> 13).max(1).ilog2() as i16),
        };
        let is_stale = field.free >= 4 && field.free > field.proper
            || own.free >= 2 && 4 * own.free > own.proper;
        let unknown = if is_stale { unknown + STALE } else { unknown };

        let rarity = (f64::from(peers) / f64::from(field.proper.max(1))).log2().max(0.0);
        let as_field = field.is_field().then(|| (rarity * 2.0).round() as i16);

        // What is left of an old table fills only a part of the block that has taken its place.
        let as_table = own.is_table().then(|| match size / 8 / u64::from(own.proper) {
            ..=4 => 1,
            5..=32 => FIELD,
            _ => FIRM,
        });
        [as_field, as_table].into_iter().flatten().fold(unknown, i16::min)
    }
}

/// The kind of the block that it lies in, and its place, if that can be a field's.
fn field(kinds: &Kinds, pointer: &Pointer) -> Option<(u32, u32)> {
    kinds
        .of(pointer.from)
        .filter(|_| pointer.place < FIELD_PLACES)
        .map(|kind| (kind, pointer.place))
}

/// For each pointer, whether peers of its block have the same target in the same word. One alone may be a copy.
fn shared(kinds: &Kinds, pointers: &[Pointer]) -> Vec<bool> {
    let keys =
        (0..).zip(pointers).filter_map(|(index, it)| Some(((it.to, field(kinds, it)?), index)));
    let mut keys: Vec<(_, u32)> = keys.collect();
    keys.sort_unstable();
    let mut is_shared = vec![false; pointers.len()];
    let shared = keys.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() > 2);
    shared.flatten().for_each(|it| is_shared[it.1 as usize] = true);
    is_shared
}

/// For each pointer, whether its target has one back, and both are proper by the `costs` of where they lead.
fn mutual(pointers: &[Pointer], costs: &[i16]) -> Vec<bool> {
    let pairs = pointers.iter().zip(costs).map(|(it, &cost)| {
        Some((it.from, it.to)).filter(|&(from, to)| from != to && cost <= PROPER)
    });
    let mut sorted = Vec::from_iter(pairs.clone().flatten());
    sorted.sort_unstable();
    pairs.map(|it| it.is_some_and(|(from, to)| sorted.binary_search(&(to, from)).is_ok())).collect()
}

/// The indexes of each block's or area's pointers, and where they lead, by the `costs` of that.
fn by_source(pointers: &[Pointer], costs: &[i16]) -> impl Iterator<Item = (Range<usize>, Tally)> {
    let mut end = 0;
    pointers.chunk_by(|a, b| a.from == b.from).map(move |same| {
        let (own, mut tally) = (end..end + same.len(), Tally::default());
        costs[own.clone()].iter().for_each(|&cost| tally.add(cost));
        end = own.end;
        (own, tally)
    })
}
