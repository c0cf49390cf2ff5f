//! What a recording and the graphs beside it say together.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use hookspot::analysis::leaks::{self, Findings, Verdict};
use hookspot::analysis::owners::Question;
use hookspot::probes::now_ms;
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::graphs::Graphs;
use super::{OWNERS, View, wording};
use crate::cli::advice;
use crate::cli::output::{duration, text};

const DEFAULT_TOP: usize = 10;

/// What a verdict rests on.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Censuses,
    Graphs,
}

#[derive(Serialize)]
pub struct Answer {
    /// Its verdict is that of the better evidence, and the rest is from the censuses.
    #[serde(flatten)]
    pub findings: Findings,
    pub verdict_from: Evidence,
    census_verdict: Verdict,
    suspects_not_shown: usize,
    /// The time since the last snapshot.
    age_seconds: f64,
    #[serde(flatten)]
    graphs: Graphs,
    /// The censuses' verdict and notes in words, as of before any suspect was cut off.
    #[serde(skip)]
    words: (String, Vec<String>),
}

impl Answer {
    /// Judges some `snapshots` of the recording at `path`, and the graphs from within `times`.
    pub fn new(
        path: &Path,
        recording: &Recording,
        snapshots: &[Snapshot],
        times: RangeInclusive<u64>,
        view: &View,
    ) -> Result<Self> {
        let filter = view.classes.filter();
        let mut findings = leaks::find(recording, snapshots, &filter, view.min_growth)?;
        let top = view.top.unwrap_or(OWNERS);
        let question = Question { top, classes: filter.classes, ..Question::default() };
        let graphs =
            Graphs::beside(path, recording.origin(), times, &findings, &question, view.min_growth);

        let age_seconds = now_ms().saturating_sub(findings.time_ms) as f64 / 1000.0;
        let mut verdict = wording::verdict(&findings);
        let mut notes = wording::notes(&findings, Some(age_seconds), &graphs);
        let collector = recording.origin().map_or("", |it| &it.collector);
        let note = advice::fit(collector, [&mut verdict].into_iter().chain(&mut notes));
        notes.extend(note);
        let (census_verdict, by_graphs) = (findings.verdict, graphs.decide(&findings));
        findings.verdict = by_graphs.unwrap_or(census_verdict);
        let more = findings.suspects.len().saturating_sub(view.top.unwrap_or(DEFAULT_TOP));
        findings.suspects.truncate(findings.suspects.len() - more);
        Ok(Self {
            findings,
            verdict_from: by_graphs.map_or(Evidence::Censuses, |_| Evidence::Graphs),
            census_verdict,
            suspects_not_shown: more,
            age_seconds,
            graphs,
            words: (verdict, notes),
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.verdict_from == Evidence::Graphs {
            return self.write_by_graphs(out);
        }
        let Self { findings, graphs, words: (verdict, notes), .. } = self;
        writeln!(out, "{}", text(verdict))?;
        graphs.write(out)?;
        if graphs.graph.is_some() && !findings.suspects.is_empty() {
            writeln!(out, "\nWhat grew, from the censuses:")?;
        }
        self.write_suspects(out)?;
        writeln!(out)?;
        notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)))
    }

    fn write_by_graphs(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { findings, graphs, census_verdict, .. } = self;
        findings.ending.iter().try_for_each(|it| writeln!(out, "{}", wording::ending(it)))?;
        graphs.write_growth(out)?;
        let age = duration(self.age_seconds);
        writeln!(
            out,
            "This is from the graphs beside the recording, whose last snapshot is {age} old."
        )?;
        if let Some(dissent) = wording::dissent(*census_verdict, findings.verdict, findings) {
            writeln!(out, "{}", text(&dissent))?;
        }
        graphs.graph_notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)))
    }

    fn write_suspects(&self, out: &mut dyn Write) -> io::Result<()> {
        let (findings, more) = (&self.findings, self.suspects_not_shown);
        for (rank, suspect) in (1..).zip(&findings.suspects) {
            writeln!(out, "\n{rank}. {}", text(&wording::headline(suspect, "`")))?;
            let mut previous = "";
            for (label, line) in wording::evidence(suspect) {
                let shown = if label == previous { "" } else { label };
                writeln!(out, "   {shown:13} {}", text(&line))?;
                previous = label;
            }
        }
        if more > 0 {
            writeln!(out, "\n{more} more grow more slowly; --top shows them.")?;
        }
        let leads = wording::leads(findings);
        if !leads.is_empty() {
            writeln!(out)?;
        }
        leads.iter().try_for_each(|lead| writeln!(out, "- {}", text(lead)))
    }
}
