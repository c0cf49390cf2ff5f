//! Asks the questions of `leaks`, `hunt` and `why`, and draws the picture from their answers.

use anyhow::{Context, Result, ensure};
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::growth::Series;
use hookspot::analysis::leaks::{self, Charges, Findings};
use hookspot::analysis::owners::{self, Question};
use hookspot::analysis::picture::{self, Picture};
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use crate::cli::beside::Found;
use crate::cli::headroom;
use crate::cli::leaks::graphs::{Graphs, Owners};
use crate::cli::why::text::title;

/// How many suspects a report describes.
pub const SUSPECTS: usize = 50;

/// What the picture shows, with the number of its snapshot.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "of", rename_all = "kebab-case")]
pub enum Basis {
    Graph,
    Holders { snapshot: u64 },
    Classes { snapshot: u64 },
}

pub struct Study {
    /// From the censuses.
    pub findings: Findings,
    pub graphs: Graphs,
    pub picture: Option<(Basis, Picture)>,
}

impl Study {
    pub fn new(
        recording: Option<&Recording>,
        snapshots: &[Snapshot],
        found: Vec<Found>,
        graphs: Graphs,
        filter: &Filter,
    ) -> Result<Self> {
        ensure!(
            !snapshots.is_empty() || found.is_empty() || filter.loader.is_none(),
            "--loader chooses among the classes of a recording, and a graph has no loader ids"
        );
        let findings = recording.map(|it| leaks::find(it, snapshots, filter, None));
        let findings = findings.transpose()?.unwrap_or_default();
        let mut study = Self { findings, graphs, picture: None };
        study.read_graphs(found, filter, snapshots.is_empty())?;
        if let (None, Some(recording)) = (&study.picture, recording) {
            study.picture = of_censuses(recording, snapshots, &study.findings)?;
        }
        if let Some((_, picture)) = &mut study.picture {
            picture.choose_classes(|name| filter.admits_class(name));
        }
        Ok(study)
    }

    /// A graph that cannot be used only leaves a note, unless it `is_all` that there is.
    fn read_graphs(&mut self, mut found: Vec<Found>, filter: &Filter, is_all: bool) -> Result<()> {
        let mut series = Series::default();
        if found.len() > 1 && filter.classes.is_empty() {
            series = self.graphs.compare(&found, &self.findings, SUSPECTS, None);
        }
        // The suspects are as of the last graph that was fit for comparing.
        if let Some(last) = series.findings().series.last() {
            found.retain(|graph| graph.file.head.time_ms <= last.time_ms);
        }
        let question = Question { classes: filter.classes.clone(), ..Question::default() };
        while self.picture.is_none()
            && let Some(latest) = found.pop()
        {
            let read = self.read_graph(&latest, &question, &series);
            if is_all && found.is_empty() {
                return read.with_context(|| format!("cannot analyse {}", latest.path.display()));
            }
            self.graphs.or_note(&latest.path, read);
        }
        Ok(())
    }

    fn read_graph(&mut self, found: &Found, question: &Question, series: &Series) -> Result<()> {
        let Found { path, file } = found;
        let advice = "copy the files to a machine with more, and run `hookspot report` there";
        headroom::require(picture::memory_needed(file), "the analysis", advice)?;
        let tree = Tree::build(file)?;
        let answer = owners::owners(file, &tree, question);
        self.picture =
            Some((Basis::Graph, picture::of_graph(file, &tree, &answer.owners, title, series)));
        let (head, notes) = (file.head.clone(), file.end.notes.clone());
        self.graphs.graph = Some(Owners { file: path.display().to_string(), head, notes, answer });
        Ok(())
    }
}

fn of_censuses(
    recording: &Recording,
    snapshots: &[Snapshot],
    findings: &Findings,
) -> Result<Option<(Basis, Picture)>> {
    if let Some(Charges { first, last, snapshot }) = &findings.charges {
        let picture = picture::of_holders(last, first.as_ref(), &findings.suspects);
        return Ok(Some((Basis::Holders { snapshot: *snapshot }, picture)));
    }
    let has_holders = snapshots.iter().any(|snapshot| snapshot.has_holders);
    let mut fit = snapshots.iter().filter(|snapshot| snapshot.has_holders == has_holders);
    let Some(last) = fit.next_back() else { return Ok(None) };
    let (census, snapshot) = (recording.census(last)?, last.number);
    let first = fit.next().map(|first| recording.census(first)).transpose()?;
    Ok(Some(match has_holders {
        true => (Basis::Holders { snapshot }, picture::of_holders(&census, first.as_ref(), &[])),
        false => (Basis::Classes { snapshot }, picture::of_classes(&census, first.as_ref())),
    }))
}
