//! The verdict, the main figures and the notes, in the words of `leaks`, `hunt` and `why`.

use hookspot::analysis::growth::Point;
use hookspot::analysis::inside::Inside;
use hookspot::analysis::leaks::{self, Findings, Verdict};
use hookspot::analysis::owners::Link;
use hookspot::graph::{Head, Source};
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::cards::Card;
use super::diff;
use super::incidents::Incident;
use super::study::{Basis, Study};
use crate::cli::leaks::graphs::Owners;
use crate::cli::leaks::{Answer, process, wording};
use crate::cli::output::{self, count, duration, percent, signed, size};
use crate::cli::why::native::Section;
use crate::cli::why::text::{title, title_in_heap};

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
    /// That the cgroup's limit was reached, and what the whole process has done.
    limit: Option<String>,
    outlook: Option<String>,
    /// The `OutOfMemoryError` and the spikes, if there were any.
    error: Option<Incident<'a>>,
    spikes: Option<Incident<'a>>,
    summary: String,
    /// Each is a label, a figure, and what it is of.
    tiles: Vec<(&'static str, String, String)>,
    /// What grew, and the owners in the last graph.
    growth: Vec<Card<'a>>,
    owners: Vec<Card<'a>>,
    /// The owners on the page of a diff.
    changes: Vec<Card<'a>>,
    /// What keeps memory outside the heap.
    native: Vec<Card<'a>>,
    about_native: Vec<String>,
    /// The name of the list whose first card best explains the verdict.
    lead: &'static str,
    leads: Vec<String>,
    notes: Vec<String>,
    basis: Option<Basis>,
    graph: Option<&'a Head>,
    graph_objects: u64,
    /// The reachable bytes in each graph, and its time.
    graph_series: &'a [Point],
}

impl<'a> Summary<'a> {
    pub fn new(recording: Option<&Recording>, snapshots: &[Snapshot], study: &'a Study) -> Self {
        let Study { answer, picture, diff, insides, .. } = study;
        let Answer { findings, graph, .. } = answer;
        let mut error = Incident::of_error(answer);
        let headline = error.as_mut().map(|it| it.sentences.remove(0));
        let mut summary = Self {
            error,
            spikes: Incident::of_spikes(answer),
            warnings: recording.map_or(Vec::new(), |it| it.warnings().to_vec()),
            ending: headline.or_else(|| findings.ending.as_ref().map(wording::ending)),
            basis: picture.as_ref().map(|it| it.0),
            graph: graph.as_ref().map(|it| &it.head),
            graph_series: findings.growth.as_ref().map_or(&[], |it| &it.series),
            ..Self::default()
        };
        summary.introduce(recording, graph.as_ref());
        if let Some(graph) = graph {
            summary.add_owners(graph, insides, answer.hunt());
        }
        if !snapshots.is_empty() || findings.graphs > 1 || findings.process.is_some() {
            summary.add_verdict(answer);
        }
        if let Some((diff, graph)) = diff.as_ref().zip(graph.as_ref()) {
            summary.add_changes(diff, graph, answer.hunt());
        }
        if answer.is_only_error() || answer.earlier_graph.is_some_and(|it| it.of_other_heap) {
            summary.lead = if summary.growth.is_empty() { "" } else { "growth" };
        }
        let notes = wording::notes(answer).into_iter().filter(|it| !summary.warnings.contains(it));
        summary.notes.extend(Vec::from_iter(notes));
        summary.add_tiles(answer, snapshots);
        if let Some(Basis::Classes { .. }) = summary.basis {
            let note = "There is no graph, so nothing here says who keeps the objects; `hookspot why PID` does.";
            summary.notes.push(note.into());
        }
        summary
    }

    fn introduce(&mut self, recording: Option<&Recording>, graph: Option<&Owners>) {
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
    }

    fn add_owners(
        &mut self,
        Owners { head, notes, answer, .. }: &'a Owners,
        insides: &[Inside],
        hunt: &str,
    ) {
        self.owners = (0..)
            .zip(&answer.owners)
            .map(|(at, it)| Card::of_owner(at, it, insides.get(at)))
            .collect();
        (self.lead, self.graph_objects) = ("owners", answer.live_objects);
        self.warnings.extend(notes.iter().map(|note| format!("NOTE: {note}")));
        let what = if head.source == Source::Hprof { "heap dump" } else { "graph" };
        let largest = answer.owners.iter().find(|it| it.kind != Link::Unreached);
        let largest = largest.filter(|_| answer.matched.is_none()).map(|it| {
            let share = percent(it.retained_bytes, answer.reachable_bytes);
            format!("The largest owner is {}, with {share} of the live heap. ", title(it))
        });
        let cannot_tell = format!("One {what} cannot tell what grows; {hunt} can.");
        self.summary = largest.unwrap_or_default() + &cannot_tell;
        let sections = [Section::new(answer, title_in_heap), Section::of_samples(answer)];
        for Section { heading, rows, freed, .. } in sections.into_iter().flatten() {
            self.about_native.push(format!("{heading}."));
            self.native.extend(rows.into_iter().map(Card::of_native));
            self.warnings.extend(freed);
        }
        // An owner that keeps more outside the heap than all that is in it is the story.
        let native = answer.native_owners.first().map_or(0, |it| it.native_bytes);
        if let Some(first) = self.native.first().filter(|_| native > answer.reachable_bytes) {
            let (title, live) = (&first.headline[1], size(answer.reachable_bytes));
            self.summary = format!(
                "More is kept outside the heap than the {live} that are live in it, the most by {title}. {cannot_tell}"
            );
            self.lead = "native";
        }
        self.notes.extend(answer.native_note.iter().map(|note| format!("NOTE: {note}")));
        if answer.dangling_references > 0 {
            let dangling = count(answer.dangling_references);
            self.notes.push(format!("{dangling} references lead to objects that the graph lacks."));
        }
    }

    /// They lead the report unless there is a verdict.
    fn add_changes(&mut self, diff: &'a diff::Page, graph: &Owners, hunt: &str) {
        let changes = &diff.answer.owners;
        self.changes = changes.iter().map(|it| Card::of_change(it, &graph.answer.owners)).collect();
        if self.verdict.is_none() {
            self.summary = diff.summary.clone();
            self.warnings.retain(|it| !graph.notes.iter().any(|note| it.ends_with(note)));
            self.warnings.extend(diff.warnings.iter().cloned());
            self.notes.push(format!("Two heaps cannot tell what goes on growing; {hunt} can."));
            if changes.first().is_some_and(|it| it.all_bytes_change() > 0) {
                self.lead = "changes";
            }
        }
    }

    fn add_verdict(&mut self, answer: &'a Answer) {
        let Answer { findings, graph, .. } = answer;
        (self.verdict, self.summary) = (Some(findings.verdict), wording::verdict(answer));
        // As in `leaks`, an error says more than such a verdict.
        if answer.is_explained() || self.error.is_some() && findings.verdict == Verdict::Full {
            self.summary.clear();
        }
        let owners = graph.as_ref().map_or(&[][..], |it| &it.answer.owners);
        self.growth = findings.all().map(|it| Card::of_suspect(it, owners)).collect();
        (self.limit, self.outlook) = (process::ending(findings), process::summary(findings));
        self.leads = wording::leads(findings);
        let parts = process::parts(findings).into_iter();
        self.notes.extend(parts.map(|(bytes, what)| format!("{} in {what}.", signed(bytes, size))));
        // The graph of a heap that ended full shows what filled it, where a census has only classes.
        let is_explained = graph.is_some() && findings.ending.is_some() && answer.shows_owners();
        let is_open = findings.verdict != Verdict::NoLeak && !findings.undecided.is_empty();
        if !is_explained && (is_open || !findings.suspects.is_empty()) {
            self.lead = "growth";
        }
        let more = findings.suspects_not_shown;
        if more > 0 && !answer.is_filtered {
            self.notes
                .push(format!("{more} more suspects grow more slowly; `leaks --top` shows them."));
        }
        if !self.growth.is_empty() {
            let rest = signed(findings.unexplained_bytes, size);
            let goes_on = if findings.unexplained_grows { ", and may go on growing" } else { "" };
            self.notes.push(format!("The rest of the heap changed by {rest}{goes_on}."));
        }
    }

    /// They are of the same evidence as the verdict.
    fn add_tiles(&mut self, Answer { findings, graph, .. }: &Answer, snapshots: &[Snapshot]) {
        let Findings { graphs, growth_bytes, seconds_until_full, .. } = *findings;
        let graph = graph.as_ref().filter(|_| findings.verdict_from == leaks::Source::Graphs);
        let (bytes, objects, max, of) = match (graph, snapshots.last()) {
            (Some(Owners { head, answer, .. }), _) => {
                let of = if graphs > 1 { "in the last graph" } else { "" };
                (answer.reachable_bytes, answer.reachable_objects, head.heap_max, of.into())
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
        if findings.series.len() > 1 {
            self.tiles.push(("Growth", signed(growth_bytes, size), wording::seen(findings)));
        }
        self.tiles
            .extend(seconds_until_full.map(|it| ("Full in", duration(it), "at this rate".into())));
    }
}
