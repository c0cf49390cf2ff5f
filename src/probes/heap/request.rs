//! A census on demand.
//!
//! Only a Java thread inside the VM may ask for a collection. JVMTI's `ForceGarbageCollection` gets
//! there, and asks for a full GC. Where the collector has a concurrent cycle, a hook changes the
//! cause of that one call to the one that the adapter chooses, whatever the flags say of `System.gc()`.
//! Where it has none, the asking thread runs the agent's own.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::collectors::{Adapter, Parts, require};
use super::graph::GraphOrder;
use super::orders::{IfFull, Order};
use super::outbox::Receipt;
use super::stop::Stop;
use super::taker::{CensusRequest, CensusTaker, HeapReading, NoCensus};
use crate::hotspot::{Jvmti, OwnThread, Refusal, StandIn};
use crate::probes::actions::on_entry;
use crate::probes::{Context, Error, Hooks, lock};
use crate::recording::{GcKind, Occupancy};

/// How often to ask again. The collector ignores a request while it is busy with an earlier cycle.
const RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
/// How long the collector may ignore it.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long to wait for the JVM's own next collection, when its heap is too full to ask for one.
const FULL_HEAP_PATIENCE: Duration = Duration::from_secs(10);
/// A waiting user's census is given up when so many collections have fallen short, over so long.
const ATTEMPTS: u32 = 5;
const INSIST_FOR: Duration = Duration::from_secs(10);
/// How long the program must run without a full GC to be found not to thrash.
const THRASHING_WATCH: Duration = Duration::from_secs(3);

thread_local! {
    /// What this thread is asking for.
    static ASKING: Cell<Option<GcKind>> = const { Cell::new(None) };
}

pub struct Requests {
    parts: Parts,
    adapter: Arc<dyn Adapter>,
    /// The hook on `collect`. It is apart from the probe's, so that no switch can take it out between
    /// the decision to ask and the call, which would then be for a full GC.
    redirect: Option<Hooks>,
    stand_in: Arc<StandIn>,
    /// Set while native blocks are being read.
    is_reading_blocks: AtomicBool,
    one_at_a_time: Mutex<()>,
    /// Held while `redirect` is in.
    redirecting: Mutex<()>,
}

impl Requests {
    pub fn new(context: &Context, parts: Parts, adapter: Arc<dyn Adapter>) -> Result<Self, Error> {
        let redirect = |_| {
            let hooks = Hooks::new(context, &["heap-request"], |row| {
                let (argument, adapter) = (row.argument, Arc::downgrade(&adapter));
                match &*row.action {
                    "replace-cause" => Ok(on_entry(move |call| {
                        if ASKING.get() == Some(GcKind::Concurrent)
                            && let Some(adapter) = adapter.upgrade()
                            && let Some(concurrent) = adapter.concurrent()
                        {
                            call.set_arg(argument, concurrent.prepare_request() as usize);
                        }
                    })),
                    _ => Err(Error::unknown_action(row)),
                }
            })?;
            require(&hooks, "replace-cause").map(|()| hooks)
        };
        let redirect = adapter.concurrent().map(redirect).transpose()?;
        let (stand_in, is_reading_blocks) = (Arc::new(context.jvmti_stand_in()?), false.into());
        Ok(Self {
            parts,
            adapter,
            redirect,
            stand_in,
            is_reading_blocks,
            one_at_a_time: Mutex::new(()),
            redirecting: Mutex::new(()),
        })
    }

    /// Whether the heap may have no room for the `Thread` object that asking takes. The program
    /// would then get the full GCs, and with `-XX:+ExitOnOutOfMemoryError` its end.
    fn is_heap_full(&self) -> bool {
        let unusable = self.adapter.own_cycles().map_or(0, |it| it.unusable());
        let (max, latest) =
            (self.parts.heap.max.saturating_sub(unusable), self.parts.timeline.latest());
        let used = self.parts.heap.used().min(latest.map_or(max, |it| it.used));
        // The spaces of a heap that is running out do not all fill up.
        let is_thrashing = latest.is_some_and(|it| it.was_full && it.at.elapsed() < SLOWEST_RETRY);
        let enough = if is_thrashing { max / 7 } else { (max / 50).max((max / 16).min(4 << 20)) };
        max.saturating_sub(used) < enough
    }

    fn reading_blocks<T>(&self, read: impl FnOnce() -> T) -> T {
        self.is_reading_blocks.store(true, SeqCst);
        let result = read();
        self.is_reading_blocks.store(false, SeqCst);
        result
    }

    /// Asks for a collection. False if the heap is too full for that.
    fn collect(&self, kind: GcKind) -> Result<bool, NoCensus> {
        let concurrent = self.adapter.concurrent().filter(|_| kind == GcKind::Concurrent);
        if concurrent.is_some_and(|it| it.start_cycle()) {
            return Ok(true);
        } else if self.is_heap_full() {
            return Ok(false);
        }
        let jvmti = Jvmti::get().ok_or_else(|| Error::Refused("the JVM offers no JVMTI".into()))?;
        let (mut collected, _redirecting) = (Ok(()), lock(&self.redirecting));
        let own = self.adapter.own_cycles().filter(|_| kind == GcKind::Concurrent);
        self.call(kind, &mut || {
            collected = own
                .map_or_else(|| jvmti.force_gc(&self.stand_in), |it| it.run(jvmti, &self.stand_in))
        })?;
        match collected {
            Ok(()) => Ok(true),
            Err(Refusal::NoRoom) => Ok(false),
            Err(Refusal::Exiting) => Err(NoCensus::Stopped(Stop::Exiting)),
            Err(other) => Err(Error::Refused(other.to_string()).into()),
        }
    }

    /// The same for a thread of the program, which needs no room for that and must wait for no lock.
    /// False if this is no time to ask.
    pub(super) fn collect_from(&self, thread: &OwnThread, kind: GcKind) -> bool {
        let ask = || self.call(kind, &mut || thread.force_gc()).is_ok();
        match self.adapter.concurrent().filter(|_| kind == GcKind::Concurrent) {
            Some(it) if it.progress().is_some() || !it.is_ready() => false,
            Some(it) => it.start_cycle() || self.redirecting.try_lock().is_ok_and(|_held| ask()),
            None => ask(),
        }
    }

    /// Has `force_gc` ask for that kind of collection. For a cycle the caller must hold `redirecting`.
    fn call(&self, kind: GcKind, force_gc: &mut dyn FnMut()) -> Result<(), Error> {
        let concurrent = self.adapter.concurrent().filter(|_| kind == GcKind::Concurrent);
        let redirect = self.redirect.as_ref().filter(|_| kind == GcKind::Concurrent);
        redirect.map(Hooks::apply).transpose()?;
        ASKING.set(Some(kind));
        let asked = concurrent.map(|it| it.request(force_gc)).unwrap_or_else(|| {
            force_gc();
            Ok(())
        });
        ASKING.set(None);
        redirect.map(Hooks::disarm);
        asked
    }

    /// Why a census needs a full GC, if it does.
    fn refusal(&self) -> Option<NoCensus> {
        let why = self.adapter.own_cycles()?.obstacle()?;
        Some(
            Error::Refused(format!(
                "on this JVM a census needs a full GC, which stops the application: {why}"
            ))
            .into(),
        )
    }

    /// Whether the calling thread is in the middle of a request.
    pub(super) fn is_asking(&self) -> bool {
        ASKING.get().is_some()
    }

    pub(super) fn end_requests(&self) {
        self.adapter.concurrent().inspect(|it| it.end_requests());
    }

    /// Waits for what comes of a collection that begins from now on, and asks for one of `kind`.
    fn await_census(
        &self,
        kind: GcKind,
        request: &CensusRequest,
    ) -> Result<Result<Receipt, Stop>, NoCensus> {
        let Parts { timeline, outbox, .. } = &self.parts;
        let (after, generation) = (timeline.collections(), timeline.hooks().generation());
        let concurrent = self.adapter.concurrent().filter(|_| kind == GcKind::Concurrent);
        let (mut busy_at, mut ask_at, mut asked_at) =
            (Instant::now(), Instant::now(), Instant::now());
        loop {
            let is_off =
                timeline.hooks().generation() != generation || !timeline.hooks().is_whole();
            if let Some(outcome) = outbox.await_newer(after, Duration::ZERO) {
                return Ok(outcome);
            } else if request.graph.iter().any(|it| it.pipe.is_complete()) && !timeline.is_at_work()
            {
                // A collection that began before `after` has written it.
                return Ok(outbox.await_newer(after, Duration::ZERO).unwrap_or(Err(Stop::Aborted)));
            } else if request.is_for_graph
                && request.graph.iter().any(|graph| graph.pipe.is_closed())
            {
                return Ok(Err(Stop::Cancelled));
            } else if is_off {
                return Err(
                    Error::Refused("the heap probe, or one of its hooks, is off".into()).into()
                );
            } else if busy_at.elapsed() > PATIENCE {
                return Err(
                    Error::Refused("the collector did not start a collection".into()).into()
                );
            } else if self.adapter.is_in_full_gc()
                || concurrent.is_some_and(|it| it.progress().is_some())
            {
                (busy_at, asked_at) = (Instant::now(), Instant::now());
            } else if let Some(refusal) = self.refusal().filter(|_| !request.allow_pause) {
                if !timeline.is_thrashing() && !timeline.is_at_work() {
                    return Err(refusal);
                }
            } else if ask_at <= Instant::now() && concurrent.is_none_or(|it| it.is_ready()) {
                if self.collect(kind)? {
                    asked_at = Instant::now();
                } else if asked_at.elapsed() > FULL_HEAP_PATIENCE {
                    return Ok(Err(Stop::HeapFull));
                }
                ask_at = Instant::now() + (busy_at.elapsed() / 4).clamp(RETRY, SLOWEST_RETRY);
            }
            outbox.await_newer(after, RETRY / 5);
        }
    }

    /// Takes censuses until one has what `request` asks for, or that seems hopeless.
    fn insist(&self, request: &CensusRequest) -> Result<u64, NoCensus> {
        let Parts { timeline, orders, .. } = &self.parts;
        let order = match (&request.graph, request.detail) {
            (None, None) => Order { is_routine: false, ..orders.standing.clone() },
            (graph, _) => {
                let graph_above = if orders.standing.is_standing { 0 } else { request.graph_above };
                Order { graph: graph.clone(), graph_above, ..Order::default() }
            }
        };
        let is_full = !self.has_cycles() && request.allow_pause;
        let mut kind = if is_full { GcKind::Full } else { GcKind::Concurrent };
        let (start, mut attempts) = (Instant::now(), 0);
        loop {
            if request.allow_pause && self.can_pause() && (attempts >= 2 || self.is_heap_full()) {
                kind = GcKind::Full;
            }
            let order = Order { is_awaited: request.is_awaited.load(SeqCst), ..order.clone() };
            orders.set(Some((kind, order)), timeline.hooks())?;
            let outcome = self.await_census(kind, request)?;
            // One of the JVM's own collections may have written the graph between two attempts.
            let written = request.graph.as_ref().filter(|graph| graph.pipe.is_complete());
            if let Some(time_ms) = written.and_then(|graph| graph.pipe.time_ms()) {
                return Ok(time_ms);
            }
            // The reader closes a graph that it cannot keep, and says why itself.
            let has_all = (request.graph.as_ref())
                .is_none_or(|graph| graph.pipe.is_closed() && !request.is_for_graph);
            let stop = match outcome {
                Ok(receipt) if has_all => {
                    let of_graph = request.graph.as_ref().and_then(|it| it.pipe.time_ms());
                    return Ok(of_graph.unwrap_or(receipt.time_ms));
                }
                // With no reason, it is of a full GC that the order was not for.
                Ok(receipt) => receipt.shortfall.unwrap_or(Stop::Aborted),
                Err(stop) => stop,
            };
            attempts += 1;
            let is_hopeless = attempts >= ATTEMPTS && start.elapsed() >= INSIST_FOR;
            if is_hopeless || !stop.may_pass() || !request.is_awaited.load(SeqCst) {
                // The census itself tells of an obstacle that the user cannot wait out.
                let will_do = |_: &Receipt| {
                    !request.is_for_graph && (request.detail.is_none() || !stop.may_pass())
                };
                let census = outcome.ok().filter(will_do);
                return census.map(|receipt| receipt.time_ms).ok_or(NoCensus::Stopped(stop));
            }
            std::thread::sleep((start.elapsed() / 8).min(SLOWEST_RETRY));
        }
    }
}

impl CensusTaker for Requests {
    fn take(&self, request: &CensusRequest) -> Result<u64, NoCensus> {
        let may_share = request.is_for_graph && self.parts.timeline.is_thrashing();
        if let Some(refusal) = self.refusal().filter(|_| !request.allow_pause && !may_share) {
            return Err(refusal);
        }
        if let Some(concurrent) = self.adapter.concurrent().filter(|_| request.graph.is_some()) {
            concurrent.accept_graph(self.parts.timeline.hooks())?;
        }
        let _turn = lock(&self.one_at_a_time);
        // A spike would be over before the blocks are read.
        let first_look =
            request.graph.as_ref().filter(|it| it.head.occasion.is_none()).map(|graph| {
                let may_join = request.is_awaited.load(SeqCst) && !self.is_heap_full();
                let stand_in = may_join.then(|| self.stand_in.clone());
                self.reading_blocks(|| graph.blocks.begin(&graph.pipe, stand_in))
            });
        let census = self.insist(request);
        self.end_requests();
        let ended = self.parts.orders.set(None, self.parts.timeline.hooks());
        if let Some((graph, first_look)) = request.graph.as_ref().zip(first_look) {
            self.reading_blocks(|| graph.blocks.finish(&graph.pipe, first_look));
        }
        ended?;
        census
    }

    fn order_if_full(&self, order: &IfFull) -> Result<(), Error> {
        self.parts.orders.set_if_full(order, self.parts.timeline.hooks())
    }

    fn standing_graph(&self) -> Option<Arc<GraphOrder>> {
        self.parts.orders.standing.graph.clone()
    }

    fn read_heap(&self) -> HeapReading {
        let Parts { heap, timeline, outbox, .. } = &self.parts;
        let used = timeline.latest().map_or(0, |it| it.used);
        let (rise, floor) = (timeline.take_rise(), timeline.floor.take());
        HeapReading { limit: heap.max, used, rise, floor, census: outbox.newest() }
    }

    fn occupancy(&self) -> Option<Occupancy> {
        self.parts.timeline.levels.latest()
    }

    fn is_thrashing(&self, wait: &dyn Fn(Duration) -> bool) -> bool {
        let Parts { heap, timeline, .. } = &self.parts;
        let (step, start, mut watched) = (RETRY / 5, Instant::now(), Duration::ZERO);
        let may_be = heap.used() > heap.max / 2;
        while may_be
            && !timeline.is_thrashing()
            && watched < THRASHING_WATCH
            && start.elapsed() < PATIENCE
            && wait(step)
        {
            watched += if heap.pause_in_progress().is_some() { Duration::ZERO } else { step };
        }
        timeline.is_thrashing()
    }

    fn needs_pause(&self) -> bool {
        self.refusal().is_some()
    }

    fn has_cycles(&self) -> bool {
        self.redirect.is_some()
    }

    fn can_pause(&self) -> bool {
        self.adapter.concurrent().is_none_or(|it| it.has_full_gc_on_demand())
    }

    fn progress(&self) -> (&'static str, Option<u8>) {
        match self.adapter.concurrent() {
            _ if self.is_reading_blocks.load(SeqCst) => ("reading native blocks", None),
            _ if self.adapter.is_in_full_gc() => ("collecting", None),
            Some(concurrent) => concurrent.progress().unwrap_or(("starting a cycle", None)),
            None => self
                .adapter
                .own_cycles()
                .and_then(|it| it.progress())
                .unwrap_or(("starting a cycle", None)),
        }
    }
}
