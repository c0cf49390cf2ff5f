//! `hookspot why PID`.

use anyhow::Result;
use hookspot::graph::{GraphFile, Source};

use super::analysis::Analysis;
use crate::cli::client::Watcher;
use crate::cli::live::graph::GraphArgs;
use crate::cli::live::progress::Progress;
use crate::cli::priority::giving_way;

/// A graph is taken again if no root reaches more than this share of it, and more than so many bytes.
const UNREACHED_SHARE: f64 = 0.015;
const UNREACHED_BYTES: f64 = 256e3;
const ATTEMPTS: usize = 3;

pub fn analyse(pid: u32, graph_args: &GraphArgs) -> Result<Analysis> {
    let mut attempts = 0;
    loop {
        let file = graph_args.take_temporary(pid)?;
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
