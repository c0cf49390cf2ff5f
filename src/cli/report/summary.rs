//! The verdict, the main figures and the notes, in the words of `leaks`, `hunt` and `why`.

use hookspot::analysis::growth;
use hookspot::analysis::leaks::Verdict;
use hookspot::graph::{Head, Source};
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::cards::Card;
use super::study::{Basis, SUSPECTS, Study};
use crate::cli::advice;
use crate::cli::hunt;
use crate::cli::leaks::graphs::Owners;
use crate::cli::leaks::wording;
use crate::cli::output::{self, count, duration, signed, size};
use crate::cli::why::text::{percent, title};

#[derive(Default, Serialize)]
pub struct Summary<'a> {
    title: String,
    /// What is known of the JVM.
    about: Vec<String>,
    warnings: Vec<String>,
    /// Absent if all that there is to go by is one graph, or nothing.
    verdict: Option<Verdict>,
    /// How full the heap ended, if that matters.
    ending: Option<String>,
    summary: String,
    /// Each is a label, a figure, and what it is of.
    tiles: Vec<(&'static str, String, String)>,
    /// What grew, by the graphs and by the censuses, and the owners in the last graph.
    growth: Vec<Card<'a>>,
    guesses: Vec<Card<'a>>,
    owners: Vec<Card<'a>>,
    /// The name of the list whose first card best explains the verdict.
    lead: &'static str,
    leads: Vec<String>,
    notes: Vec<String>,
    basis: Option<Basis>,
    graph: Option<&'a Head>,
    graph_objects: u64,
    /// The reachable bytes in each graph, and its time.
    graph_series: &'a [growth::Point],
}

impl<'a> Summary<'a> {
    pub fn new(recording: Option<&Recording>, snapshots: &[Snapshot], study: &'a Study) -> Self {
        let Study { findings, graphs, picture } = study;
        let mut summary = Self {
            warnings: recording.map_or(Vec::new(), |it| it.warnings().to_vec()),
            basis: picture.as_ref().map(|it| it.0),
            graph: graphs.graph.as_ref().map(|it| &it.head),
            ..Self::default()
        };
        let collector = summary.introduce(recording, graphs.graph.as_ref());
        let are_too_few = findings.verdict == Verdict::TooFewSnapshots && graphs.growth.is_some();
        let is_by_graphs = snapshots.is_empty() || are_too_few || graphs.decide(findings).is_some();
        if let Some(graph) = &graphs.graph {
            summary.add_owners(graph);
        }
        if let Some(growth) = &graphs.growth {
            summary.add_growth(study, growth, is_by_graphs);
        }
        if is_by_graphs {
            summary.notes.extend(graphs.graph_notes.iter().cloned());
        } else {
            summary.add_censuses(study);
        }
        summary.add_ending(study);
        summary.add_tiles(study, snapshots, is_by_graphs);
        if let Some(Basis::Classes { .. }) = summary.basis {
            summary.notes.push(
                "No snapshot has holders, so nothing here says who keeps the objects. \
                 `hookspot why PID` tells that, and `hookspot hunt PID` what grows."
                    .into(),
            );
        }
        let Self { summary: verdict, leads, notes, .. } = &mut summary;
        let note = advice::fit(&collector, [verdict].into_iter().chain(leads).chain(notes));
        summary.notes.extend(note);
        summary
    }

    /// Gives the collector.
    fn introduce(&mut self, recording: Option<&Recording>, graph: Option<&Owners>) -> String {
        let (title, pid, version, collector) = match (recording.and_then(Recording::origin), graph)
        {
            (Some(it), _) => (&*it.main, Some(it.pid), &*it.jvm_version, &*it.collector),
            (None, Some(Owners { file, head, .. })) => {
                let name = file.rsplit('/').next().unwrap_or_default();
                (name, head.pid, &*head.jvm_version, &*head.collector)
            }
            (None, None) => ("", None, "", ""),
        };
        self.title = if title.is_empty() { "JVM" } else { title }.into();
        self.about.extend(pid.map(|pid| format!("process {pid}")));
        self.about.extend((!version.is_empty()).then(|| format!("JVM {version}")));
        self.about.extend((!collector.is_empty()).then(|| collector.into()));
        collector.into()
    }

    fn add_owners(&mut self, Owners { head, notes, answer, .. }: &'a Owners) {
        self.owners = (0..).zip(&answer.owners).map(|(at, it)| Card::of_owner(at, it)).collect();
        (self.lead, self.graph_objects) = ("owners", answer.live_objects);
        self.warnings.extend(notes.iter().map(|note| format!("NOTE: {note}")));
        let what = if head.source == Source::Hprof { "heap dump" } else { "graph" };
        let largest = answer.owners.first().filter(|_| answer.matched.is_none()).map(|it| {
            let share = percent(it.retained_bytes, answer.live_bytes);
            format!("The largest owner is {}, with {share} of the live heap. ", title(it))
        });
        self.summary = format!(
            "{}One {what} cannot tell what grows; `hookspot hunt PID` can.",
            largest.unwrap_or_default()
        );
        if answer.native_bytes > 0 {
            let owners = answer.native_owners.iter().map(|owner| {
                let mut in_heap = owner.clone();
                in_heap.native_bytes = 0;
                format!(" {} of that is kept by {}.", size(owner.native_bytes), title(&in_heap))
            });
            let (bytes, owners) = (size(answer.native_bytes), owners.collect::<String>());
            self.notes.push(format!("Direct buffers have {bytes} outside the heap.{owners}"));
        }
        if answer.dangling_references > 0 {
            let dangling = count(answer.dangling_references);
            self.notes.push(format!("{dangling} references lead to objects that the graph lacks."));
        }
    }

    fn add_growth(&mut self, study: &'a Study, growth: &'a growth::Findings, decides: bool) {
        let Study { findings, graphs, .. } = study;
        let owners = graphs.graph.as_ref().map_or(&[][..], |it| &it.answer.owners);
        let strong = [&growth.suspects, &growth.undecided, &growth.levelled_off];
        let strong = strong.into_iter().flatten().map(|it| Card::of_graphs(it, false, owners));
        let soft = growth.collectable.iter().map(|it| Card::of_graphs(it, true, owners));
        self.growth = strong.chain(soft).collect();
        self.graph_series = &growth.series;
        self.add_more(graphs.more);
        let rises = !growth.suspects.is_empty() || !growth.undecided.is_empty();
        let last_ms = growth.series.last().map_or(0, |point| point.time_ms);
        let is_recent = findings.time_ms.saturating_sub(last_ms) as f64 <= 1000.0 * growth.seconds;
        if rises && (decides || is_recent || growth.nearly_full) {
            self.lead = "growth";
        }
        if !self.growth.is_empty() {
            let rest = signed(growth.unexplained_bytes, size);
            let goes_on = if growth.unexplained_grows { ", and keeps growing" } else { "" };
            self.notes.push(format!("The rest of the heap changed by {rest}{goes_on}."));
        }
        if !decides {
            return;
        }
        let verdict = match growth.verdict {
            growth::Verdict::Leak => Verdict::Leak,
            growth::Verdict::NoLeak => Verdict::NoLeak,
            _ => Verdict::Inconclusive,
        };
        (self.verdict, self.summary) = (Some(verdict), hunt::text::verdict(growth, graphs.more));
        let notes = hunt::text::notes(growth).into_iter();
        self.notes.extend(notes.filter(|note| !self.warnings.contains(note)));
        self.notes.extend(wording::dissent(findings.verdict, verdict, findings));
    }

    fn add_censuses(&mut self, Study { findings, graphs, .. }: &Study) {
        (self.verdict, self.summary) = (Some(findings.verdict), wording::verdict(findings));
        let is_drawn = matches!(self.basis, Some(Basis::Holders { .. }));
        let suspects = findings.suspects.iter().enumerate().take(SUSPECTS);
        self.guesses =
            suspects.map(|(at, it)| Card::of_censuses(is_drawn.then_some(at), it)).collect();
        self.add_more(findings.suspects.len() - self.guesses.len());
        // The graph of a heap that ended full shows what filled it. Any other may be old.
        let is_explained =
            self.lead == "growth" || graphs.graph.is_some() && findings.ending.is_some();
        if !self.guesses.is_empty() && !is_explained {
            self.lead = "guesses";
        }
        self.leads = wording::leads(findings);
        self.notes.extend(wording::notes(findings, None, graphs));
    }

    fn add_more(&mut self, more: usize) {
        let note = || format!("{more} more suspects grow more slowly; `leaks --top` shows them.");
        self.notes.extend((more > 0).then(note));
    }

    /// It stands first, and not again in the verdict.
    fn add_ending(&mut self, study: &Study) {
        self.ending = study.findings.ending.as_ref().map(wording::ending);
        if let Some(rest) = self.ending.as_ref().and_then(|it| self.summary.strip_prefix(it)) {
            self.summary = rest.trim_start().into();
        }
    }

    /// They are of the same evidence as the verdict.
    fn add_tiles(&mut self, study: &Study, snapshots: &[Snapshot], is_by_graphs: bool) {
        let Study { findings, graphs, .. } = study;
        let graph = graphs.graph.as_ref().filter(|_| is_by_graphs);
        let (bytes, objects, max, of) = match (graph, snapshots.last()) {
            (Some(Owners { head, answer, .. }), _) => {
                let of = if graphs.growth.is_some() { "in the last graph" } else { "" };
                (answer.live_bytes, answer.live_objects, head.heap_max, of.into())
            }
            (None, Some(last)) => {
                self.warnings.extend(output::marks(last));
                let of = format!("in snapshot {}", last.number);
                (last.bytes, last.instances, Some(last.summary.heap_max), of)
            }
            (None, None) => return,
        };
        self.tiles.push(("Live heap", size(bytes), of));
        if let Some(max) = max.filter(|&max| max > 0) {
            // The ending has its own figure for how full the heap is.
            let share = self.ending.is_none().then(|| format!("{} is live", percent(bytes, max)));
            self.tiles.push(("Heap limit", size(max), share.unwrap_or_default()));
        }
        self.tiles.push(("Live objects", count(objects), String::new()));
        let (change, until_full) = match (&graphs.growth, snapshots) {
            (Some(it), _) if is_by_graphs => {
                let of = format!("in {}, by {} graphs", duration(it.seconds), it.graphs);
                ((it.growth_bytes, of), it.seconds_until_full)
            }
            (_, [first, .., last]) => {
                let of = format!("since snapshot {}", first.number);
                ((last.bytes as i64 - first.bytes as i64, of), findings.seconds_until_full)
            }
            _ => return,
        };
        self.tiles.push(("Growth", signed(change.0, size), change.1));
        self.tiles.extend(until_full.map(|it| ("Full in", duration(it), "at this rate".into())));
    }
}
