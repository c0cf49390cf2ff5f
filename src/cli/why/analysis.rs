//! A graph's owners, and how they are printed.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use hookspot::analysis::dominators::{self, Tree};
use hookspot::analysis::filter::Pattern;
use hookspot::analysis::inside::{self, Inside};
use hookspot::analysis::owners::{self, Answer, Owner, Question};
use hookspot::graph::{GraphFile, Head, Source};
use serde::Serialize;

use super::inside::{candidates, rank, the_only};
use super::text;
use crate::cli::{graphs, headroom, output};

/// How many owners `--in` looks through, if none of those that `--top` gives is meant.
const MOST_SEARCHED: usize = 200;
/// The levels that it shows unless `--depth` says otherwise.
const OPENED_DEPTH: u8 = 4;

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
    /// Open one owner, by its rank or a part of its title: its classes, its parts, and all that refer to it
    #[arg(long = "in", value_name = "TEXT")]
    opened: Option<String>,
    /// Show N levels: the owners, their parts, and so on [default: 1, or 4 with --in]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32))]
    depth: Option<u8>,
    /// Show every step of each path, and every frame of a thread's stack
    #[arg(long)]
    full_paths: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// What has become of the graph.
pub enum Subject {
    /// The user has named its file.
    File,
    Kept(PathBuf),
    Gone,
}

/// A graph with its dominators.
pub struct Analysis {
    file: GraphFile,
    tree: Tree,
}

#[derive(Serialize)]
struct Json<'a, T> {
    graph: &'a Head,
    /// Where `-o` has kept the graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    notes: &'a [String],
    #[serde(flatten)]
    answer: T,
}

#[derive(Serialize)]
struct Opened<'a> {
    reachable_bytes: u64,
    rank: usize,
    title: String,
    owner: &'a Owner,
    #[serde(flatten)]
    inside: &'a Inside,
}

impl Analysis {
    /// Stops with advice, before it allocates, if the memory cannot be spared.
    pub fn new(file: GraphFile) -> Result<Self> {
        Ok(Self { tree: graphs::dominators(&file)?, file })
    }

    /// As `new`, with what it takes to [`print`](Self::print) that view.
    pub fn for_view(file: GraphFile, view: &View) -> Result<Self> {
        if view.opened.is_none() {
            return Self::new(file);
        }
        let needed = dominators::memory_needed(&file) + 4 * (file.end.objects + file.end.bridges);
        headroom::require(needed, "the analysis", graphs::ELSEWHERE)?;
        Ok(Self { tree: Tree::build_numbered(&file)?, file })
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

    pub fn print(&self, view: &View, subject: &Subject, wants_keys: bool) -> Result<()> {
        let GraphFile { head, end, .. } = &self.file;
        let lack = (wants_keys && !head.keys).then(|| match subject {
            Subject::File => "this graph has no keys; take one with `hookspot dump PID --keys`",
            _ if head.source == Source::FullGc => {
                "this graph has no keys; to read them in a full GC takes --allow-pause"
            }
            _ => "this graph has no keys, since the agent in the JVM is of an earlier release",
        });
        let notes = &Vec::from_iter(end.notes.iter().cloned().chain(lack.map(str::to_owned)));
        let file = match subject {
            Subject::Kept(path) => Some(path.display().to_string()),
            _ => None,
        };
        let depth = view.depth.unwrap_or(if view.opened.is_some() { OPENED_DEPTH } else { 1 });
        let question =
            Question { top: view.top, depth: depth.into(), classes: view.classes.clone() };
        let Some(wanted) = &view.opened else {
            let answer = &self.answer(&question);
            if view.json {
                return output::print_json(&Json { graph: head, file, notes, answer });
            }
            return output::print(|out| {
                text::write(out, head, notes, answer, view.full_paths)?;
                follow_up(out, subject)
            });
        };
        let (answer, at) = self.find(question, wanted)?;
        headroom::require(inside::memory_needed(&self.file), "the analysis", graphs::ELSEWHERE)?;
        let (inside, owner) =
            (&inside::inside(&self.file, &self.tree, &answer, at)?, &answer.owners[at]);
        if view.json {
            let (reachable_bytes, title) = (answer.reachable_bytes, text::title_in_heap(owner));
            let answer = Opened { reachable_bytes, rank: at + 1, title, owner, inside };
            return output::print_json(&Json { graph: head, file, notes, answer });
        }
        output::print(|out| {
            super::inside::write(out, (head, notes), (&answer, at), inside)?;
            if file.is_some() { follow_up(out, subject) } else { Ok(()) }
        })
    }

    /// An answer with the owner that is meant, and its index. That is the one that the question gets without
    /// `--in` if it can be, since a row has all that the smaller rows would take out of it.
    fn find(&self, question: Question, wanted: &str) -> Result<(Answer, usize)> {
        let mut answer = self.answer(&question);
        let mut found = candidates(&answer.owners, wanted);
        let top = rank(wanted).unwrap_or(MOST_SEARCHED);
        if found.is_empty() && answer.owners.len() == question.top && top > question.top {
            answer = self.answer(&Question { top, ..question });
            found = candidates(&answer.owners, wanted);
        }
        the_only(&answer.owners, wanted, &found).map(|at| (answer, at))
    }
}

/// Says how to look closer.
fn follow_up(out: &mut dyn Write, subject: &Subject) -> io::Result<()> {
    match subject {
        Subject::File => writeln!(out, "--in 1 opens the first owner."),
        Subject::Gone => {
            writeln!(
                out,
                "-o FILE keeps the graph, in which `hookspot why FILE --in 1` opens the first owner."
            )
        }
        Subject::Kept(path) => {
            let path = output::text(&path.display().to_string()).into_owned();
            writeln!(
                out,
                "The graph is kept in {path}; `hookspot why {path} --in 1` opens the first owner."
            )
        }
    }
}
