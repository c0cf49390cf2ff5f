//! The census of a full GC. All of it runs in the pause.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use super::catalog::Catalog;
use super::graph::{self, Scene};
use super::view::View;
use super::visits::Visits;
use super::{Begun, Heap, SWITCHED, Stop, has_memory, thread_time};
use crate::hotspot::Oop;
use crate::probes::{Context, Detail, lock};
use crate::recording::{Census, GcKind, Summary};
use crate::table::Collection;

pub struct FullGcs {
    pub visits: &'static Visits,
    open: Mutex<Option<Begun>>,
    /// Goes up at the start and at the end of each.
    edges: AtomicU64,
    /// False where the heap would also hand over dead objects, whose references lead nowhere.
    can_follow: bool,
}

impl FullGcs {
    pub fn new(context: &Context, view: &View) -> Self {
        static VISITS: OnceLock<Box<Visits>> = OnceLock::new();
        let visits = VISITS.get_or_init(|| Visits::new(view, None));
        Self {
            visits,
            open: Mutex::new(None),
            edges: 0.into(),
            can_follow: context.integer("heap-iterate-yields-dead").unwrap_or(0) == 0,
        }
    }

    /// Two equal readings have no part of a full GC between them, unless both are within one.
    pub fn edges(&self) -> u64 {
        self.edges.load(SeqCst)
    }

    /// Whether a full GC is running, with every hook in place since its start.
    pub(super) fn is_whole(&self, heap: &Heap) -> bool {
        lock(&self.open).as_ref().is_some_and(|begun| heap.unswitched(begun).is_ok())
    }

    pub(super) fn start(&self, heap: &Heap, cause: &'static str) {
        self.edges.fetch_add(1, SeqCst);
        // SAFETY: this GC has not begun to adjust pointers, and the one before has ended.
        drop(unsafe { self.visits.take() });
        heap.collector.start_full_gc();
        let begun = heap.begin(GcKind::Full, cause, |hooks| hooks.toggle(Collection::FullGc, true));
        *lock(&self.open) = Some(begun);
    }

    pub(super) fn end(&self, heap: &Heap) {
        self.edges.fetch_add(1, SeqCst);
        let intact = heap.hooks().toggle(Collection::FullGc, false);
        let roots = heap.roots.take(heap.pauses.load(SeqCst));
        let Some(begun) = lock(&self.open).take() else { return };
        let census = if intact { self.census(heap, &begun, roots) } else { Err(SWITCHED) };
        heap.outbox.deliver(&begun, census);
    }

    fn census(&self, heap: &Heap, begun: &Begun, roots: Vec<usize>) -> Result<Census, Stop> {
        let (view, start) = (&heap.view, thread_time());
        // SAFETY: the GC's workers have finished.
        let mut counts = unsafe { self.visits.take() }?;
        heap.unswitched(begun)?;
        let visiting = self.visits.cost(counts.total().instances);

        // SAFETY: this is the end of a full GC, and its pause.
        let books = unsafe { heap.collector.finish_full_gc(view, &mut counts) }?;
        let counted = counts.total().bytes;
        let adds_up = counted <= books.used && books.used <= counted + books.dead_space;

        let mut catalog = Catalog::new(view, &counts, has_memory)?;
        let graph_note = match begun.detail {
            Detail::Classes | Detail::Auto => None,
            _ if !self.can_follow => {
                Some("on this JDK a full GC gives them only with class unloading on")
            }
            detail => graph::add(&mut catalog, view, &Stopped { view, roots }, detail)
                .unwrap_or_else(Some),
        };

        let cpu = thread_time() - start + visiting + books.cpu;
        let summary = Summary {
            mismatch: (!adds_up).then(|| {
                format!("{counted} bytes were counted, but the collector has {} in use", books.used)
            }),
            graph_note: graph_note.map(Into::into),
            ..heap.summary(begun, books.used, cpu)
        };
        Ok(Census { summary, ..catalog.census })
    }
}

/// The heap at the end of a full GC, where every object is live and in its final place.
struct Stopped<'a> {
    view: &'a View,
    roots: Vec<usize>,
}

impl Scene for Stopped<'_> {
    fn each(&self, visit: &mut dyn FnMut(Oop) -> Result<(), Stop>) -> Result<(), Stop> {
        // SAFETY: a `Stopped` exists only on the VM thread, at the end of a full GC.
        unsafe { self.view.each_object(visit) }
    }

    fn roots(&self) -> &[usize] {
        &self.roots
    }

    fn root(&self, address: usize) -> Option<Oop> {
        // SAFETY: the root was noted after this GC had pointed it at the object's final place.
        Some(unsafe { Oop::new(address) })
    }

    fn is_fixed(&self, _: usize) -> bool {
        true
    }

    fn check(&self) -> Result<u64, Stop> {
        has_memory().map(|()| 0)
    }
}
