//! CMS. Its full GC is Serial's; its cycle marks the old generation alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::adapter::{Adapter, Concurrent, Parts, Progress, require, weakly};
use super::cycle::{Cycle, Cycles, Marked};
use super::pressure::Pressure;
use super::serial::Serial;
use crate::hotspot::{Bitmap, CmsOld, Marks, NoGc, Space};
use crate::patch::{Action, Call};
use crate::probes::actions::{around, on_exit};
use crate::probes::collections::{Causes, Event};
use crate::probes::heap::census::Counts;
use crate::probes::heap::live_set::{Others, Tenure};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;
use crate::probes::{Context, Error, Hooks};
use crate::table::HookRow;

/// The old generation rounds a small object up to the smallest free chunk, by at most this.
const CHUNK_ROUNDING: u64 = 16;
/// Its figure for the bytes in use wavers by what the GC's threads have set aside.
const NOISE: u64 = 1 << 20;

struct Cms {
    parts: Parts,
    serial: Arc<Serial>,
    cycles: Cycles<Option<Result<Remarked, Stop>>>,
    old: CmsOld,
    from: Space,
    /// The cause of the young GC that a request makes, and of the cycle that follows.
    young_cause: u32,
    cycle_cause: u32,
}

/// The heap as Remark left it.
struct Remarked {
    marks: Marks,
    /// What `marks` reads.
    _bits: Pages<u64>,
    survivors: Counts,
    state: u32,
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    let [state, requested, cause] =
        ["cms-state", "cms-cycle-requested", "cms-cycle-cause"].map(|it| context.symbol(it));
    // SAFETY: this is the adapter for CMS, and the rows name those variables and that function.
    let old = unsafe {
        let used = context.function("cms-old-used")?;
        CmsOld::new(context.vm, parts.heap.address, [state?, requested?, cause?], used)?
    };
    let causes = Causes::new(context)?;
    Ok(Arc::new(Cms {
        serial: Arc::new(Serial::new(context, &parts, CHUNK_ROUNDING)?),
        cycles: Cycles::new(context, &parts)?,
        old,
        from: Space::young(context.vm, parts.heap.address, "from")?,
        young_cause: causes.number(context.text("request-cause")?)?,
        cycle_cause: causes.number(context.text("cms-request-cause")?)?,
        parts,
    }))
}

impl Cms {
    /// Each young GC marks what it promotes, so the survivors are counted and the bitmap is copied
    /// at one moment. Otherwise an object could be counted in both, or in neither.
    ///
    /// # Safety
    /// Remark must have just ended, and the caller must hold the heap's lock, which keeps other
    /// collections out.
    unsafe fn note_marks(&self) -> Result<Remarked, Stop> {
        if self.serial.has_failed_to_promote() {
            return Err(Stop::FailedPromotion);
        }
        let (objects, object) = (&self.parts.model.objects, self.parts.model.klasses.object());
        let mut survivors = Counts::default();
        // SAFETY: a survivor space is whole objects from bottom to top, and no GC can start.
        unsafe { objects.filling(self.from.used(), NoGc::new(self)) }
            .filter(|&oop| !objects.looks_like_padding(oop, object))
            .for_each(|oop| survivors.add_object(objects, oop));

        let span = self.old.span();
        let mut bits = Pages::new(self.old.bitmap.words(&span).end).ok_or(Stop::NoMemory)?;
        self.old.copy_marks(&mut bits);
        let copy = Bitmap { bits: bits.as_ptr() as usize, ..self.old.bitmap };
        // SAFETY: the copy covers the span and is kept with the marks. CMS moves no old object before
        // a full GC, and sweeps only after the walk. Whoever allocated a marked object initialised it
        // before the safepoint of Remark.
        let marks = unsafe { Marks::new(copy, [span].into(), usize::BITS - 1) };
        Ok(Remarked { marks, _bits: bits, survivors, state: self.old.state() })
    }

    /// At the end of Remark, in its pause.
    fn describe_roots(&self, _: &Call) {
        let Parts { roots, timeline, .. } = &self.parts;
        self.cycles.update(|cycle| {
            // SAFETY: that is where the row has this called.
            cycle.gc.order.graph().inspect(|it| unsafe {
                roots.describe(&self.parts.model.objects, timeline.pause(), it.root_places.as_ref())
            });
        });
    }

    /// On entry to the epilogue of Remark, where the CMS thread holds the heap's lock.
    fn after_remark(&self, _: &Call) {
        self.cycles.update(|cycle| {
            (cycle.pause, cycle.heap_used) = (self.parts.timeline.pause(), self.parts.heap.used());
            // SAFETY: that is where the row has this called.
            cycle.state = Some(unsafe { self.note_marks() });
        });
    }

    /// On exit from it, with no lock held. Sweeping follows at once.
    fn before_sweep(&self, _: &Call) {
        self.cycles.finish(|cycle| self.census(cycle));
    }

    fn census(&self, cycle: &mut Cycle<Option<Result<Remarked, Stop>>>) -> Result<Taken, Stop> {
        let remarked = cycle.state.take().ok_or(Stop::Switched)??;
        // CMS keeps no count of what it marks, so only the sweep that is held up is reckoned with.
        cycle.pressure.note_live(0);
        let marked = Marked {
            marks: &remarked.marks,
            others: Others {
                tenure: &|it| match self.old.span().contains(&it.address()) {
                    true => Tenure::Stays,
                    false => Tenure::Moves,
                },
                ..Others::default()
            },
            counted: &remarked.survivors,
            cpu: Duration::ZERO,
            audit: &|_| None,
            // On JDK 8 an allocation failure can finish the cycle in the foreground, with no compaction.
            holds: &|| self.old.state() == remarked.state,
            occupied: &|| self.old.used(),
        };
        // SAFETY: this is the CMS thread, between Remark and the sweep.
        unsafe { self.cycles.walk(cycle, marked) }
    }
}

impl Adapter for Cms {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        match &*row.action {
            "after-last-remark" => {
                Ok(around(weakly(&self, Self::after_remark), weakly(&self, Self::before_sweep)))
            }
            "describe-roots" => Ok(on_exit(weakly(&self, Self::describe_roots))),
            _ => self.serial.clone().action(row),
        }
    }

    fn accept(&self, hooks: &Hooks) -> Result<(), Error> {
        require(hooks, "after-last-remark")
    }

    fn follow(&self, event: Event) {
        let timeline = &self.parts.timeline;
        match event {
            Event::YoungStart(_) => timeline.start_young_gc(),
            Event::YoungEnd => timeline.end_young_gc(self.parts.heap.used()),
            Event::CycleStart(cause) => {
                // No young GC need have come since an earlier cycle's roots, which are stale by now.
                timeline.start_pause();
                let pressure = Pressure::new(Instant::now(), self.old.used(), self.old.max, NOISE);
                self.cycles.start(cause.unwrap_or("No GC"), timeline.pause(), pressure, None);
            }
            Event::CycleEnd => self.cycles.end(),
            Event::FullStart(_) | Event::FullEnd => self.serial.follow(event),
        }
    }

    fn is_in_full_gc(&self) -> bool {
        self.serial.is_in_full_gc()
    }

    fn release(&self) {
        self.serial.release();
    }

    fn concurrent(&self) -> Option<&dyn Concurrent> {
        Some(self)
    }
}

impl Concurrent for Cms {
    fn progress(&self) -> Option<Progress> {
        self.cycles.progress()
    }

    /// The call is for a young GC, which empties eden and wakes the CMS thread.
    fn prepare_request(&self) -> u32 {
        self.old.request_cycle(self.cycle_cause);
        self.young_cause
    }
}
