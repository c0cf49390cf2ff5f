//! `hookspot leaks`: what keeps growing, and which field holds it.

mod answer;
pub mod graphs;
pub mod wording;

use std::process::ExitCode;

pub use answer::{Answer, Evidence};
use anyhow::Result;
use hookspot::analysis::leaks::Verdict;

use super::target::Target;
use super::{output, select};

/// The exit code of `--fail-on-leak`. 1 is any failure, and 2 a mistake in the arguments.
const LEAK_FOUND: u8 = 3;
/// How many owners a graph gives by default.
pub const OWNERS: usize = 3;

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

/// What to look at, and how to show it.
#[derive(clap::Args, Clone, Default)]
pub struct View {
    /// Only the N fastest suspects [default: 10]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Ignore less growth than this, such as 20k or 5M [default: 100k, or 0.1% of the live heap]
    #[arg(long, value_name = "SIZE", value_parser = hookspot::units::parse_size)]
    pub min_growth: Option<u64>,
    #[command(flatten)]
    pub classes: select::Classes,
    #[command(flatten)]
    pub range: select::Range,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let verdict = print(&args.target, &args.view)?;
    Ok(exit_code(args.fail_on_leak && verdict == Verdict::Leak))
}

pub fn exit_code(fails_on_leak: bool) -> ExitCode {
    if fails_on_leak { LEAK_FOUND.into() } else { ExitCode::SUCCESS }
}

pub fn print(target: &Target, view: &View) -> Result<Verdict> {
    let path = target.path()?;
    let recording = Target::File(path.clone()).open()?;
    let (snapshots, times) =
        (view.range.snapshots(&recording)?, view.range.times(recording.snapshots()));
    let answer = Answer::new(&path, &recording, snapshots, times, view)?;
    match view.json {
        true => output::print_json(&answer)?,
        false => output::print(|out| answer.write(out))?,
    }
    Ok(answer.findings.verdict)
}
