//! Asks the questions of `leaks`, `hunt`, `why` and `diff`, and draws the picture from their answers.

use anyhow::{Result, bail, ensure};
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::growth::Series;
use hookspot::analysis::inside::Inside;
use hookspot::analysis::owners::Question;
use hookspot::analysis::picture::{self, Picture};
use hookspot::graph::Occasion;
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::{closeup, diff, waste};
use crate::cli::beside::{Beside, Found};
use crate::cli::diff::heaps;
use crate::cli::headroom;
use crate::cli::leaks::Answer;
use crate::cli::leaks::graphs::{Graphs, Owners};
use crate::cli::leaks::incidents::Incidents;
use crate::cli::why::text::title;

/// How many suspects a report describes.
const SUSPECTS: usize = 50;

/// What the picture shows, with the number of its snapshot.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "of", rename_all = "kebab-case")]
pub enum Basis {
    Graph,
    Holders { snapshot: u64 },
    Classes { snapshot: u64 },
}

pub struct Study {
    pub answer: Answer,
    pub picture: Option<(Basis, Picture)>,
    /// Of the last graph, unless only some classes are asked for.
    pub waste: Option<waste::Page>,
    /// The same, for its largest owners.
    pub insides: Vec<Inside>,
    /// Without a recording, from the first graph or the baseline to the last.
    pub diff: Option<diff::Page>,
}

impl Study {
    pub fn new(
        recording: Option<&Recording>,
        snapshots: &[Snapshot],
        Beside { found, notes }: Beside,
        baseline: Option<Found>,
        filter: &Filter,
    ) -> Result<Self> {
        ensure!(
            !snapshots.is_empty() || found.is_empty() || filter.loader.is_none(),
            "--loader chooses among the classes of a recording, and a graph has no loader ids"
        );
        let question = Question { classes: filter.classes.clone(), ..Question::default() };
        let (mut graphs, mut owners, mut picture) = (Graphs::default(), None, None);
        let (mut waste, mut diff, mut insides, mut notes) = (None, None, Vec::new(), notes);
        graphs.is_numbering = filter.is_empty();
        let mut incidents =
            recording.map(|it| Incidents::new(it, snapshots, &found)).unwrap_or_default();
        let is_spike = |it: &Found| it.file.head.occasion == Some(Occasion::Spike);
        let mut steady = found.iter().filter(|it| recording.is_none() && !is_spike(it));
        let first = steady.next().filter(|_| steady.next().is_some());
        let mut study = |latest: &Found, tree: &Tree, series: &Series| {
            incidents.study(latest, tree);
            let mut of_baseline = Series::default();
            let mut compare = |old: &Found| {
                let old_tree = heaps::tree(&old.path, &old.file)?;
                let page = diff::Page::new([(old, &old_tree), (latest, tree)], |it| {
                    filter.admits_class(it)
                })?;
                if baseline.is_some() {
                    of_baseline.add(&old.file, &old_tree);
                }
                anyhow::Ok(page)
            };
            match baseline.as_ref().or(first).map(&mut compare).transpose() {
                Err(why) if baseline.is_none() => notes.push(format!("There is no diff: {why:#}.")),
                page => diff = page?,
            }
            let series = if baseline.is_some() { &of_baseline } else { series };
            let advice = "copy the files to a machine with more, and run `hookspot report` there";
            headroom::require(picture::memory_needed(&latest.file), "the analysis", advice)?;
            let answer = &owners.insert(Owners::new(latest, tree, &question)).answer;
            let owners = &answer.owners;
            picture =
                Some((Basis::Graph, picture::of_graph(&latest.file, tree, owners, title, series)));
            if filter.is_empty() {
                waste = Some(waste::Page::new(&latest.file, tree));
                match closeup::open_largest(&latest.file, tree, answer) {
                    Ok(opened) => insides = opened,
                    Err(why) => notes.push(format!("No owner is opened: {why:#}.")),
                }
            }
            Ok(())
        };
        match found.last() {
            // A spike is left out of a trend, but it may be all that was asked about.
            Some(last) if recording.is_none() && found.iter().all(is_spike) => {
                let tree = graphs.add(&last.file)?;
                study(last, &tree, &graphs.series)?;
            }
            _ => graphs.update(&found, study),
        }
        // A graph that cannot be used only leaves a note, unless it is all that there is.
        if let (None, [], Some((path, why))) = (&picture, snapshots, graphs.failures.last()) {
            bail!("cannot analyse {}: {why}", path.display());
        } else if let (None, Some(recording)) = (&picture, recording) {
            picture = of_censuses(recording, snapshots)?;
        }
        if let Some((_, picture)) = &mut picture {
            picture.choose_classes(|name| filter.admits_class(name));
        }
        let mut answer = Answer { graph: owners, ..Answer::new(recording, snapshots, &graphs)? };
        answer.graph_notes.extend(notes);
        answer.explain(incidents, &found);
        answer.narrow(recording, snapshots, filter, SUSPECTS)?;
        Ok(Self { answer, picture, waste, insides, diff })
    }
}

fn of_censuses(recording: &Recording, snapshots: &[Snapshot]) -> Result<Option<(Basis, Picture)>> {
    let has_holders = snapshots.iter().any(|snapshot| snapshot.has_holders);
    let mut fit = snapshots.iter().filter(|snapshot| snapshot.has_holders == has_holders);
    let Some(last) = fit.next_back() else { return Ok(None) };
    let (census, snapshot) = (recording.census(last)?, last.number);
    let first = fit.next().map(|first| recording.census(first)).transpose()?;
    Ok(Some(match has_holders {
        true => (Basis::Holders { snapshot }, picture::of_holders(&census, first.as_ref())),
        false => (Basis::Classes { snapshot }, picture::of_classes(&census, first.as_ref())),
    }))
}
