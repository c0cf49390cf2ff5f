//! Shenandoah. What was alive when a cycle began is marked. The program moves those objects from the end
//! of marking until the end of evacuation, so they are read after that, each in its new place.

mod full;
mod trigger;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use self::full::FullGc;
use self::trigger::Trigger;
use super::adapter::{Adapter, Concurrent, Parts, Progress, require, require_rows, weakly};
use super::cycle::{Cycle, Cycles, Marked};
use super::pressure::Pressure;
use super::root_window::RootWindow;
use crate::hotspot::{ShenandoahRegions, Switch, read};
use crate::patch::{Action, Call};
use crate::probes::actions::{around, on_entry, on_exit};
use crate::probes::collections::Event;
use crate::probes::heap::census::Counts;
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::live_set::Others;
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::{Stop, has_memory};
use crate::probes::{Context, Error, Hooks, lock};
use crate::table::HookRow;

/// How long a cycle that has evacuated needs until it has freed memory, as a share of its time so far.
const UPDATING: f64 = 0.7;
const LIVE_WORDS: &str = "shenandoah-live-words-after-top";

struct Shenandoah {
    parts: Parts,
    regions: ShenandoahRegions,
    cycles: Cycles<Marking>,
    full_gc: FullGc,
    roots: Arc<RootWindow>,
    trigger: Trigger,
    /// Up to JDK 25, threads may allocate only as fast as the collector gets on with its cycle.
    pacing: Option<Switch>,
    /// With generations, the vtable pointer of the one that stands for the whole heap.
    global_generation: Option<usize>,
    /// Whether the collection in progress is of the whole heap, and its cause.
    is_global: AtomicBool,
    cause: Mutex<Option<&'static str>>,
    /// Set when a thread has found no memory, which makes the cycle end in a pause.
    is_cancelled: AtomicBool,
}

#[derive(Default)]
struct Marking {
    /// A cycle that is cancelled just before its Final Mark pause may go on with unfinished marks.
    is_complete: bool,
    used_before_cleanup: u64,
}

/// Fails on a JVM that the tables have no rows for.
pub fn check(context: &Context) -> Result<(), Error> {
    require_rows(context, LIVE_WORDS)
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    let (vm, heap) = (context.vm, parts.heap.address);
    let refuse = |why: String| Err(Error::Refused(format!("Shenandoah is not supported {why}")));
    let live_words = context.integer(LIVE_WORDS)? as u8 as usize;
    let global_generation = match vm.text_flag("ShenandoahGCMode").unwrap_or_default() {
        b"satb" => None,
        // An object's vtable pointer skips the offset to top and the type information.
        b"generational" => Some(context.symbol("shenandoah-global-vtable")? + 16),
        other => {
            let mode = String::from_utf8_lossy(other);
            return refuse(format!("in its {mode} mode; a census needs -XX:ShenandoahGCMode=satb"));
        }
    };
    if vm.flag_address("ShenandoahSuspendibleWorkers").is_some()
        && !vm.flag("ShenandoahSuspendibleWorkers")?
    {
        return refuse(
            "without -XX:+ShenandoahSuspendibleWorkers, which later updates of JDK 17 set".into(),
        );
    }
    Ok(Arc::new(Shenandoah {
        regions: ShenandoahRegions::new(vm, heap, &parts.model.objects, live_words)?,
        cycles: Cycles::new(context, &parts)?,
        full_gc: FullGc::new(&parts),
        roots: RootWindow::new(&parts),
        trigger: Trigger::new(context, global_generation.is_some())?,
        pacing: vm.switch("ShenandoahPacing"),
        global_generation,
        is_global: AtomicBool::new(global_generation.is_none()),
        cause: Mutex::default(),
        is_cancelled: AtomicBool::new(false),
        parts,
    }))
}

impl Shenandoah {
    fn note_generation(&self, generation: usize) {
        // SAFETY: the row has this called with a generation, which has a vtable.
        let is_global =
            self.global_generation.is_none_or(|it| it == unsafe { read::<usize>(generation) });
        self.is_global.store(is_global, SeqCst);
    }

    fn start_marking(&self, _: &Call) {
        let Parts { timeline, heap, .. } = &self.parts;
        timeline.start_pause();
        let Some(cause) = lock(&self.cause).filter(|_| self.is_global.load(SeqCst)) else { return };
        self.trigger.withdraw();
        self.is_cancelled.store(false, SeqCst);
        let noise = 4 << self.regions.shift;
        let pressure = Pressure::new(Instant::now(), heap.used(), heap.max, noise);
        if self.cycles.start(cause, timeline.pause(), pressure, Marking::default()) {
            // SAFETY: the row has this called in the pause that starts marking.
            unsafe { self.cycles.note_root_addresses() };
            self.roots.open(timeline.pause());
        }
    }

    fn end_marking(&self, _: &Call) {
        self.roots.close();
        self.cycles.update(|cycle| cycle.state.is_complete = true);
    }

    fn before_cleanup(&self, _: &Call) {
        self.cycles.update(|cycle| cycle.state.used_before_cleanup = self.parts.heap.used());
    }

    fn after_cleanup(&self, _: &Call) {
        self.cycles.update(|cycle| {
            let freed = cycle.state.used_before_cleanup.saturating_sub(self.parts.heap.used());
            cycle.pressure.note_freed(freed);
        });
    }

    /// The row has this called by the control thread, once classes are unloaded and weak references
    /// cleared: after evacuation, and at a point that a cycle passes if it evacuates nothing.
    fn read_marks(&self, has_evacuated: bool) {
        if has_evacuated || !self.regions.has_collection_set() {
            self.cycles.finish(|cycle| self.census(cycle, has_evacuated));
        }
    }

    fn census(&self, cycle: &mut Cycle<Marking>, has_evacuated: bool) -> Result<Taken, Stop> {
        let (Parts { model, heap, .. }, start) = (&self.parts, thread_time());
        // The pacer would take the walk for a collector that is stuck, and stop each thread that
        // allocates. The walk watches the free space itself. Each phase starts a new budget, and only
        // this thread could start one.
        let _unpaced = self.pacing.map(Switch::turn_off);
        let may_go_on = || !self.is_cancelled.load(SeqCst) && has_memory().is_ok();
        let is_whole = cycle.state.is_complete && may_go_on();
        // SAFETY: see `read_marks`.
        let found = is_whole.then(|| unsafe { self.regions.marked(has_evacuated, &may_go_on) });
        let found = found.flatten().ok_or(self.why_cut_short())?;
        cycle.pressure.note_live(*found.bytes.start());
        cycle.pressure = cycle.pressure.with_tail(if has_evacuated { UPDATING } else { 0.0 });
        cycle.pressure = cycle.pressure.insisting(cycle.gc.order.insists());
        cycle.note_usable(full::USABLE);
        let marked = Marked {
            marks: &found.marks,
            others: Others::staying(),
            counted: &Counts::default(),
            cpu: thread_time() - start,
            audit: &|bytes| full::audit(bytes, &found),
            holds: &|| true,
            occupied: &|| if self.is_cancelled.load(SeqCst) { u64::MAX } else { heap.used() },
        };
        // SAFETY: as above. Every object of the collection set has been copied, and only this thread
        // could start a collection that moves any again.
        unsafe {
            let model =
                model.with_pointers(model.objects.heap.clone(), self.regions.pointers(&found));
            self.cycles.walk_with(&model, cycle, marked)
        }
    }

    fn why_cut_short(&self) -> Stop {
        if self.parts.timeline.is_exiting.load(SeqCst) {
            Stop::Exiting
        } else {
            has_memory().err().unwrap_or(Stop::Degenerated)
        }
    }

    fn start_full_gc(&self, _: &Call) {
        let cause = lock(&self.cause).unwrap_or_default();
        self.full_gc.start(cause);
        self.roots.open(self.parts.timeline.pause());
    }

    fn end_full_gc(&self, _: &Call) {
        self.roots.close();
        // SAFETY: the row has this called by the VM thread, when a full GC has marked.
        unsafe { self.full_gc.end(&self.regions) }
    }
}

impl Adapter for Shenandoah {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        let argument = row.argument;
        Ok(match &*row.action {
            "note-generation" => {
                on_entry(weakly(&self, move |it, call| it.note_generation(call.arg(argument))))
            }
            "start-marking" => on_exit(weakly(&self, Self::start_marking)),
            "note-marked-root" => self.roots.action(row, false),
            "note-marked-narrow-root" => self.roots.action(row, true),
            "end-marking" => on_entry(weakly(&self, Self::end_marking)),
            "cleanup" => {
                around(weakly(&self, Self::before_cleanup), weakly(&self, Self::after_cleanup))
            }
            "read-marks" => on_exit(weakly(&self, |it, _| it.read_marks(false))),
            "read-evacuated-marks" => on_exit(weakly(&self, |it, _| it.read_marks(true))),
            "cancel" => on_entry(weakly(&self, |it, _| it.is_cancelled.store(true, SeqCst))),
            "mark-in-full-gc" => {
                around(weakly(&self, Self::start_full_gc), weakly(&self, Self::end_full_gc))
            }
            "start-cycle-if-asked" => self.trigger.action(),
            _ => return Err(Error::unknown_action(row)),
        })
    }

    /// These come for every collection, of whatever kind.
    fn follow(&self, event: Event) {
        match event {
            Event::CycleStart(cause) => *lock(&self.cause) = cause,
            Event::CycleEnd => {
                *lock(&self.cause) = None;
                self.roots.close();
                self.cycles.finish(|_| Err(self.why_cut_short()));
                self.cycles.end();
                self.parts.timeline.end_pause(self.parts.heap.used(), self.full_gc.has_ended());
            }
            _ => {}
        }
    }

    fn is_in_full_gc(&self) -> bool {
        self.full_gc.is_whole()
    }

    /// The hooks may miss the start of the cycle that was asked for, or the end of the one in progress.
    fn stand_down(&self) {
        self.trigger.withdraw();
        *lock(&self.cause) = None;
    }

    fn release(&self) {
        self.roots.close();
    }

    fn concurrent(&self) -> Option<&dyn Concurrent> {
        Some(self)
    }
}

impl Concurrent for Shenandoah {
    fn progress(&self) -> Option<Progress> {
        self.cycles.progress()
    }

    fn accept_graph(&self, hooks: &Hooks) -> Result<(), Error> {
        require(hooks, "note-marked-root")
    }

    fn start_cycle(&self) -> bool {
        self.trigger.ask()
    }

    fn prepare_request(&self) -> u32 {
        self.trigger.cause
    }

    fn end_requests(&self) {
        self.trigger.withdraw();
    }

    fn has_full_gc_on_demand(&self) -> bool {
        false
    }
}
