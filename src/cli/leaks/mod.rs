//! `hookspot leaks`: what keeps growing, and which field holds it.

mod answer;
pub mod death;
pub mod graphs;
pub mod incidents;
pub mod process;
pub mod text;
pub mod wording;

use std::process::ExitCode;

pub use answer::{Answer, Threshold, View, progress};
use anyhow::Result;
use hookspot::analysis::leaks::Verdict;

use self::graphs::Graphs;
use super::output::{self, duration, time};
use super::target::Target;

/// The exit code of `--fail-on-leak`. 1 is any failure, and 2 a mistake in the arguments.
const LEAK_FOUND: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    #[command(flatten)]
    view: View,
    /// Exit with 3 if there is a leak
    #[arg(long)]
    fail_on_leak: bool,
}

pub fn run(Args { target, view, fail_on_leak }: Args) -> Result<ExitCode> {
    let path = target.path()?;
    let recording = Target::File(path.clone()).open()?;
    let mut graphs = Graphs::new(view.threshold.min_growth);
    let answer = Answer::of_files(&path, &recording, &view, &mut graphs)?;
    if answer.findings.graphs == 0
        && answer.findings.process.is_none()
        && !answer.incidents.has_any()
    {
        view.range.snapshots(&recording)?;
    }
    match view.json {
        true => output::print_json(&answer)?,
        false => output::print(|out| {
            text::write(out, &answer, view.full_paths)?;
            let (end, age) = (time(answer.findings.time_ms), duration(answer.age_seconds));
            writeln!(out, "All this is as of {end}, {age} ago.")
        })?,
    }
    Ok(exit_code(fail_on_leak, answer.findings.verdict))
}

pub fn exit_code(fails_on_leak: bool, verdict: Verdict) -> ExitCode {
    if fails_on_leak && verdict == Verdict::Leak { LEAK_FOUND.into() } else { ExitCode::SUCCESS }
}
