//! A cycle of the agent's own, for Serial and Parallel. The thread that asks for a census marks the heap
//! beside the program, and then walks its marks as it would a collector's.
//!
//! Old objects stay in place until a full GC, which ends the cycle. The collector never waits for its result,
//! so there is no pressure. Nothing is prepared before the first request, and no hook is on between two.

mod entry;
mod gate;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use self::entry::Entry;
use super::adapter::{OwnCycle, Parts, Progress, require};
use super::cycle::{Cycle, Cycles, Marked};
use super::last_pause::{self, Plan};
use super::pressure::Pressure;
use super::walk::Watch;
use crate::arch;
use crate::graph::CensusAccuracy;
use crate::hotspot::{
    CardTable, Generations, Jvmti, Marks, Oop, Pauses, Refusal, RootPlaces, Slots, StackChunks,
    StandIn,
};
use crate::memory::Memory;
use crate::probes::actions::on_entry;
use crate::probes::collections::Event;
use crate::probes::heap::cards::Cards;
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::graph::stack_chunks;
use crate::probes::heap::live_set::{Others, Tenure};
use crate::probes::heap::marker::{self, Found};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::pacer::{Pause, SHORTEST_BUDGET};
use crate::probes::heap::roots::RootSet;
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, Hooks, lock};

/// The `probe` of the rows.
const ROWS: &str = "marker";
/// What a recording gives as the cause.
const CAUSE: &str = "Marked by hookspot";
/// What a young GC is taken to last until one has been seen. A JVM that has none allocates little.
const USUAL_YOUNG_GC: Duration = Duration::from_millis(10);
/// Marking takes one byte for so many of the old generation, and so many besides.
const TABLES_SHARE: u64 = 32;
const FIXED_BYTES: u64 = 2 << 20;
/// How long the gate may stay closed after the first pause, which a collection may have shared.
const GATE_PATIENCE: Duration = Duration::from_secs(10);

/// The gate and the entry are static, so this is held during a cycle.
static RUNNING: Mutex<()> = Mutex::new(());

pub struct OwnCycles {
    parts: Parts,
    context: Context,
    spaces: Generations,
    cycles: Cycles<()>,
    tools: OnceLock<Result<Tools, String>>,
    /// Those of the cycle in progress.
    cards: Mutex<Option<Arc<Cards>>>,
    /// Whether that needs the hooks. It is locked while they are switched.
    is_hooked: Mutex<bool>,
}

struct Tools {
    /// They are apart from the probe's, so that no switch can take the gate away from a reader.
    hooks: Hooks,
    entry: Entry,
    table: CardTable,
    pauses: Pauses,
    places: RootPlaces,
    slots: Slots,
    stack_chunks: Option<StackChunks>,
    keeps_classes: bool,
}

impl Tools {
    fn new(context: &Context, heap: usize) -> Result<Self, Error> {
        let (vm, table) = (context.vm, &context.table);
        let hooks = Hooks::new(context, &[ROWS], |row| match &*row.action {
            "close-gate" => Ok(on_entry(|_| gate::close())),
            "open-gate" => Ok(on_entry(|_| gate::open())),
            "enter-vm" => Ok(on_entry(|_| Entry::arrive())),
            _ => Err(Error::unknown_action(row)),
        })?;
        if hooks.interrupts_calls() {
            return Err(Error::Refused(
                "its hooks would interrupt the program's system calls".into(),
            ));
        } else if !arch::await_stores(|| true) {
            return Err(Error::Refused(Stop::NoBarrier.to_string()));
        }
        Ok(Self {
            hooks,
            entry: Entry::new(context)?,
            // SAFETY: only the adapters of those collectors have such cycles.
            table: unsafe { CardTable::new(vm, heap) }?,
            pauses: Pauses::new(vm, table)?,
            places: RootPlaces::new(vm, table)?,
            slots: Slots::new(vm, table)?,
            stack_chunks: stack_chunks(context)?,
            keeps_classes: !vm.flag("ClassUnloading")?,
        })
    }

    /// Whether a safepoint is seen to close the gate and to open it. Any later one then does, whereas the first
    /// pause may share one that began before the hooks were on.
    ///
    /// # Safety
    /// The calling thread must be that of the cycle, and outside the gate.
    unsafe fn has_gate(&self) -> bool {
        (0..2).any(|_| {
            let mut was_closed = false;
            // SAFETY: the caller's contract. Inside the VM the thread holds no lock.
            unsafe {
                self.entry.run(&mut || self.pauses.run(&mut || was_closed = gate::is_closed()))
            };
            was_closed && gate::opens_within(GATE_PATIENCE)
        })
    }
}

impl OwnCycles {
    pub fn new(context: &Context, parts: &Parts, spaces: Generations) -> Self {
        parts.timeline.assume_young_gc(USUAL_YOUNG_GC);
        let (cycles, (tools, cards, is_hooked)) =
            (Cycles::with_gate(parts, gate::suspendible_set()), Default::default());
        Self {
            parts: parts.clone(),
            context: context.clone(),
            spaces,
            cycles,
            tools,
            cards,
            is_hooked,
        }
    }

    fn tools(&self) -> Result<&Tools, &str> {
        let new = || {
            let Parts { timeline, heap, .. } = &self.parts;
            let follows = ["young-start", "young-end"]
                .into_iter()
                .try_for_each(|it| require(timeline.hooks(), it));
            let tools = follows.and_then(|()| Tools::new(&self.context, heap.address));
            self.context.vm.image.release_pages();
            tools.map_err(|error| error.to_string())
        };
        self.tools.get_or_init(new).as_ref().map_err(String::as_str)
    }

    /// For each event of a young GC.
    pub fn follow(&self, event: Event) {
        let (Parts { timeline, heap, .. }, cards) = (&self.parts, lock(&self.cards));
        // SAFETY: these events come in the pause. After a full GC the cycle ends before it reads anything.
        unsafe {
            if let Event::YoungStart(_) = event {
                timeline.start_young_gc();
                cards.iter().for_each(|cards| cards.note_dirty(self.spaces.old.used().end));
            } else if let Event::YoungEnd = event {
                cards.iter().for_each(|cards| cards.settle(self.spaces.old.used().end));
                timeline.end_young_gc(heap.used());
            }
        }
    }

    fn hook<'a>(&'a self, tools: &'a Tools) -> Result<impl Drop + use<'a>, Error> {
        struct Hooked<'a>(&'a OwnCycles, &'a Tools);
        impl Drop for Hooked<'_> {
            fn drop(&mut self) {
                // A young GC must not wait for the lock while their pages are given back.
                let cards = lock(&self.0.cards).take();
                drop(cards);
                self.1.hooks.disarm();
                *lock(&self.0.is_hooked) = false;
                if self.0.parts.timeline.is_detaching.load(SeqCst) {
                    // Whoever was detaching has given up waiting. A detour that stays is switched off.
                    let _ = self.0.remove();
                }
            }
        }
        let mut is_hooked = lock(&self.is_hooked);
        tools.hooks.apply()?;
        *is_hooked = true;
        Ok(Hooked(self, tools))
    }

    /// # Safety
    /// The calling thread must be attached to the JVM, and hold [`RUNNING`]. The hooks must be on.
    unsafe fn census(&self, tools: &Tools, cycle: &mut Cycle<()>) -> Result<Taken, Stop> {
        let Parts { model, heap, timeline, .. } = &self.parts;
        // Reading young objects is safe only if no collection goes unseen, which the JVM's own count shows.
        let (unseen, first) =
            (|| heap.count().wrapping_sub(timeline.pause() as u32), OnceLock::new());
        let holds = || *first.get_or_init(unseen) == unseen();
        // SAFETY: the caller's contract.
        unsafe { tools.has_gate() }.then_some(()).ok_or(Stop::Switched)?;
        let bottom = Some(self.spaces.old.used().start).filter(|it| it % CardTable::GROUP == 0);
        let room = bottom.ok_or(Stop::UnknownLayout)?..model.objects.heap.end;
        // SAFETY: a generation's bottom is final.
        let cards = Arc::new(unsafe { Cards::new(tools.table, room) }?);
        *lock(&self.cards) = Some(cards.clone());
        let tenure = |it: Oop| {
            if cards.old().contains(&it.address()) { Tenure::Stays } else { Tenure::Moves }
        };
        let (start, others) = (thread_time(), Others { tenure: &tenure, ..Others::default() });

        // SAFETY: the caller's contract, and the gate works.
        let (mut found, used) = unsafe { self.mark(tools, (cycle, &holds), (&cards, others)) }?;
        (cycle.pause, cycle.heap_used) =
            (cycle.pause + u64::from(found.roots.epoch), used.max(heap.used()));
        found.roots.epoch = 0;
        let judged = cards.old();
        // SAFETY: the bitmap is kept, and covers the old generation. Only a full GC moves its objects.
        let marks = unsafe { Marks::new(found.bitmap, [judged.clone()].into(), usize::BITS - 1) };
        let is_dead = |it: Oop| judged.contains(&it.address()) && !marks.contains(it.address());
        let census_accuracy =
            if found.is_settled { CensusAccuracy::WithDead } else { CensusAccuracy::Rough };
        let marked = Marked {
            marks: &marks,
            others: Others {
                cards: Some(&cards),
                generations: Some(self.spaces),
                is_dead: &is_dead,
                census_accuracy,
                ..others
            },
            counted: &found.young,
            cpu: thread_time() - start,
            audit: &|_| None,
            holds: &holds,
            occupied: &|| 0,
        };
        // SAFETY: the caller's contract. A walk asks for a pause only when it has stepped aside.
        let mut taken = unsafe {
            self.cycles.walk_from(&found.roots, cycle, marked, &|work| tools.entry.run(work))
        }?;
        // A graph has what marking has missed, so this is no doubt about that.
        let mismatch = &mut taken.census.summary.mismatch;
        *mismatch = mismatch.take().or(found.doubt.map(String::from));
        Ok(taken)
    }

    /// Also returns the most bytes that were in use in any of its pauses.
    ///
    /// # Safety
    /// As for [`census`](Self::census). The gate must work, and `others` must give the tenure by `cards`.
    unsafe fn mark(
        &self,
        tools: &Tools,
        (cycle, holds): (&Cycle<()>, &dyn Fn() -> bool),
        (cards, others): (&Cards, Others),
    ) -> Result<(Found, u64), Stop> {
        let (Parts { model, heap, timeline, .. }, used) = (&self.parts, std::cell::Cell::new(0));
        let graph = cycle.gc.order.graph.as_deref();
        let epoch = || match graph.is_some_and(|it| it.pipe.is_closed()) {
            true => Err(Stop::Cancelled),
            false => self.cycles.epoch(cycle, holds),
        };
        let budget = || Some(timeline.longest_young_gc().max(SHORTEST_BUDGET));
        let pause = |work: &mut dyn FnMut(Pause)| {
            // SAFETY: a walk asks for a pause only when it has stepped aside. The work then runs on the VM
            // thread, and no full GC has come if there is an epoch.
            unsafe {
                let plan = Plan {
                    pauses: &tools.pauses,
                    enter: &|work| tools.entry.run(work),
                    readers: Some((&tools.places, &tools.slots)),
                    budget: &budget,
                    with_frames: graph.is_some(),
                    has_first_roots: false,
                };
                last_pause::run(plan, &model.objects, &epoch, &mut |pause| {
                    cards.settle(self.spaces.old.used().end);
                    used.set(used.get().max(heap.used()));
                    work(pause);
                })
            }
        };
        let Tools { slots, stack_chunks, keeps_classes, .. } = tools;
        let tools = marker::Tools {
            model,
            slots,
            stack_chunks: stack_chunks.as_ref(),
            keeps_classes: *keeps_classes,
        };
        let report = |progress| self.cycles.report(progress);
        let watch = Watch {
            epoch: &epoch,
            occupied: &|| 0,
            report: &report,
            pressure: cycle.pressure,
            pause: &pause,
            budget: &budget,
        };
        let (nothing, no_roots) = (Marks::empty(0, 0, usize::BITS - 1), RootSet::default());
        // SAFETY: the caller's contract, and that is what the pause does. The set has no fixed object.
        let found = unsafe {
            self.cycles.with_live_set(
                (&model.objects, &nothing, others),
                &no_roots,
                watch,
                |live| marker::mark(tools, cards, live),
            )
        };
        Ok((found?, used.get()))
    }
}

impl OwnCycle for OwnCycles {
    fn obstacle(&self) -> Option<&str> {
        self.tools().err()
    }

    fn unusable(&self) -> u64 {
        self.spaces.survivors.capacity()
    }

    fn progress(&self) -> Option<Progress> {
        self.cycles.progress()
    }

    fn run(&self, jvmti: &Jvmti, stand_in: &StandIn) -> Result<(), Refusal> {
        let (tools, _running) =
            (self.tools().map_err(|why| Refusal::Other(why.into()))?, lock(&RUNNING));
        let needed = self.spaces.old.used().len() as u64 / TABLES_SHARE + FIXED_BYTES;
        let room = Memory::now()
            .map(|it| it.check(needed, "marking the heap", "give the JVM's container more memory"));
        room.transpose().map_err(Refusal::Other)?;
        // The hooks may have gone off in a safepoint.
        gate::open();
        let _hooked = self.hook(tools).map_err(|error| Refusal::Other(error.to_string()))?;
        jvmti.while_attached(stand_in, || {
            let pressure = Pressure::new(Instant::now(), 0, self.parts.heap.max, 0);
            self.cycles.start(CAUSE, self.parts.timeline.pause(), pressure, ());
            // SAFETY: this thread is attached, and holds `RUNNING`.
            self.cycles.finish(|cycle| unsafe { self.census(tools, cycle) });
            self.cycles.end();
        })
    }

    fn remove(&self) -> Result<(), Error> {
        let is_hooked = lock(&self.is_hooked);
        self.tools
            .get()
            .into_iter()
            .flatten()
            .filter(|_| !*is_hooked)
            .try_for_each(|it| it.hooks.remove())
    }
}
