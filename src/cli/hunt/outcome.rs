//! How a hunt has ended.

use std::path::PathBuf;

use hookspot::analysis::leaks::{Source, Verdict};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::leaks::Answer;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Sure,
    TimeUp,
    Interrupted,
    JvmEnded,
    GraphsFailed,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub answer: Answer,
    pub stopped: Stop,
    /// What went wrong on the way.
    pub warnings: Vec<String>,
    pub recording: Option<PathBuf>,
    pub graph_files: Vec<PathBuf>,
}

impl Outcome {
    /// A hunt has three verdicts, and its `ending` and `graphs` tell the undecided ones apart.
    pub fn json(&self) -> Value {
        let (mut json, findings) = (json!(self), &self.answer.findings);
        if ![Verdict::Leak, Verdict::NoLeak].contains(&findings.verdict) {
            json["verdict"] = json!(Verdict::Inconclusive);
        }
        json["leaks"] = json!((findings.verdict_from == Source::Censuses).then_some(&self.answer));
        json
    }
}
