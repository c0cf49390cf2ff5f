//! The `heap` probe: a census of live objects from each full GC and each concurrent cycle.
//!
//! `docs/heap-internals.md` says where each collector is hooked, and why that is exact.

mod catalog;
mod collectors;
mod cycle;
mod full;
mod gate;
mod graph;
mod marks;
mod outbox;
mod pace;
mod plan;
mod request;
mod roots;
mod tally;
mod view;
mod visits;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use self::collectors::Collector;
use self::cycle::Cycles;
use self::full::FullGcs;
use self::outbox::Outbox;
use self::request::Requests;
use self::roots::Roots;
use self::view::View;
use super::collections::{self, Causes, Event, on_entry, on_exit};
use super::{CensusTaker, Context, Detail, Error, Hooks, Kind, Probe, lock, now_ms};
use crate::hotspot::{Vm, read};
use crate::patch::{Action, Call};
use crate::recording::{Entry, GcKind, Summary};
use crate::table::HookRow;

pub const KIND: Kind = Kind { name: "heap", early: false, create };

/// Why a census, or its references, were given up.
type Stop = &'static str;
pub const EXITING: Stop = "the JVM was exiting";
const ABORTED: Stop = "a full GC aborted the cycle";
const SWITCHED: Stop = "hooks of the heap probe were switched off or overwritten";
const NO_MEMORY: Stop = "the agent ran out of native memory";

/// The groups of hooks that are in only while they are needed.
const FULL_GC_ROOTS: &str = "heap-full-gc-roots";
const CYCLE_ROOTS: &str = "heap-cycle-roots";
const OUT_OF_MEMORY: &str = "heap-out-of-memory";

/// What the hooks share.
struct Heap {
    view: View,
    collector: Box<dyn Collector>,
    hooks: OnceLock<Hooks>,
    full_gcs: FullGcs,
    cycles: Option<Cycles>,
    roots: Roots,
    outbox: Outbox,
    /// The `detail` option, and what a request in progress asks for instead.
    detail: Detail,
    requested: Mutex<Option<Detail>>,
    /// How many collections that could give a census have begun.
    begun: AtomicU64,
    /// Goes up when objects begin to move: at the start of a young or full GC.
    pauses: AtomicU64,
    /// Set when the VM begins to wait for its marking thread to end.
    is_exiting: AtomicBool,
}

/// A collection that was seen from its start.
struct Begun {
    number: u64,
    time_ms: u64,
    kind: GcKind,
    cause: &'static str,
    detail: Detail,
    /// The generation of the hooks, if all of them were in place.
    generation: Option<u64>,
}

struct HeapProbe {
    heap: Arc<Heap>,
    requests: Arc<Requests>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    let adapter = collectors::adapter_for(context)?;
    let view = View::new(context)?;
    let collector = adapter(context, &view)?;
    let causes = Causes::new(context)?;
    let heap = Arc::new(Heap {
        full_gcs: FullGcs::new(context, &view),
        cycles: collector.concurrent().map(|it| Cycles::new(context, &view, it)).transpose()?,
        view,
        collector,
        hooks: OnceLock::new(),
        roots: Roots::default(),
        outbox: Outbox::new(context.signal.clone()),
        detail: context.detail,
        requested: Mutex::new(None),
        begun: 0.into(),
        pauses: 0.into(),
        is_exiting: false.into(),
    });
    let mut hooks = Hooks::new(context, &[collections::ROWS, KIND.name], |row| {
        heap.action(context, row, causes)
    })?;
    if heap.cycles.is_some()
        && !hooks.has_action("after-last-remark")?
        && !hooks.has_action("before-cleanup")?
    {
        return Err(Error::Refused(hooks.unresolved().join("; ")));
    }
    let weak = Arc::downgrade(&heap);
    hooks.before_switch(move || {
        weak.upgrade().inspect(|heap| heap.collector.stand_down());
    });
    hooks.rest(OUT_OF_MEMORY, !exits_on_out_of_memory(context.vm))?;
    heap.hooks.get_or_init(|| hooks);
    heap.request(None)?;
    let requests = Arc::new(Requests::new(context, heap.clone(), causes)?);
    Ok(Box::new(HeapProbe { heap, requests }))
}

/// Whether an `OutOfMemoryError` can end the process with no orderly exit.
fn exits_on_out_of_memory(vm: &Vm) -> bool {
    // SAFETY: a string flag is a pointer, to a C string unless it is null.
    let has_text =
        |flag: usize| unsafe { read::<*const u8>(flag).as_ref().is_some_and(|&it| it != 0) };
    vm.flag("ExitOnOutOfMemoryError")
        || vm.flag("CrashOnOutOfMemoryError")
        || vm.flag_address("OnOutOfMemoryError").is_some_and(has_text)
}

impl Heap {
    fn hooks(&self) -> &Hooks {
        self.hooks.get().expect("set before any hook is armed")
    }

    fn action(
        self: &Arc<Self>,
        context: &Context,
        row: &HookRow,
        causes: Causes,
    ) -> Result<Action, Error> {
        // The hooks belong to `self`, so their handlers must not keep it alive.
        let heap = Arc::downgrade(self);
        fn with(heap: Weak<Heap>, run: impl Fn(&Heap, &Call)) -> impl Fn(&mut Call) {
            move |call| {
                heap.upgrade().inspect(|heap| run(heap, call));
            }
        }
        let argument = row.argument;
        Ok(match (&*row.action, &self.cycles) {
            ("count-object", _) => self.full_gcs.visits.action(row)?,
            ("count-survivor", Some(cycles)) => cycles.visits.action(row)?,
            ("count-marked", _) => on_entry(with(heap, |heap, _| {
                heap.collector.count_marked(&|| heap.full_gcs.is_whole(heap))
            })),
            ("after-remark", _) => {
                on_entry(with(heap, |heap, call| cycle::after_remark(heap, call.arg(0))))
            }
            ("before-cleanup", _) => {
                on_entry(with(heap, |heap, call| cycle::before_cleanup(heap, call.arg(0))))
            }
            ("after-last-remark", _) => cycle::around_last_remark(heap),
            ("stop", _) => on_entry(with(heap, |heap, _| heap.is_exiting.store(true, SeqCst))),
            ("await-writer", _) => on_exit(with(heap, |heap, _| heap.outbox.await_written())),
            (action @ ("note-root" | "note-narrow-root"), _) => {
                let narrow = action == "note-narrow-root";
                on_exit(with(heap, move |heap, call| {
                    let (objects, pause) = (&heap.view.objects, heap.pauses.load(SeqCst));
                    // SAFETY: the row names a `do_oop`, whose argument is the address of a reference.
                    unsafe {
                        heap.roots.note(objects, call.arg(0), call.arg(argument), narrow, pause)
                    }
                }))
            }
            _ => causes.action(context, row, move |event| {
                heap.upgrade().inspect(|heap| heap.follow(event));
            })?,
        })
    }

    fn follow(&self, event: Event) {
        if matches!(event, Event::YoungStart(_) | Event::FullStart(_)) {
            self.pauses.fetch_add(1, SeqCst);
        }
        match (event, &self.cycles) {
            (Event::FullStart(cause), _) => self.full_gcs.start(self, cause),
            (Event::FullEnd, _) => self.full_gcs.end(self),
            (Event::YoungStart(cause), Some(cycles)) => cycles.start_young(cause),
            (Event::YoungEnd, Some(cycles)) => cycles.end_young(self),
            (Event::CycleStart(cause), Some(cycles)) => cycles.start(self, cause),
            (Event::CycleEnd, Some(cycles)) => cycles.end(self),
            (_, None) => {}
        }
    }

    /// Sets or ends a request for `detail`, and puts in the root hooks that censuses now need.
    fn request(&self, detail: Option<Detail>) -> Result<(), Error> {
        *lock(&self.requested) = detail;
        self.hooks().rest(FULL_GC_ROOTS, self.detail_for(GcKind::Full) <= Detail::Auto)?;
        self.hooks().rest(CYCLE_ROOTS, self.detail_for(GcKind::Concurrent) == Detail::Classes)
    }

    /// A request for a concurrent census must not lengthen a full GC that comes in between.
    fn detail_for(&self, kind: GcKind) -> Detail {
        let is_the_requests_kind = (kind == GcKind::Concurrent) == self.cycles.is_some();
        lock(&self.requested).filter(|_| is_the_requests_kind).unwrap_or(self.detail)
    }

    /// Notes the start of a collection, after `arm` has put its hooks in.
    fn begin(&self, kind: GcKind, cause: &'static str, arm: impl FnOnce(&Hooks) -> bool) -> Begun {
        let generation = self.hooks().generation();
        let armed = arm(self.hooks()) && self.hooks().is_whole();
        Begun {
            number: self.begun.fetch_add(1, SeqCst) + 1,
            time_ms: now_ms(),
            kind,
            cause,
            detail: self.detail_for(kind),
            generation: armed.then_some(generation),
        }
    }

    /// Fails unless every hook has been in place since `begun`.
    #[inline(always)]
    fn unswitched(&self, begun: &Begun) -> Result<(), Stop> {
        if begun.generation == Some(self.hooks().generation()) { Ok(()) } else { Err(SWITCHED) }
    }

    fn summary(&self, begun: &Begun, heap_used: u64, cpu: Duration) -> Summary {
        Summary {
            time_ms: begun.time_ms,
            kind: begun.kind,
            cause: begun.cause.into(),
            heap_used,
            heap_max: self.view.max,
            cpu_ns: cpu.as_nanos() as u64,
            ..Summary::default()
        }
    }
}

impl Probe for HeapProbe {
    fn hooks(&self) -> &Hooks {
        self.heap.hooks()
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        self.heap.outbox.drain(entries);
    }

    fn census_taker(&self) -> Option<Arc<dyn CensusTaker>> {
        Some(self.requests.clone())
    }
}

/// Fails once the process's allocator has.
#[inline(always)]
fn has_memory() -> Result<(), Stop> {
    if super::SHORT_OF_MEMORY.load(SeqCst) { Err(NO_MEMORY) } else { Ok(()) }
}

/// The CPU time that the calling thread has used.
fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes `time` and nothing else.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
