//! What the program drops without closing it. Each graph's collection frees that, and so would hide that it
//! piles up where the JVM seldom collects.

use std::collections::BTreeMap;

use super::process::ProcessGrowth;
use crate::analysis::growth::{Evidence, Gain, Growth, Increase, Point, Reason, Suspect};
use crate::analysis::native::FreedByCycle;
use crate::analysis::owners::Owner;
use crate::analysis::trend::{Judgement, LEAST_POINTS, Trend};

/// A thread weighs as much as this, since threads run out long before their stacks fill the memory.
const THREAD_BYTES: f64 = 1e6;

/// An entry for each class. `cycles` are the collections that gave a census, of which each has freed the same.
pub(super) fn entries(graphs: &Growth, cycles: &[Point], process: &ProcessGrowth) -> Vec<Suspect> {
    let mut classes = BTreeMap::<&str, Vec<Option<&FreedByCycle>>>::new();
    for (at, freed) in graphs.freed.iter().enumerate() {
        for (class, freed) in freed.iter().filter_map(|it| Some((it.class.as_deref()?, it))) {
            classes.entry(class).or_insert_with(|| vec![None; graphs.freed.len()])[at] =
                Some(freed);
        }
    }
    // A cycle may count as two collections.
    let has_own_collections =
        process.collections.is_some_and(|it| it > 2 * cycles.len() as u64 + 1);
    let entry = |(class, found): (&str, Vec<Option<&FreedByCycle>>)| {
        let pile = |amount: fn(&FreedByCycle) -> u64| {
            piled_up(&graphs.series, cycles, found.iter().map(|it| it.map_or(0, amount)))
        };
        let (series, threads) = (pile(|it| it.native_bytes), pile(|it| it.threads));
        let ((bytes, seconds), more_threads) = (Point::change(&series), Point::change(&threads).0);
        let gain = bytes as f64 + THREAD_BYTES * more_threads as f64;
        let weight = |it: &FreedByCycle| it.native_bytes as f64 + THREAD_BYTES * it.threads as f64;
        let most = found.iter().flatten().map(|it| weight(it)).fold(0.0, f64::max);
        let is_repeated = found.iter().flatten().count() >= LEAST_POINTS;
        let (trend, reason) = match process.is_much(gain) {
            true if is_repeated && process.is_much(most) => (Trend::Growing, None),
            true if !has_own_collections => (Trend::Uneven, Some(Reason::Uncollected)),
            _ => (Trend::Fluctuating, None),
        };
        let (objects, name) = (Point::change(&pile(|it| it.objects)).0, class.to_owned());
        let thread = found.iter().flatten().find_map(|it| it.thread.clone());
        let names = Vec::from_iter(thread.map(|name| Gain { name, objects: more_threads, bytes }));
        let latest = found.last().copied().flatten();
        let owner = Owner {
            holder: format!("dropped {name} objects"),
            class: name.clone(),
            native_bytes: latest.map_or(0, |it| it.native_bytes),
            ..Owner::default()
        };
        let (count, gained) = (latest.map_or(0, |it| it.threads), more_threads as u64);
        let judgement = Judgement { trend, gain, seconds, bound: 0.0 };
        let suspect = Suspect {
            reason,
            native_bytes_per_hour: bytes as f64 * 3600.0 / seconds.max(1e-3),
            threads: (gained > 0).then_some(Increase { count, gained, names }),
            gained: vec![Gain { name: name.clone(), objects, bytes }],
            allocations: graphs.allocations_by(class),
            holds: vec![name],
            ..Suspect::outside(Evidence::Freed, owner, series, judgement)
        };
        (gain >= process.min_growth_bytes as f64).then_some(suspect)
    };
    classes.into_iter().filter_map(entry).collect()
}

/// What there would be at each graph, had there been no collection since the first. Each graph has found one
/// of the `amounts`, which has gathered since the cycle before its own.
fn piled_up(graphs: &[Point], cycles: &[Point], amounts: impl Iterator<Item = u64>) -> Vec<Point> {
    let (mut sum, mut series) = (0.0, Vec::<Point>::new());
    for (graph, amount) in graphs.iter().zip(amounts) {
        if let Some(before) = series.last() {
            let cycle = cycles.iter().rfind(|it| it.time_ms < graph.time_ms);
            let since = cycle.map_or(0, |it| it.time_ms).max(before.time_ms);
            let span = |from: u64| graph.time_ms.saturating_sub(from).max(1) as f64;
            sum += amount as f64 * span(before.time_ms) / span(since);
        }
        series.push(Point::new(graph.time_ms, sum as i64));
    }
    series
}
