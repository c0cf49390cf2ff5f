//! The writer thread, which alone touches the disk.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::graphs::{Graphs, Purpose};
use super::growth::Growth;
use super::process::Series;
use super::roster::Roster;
use super::{Result, faults};
use crate::probes::heap::GraphOrder;
use crate::probes::{Signal, lock};
use crate::recording::{Entry, Origin, Process, Writer};

const POLL: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(24 * 3600);
/// How many censuses are remembered, for clients that wait for one of them.
const REMEMBERED: usize = 64;

/// Where to record.
pub struct Destination {
    /// The first of these that can be written is used.
    pub paths: Vec<PathBuf>,
    pub origin: Origin,
    pub max_size: u64,
}

/// What other threads may know of the recording.
#[derive(Clone, Default)]
pub struct Progress {
    /// Absent until the file is made.
    pub path: Option<PathBuf>,
    /// Why the last attempt to write failed, if it did.
    pub failure: Option<String>,
    /// The number and `time_ms` of the latest censuses written, oldest first.
    pub censuses: VecDeque<(u64, u64)>,
    /// Whether a thread waits for the file to be made, and will tell of a failure itself.
    awaited: bool,
}

#[derive(Default)]
struct Orders {
    open: Option<Destination>,
    check_file: bool,
    /// The graphs that commands have asked to be kept.
    graphs: Vec<Arc<GraphOrder>>,
    /// After the next round, leave the probes alone: the VM that they read is going.
    last_round: bool,
    exit_code: Option<i32>,
    quit: bool,
}

/// The writer thread's mailbox. Its locks are never held across I/O.
#[derive(Default)]
pub struct Recorder {
    pub signal: Arc<Signal>,
    /// How many commands are taking graphs of their own over time. None is taken on growth meanwhile.
    pub hunts: AtomicUsize,
    orders: Mutex<Orders>,
    progress: Mutex<Progress>,
}

impl Recorder {
    pub fn progress(&self) -> Progress {
        lock(&self.progress).clone()
    }

    /// Has the file made, unless it exists. A disk that takes longer than `patience` gets the
    /// benefit of the doubt.
    pub fn open(&self, destination: Destination, patience: Duration) -> Result<()> {
        if lock(&self.progress).path.is_some() {
            return Ok(());
        }
        *lock(&self.progress) = Progress { awaited: true, ..Progress::default() };
        lock(&self.orders).open = Some(destination);
        self.flush(patience);
        let mut progress = lock(&self.progress);
        progress.awaited = false;
        progress.failure.clone().map_or(Ok(()), Err)
    }

    /// Has all that the probes hold written. False if that takes longer than `patience`.
    pub fn flush(&self, patience: Duration) -> bool {
        self.signal.wake();
        self.signal.await_written(patience)
    }

    /// Has the next round start a new file if this one has been deleted.
    pub fn check_file(&self) {
        lock(&self.orders).check_file = true;
    }

    /// Has the graph of `order` kept beside the recording. Its pipe must wake the writer.
    pub fn keep_graph(&self, order: Arc<GraphOrder>) {
        lock(&self.orders).graphs.push(order);
    }

    /// The last `flush` before the process ends.
    pub fn finish(&self, patience: Duration) {
        lock(&self.orders).last_round = true;
        self.flush(patience);
    }

    /// Has the next round end the recording with the process's exit code, unless it is empty.
    pub fn note_exit(&self, code: i32) {
        lock(&self.orders).exit_code = Some(code);
    }

    /// Has the thread end after one more round.
    pub fn quit(&self) {
        lock(&self.orders).quit = true;
        self.signal.wake();
    }

    /// The body of the thread.
    pub fn run(
        &self,
        roster: &Mutex<Roster>,
        (mut graphs, mut growth, mut series): (Graphs, Option<Growth>, Series),
    ) {
        let (mut writer, mut timeout) = (None, IDLE);
        let (mut finished, mut quit) = (false, false);
        // An early probe may be drained before there is a file. It is off if none can be made.
        let mut entries = Vec::new();
        while !quit {
            let mut is_heap_on = false;
            self.signal.serve(timeout, || {
                let orders = std::mem::take(&mut *lock(&self.orders));
                if let Some(destination) = orders.open.filter(|_| writer.is_none()) {
                    writer = self.create(&destination);
                }
                let (mut failures, mut taker, mut errors) = (Vec::new(), None, None);
                timeout = IDLE;
                if !finished {
                    let mut roster = lock(roster);
                    failures = roster.drain(&mut entries);
                    (taker, errors) = (roster.census_taker(), roster.errors());
                    is_heap_on = taker.is_some();
                    if roster.polls() || faults::panicked_lately() {
                        timeout = POLL;
                    }
                }
                failures.iter().for_each(faults::report);
                orders.graphs.into_iter().for_each(|it| graphs.expect(it, Purpose::Snapshot));
                if let Some(writer) = &mut writer {
                    taker.iter().for_each(|taker| graphs.follow(&**taker));
                    let errors = errors.filter(|_| !orders.last_round);
                    timeout = timeout.min(errors.and_then(|it| graphs.watch(&it)).unwrap_or(IDLE));
                    // A graph goes first, so that whoever finds a census also finds its graph.
                    graphs.write(writer.path());
                    entries.iter_mut().for_each(|entry| graphs.note_entry(entry));
                    self.write(writer, &std::mem::take(&mut entries), orders.check_file);
                    if let Some(code) =
                        orders.exit_code.filter(|_| is_worth_keeping(writer, &series))
                    {
                        self.write(writer, &[Entry::Exit(code)], false);
                    }
                    if let Some((growth, taker)) = growth.as_mut().zip(taker) {
                        let may_ask = !orders.last_round && self.hunts.load(Relaxed) == 0;
                        growth.follow(taker, &mut graphs, may_ask);
                    }
                }
                (finished, quit) = (finished || orders.last_round, orders.quit);
                if !finished && !quit && !graphs.is_busy() {
                    let failures = lock(roster).maintain();
                    failures.iter().for_each(faults::report);
                }
                if let Some(unused) =
                    writer.take_if(|it| (finished || quit) && !is_worth_keeping(it, &series))
                {
                    lock(&self.progress).path = None;
                    // A file that cannot be deleted is still a valid recording.
                    let _ = unused.discard();
                }
            });
            // Whoever has waited for this round does not wait for a reading too.
            if let Some(writer) = writer.as_mut().filter(|_| is_heap_on && !finished && !quit) {
                let (reading, wait) =
                    series.follow(self.hunts.load(Relaxed) > 0, !graphs.is_busy());
                timeout = timeout.min(wait.unwrap_or(IDLE));
                if let Some(process) = reading {
                    if process.parts.is_some() {
                        graphs.note(&process);
                    }
                    self.write(
                        writer,
                        &[Entry::Process(Process { notes: Vec::new(), ..process })],
                        false,
                    );
                }
            }
        }
        self.signal.close();
    }

    fn create(&self, destination: &Destination) -> Option<Writer> {
        let mut failure = None;
        let writer = destination.paths.iter().find_map(|path| {
            let created = Writer::create(path, &destination.origin, destination.max_size);
            let fault = |cause| {
                let (path, option) = (path.display(), crate::spelling::option("file"));
                format!("cannot write {path}: {cause}; choose another place with {option}")
            };
            created.map_err(|cause| failure = failure.take().or(Some(fault(cause)))).ok()
        });
        let path = writer.as_ref().map(real_path);
        let mut progress = lock(&self.progress);
        (progress.failure, progress.path) = (failure.filter(|_| path.is_none()), path);
        let untold = progress.failure.clone().filter(|_| !progress.awaited);
        drop(progress);
        untold.iter().for_each(faults::report);
        writer
    }

    fn write(&self, writer: &mut Writer, entries: &[Entry], check_file: bool) {
        let mut result = if check_file { writer.ensure_file() } else { Ok(()) };
        for entry in entries {
            let appended = writer.append(entry);
            if let (Entry::Census(census), Ok(())) = (entry, &appended) {
                let censuses = &mut lock(&self.progress).censuses;
                censuses.push_back((writer.last_number(), census.summary.time_ms));
                censuses.drain(..censuses.len().saturating_sub(REMEMBERED));
            }
            result = result.and(appended);
        }
        if entries.is_empty() && !check_file {
            return;
        }
        let path = real_path(writer);
        let failure = result.err().map(|cause| format!("cannot write {}: {cause}", path.display()));
        let mut progress = lock(&self.progress);
        let news = failure.clone().filter(|_| progress.failure.is_none());
        // A reading may fit in the file's last block while the disk is still full.
        let is_reading = |it: &Entry| matches!(it, Entry::Process(_) | Entry::Occupancy(_));
        if failure.is_some() || !entries.iter().all(is_reading) {
            progress.failure = failure;
        }
        progress.path = Some(path);
        drop(progress);
        if let Some(news) = news {
            faults::report(format_args!("{news}; data is lost until that is put right"));
        }
    }
}

/// Every run has readings of its memory, so a short run that has nothing else leaves no file.
fn is_worth_keeping(writer: &Writer, series: &Series) -> bool {
    !writer.is_empty() || series.is_long()
}

/// Without symbolic links, which would lead a client in another mount namespace astray.
fn real_path(writer: &Writer) -> PathBuf {
    writer.path().canonicalize().unwrap_or_else(|_| writer.path().into())
}
