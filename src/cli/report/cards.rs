//! A suspect or an owner, as the page shows it.

use hookspot::analysis::comparison::OwnerChange;
use hookspot::analysis::growth::{Allocation, Evidence, Suspect};
use hookspot::analysis::inside::Inside;
use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{Link, Owner, Step};
use hookspot::analysis::trend::Trend;
use serde::Serialize;

use super::closeup::CloseUp;
use crate::cli::diff::text::facts;
use crate::cli::leaks::wording;
use crate::cli::output::{count, signed, size};
use crate::cli::why::native::Row;
use crate::cli::why::text::{in_one_line, margin, title, title_in_heap};

/// How many allocation sites a card has at most.
const SITES: usize = 3;

#[derive(Default, Serialize)]
pub struct Card<'a> {
    /// Prose and names in turn.
    pub headline: Vec<String>,
    pub is_leak: bool,
    /// Each with its label.
    facts: Vec<(&'static str, String)>,
    path: &'a [Step],
    sites: Vec<SiteRow>,
    /// Times and bytes, on the side of the heap where it grew.
    series: Vec<(u64, u64)>,
    /// That of its cell in the picture.
    rank: Option<usize>,
    /// Only an owner has it. Any other card shows that of the owner with its `rank`.
    closeup: Option<CloseUp<'a>>,
}

#[derive(Serialize)]
struct SiteRow {
    site: String,
    estimated_bytes: u64,
    samples: u64,
    is_native: bool,
    stack: Vec<String>,
}

impl<'a> Card<'a> {
    pub fn of_owner(rank: usize, owner: &'a Owner, inside: Option<&Inside>) -> Self {
        let (bytes, objects) = (size(owner.retained_bytes), count(owner.retained_objects));
        let mut facts = vec![("Retains", format!("{bytes} in {objects} objects"))];
        if let Some(kept) = owner.matched {
            let (objects, bytes) = (count(kept.objects), size(kept.bytes));
            facts.push(("Of the chosen", format!("{objects} objects, {bytes}")));
        }
        let large = owner.mostly.iter().filter(|it| 20 * it.bytes >= owner.retained_bytes);
        facts.push(("Mostly", list(large.map(|it| amount(it.objects, &it.class, it.bytes)))));
        for (label, bytes, what) in [
            ("Without", owner.listed_apart_bytes, "that other owners have"),
            ("With", owner.inferred_bytes, "in arrays that it seems to have just replaced"),
        ] {
            facts.extend((bytes > 0).then(|| (label, format!("{} {what}", size(bytes)))));
        }
        Self {
            rank: Some(rank),
            closeup: Some(CloseUp::new(owner, inside)),
            ..Self::with_paths(owner, facts)
        }
    }

    pub fn of_native(Row { bytes, title, remarks, owner, allocations }: Row<'a>) -> Self {
        let mut facts = vec![
            ("Retains", format!("{} outside the heap", size(bytes))),
            ("Note", remarks.join(". ")),
        ];
        facts.retain(|fact| !fact.1.is_empty());
        let path = owner.map_or(&[][..], |it| &it.path);
        let sites = allocations.iter().take(SITES).map(SiteRow::new).collect();
        Self { headline: vec![String::new(), title], facts, path, sites, ..Self::default() }
    }

    /// `owners` are those of the last graph.
    pub fn of_suspect(suspect: &'a Suspect, owners: &[Owner]) -> Self {
        let owner = &suspect.owner;
        let has = if suspect.from == Evidence::Graphs { "Retains" } else { "Has" };
        let mut facts =
            vec![(has, size(wording::now(suspect))), ("Growth", wording::growth(suspect))];
        let is_leak = suspect.trend == Trend::Growing && !suspect.is_collectable;
        if !is_leak {
            facts.push(("Trend", format!("It {}.", wording::course(suspect))));
        }
        facts.extend(wording::other_side(suspect).map(|it| ("Besides", it)));
        facts.extend(
            suspect.threads.iter().map(|it| ("Threads", wording::increase(it, "live", ""))),
        );
        facts.extend(
            suspect.classes.iter().map(|it| ("Classes", wording::increase(it, "loaded", ""))),
        );
        facts.push(("Gained", wording::gained(suspect)));
        // The series of an owner is of its objects alone.
        let is_telling = !(suspect.is_native() && suspect.from == Evidence::Graphs);
        let series = suspect.series.iter().filter(|_| is_telling);
        Self {
            headline: vec![String::new(), wording::title(suspect)],
            is_leak,
            sites: suspect.allocations.iter().take(SITES).map(SiteRow::new).collect(),
            series: series.map(|it| (it.time_ms, it.bytes)).collect(),
            rank: rank(owners, owner),
            ..Self::with_paths(owner, facts)
        }
    }

    /// `owners` are those of the new heap.
    pub fn of_change(change: &'a OwnerChange, owners: &[Owner]) -> Self {
        let (owner, mut facts) = (&change.owner, facts(change));
        facts.insert(0, ("Change", signed(change.all_bytes_change(), size)));
        facts.extend(owner.other_paths.iter().map(|path| ("Also held by", in_one_line(path))));
        Self {
            headline: vec![String::new(), title_in_heap(owner)],
            facts,
            path: &owner.path,
            rank: rank(owners, owner),
            ..Self::default()
        }
    }

    fn with_paths(owner: &'a Owner, mut facts: Vec<(&'static str, String)>) -> Self {
        let together = owner.together.iter().filter(|it| 50 * it.bytes >= owner.retained_bytes);
        let together = together.map(|it| amount(it.objects, &it.class, it.bytes));
        facts.push(("Together with", list(together)));
        facts.extend(owner.other_paths.iter().map(|path| ("Also held by", in_one_line(path))));
        facts.extend(margin(owner).map(|margin| ("It has", margin)));
        let is_unreached = owner.kind == Link::Unreached;
        if is_unreached {
            facts.push(("They are", "dead, or kept by references that the graph lacks".into()));
        }
        facts.retain(|fact| !fact.1.is_empty());
        let path = if is_unreached { &[][..] } else { &owner.path };
        Self { headline: vec![String::new(), title(owner)], facts, path, ..Self::default() }
    }
}

impl SiteRow {
    fn new(Allocation { site, estimated_bytes, samples, stack, native, .. }: &Allocation) -> Self {
        Self {
            site: site.to_string(),
            estimated_bytes: *estimated_bytes,
            samples: *samples,
            is_native: native.is_some(),
            stack: stack.iter().map(ToString::to_string).collect(),
        }
    }
}

/// Members of one collection have one key, and only their names tell them apart.
fn rank(owners: &[Owner], owner: &Owner) -> Option<usize> {
    let same = owners.iter().position(|it| (&it.key, &it.name) == (&owner.key, &owner.name));
    same.or_else(|| owners.iter().position(|it| it.key == owner.key))
}

fn amount(objects: u64, class: &str, bytes: u64) -> String {
    format!("{} x {} ({})", count(objects), simple_name(class), size(bytes))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
