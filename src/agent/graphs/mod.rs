//! The graphs that are kept beside the recording. All of this runs on the writer thread.

mod files;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::files::Purpose;
use self::files::{Files, Partial};
use super::Options;
use super::faults::{self, Result, attempt};
use super::room::Watch;
use crate::probes::heap::{CensusTaker, Chunk, GraphOrder, IfFull, Pipe};
use crate::probes::{Context, lock};
use crate::recording::{Process, Summary};

pub struct Graphs {
    context: Context,
    files: Files,
    /// The `graph-at` option, until the order for a full heap has been made from it.
    graph_at: Option<u8>,
    if_full: Option<IfFull>,
    transfers: Vec<Transfer>,
    /// The time of the latest census whose graph could not be kept, and the reason.
    failure: Option<(u64, String)>,
    has_told_of_growth: bool,
    /// The latest reading that has the parts.
    process: Option<Process>,
}

/// A graph on its way from the collector's thread to its file.
struct Transfer {
    order: Arc<GraphOrder>,
    purpose: Purpose,
    /// That of the census of the latest attempt.
    time_ms: u64,
    partial: Option<(Partial, Watch)>,
}

impl Graphs {
    pub fn new(context: Context, options: &Options) -> Self {
        Self {
            context,
            files: Files::new(options.max_graph_size),
            graph_at: options.graph_at,
            if_full: None,
            transfers: Vec::new(),
            failure: None,
            has_told_of_growth: false,
            process: None,
        }
    }

    /// A new order, whose graph is kept once it comes.
    pub fn order(&mut self, purpose: Purpose) -> Result<Arc<GraphOrder>> {
        let pipe = Pipe::waking(self.context.signal.clone());
        let order = attempt(|| GraphOrder::new(&self.context, false, pipe)).map(Arc::new);
        self.context.vm.image.release_pages();
        order.inspect(|order| self.expect(order.clone(), purpose))
    }

    /// Keeps the graph of `order`, unless that is closed first.
    pub fn expect(&mut self, order: Arc<GraphOrder>, purpose: Purpose) {
        lock(&order.process).clone_from(&self.process);
        self.transfers.push(Transfer { order, purpose, time_ms: 0, partial: None });
    }

    /// Has the graphs to come carry this reading. Nothing is read anew for them, since a collection would wait.
    pub fn note(&mut self, process: &Process) {
        self.process = Some(process.clone());
        self.transfers.iter().for_each(|it| lock(&it.order.process).clone_from(&self.process));
    }

    /// Whether a collector's thread is sending a graph, and so may be waiting for the writer.
    pub fn is_busy(&self) -> bool {
        self.transfers.iter().any(|it| it.partial.is_some())
    }

    /// Exchanges the orders that last with the heap probe, which may be a new one.
    pub fn follow(&mut self, taker: &dyn CensusTaker) {
        if let Some(order) = taker.standing_graph()
            && !self.transfers.iter().any(|it| Arc::ptr_eq(&it.order, &order))
        {
            self.transfers.retain(|it| it.purpose != Purpose::EachCensus);
            self.expect(order, Purpose::EachCensus);
        }
        if let Err(why) = self.order_if_full(taker) {
            self.if_full = None;
            faults::report(format_args!("{NO_FULL_HEAP}: {why}"));
        }
    }

    fn order_if_full(&mut self, taker: &dyn CensusTaker) -> Result<()> {
        if let Some(percent) = self.graph_at.take() {
            let graph = self.order(Purpose::FullHeap { percent })?;
            self.if_full = Some(IfFull { graph, share: f64::from(percent) / 100.0 });
        }
        self.if_full.as_ref().map_or(Ok(()), |order| attempt(|| taker.order_if_full(order)))
    }

    /// Writes what has come of each graph, beside `recording`.
    pub fn write(&mut self, recording: &Path) {
        for mut transfer in std::mem::take(&mut self.transfers) {
            let mut is_over = !transfer.order.pipe.is_flowing();
            if let Err(why) = transfer.write(&mut self.files, recording) {
                transfer.order.pipe.close();
                is_over = true;
                self.tell(transfer.purpose, &why);
                self.failure = Some((transfer.time_ms, why));
            }
            if is_over && transfer.purpose == Purpose::EachCensus {
                transfer.order.pipe.reopen();
                self.expect(transfer.order, transfer.purpose);
            } else if !is_over {
                self.transfers.push(transfer);
            }
        }
    }

    /// Says once that a graph that nobody has asked for is missing.
    pub fn tell(&mut self, purpose: Purpose, why: &str) {
        match purpose {
            Purpose::FullHeap { .. } => faults::report(format_args!("{NO_FULL_HEAP}: {why}")),
            Purpose::Growth if !std::mem::replace(&mut self.has_told_of_growth, true) => {
                faults::report(format_args!("the heap has grown, but there is no graph: {why}"));
            }
            _ => {}
        }
    }

    /// Notes in a census why its graph could not be kept, which the collector's thread does not know.
    pub fn explain(&mut self, summary: &mut Summary) {
        if let Some((_, why)) = self.failure.take_if(|(time_ms, _)| *time_ms == summary.time_ms) {
            summary.graph_note = Some(why);
        }
    }
}

const NO_FULL_HEAP: &str = "there will be no graph of a full heap";

impl Drop for Graphs {
    /// No collection may wait for a reader that has gone.
    fn drop(&mut self) {
        self.transfers.iter().for_each(|transfer| transfer.order.pipe.close());
    }
}

impl Transfer {
    fn write(&mut self, files: &mut Files, recording: &Path) -> Result<()> {
        while let Some(chunk) = self.order.pipe.receive(Duration::ZERO) {
            self.take(chunk, files, recording).map_err(|cause| {
                format!("cannot write {}: {cause}", files.path(recording, self.purpose).display())
            })?;
        }
        self.partial.as_ref().and_then(|(_, watch)| watch.verdict()).map_or(Ok(()), Err)
    }

    fn take(&mut self, chunk: Chunk, files: &mut Files, recording: &Path) -> std::io::Result<()> {
        match (chunk, self.partial.take()) {
            (Chunk::Start(start), earlier) => {
                drop(earlier);
                self.time_ms = start.time_ms;
                let watch = Watch::start(self.order.clone()).map_err(std::io::Error::other)?;
                self.partial = Some((files.begin(recording, self.purpose, start)?, watch));
            }
            (Chunk::Bytes(bytes), Some(partial)) => {
                files.append(&mut self.partial.insert(partial).0, &bytes)?;
            }
            (Chunk::End, Some((partial, _))) => {
                let path = files.publish(partial, recording)?;
                if let Purpose::FullHeap { percent } = self.purpose {
                    faults::report(format_args!(
                        "the heap is over {percent}% full; `hookspot why {}` says what owns it",
                        path.display()
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
