//! The error and the spikes of a run, each with what its graph shows.

use std::cmp::Reverse;

use hookspot::analysis::deaths::{self, Death, Peaks, SpikeOwner};
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::Link;
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

use super::graphs::Owners;
use crate::cli::beside::Found;
use crate::cli::graphs;

/// How many graphs are tried for the owner of a spike.
const SPIKE_GRAPHS: usize = 3;

#[derive(Default, Serialize)]
pub struct Incidents {
    pub out_of_memory: Option<Death>,
    pub peaks: Option<Peaks>,
    /// The files of their graphs.
    pub error_graph: Option<String>,
    pub spike_graph: Option<String>,
}

impl Incidents {
    pub fn new(recording: &Recording, snapshots: &[Snapshot], found: &[Found]) -> Self {
        let heads = Vec::from_iter(found.iter().map(|graph| &graph.file.head));
        Self {
            out_of_memory: Death::find(recording, snapshots, &heads),
            peaks: Peaks::find(recording, snapshots),
            ..Self::default()
        }
    }

    pub fn has_any(&self) -> bool {
        self.out_of_memory.is_some() || self.peaks.as_ref().is_some_and(|it| !it.spikes.is_empty())
    }

    /// Finds the error's cause, if this is its graph.
    pub fn study(&mut self, Found { path, file }: &Found, tree: &Tree) {
        if let Some(death) =
            self.out_of_memory.as_mut().filter(|it| it.graph_ms == Some(file.head.time_ms))
        {
            death.cause = deaths::cause(&death.error, file, tree);
            self.error_graph = Some(path.display().to_string());
        }
    }

    /// Analyses the graphs that are still needed, and gives a note for each that it cannot. `latest` has
    /// the owners in the last graph.
    pub fn finish(&mut self, found: &[Found], latest: Option<&Owners>) -> Vec<String> {
        let mut notes = Vec::new();
        let mut tree = |Found { path, file }: &Found| {
            let note = |why| notes.push(format!("{} is not used: {why:#}.", path.display()));
            graphs::dominators(file).map_err(note).ok()
        };
        let graph_ms = self.out_of_memory.as_ref().and_then(|it| it.graph_ms);
        if let Some(graph) = found.iter().find(|it| Some(it.file.head.time_ms) == graph_ms)
            && self.error_graph.is_none()
            && let Some(tree) = tree(graph)
        {
            self.study(graph, &tree);
        }
        let Some(peaks) = &mut self.peaks else { return notes };
        let mut shown = Vec::from_iter(found.iter().filter(|it| peaks.is_shown_by(&it.file)));
        shown.sort_by_key(|graph| Reverse(graph.file.end.bytes));
        let latest = latest.filter(|latest| shown.iter().all(|it| it.file.head != latest.head));
        let usual = latest.map_or(&[][..], |it| &it.answer.owners);
        for graph in shown.into_iter().take(SPIKE_GRAPHS) {
            let caught = tree(graph).and_then(|tree| SpikeOwner::find(&graph.file, &tree, usual));
            let has_root = caught.as_ref().is_some_and(|it| it.owner.kind != Link::Unreached);
            if has_root || caught.is_some() && peaks.caught.is_none() {
                (peaks.caught, self.spike_graph) = (caught, Some(graph.path.display().to_string()));
            }
            if has_root {
                break;
            }
        }
        notes
    }
}
