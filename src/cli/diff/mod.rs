//! `hookspot diff`: what changed between two graphs or heap dumps, or between two snapshots.

mod args;
pub mod heaps;
mod snapshots;
pub mod text;

use std::process::ExitCode;

use anyhow::Result;

pub use self::args::Args;
use super::output::{self, count, size};

/// The exit code of `--fail-over`, as of `--fail-on-leak`.
const OVER_BUDGET: u8 = 3;

pub fn run(args: Args) -> Result<ExitCode> {
    let changes = match &args.new {
        Some(new) => heaps::run(&args, new)?,
        None => snapshots::run(&args)?,
    };
    let Some(budget) = args.fail_over else { return Ok(ExitCode::SUCCESS) };
    let mut code = ExitCode::SUCCESS;
    for (what, change) in changes {
        if let Some(gain) = u64::try_from(change).ok().filter(|&gain| gain > budget) {
            // Rounding must not make the two look the same.
            let exact = |bytes| format!("{} bytes", count(bytes));
            let show = if size(gain) == size(budget) { exact } else { size };
            let (gain, budget) = (show(gain), show(budget));
            output::warn(format_args!("{what} grew by {gain}, and --fail-over allows {budget}"));
            code = OVER_BUDGET.into();
        }
    }
    Ok(code)
}
