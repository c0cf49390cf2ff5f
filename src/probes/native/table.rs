//! Where the samples are in memory. Any thread may change it at any time, without a lock.
//!
//! A sample has a *place*, whose key says which block or mapping it is. Whoever swaps a key for `CLAIMED`
//! owns the place and its [`Record`], and publishes both by storing the new key. Whoever swaps a block's
//! key for another also takes that block out of the filter, so the filter's counts are exact.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU64, AtomicUsize};

use crate::probes::pages::Zeroable;

/// A block has its place among so many, whose keys share a cache line.
const WAYS: usize = 8;
const BLOCKS: usize = 8192;
pub const PLACES: usize = BLOCKS + 1024;
const FILTER_BITS: u32 = 16;
/// The frames of a stack.
pub const DEPTH: usize = 96;

const EMPTY: u64 = 0;
const CLAIMED: u64 = 1;
/// A mapping's key is its start and its length, in units of the smallest page.
const UNIT: usize = 4096;
const LENGTH_BITS: u32 = 28;

#[repr(align(64))]
struct Keys([AtomicU64; PLACES]);

static KEYS: Keys = Keys([const { AtomicU64::new(EMPTY) }; _]);
/// How many sampled blocks have each hash. For most addresses it says in one read that there is none.
static FILTER: [AtomicU8; 1 << FILTER_BITS] = [const { AtomicU8::new(0) }; _];
/// No place from here on has ever had a mapping.
static MAPPINGS_END: AtomicUsize = AtomicUsize::new(BLOCKS);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Memory {
    Block(usize),
    Mapping(Range<usize>),
}

/// All else about a sample.
pub struct Record {
    /// The bytes that were asked for, and those that they stand for.
    pub size: AtomicU64,
    pub weight: AtomicU64,
    pub time_ms: AtomicU64,
    pub depth: AtomicU8,
    /// 1 if the outermost callers were left out.
    pub is_cut: AtomicU8,
    pub frames: [AtomicU16; DEPTH],
}

// SAFETY: integers.
unsafe impl Zeroable for Record {}

impl Record {
    pub fn frames(&self) -> &[AtomicU16] {
        &self.frames[..DEPTH.min(self.depth.load(Relaxed).into())]
    }
}

impl Memory {
    /// The pages that hold those bytes.
    pub fn pages(start: usize, length: usize) -> Range<usize> {
        start..start.saturating_add(length).saturating_add(UNIT - 1) / UNIT * UNIT
    }

    /// A block's address is inverted, or a search for pointers would take this library for its owner.
    fn key(&self) -> Option<u64> {
        match self {
            Self::Block(address) => Some(!*address as u64),
            Self::Mapping(range) => {
                let (start, length) = ((range.start / UNIT) as u64, (range.len() / UNIT) as u64);
                let fits = start >> (64 - LENGTH_BITS) == 0 && length >> LENGTH_BITS == 0;
                (fits && length > 0).then_some(start << LENGTH_BITS | length)
            }
        }
        .filter(|&key| key > CLAIMED)
    }

    fn at(place: usize, key: u64) -> Option<Self> {
        let (start, length) = ((key >> LENGTH_BITS) as usize, key as usize % (1 << LENGTH_BITS));
        (key > CLAIMED).then(|| match place < BLOCKS {
            true => Self::Block(!key as usize),
            false => Self::Mapping(start * UNIT..(start + length) * UNIT),
        })
    }
}

#[inline(always)]
fn hash(address: usize) -> usize {
    ((address as u32).wrapping_mul(0x61c8_8647) >> (32 - FILTER_BITS)) as usize
}

fn places_of(address: usize) -> Range<usize> {
    let first = hash(address) % (BLOCKS / WAYS) * WAYS;
    first..first + WAYS
}

#[inline(always)]
pub fn may_have(block: usize) -> bool {
    FILTER[hash(block)].load(Relaxed) != 0
}

#[inline(always)]
pub fn forget_block(block: usize) {
    if may_have(block) {
        let key = !block as u64;
        places_of(block).any(|place| KEYS.0[place].load(Relaxed) == key && swap(place, key, EMPTY));
    }
}

/// Takes `gone` out of all mappings, and passes on the place of each. If one is cut in two, its place keeps
/// the first part, and the second is passed on too.
pub fn forget_pages(gone: &Range<usize>, mut visit: impl FnMut(usize, Option<Range<usize>>)) {
    for place in BLOCKS..MAPPINGS_END.load(Acquire) {
        // Another thread may be unmapping another part of it.
        while let key = KEYS.0[place].load(Acquire)
            && let Some(Memory::Mapping(old)) = Memory::at(place, key)
            && old.start.max(gone.start) < old.end.min(gone.end)
        {
            let mut parts =
                [old.start..gone.start, gone.end..old.end].into_iter().filter(|it| !it.is_empty());
            let first = parts.next().and_then(|it| Memory::Mapping(it).key());
            if swap(place, key, first.unwrap_or(EMPTY)) {
                visit(place, parts.next());
                break;
            }
        }
    }
}

/// No thread may be adding a sample.
pub fn forget_all() {
    for (place, key) in KEYS.0.iter().enumerate() {
        while let key @ CLAIMED.. = key.load(Relaxed) {
            swap(place, key, EMPTY);
        }
    }
}

/// Adds a sample whose record `fill` completes. The caller must own the memory.
///
/// If its places are full, it and the lightest sample there become one with the weight of both. Each is
/// kept with a chance that is its share of that weight, so every sum stays fair. `random` is up to 1.
pub fn add(
    records: &[Record],
    memory: Memory,
    weight: u64,
    random: f64,
    fill: impl FnOnce(&Record),
) {
    let Some(key) = memory.key() else { return };
    let places = match memory {
        Memory::Block(address) => places_of(address),
        Memory::Mapping(_) => BLOCKS..PLACES,
    };
    let claim =
        |&place: &usize| KEYS.0[place].load(Relaxed) == EMPTY && swap(place, EMPTY, CLAIMED);
    let claimed = places.clone().find(claim).map(|place| (place, weight)).or_else(|| {
        let others =
            places.map(|place| (place, KEYS.0[place].load(Acquire))).filter(|it| it.1 > CLAIMED);
        let (place, other) = others.min_by_key(|it| records[it.0].weight.load(Relaxed))?;
        let both = weight.saturating_add(records[place].weight.load(Relaxed));
        if random * both as f64 > weight as f64 {
            records[place].weight.fetch_add(weight, Relaxed);
            return None;
        }
        swap(place, other, CLAIMED).then_some((place, both))
    });
    let Some((place, weight)) = claimed else { return };
    records[place].weight.store(weight, Relaxed);
    fill(&records[place]);
    match memory {
        Memory::Block(address) => drop(FILTER[hash(address)].fetch_add(1, Relaxed)),
        Memory::Mapping(_) => drop(MAPPINGS_END.fetch_max(place + 1, Release)),
    }
    KEYS.0[place].store(key, Release);
}

/// The sample in a place.
pub fn get(place: usize) -> Option<Memory> {
    Memory::at(place, KEYS.0[place].load(Acquire))
}

fn swap(place: usize, old: u64, new: u64) -> bool {
    let is_swapped = KEYS.0[place].compare_exchange(old, new, AcqRel, Relaxed).is_ok();
    if is_swapped && let Some(Memory::Block(address)) = Memory::at(place, old) {
        FILTER[hash(address)].fetch_sub(1, Relaxed);
    }
    is_swapped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probes::allocations::pace::uniform;
    use crate::probes::pages::Pages;

    /// One test, since there is one table.
    #[test]
    fn sums_stay_fair_in_a_full_table_and_mappings_are_cut() {
        let (records, mut seed) = (Pages::<Record>::new(PLACES).unwrap(), 1);
        let blocks = (0..200_000).map(|index| (0x7f00_0000_0000 + 48 * index, index as u64 % 2));
        for (address, kind) in blocks.clone() {
            let fill = |record: &Record| record.size.store(kind, Relaxed);
            add(&records, Memory::Block(address), 100 + 300 * kind, uniform(&mut seed), fill);
        }
        for (kind, truth) in [(0, 1e7), (1, 4e7)] {
            let alike = records[..BLOCKS].iter().filter(|it| it.size.load(Relaxed) == kind);
            let sum: u64 = alike.map(|it| it.weight.load(Relaxed)).sum();
            assert!((sum as f64 / truth - 1.0).abs() < 0.08, "{sum} of {truth}");
        }
        blocks.for_each(|(address, _)| forget_block(address));
        assert!((0..PLACES).all(|place| get(place).is_none()));
        assert!(FILTER.iter().all(|count| count.load(Relaxed) == 0));

        let pages = |range: Range<usize>| range.start * UNIT..range.end * UNIT;
        add(&records, Memory::Mapping(pages(100..200)), 1, 1.0, |_| {});
        let mut seen = Vec::new();
        for gone in [90..110, 190..210, 150..160, 300..400] {
            forget_pages(&pages(gone), |_, second| seen.push(second));
        }
        assert_eq!(seen, [None, None, Some(pages(160..190))]);
        assert_eq!(get(BLOCKS), Some(Memory::Mapping(pages(110..150))));
        forget_all();
        assert_eq!(get(BLOCKS), None);
    }
}
