//! `hookspot why PID`.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use hookspot::agent::control::protocol::{Request, Status};
use hookspot::analysis::footprint::Footprint;
use hookspot::graph::{GraphFile, Source};
use hookspot::probes::now_ms;
use hookspot::recording::Recording;

use super::analysis::{Analysis, View};
use crate::cli::client::{Client, Watcher};
use crate::cli::live::graph::{GraphArgs, NoGraph};
use crate::cli::live::progress::Progress;
use crate::cli::priority::giving_way_unless_crowded;
use crate::cli::{beside, output};

/// A graph is taken again if no root reaches more than this share of it, and more than so many bytes.
const UNREACHED_SHARE: f64 = 0.015;
const UNREACHED_BYTES: f64 = 256e3;
const ATTEMPTS: usize = 3;

/// The graph goes to `output`, where it stays even if its analysis fails.
pub fn analyse(
    pid: u32,
    graph_args: &GraphArgs,
    output: Option<&Path>,
    view: &View,
) -> Result<Analysis> {
    // A JVM that has no room for a graph may be gone by the time that this is known.
    let (recording, mut attempts) = (recording_of(pid), 0);
    loop {
        let analyse = |file| {
            let mut progress = Progress::new();
            progress.progress("finding the owners", None);
            giving_way_unless_crowded(|| Analysis::for_view(GraphFile::from_file(file)?, view))
        };
        let analysis = match output {
            Some(path) => graph_args.take_to(pid, path).and_then(analyse),
            None => graph_args.take_for(("why", pid), analyse),
        };
        let analysis = analysis
            .inspect_err(show_process)
            .map_err(|why| with_pointer(why, recording.as_deref()))?;
        let GraphFile { head, end, .. } = analysis.graph();
        let (bytes, is_concurrent) = (end.bytes as f64, head.source == Source::ConcurrentCycle);
        // The program has dropped or moved those objects meanwhile, and may do less of that next time.
        let share = analysis.unreached_share();
        attempts += 1;
        if !is_concurrent
            || attempts == ATTEMPTS
            || share <= UNREACHED_SHARE.max(UNREACHED_BYTES / bytes)
        {
            return Ok(analysis);
        }
    }
}

/// The process's rows need no graph, and may be the answer.
fn show_process(why: &Error) {
    if let Some(NoGraph { process, .. }) = why.downcast_ref() {
        let footprint = Footprint::without_graph(process);
        // The reason for the failure matters more than one to print.
        let _ = output::print(|out| super::process::write(out, &footprint, process.time_ms));
    }
}

/// Where an agent that is at work in the JVM records.
fn recording_of(pid: u32) -> Option<PathBuf> {
    let client = Client::new(pid).ok()?;
    let path = PathBuf::from(client.ask::<Status>(&Request::Status).ok()?.recording?);
    Some(client.process.reach(&path))
}

/// Points to the latest graph that the agent has taken by itself, if there is one.
fn with_pointer(why: Error, recording: Option<&Path>) -> Error {
    let latest = recording
        .and_then(|path| beside::graphs(path, Recording::open(path).ok()?.origin()).found.pop());
    let Some(graph) = latest else { return why };
    let age = output::duration(now_ms().saturating_sub(graph.file.head.time_ms) as f64 / 1000.0);
    anyhow!(
        "{why:#}. The agent took a graph {age} ago, which `hookspot why {}` reads",
        graph.path.display()
    )
}
