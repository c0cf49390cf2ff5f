//! `hookspot why`: who owns the heap.

mod analysis;
mod live;
pub mod native;
pub mod process;
pub mod text;

use anyhow::Result;

pub use self::analysis::Analysis;
use self::analysis::View;
use super::live::graph::GraphArgs;
use super::priority::giving_way;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A running JVM; or a graph or an HPROF heap dump, also packed, in a folder, or '-' for a pipe
    target: Target,
    #[command(flatten)]
    graph_args: GraphArgs,
    #[command(flatten)]
    view: View,
}

pub fn run(args: Args) -> Result<()> {
    let Args { target, graph_args, view } = args;
    match target {
        Target::Pid(pid) => {
            let graph_args = GraphArgs { tells_process: !view.json, ..graph_args };
            let analysis = live::analyse(pid, &graph_args)?;
            giving_way(move || analysis.print(&view))
        }
        Target::File(path) => Analysis::of_file(&path, graph_args.names)?.print(&view),
    }
}
