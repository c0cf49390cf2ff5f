//! The graphs that lie beside a recording, which tell owners exactly.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use hookspot::analysis::growth::{self, LEAST_GRAPHS, Series};
use hookspot::analysis::leaks::{Ending, Findings, Verdict};
use hookspot::analysis::owners::{Answer, Question};
use hookspot::graph::{GraphFile, Head};
use hookspot::recording::Origin;
use serde::Serialize;

use crate::cli::beside::{self, Beside, Found};
use crate::cli::hunt;
use crate::cli::output::text;
use crate::cli::why::{self, Analysis};

/// What the graphs of a recording add to its censuses.
#[derive(Default, Serialize)]
pub struct Graphs {
    /// The owners in the latest graph.
    pub graph: Option<Owners>,
    /// What grew from graph to graph, if there are two or more.
    pub growth: Option<growth::Findings>,
    /// How many of its suspects are cut off.
    #[serde(skip)]
    pub more: usize,
    /// Why a graph was not used.
    pub graph_notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Owners {
    pub file: String,
    pub head: Head,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

impl Graphs {
    /// Reads those that were taken within `times`. One that cannot be used only leaves a note.
    pub fn beside(
        recording: &Path,
        origin: Option<&Origin>,
        times: RangeInclusive<u64>,
        findings: &Findings,
        question: &Question,
        min_growth: Option<u64>,
    ) -> Self {
        let mut graphs = Self::default();
        let mut found = graphs.find(recording, origin);
        found.retain(|graph| times.contains(&graph.file.head.time_ms));
        if found.len() > 1 && question.classes.is_empty() {
            graphs.compare(&found, findings, question.top, min_growth);
        }
        graphs.consult(found, findings, question);
        graphs
    }

    /// `found` is oldest first.
    pub fn compare(
        &mut self,
        found: &[Found],
        findings: &Findings,
        top: usize,
        min_growth: Option<u64>,
    ) -> Series {
        let mut series = Series::default();
        series.min_growth = min_growth;
        for (at, Found { path, file }) in found.iter().enumerate() {
            series.ended_full = at == found.len() - 1 && shows_ending(file, findings.ending);
            self.or_note(path, hunt::analyse(&mut series, file));
        }
        self.growth = Some(series.findings().clone()).filter(|it| it.graphs > 1);
        self.more = self.growth.as_mut().map_or(0, |it| hunt::text::cut(it, top));
        series
    }

    /// Their verdict, if they are better evidence than the censuses.
    pub fn decide(&self, findings: &Findings) -> Option<Verdict> {
        let growth = self.growth.as_ref()?;
        let last_ms = growth.series.last()?.time_ms;
        weigh(growth, findings.time_ms.saturating_sub(last_ms) as f64 / 1000.0, findings)
    }

    pub fn write_growth(&self, out: &mut dyn Write) -> io::Result<()> {
        self.growth.iter().try_for_each(|it| hunt::text::write(out, it, self.more))
    }

    /// `found` is oldest first.
    fn consult(&mut self, mut found: Vec<Found>, findings: &Findings, question: &Question) {
        if let (Verdict::NoLeak, Some(latest)) = (findings.verdict, found.last()) {
            let path = latest.path.display();
            return self
                .graph_notes
                .push(format!("`hookspot why {path}` tells who owns the heap."));
        }
        while self.graph.is_none()
            && let Some(latest) = found.pop()
        {
            let path = latest.path.clone();
            self.graph = self.or_note(&path, Owners::of(latest, question));
        }
    }

    pub fn find(&mut self, recording: &Path, origin: Option<&Origin>) -> Vec<Found> {
        let Beside { found, notes } = beside::graphs(recording, origin);
        self.graph_notes.extend(notes);
        found
    }

    pub fn or_note<T>(&mut self, path: &Path, result: Result<T>) -> Option<T> {
        let note = |error| format!("{} is not used: {error:#}.", path.display());
        result.map_err(|error| self.graph_notes.push(note(error))).ok()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.growth.is_some() {
            writeln!(out, "\nWhat grew, from the graphs:\n")?;
            self.write_growth(out)?;
        }
        let Some(Owners { file, head, notes, answer }) = &self.graph else { return Ok(()) };
        writeln!(out, "\nWho owns the heap, from {}:\n", text(file))?;
        why::text::write(out, head, notes, answer)
    }
}

impl Owners {
    fn of(Found { path, file }: Found, question: &Question) -> Result<Self> {
        let analysis = Analysis::new(file)?;
        let GraphFile { head, end, .. } = analysis.graph();
        Ok(Self {
            file: path.display().to_string(),
            head: head.clone(),
            notes: end.notes.clone(),
            answer: analysis.answer(question),
        })
    }
}

/// Whether a graph is of the heap as it was when it ended full, and not of an earlier, emptier one.
pub fn shows_ending(file: &GraphFile, ending: Option<Ending>) -> bool {
    ending.is_some_and(|it| file.end.bytes >= it.used_bytes / 4 * 3)
}

/// Graphs know the owners, which censuses guess. But censuses may cover more time, or be so many
/// more that they show a trend better. `seconds_after` is how long they go on after the last graph.
fn weigh(graphs: &growth::Findings, seconds_after: f64, censuses: &Findings) -> Option<Verdict> {
    let is_outdated = seconds_after > graphs.seconds;
    let spans_all = graphs.seconds >= 0.8 * censuses.seconds && graphs.graphs >= LEAST_GRAPHS;
    let has_lead = !graphs.undecided.is_empty() || graphs.unexplained_grows;
    let are_few = 4 * graphs.graphs <= censuses.snapshots;
    let is_better = match (graphs.verdict, censuses.verdict) {
        _ if censuses.ending.is_some() => {
            graphs.verdict == growth::Verdict::Leak && graphs.nearly_full
        }
        (growth::Verdict::Leak, _) => !is_outdated,
        (growth::Verdict::NoLeak, _) => spans_all && censuses.ran_out_earlier.is_none(),
        (_, Verdict::Leak) => spans_all && !are_few,
        (_, Verdict::NoLeak) => has_lead && !is_outdated && (spans_all || !are_few),
        _ => spans_all,
    };
    is_better.then_some(match graphs.verdict {
        growth::Verdict::Leak => Verdict::Leak,
        growth::Verdict::NoLeak => Verdict::NoLeak,
        _ => Verdict::Inconclusive,
    })
}

#[cfg(test)]
mod tests {
    use hookspot::analysis::leaks::Fullness;

    use super::*;

    /// Six graphs over a minute.
    fn graphs(verdict: growth::Verdict) -> growth::Findings {
        let mut graphs = growth::Findings::default();
        (graphs.verdict, graphs.graphs, graphs.seconds) = (verdict, 6, 60.0);
        graphs.unexplained_grows = verdict == growth::Verdict::Inconclusive;
        graphs
    }

    #[test]
    fn the_better_evidence_decides() {
        use Verdict::*;
        use growth::Verdict as Graphs;
        // The censuses' verdict, number and seconds, and how many of those follow the last graph.
        for (of_graphs, (verdict, snapshots, seconds, after), expected) in [
            (Graphs::Leak, (NoLeak, 10, 60.0, 0.0), Some(Leak)),
            (Graphs::Leak, (NoLeak, 500, 3600.0, 0.0), Some(Leak)),
            (Graphs::Leak, (NoLeak, 500, 3600.0, 3500.0), None),
            (Graphs::NoLeak, (Leak, 10, 60.0, 0.0), Some(NoLeak)),
            (Graphs::NoLeak, (Leak, 500, 3600.0, 0.0), None),
            (Graphs::Inconclusive, (NoLeak, 10, 60.0, 0.0), Some(Inconclusive)),
            (Graphs::Inconclusive, (NoLeak, 500, 3600.0, 0.0), None),
            (Graphs::Inconclusive, (Leak, 10, 60.0, 0.0), Some(Inconclusive)),
            (Graphs::Inconclusive, (Leak, 50, 60.0, 0.0), None),
        ] {
            let censuses = Findings { verdict, snapshots, seconds, ..Findings::default() };
            let decided = weigh(&graphs(of_graphs), after, &censuses);
            assert_eq!(decided, expected, "{of_graphs:?} against {verdict:?} over {seconds} s");
        }
    }

    #[test]
    fn a_full_heap_is_explained_only_by_graphs_that_saw_it_full() {
        let ending = Some(Ending {
            state: Fullness::RanOut,
            snapshot: 9,
            time_ms: 0,
            used_bytes: 99,
            heap_max: 100,
            futile_collections: 2,
        });
        let censuses = Findings { verdict: Verdict::Full, ending, ..Findings::default() };
        assert_eq!(weigh(&graphs(growth::Verdict::NoLeak), 0.0, &censuses), None);
        let mut leak = graphs(growth::Verdict::Leak);
        assert_eq!(weigh(&leak, 0.0, &censuses), None);
        leak.nearly_full = true;
        assert_eq!(weigh(&leak, 0.0, &censuses), Some(Verdict::Leak));
    }
}
