//! The census of a concurrent cycle: the survivors that it scans, and a walk of its mark bitmap.
//!
//! The walk runs on the collector's own marking thread, between two of its steps. So the collector
//! neither frees marked objects nor clears the bitmap meanwhile, unless a full GC takes over. The
//! walk is inside the [`Gate`], steps aside for every safepoint, and afterwards checks that it may
//! go on before it reads anything.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use super::catalog::Catalog;
use super::collectors::{Concurrent, Marked, Pause};
use super::gate::Gate;
use super::graph;
use super::marks::Marks;
use super::pace::{Pace, Running};
use super::plan::Allowance;
use super::tally::{Counts, Tally, Totals};
use super::view::View;
use super::visits::Visits;
use super::{ABORTED, Begun, Heap, SWITCHED, Stop, thread_time};
use crate::patch::{Action, Call, Handler};
use crate::probes::{Context, Detail, Error, Hooks, lock};
use crate::recording::{Census, GcKind, Summary};
use crate::table::Collection;

/// The bitmap words between two updates of the progress: 8 MB of heap.
const PIECE_WORDS: usize = 1 << 14;

pub type Progress = (&'static str, Option<u8>);

pub struct Cycles {
    pub visits: &'static Visits,
    pub collector: Arc<dyn Concurrent>,
    gate: Gate,
    young_cause: Mutex<&'static str>,
    last_young: Mutex<YoungGc>,
    /// Never locked while its holder waits for the VM: the walk takes the cycle out.
    open: Mutex<Option<Cycle>>,
    /// What the cycle in progress is at, and the generation of the hooks that saw it start.
    progress: Mutex<Option<(Progress, u64)>>,
    allowance: Mutex<Allowance>,
}

/// A young GC that has ended.
#[derive(Clone, Copy, Default)]
struct YoungGc {
    cause: &'static str,
    pause: u64,
    free: u64,
}

/// A cycle that was seen from its start.
pub struct Cycle {
    pub(super) begun: Begun,
    pub full_gc_edges: u64,
    /// The number of the pause whose moment the census is of.
    pub pause: u64,
    heap_used: u64,
    marked: Option<Result<Marked, Stop>>,
}

impl Cycles {
    pub fn new(
        context: &Context,
        view: &View,
        collector: Arc<dyn Concurrent>,
    ) -> Result<Self, Error> {
        static VISITS: OnceLock<Box<Visits>> = OnceLock::new();
        let in_survivor = || {
            let collector = collector.clone();
            Box::new(move |address| collector.is_survivor(address))
        };
        Ok(Self {
            visits: VISITS.get_or_init(|| Visits::new(view, Some(in_survivor()))),
            collector,
            last_young: Mutex::default(),
            gate: Gate::new(context)?,
            young_cause: Mutex::new(""),
            open: Mutex::new(None),
            progress: Mutex::new(None),
            allowance: Mutex::new(Allowance::new(Instant::now())),
        })
    }

    /// What the cycle in progress is at; `None` if none is known to be running.
    pub(super) fn progress(&self, heap: &Heap) -> Option<Progress> {
        let seen = *lock(&self.progress);
        seen.filter(|&(_, generation)| generation == heap.hooks().generation()).map(|(at, _)| at)
    }

    fn report(&self, step: &'static str, percent: Option<u8>) {
        if let Some((progress, _)) = &mut *lock(&self.progress) {
            *progress = (step, percent);
        }
    }

    pub fn start_young(&self, cause: &'static str) {
        *lock(&self.young_cause) = cause;
    }

    pub(super) fn end_young(&self, heap: &Heap) {
        let (cause, pause) = (*lock(&self.young_cause), heap.pauses.load(SeqCst));
        *lock(&self.last_young) = YoungGc { cause, pause, free: heap.view.free() };
    }

    /// The free space that the last young GC left.
    pub fn free(&self) -> u64 {
        lock(&self.last_young).free
    }

    pub(super) fn start(&self, heap: &Heap, cause: Option<&'static str>) {
        // SAFETY: this cycle has not begun to scan root regions, and the one before has finished.
        drop(unsafe { self.visits.take() });
        if self.collector.counts_at_remark() {
            // No young GC need have come since an earlier cycle's roots, which are stale by now.
            heap.pauses.fetch_add(1, SeqCst);
        }
        // Without a cause, the cycle's first pause is over, and the next may already have begun.
        let first = *lock(&self.last_young);
        let (cause, pause) =
            cause.map_or((first.cause, first.pause), |it| (it, heap.pauses.load(SeqCst)));
        *lock(&self.progress) = Some((("marking", None), heap.hooks().generation()));
        let arm = |hooks: &Hooks| hooks.toggle(Collection::ConcurrentCycle, true);
        let cycle = Cycle {
            full_gc_edges: heap.full_gcs.edges(),
            pause,
            heap_used: heap.view.used(),
            begun: heap.begin(GcKind::Concurrent, cause, arm),
            marked: None,
        };
        *lock(&self.open) = Some(cycle);
    }

    pub(super) fn end(&self, heap: &Heap) {
        heap.hooks().toggle(Collection::ConcurrentCycle, false);
        *lock(&self.progress) = None;
        // A cycle that G1 undid before marking was no collection, and leaves no note.
        let cycle = lock(&self.open).take();
        if let Some(cycle) = cycle.filter(|cycle| cycle.full_gc_edges != heap.full_gcs.edges()) {
            heap.outbox.deliver(&cycle.begun, Err(ABORTED));
        }
    }

    /// Notes what is marked. Marking that overflowed starts again, so the last call counts.
    ///
    /// # Safety
    /// The caller must be the marking thread after Remark, and still hold the heap's lock.
    unsafe fn note_marks(&self, heap: &Heap) {
        if let Some(cycle) = &mut *lock(&self.open)
            && cycle.full_gc_edges == heap.full_gcs.edges()
            && heap.unswitched(&cycle.begun).is_ok()
        {
            if self.collector.counts_at_remark() {
                (cycle.pause, cycle.heap_used) = (heap.pauses.load(SeqCst), heap.view.used());
            }
            // SAFETY: the caller's contract, and no full GC has disturbed the bitmap.
            cycle.marked = Some(unsafe { self.collector.after_remark(&heap.view) });
        }
    }

    /// # Safety
    /// The caller must be the marking thread, with marking complete, and hold no lock.
    unsafe fn walk(&self, heap: &Heap) {
        let Some(mut cycle) = lock(&self.open).take() else { return };
        let intact = heap.hooks().toggle(Collection::ConcurrentCycle, false);
        let marked = cycle.marked.take().filter(|_| intact).unwrap_or(Err(SWITCHED));
        // SAFETY: the caller's contract.
        let pace = Pace::new(unsafe { self.gate.enter() }, heap, self, &cycle);
        let census = pace.may_go_on().and_then(|()| self.census(&pace, marked?));
        drop(pace);
        self.report("finishing", None);
        heap.outbox.deliver(&cycle.begun, census);
    }

    fn census(&self, pace: &Pace, marked: Marked) -> Result<Census, Stop> {
        let (Pace { heap, cycle, .. }, start) = (pace, thread_time());
        let view = &heap.view;
        // SAFETY: root regions were scanned before marking.
        let mut unmarked = unsafe { self.visits.take() }?;
        let visiting = self.visits.cost(unmarked.total().instances);
        unmarked.merge(&marked.others);
        let mut counts = self.count(pace, &marked.marks)?;
        counts.merge(&unmarked);
        let total = counts.total();
        let mut catalog = Catalog::new(view, &counts, || pace.check().map(drop))?;
        drop(counts);

        let detail =
            lock(&self.allowance).decide(cycle.begun.detail, total.instances, Instant::now());
        let roots = heap.roots.take(cycle.pause);
        let mut graph_note = None;
        if detail != Detail::Classes {
            let start = thread_time();
            let scene = Running { pace, marks: &marked.marks, unmarked: &unmarked, roots };
            let outcome = graph::add(&mut catalog, view, &scene, detail);
            if cycle.begun.detail == Detail::Auto {
                lock(&self.allowance).charge(
                    thread_time() - start,
                    total.instances,
                    outcome.is_ok(),
                );
            }
            graph_note = outcome.unwrap_or_else(Some);
        }

        let mut census = catalog.census;
        for filler in census.classes.iter_mut().filter(|class| view.is_filler(&class.name)) {
            (filler.instances, filler.bytes) = (0, 0);
        }
        let limit = cycle.heap_used;
        census.summary = Summary {
            mismatch: (total.bytes > limit || total.bytes == 0).then(|| {
                format!("{} bytes were counted, but the collector has {limit} in use", total.bytes)
            }),
            graph_note: graph_note.map(Into::into),
            ..heap.summary(&cycle.begun, cycle.heap_used, thread_time() - start + visiting)
        };
        Ok(census)
    }

    fn count(&self, pace: &Pace, marks: &Marks) -> Result<Counts, Stop> {
        let (objects, totals, mut tally) =
            (&pace.heap.view.objects, Totals::default(), Tally::new()?);
        self.each_piece(marks, "counting", |piece| {
            marks.count(piece, objects, (&mut tally, &totals), &mut || pace.check().map(drop))
        })?;
        tally.flush(objects, &totals);
        Ok(std::mem::take(&mut lock(&totals)))
    }

    /// Calls `walk` for each piece of `marks`, and reports the progress of `step`.
    pub fn each_piece(
        &self,
        marks: &Marks,
        step: &'static str,
        mut walk: impl FnMut(std::ops::Range<usize>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let pieces = marks.pieces(PIECE_WORDS);
        pieces.iter().enumerate().try_for_each(|(index, piece)| {
            self.report(step, Some((index * 100 / pieces.len()) as u8));
            walk(piece.clone())
        })
    }
}

/// G1: `operation` has run, and its thread still holds the heap's lock.
pub(super) fn after_remark(heap: &Heap, operation: usize) {
    let Some(cycles) = &heap.cycles else { return };
    // SAFETY: the row names the epilogue of G1's pauses, on the marking thread, before it unlocks.
    unsafe {
        if cycles.collector.pause_of(operation) == Some(Pause::Remark) {
            cycles.note_marks(heap);
        }
    }
}

/// G1: `operation` is about to take the heap's lock. Cleanup follows only a complete marking.
pub(super) fn before_cleanup(heap: &Heap, operation: usize) {
    let Some(cycles) = &heap.cycles else { return };
    // SAFETY: the row names the prologue of G1's pauses, on the marking thread, before it locks.
    unsafe {
        if cycles.collector.pause_of(operation) == Some(Pause::Cleanup) {
            cycles.walk(heap);
        }
    }
}

/// CMS: its one Remark completes marking, and sweeping follows at once.
pub(super) fn around_last_remark(heap: Weak<Heap>) -> Action {
    struct Epilogue(Weak<Heap>);
    impl Epilogue {
        fn run(&self, step: unsafe fn(&Cycles, &Heap)) {
            if let Some(heap) = self.0.upgrade()
                && let Some(cycles) = &heap.cycles
            {
                // SAFETY: the row names the epilogue of Remark, on the CMS thread, which holds the
                // heap's lock on entry and no lock on exit.
                unsafe { step(cycles, &heap) }
            }
        }
    }
    impl Handler for Epilogue {
        fn enter(&self, _: &mut Call) {
            self.run(Cycles::note_marks);
        }

        fn exit(&self, _: &mut Call) {
            self.run(Cycles::walk);
        }
    }
    Action::Around(Arc::new(Epilogue(heap)))
}
