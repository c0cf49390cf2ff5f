//! The page with the answer of `waste`, in its words.

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::waste::{Answer, Flag};
use hookspot::graph::GraphFile;
use serde::Serialize;

use crate::cli::waste::{analyse, text};

/// How many findings it lists.
const FINDINGS: usize = 100;

#[derive(Default, Serialize)]
pub struct Page {
    summary: String,
    warnings: Vec<String>,
    live_bytes: u64,
    wasted_bytes: u64,
    findings: Vec<Row>,
    kinds: Vec<Row>,
    flags: Vec<Flag>,
    about_flags: &'static str,
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    /// Empty in the row of a kind.
    holder: String,
    /// For a finding what it is of, and for a kind its cure.
    text: String,
    bytes: u64,
}

impl Page {
    /// If the analysis fails, the page says why. The tree must be from [`Tree::build_numbered`].
    pub fn new(file: &GraphFile, tree: &Tree) -> Self {
        let failed =
            |why| Self { warnings: vec![format!("No answer: {why:#}.")], ..Self::default() };
        analyse(file, tree, FINDINGS).map_or_else(failed, Self::of)
    }

    fn of(answer: Answer) -> Self {
        let findings = answer.findings.iter().map(|it| Row {
            kind: it.kind.title(),
            holder: it.holder.clone(),
            text: text::what(it),
            bytes: it.wasted_bytes,
        });
        let kinds = answer.kinds.iter().map(|it| Row {
            kind: it.kind.title(),
            holder: String::new(),
            text: it.kind.cure().into(),
            bytes: it.wasted_bytes,
        });
        Self {
            summary: text::total(&answer),
            warnings: Vec::from_iter(text::missing(&answer).map(|note| format!("NOTE: {note}"))),
            live_bytes: answer.live_bytes,
            wasted_bytes: answer.wasted_bytes,
            findings: findings.collect(),
            kinds: kinds.collect(),
            flags: answer.flags,
            about_flags: text::ABOUT_FLAGS,
        }
    }
}
