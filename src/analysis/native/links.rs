//! What each pointer between blocks costs.
//!
//! A cost is about the logarithm, to the base 2, of the odds against the pointer being the one that keeps
//! its target. It has a part for where the pointer leads, and a part for where it lies. Blocks of one size
//! are taken to be mostly of one type, so both parts are learnt from the graph itself.

use rustc_hash::FxHashMap;

use crate::graph::{Area, Block, BlockState, Pointer};

/// What it costs to say that nothing keeps a block.
pub const LOST: i16 = 10;
/// A link up to this cost is rarely a leftover.
pub const FIRM: i16 = 5;

/// A word of a small block, which a program mostly fills.
const FIELD: i16 = 3;
/// One of several like pointers to one target. Those lead back to a parent, or to something shared.
const SHARED: i16 = 5;
/// A word of a large block that its peers do not use for a pointer.
const STRAY: i16 = 9;
/// What it adds if the words around it, or the same word of the peers, lead nowhere.
const STALE: i16 = 2;
/// A variable of the JVM or of a library, and a word of a stack or of another mapping.
const VARIABLE: i16 = 5;
const MAPPED: i16 = 7;
/// Up to this cost, a target is one that a program would keep the address of.
const PROPER: i16 = 2;

const SMALL_BYTES: u64 = 1040;
/// So many blocks of a size show what is usual for it, and so many pointers make a table.
const MANY_PEERS: u32 = 32;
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

pub struct Costs<'a> {
    blocks: &'a [Block],
    /// How many blocks in use have each size.
    peers: FxHashMap<u64, u32>,
    /// For each size and offset, how many blocks have a pointer to there.
    entries: FxHashMap<(u64, u32), u32>,
}

impl<'a> Costs<'a> {
    pub fn new(blocks: &'a [Block], pointers: &[Pointer]) -> Self {
        let mut costs = Self { blocks, peers: FxHashMap::default(), entries: FxHashMap::default() };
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
        costs
    }

    pub fn is_used(&self, block: u32) -> bool {
        self.blocks[block as usize].state != BlockState::Free
    }

    fn size(&self, block: u32) -> u64 {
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
    pub fn of(&self, pointers: &[Pointer], areas: &[Area]) -> Vec<i16> {
        let never = 2 * LOST;
        let mut costs = Vec::from_iter(
            pointers.iter().map(|it| self.target(it.to, it.offset).unwrap_or(never)),
        );
        let count = |tally: &mut Tally, cost| match cost {
            ..=PROPER => tally.proper += 1,
            _ if cost == never => tally.free += 1,
            _ => tally.odd += 1,
        };
        let field = |it: &Pointer| {
            let size = self.blocks.get(it.from as usize)?.size;
            (it.place < FIELD_PLACES).then_some((size, it.place))
        };
        let mut fields = FxHashMap::<_, Tally>::default();
        let mut targets = Vec::new();
        for (index, (pointer, &cost)) in (0u32..).zip(pointers.iter().zip(&costs)) {
            if let Some(field) = field(pointer) {
                count(fields.entry(field).or_default(), cost);
                targets.extend((cost != never).then_some(index));
            }
        }
        let sharing =
            |index: &u32| (pointers[*index as usize].to, field(&pointers[*index as usize]));
        targets.sort_unstable_by_key(sharing);
        let mut is_shared = vec![false; pointers.len()];
        let shared = targets.chunk_by(|a, b| sharing(a) == sharing(b)).filter(|it| it.len() > 1);
        shared.flatten().for_each(|&index| is_shared[index as usize] = true);

        let mut index = 0;
        for own in pointers.chunk_by(|a, b| a.from == b.from) {
            let mut tally = Tally::default();
            costs[index..][..own.len()].iter().for_each(|&cost| count(&mut tally, cost));
            for pointer in own {
                costs[index] += match (pointer.from as usize).checked_sub(self.blocks.len()) {
                    Some(area) if areas[area] == Area::Mappings => MAPPED,
                    Some(_) => VARIABLE,
                    None => {
                        let of_field = field(pointer).map(|it| fields[&it]).unwrap_or_default();
                        let cost = self.source(self.size(pointer.from), of_field, tally);
                        if is_shared[index] { cost.max(SHARED) } else { cost }
                    }
                };
                index += 1;
            }
        }
        costs
    }

    /// The part for where it lies: in a block of that size, whose peers have `field` in the same word, and
    /// which itself has `own`.
    fn source(&self, size: u64, field: Tally, own: Tally) -> i16 {
        let (peers, is_small) = (self.peers.get(&size).copied().unwrap_or(1), size <= SMALL_BYTES);
        let unknown = match size {
            _ if is_small => FIELD,
            _ if peers >= MANY_PEERS => STRAY,
            _ => STRAY.min(FIELD + 1 + (size >> 13).max(1).ilog2() as i16),
        };
        let is_stale = field.free >= 4 && field.free > field.proper
            || own.free >= 2 && 4 * own.free > own.proper;
        let unknown = if is_stale { unknown + STALE } else { unknown };

        // Small blocks of one size are of more types than large ones.
        let rarity = (f64::from(peers) / f64::from(field.proper.max(1))).log2().max(0.0);
        let is_field = field.proper >= 3 && 4 * (field.free + field.odd) <= field.proper;
        let as_field = is_field.then(|| (rarity * if is_small { 1.0 } else { 2.0 }).round() as i16);

        // What is left of an old table fills only a part of the block that has taken its place.
        let is_table = own.proper >= SEVERAL && 8 * (own.free + own.odd) <= own.proper;
        let as_table = is_table.then(|| match size / 8 / u64::from(own.proper) {
            ..=4 => 1,
            5..=32 => FIELD,
            _ => FIRM,
        });
        [as_field, as_table].into_iter().flatten().fold(unknown, i16::min)
    }
}
