//! Follows the graphs of one run, and analyses each once.

use std::path::PathBuf;

use anyhow::Result;
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::growth::{self, Series};
use hookspot::analysis::owners::{self, Answer, Question};
use hookspot::graph::{GraphFile, Head, Occasion};
use serde::Serialize;

use crate::cli::beside::Found;
use crate::cli::headroom;

#[derive(Clone, Default)]
pub struct Graphs {
    pub series: Series,
    /// The times of those that have been tried.
    tried: Vec<u64>,
    /// Those that could not be used, and why.
    pub failures: Vec<(PathBuf, String)>,
    /// Whether the trees are to be from [`Tree::build_numbered`].
    pub is_numbering: bool,
}

/// The largest owners in one graph.
#[derive(Serialize)]
pub struct Owners {
    pub file: String,
    pub head: Head,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

impl Owners {
    pub fn new(Found { path, file }: &Found, tree: &Tree, question: &Question) -> Self {
        let (head, notes) = (file.head.clone(), file.end.notes.clone());
        let answer = owners::owners(file, tree, question);
        Self { file: path.display().to_string(), head, notes, answer }
    }
}

impl Graphs {
    pub fn new(min_growth: Option<u64>) -> Self {
        let mut graphs = Self::default();
        graphs.series.min_growth = min_growth;
        graphs
    }

    /// Adds a graph that is later than all before, if the memory for that can be spared.
    pub fn add(&mut self, file: &GraphFile) -> Result<Tree> {
        self.tried.push(file.head.time_ms);
        let advice = "copy the files to a machine with more, and run `hookspot leaks FILE` there";
        headroom::require(growth::memory_needed(file), "the analysis", advice)?;
        let tree = if self.is_numbering { Tree::build_numbered(file) } else { Tree::build(file) }?;
        self.series.add(file, &tree);
        Ok(tree)
    }

    /// Forgets those whose time is not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(u64) -> bool) {
        self.tried.retain(|&it| wanted(it));
        self.series.retain(wanted);
    }

    /// Makes it as if just the graphs that are `found`, oldest first, had been added. If the last is new,
    /// `latest` gets its tree.
    pub fn update(
        &mut self,
        found: &[Found],
        mut latest: impl FnMut(&Found, &Tree, &Series) -> Result<()>,
    ) {
        let time = |graph: &&Found| graph.file.head.time_ms;
        // A spike says nothing of a trend.
        let mut found = Vec::from_iter(found);
        found.retain(|graph| graph.file.head.occasion != Some(Occasion::Spike));
        growth::thin_out(&mut found, time);
        let times = Vec::from_iter(found.iter().map(time));
        let last_tried = self.tried.last().copied();
        let has_earlier = times.iter().any(|it| Some(*it) < last_tried && !self.tried.contains(it));
        let has_only_lost = times.last().copied() <= last_tried && times.len() < self.tried.len();
        if has_earlier || has_only_lost {
            *self = Self::new(self.series.min_growth);
        }
        self.retain(|it| times.contains(&it));
        found.retain(|graph| !self.tried.contains(&time(graph)));
        for (at, graph) in found.iter().enumerate() {
            let used = self.add(&graph.file).and_then(|tree| match at == found.len() - 1 {
                true => latest(graph, &tree, &self.series),
                false => Ok(()),
            });
            self.failures.extend(used.err().map(|why| (graph.path.clone(), format!("{why:#}"))));
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|(path, why)| format!("{} is not used: {why}.", path.display()))
    }
}
