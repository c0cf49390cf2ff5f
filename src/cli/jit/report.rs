//! The JIT probes' sections of the HTML report.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hookspot::analysis::jit::compiles::CompileTotals;
use hookspot::analysis::jit::filter::MethodFilter;
use hookspot::analysis::jit::sites::SiteTotals;
use hookspot::analysis::jit::touched::TouchedSet;
use hookspot::recording::{Compile, MethodName, Outcome, Recording, Tag};
use serde_json::{Value, json};

use super::inline_caches;
use super::stream::each_batch;
use crate::cli::output;
use crate::cli::section::{Section, Table};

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
    let mut ids = HashMap::<MethodName, Vec<u32>>::new();
    let losses = each_batch::<Compile>(recording, filter, |batch| {
        totals.add(batch);
        for task in &batch.events {
            let method = &batch.methods[task.method as usize];
            if task.outcome != Outcome::Dropped {
                ids.entry(method.clone()).or_default().push(task.id);
            }
            if let Outcome::Failed(reason) = &task.outcome {
                let (id, reason) = (task.id.to_string(), reason.as_deref().unwrap_or(""));
                failures.push(json!([method.to_string(), id, task.tier, reason]));
            }
        }
        Ok(())
    })?;
    let ids: HashMap<_, _> = ids.into_iter().map(|it| (it.0.to_string(), it.1)).collect();
    let summary = totals.summary(usize::MAX);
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
        let ids = ids.get(&slow.method).into_iter().flatten().map(u32::to_string);
        let (total, longest) = (ms(slow.total_us), ms(slow.longest_us));
        json!([
            slow.method,
            total,
            longest,
            slow.tier,
            slow.compiles,
            Vec::from_iter(ids).join(" ")
        ])
    });
    let tasks = output::count(summary.tiers.iter().map(|tier| tier.tasks).sum());
    let columns = ["Method", "Total ms", "Longest ms", "At tier", "Compiles", "Compile ids"];
    let tables = [
        table("Tasks", &["Tier", "Tasks", "Failed", "Dropped", "Bytes of code"], tiers),
        table("Times in ms", &["Stage", "p50", "p90", "p99", "Longest", "Total"], times),
        cut(table("Slowest methods", &columns, slowest), RANKED, "compiles"),
        cut(
            table("Failures", &["Method", "Compile id", "Tier", "Reason"], failures),
            RANKED,
            "compiles",
        ),
    ];
    Ok(section("Compiles", format!("{tasks} compile tasks."), losses.notes(), tables))
}

fn call_sites(recording: &Recording, filter: &MethodFilter) -> Result<Section> {
    let mut totals = SiteTotals::default();
    let losses = each_batch(recording, filter, |batch| {
        totals.add(batch);
        Ok(())
    })?;
    let summary = totals.summary(usize::MAX);
    let rows = summary.callers.iter().flat_map(|caller| {
        caller.sites.iter().map(|site| {
            let (verdict, callees) = (inline_caches::verdict(site), site.callees.join(", "));
            let (id, place) = (site.caller_id, inline_caches::site(site.direct, site.site));
            json!([caller.caller, id.to_string(), place, verdict, site.transitions, callees])
        })
    });
    let columns = ["Caller", "Compile id", "Site", "State", "Transitions", "Bound to"];
    let tables = [cut(table("Sites by caller", &columns, rows), RANKED, "inline-caches")];
    Ok(section("Inline caches", inline_caches::totals(&summary) + ".", losses.notes(), tables))
}

fn touched(recording: &Recording, filter: &MethodFilter) -> Result<Section> {
    let TouchedSet { mut methods, notes, .. } = TouchedSet::read(recording)?;
    methods.retain(|method, _| filter.admits(method));
    let mut packages = BTreeMap::<&str, u64>::new();
    for method in methods.keys() {
        let package = method.parts().0.rsplit_once('/').map_or("(unnamed)", |class| class.0);
        *packages.entry(package).or_default() += 1;
    }
    let mut packages = Vec::from_iter(packages);
    packages.sort_by_key(|package| std::cmp::Reverse(package.1));
    let packages = packages.iter().map(|(name, count)| json!([name.replace('/', "."), count]));
    let listed = methods.iter().map(|(method, evidence)| json!([method.to_string(), evidence]));
    let tables = [
        cut(table("Packages", &["Package", "Methods"], packages), RANKED, "touched"),
        cut(table("Methods", &["Method", "First seen by"], listed), LISTED, "touched"),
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
    let rows = rows.into_iter().collect();
    Table { title: title.into(), columns: columns.into(), rows, note: None }
}

/// Keeps the first `most` rows, and says which `command` has the others.
fn cut(mut table: Table, most: usize, command: &str) -> Table {
    let [kept, all] = [most, table.rows.len()].map(|rows| output::count(rows as u64));
    table.note = (table.rows.len() > most).then(|| {
        format!(
            "The report has only the first {kept} of {all} rows. `hookspot {command}` prints \
             everything, and `hookspot report --method PATTERN` chooses among them."
        )
    });
    table.rows.truncate(most);
    table
}

fn ms(micros: u64) -> f64 {
    (micros as f64 / 100.0).round() / 10.0
}
