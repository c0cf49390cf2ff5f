//! The graphs that lie beside a recording, which tell owners exactly.

use std::fs;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hookspot::analysis::growth::{self, Series};
use hookspot::analysis::leaks::{Findings, Verdict};
use hookspot::analysis::owners::{Answer, Question};
use hookspot::graph::{GraphFile, Head};
use hookspot::recording::Origin;
use serde::Serialize;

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
    more: usize,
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

/// A graph of the recording's JVM.
struct Found {
    path: PathBuf,
    file: GraphFile,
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
        found.sort_by_key(|graph| graph.file.head.time_ms);
        if found.len() > 1 && question.classes.is_empty() {
            graphs.compare(&found, findings, question.top, min_growth);
        }
        graphs.consult(found, findings, question);
        graphs
    }

    fn compare(
        &mut self,
        found: &[Found],
        findings: &Findings,
        top: usize,
        min_growth: Option<u64>,
    ) {
        let mut series = Series::default();
        series.min_growth = min_growth;
        for (at, Found { path, file }) in found.iter().enumerate() {
            series.ended_full = findings.ending.is_some() && at == found.len() - 1;
            self.or_note(path, hunt::analyse(&mut series, file));
        }
        self.growth = Some(series.findings().clone()).filter(|it| it.graphs > 1);
        self.more = self.growth.as_mut().map_or(0, |it| hunt::text::cut(it, top));
    }

    /// Whether the graphs give a verdict that the censuses, whose owners are guesses, add nothing to.
    /// They clear a recording only if they span nearly all of it.
    pub fn decide(&self, findings: &Findings) -> bool {
        let growth = self.growth.as_ref().filter(|_| findings.ending.is_none());
        growth.is_some_and(|it| match it.verdict {
            growth::Verdict::Leak => true,
            growth::Verdict::NoLeak => it.seconds >= 0.8 * findings.seconds,
            _ => false,
        })
    }

    /// Their verdict in words, if they [`decide`](Self::decide).
    pub fn verdict(&self, findings: &Findings) -> Option<(Verdict, String)> {
        let growth = self.growth.as_ref().filter(|_| self.decide(findings))?;
        let verdict =
            if growth.verdict == growth::Verdict::Leak { Verdict::Leak } else { Verdict::NoLeak };
        Some((verdict, hunt::text::verdict(growth, self.more)))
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

    fn find(&mut self, recording: &Path, origin: Option<&Origin>) -> Vec<Found> {
        let mut found = Vec::new();
        for path in paths(recording) {
            let Some(file) = self.or_note(&path, GraphFile::open(&path).map_err(Into::into)) else {
                continue;
            };
            let Head { pid, time_ms, .. } = file.head;
            if origin.is_some_and(|origin| pid == Some(origin.pid) && time_ms >= origin.start_ms) {
                found.push(Found { path, file });
            } else {
                let note = format!("{} is not used: it is of another run.", path.display());
                self.graph_notes.push(note);
            }
        }
        found
    }

    fn or_note<T>(&mut self, path: &Path, result: Result<T>) -> Option<T> {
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

/// For `app.hks`, those of `app.hkg`, `app.1.hkg`, `app.2.hkg` and so on that exist.
fn paths(recording: &Path) -> Vec<PathBuf> {
    let only = recording.with_extension("hkg");
    let is_numbered = |path: &PathBuf| {
        let stem = Path::new(path.file_stem().unwrap_or_default());
        let number = stem.extension().and_then(|it| it.to_str()?.parse::<u32>().ok());
        path.extension() == only.extension()
            && number.is_some()
            && stem.file_stem() == only.file_stem()
    };
    let folder = only.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    let mut paths: Vec<_> = names.map(|it| only.with_file_name(it)).filter(is_numbered).collect();
    paths.sort();
    paths.push(only);
    paths.retain(|path| path.is_file());
    paths
}
