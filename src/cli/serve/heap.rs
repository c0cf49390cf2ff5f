//! The metrics of the heap probe.
use std::collections::HashSet;

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::growth::{Evidence, Suspect};
use hookspot::analysis::histogram::histogram;
use hookspot::analysis::leaks::{Findings, Forecast, Fullness};
use hookspot::analysis::names::{family, is_plumbing, source_name};
use hookspot::analysis::owners::Link;
use hookspot::recording::{Recording, Snapshot, Tag};

use crate::cli::leaks::Answer;
use crate::cli::leaks::graphs::Graphs;
use crate::cli::metrics::{Sample, largest};

const SUSPECTS: usize = 5;

/// What changes with the clock, and is cheap.
pub fn age(recording: &Recording, now_ms: u64) -> Option<Sample> {
    let age = now_ms.saturating_sub(recording.snapshots().last()?.summary.time_ms);
    Some(Sample::new("census_age_seconds", "Time since the latest census.", age as f64 / 1e3))
}

/// What changes only with a new snapshot or graph. `top` bounds the classes.
pub fn samples(
    recording: &Recording,
    graphs: &Graphs,
    filter: &Filter,
    top: usize,
) -> Result<Vec<Sample>> {
    let snapshots = recording.snapshots();
    let taken = snapshots.last().map_or(0, |latest| latest.number);
    let mut samples = vec![Sample::new("censuses_total", "Censuses taken.", taken as f64)];
    if taken > 0 || recording.written(Tag::Process) > 0 || !graphs.series.growth().series.is_empty()
    {
        samples.extend(leaks(recording, graphs, filter)?);
    }
    let Some(latest) = snapshots.last() else { return Ok(samples) };
    let summary = &latest.summary;
    let gauges = [
        (
            "census_exact",
            "0 if the latest census does not add up.",
            summary.mismatch.is_none().into(),
        ),
        ("census_cpu_seconds", "CPU time of the latest census.", summary.cpu_ns as f64 / 1e9),
        ("live_bytes", "Size of all live objects.", latest.bytes as f64),
        ("live_objects", "Number of live objects.", latest.instances as f64),
        ("heap_used_bytes", "The collector's figure for bytes in use.", summary.heap_used as f64),
        ("heap_max_bytes", "The most that the heap can grow to.", summary.heap_max as f64),
    ];
    samples.extend(gauges.map(|(name, help, value)| Sample::new(name, help, value)));
    samples.extend(classes(recording, latest, filter, top)?);
    Ok(samples)
}

fn leaks(recording: &Recording, graphs: &Graphs, filter: &Filter) -> Result<Vec<Sample>> {
    let snapshots = recording.snapshots();
    let mut answer = Answer::new(Some(recording), snapshots, graphs)?;
    answer.narrow(Some(recording), snapshots, filter, SUSPECTS)?;
    let mut samples = verdict(&answer.findings);
    let mut labels = HashSet::new();
    for suspect in answer.findings.suspects.iter().filter(|it| labels.insert(names(it))) {
        let (help, (holder, class)) =
            ("Sustained growth of a suspect of `hookspot leaks`.", names(suspect));
        let sample = Sample::new("leak_bytes_per_second", help, suspect.bytes_per_hour / 3600.0);
        let help = "The same outside the heap.";
        let native = Sample::new(
            "leak_native_bytes_per_second",
            help,
            suspect.native_bytes_per_hour / 3600.0,
        );
        let both = [
            (sample, suspect.from != Evidence::Process),
            (native, suspect.growth_native_bytes > 0),
        ];
        let both = both.into_iter().filter(|it| it.1);
        samples.extend(both.map(|it| it.0.label("holder", &holder).label("class", &class)));
    }
    samples.extend(answer.findings.forecast.map(|Forecast { limit, seconds, .. }| {
        let help = "Time until the suspects reach the first limit.";
        let limit = serde_json::json!(limit);
        Sample::new("limit_reached_in_seconds", help, seconds)
            .label("limit", limit.as_str().unwrap_or_default())
    }));
    Ok(samples)
}

/// Its holder, spelled as in `holder_bytes`, and the class that says best what leaks.
fn names(Suspect { owner, gained, .. }: &Suspect) -> (String, String) {
    let holder = match owner.kind {
        Link::StaticField => format!("static field {}", owner.holder),
        Link::Field => format!("field {}", owner.holder),
        _ => owner.holder.clone(),
    };
    let class = gained.iter().find(|it| !is_plumbing(&it.name) && !it.name.ends_with("[]"));
    (holder, source_name(class.or(gained.first()).map_or(&owner.class, |it| &it.name)).into())
}

fn verdict(findings: &Findings) -> Vec<Sample> {
    let state = findings.ending.map(|ending| ending.state);
    let is_full = matches!(state, Some(Fullness::NearlyFull | Fullness::RanOut));
    let ran_out = state.is_some_and(|state| state != Fullness::NearlyFull);
    let rate = findings.heap_growth.map_or(0.0, |heap| heap.bytes_per_hour / 3600.0);
    let verdict = serde_json::json!(findings.verdict);
    vec![
        Sample::new(
            "heap_nearly_full",
            "1 if the heap is nearly full or has run out.",
            is_full.into(),
        ),
        Sample::new(
            "out_of_memory",
            "1 if the recording ends with an OutOfMemoryError.",
            ran_out.into(),
        ),
        Sample::new("live_growth_bytes_per_second", "Sustained growth of the live heap.", rate),
        Sample::new("leak_verdict", "The verdict of `hookspot leaks`.", 1.0)
            .label("verdict", verdict.as_str().unwrap_or_default()),
    ]
}

/// The largest classes, and all others as one. Loaders and the addresses in the names of hidden
/// classes are left out, as they would make new series at every restart.
fn classes(
    recording: &Recording,
    latest: &Snapshot,
    filter: &Filter,
    top: usize,
) -> Result<Vec<Sample>> {
    let lines = histogram(recording, &recording.counts(latest)?, filter);
    let mut rows = largest(lines.iter().map(|l| (family(l.name), (l.bytes, l.instances))), top);
    let rest = rows
        .iter()
        .fold((latest.bytes, latest.instances), |left, (_, row)| (left.0 - row.0, left.1 - row.1));
    rows.push(("(other)", rest));
    let samples = rows.into_iter().flat_map(|(class, (bytes, instances))| {
        let both = [
            Sample::new("class_bytes", "Size of the live instances of a class.", bytes as f64),
            Sample::new("class_objects", "Live instances of a class.", instances as f64),
        ];
        both.map(|sample| sample.label("class", &source_name(class)))
    });
    Ok(samples.collect())
}
