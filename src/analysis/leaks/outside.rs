//! Joins the parts of the process that grow to the owners that graphs know, so that no growth counts twice.

use super::process::{Area, PartGrowth, ProcessGrowth};
use crate::analysis::allocation::Allocation;
use crate::analysis::growth::{Evidence, Growth, Increase, Reason, Suspect};
use crate::analysis::owners::Owner;
use crate::analysis::trend::{Judgement, Trend};

/// About the most metaspace that a class takes, and what the JVM takes from `malloc` for a class, for a
/// thread, and for each byte of a heap that grows.
const CLASS_METASPACE: f64 = 32_000.0;
const CLASS_MALLOC: f64 = 4000.0;
const THREAD_MALLOC: f64 = 100_000.0;
const HEAP_MALLOC: f64 = 0.1;

/// Adds an entry for each part that may go on growing, unless the owners in `growth` have gained most of
/// that. Gives the fastest leak that the other parts may have.
pub(super) fn join(growth: &mut Growth, process: &ProcessGrowth) -> f64 {
    let (mut bound, mut taken) = (0f64, 0.0);
    let kinds = [Area::Metaspace, Area::Stacks, Area::DirectBuffers, Area::Malloc];
    let kinds = kinds.into_iter().chain([Area::OtherMappings, Area::Unclassified]);
    for part in kinds.filter_map(|it| process.part(it)).filter(|it| !it.bounded) {
        bound = bound.max(part.judgement.bound);
        let rate = part.judgement.per_second();
        let is_open = matches!(part.trend, Trend::Growing | Trend::Slight)
            || !part.trend.is_cleared() && process.is_much(part.judgement.gain);
        if !is_open || rate <= 0.0 || is_warm_up(part, process, growth) {
            continue;
        }
        let share = |owner: &Suspect| owned(owner, part, process) / owner.seconds.max(1e-3);
        let owners = growth.entries.iter().filter(|it| it.from != Evidence::Process);
        let mut known: f64 = owners.map(share).sum();
        if !matches!(part.kind, Area::Metaspace | Area::Stacks) {
            known = (known - taken).clamp(0.0, rate);
            taken += known;
        }
        if part.kind == Area::Malloc {
            known += HEAP_MALLOC * growth.heap.per_second().max(0.0);
        }
        if 2.0 * known >= rate {
            // The readings are many, and go on where graphs are too few to tell.
            let is_vague = |it: &Suspect| matches!(it.trend, Trend::TooShort | Trend::Uneven);
            let owners = growth.entries.iter_mut().filter(|it| is_vague(it));
            for owner in owners.filter(|it| part.trend == Trend::Growing && 4.0 * share(it) >= rate)
            {
                (owner.trend, owner.reason) = (Trend::Growing, None);
            }
        }
        let unknown = (rate - known).max(0.0) * part.judgement.seconds;
        if 2.0 * known < rate || process.is_much(unknown) && 4.0 * known < 3.0 * rate {
            growth.entries.push(entry(part, unknown / part.judgement.gain, process, growth));
        }
    }
    bound
}

/// Whether it is little, and the samples show that the program has not allocated it. The JVM's compilers and the
/// agent's own buffers leave that much with `malloc`.
fn is_warm_up(part: &PartGrowth, process: &ProcessGrowth, graphs: &Growth) -> bool {
    let gain = part.judgement.gain;
    matches!(part.kind, Area::Malloc | Area::OtherMappings)
        && !process.is_much(gain)
        && graphs.program_native_bytes.is_some_and(|bytes| 3.0 * (bytes as f64) < gain)
}

/// How many of the bytes that a part has gained an owner may account for.
fn owned(owner: &Suspect, part: &PartGrowth, process: &ProcessGrowth) -> f64 {
    let gained = |it: &Option<Increase>| it.as_ref().map_or(0.0, |it| it.gained as f64);
    let (threads, classes) = (gained(&owner.threads), gained(&owner.classes));
    let native = owner.growth_native_bytes.max(0) as f64;
    match part.kind {
        Area::Metaspace => CLASS_METASPACE * classes,
        Area::Stacks => threads / process.growth_threads as f64 * part.growth_bytes as f64,
        Area::Malloc => native + THREAD_MALLOC * threads + CLASS_MALLOC * classes,
        _ => native,
    }
}

/// What to call mappings that grow, and the sites that may have made them. Another allocator in the place of
/// `malloc` has its blocks there, which shows in more blocks than glibc's heap has room for.
fn origin_of_mappings(
    [blocks, mappings]: &[Vec<Allocation>; 2],
    in_glibc: u64,
) -> (Area, Vec<Allocation>) {
    let bytes = |all: &[Allocation]| {
        all.iter().fold(0u64, |sum, it| sum.saturating_add(it.estimated_bytes))
    };
    let blocks = if bytes(blocks) > in_glibc { &blocks[..] } else { &[] };
    let area = if bytes(blocks) > bytes(mappings) { Area::Malloc } else { Area::OtherMappings };
    (area, [mappings, blocks].concat())
}

/// For the `share` of the part's growth that has no owner.
fn entry(part: &PartGrowth, share: f64, process: &ProcessGrowth, graphs: &Growth) -> Suspect {
    let judgement = Judgement { gain: part.judgement.gain * share, ..part.judgement };
    let is_idle = 2.0 * graphs.malloc_free_per_second >= judgement.per_second();
    let (trend, reason) = match part.kind {
        Area::Malloc if is_idle => (Trend::Uneven, Some(Reason::Fragmented)),
        _ => (part.trend, None),
    };
    let (area, allocations) = match part.kind {
        Area::Malloc | Area::DirectBuffers if reason.is_none() => {
            (part.kind, graphs.native_allocations[0].clone())
        }
        Area::OtherMappings => {
            let in_glibc = process.part(Area::Malloc).map_or(0, |it| it.resident_bytes);
            origin_of_mappings(&graphs.native_allocations, in_glibc)
        }
        _ => (part.kind, Vec::new()),
    };
    let least = (judgement.gain / 10.0) as u64;
    let mut allocations =
        Vec::from_iter(allocations.into_iter().filter(|it| it.estimated_bytes >= least));
    allocations.sort_by_key(|it| std::cmp::Reverse(it.estimated_bytes));
    let threads = Increase {
        count: process.threads,
        gained: process.growth_threads.max(0) as u64,
        names: Vec::new(),
    };
    let owner =
        Owner { holder: area.name().into(), native_bytes: part.resident_bytes, ..Owner::default() };
    Suspect {
        trend,
        reason,
        growth_native_bytes: (part.growth_bytes as f64 * share) as i64,
        threads: (part.kind == Area::Stacks).then_some(threads),
        allocations,
        ..Suspect::outside(Evidence::Process, owner, part.series.clone(), judgement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_that_glibc_has_are_not_blamed_for_mappings() {
        let site = |estimated_bytes| {
            let (site, stack) = Default::default();
            let (native, caller, samples, truncated) = (None, None, 1, false);
            vec![Allocation { native, site, caller, estimated_bytes, samples, stack, truncated }]
        };
        let origin = |in_glibc| {
            let (area, sites) = origin_of_mappings(&[site(500), site(100)], in_glibc);
            (area.name(), Vec::from_iter(sites.iter().map(|it| it.estimated_bytes)))
        };
        assert_eq!(origin(600), ("memory from mmap", vec![100]));
        assert_eq!(origin(10), ("memory from malloc", vec![100, 500]));
    }
}
