//! What a recording and the graphs beside it say together.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::growth::Suspect;
use hookspot::analysis::leaks::{self, Censuses, Findings, Source, Verdict};
use hookspot::analysis::names::{family, source_name};
use hookspot::analysis::owners::Question;
use hookspot::graph::Occasion;
use hookspot::probes::now_ms;
use hookspot::recording::{Recording, Snapshot, Tag};
use serde::Serialize;

use super::graphs::{Graphs, Owners};
use super::incidents::Incidents;
use crate::cli::beside::{self, Beside, Found};
use crate::cli::{graphs, select};

/// How many owners a graph gives, and how many suspects are shown, by default.
const OWNERS: usize = 3;
const SUSPECTS: usize = 10;

/// What to look at, and how to show it.
#[derive(clap::Args, Clone, Default)]
pub struct View {
    /// Only the N fastest suspects [default: 10]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub threshold: Threshold,
    #[command(flatten)]
    pub classes: select::Classes,
    #[command(flatten)]
    pub range: select::Range,
    /// Show every step of each path
    #[arg(long)]
    pub full_paths: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Threshold {
    /// Ignore less growth than this, such as 20k or 5M [default: 100 kB, or 0.01% of the live heap]
    #[arg(long, value_name = "SIZE", value_parser = hookspot::units::parse_size)]
    pub min_growth: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Answer {
    #[serde(flatten)]
    pub findings: Findings,
    /// The time since the last snapshot or graph.
    pub age_seconds: f64,
    /// The owners in the latest graph.
    pub graph: Option<Owners>,
    /// Set if that graph is older than the `ending`.
    pub earlier_graph: Option<EarlierGraph>,
    #[serde(flatten)]
    pub incidents: Incidents,
    /// Why a graph was not used.
    pub graph_notes: Vec<String>,
    #[serde(skip)]
    pub is_of_hunt: bool,
    /// Whether a filter has chosen among the suspects.
    #[serde(skip)]
    pub is_filtered: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct EarlierGraph {
    /// How much older it is.
    pub seconds: f64,
    /// Whether it has under half of the heap that ended so, or that has emptied since.
    pub of_other_heap: bool,
}

/// Changes whenever the recording gains something that a verdict rests on.
pub fn progress(recording: &Recording) -> [u64; 3] {
    let latest = recording.snapshots().last().map_or(0, |it| it.number);
    let news = recording.written(Tag::Exit).wrapping_add(recording.written(Tag::Process));
    let errors =
        recording.written(Tag::OutOfMemory).wrapping_add(recording.written(Tag::HeapRanOut));
    [latest, news, errors]
}

impl Answer {
    /// What to advise where a hunt would tell more.
    pub fn hunt(&self) -> &'static str {
        if self.is_of_hunt { "a longer hunt" } else { "`hookspot hunt PID`" }
    }

    /// Judges some `snapshots` of a recording, and the graphs of its run. Each command comes here.
    pub fn new(
        recording: Option<&Recording>,
        snapshots: &[Snapshot],
        graphs: &Graphs,
    ) -> Result<Self> {
        let censuses = recording.map(|it| Censuses::read(it, snapshots, graphs.series.min_growth));
        let findings =
            leaks::judge(&censuses.transpose()?.unwrap_or_default(), graphs.series.growth());
        let latest = findings.ending.zip(graphs.series.growth().series.last());
        let earlier = latest.filter(|(ending, graph)| graph.time_ms < ending.time_ms);
        Ok(Self {
            earlier_graph: earlier.map(|(ending, &graph)| EarlierGraph {
                seconds: (ending.time_ms - graph.time_ms) as f64 / 1000.0,
                of_other_heap: !ending.is_shown_by(graph),
            }),
            age_seconds: now_ms().saturating_sub(findings.time_ms) as f64 / 1000.0,
            findings,
            graph_notes: graphs.notes().collect(),
            ..Self::default()
        })
    }

    /// For the recording at `path` and the graphs beside it, of which `graphs` may know some.
    pub fn of_files(
        path: &Path,
        recording: &Recording,
        view: &View,
        graphs: &mut Graphs,
    ) -> Result<Self> {
        let Beside { mut found, notes } = beside::graphs(path, recording.origin());
        let (times, filter) = (view.range.times(recording.snapshots()), view.classes.filter());
        found.retain(|graph| times.contains(&graph.file.head.time_ms));
        let top = view.top.unwrap_or(OWNERS);
        let question = Question { top, classes: filter.classes.clone(), ..Question::default() };
        let snapshots = view.range.of(recording.snapshots());
        let (mut owners, mut incidents) = (None, Incidents::new(recording, snapshots, &found));
        graphs.update(&found, |latest, tree, _| {
            incidents.study(latest, tree);
            owners = Some(Owners::new(latest, tree, &question));
            Ok(())
        });

        let mut answer = Self::new(Some(recording), snapshots, graphs)?;
        answer.graph_notes.extend(notes);
        answer.narrow(Some(recording), snapshots, &filter, view.top.unwrap_or(SUSPECTS))?;
        let has_spikes = incidents.peaks.as_ref().is_some_and(|it| !it.spikes.is_empty());
        let again = found.iter().rfind(|graph| graph.file.head.occasion != Some(Occasion::Spike));
        let again =
            again.filter(|_| answer.shows_owners() || has_spikes || answer.earlier_graph.is_some());
        let again =
            || Some(Owners::new(again?, &graphs::dominators(&again?.file).ok()?, &question));
        answer.graph = owners.or_else(again);
        answer.explain(incidents, &found);
        answer.graph.take_if(|_| answer.findings.verdict == Verdict::NoLeak);
        Ok(answer)
    }

    /// Adds the error and the spikes, once the latest graph's owners are known.
    pub fn explain(&mut self, mut incidents: Incidents, found: &[Found]) {
        self.graph_notes.extend(incidents.finish(found, self.graph.as_ref()));
        let graph_ms = incidents.out_of_memory.as_ref().and_then(|it| it.graph_ms);
        self.earlier_graph
            .take_if(|_| self.graph.iter().any(|it| Some(it.head.time_ms) == graph_ms));
        // The advice goes by one graph, and a spike has needed more than that.
        if incidents.has_any() {
            self.findings.advice.clear();
        }
        self.incidents = incidents;
    }

    /// Whether an error's graph names an owner, of which the censuses know only the classes.
    pub fn is_explained(&self) -> bool {
        let cause = self.incidents.out_of_memory.as_ref().and_then(|it| it.cause.as_ref());
        let Findings { verdict_from, ending, .. } = self.findings;
        cause.is_some() && verdict_from == Source::Censuses && ending.is_some_and(|it| it.recorded)
    }

    /// Whether an error is all that there is to tell of, and what fills the heap is beside the point.
    pub fn is_only_error(&self) -> bool {
        let Findings { verdict, ending, .. } = self.findings;
        let is_filled = ending.is_some_and(|it| it.is_filled && it.state.is_of_heap());
        self.incidents.out_of_memory.is_some() && verdict == Verdict::Full && !is_filled
    }

    /// Whether the largest owners are the best that the graphs have to say.
    pub fn shows_owners(&self) -> bool {
        let Findings { verdict, verdict_from, .. } = self.findings;
        let is_of_growth = matches!(verdict, Verdict::Leak | Verdict::Inconclusive);
        let is_of_growth = is_of_growth && self.findings.lead().is_none_or(|it| !it.is_native());
        (verdict == Verdict::Full || verdict_from == Source::Censuses && is_of_growth)
            && !self.earlier_graph.is_some_and(|it| it.of_other_heap)
            && !self.is_only_error()
    }

    /// An entry passes by the class of its field, or by any class that it holds, unless it is itself excluded.
    pub fn narrow(
        &mut self,
        recording: Option<&Recording>,
        snapshots: &[Snapshot],
        filter: &Filter,
        top: usize,
    ) -> Result<()> {
        let mut of_loader = None;
        if let (Some(recording), Some(last), Some(_)) =
            (recording, snapshots.last(), &filter.loader)
        {
            let counts = recording.counts(last)?;
            let admitted = counts.rows.iter().filter(|row| {
                let (id, loader) = counts.loaders[row.loader as usize];
                filter.admits_loader(recording.text(loader), id)
            });
            let names = admitted.map(|row| source_name(family(recording.text(row.name))));
            of_loader = Some(HashSet::<_>::from_iter(names));
        }
        let passes = |Suspect { owner, holds, .. }: &Suspect| {
            let named =
                || [owner.holder.rsplit_once('.').unwrap_or_default().0, &owner.class].into_iter();
            let is_admitted = |class: &str| {
                filter.admits_class(class) && of_loader.as_ref().is_none_or(|it| it.contains(class))
            };
            !named().any(|class| filter.exclude.iter().any(|pattern| pattern.matches(class)))
                && named().chain(holds.iter().map(String::as_str)).any(is_admitted)
        };
        self.findings.narrow(top, &passes);
        self.is_filtered = !filter.is_empty();
        Ok(())
    }
}
