//! `hookspot why`: who owns the heap.

mod analysis;
mod live;
pub mod text;

use anyhow::Result;

pub use self::analysis::Analysis;
use self::analysis::View;
use super::courtesy::giving_way;
use super::live::graph::Taking;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A running JVM; or a graph, or an HPROF heap dump, plain or gzipped
    target: Target,
    #[command(flatten)]
    taking: Taking,
    #[command(flatten)]
    view: View,
}

pub fn run(args: Args) -> Result<()> {
    let Args { target, taking, view } = args;
    match target {
        Target::Pid(pid) => {
            let analysis = live::analyse(pid, &taking)?;
            giving_way(move || analysis.print(&view))
        }
        Target::File(path) => Analysis::of_file(&path, taking.names)?.print(&view),
    }
}
