//! A suspect or an owner, as the page shows it.

use hookspot::analysis::growth::{self, Allocation, Gain, Pile, Trend};
use hookspot::analysis::leaks;
use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{Link, Owner, Step};
use serde::Serialize;

use crate::cli::hunt::text::course;
use crate::cli::leaks::wording;
use crate::cli::output::{count, duration, signed, size};
use crate::cli::why::text::{in_one_line, margin, title};

/// How many allocation sites a card has at most.
const SITES: usize = 3;

#[derive(Default, Serialize)]
pub struct Card<'a> {
    /// Prose and names in turn.
    headline: Vec<String>,
    pub is_leak: bool,
    /// Each with its label.
    facts: Vec<(&'static str, String)>,
    path: &'a [Step],
    sites: Vec<SiteRow>,
    /// Times and bytes.
    series: Vec<(u64, u64)>,
    /// That of its cell in the picture.
    rank: Option<usize>,
}

#[derive(Serialize)]
struct SiteRow {
    site: String,
    estimated_bytes: u64,
    samples: u64,
    stack: Vec<String>,
}

impl<'a> Card<'a> {
    pub fn of_censuses(rank: Option<usize>, suspect: &leaks::Suspect) -> Self {
        Self {
            // No class name has a semicolon, once it is spelled as in source.
            headline: wording::headline(suspect, ";").split(';').map(String::from).collect(),
            is_leak: true,
            facts: wording::evidence(suspect),
            series: suspect.series.iter().map(|it| (it.time_ms, it.bytes)).collect(),
            rank,
            ..Self::default()
        }
    }

    pub fn of_owner(rank: usize, owner: &'a Owner) -> Self {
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
        Self { rank: Some(rank), ..Self::with_paths(owner, facts) }
    }

    /// `owners` are those of the same graph.
    pub fn of_graphs(suspect: &'a growth::Suspect, is_soft: bool, owners: &[Owner]) -> Self {
        let growth::Suspect { owner, growth_bytes, growth_objects, trend, .. } = suspect;
        let is_rough = 100 * suspect.growth_margin_bytes as i64 > *growth_bytes;
        let growth = format!(
            "{}{} and {} objects in {}, {}",
            if is_rough { "up to " } else { "" },
            signed(*growth_bytes, size),
            signed(*growth_objects, count),
            duration(suspect.seconds),
            wording::rate(suspect.bytes_per_hour),
        );
        let mut facts = vec![("Retains", size(owner.retained_bytes)), ("Growth", growth)];
        if is_soft {
            facts.push(("Trend", "The JVM frees it when it must.".into()));
        } else if *trend != Trend::Growing {
            facts.push(("Trend", format!("It {}.", course(*trend))));
        }
        if suspect.growth_native_bytes > 0 {
            facts.push(("Direct buffers", signed(suspect.growth_native_bytes, size)));
        }
        facts.extend(suspect.threads.as_ref().map(|it| ("Live threads", pile(it))));
        facts.extend(suspect.classes.as_ref().map(|it| ("Loaded classes", pile(it))));
        let large = suspect.gained.iter().filter(|it| 20 * it.bytes >= *growth_bytes);
        let gain = |it: &Gain| match it.objects {
            1.. => amount(it.objects as u64, &it.name, it.bytes as u64),
            _ => format!("a larger {} ({})", simple_name(&it.name), signed(it.bytes, size)),
        };
        facts.push(("Gained", list(large.map(gain))));
        Self {
            is_leak: *trend == Trend::Growing && !is_soft,
            sites: suspect.allocations.iter().take(SITES).map(SiteRow::new).collect(),
            series: suspect.series.iter().map(|it| (it.time_ms, it.bytes)).collect(),
            rank: owners.iter().position(|it| it.key == owner.key),
            ..Self::with_paths(owner, facts)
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
    fn new(Allocation { site, estimated_bytes, samples, stack, .. }: &Allocation) -> Self {
        let stack = stack.iter().map(ToString::to_string).collect();
        Self { site: site.to_string(), estimated_bytes: *estimated_bytes, samples: *samples, stack }
    }
}

fn amount(objects: u64, class: &str, bytes: u64) -> String {
    format!("{} x {} ({})", count(objects), simple_name(class), size(bytes))
}

fn pile(Pile { count: all, gained, names, .. }: &Pile) -> String {
    let names = names.iter().filter(|it| it.objects > 0);
    let names = list(names.map(|it| format!("{} x {}", count(it.objects as u64), it.name)));
    format!("+{}, now {}: {names}", count(*gained), count(*all))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
