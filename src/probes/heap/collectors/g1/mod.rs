//! G1. What was alive when a cycle began is the marked objects and the root regions.

mod full;
mod marks;
mod occupancy;
mod root_regions;
mod sizing;
mod staying;
mod trigger;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use self::full::Compaction;
use self::marks::Remarked;
use self::occupancy::Occupancy;
use self::root_regions::{Extent, RootRegions};
use self::sizing::Sizing;
use self::staying::Staying;
use self::trigger::Trigger;
use super::adapter::{Adapter, Concurrent, Parts, Progress, require, weakly};
use super::cycle::{Cycle, Cycles, Marked};
use super::full_gc::{FullGcs, Usage};
use super::pressure::Pressure;
use crate::hotspot::{G1Marker, G1Phase, MarkedBytes, Regions, Vacancies, Vm};
use crate::patch::{Action, Call};
use crate::probes::actions::on_entry;
use crate::probes::collections::Event;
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
    /// Absent on a build where it is not recognised. Statistics are sought before the first Remark.
    marked_bytes: OnceLock<Option<MarkedBytes>>,
    statistics_layout: [usize; 2],
    /// Whether a census that cannot be compared with that figure is marked.
    needs_checks: bool,
    /// From JDK 26.
    vacancies: Option<Arc<Vacancies>>,
    /// From JDK 27 the next young GC may scan the root regions before the marking thread has even
    /// announced the cycle. So there a cycle starts with the end of its first pause.
    starts_in_pause: bool,
    /// How the VM operations for Remark and for Cleanup describe themselves.
    remark_message: Vec<u8>,
    cleanup_message: Vec<u8>,
    full_gcs: FullGcs,
    compaction: Compaction,
    cycles: Cycles<Marking>,
    root_regions: RootRegions,
    staying: Staying,
    trigger: Trigger,
    sizing: Arc<Sizing>,
    occupancy: Mutex<Occupancy>,
    young_gcs: Mutex<YoungGcs>,
}

#[derive(Default)]
struct YoungGcs {
    /// The cause of the one in progress.
    cause: &'static str,
    /// The order for a graph that it has prepared for.
    prepared: Option<Order>,
    /// If it is starting a cycle, the generation of the hooks that saw so.
    starting_cycle: Option<u64>,
    /// The cause and the number of the pause of the last that has ended.
    last: (&'static str, u64),
    /// The timeline's reading at the end of that one.
    full_gc_edges: u64,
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
    let (marked_bytes, statistics_layout) =
        match context.optional_integer("g1-mark-statistics-size")? {
            Some(size) => {
                let distance = context.integer("g1-mark-statistics-distance")?;
                (OnceLock::new(), [size as usize, distance as usize])
            }
            None => {
                let from_end = context.integer("g1-marked-bytes-from-end")? as usize;
                (MarkedBytes::in_regions(vm, &regions, &objects.heap, from_end).into(), [0; 2])
            }
        };
    let message = |name| context.text(name).map(|text| [text.as_bytes(), &[0]].concat());
    let root_regions = RootRegions::new(context, &parts.model, &regions, &marker)?;
    let trigger = Trigger::new(context, heap)?;
    let (needs_checks, starts_in_pause) =
        (context.is_set("g1-needs-checks")?, context.is_set("g1-young-gc-scans-root-regions")?);
    if needs_checks && !root_regions.has_list() {
        return Err(Error::Refused("G1's list of root regions has an unknown layout".into()));
    } else if starts_in_pause && !matches!(trigger.phase, Some(G1Phase::Numbered { .. })) {
        return Err(Error::Refused("G1's record of its phase has an unknown layout".into()));
    }
    let vacancies = || Arc::new(Vacancies::new(objects.heap.start, &regions));
    Ok(Arc::new(G1 {
        vm,
        marked_bytes,
        statistics_layout,
        needs_checks,
        vacancies: context.is_set("g1-young-gc-frees-marks")?.then(vacancies),
        starts_in_pause,
        remark_message: message("g1-remark-message")?,
        cleanup_message: message("g1-cleanup-message")?,
        full_gcs: FullGcs::new(context, &parts)?,
        compaction: Compaction::new(context, &regions)?,
        cycles: Cycles::new(context, &parts)?,
        staying: Staying::new(context, &regions)?,
        root_regions,
        trigger,
        sizing: Sizing::new(context)?,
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

    /// Only in a cycle.
    fn marked_bytes(&self) -> Option<MarkedBytes> {
        let (heap, objects) = (self.parts.heap.address, &self.parts.model.objects);
        *self
            .marked_bytes
            .get_or_init(|| self.marker.statistics(heap, objects, self.statistics_layout))
    }

    /// Whether the VM operation that `call` is a method of has that description.
    fn is_operation(&self, call: &Call, message: &[u8]) -> bool {
        // SAFETY: the rows name methods of the operations that the marking thread has on its stack.
        unsafe { G1Marker::is_described_as(self.vm, call.arg(0), message) }
    }

    fn start_young_gc(&self, cause: &'static str) {
        self.parts.timeline.start_young_gc();
        lock(&self.young_gcs).cause = cause;
        lock(&self.occupancy).start_young_gc(&self.regions);
        let order =
            Some(self.parts.orders.get(GcKind::Concurrent)).filter(|it| it.graph().is_some());
        let is_starting = self.trigger.phase.as_ref().map(|phase| phase.is_starting_cycle());
        lock(&self.young_gcs).starting_cycle =
            (is_starting == Some(true)).then(|| self.parts.timeline.hooks().generation());
        if is_starting.unwrap_or_else(|| self.cycles.progress().is_none()) {
            self.root_regions.before_first_pause();
            self.staying.start_cycle(order.is_some());
            lock(&self.young_gcs).prepared.clone_from(&order);
        }
        self.staying.start_young_gc(&self.regions);
    }

    fn end_young_gc(&self) {
        let timeline = &self.parts.timeline;
        timeline.end_young_gc(self.parts.heap.used());
        self.staying.end_young_gc(&self.regions);
        lock(&self.occupancy).end_young_gc(&self.regions);
        self.vacancies.iter().for_each(|it| it.end_young_gc(&self.regions, timeline.pause()));
        let mut young_gcs = lock(&self.young_gcs);
        young_gcs.last = (young_gcs.cause, timeline.pause());
        young_gcs.full_gc_edges = timeline.full_gc_edges();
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
        let is_starting = young_gcs.starting_cycle.take() == Some(timeline.hooks().generation());
        drop(young_gcs);
        if is_starting && self.starts_in_pause {
            self.start_cycle(None);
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
        let YoungGcs { last, full_gc_edges, .. } = *lock(&self.young_gcs);
        let is_late = cause.is_none();
        let (cause, pause) = cause.map_or(last, |cause| (cause, self.parts.timeline.pause()));
        // SAFETY: that is when this event comes.
        let root_regions = unsafe { self.root_regions.start() };
        let retained = root_regions.retained.iter().map(|span| self.regions.index_of(span.start));
        retained.for_each(|index| self.staying.note_may_move(index));
        let marking = Marking { root_regions, occupied_before_remark: None, remarked: None };
        self.cycles.start(cause, pause, self.pressure(), marking);
        // A full GC may have overtaken the marking thread, and so ended this cycle before its start.
        if is_late && full_gc_edges != self.parts.timeline.full_gc_edges() {
            self.cycles.forget();
        }
    }

    /// The marking thread is about to take the heap's lock for a pause. Cleanup follows only a
    /// complete marking.
    fn before_pause(&self, call: &Call) {
        if self.is_operation(call, &self.cleanup_message) {
            self.sizing.end_marking();
            self.cycles.finish(|cycle| self.census(cycle));
        } else {
            // The first search takes a moment, and here nothing waits for it.
            self.marked_bytes();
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
                let vacancies = self.vacancies.as_ref().inspect(|it| it.watch(cycle.pause));
                // SAFETY: that is where the row has this called, and no full GC has disturbed the bitmap.
                let remarked =
                    unsafe { Remarked::new(heap, &self.marker, self.marked_bytes(), vacancies) };
                cycle.state.remarked = Some(remarked);
            });
        }
    }

    fn census(&self, cycle: &mut Cycle<Marking>) -> Result<Taken, Stop> {
        // SAFETY: root regions are scanned before marking.
        let (mut visited, doubt) = unsafe { self.root_regions.finish(&cycle.state.root_regions) }?;
        let remarked = cycle.state.remarked.take().ok_or(Stop::Switched)?;
        visited.counts.merge(&remarked.humongous);
        let recount = || remarked.marked_bytes(&self.regions, self.marked_bytes());
        let expected = recount();
        let unchecked =
            "G1's own count of marked bytes was not found, so nothing confirms this one";
        let doubt = doubt.or((self.needs_checks && expected.is_none()).then(|| unchecked.into()));
        expected.inspect(|&bytes| cycle.pressure.note_live(bytes));
        let marked = Marked {
            marks: &remarked.marks,
            others: Others {
                loose_arrays: &remarked.loose_arrays,
                // SAFETY: a live set asks this only while it keeps safepoints out.
                is_in_place: &|it| unsafe {
                    marks::is_in_place((&self.regions, &self.parts.model.objects), it)
                },
                tenure: &|it| self.staying.of((&self.regions, &self.parts.model.objects), it),
                ..Others::default()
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
            Event::CycleStart(_) if self.starts_in_pause => {}
            Event::CycleStart(cause) => self.start_cycle(cause),
            Event::CycleEnd => {
                self.staying.end_cycle();
                self.vacancies.iter().for_each(|it| it.end_cycle());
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

    fn release(&self) {
        self.full_gcs.release();
        self.root_regions.release();
        self.sizing.retire();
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

    fn request(&self, collect: &mut dyn FnMut()) -> Result<(), Error> {
        self.sizing.during(collect)
    }

    fn end_requests(&self) {
        self.sizing.retire();
    }
}
