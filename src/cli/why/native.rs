//! The owners of the memory outside the heap, in words.

use hookspot::analysis::allocation::Allocation;
use hookspot::analysis::native::{Bytes, FreedByCycle, Unowned, UnownedKind};
use hookspot::analysis::owners::{Answer, Owner};

use crate::cli::output::{count, duration, size};
use crate::cli::stacks;

/// A row of blocks has at least so many bytes, and one part in so many of them all.
const LEAST_BYTES: u64 = 1_000_000;
const LEAST_SHARE: u64 = 200;
/// With less than one part in so many of the live heap, they are not the story, and get no details.
const DETAILED: u64 = 10;
/// The owners that are listed of direct buffers alone.
const BUFFER_ROWS: usize = 3;

pub struct Section<'a> {
    pub heading: String,
    pub total: u64,
    /// Largest first.
    pub rows: Vec<Row<'a>>,
    /// A sentence for each thing that the graph's collection has freed.
    pub freed: Vec<String>,
}

pub struct Row<'a> {
    pub bytes: u64,
    pub title: String,
    pub remarks: Vec<String>,
    /// Present if its path is worth showing.
    pub owner: Option<&'a Owner>,
    /// Where it was allocated, if enough of it was sampled.
    pub allocations: &'a [Allocation],
}

impl<'a> Section<'a> {
    /// `title` names an owner, without its native bytes.
    pub fn new(answer: &'a Answer, title: fn(&Owner) -> String) -> Option<Self> {
        let unowned = &answer.native_unowned;
        let total = answer.native_bytes + unowned.iter().map(|it| it.bytes.resident).sum::<u64>();
        let is_large = |bytes: u64| bytes >= LEAST_BYTES.max(total / LEAST_SHARE);
        let is_detailed = |bytes: u64| is_large(bytes) && bytes >= answer.live_bytes / DETAILED;
        let owners = answer.native_owners.iter().map(|owner| {
            let (resident, doubtful) = (owner.native_bytes, owner.native_doubtful_bytes);
            let bytes = Bytes { resident, allocated: owner.native_allocated_bytes, doubtful };
            let allocations = &owner.native_allocations;
            let (title, owner) = (title(owner), Some(owner).filter(|_| is_detailed(resident)));
            Row {
                bytes: resident,
                title,
                remarks: remarks(bytes, "another owner's, or nobody's"),
                owner,
                allocations: telling(allocations, resident),
            }
        });
        if unowned.is_empty() {
            let heading = format!("Direct buffers have {} outside the heap", size(total));
            let rows = owners.take(BUFFER_ROWS).collect();
            return (total > 0).then_some(Self { heading, total, rows, freed: Vec::new() });
        }
        let mut rows =
            Vec::from_iter(owners.chain(unowned.iter().map(row)).filter(|it| is_large(it.bytes)));
        rows.sort_by_key(|it| std::cmp::Reverse(it.bytes));
        let heading = format!(
            "Outside the heap, malloc's blocks have {}, of which Java objects keep {}",
            size(total),
            size(answer.native_bytes)
        );
        let freed = answer
            .native_freed
            .iter()
            .filter(|it| it.native_bytes >= LEAST_BYTES || it.threads > 1);
        Some(Self { heading, total, rows, freed: freed.map(sentence).collect() })
    }

    /// The samples whose owners are not known, a row for each line.
    pub fn of_samples(answer: &'a Answer) -> Option<Self> {
        let sites = answer.native_sites.iter().filter(|site| !site.for_jvm);
        let sites = sites.map(|site| &site.allocation);
        let total: u64 = sites.clone().map(|it| it.estimated_bytes).sum();
        let large = sites.filter(|it| it.estimated_bytes >= LEAST_BYTES.max(total / LEAST_SHARE));
        let row = |allocation: &'a Allocation| Row {
            bytes: allocation.estimated_bytes,
            title: format!(
                "{}, by {}",
                stacks::line(allocation, false),
                stacks::samples(allocation)
            ),
            remarks: Vec::new(),
            owner: None,
            allocations: std::slice::from_ref(allocation),
        };
        let rows = Vec::from_iter(large.map(row));
        let heading = format!(
            "Of what was allocated outside the heap in the last {}, about {} with no known owner is left",
            duration(answer.native_sampled_seconds?),
            size(total)
        );
        (!rows.is_empty()).then_some(Self { heading, total, rows, freed: Vec::new() })
    }
}

/// A few samples of a large row say nothing about it.
fn telling(allocations: &[Allocation], bytes: u64) -> &[Allocation] {
    let sampled: u64 = allocations.iter().map(|it| it.estimated_bytes).sum();
    if sampled >= LEAST_BYTES.min(bytes / DETAILED) { allocations } else { &[] }
}

fn remarks(Bytes { resident, allocated, doubtful }: Bytes, whose: &str) -> Vec<String> {
    let doubt = (doubtful > 0 && doubtful >= resident / 1000).then(|| match doubtful {
        _ if doubtful == resident => format!("DOUBTFUL: it may be {whose}"),
        _ => format!("DOUBTFUL: {} of it may be {whose}", size(doubtful)),
    });
    let untouched = (allocated / 5 * 4 > resident)
        .then(|| format!("{} are allocated; the rest has not been touched", size(allocated)));
    doubt.into_iter().chain(untouched).collect()
}

fn row(Unowned { kind, name, bytes, blocks, mostly, allocations, .. }: &Unowned) -> Row<'_> {
    let name = name.as_deref().unwrap_or_default();
    let title = match kind {
        UnownedKind::Nothing => "blocks that nothing points to, which have probably leaked".into(),
        UnownedKind::Cleaner => {
            format!("dropped {name} objects, until a collection has them cleaned up")
        }
        UnownedKind::Library => format!("the variables of {name}"),
        UnownedKind::Jvm => "the JVM itself".into(),
        UnownedKind::Mappings => "blocks that only stacks and other mappings point to".into(),
        _ => "blocks that are newer than the graph".into(),
    };
    let mut remarks = match kind {
        UnownedKind::Mappings | UnownedKind::New => Vec::new(),
        UnownedKind::Jvm if 2 * bytes.doubtful < bytes.resident => Vec::new(),
        _ => remarks(*bytes, "another owner's"),
    };
    if let UnownedKind::Nothing | UnownedKind::Library = kind {
        let large = mostly.iter().filter(|it| 10 * it.native_bytes >= bytes.resident);
        let sizes =
            Vec::from_iter(large.map(|it| format!("{} x {}", count(it.blocks), size(it.size))));
        let mostly = if sizes.is_empty() { "" } else { ", mostly " };
        let plural = if *blocks == 1 { "" } else { "s" };
        remarks.insert(0, format!("{} block{plural}{mostly}{}", count(*blocks), sizes.join(", ")));
    }
    let is_own_work = matches!(kind, UnownedKind::Jvm | UnownedKind::Mappings | UnownedKind::New);
    let allocations = if is_own_work { &[] } else { telling(allocations, bytes.resident) };
    Row { bytes: bytes.resident, title, remarks, owner: None, allocations }
}

pub fn sentence(freed: &FreedByCycle) -> String {
    let (bytes, objects, threads) =
        (size(freed.native_bytes), count(freed.objects), count(freed.threads));
    let advice = "Close them when they are done with, or they pile up between collections.";
    match (&freed.class, &freed.thread) {
        (Some(class), None) => format!(
            "The graph's collection freed {bytes} that {objects} dropped {class} objects had. {advice}"
        ),
        (Some(class), Some(name)) => {
            let stacks = if freed.native_bytes > 0 {
                format!(", with about {bytes} of stacks")
            } else {
                String::new()
            };
            format!(
                "The graph's collection ends {threads} threads \"{name}\" of dropped {class} objects{stacks}. {advice}"
            )
        }
        (None, Some(name)) => format!(
            "{threads} threads \"{name}\" ended during the graph's collection, perhaps because of it."
        ),
        (None, None) => format!(
            "Blocks of {bytes} were freed during the graph's collection, perhaps because of it."
        ),
    }
}
