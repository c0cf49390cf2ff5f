//! Gives snapshots their references and holders.
//!
//! Those come from the graph of the same collection, which lies beside the recording. Only the
//! recordings of older agents have them stored.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use hookspot::analysis::census;
use hookspot::analysis::dominators::Tree;
use hookspot::graph::GraphFile;
use hookspot::recording::{Census, Class, Recording, Snapshot};

use super::beside::{self, Beside, Found};
use super::priority::giving_way;
use super::target::Target;
use super::{graphs, headroom, output};

/// A recording, and the graphs beside it.
pub struct Run {
    pub recording: Recording,
    pub graphs: Beside,
}

impl Run {
    pub fn open(target: &Target) -> Result<Self> {
        let path = target.path()?;
        let recording = Target::File(path.clone()).open()?;
        Ok(Self { graphs: beside::graphs(&path, recording.origin()), recording })
    }

    /// The snapshot, saying that it has references and holders if it has a graph.
    pub fn head(&self, snapshot: &Snapshot) -> Snapshot {
        head(snapshot, &self.graphs.found)
    }

    /// With a graph, even the classes are the graph's, so that all of the census adds up. A graph
    /// that cannot be analysed only leaves a note.
    pub fn census(&self, snapshot: &Snapshot) -> Result<(Snapshot, Census)> {
        let (mut snapshot, stored) = (snapshot.clone(), self.recording.census(snapshot)?);
        let Some(Found { path, file }) = graph_of(&snapshot, &self.graphs.found) else {
            return Ok((snapshot, stored));
        };
        match of_graph(path, file) {
            Ok(mut census) => {
                take_loader_ids(&mut census, &stored);
                (snapshot.has_references, snapshot.has_holders) = (true, true);
                snapshot.summary.graph_note = census.summary.graph_note.clone();
                Ok((snapshot, census))
            }
            Err(error) => {
                snapshot.summary.graph_note = Some(format!("{error:#}"));
                Ok((snapshot, stored))
            }
        }
    }
}

/// As [`Run::head`].
pub fn head(snapshot: &Snapshot, graphs: &[Found]) -> Snapshot {
    let (mut head, has_graph) = (snapshot.clone(), graph_of(snapshot, graphs).is_some());
    head.has_references |= has_graph;
    head.has_holders |= has_graph;
    head
}

/// What a snapshot has stored comes first.
fn graph_of<'a>(snapshot: &Snapshot, graphs: &'a [Found]) -> Option<&'a Found> {
    let is_its = |graph: &&Found| graph.file.head.time_ms == snapshot.summary.time_ms;
    graphs.iter().rfind(is_its).filter(|_| !snapshot.has_holders)
}

/// The census of a graph, with references and holders.
pub fn of_graph(path: &Path, file: &GraphFile) -> Result<Census> {
    let census = giving_way(|| of_tree(file, &graphs::dominators(file)?));
    census.with_context(|| format!("cannot analyse {}", path.display()))
}

/// The same, for a caller that has the tree.
pub fn of_tree(file: &GraphFile, tree: &Tree) -> Result<Census> {
    headroom::require(census::memory_needed(file), "the analysis", graphs::ELSEWHERE)?;
    Ok(described(census::with_holders(file, tree)?, file, tree))
}

/// The census of a graph, with only its classes.
pub fn classes_of_graph(path: &Path, file: &GraphFile) -> Result<Census> {
    let tree = giving_way(|| graphs::dominators(file));
    let tree = tree.with_context(|| format!("cannot analyse {}", path.display()))?;
    Ok(described(census::classes(file, &tree), file, &tree))
}

/// Says what kind of graph the census is of, and marks it with the graph's notes and margin.
fn described(mut census: Census, file: &GraphFile, tree: &Tree) -> Census {
    let mut notes = file.end.notes.clone();
    if let margin @ 1.. = census::uncertain_bytes(file, tree) {
        notes.push(format!(
            "the program changed the heap while its graph was taken, so the sizes may be off by {} in all",
            output::size(margin)
        ));
    }
    census.summary.graph_note = Some(notes.join("; ")).filter(|note| !note.is_empty());
    census.summary.cause = output::graph_kind(file.head.source).into();
    census
}

/// A graph knows a loader by its address, and a recording by an id. A loader is recognised in the
/// `recorded` census by a class of which no other loader of its kind has as many instances.
fn take_loader_ids(census: &mut Census, recorded: &Census) {
    fn key<'a>(census: &'a Census, class: &'a Class) -> (&'a str, &'a str, u64) {
        (&census.loaders[class.loader as usize].name, &class.name, class.instances)
    }
    let mut ids = HashMap::new();
    for class in &recorded.classes {
        let id = recorded.loaders[class.loader as usize].id;
        ids.entry(key(recorded, class)).and_modify(|shared| *shared = None).or_insert(Some(id));
    }
    let known = |class: &Class| Some((class.loader, (*ids.get(&key(census, class))?)?));
    for (loader, id) in Vec::from_iter(census.classes.iter().filter_map(known)) {
        census.loaders[loader as usize].id = id;
    }
}
