//! Follows a concurrent cycle from its start to its walk. What happens in between is the adapter's,
//! which keeps a state `S` of its own for each cycle.

use std::sync::Mutex;

use super::adapter::{Parts, Progress};
use super::last_pause::{self, Enter, Plan};
use super::pressure::Pressure;
use super::walk::{Walk, Watch};
use crate::arch;
use crate::hotspot::{Marks, ObjectModel, Objects, RootAddresses, SafepointPoll, SuspendibleSet};
use crate::probes::heap::census::Counts;
use crate::probes::heap::consumers::Account;
use crate::probes::heap::live_set::{LiveSet, Members, Others};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::pacer::Pause;
use crate::probes::heap::roots::RootSet;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::timeline::{EXPLICIT, Gc};
use crate::probes::{Context, Error, lock};
use crate::recording::GcKind;

pub struct Cycles<S> {
    parts: Parts,
    suspendible: SuspendibleSet,
    /// Never locked while its holder waits for the VM: the walk takes the cycle out.
    open: Mutex<Option<Cycle<S>>>,
    /// What the cycle in progress is at, and the generation of the hooks that saw it start.
    progress: Mutex<Option<(Progress, u64)>>,
}

/// A cycle that was seen from its start.
pub struct Cycle<S> {
    pub gc: Gc,
    full_gc_edges: u64,
    /// The number of the pause whose moment the census is of, and the bytes in use then.
    pub pause: u64,
    pub heap_used: u64,
    pub pressure: Pressure,
    /// The share of the heap that live objects can fill.
    usable: f64,
    /// For a graph from a collector that finds its roots after that pause.
    addresses: Option<RootAddresses>,
    pub state: S,
}

impl<S> Cycle<S> {
    /// Notes that the heap is full when live objects take up that share of it.
    pub fn note_usable(&mut self, share: f64) {
        self.usable = share;
        self.gc.order.if_full.iter_mut().for_each(|order| order.share *= share);
    }
}

/// What a cycle found to be alive.
pub struct Marked<'a> {
    pub marks: &'a Marks,
    pub others: Others<'a>,
    /// The live objects that are not marked, or that a young GC could take away before the walk.
    pub counted: &'a Counts,
    pub cpu: std::time::Duration,
    /// Given the bytes that the marks came to, says how the collector's own figures disagree.
    pub audit: &'a dyn Fn(u64) -> Option<String>,
    /// False once the collector has dropped the cycle in some way other than a full GC.
    pub holds: &'a dyn Fn() -> bool,
    /// The bytes in the old generation that only a cycle can free.
    pub occupied: &'a dyn Fn() -> u64,
}

impl<S> Cycles<S> {
    pub fn new(context: &Context, parts: &Parts) -> Result<Self, Error> {
        let (flag, mask) = (context.symbol("gate-flag")?, context.integer("gate-mask")? as u8);
        // SAFETY: the rows name a static variable, and static functions that take that argument or none.
        let suspendible = unsafe {
            SuspendibleSet {
                join: context.function("gate-join")?,
                leave: context.function("gate-leave")?,
                poll: SafepointPoll::new(flag, mask),
            }
        };
        Ok(Self::with_gate(parts, suspendible))
    }

    pub fn with_gate(parts: &Parts, suspendible: SuspendibleSet) -> Self {
        let (open, progress) = (Mutex::new(None), Mutex::new(None));
        Self { parts: parts.clone(), suspendible, open, progress }
    }

    pub fn progress(&self) -> Option<Progress> {
        let (progress, generation) = (*lock(&self.progress))?;
        (generation == self.parts.timeline.hooks().generation()).then_some(progress)
    }

    pub fn report(&self, progress: Progress) {
        lock(&self.progress).iter_mut().for_each(|(known, _)| *known = progress);
    }

    /// Returns whether the cycle is to give a census. `pause` is the number of its first pause.
    pub fn start(&self, cause: &'static str, pause: u64, pressure: Pressure, state: S) -> bool {
        self.start_if(self.parts.consumers.affords_cycle(), (cause, pause), pressure, state)
    }

    /// As [`start`](Self::start). `is_affordable` settles it for a cycle that nobody has asked for.
    pub fn start_if(
        &self,
        is_affordable: bool,
        (cause, pause): (&'static str, u64),
        pressure: Pressure,
        state: S,
    ) -> bool {
        let Parts { timeline, orders, heap, .. } = &self.parts;
        *lock(&self.progress) = Some((("marking", None), timeline.hooks().generation()));
        let mut order = orders.get(GcKind::Concurrent);
        // A standing order may reopen during the cycle, too late for its roots.
        order.graph.take_if(|graph| !graph.is_open());
        order.is_routine &= !EXPLICIT.contains(&cause);
        if !is_affordable && order.is_routine {
            self.forget();
            return false;
        }
        let cycle = Cycle {
            full_gc_edges: timeline.full_gc_edges(),
            pause,
            heap_used: heap.used(),
            gc: timeline.begin(GcKind::Concurrent, cause, order),
            pressure,
            usable: 1.0,
            addresses: None,
            state,
        };
        *lock(&self.open) = Some(cycle);
        true
    }

    /// The cycle in progress is to give neither a census nor a note.
    pub fn forget(&self) {
        *lock(&self.open) = None;
    }

    pub fn end(&self) {
        let Parts { timeline, outbox, .. } = &self.parts;
        let _ = timeline.stop_counting(GcKind::Concurrent);
        *lock(&self.progress) = None;
        // A cycle that was undone before marking was no collection, and leaves no note.
        let cycle = lock(&self.open).take();
        if let Some(cycle) = cycle.filter(|cycle| cycle.full_gc_edges != timeline.full_gc_edges()) {
            outbox.deliver(&cycle.gc, Err(Stop::Aborted));
        }
    }

    /// Collections go unseen while the hooks are off, so a switch voids a cycle as a full GC does.
    fn undisturbed(&self, cycle: &Cycle<S>) -> Result<(), Stop> {
        let timeline = &self.parts.timeline;
        timeline.unswitched(&cycle.gc)?;
        (cycle.full_gc_edges == timeline.full_gc_edges()).then_some(()).ok_or(Stop::Aborted)
    }

    /// The young GCs since the cycle's moment. It fails if the cycle has been disturbed, or no longer `holds`.
    pub fn epoch(&self, cycle: &Cycle<S>, holds: &dyn Fn() -> bool) -> Result<u32, Stop> {
        self.undisturbed(cycle)?;
        let young_gcs = u32::try_from(self.parts.timeline.pause() - cycle.pause).ok();
        young_gcs.filter(|_| holds()).ok_or(Stop::Aborted)
    }

    /// Calls `update` with the cycle in progress, unless that has been disturbed.
    pub fn update(&self, update: impl FnOnce(&mut Cycle<S>)) {
        lock(&self.open).as_mut().filter(|cycle| self.undisturbed(cycle).is_ok()).map(update);
    }

    /// If the cycle is to give a graph, notes what it takes to say later what each root is.
    ///
    /// # Safety
    /// The cycle's first pause must be in progress.
    pub unsafe fn note_root_addresses(&self) {
        self.update(|cycle| {
            let places = cycle.gc.order.graph().and_then(|graph| graph.root_places.as_ref());
            // SAFETY: the caller's contract.
            cycle.addresses = places.map(|places| unsafe { places.addresses() });
        });
    }

    /// Has `take` make the census of the cycle in progress, by way of [`walk`](Self::walk).
    pub fn finish(&self, take: impl FnOnce(&mut Cycle<S>) -> Result<Taken, Stop>) {
        let Parts { timeline, outbox, orders, heap, .. } = &self.parts;
        let _work = timeline.work();
        let Some(mut cycle) = lock(&self.open).take() else { return };
        let intact = timeline.stop_counting(GcKind::Concurrent);
        let taken = intact.and_then(|()| self.undisturbed(&cycle)).and_then(|()| take(&mut cycle));
        self.report(("finishing", None));
        if let Ok(Taken { census, .. }) = &taken {
            let live = census.classes.iter().map(|class| class.bytes).sum();
            orders.note_census(live, (heap.max as f64 * cycle.usable) as u64, timeline.hooks());
        }
        outbox.deliver(&cycle.gc, taken);
    }

    /// Runs the consumers, beside the application.
    ///
    /// # Safety
    /// The caller must be the collector's concurrent thread, and hold no lock. The marks must hold
    /// until a full GC begins or `holds` turns false.
    pub unsafe fn walk(&self, cycle: &Cycle<S>, marked: Marked) -> Result<Taken, Stop> {
        let roots = self.parts.roots.take(cycle.pause);
        // SAFETY: the caller's contract.
        unsafe { self.walk_from(&roots, cycle, marked, &|work| work()) }
    }

    /// As [`walk`](Self::walk), with the roots of the cycle's moment, for any thread.
    ///
    /// # Safety
    /// The same. `enter` must run its work where it may ask for a pause.
    pub unsafe fn walk_from(
        &self,
        roots: &RootSet,
        cycle: &Cycle<S>,
        marked: Marked,
        enter: Enter,
    ) -> Result<Taken, Stop> {
        // SAFETY: the caller's contract.
        unsafe { self.run(&self.parts.model, roots, (cycle, marked), enter) }
    }

    /// As [`walk`](Self::walk), for a collector that has found its roots beside the program.
    ///
    /// # Safety
    /// The same. `model` must be right for the heap as it is, and weak handles must have been cleared.
    pub unsafe fn walk_with(
        &self,
        model: &ObjectModel,
        cycle: &mut Cycle<S>,
        marked: Marked,
    ) -> Result<Taken, Stop> {
        let (roots, objects, addresses) =
            (&self.parts.roots, &model.objects, cycle.addresses.take());
        if let Some(graph) = cycle.gc.order.graph() {
            let places = graph.root_places.as_ref().zip(addresses);
            // SAFETY: the caller's contract.
            unsafe { roots.describe_later(objects, cycle.pause, places) };
        }
        let mut roots = roots.take(cycle.pause);
        roots.follow_moves(objects);
        // SAFETY: the caller's contract.
        unsafe { self.run(model, &roots, (cycle, marked), &|work| work()) }
    }

    /// # Safety
    /// As for [`walk`](Self::walk).
    unsafe fn run(
        &self,
        model: &ObjectModel,
        roots: &RootSet,
        (cycle, marked): (&Cycle<S>, Marked),
        enter: Enter,
    ) -> Result<Taken, Stop> {
        let Parts { timeline, heap, consumers, .. } = &self.parts;
        let (others, used) = (marked.counted.total().bytes, cycle.heap_used);
        let audit = |bytes| {
            let total = bytes + others;
            let is_possible = (1..=used).contains(&total);
            (!is_possible)
                .then(|| format!("{total} bytes were counted, but the collector has {used} in use"))
                .or_else(|| (marked.audit)(bytes))
        };
        let account = Account {
            counted: marked.counted,
            cpu: marked.cpu,
            heap_used: used,
            heap_max: heap.max,
            obstacle: (!arch::await_stores(|| true)).then_some(Stop::NoBarrier),
            audit: &audit,
        };
        let epoch = || self.epoch(cycle, marked.holds);
        let report = |progress| self.report(progress);
        let budget = || last_pause::budget(cycle.gc.order.graph()?, timeline);
        let pause = |work: &mut dyn FnMut(Pause)| {
            let Some(order) = cycle.gc.order.graph() else { return };
            let Some(pauses) = &order.pauses else { return };
            // Either set of roots may be the one that counts, and an owner must keep its name.
            let with_frames = !roots.methods.is_empty() || order.head.occasion.is_some();
            let readers = order.root_places.as_ref().zip(order.slots.as_ref());
            let budget = &|| last_pause::budget(order, timeline);
            let plan = Plan { pauses, enter, readers, budget, with_frames, has_first_roots: true };
            // SAFETY: the walk calls this while it has stepped aside, and else by the caller's contract.
            unsafe { last_pause::run(plan, &model.objects, &epoch, work) }
        };
        let watch = Watch {
            pause: &pause,
            budget: &budget,
            epoch: &epoch,
            occupied: if cycle.gc.order.is_urgent { &|| 0 } else { marked.occupied },
            report: &report,
            pressure: cycle.pressure,
        };
        let consume = |live: &mut LiveSet| consumers.run(model, &cycle.gc, live, &account);
        // SAFETY: the caller's contract. `epoch` fails when the marks do, and the roots are those of the pause
        // from which it counts.
        unsafe {
            self.with_live_set((&model.objects, marked.marks, marked.others), roots, watch, consume)
        }
    }

    /// Runs `work` beside the application, keeping safepoints out but where it makes way.
    ///
    /// # Safety
    /// As for [`LiveSet::new`], by the epoch of `watch`. The caller must be the cycle's thread, and hold no lock.
    pub unsafe fn with_live_set<T>(
        &self,
        (objects, marks, others): (&Objects, &Marks, Others),
        roots: &RootSet,
        watch: Watch,
        work: impl FnOnce(&mut LiveSet) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let epoch = watch.epoch;
        // SAFETY: the caller's contract.
        let mut walk = Walk::new(unsafe { self.suspendible.enter() }, &self.parts.timeline, watch);
        let (members, pace) =
            ((Members::Marked(marks), others), (self.suspendible.poll, &mut walk as _));
        // SAFETY: the caller's contract, and the walk has joined the set.
        work(&mut unsafe { LiveSet::new(objects, members, roots, pace, epoch()?) })
    }
}
