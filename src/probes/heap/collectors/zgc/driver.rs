//! What a cycle of ZGC is like with generations and without.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::hotspot::{ObjectModel, Pointers, Unreadable, ZMarked, ZPages, read};
use crate::patch::Action;
use crate::probes::actions::around;
use crate::probes::collections::{Causes, Event};
use crate::probes::heap::budget::{Stalls, processors};
use crate::probes::heap::census::Counts;
use crate::probes::heap::collectors::adapter::Parts;
use crate::probes::heap::collectors::cycle::{Cycle, Cycles, Marked};
use crate::probes::heap::collectors::pressure::Pressure;
use crate::probes::heap::live_set::Others;
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, lock, zgc};

/// A growth that says nothing: a small page for each of a few threads.
const NOISE: u64 = 4 << 20;
/// How long a cycle needs after the walk until it has freed memory, as a share of its marking.
const RELOCATION: f64 = 0.25;
/// The cause of a cycle that a thread has asked for as it stalled.
const STALL: &str = "Allocation Stall";

pub fn has_generations(context: &Context) -> Result<bool, Error> {
    Ok(context.optional_symbol_name("z-load-barrier")?.is_some())
}

/// `plain` with the addresses of ZGC's heap, and a way to read its pointers.
pub fn model(context: &Context, plain: &ObjectModel) -> Result<ObjectModel, Error> {
    let has_generations = has_generations(context)?;
    // SAFETY: the rows name words of the library, which are final once the heap exists.
    let word = |name| context.symbol(name).map(|address| unsafe { read::<usize>(address) });
    let offsets = word("z-offset-max")?;
    // SAFETY: the row names the load barrier. Without generations, the first view starts where the
    // offsets end.
    unsafe {
        let (base, pointers) = match has_generations {
            true => (word("z-heap-base")?, Pointers::shifted(context.function("z-load-barrier")?)),
            false => (offsets, Pointers::viewed(offsets - 1, offsets)),
        };
        Ok(plain.with_pointers(ZPages::reserved(base, offsets)?, pointers))
    }
}

pub struct Driver<S> {
    pub parts: Parts,
    pub pages: ZPages,
    pub cycles: Cycles<State<S>>,
    pub request_cause: u32,
    has_generations: bool,
    /// The cause of the cycle that is about to start marking.
    began: Mutex<Option<&'static str>>,
    /// How many threads are waiting for memory.
    stalled: Arc<AtomicUsize>,
    stalls: Mutex<Stalls>,
}

pub struct State<S> {
    /// Whether a thread was waiting for memory when the cycle began. Unless the cycle frees enough, it
    /// will get an `OutOfMemoryError`.
    pub is_last_chance: bool,
    pub own: S,
}

/// The marked objects that are counted apart from the walk, and have no place in its live set.
#[derive(Default)]
pub struct Apart {
    pub counts: Counts,
    pub cpu: Duration,
    pub room: u64,
    pub mismatch: Option<String>,
}

impl From<Unreadable> for Stop {
    fn from(why: Unreadable) -> Self {
        match why {
            Unreadable::Layout => Self::UnknownLayout,
            Unreadable::NoMemory => Self::NoMemory,
        }
    }
}

/// Says how the bytes that a walk of `marked` came to differ from ZGC's own count.
pub fn audit(walked: u64, marked: &ZMarked) -> Option<String> {
    (walked != marked.bytes).then(|| {
        format!("{walked} marked bytes were counted, but the collector has marked {}", marked.bytes)
    })
}

impl<S> Driver<S> {
    pub fn new(context: &Context, parts: Parts) -> Result<Self, Error> {
        Ok(Self {
            pages: zgc::pages(context, parts.heap.address)?,
            cycles: Cycles::new(context, &parts)?,
            request_cause: Causes::new(context)?.number(context.text("request-cause")?)?,
            has_generations: has_generations(context)?,
            began: Mutex::default(),
            stalled: Arc::default(),
            stalls: Mutex::new(Stalls::new(Instant::now(), processors())),
            parts,
        })
    }

    /// For the hook on the function in which a thread waits for memory.
    pub fn stall_action(&self) -> Action {
        let (entering, leaving) = (self.stalled.clone(), self.stalled.clone());
        around(
            move |_| {
                entering.fetch_add(1, SeqCst);
            },
            move |_| {
                leaving.fetch_sub(1, SeqCst);
            },
        )
    }

    /// Whether a thread is waiting for memory.
    pub fn is_stalled(&self) -> bool {
        self.stalled.load(SeqCst) > 0
    }

    /// Forgets the cycle that has begun, whose end may go unseen.
    pub fn stand_down(&self) {
        *lock(&self.began) = None;
    }

    pub fn follow(&self, event: Event) {
        let Parts { timeline, heap, .. } = &self.parts;
        match event {
            Event::CycleStart(cause) => *lock(&self.began) = cause,
            Event::CycleEnd => {
                *lock(&self.began) = None;
                timeline.end_pause(heap.used(), false);
                self.cycles.end();
            }
            _ => {}
        }
    }

    /// Opens a cycle, and returns the number of its first pause if it is to give a census. `occupied`
    /// is what only this cycle can free.
    ///
    /// # Safety
    /// That pause must be in progress.
    pub unsafe fn start(&self, occupied: u64, own: S) -> Option<u64> {
        let Parts { timeline, heap, orders, consumers, .. } = &self.parts;
        let began = lock(&self.began).take();
        timeline.start_pause();
        let (cause, pause) = (began?, timeline.pause());
        let pressure =
            Pressure::new(Instant::now(), occupied, heap.max, NOISE).with_tail(RELOCATION);
        let state = State { is_last_chance: false, own };
        let is_stalled = cause == STALL || self.is_stalled();
        let is_affordable = match is_stalled {
            true => lock(&self.stalls).is_worth_counting(Instant::now()),
            false => consumers.affords_cycle(),
        };
        self.cycles.start_if(is_affordable, (cause, pause), pressure, state).then_some(())?;
        self.cycles.update(|cycle| {
            if !cycle.gc.order.is_awaited && is_stalled {
                (cycle.gc.order, cycle.state.is_last_chance) = (orders.last_chance(), true);
            }
            cycle.state.is_last_chance |= cycle.gc.order.is_urgent;
        });
        // SAFETY: the caller's contract.
        unsafe { self.cycles.note_root_addresses() };
        Some(pause)
    }

    /// Runs the consumers. `occupied` is as for [`start`](Self::start), and `cpu` what `marked` took.
    ///
    /// # Safety
    /// The caller must be the driver, about to choose among the pages of `marked`. `model` must be
    /// right for the heap as it is.
    pub unsafe fn walk(
        &self,
        cycle: &mut Cycle<State<S>>,
        (model, marked, cpu): (&ObjectModel, &ZMarked, Duration),
        apart: &Apart,
        occupied: impl Fn() -> u64,
    ) -> Result<Taken, Stop> {
        let live = marked.bytes + apart.counts.total().bytes;
        cycle.pressure.note_live(marked.bytes);
        cycle.note_usable(live as f64 / (marked.room + apart.room).max(1) as f64);
        // The program stands still already, and this may be the last that is heard of it.
        let is_last_chance = cycle.state.is_last_chance;
        let marked = Marked {
            marks: &marked.marks,
            others: if self.has_generations { Others::default() } else { Others::staying() },
            counted: &apart.counts,
            cpu: apart.cpu + cpu,
            audit: &|bytes| audit(bytes, marked).or(apart.mismatch.clone()),
            holds: &|| true,
            occupied: &|| match self.is_stalled() {
                _ if is_last_chance => 0,
                false => occupied(),
                true => u64::MAX,
            },
        };
        // SAFETY: the caller's contract. The driver holds no lock that a safepoint needs.
        let taken = unsafe { self.cycles.walk_with(model, cycle, marked) };
        if is_last_chance && let Ok(Taken { census, .. }) = &taken {
            let time = Duration::from_nanos(census.summary.cpu_ns);
            lock(&self.stalls).note(time, live, self.parts.heap.max);
        }
        let order = cycle.gc.order.if_full.as_ref().filter(|_| is_last_chance);
        // Nobody has asked for that graph, so it may lengthen one stall only.
        order
            .filter(|it| it.is_due(live, self.parts.heap.max))
            .inspect(|it| it.graph.pipe.retire());
        taken
    }
}
