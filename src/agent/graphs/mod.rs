//! The graphs that are kept beside the recording. All of this runs on the writer thread.

mod files;
mod full_heap;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use self::files::Purpose;
use self::files::{Files, Partial};
use self::full_heap::FullHeap;
use super::Options;
use super::faults::{self, Result, attempt};
use super::room::Watch;
use crate::graph::Occasion;
use crate::probes::heap::{CensusTaker, Chunk, Errors, GraphOrder, Pipe};
use crate::probes::{Context, lock};
use crate::recording::{Census, Entry, Process};

pub struct Graphs {
    context: Context,
    files: Files,
    /// Absent with `graph-at=off`, which is also for errors, or once an order has failed.
    full_heap: Option<FullHeap>,
    transfers: Vec<Transfer>,
    /// The time of the latest census whose graph could not be kept, and the reason.
    failure: Option<(u64, String)>,
    /// The latest reading that has the parts.
    process: Option<Process>,
    /// What has been told, by whether it was a graph or its lack. Each is told once.
    told: Vec<(Purpose, bool)>,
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
            full_heap: options.graph_at.map(FullHeap::new),
            transfers: Vec::new(),
            failure: None,
            process: None,
            told: Vec::new(),
        }
    }

    /// A new order, whose graph is kept once it comes.
    pub fn order(&mut self, purpose: Purpose) -> Result<Arc<GraphOrder>> {
        let pipe = Pipe::waking(self.context.signal.clone());
        let occasion = (purpose == Purpose::Error).then_some(Occasion::OutOfMemory);
        let order = attempt(|| GraphOrder::new(&self.context, false, pipe));
        let order = order.map(|order| Arc::new(order.on(occasion)));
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
            self.full_heap = None;
            faults::report(format_args!("{NO_FULL_HEAP}: {why}"));
        }
    }

    fn order_if_full(&mut self, taker: &dyn CensusTaker) -> Result<()> {
        let Some(mut full_heap) = self.full_heap.take() else { return Ok(()) };
        if full_heap.needs_order() {
            full_heap.set_order(self.order(Purpose::FullHeap { percent: full_heap.percent })?);
        }
        let order = self.full_heap.insert(full_heap).order.as_ref();
        order.map_or(Ok(()), |order| attempt(|| taker.order_if_full(order)))
    }

    /// Has the heap probe, which may be a new one, record errors and take their graphs. If it is too soon
    /// for that, this gives the time to wait.
    pub fn watch(&mut self, errors: &Errors) -> Option<Duration> {
        if let Some(delay) = errors.delay() {
            return Some(delay);
        }
        let prepared = attempt(|| errors.prepare(&self.context));
        if self.full_heap.is_some() && errors.needs_order() {
            match self.order(Purpose::Error) {
                Ok(order) => errors.set_order(order),
                Err(why) => self.tell(Purpose::Error, &why),
            }
        }
        if let Err(why) = prepared.and_then(|()| attempt(|| errors.arm(&self.context))) {
            faults::report(format_args!("an OutOfMemoryError will not be recorded: {why}"));
        }
        None
    }

    /// Writes what has come of each graph, beside `recording`.
    pub fn write(&mut self, recording: &Path) {
        for mut transfer in std::mem::take(&mut self.transfers) {
            let mut is_over = !transfer.order.pipe.is_flowing();
            match transfer.write(&mut self.files, recording) {
                Ok(None) => {}
                Ok(Some(path)) => {
                    is_over = !transfer.order.pipe.is_flowing();
                    self.announce(transfer.purpose, &path, recording);
                }
                Err(why) => {
                    transfer.order.pipe.close();
                    is_over = true;
                    self.tell(transfer.purpose, &why);
                    self.failure = Some((transfer.time_ms, why));
                }
            }
            if is_over && transfer.purpose == Purpose::EachCensus {
                transfer.order.pipe.reopen();
                self.expect(transfer.order, transfer.purpose);
            } else if !is_over {
                self.transfers.push(transfer);
            }
        }
    }

    fn is_news(&mut self, news: (Purpose, bool)) -> bool {
        let is_news = !self.told.contains(&news);
        self.told.extend(is_news.then_some(news));
        is_news
    }

    /// Says once that there is a graph that a user would want to know of.
    fn announce(&mut self, purpose: Purpose, graph: &Path, recording: &Path) {
        match purpose {
            _ if !self.is_news((purpose, true)) => {}
            Purpose::FullHeap { percent } => faults::report(format_args!(
                "the heap is over {percent}% full; `hookspot why {}` says what owns it",
                graph.display()
            )),
            Purpose::Error => faults::report(format_args!(
                "the JVM has run out of memory; `hookspot leaks {}` says why",
                recording.display()
            )),
            _ => {}
        }
    }

    /// Says once that a graph that nobody has asked for is missing.
    pub fn tell(&mut self, purpose: Purpose, why: &str) {
        let lack = match purpose {
            Purpose::FullHeap { .. } => NO_FULL_HEAP,
            Purpose::Error => "the JVM has run out of memory, but there is no graph",
            Purpose::Growth => "the heap has grown, but there is no graph",
            Purpose::EachCensus | Purpose::Snapshot => return,
        };
        if self.is_news((purpose, false)) {
            faults::report(format_args!("{lack}: {why}"));
        }
    }

    /// Takes note of an entry on its way to the recording. A census is told why its graph could not be
    /// kept, which the collector's thread does not know.
    pub fn note_entry(&mut self, entry: &mut Entry) {
        self.full_heap.iter_mut().for_each(|it| it.note(entry));
        match entry {
            Entry::Census(Census { summary, .. }) => {
                if let Some((_, why)) = self.failure.take_if(|it| it.0 == summary.time_ms) {
                    summary.graph_note = Some(why);
                }
            }
            Entry::OutOfMemory(error) => self.files.keep_for_error(error.graph_since_ms),
            _ => {}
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
    /// Gives the graph's path once it is whole.
    fn write(&mut self, files: &mut Files, recording: &Path) -> Result<Option<PathBuf>> {
        while let Some(chunk) = self.order.pipe.receive(Duration::ZERO) {
            let path = self.take(chunk, files, recording).map_err(|cause| {
                format!("cannot write {}: {cause}", files.path(recording, self.purpose).display())
            })?;
            if path.is_some() {
                return Ok(path);
            }
        }
        self.partial.as_ref().and_then(|(_, watch)| watch.verdict()).map_or(Ok(None), Err)
    }

    fn take(
        &mut self,
        chunk: Chunk,
        files: &mut Files,
        recording: &Path,
    ) -> std::io::Result<Option<PathBuf>> {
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
            (Chunk::End, Some((partial, _))) => return files.publish(partial, recording).map(Some),
            _ => {}
        }
        Ok(None)
    }
}
