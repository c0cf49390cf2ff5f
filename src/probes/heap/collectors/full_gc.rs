//! The census of a full GC, for the collectors that have one. All of it runs in the pause.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::adapter::Parts;
use crate::hotspot::{NoGc, SafepointPoll};
use crate::patch::Action;
use crate::probes::heap::census::{Counts, Visits};
use crate::probes::heap::consumers::Account;
use crate::probes::heap::live_set::{InPause, LiveSet, Members, Others};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Gc;
use crate::probes::{Context, Error, lock};
use crate::recording::GcKind;
use crate::table::HookRow;

/// How often to look whether a full GC that outlasts the probe has ended.
const RELEASE_POLL: Duration = Duration::from_millis(5);

/// The collector's own figures for a full GC.
#[derive(Default)]
pub struct Usage {
    /// The bytes in use.
    pub used: u64,
    /// How many of those, at most, belong to no live object.
    pub dead_space: u64,
    /// The part of the heap that stays empty however full the rest is.
    pub unusable: u64,
    /// What counting has cost on other threads.
    pub cpu: Duration,
}

pub struct FullGcs {
    parts: Parts,
    visits: &'static Visits,
    open: Mutex<Option<Gc>>,
    /// Set where the heap would also hand over dead objects, whose references lead nowhere.
    obstacle: Option<Stop>,
}

impl FullGcs {
    pub fn new(context: &Context, parts: &Parts) -> Result<Self, Error> {
        static VISITS: OnceLock<Box<Visits>> = OnceLock::new();
        let yields_dead = context.optional_integer("heap-iterate-yields-dead")?.unwrap_or(0) != 0;
        Ok(Self {
            parts: parts.clone(),
            visits: VISITS.get_or_init(|| Visits::new(&parts.model, None)),
            open: Mutex::new(None),
            obstacle: yields_dead.then_some(Stop::NeedsClassUnloading),
        })
    }

    pub fn action(&self, row: &HookRow) -> Result<Action, Error> {
        match &*row.action {
            "count-object" => self.visits.action(row),
            _ => Err(Error::unknown_action(row)),
        }
    }

    /// Whether a full GC is running, with every hook in place since its start.
    pub fn is_whole(&self) -> bool {
        lock(&self.open).as_ref().is_some_and(|gc| self.parts.timeline.unswitched(gc).is_ok())
    }

    pub fn start(&self, cause: &'static str) {
        let Parts { timeline, orders, .. } = &self.parts;
        timeline.start_pause();
        timeline.cross_full_gc_edge();
        // SAFETY: this GC has not begun to adjust pointers, and the one before has ended.
        drop(unsafe { self.visits.take() });
        let begin = || timeline.begin(GcKind::Full, cause, orders.get(GcKind::Full));
        let gc = (!timeline.is_detaching.load(SeqCst)).then(begin);
        *lock(&self.open) = gc;
    }

    /// `finish` adds to the counts what the hooks on each object do not see.
    ///
    /// # Safety
    /// The caller must be the VM thread at the end of a full GC, whose pause has not ended.
    pub unsafe fn end(&self, finish: impl FnOnce(&mut Counts, NoGc) -> Result<Usage, Stop>) {
        let Parts { timeline, heap, outbox, .. } = &self.parts;
        let _work = timeline.work();
        timeline.cross_full_gc_edge();
        timeline.end_pause(heap.used(), true);
        let intact = timeline.stop_counting(GcKind::Full);
        if let Some(mut gc) = { lock(&self.open).take() } {
            // SAFETY: the caller's contract.
            let taken = intact.and_then(|()| unsafe { self.census(&mut gc, finish) });
            outbox.deliver(&gc, taken);
        }
        drop(self.parts.roots.take(timeline.pause()));
    }

    /// # Safety
    /// As for [`end`](Self::end).
    unsafe fn census(
        &self,
        gc: &mut Gc,
        finish: impl FnOnce(&mut Counts, NoGc) -> Result<Usage, Stop>,
    ) -> Result<Taken, Stop> {
        let Parts { timeline, heap, model, consumers, .. } = &self.parts;
        // SAFETY: the GC's workers have finished, and the pause outlasts this call.
        let (mut visited, no_gc) = unsafe { (self.visits.take()?, NoGc::new(self)) };
        timeline.unswitched(gc)?;
        let Usage { used, dead_space, unusable, cpu } = finish(&mut visited.counts, no_gc)?;
        let if_full =
            gc.order.if_full.take().filter(|it| it.is_due(used, heap.max.saturating_sub(unusable)));
        let if_full = if_full.filter(|_| gc.order.graph().is_none()).map(|it| it.graph);
        gc.order.graph = if_full.clone().or(gc.order.graph.take());
        if let Some(graph) = gc.order.graph() {
            // SAFETY: the caller's contract.
            unsafe {
                self.parts.roots.describe(
                    &model.objects,
                    timeline.pause(),
                    graph.root_places.as_ref(),
                )
            };
        }
        let roots = &self.parts.roots.take(timeline.pause());
        let counted = visited.counts.total().bytes;
        let audit = |_| {
            (!(counted..=counted + dead_space).contains(&used)).then(|| {
                format!("{counted} bytes were counted, but the collector has {used} in use")
            })
        };
        let account = Account {
            counted: &visited.counts,
            cpu: visited.cpu + cpu,
            heap_used: used,
            heap_max: heap.max,
            obstacle: self.obstacle,
            audit: &audit,
        };
        let pace = (SafepointPoll::never(), &mut InPause as _);
        // SAFETY: the caller's contract. A root is noted once it points at its object's final place.
        let mut live = unsafe {
            LiveSet::new(&model.objects, (Members::All(heap), Others::default()), roots, pace, 0)
        };
        let taken = consumers.run(model, gc, &mut live, &account);
        // Nobody has asked for that graph, so it may lengthen one pause only.
        if_full.inspect(|graph| graph.pipe.retire());
        self.parts.orders.note_census(used, heap.max, timeline.hooks());
        taken
    }

    /// Frees the tables of the GC's threads. If they may be in use, a thread waits for the pause to end.
    pub fn release(&self) {
        let (visits, heap) = (self.visits, self.parts.heap);
        let (phase, first) = (visits.phase(), heap.pause_in_progress());
        let is_over = move || match first.zip(heap.pause_in_progress()) {
            Some((first, now)) => now.wrapping_sub(first) >= 2,
            None => true,
        };
        // SAFETY: the hooks are out, so only the GC that is in progress can still be in them. The
        // next one that they are put in for begins with `start`.
        let release = move || unsafe { visits.release(phase, is_over) };
        if !release() {
            let thread = std::thread::Builder::new().name("hookspot-release".into());
            // Without a thread, the tables stay until the next census.
            let _ = thread.stack_size(128 << 10).spawn(move || {
                while !release() {
                    std::thread::sleep(RELEASE_POLL);
                }
            });
        }
    }
}
