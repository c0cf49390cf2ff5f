//! Records an error, and has its graph taken. All of this runs on the failing thread, inside the VM, at a
//! place where the VM itself may collect or dump the heap.
//!
//! The thread waits for the graph, so its local variables are alive in it, and so a flag that ends the
//! process has yet to act. Any other thread that fails meanwhile waits too, for the same two reasons.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::failure::Failure;
use super::resource;
use crate::hotspot::{NoGc, Oop, OwnThread, OwnThreads, RawFrame, Setting, Stacks, read};
use crate::probes::allocations::site::StackSite;
use crate::probes::heap::budget::Rest;
use crate::probes::heap::collectors::Parts;
use crate::probes::heap::graph::GraphOrder;
use crate::probes::heap::orders::Order;
use crate::probes::heap::request::Requests;
use crate::probes::heap::stop::Stop;
use crate::probes::heap::taker::CensusTaker;
use crate::probes::{Context, Error, SHORT_OF_MEMORY, Signal, lock, now_ms};
use crate::recording::{Entry, GcKind, Location, OutOfMemory, Resource};

/// A stack has at most so many frames, not counting inlined ones.
const DEPTH: usize = 64;
/// After so many errors, one is recorded only now and then, or if it has a graph.
const ALL_RECORDED: u64 = 16;
const RECORD_EVERY: Duration = Duration::from_secs(10);
/// How long a thread waits for a graph, and how many bytes of the heap earn it another second.
const PATIENCE: Duration = Duration::from_secs(10);
const BYTES_A_SECOND: u64 = 50 << 20;
/// How long it waits for the disk after that.
const WRITE_PATIENCE: Duration = Duration::from_secs(5);
/// How long the first error has to itself once it is back in the VM.
const HEAD_START: Duration = Duration::from_millis(50);
/// A JNI critical region that lasts longer is taken to be the failing thread's own.
const CRITICAL_PATIENCE: Duration = Duration::from_millis(200);
/// How many collections may pass without the graph.
const ATTEMPTS: u32 = 4;
/// How often to ask again. A collector ignores a request while it is busy.
const RETRY: Duration = Duration::from_millis(250);

pub struct Witness {
    parts: Parts,
    requests: Arc<Requests>,
    signal: Arc<Signal>,
    threads: OwnThreads,
    stacks: Stacks,
    /// How much dead space a full GC may leave. From JDK 20, one of G1 that finds no region worth
    /// compacting visits no root, and a heap that has just run out may have none.
    dead_ratio: Option<Setting>,
    /// Whether the next error that the VM reports may end the process at once. Only its first does.
    may_exit: AtomicBool,
    state: Mutex<State>,
    /// Set while a thread waits for its graph.
    is_taking: AtomicBool,
}

#[derive(Default)]
struct State {
    errors: u64,
    /// Until when the first error that the VM reports is under way, once there is one.
    first_until: Option<Instant>,
    recorded_at: Option<Instant>,
    rest: Rest,
    /// The bytes in use at the latest graph, if that was of a full heap.
    full_at: Option<u64>,
    /// The order for the next graph.
    graph: Option<Arc<GraphOrder>>,
}

impl Drop for State {
    fn drop(&mut self) {
        self.graph.iter().for_each(|graph| graph.pipe.close());
    }
}

impl Witness {
    pub fn new(context: &Context, parts: Parts, requests: Arc<Requests>) -> Result<Self, Error> {
        let vm = context.vm;
        let may_exit = vm.flag("ExitOnOutOfMemoryError")?
            || vm.flag("CrashOnOutOfMemoryError")?
            || vm.has_text_flag("OnOutOfMemoryError")?;
        Ok(Self {
            parts,
            requests,
            signal: context.signal.clone(),
            threads: OwnThreads::new(vm, &context.table)?,
            stacks: Stacks::new(vm, &context.table)?,
            dead_ratio: vm.setting("MarkSweepDeadRatio").ok().filter(|_| vm.has_feature("UseG1GC")),
            may_exit: may_exit.into(),
            state: Mutex::default(),
            is_taking: false.into(),
        })
    }

    pub fn has_order(&self) -> bool {
        lock(&self.state).graph.is_some()
    }

    pub fn set_order(&self, graph: Arc<GraphOrder>) {
        lock(&self.state).graph = Some(graph);
    }

    /// # Safety
    /// The VM must be about to report an error with that message on this thread.
    pub unsafe fn report(&self, message: &str) {
        let resource = resource::of_message(message);
        let has_size = matches!(resource, Resource::Heap | Resource::Metaspace);
        let failure = has_size.then(Failure::take).flatten();
        // SAFETY: the VM may go on to dump the heap here.
        let thread = unsafe { self.threads.current() };
        let (stack, truncated) = thread.as_ref().map(|it| self.stack(it)).unwrap_or_default();
        let error = OutOfMemory {
            resource,
            message: Some(message.into()),
            requested_bytes: failure.map(|it| it.bytes),
            stack,
            truncated,
            ..OutOfMemory::default()
        };
        self.witness(error, thread, failure, true);
    }

    /// # Safety
    /// The VM must be about to fill in the stack trace of the object that the slot `handle` has.
    #[inline]
    pub unsafe fn construct(&self, handle: usize) {
        let model = &self.parts.model;
        // SAFETY: a handle has a plain address, and this thread keeps collections out.
        let klass = model.objects.klass(unsafe { Oop::new(read(handle), NoGc::new(self)) });
        if !model.extends(klass, b"java/lang/OutOfMemoryError") {
            return;
        }
        // SAFETY: the VM goes on to allocate the stack trace here.
        let Some(thread) = (unsafe { self.threads.current() }) else { return };
        let name = |it| String::from_utf8_lossy(model.klasses.name(&it)).replace('/', ".");
        let classes = Vec::from_iter(model.klasses.ancestry(klass).map(name));
        let (mut stack, truncated) = self.stack(&thread);
        if let Some((resource, depth)) = resource::of_constructor(&classes, &stack) {
            stack.drain(..depth);
            let error = OutOfMemory { resource, stack, truncated, ..OutOfMemory::default() };
            self.witness(error, Some(thread), None, false);
        }
    }

    /// Its frames, and whether it has more.
    fn stack(&self, thread: &OwnThread) -> (Vec<Location>, bool) {
        let (mut frames, mut stack) = ([RawFrame::default(); DEPTH], Vec::new());
        if SHORT_OF_MEMORY.load(SeqCst) {
            return (stack, true);
        }
        // SAFETY: it is the calling thread, in the VM, and keeps its frames.
        unsafe {
            let (depth, is_whole) = self.stacks.take(thread.address, &mut frames);
            for &frame in &frames[..depth] {
                stack.extend(StackSite::new(self.stacks.calls(frame)).locations());
            }
            (stack, !is_whole)
        }
    }

    fn witness(
        &self,
        mut error: OutOfMemory,
        thread: Option<OwnThread>,
        failure: Option<Failure>,
        is_reported: bool,
    ) {
        let Parts { heap, orders, outbox, timeline, .. } = &self.parts;
        let start = Instant::now();
        (error.time_ms, error.heap_used, error.heap_max) = (now_ms(), heap.used(), heap.max);
        let deadline = start + PATIENCE + Duration::from_secs(error.heap_used / BYTES_A_SECOND);
        // The agent's own thread may fail as it joins the JVM, in the middle of a request.
        // Without memory, a thread's first use of thread-local storage would end the process.
        let can_wait = !SHORT_OF_MEMORY.load(SeqCst) && !self.requests.is_asking();
        let waiter = thread.as_ref().filter(|thread| {
            can_wait && {
                nap_until(thread, start + CRITICAL_PATIENCE, || !thread.is_gc_held_up());
                !thread.is_gc_held_up()
            }
        });
        let kind = self.collection_for(error.resource).filter(|_| waiter.is_some());

        // Most of a heap that has run out is in use, and its other threads are about to wait anyway.
        let is_urgent = error.resource == Resource::Heap && error.heap_used > heap.max / 2;

        let mut state = lock(&self.state);
        let may_exit = is_reported && self.may_exit.swap(false, SeqCst);
        let is_first = is_reported && state.first_until.is_none();
        if is_first {
            state.first_until = Some(deadline + 2 * WRITE_PATIENCE);
        }
        state.errors += 1;
        error.number = state.errors;
        // A heap that has stayed full raises many errors, of which the first tells the most.
        let is_same_heap = state.full_at.is_some_and(|used| {
            timeline.lowest.load(SeqCst) > used / 4 * 3 && error.heap_used < used + heap.max / 10
        });
        let is_due = may_exit || state.rest.is_over(start) && !(is_urgent && is_same_heap);
        let mut graph = None;
        if kind.is_some() && is_due && !self.is_taking.load(SeqCst) {
            state.full_at = is_urgent.then_some(error.heap_used);
            timeline.lowest.store(u64::MAX, SeqCst);
            // A graph that was written while the allocation waited is of the heap that has run out.
            error.graph_since_ms = failure.and_then(|it| orders.full_heap_since(it.since_ms));
            if error.graph_since_ms.is_some() {
                state.rest.begin(start, Duration::ZERO);
            } else if let Some(order) = state.graph.take() {
                (graph, error.graph_since_ms) = (Some(order), Some(error.time_ms));
                self.is_taking.store(true, SeqCst);
            }
        }
        let is_recorded = may_exit
            || error.graph_since_ms.is_some()
            || error.number <= ALL_RECORDED
            || state.recorded_at.is_none_or(|it| start - it >= RECORD_EVERY);
        state.recorded_at = is_recorded.then_some(start).or(state.recorded_at);
        drop(state);

        if is_recorded {
            error.thread = thread.as_ref().map(OwnThread::name).unwrap_or_default();
            outbox.post(Entry::OutOfMemory(error));
        }
        if let (Some(graph), Some(thread), Some(kind)) = (graph, waiter, kind) {
            let order = Order {
                is_awaited: true,
                is_urgent,
                graph: Some(graph.clone()),
                ..Order::default()
            };
            // Without its root hooks no collection gives a graph, which is all that is lost.
            if orders.set_for_error(Some(order), timeline.hooks()).is_ok() {
                self.take_graph(thread, &graph, kind, deadline);
            }
            let _ = orders.set_for_error(None, timeline.hooks());
            if !graph.pipe.is_complete() {
                graph.pipe.close();
                lock(&self.state).full_at = None;
            }
            self.await_writer(thread);
            lock(&self.state).rest.begin(Instant::now(), start.elapsed());
            self.is_taking.store(false, SeqCst);
        } else if let Some(thread) = waiter {
            nap_until(thread, deadline, || !self.is_taking.load(SeqCst));
            if may_exit {
                self.await_writer(thread);
            }
        }
        if may_exit {
            outbox.flush();
        }
        // The VM dumps the heap and exits only for the first error that reaches it, so no other may overtake that.
        let until = || lock(&self.state).first_until;
        if is_first {
            lock(&self.state).first_until = Some(Instant::now() + HEAD_START);
        } else if let Some(thread) = waiter {
            nap_until(thread, deadline, || until().is_none_or(|until| Instant::now() >= until));
        }
    }

    /// The kind of collection that is to give the graph, if a graph can explain the error.
    fn collection_for(&self, resource: Resource) -> Option<GcKind> {
        let has_cycles = self.requests.has_cycles();
        match resource {
            // The JVM has just run full GCs, and a cycle would find no room to work in.
            Resource::Heap | Resource::Metaspace if self.requests.can_pause() => Some(GcKind::Full),
            Resource::NativeMemory | Resource::Other => None,
            _ if has_cycles => Some(GcKind::Concurrent),
            // Nothing has run out, so it is not worth a pause.
            Resource::ArrayLength => None,
            _ => Some(GcKind::Full),
        }
    }

    /// Asks for collections until one has written `graph`. Any other collection may write it too.
    fn take_graph(&self, thread: &OwnThread, graph: &GraphOrder, kind: GcKind, deadline: Instant) {
        let Parts { timeline, outbox, .. } = &self.parts;
        let dead_ratio =
            self.dead_ratio.filter(|_| kind == GcKind::Full).map(|it| (it, it.replace(0)));
        let (mut after, mut ask_at, mut attempts) = (timeline.collections(), Instant::now(), 0);
        while graph.is_open()
            && Instant::now() < deadline
            && timeline.hooks().is_whole()
            && !timeline.is_exiting.load(SeqCst)
        {
            if let Some(outcome) = outbox.await_newer(after, Duration::ZERO) {
                // With no reason, the collection has served another order.
                let stop = outcome.map_or_else(Some, |receipt| receipt.shortfall);
                (after, ask_at, attempts) = (timeline.collections(), Instant::now(), attempts + 1);
                if attempts == ATTEMPTS || !stop.is_none_or(Stop::may_pass) {
                    break;
                }
            } else if ask_at <= Instant::now() && self.requests.collect_from(thread, kind) {
                ask_at = Instant::now() + RETRY;
            } else if !thread.nap() {
                break;
            }
        }
        dead_ratio.map(|(flag, own)| flag.replace(own));
        self.requests.end_requests();
    }

    fn await_writer(&self, thread: &OwnThread) {
        self.signal.wake();
        nap_until(thread, Instant::now() + WRITE_PATIENCE, || {
            self.signal.await_written(Duration::ZERO)
        });
    }
}

fn nap_until(thread: &OwnThread, deadline: Instant, is_done: impl Fn() -> bool) {
    while !is_done() && Instant::now() < deadline && thread.nap() {}
}
