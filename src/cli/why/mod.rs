//! `hookspot why`: who owns the heap.

mod analysis;
mod inside;
mod keys;
mod live;
pub mod native;
mod paths;
pub mod process;
pub mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hookspot::graph::Sampled;

pub use self::analysis::Analysis;
use self::analysis::{Subject, View};
use super::graphs::{self, Contents};
use super::live::graph::GraphArgs;
use super::priority::giving_way_unless_crowded;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A running JVM; or a graph or an HPROF heap dump, also packed, in a folder, or '-' for a pipe
    target: Target,
    /// Keep the graph of a running JVM in this file, to follow up with --in
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also read a sample of the keys of maps, and show the heaviest and their patterns
    #[arg(long)]
    keys: bool,
    #[command(flatten)]
    graph_args: GraphArgs,
    #[command(flatten)]
    view: View,
}

pub fn run(args: Args) -> Result<()> {
    let Args { target, output, keys, graph_args, view } = args;
    let sampled = keys.then_some(Sampled::Keys);
    match target {
        Target::Pid(pid) => {
            let graph_args = GraphArgs { tells_process: !view.json, sampled, ..graph_args };
            let analysis = live::analyse(pid, &graph_args, output.as_deref(), &view)?;
            let subject = output.map_or(Subject::Gone, Subject::Kept);
            giving_way_unless_crowded(move || analysis.print(&view, &subject, keys))
        }
        Target::File(path) => {
            ensure!(
                output.is_none(),
                "-o keeps the graph of a running JVM; `hookspot export --format graph` writes that \
                 of a heap dump"
            );
            let contents = Contents { names: graph_args.names, sampled, hashes: false };
            let analysis = Analysis::for_view(graphs::open_with(&path, contents)?, &view);
            let analysis =
                analysis.with_context(|| format!("cannot analyse {}", path.display()))?;
            analysis.print(&view, &Subject::File, keys)
        }
    }
}
