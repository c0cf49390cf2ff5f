//! The collections that the probe has seen, and whether its hooks have been in place throughout.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::floor::Floor;
use super::levels::Levels;
use super::orders::Order;
use super::stop::Stop;
use crate::probes::{Hooks, Signal, lock, now_ms};
use crate::recording::GcKind;
use crate::table::Collection;

/// A JVM whose full GCs follow each other within this time is thrashing.
const THRASHING: Duration = Duration::from_secs(10);
/// The causes of a collection that a person or the program has asked for.
pub const EXPLICIT: [&str; 5] = [
    "System.gc()",
    "Diagnostic Command",
    "JvmtiEnv ForceGarbageCollection",
    "Heap Inspection Initiated GC",
    "Heap Dump Initiated GC",
];

pub struct Timeline {
    hooks: OnceLock<Hooks>,
    /// How many collections that could give a census have begun.
    collections: AtomicU64,
    /// Goes up when objects begin to move.
    pauses: AtomicU64,
    /// Goes up at the start and at the end of each full GC.
    full_gc_edges: AtomicU64,
    latest: Mutex<Option<Aftermath>>,
    pub floor: Floor,
    pub levels: Levels,
    /// When the latest full GC ended that nobody had asked for.
    forced_at: Mutex<Option<Instant>>,
    rise: AtomicU64,
    /// The least that a collection has left in use since this was last reset.
    pub lowest: AtomicU64,
    /// When the young GC in progress began, and how long the last few took.
    young_gcs: Mutex<(Option<Instant>, [Duration; 4])>,
    /// What one is taken to last until one has been seen.
    assumed_young_gc: OnceLock<Duration>,
    /// How many censuses are on their way to the outbox.
    at_work: AtomicUsize,
    /// Set when the VM begins to wait for its marking thread to end.
    pub is_exiting: AtomicBool,
    /// Set when the probe is about to be removed.
    pub is_detaching: AtomicBool,
}

/// What a young or full GC left.
#[derive(Clone, Copy)]
pub struct Aftermath {
    pub at: Instant,
    pub used: u64,
    pub was_full: bool,
}

/// A collection that was seen from its start.
pub struct Gc {
    pub number: u64,
    pub time_ms: u64,
    pub kind: GcKind,
    pub cause: &'static str,
    pub order: Order,
    /// The generation of the hooks, if all of them were in place.
    generation: Option<u64>,
}

/// Counts as work in progress until it is dropped.
pub struct Work<'a>(&'a AtomicUsize);

impl Drop for Work<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Timeline {
    pub fn new(heap_max: u64, signal: Arc<Signal>) -> Self {
        Self {
            hooks: OnceLock::new(),
            collections: 0.into(),
            pauses: 0.into(),
            full_gc_edges: 0.into(),
            latest: Mutex::default(),
            floor: Floor::new(signal.clone()),
            levels: Levels::new(heap_max, signal),
            forced_at: Mutex::default(),
            rise: 0.into(),
            lowest: u64::MAX.into(),
            young_gcs: Mutex::default(),
            assumed_young_gc: OnceLock::new(),
            at_work: 0.into(),
            is_exiting: false.into(),
            is_detaching: false.into(),
        }
    }

    pub fn set_hooks(&self, hooks: Hooks) {
        self.hooks.get_or_init(|| hooks);
    }

    pub fn hooks(&self) -> &Hooks {
        self.hooks.get().expect("set before any hook is armed")
    }

    /// Notes the start of a collection, and puts in the hooks that count in it.
    pub fn begin(&self, kind: GcKind, cause: &'static str, order: Order) -> Gc {
        let (hooks, generation) = (self.hooks(), self.hooks().generation());
        let armed = hooks.is_whole() && hooks.toggle(collection(kind), true) && hooks.is_whole();
        Gc {
            number: self.collections.fetch_add(1, SeqCst) + 1,
            time_ms: now_ms(),
            kind,
            cause,
            order,
            generation: armed.then_some(generation),
        }
    }

    /// Takes out the hooks that [`begin`](Self::begin) put in. It fails if one was overwritten.
    pub fn stop_counting(&self, kind: GcKind) -> Result<(), Stop> {
        self.hooks().toggle(collection(kind), false).then_some(()).ok_or(Stop::Switched)
    }

    /// Fails unless every hook has been in place since `gc` began.
    pub fn unswitched(&self, gc: &Gc) -> Result<(), Stop> {
        (gc.generation == Some(self.hooks().generation())).then_some(()).ok_or(Stop::Switched)
    }

    /// The number of the newest [`Gc`].
    pub fn collections(&self) -> u64 {
        self.collections.load(SeqCst)
    }

    /// The number of the latest pause that moved objects.
    pub fn pause(&self) -> u64 {
        self.pauses.load(SeqCst)
    }

    pub fn start_pause(&self) {
        self.pauses.fetch_add(1, SeqCst);
    }

    pub fn end_pause(&self, used: u64, was_full: bool) {
        let aftermath = Aftermath { at: Instant::now(), used, was_full };
        *lock(&self.latest) = Some(aftermath);
        self.floor.note(aftermath.at, used);
        self.note_level(used);
    }

    /// Notes what a collection has left in use.
    pub fn note_level(&self, used: u64) {
        self.levels.note(now_ms(), used);
        self.lowest.fetch_min(used, SeqCst);
    }

    pub fn note_forced_full_gc(&self) {
        *lock(&self.forced_at) = Some(Instant::now());
    }

    /// Whether the JVM has lately had to run a full GC, so that the next is not far.
    pub fn is_thrashing(&self) -> bool {
        lock(&self.forced_at).is_some_and(|at| at.elapsed() < THRASHING)
    }

    /// As [`start_pause`](Self::start_pause), for a young GC that stops the program throughout.
    pub fn start_young_gc(&self) {
        self.start_pause();
        lock(&self.young_gcs).0 = Some(Instant::now());
    }

    pub fn end_young_gc(&self, used: u64) {
        self.rise.fetch_max(self.latest().map_or(0, |it| used.saturating_sub(it.used)), SeqCst);
        self.end_pause(used, false);
        let (began, lengths) = &mut *lock(&self.young_gcs);
        lengths.rotate_right(1);
        lengths[0] = began.take().map_or(Duration::ZERO, |began| began.elapsed());
    }

    /// The most by which a young GC has left more in use than the collection before, since the last call.
    pub fn take_rise(&self) -> u64 {
        self.rise.swap(0, SeqCst)
    }

    /// Of the last few. It is zero on a collector that has none.
    pub fn longest_young_gc(&self) -> Duration {
        let seen = lock(&self.young_gcs).1.into_iter().max().filter(|it| !it.is_zero());
        seen.or(self.assumed_young_gc.get().copied()).unwrap_or_default()
    }

    /// For a collector whose cycles do not begin with a young GC.
    pub fn assume_young_gc(&self, length: Duration) {
        self.assumed_young_gc.get_or_init(|| length);
    }

    pub fn latest(&self) -> Option<Aftermath> {
        *lock(&self.latest)
    }

    /// Two equal readings have no part of a full GC between them, unless both are within one.
    pub fn full_gc_edges(&self) -> u64 {
        self.full_gc_edges.load(SeqCst)
    }

    pub fn cross_full_gc_edge(&self) {
        self.full_gc_edges.fetch_add(1, SeqCst);
    }

    pub fn work(&self) -> Work<'_> {
        self.at_work.fetch_add(1, SeqCst);
        Work(&self.at_work)
    }

    pub fn is_at_work(&self) -> bool {
        self.at_work.load(SeqCst) > 0
    }
}

fn collection(kind: GcKind) -> Collection {
    if kind == GcKind::Full { Collection::FullGc } else { Collection::ConcurrentCycle }
}
