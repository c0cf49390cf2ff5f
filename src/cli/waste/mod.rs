//! `hookspot waste`: what the heap could do without.

pub mod text;

use anyhow::{Context, Result};
use hookspot::analysis::dominators::{self, Tree};
use hookspot::analysis::waste::{self, Answer};
use hookspot::graph::{GraphFile, Head, Sampled};
use serde::Serialize;

use super::client::Watcher;
use super::graphs::{self, Contents};
use super::live::graph::GraphArgs;
use super::live::progress::Progress;
use super::priority::giving_way_unless_crowded;
use super::target::Target;
use super::{headroom, output};

#[derive(clap::Args)]
pub struct Args {
    /// A running JVM; or a graph or an HPROF heap dump, also packed, in a folder, or '-' for a pipe
    target: Target,
    #[command(flatten)]
    graph_args: GraphArgs,
    /// Also read a sample of strings, and show the commonest values of the equal ones
    #[arg(long)]
    keys: bool,
    /// Only the N largest findings
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    graph: &'a Head,
    notes: &'a [String],
    #[serde(flatten)]
    answer: &'a Answer,
}

pub fn run(args: Args) -> Result<()> {
    let Args { target, graph_args, keys, top, json } = args;
    let sampled = keys.then_some(Sampled::Strings);
    let work = |file: GraphFile| {
        let mut progress = Progress::new();
        progress.progress("finding the waste", None);
        let analysed = giving_way_unless_crowded(|| {
            let numbers = 4 * (file.end.objects + file.end.bridges);
            let needed = dominators::memory_needed(&file) + numbers;
            headroom::require(needed, "the analysis", graphs::ELSEWHERE)?;
            analyse(&file, &Tree::build_numbered(&file)?, top)
        });
        Ok((analysed.with_context(|| format!("cannot analyse {target}"))?, file))
    };
    let (answer, file) = &match &target {
        &Target::Pid(pid) => GraphArgs { hashes: true, sampled, ..graph_args }
            .take_for(("waste", pid), |file| work(GraphFile::from_file(file)?))?,
        Target::File(path) => work(graphs::open_with(
            path,
            Contents { names: graph_args.names, hashes: true, sampled },
        )?)?,
    };
    let mut notes = Vec::from_iter(file.end.notes.iter().cloned().chain(text::missing(answer)));
    if keys && !file.head.strings {
        notes.push("this graph has no values of strings; --keys reads them from a running JVM or a heap dump".into());
    }
    if json {
        return output::print_json(&Json { graph: &file.head, notes: &notes, answer });
    }
    output::print(|out| text::write(out, &file.head, &notes, answer))
}

/// Stops with advice if the memory cannot be spared. The tree must be from [`Tree::build_numbered`].
pub fn analyse(file: &GraphFile, tree: &Tree, top: usize) -> Result<Answer> {
    headroom::require(waste::memory_needed(file), "the analysis", graphs::ELSEWHERE)?;
    Ok(waste::waste(file, tree, top)?)
}
