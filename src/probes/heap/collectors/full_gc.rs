//! The census of a full GC, for the collectors that have one. All of it runs in the pause.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::adapter::Parts;
use crate::hotspot::{NoGc, SafepointPoll};
use crate::patch::Action;
use crate::probes::heap::census::{Counts, Visits};
use crate::probes::heap::consumers::Account;
use crate::probes::heap::live_set::{LiveSet, Members, Others};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::pacer::InPause;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::Gc;
use crate::probes::{Context, Error, lock};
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
        // SAFETY: this GC has not begun to adjust pointers, and the one before has ended.
        drop(unsafe { self.visits.take() });
        let gc = self.parts.begin_full_gc(cause);
        *lock(&self.open) = gc;
    }

    /// `finish` adds to the counts what the hooks on each object do not see.
    ///
    /// # Safety
    /// The caller must be the VM thread at the end of a full GC, whose pause has not ended.
    pub unsafe fn end(&self, finish: impl FnOnce(&mut Counts, NoGc) -> Result<Usage, Stop>) {
        // SAFETY: the caller's contract.
        self.parts.end_full_gc(&self.open, |gc| unsafe { self.census(gc, finish) });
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
        // SAFETY: the caller's contract. A root is noted once it points at its object's final place.
        unsafe {
            self.parts.in_full_gc(gc, (used, heap.max.saturating_sub(unusable)), |gc, roots| {
                let members = (Members::All(heap), Others::default());
                let pace = (SafepointPoll::never(), &mut InPause(0) as _);
                consumers.run(
                    model,
                    gc,
                    &mut LiveSet::new(&model.objects, members, roots, pace, 0),
                    &account,
                )
            })
        }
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
