//! The one graph that is written beside the recording when the heap is nearly full, so that a JVM
//! that dies of a leak leaves the answer behind. All of this runs on the writer thread.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::faults::{self, attempt};
use super::room::Watch;
use crate::disk::Disk;
use crate::draft::{Draft, PRIVATE};
use crate::probes::Context;
use crate::probes::heap::{CensusTaker, Chunk, GraphOrder, IfFull, Pipe};

/// No graph is smaller, so with less room than this for each object it is not begun.
const LEAST_BYTES_AN_OBJECT: u64 = 3;
/// What is left free on the disk, where the JVM may have its logs and is about to need them.
const DISK_RESERVE: u64 = 256 << 20;
/// The most for a graph on tmpfs, where it is memory that the JVM's container may not have.
const MOST_IN_MEMORY: u64 = 32 << 20;

pub struct LastGraph {
    /// What the order is made from, once the heap probe is on.
    context: Option<Context>,
    order: Option<IfFull>,
    percent: u8,
    max_size: u64,
    partial: Option<Partial>,
}

/// A graph that is being written.
struct Partial {
    draft: Draft,
    room: u64,
    watch: Watch,
}

impl LastGraph {
    pub fn new(context: Context, percent: u8, max_size: u64) -> Self {
        Self { context: Some(context), order: None, percent, max_size, partial: None }
    }

    /// Gives the order to the heap probe, which may be a new one.
    pub fn order_from(&mut self, taker: &dyn CensusTaker) {
        if let Some(context) = self.context.take() {
            let graph =
                attempt(|| GraphOrder::new(&context, false, Pipe::waking(context.signal.clone())));
            context.vm.image.release_pages();
            let share = f64::from(self.percent) / 100.0;
            self.order =
                graph.map(|graph| IfFull { graph: Arc::new(graph), share }).map_err(give_up).ok();
        }
        if let Some(Err(why)) =
            self.order.as_ref().map(|order| attempt(|| taker.order_if_full(order)))
        {
            self.order = None;
            give_up(why);
        }
    }

    /// Writes what has come of the graph, beside `recording`.
    pub fn write(&mut self, recording: &Path) {
        let Some(graph) = self.order.as_ref().map(|order| order.graph.clone()) else { return };
        while let Some(chunk) = graph.pipe.receive(Duration::ZERO) {
            let path = recording.with_extension("hkg");
            if let Err(cause) = self.take(chunk, &graph, &path) {
                graph.pipe.close();
                self.partial = None;
                give_up(format!("cannot write {}: {cause}", path.display()));
            }
        }
        if let Some(why) = self.partial.as_ref().and_then(|partial| partial.watch.verdict()) {
            self.partial = None;
            give_up(why);
        }
    }

    fn take(&mut self, chunk: Chunk, graph: &Arc<GraphOrder>, path: &Path) -> io::Result<()> {
        match (chunk, self.partial.take()) {
            (Chunk::Start { objects }, earlier) => {
                drop(earlier);
                let watch = Watch::start(graph.clone()).map_err(io::Error::other)?;
                let least = objects * LEAST_BYTES_AN_OBJECT;
                self.partial = Some(Partial::new(path, least, self.max_size, watch)?);
            }
            (Chunk::Bytes(bytes), Some(mut partial)) => {
                partial.room = partial.room.checked_sub(bytes.len() as u64).ok_or_else(no_room)?;
                self.partial.insert(partial).draft.file.write_all(&bytes)?;
            }
            (Chunk::End, Some(partial)) => {
                partial.draft.publish(path)?;
                faults::report(format_args!(
                    "the heap is over {}% full; `hookspot why {}` says what owns it",
                    self.percent,
                    path.display()
                ));
            }
            _ => {}
        }
        Ok(())
    }
}

fn give_up(why: String) {
    faults::report(format_args!("there will be no graph of a full heap: {why}"));
}

fn no_room() -> io::Error {
    io::Error::other(format!(
        "it would take the graphs in that folder past {}, or fill the disk",
        crate::spelling::option("max-graph-size")
    ))
}

impl Partial {
    /// The cap is for all the graphs in the folder together, so that a JVM that dies over and over
    /// does not fill the disk. What a killed one of an earlier release has left counts too.
    fn new(whole: &Path, least: u64, max_size: u64, watch: Watch) -> io::Result<Self> {
        let folder = whole.parent().unwrap_or(whole);
        let is_graph = |name: &str| name.ends_with(".hkg") || name.ends_with(".hkg.partial");
        let others = fs::read_dir(folder)?
            .flatten()
            .filter(|it| is_graph(&it.file_name().to_string_lossy()));
        let taken: u64 = others.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum();
        let disk = Disk::of(folder)?;
        let most = if disk.in_memory { max_size.min(MOST_IN_MEMORY) } else { max_size };
        let spare = disk.free - DISK_RESERVE.min(disk.size / 4).min(disk.free);
        let room = Some(most.saturating_sub(taken).min(spare))
            .filter(|&room| room >= least)
            .ok_or_else(no_room)?;
        Ok(Self { draft: Draft::new(folder, PRIVATE)?, room, watch })
    }
}
