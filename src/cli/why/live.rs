//! `hookspot why PID`.

use anyhow::Result;
use hookspot::graph::{GraphFile, Source};

use super::analysis::Analysis;
use crate::cli::client::Watcher;
use crate::cli::graphs;
use crate::cli::live::graph::GraphArgs;
use crate::cli::live::progress::Progress;
use crate::cli::priority::giving_way;

/// The room that a folder must have to be tried. The file's size is watched as it grows.
const LEAST_ROOM: u64 = 16 << 20;
/// A graph is taken again if no root reaches more than this share of it, and more than so many bytes.
const UNREACHED_SHARE: f64 = 0.015;
const UNREACHED_BYTES: f64 = 256e3;
const ATTEMPTS: usize = 3;

/// The graph goes to a file that has no name, so nothing is left of it however the command ends.
pub fn analyse(pid: u32, graph_args: &GraphArgs) -> Result<Analysis> {
    let mut attempts = 0;
    loop {
        let (mut file, folder) = graphs::temporary(LEAST_ROOM)?;
        graph_args.take(pid, &mut file, &folder)?;
        let mut progress = Progress::new();
        progress.progress("finding the owners", None);
        let analysis = giving_way(|| Analysis::new(GraphFile::from_file(file)?))?;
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
