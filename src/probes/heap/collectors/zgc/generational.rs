//! Generational ZGC. A major cycle starts marking both generations in one pause, which is the moment of
//! its census. It then collects the young generation, whose marked objects are counted before they move,
//! and goes on to the old one. Young GCs run beside the walk of that, as on G1.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::driver::{Apart, Driver, State, audit};
use crate::hotspot::{SafepointPoll, ZMarked};
use crate::patch::{Action, Call};
use crate::probes::actions::{around, on_entry};
use crate::probes::collections::Event;
use crate::probes::heap::census;
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::collectors::adapter::{
    Adapter, Concurrent, Parts, Progress, require, weakly,
};
use crate::probes::heap::collectors::cycle::Cycle;
use crate::probes::heap::collectors::root_window::RootWindow;
use crate::probes::heap::live_set::{LiveSet, Members, Others};
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::pacer::{Pacer, Stage};
use crate::probes::heap::roots::RootSet;
use crate::probes::heap::stop::Stop;
use crate::probes::zgc::Generations;
use crate::probes::{Context, Error, Hooks};
use crate::recording::Margin;
use crate::table::HookRow;

struct Generational {
    driver: Driver<Major>,
    /// Stacks are scanned by the young marking, and the other roots by the old.
    stacks: Arc<RootWindow>,
    roots: Arc<RootWindow>,
    generations: Generations,
    used_old: extern "C" fn(heap: usize) -> u64,
    /// While an iterator exists, ZGC neither frees nor reuses the descriptor of a page.
    new_iterator:
        extern "C" fn(this: &mut Iterator, table: usize, generation: u8, allocator: usize),
    drop_iterator: extern "C" fn(this: &mut Iterator),
}

/// More than enough room for a `ZGenerationPagesIterator`.
type Iterator = [usize; 32];

struct Major {
    /// `None` until the young generation has been marked.
    young: Option<Result<Apart, Stop>>,
}

/// No collection can start while the young objects are counted, and the VM cannot exit.
struct YoungPacer<'a> {
    driver: &'a Driver<Major>,
    is_last_chance: bool,
}

impl Pacer for YoungPacer<'_> {
    fn step_aside(&mut self, work: &mut dyn FnMut()) -> Result<u32, Stop> {
        work();
        Ok(0)
    }

    fn review(&mut self, _: Stage, _: f64) -> Result<(), Stop> {
        if self.driver.parts.timeline.is_exiting.load(SeqCst) {
            Err(Stop::Exiting)
        } else if self.driver.is_stalled() && !self.is_last_chance {
            Err(Stop::Pressure)
        } else {
            Ok(())
        }
    }
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    // SAFETY: the rows name functions of these types.
    unsafe {
        Ok(Arc::new(Generational {
            stacks: RootWindow::new(&parts),
            roots: RootWindow::new(&parts),
            driver: Driver::new(context, parts)?,
            generations: Generations::new(context)?,
            used_old: context.function("z-used-old")?,
            new_iterator: context.function("z-keep-pages")?,
            drop_iterator: context.function("z-release-pages")?,
        }))
    }
}

impl Generational {
    fn occupied(&self) -> u64 {
        (self.used_old)(self.driver.pages.heap)
    }

    /// `call.scratch` has the numbers of the cycles before. If the offset is right, both have gone up.
    fn start(&self, call: &Call) {
        let is_known = self.generations.sequences() == call.scratch.map(|it| it + 1);
        let young = (!is_known).then_some(Err(Stop::UnknownLayout));
        // SAFETY: the row has this called in the pause that starts marking.
        let pause = unsafe { self.driver.start(self.occupied(), Major { young }) };
        for window in [&self.stacks, &self.roots] {
            pause.inspect(|&pause| window.open(pause));
        }
    }

    /// No hook follows the end of a minor cycle, so the old generation stands for what those leave.
    fn start_young_pause(&self, _: &Call) {
        let timeline = &self.driver.parts.timeline;
        timeline.start_pause();
        timeline.floor.note(Instant::now(), self.occupied());
    }

    /// The marks of the generation with that index.
    ///
    /// # Safety
    /// Its driver must be the caller, and about to choose pages. The numbers of cycles must be right.
    unsafe fn marked(&self, index: usize) -> Result<ZMarked, Stop> {
        let (Driver { parts, pages, .. }, mut iterator) = (&self.driver, [0; _]);
        let is_included =
            |page| (self.generations.of_page)(page) == self.generations.addresses[index];
        let sequence = self.generations.sequences()[index] as u32;
        (self.new_iterator)(&mut iterator, pages.table, index as u8, pages.allocator);
        // SAFETY: the caller's contract.
        let marked = unsafe { pages.marked(&parts.model.objects, sequence, is_included) };
        (self.drop_iterator)(&mut iterator);
        Ok(marked?)
    }

    /// The major cycle keeps minor ones out until it has collected the young generation.
    fn read_marks(&self, call: &Call) {
        self.stacks.close();
        if call.arg(0) == self.generations.addresses[1] {
            self.roots.close();
            self.driver.cycles.finish(|cycle| self.census(cycle));
        } else {
            self.driver.cycles.update(|cycle| {
                let is_last_chance = cycle.state.is_last_chance;
                cycle.state.own.young.get_or_insert_with(|| self.count_young(is_last_chance));
            });
        }
    }

    fn count_young(&self, is_last_chance: bool) -> Result<Apart, Stop> {
        let (objects, start) = (&self.driver.parts.model.objects, thread_time());
        // SAFETY: the row has this called by the driver, as it is about to choose young pages.
        let marked = unsafe { self.marked(0) }?;
        let (members, roots) =
            ((Members::Marked(&marked.marks), Others::default()), RootSet::default());
        let mut pacer = YoungPacer { driver: &self.driver, is_last_chance };
        let pace = (SafepointPoll::never(), &mut pacer as _);
        // SAFETY: only this thread could have them moved or their classes unloaded. Counting reads
        // nothing else, so safepoints need not be kept out. Marking has kept those classes alive.
        let counts = census::count(objects, &mut unsafe {
            LiveSet::new(objects, members, &roots, pace, 0)
        })?;
        let mismatch = audit(counts.total().bytes, &marked);
        Ok(Apart { counts, cpu: thread_time() - start, room: marked.room, mismatch })
    }

    fn census(&self, cycle: &mut Cycle<State<Major>>) -> Result<Taken, Stop> {
        let (young, start) = (cycle.state.own.young.take().ok_or(Stop::Switched)??, thread_time());
        cycle.pressure.note_promoted(self.occupied(), young.counts.total().bytes);
        // SAFETY: the row has this called by the driver, as it is about to choose old pages. A young
        // object moves or dies only after a pause that the hooks count.
        unsafe {
            let marked = (&*self.driver.parts.model, &self.marked(1)?, thread_time() - start);
            // Young marking takes for alive whatever an old object or a weak reference has.
            let dead_bytes = young.counts.total().bytes;
            let matters = dead_bytes > marked.1.bytes / 1000;
            let margin = matters.then_some(Margin { missing_bytes: 0, dead_bytes });
            Ok(self.driver.walk(cycle, marked, &young, || self.occupied())?.within(margin))
        }
    }
}

impl Adapter for Generational {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        Ok(match &*row.action {
            "start-marking" => {
                let adapter = Arc::downgrade(&self);
                let note = move |call: &mut Call| {
                    adapter
                        .upgrade()
                        .inspect(|adapter| call.scratch = adapter.generations.sequences());
                };
                around(note, weakly(&self, Self::start))
            }
            "young-pause" => on_entry(weakly(&self, Self::start_young_pause)),
            "note-stack-root" => self.stacks.action(row, false),
            "note-marked-root" => self.roots.action(row, false),
            "read-marks" => on_entry(weakly(&self, Self::read_marks)),
            "stall" => self.driver.stall_action(),
            _ => return Err(Error::unknown_action(row)),
        })
    }

    fn follow(&self, event: Event) {
        self.driver.follow(event);
    }

    fn stand_down(&self) {
        self.driver.stand_down();
    }

    fn release(&self) {
        self.stacks.close();
        self.roots.close();
    }

    fn concurrent(&self) -> Option<&dyn Concurrent> {
        Some(self)
    }
}

impl Concurrent for Generational {
    fn progress(&self) -> Option<Progress> {
        self.driver.cycles.progress()
    }

    fn accept_graph(&self, hooks: &Hooks) -> Result<(), Error> {
        require(hooks, "note-stack-root").and(require(hooks, "note-marked-root"))
    }

    fn prepare_request(&self) -> u32 {
        self.driver.request_cause
    }

    fn has_full_gc_on_demand(&self) -> bool {
        false
    }
}
