//! A graph's owners, and how they are printed.

use std::path::Path;

use anyhow::{Context, Result};
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::filter::Pattern;
use hookspot::analysis::owners::{self, Answer, Question};
use hookspot::graph::{GraphFile, Head};
use serde::Serialize;

use super::text;
use crate::cli::{graphs, output};

/// What to ask of a graph, and how to show the answer.
#[derive(clap::Args, Clone)]
pub struct View {
    /// Rank owners by the instances that they keep of classes that match, such as Session or
    /// 'com.example.*'; may be repeated
    #[arg(long = "class", value_name = "PATTERN")]
    classes: Vec<Pattern>,
    /// Only the N largest owners
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Show N levels: the owners, their parts, and so on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32))]
    depth: u8,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A graph with its dominators.
pub struct Analysis {
    file: GraphFile,
    tree: Tree,
}

#[derive(Serialize)]
struct Json<'a> {
    graph: &'a Head,
    notes: &'a [String],
    #[serde(flatten)]
    answer: &'a Answer,
}

impl Analysis {
    /// `names` matters only for a heap dump.
    pub fn of_file(path: &Path, names: bool) -> Result<Self> {
        let file = graphs::open(path, names)?;
        Self::new(file).with_context(|| format!("cannot analyse {}", path.display()))
    }

    /// Stops with advice, before it allocates, if the memory cannot be spared.
    pub fn new(file: GraphFile) -> Result<Self> {
        Ok(Self { tree: graphs::dominators(&file)?, file })
    }

    /// The share of the bytes, from 0 to 1, that no root reaches.
    pub fn unreached_share(&self) -> f64 {
        self.tree.unreached_bytes() as f64 / self.file.end.bytes.max(1) as f64
    }

    pub fn graph(&self) -> &GraphFile {
        &self.file
    }

    pub fn answer(&self, question: &Question) -> Answer {
        owners::owners(&self.file, &self.tree, question)
    }

    pub fn print(&self, view: &View) -> Result<()> {
        let View { classes, top, depth, json } = view.clone();
        let answer = &self.answer(&Question { top, depth: depth.into(), classes });
        let GraphFile { head, end, .. } = &self.file;
        if json {
            return output::print_json(&Json { graph: head, notes: &end.notes, answer });
        }
        output::print(|out| text::write(out, head, &end.notes, answer))
    }
}
