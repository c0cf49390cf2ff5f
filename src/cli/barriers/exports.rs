//! The barrier counts in `serve` and in the report.

use std::sync::LazyLock;

use anyhow::Result;
use hookspot::recording::{BarrierCounts, Barriers, Recording};
use serde_json::json;

use super::{Counter, Rates, latest};
use crate::cli::metrics::Sample;
use crate::cli::section::{self, Section};

pub fn samples(recording: &Recording) -> Result<Vec<Sample>> {
    static NAMES: LazyLock<[String; 7]> =
        LazyLock::new(|| BarrierCounts::default().named().map(|(name, _)| format!("{name}_total")));
    let Some(last) = latest(recording)? else { return Ok(Vec::new()) };
    let exact = last.inexact.is_none();
    let mut samples = vec![
        Sample::new("barriers_exact", "0 if the barrier counts may be too low.", exact.into()),
        Sample::new("barriers_paused", "1 while barriers are not counted.", last.paused.into()),
    ];
    let counters = NAMES.iter().zip(BarrierCounts::MEANINGS).zip(last.counts.named());
    let counters = counters.filter(|(_, (name, _))| last.is_counted(name));
    samples
        .extend(counters.map(|((name, help), (_, count))| Sample::new(name, help, count as f64)));
    Ok(samples)
}

pub fn section(recording: &Recording) -> Result<Option<Section>> {
    let Some(last) = latest(recording)? else { return Ok(None) };
    let Rates { time, seconds, why_uncounted, doubt, counters, .. } =
        Rates::new(&Barriers::default(), &last);
    let mut notes = vec![format!(
        "What G1's post-write barrier saw in {seconds:.1} s of counting, up to {time}. A store of \
         null counts as cross-region."
    )];
    notes.extend(why_uncounted.map(|why| format!("Some counters are left out, since {why}.")));
    notes.extend(doubt.map(|why| format!("INEXACT: {why}.")));
    let row = |(counter, meaning): (&Counter, &str)| {
        let percent = counter.share.map(|share| (share * 1000.0).round() / 10.0);
        let rate = counter.per_second.unwrap_or_default().round();
        json!([counter.name, counter.count, percent, rate, meaning])
    };
    let table = section::Table {
        title: "Counters".into(),
        columns: vec!["Counter", "Count", "Share, %", "Per second", "Meaning"],
        rows: counters
            .iter()
            .zip(BarrierCounts::MEANINGS)
            .filter(|it| it.0.counted)
            .map(row)
            .collect(),
        note: None,
    };
    Ok(Some(Section { title: "Write barriers".into(), notes, tables: vec![table] }))
}
