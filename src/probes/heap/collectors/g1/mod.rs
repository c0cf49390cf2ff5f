//! G1. What was alive when a cycle began is the marked objects and the root regions.

mod full;
mod marks;
mod occupancy;
mod root_regions;
mod tenure;
mod trigger;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use self::full::Compaction;
use self::marks::Remarked;
use self::occupancy::Occupancy;
use self::root_regions::{Extent, RootRegions};
use self::tenure::Tenure;
use self::trigger::Trigger;
use super::adapter::{Adapter, Concurrent, Parts, Progress, require, weakly};
use super::cycle::{Cycle, Cycles, Marked};
use super::full_gc::{FullGcs, Usage};
use super::pressure::Pressure;
use crate::hotspot::{G1Marker, MarkedBytes, Regions, Vm};
use crate::patch::{Action, Call};
use crate::probes::collections::{Event, on_entry};
use crate::probes::heap::live_set::Others;
use crate::probes::heap::orders::Order;
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, Hooks, lock};
use crate::recording::GcKind;
use crate::table::HookRow;

struct G1 {
    parts: Parts,
    vm: &'static Vm,
    regions: Arc<Regions>,
    marker: G1Marker,
    /// Absent on a build where it is not recognised.
    marked_bytes: Option<MarkedBytes>,
    /// How the VM operations for Remark and for Cleanup describe themselves.
    remark_message: Vec<u8>,
    cleanup_message: Vec<u8>,
    full_gcs: FullGcs,
    compaction: Compaction,
    cycles: Cycles<Marking>,
    root_regions: RootRegions,
    tenure: Tenure,
    trigger: Trigger,
    occupancy: Mutex<Occupancy>,
    young_gcs: Mutex<YoungGcs>,
}

#[derive(Default)]
struct YoungGcs {
    /// The cause of the one in progress.
    cause: &'static str,
    /// The order for a graph that it has prepared for.
    prepared: Option<Order>,
    /// The cause and the number of the pause of the last that has ended.
    last: (&'static str, u64),
}

/// What is known of the cycle in progress.
struct Marking {
    root_regions: Extent,
    occupied_before_remark: Option<u64>,
    /// Marking that overflowed starts again, so the last Remark counts.
    remarked: Option<Remarked>,
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    let (vm, heap, objects) = (context.vm, parts.heap.address, &parts.model.objects);
    let regions = Arc::new(Regions::new(vm, heap, &objects.heap)?);
    let marker = G1Marker::find(heap, objects, context.text("g1-complete-bitmap")?)?;
    let marked_bytes = match context.optional_integer("g1-mark-statistics-size")? {
        Some(size) => marker.statistics(heap, objects, size as usize),
        None => {
            let from_end = context.integer("g1-marked-bytes-from-end")? as usize;
            MarkedBytes::in_regions(vm, &regions, &objects.heap, from_end)
        }
    };
    let message = |name| context.text(name).map(|text| [text.as_bytes(), &[0]].concat());
    let root_regions = RootRegions::new(context, &parts.model, &regions, &marker)?;
    Ok(Arc::new(G1 {
        vm,
        marked_bytes,
        remark_message: message("g1-remark-message")?,
        cleanup_message: message("g1-cleanup-message")?,
        full_gcs: FullGcs::new(context, &parts)?,
        compaction: Compaction::new(context, &regions)?,
        cycles: Cycles::new(context, &parts)?,
        tenure: Tenure::new(context, &regions, root_regions.has_list())?,
        root_regions,
        trigger: Trigger::new(context, heap)?,
        occupancy: Mutex::new(Occupancy::new(&regions)),
        young_gcs: Mutex::default(),
        marker,
        regions,
        parts,
    }))
}

impl G1 {
    fn occupied(&self) -> u64 {
        lock(&self.occupancy).bytes(&self.regions)
    }

    /// Whether the VM operation that `call` is a method of has that description.
    fn is_operation(&self, call: &Call, message: &[u8]) -> bool {
        // SAFETY: the rows name methods of the operations that the marking thread has on its stack.
        unsafe { G1Marker::is_described_as(self.vm, call.arg(0), message) }
    }

    fn start_young_gc(&self, cause: &'static str) {
        self.parts.timeline.start_pause();
        lock(&self.young_gcs).cause = cause;
        lock(&self.occupancy).start_young_gc(&self.regions);
        let order =
            Some(self.parts.orders.get(GcKind::Concurrent)).filter(|it| it.graph().is_some());
        let is_starting = self.trigger.phase.as_ref().map(|phase| phase.is_starting_cycle());
        if is_starting.unwrap_or_else(|| self.cycles.progress().is_none()) {
            self.root_regions.before_first_pause();
            // Unless a user has asked for a cycle, one may be long in coming.
            if order.as_ref().is_some_and(|order| order.is_awaited || is_starting.is_some()) {
                self.tenure.promote_all(&self.parts.timeline);
            }
            lock(&self.young_gcs).prepared.clone_from(&order);
        }
        self.tenure.note_young(&self.regions);
    }

    fn end_young_gc(&self) {
        let timeline = &self.parts.timeline;
        self.tenure.restore();
        timeline.end_pause(self.parts.heap.used(), false);
        lock(&self.occupancy).end_young_gc(&self.regions);
        let young_gcs = &mut *lock(&self.young_gcs);
        young_gcs.last = (young_gcs.cause, timeline.pause());
        if let Some(graph) = young_gcs.prepared.take().as_ref().and_then(Order::graph) {
            // SAFETY: the pause has moved all that it is going to.
            unsafe {
                self.parts.roots.describe(
                    &self.parts.model.objects,
                    timeline.pause(),
                    graph.root_places.as_ref(),
                )
            };
        }
        // JDK 8 announces a cycle before its first pause has promoted anything.
        self.cycles.update(|cycle| {
            if cycle.pause == timeline.pause() {
                cycle.pressure = self.pressure();
            }
        });
    }

    fn pressure(&self) -> Pressure {
        Pressure::new(
            Instant::now(),
            self.occupied(),
            self.parts.heap.max,
            self.regions.size() as u64,
        )
    }

    fn start_cycle(&self, cause: Option<&'static str>) {
        // Without a cause, the cycle's first pause is over, and the next may already have begun.
        let last = lock(&self.young_gcs).last;
        let (cause, pause) = cause.map_or(last, |cause| (cause, self.parts.timeline.pause()));
        // SAFETY: that is when this event comes.
        let root_regions = unsafe { self.root_regions.start() };
        let retained = root_regions.retained.iter().map(|span| self.regions.index_of(span.start));
        retained.for_each(|index| self.tenure.note_may_move(index));
        let marking = Marking { root_regions, occupied_before_remark: None, remarked: None };
        self.cycles.start(cause, pause, self.pressure(), marking);
    }

    /// The marking thread is about to take the heap's lock for a pause. Cleanup follows only a
    /// complete marking.
    fn before_pause(&self, call: &Call) {
        if self.is_operation(call, &self.cleanup_message) {
            self.cycles.finish(|cycle| self.census(cycle));
        } else {
            self.cycles.update(|cycle| cycle.state.occupied_before_remark = Some(self.occupied()));
        }
    }

    /// The pause has ended, and the marking thread still holds the heap's lock.
    fn after_pause(&self, call: &Call) {
        lock(&self.occupancy).settle(&self.regions);
        if self.is_operation(call, &self.remark_message) {
            self.cycles.update(|cycle| {
                let before = cycle.state.occupied_before_remark.unwrap_or(0);
                cycle.pressure.note_freed(before.saturating_sub(self.occupied()));
                let heap = (&*self.regions, &self.parts.model.objects);
                // SAFETY: that is where the row has this called, and no full GC has disturbed the bitmap.
                let remarked = unsafe { Remarked::new(heap, &self.marker, self.marked_bytes) };
                cycle.state.remarked = Some(remarked);
            });
        }
    }

    fn census(&self, cycle: &mut Cycle<Marking>) -> Result<Taken, Stop> {
        // SAFETY: root regions are scanned before marking.
        let (mut visited, doubt) = unsafe { self.root_regions.finish(&cycle.state.root_regions) }?;
        let mut remarked = cycle.state.remarked.take().ok_or(Stop::Switched)?;
        visited.counts.merge(&remarked.humongous);
        if cycle.gc.order.graph().is_some() {
            let spans = cycle.state.root_regions.spans.iter().flatten();
            for promoted in
                spans.filter(|it| self.tenure.is_old(&self.regions, it.start) == Some(true))
            {
                // SAFETY: the scan has walked it, which has kept its classes alive. Nothing in an old
                // region that is not retained moves before Cleanup.
                unsafe { remarked.marks.add_run(promoted.clone()) };
            }
        }
        let recount = || remarked.marked_bytes(&self.regions, self.marked_bytes);
        let expected = recount();
        expected.inspect(|&bytes| cycle.pressure.note_live(bytes));
        let marked = Marked {
            marks: &remarked.marks,
            others: Others {
                loose_arrays: &remarked.loose_arrays,
                stays: &|it| self.tenure.stays((&self.regions, &self.parts.model.objects), it),
            },
            counted: &visited.counts,
            cpu: visited.cpu,
            audit: &|bytes| {
                expected.and_then(|it| remarked.audit(bytes, it, recount)).or(doubt.clone())
            },
            holds: &|| true,
            occupied: &|| self.occupied(),
        };
        // SAFETY: this is the marking thread before Cleanup, which has yet to take any lock.
        unsafe { self.cycles.walk(cycle, marked) }
    }
}

impl Adapter for G1 {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        match &*row.action {
            "count-survivor" => self.root_regions.count_action(row),
            "scan-root-regions" => Ok(self.root_regions.scan_action()),
            "before-remark" | "before-cleanup" => Ok(on_entry(weakly(&self, Self::before_pause))),
            "after-remark" => Ok(on_entry(weakly(&self, Self::after_pause))),
            _ => self.full_gcs.action(row),
        }
    }

    fn accept(&self, hooks: &Hooks) -> Result<(), Error> {
        require(hooks, "before-cleanup")
    }

    fn follow(&self, event: Event) {
        match event {
            Event::YoungStart(cause) => self.start_young_gc(cause),
            Event::YoungEnd => self.end_young_gc(),
            Event::CycleStart(cause) => self.start_cycle(cause),
            Event::CycleEnd => {
                self.tenure.end_cycle();
                self.cycles.end();
            }
            Event::FullStart(cause) => self.full_gcs.start(cause),
            // SAFETY: that is when and where this event comes.
            Event::FullEnd => unsafe {
                lock(&self.occupancy).settle(&self.regions);
                self.full_gcs.end(|counts, no_gc| {
                    let heap = (&*self.regions, &self.parts.model.objects);
                    let dead_space = self.compaction.count_rest(heap, counts, no_gc);
                    Ok(Usage { used: self.parts.heap.used(), dead_space, ..Usage::default() })
                })
            },
        }
    }

    fn is_in_full_gc(&self) -> bool {
        self.full_gcs.is_whole()
    }

    fn stand_down(&self) {
        self.tenure.restore();
    }

    fn release(&self) {
        self.full_gcs.release();
        self.root_regions.release();
    }

    fn concurrent(&self) -> Option<&dyn Concurrent> {
        Some(self)
    }
}

impl Concurrent for G1 {
    fn progress(&self) -> Option<Progress> {
        self.cycles.progress()
    }

    fn is_ready(&self) -> bool {
        self.trigger.is_ready(&self.parts.timeline)
    }

    fn prepare_request(&self) -> u32 {
        self.trigger.cause()
    }
}
