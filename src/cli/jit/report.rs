//! The JIT probes' sections of the HTML report.

use std::collections::BTreeMap;

use anyhow::Result;
use hookspot::analysis::jit::compiles::CompileTotals;
use hookspot::analysis::jit::filter::MethodFilter;
use hookspot::analysis::jit::sites::SiteTotals;
use hookspot::analysis::jit::touched::TouchedSet;
use hookspot::recording::{Compile, Outcome, Recording, Tag};
use serde_json::{Value, json};

use super::inline_caches;
use super::stream::each_batch;
use crate::cli::output;
use crate::cli::report::section::{Section, Table};

/// The most rows of a ranking, and of the list of touched methods, that a page carries.
const RANKED: usize = 1000;
const LISTED: usize = 50_000;

/// A section for each probe that was on.
pub fn sections(recording: &Recording, filter: &MethodFilter) -> Result<Vec<Section>> {
    type Make = fn(&Recording, &MethodFilter) -> Result<Section>;
    let all: [(Tag, Make); 3] =
        [(Tag::Compiles, compiles), (Tag::Transitions, call_sites), (Tag::Touched, touched)];
    let recorded = all.into_iter().filter(|&(tag, _)| recording.written(tag) > 0);
    recorded.map(|(_, make)| make(recording, filter)).collect()
}

fn compiles(recording: &Recording, filter: &MethodFilter) -> Result<Section> {
    let (mut totals, mut failures) = (CompileTotals::default(), Vec::new());
    let losses = each_batch::<Compile>(recording, filter, |batch| {
        totals.add(batch);
        for task in &batch.events {
            if let (Outcome::Failed(reason), true) = (&task.outcome, failures.len() < RANKED) {
                let method = batch.methods[task.method as usize].to_string();
                failures.push(json!([method, task.id, task.tier, reason.as_deref().unwrap_or("")]));
            }
        }
        Ok(())
    })?;
    let summary = totals.summary(RANKED);
    let tiers = summary.tiers.iter().map(|tier| {
        json!([
            format!("Tier {}", tier.tier),
            tier.tasks,
            tier.failed,
            tier.dropped,
            tier.code_bytes
        ])
    });
    let times = summary.tiers.iter().flat_map(|tier| {
        let stages = [("wait", tier.wait), ("queue", tier.queue), ("compile", tier.compile)];
        stages.into_iter().filter_map(|(stage, times)| {
            let [p50, p90, p99, max, total] =
                times.map(|it| [it.p50_us, it.p90_us, it.p99_us, it.max_us, it.total_us])?.map(ms);
            Some(json!([format!("Tier {} {stage}", tier.tier), p50, p90, p99, max, total]))
        })
    });
    let slowest = summary.slowest.iter().map(|slow| {
        json!([slow.method, ms(slow.total_us), ms(slow.longest_us), slow.tier, slow.compiles])
    });
    let tasks = output::count(summary.tiers.iter().map(|tier| tier.tasks).sum());
    let tables = [
        table("Tasks", &["Tier", "Tasks", "Failed", "Dropped", "Bytes of code"], tiers),
        table("Times in ms", &["Stage", "p50", "p90", "p99", "Longest", "Total"], times),
        table(
            "Slowest methods",
            &["Method", "Total ms", "Longest ms", "At tier", "Compiles"],
            slowest,
        ),
        table("Failures", &["Method", "Id", "Tier", "Reason"], failures),
    ];
    Ok(section("Compiles", format!("{tasks} compile tasks."), losses.notes(), tables))
}

fn call_sites(recording: &Recording, filter: &MethodFilter) -> Result<Section> {
    let mut totals = SiteTotals::default();
    let losses = each_batch(recording, filter, |batch| {
        totals.add(batch);
        Ok(())
    })?;
    let summary = totals.summary(RANKED);
    let rows = summary.callers.iter().flat_map(|caller| {
        caller.sites.iter().map(|site| {
            let (verdict, callees) = (inline_caches::verdict(site), site.callees.join(", "));
            json!([caller.caller, site.caller_id, verdict, site.transitions, callees])
        })
    });
    let columns = ["Caller", "Compile id", "Site", "Transitions", "Bound to"];
    let tables = [table("Sites by caller", &columns, rows.take(RANKED))];
    Ok(section("Inline caches", inline_caches::totals(&summary) + ".", losses.notes(), tables))
}

fn touched(recording: &Recording, filter: &MethodFilter) -> Result<Section> {
    let TouchedSet { mut methods, mut notes, .. } = TouchedSet::read(recording)?;
    methods.retain(|method, _| filter.admits(method));
    let mut packages = BTreeMap::<&str, u64>::new();
    for method in methods.keys() {
        let package = method.parts().0.rsplit_once('/').map_or("(unnamed)", |class| class.0);
        *packages.entry(package).or_default() += 1;
    }
    let mut packages = Vec::from_iter(packages);
    packages.sort_by_key(|package| std::cmp::Reverse(package.1));
    if methods.len() > LISTED {
        let listed = output::count(LISTED as u64);
        notes.push(format!(
            "only the first {listed} are listed here; `hookspot touched` prints all"
        ));
    }
    let packages = packages.iter().map(|(name, count)| json!([name.replace('/', "."), count]));
    let listed = methods.iter().map(|(method, evidence)| json!([method.to_string(), evidence]));
    let tables = [
        table("Packages", &["Package", "Methods"], packages.take(RANKED)),
        table("Methods", &["Method", "First seen by"], listed.take(LISTED)),
    ];
    let headline = format!("{} methods ran or were compiled.", output::count(methods.len() as u64));
    Ok(section("Touched methods", headline, notes, tables))
}

fn section(
    title: &str,
    headline: String,
    notes: Vec<String>,
    tables: impl IntoIterator<Item = Table>,
) -> Section {
    let notes = notes.into_iter().map(|note| format!("NOTE: {note}."));
    Section {
        title: title.into(),
        notes: [headline].into_iter().chain(notes).collect(),
        tables: tables.into_iter().filter(|table| !table.rows.is_empty()).collect(),
    }
}

fn table(title: &str, columns: &[&'static str], rows: impl IntoIterator<Item = Value>) -> Table {
    Table { title: title.into(), columns: columns.into(), rows: rows.into_iter().collect() }
}

fn ms(micros: u64) -> f64 {
    (micros as f64 / 100.0).round() / 10.0
}
