//! What a hunt says on a terminal besides the answer of `leaks`.

use std::io::{self, Write};

use hookspot::analysis::leaks::Findings;

use super::outcome::{Outcome, Stop};
use crate::cli::leaks::{self, wording};
use crate::cli::output::{signed, size, text};

pub fn progress(findings: &Findings) -> String {
    let Findings { graphs, live_bytes, growth_bytes, .. } = findings;
    let rising =
        findings.suspects.iter().chain(&findings.undecided).find(|it| !it.owner.holder.is_empty());
    let rising = rising.map(|it| format!(", most in {:.20}", simple_field(&it.owner.holder)));
    let (live, growth) = (size(*live_bytes), signed(*growth_bytes, size));
    format!("graph {graphs}: {live} live, {growth}{};", rising.unwrap_or_default())
}

/// `Shop.sessions` for `com.example.Shop.sessions`.
fn simple_field(holder: &str) -> &str {
    holder.rmatch_indices('.').nth(1).map_or(holder, |(at, _)| &holder[at + 1..])
}

pub fn write(out: &mut dyn Write, outcome: &Outcome, full_paths: bool) -> io::Result<()> {
    match outcome.stopped {
        Stop::JvmEnded => writeln!(out, "The JVM ended during the hunt.")?,
        Stop::GraphsFailed => writeln!(out, "The hunt ended early, because graphs kept failing.")?,
        Stop::Sure | Stop::TimeUp | Stop::Interrupted => {}
    }
    leaks::text::write(out, &outcome.answer, full_paths)?;
    for warning in &outcome.warnings {
        writeln!(out, "NOTE: {}", text(warning))?;
    }
    let Some(recording) = &outcome.recording else { return Ok(()) };
    let recording = recording.display().to_string();
    let (recording, graphs) =
        (text(&recording), wording::number(outcome.graph_files.len(), "graph"));
    writeln!(
        out,
        "\nKept {recording} and {graphs} beside it, for `hookspot leaks`, `report` and `why`."
    )
}
