//! What the next censuses are to hold.

use std::sync::{Arc, Mutex};

use super::graph::{GraphOrder, Pipe};
use crate::probes::{Context, Detail, Error, Hooks, lock};
use crate::recording::GcKind;

/// The groups of hooks that note roots, which are in only while they are needed.
const FULL_GC_ROOTS: &str = "heap-full-gc-roots";
const CYCLE_ROOTS: &str = "heap-cycle-roots";
/// Those of ZGC and Shenandoah, where any collection may turn out to be the last.
const MARKED_ROOTS: &str = "heap-marked-roots";
/// How many cycles try to write the graph of a full heap. After those, only a full GC does.
const CYCLES_FOR_FULL_HEAP: u32 = 3;

/// What one census is to hold.
#[derive(Clone, Default)]
pub struct Order {
    /// Whether a user is waiting for it.
    pub is_awaited: bool,
    /// Whether the heap has run out, so that making way for the collector is of no use.
    pub is_urgent: bool,
    /// Whether it is only the standing order of `detail=auto`, which a cycle may pass over.
    pub is_routine: bool,
    pub graph: Option<Arc<GraphOrder>>,
    /// Whether `graph` is the one that `detail=refs` or `holders` adds to every census.
    pub is_standing: bool,
    /// The graph is written only if more bytes than this are alive.
    pub graph_above: u64,
    /// For a full GC, a graph to write if it leaves the heap full. For a cycle, the condition on `graph`.
    pub if_full: Option<IfFull>,
}

/// The order for one graph of a heap that is nearly full.
#[derive(Clone)]
pub struct IfFull {
    pub graph: Arc<GraphOrder>,
    /// How much of the heap must be alive, from 0 to 1.
    pub share: f64,
}

impl IfFull {
    pub fn is_due(&self, live: u64, capacity: u64) -> bool {
        self.graph.is_open() && live as f64 > capacity as f64 * self.share
    }
}

impl Order {
    /// The graph that is still to be written, if any.
    pub fn graph(&self) -> Option<&GraphOrder> {
        self.graph.as_deref().filter(|graph| graph.is_open())
    }

    /// Whether the cycle was requested for this, so that giving up would waste it.
    pub fn insists(&self) -> bool {
        self.is_awaited || self.graph_above > 0
    }

    /// Whether a census that has found so many bytes alive is to have a graph.
    pub fn wants_graph(&self, live: u64, capacity: u64) -> bool {
        let is_full_enough = self.if_full.as_ref().is_none_or(|it| it.is_due(live, capacity));
        self.is_standing || self.graph().is_some() && live > self.graph_above && is_full_enough
    }
}

#[derive(Clone, Default)]
struct State {
    /// A request, and the kind of collection that it is for. One for a concurrent census must not
    /// lengthen a full GC that comes in between, unless the JVM does little else.
    request: Option<(GcKind, Order)>,
    /// The order of a thread that is about to throw an `OutOfMemoryError`. Any collection may serve it.
    for_error: Option<Order>,
    if_full: Option<IfFull>,
    /// Whether the last cycle found the heap full, and how many have.
    is_full: bool,
    full_cycles: u32,
}

pub struct Orders {
    /// What the `detail` option asks of every census.
    pub standing: Order,
    state: Mutex<State>,
    /// Held while the state and the hooks are changed together.
    changing: Mutex<()>,
}

impl Orders {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let is_standing = context.detail.needs_graph();
        let graph = || GraphOrder::new(context, false, Pipe::waking(context.signal.clone()));
        let standing = Order {
            is_routine: context.detail == Detail::Auto,
            graph: is_standing.then(graph).transpose()?.map(Arc::new),
            is_standing,
            ..Order::default()
        };
        Ok(Self { standing, state: Mutex::default(), changing: Mutex::default() })
    }

    pub fn get(&self, kind: GcKind) -> Order {
        self.given(&lock(&self.state), kind, false)
    }

    pub fn for_full_gc(&self, is_thrashing: bool) -> Order {
        self.given(&lock(&self.state), GcKind::Full, is_thrashing)
    }

    /// The time of the graph of a nearly full heap, if its collection began at `time_ms` or later.
    pub fn full_heap_since(&self, time_ms: u64) -> Option<u64> {
        let graph = lock(&self.state).if_full.clone()?.graph;
        graph.pipe.time_ms().filter(|&it| it >= time_ms && graph.pipe.is_complete())
    }

    /// The order for a cycle that the program is waiting for: the class counts, and a graph only if
    /// the heap turns out to be full.
    pub fn last_chance(&self) -> Order {
        let if_full = lock(&self.state).if_full.clone();
        let graph = if_full.as_ref().map(|it| it.graph.clone());
        Order { graph, if_full, ..Order::default() }
    }

    fn given(&self, state: &State, kind: GcKind, is_thrashing: bool) -> Order {
        let if_full = state.if_full.clone().filter(|it| it.graph.is_open());
        let is_users_graph = |order: &Order| order.is_awaited && order.graph().is_some();
        let request = (state.request.as_ref())
            .filter(|(wanted, order)| *wanted == kind || is_thrashing && is_users_graph(order));
        // A user comes first, since the failing thread asks again and the JVM may not outlive that.
        if let Some(order) = state.for_error.as_ref().filter(|it| it.graph().is_some())
            && request.is_none_or(|(_, order)| !is_users_graph(order))
        {
            return order.clone();
        }
        let order = request.map_or(&self.standing, |(_, order)| order).clone();
        match (kind, if_full) {
            (GcKind::Full, if_full) => Order { if_full, ..order },
            // A cycle must know from its start that it is to give a graph, so that is the next one.
            (_, Some(if_full)) if state.is_full && !order.is_awaited => {
                let graph = Some(if_full.graph.clone());
                Order { graph, if_full: Some(if_full), ..Order::default() }
            }
            _ => order,
        }
    }

    /// Changes the state, and has the root hooks in that censuses then need.
    fn change(&self, hooks: &Hooks, change: impl FnOnce(&mut State)) -> Result<(), Error> {
        let _changing = lock(&self.changing);
        let mut state = lock(&self.state).clone();
        change(&mut state);
        let [full_gcs_rest, cycles_rest] = [GcKind::Full, GcKind::Concurrent].map(|kind| {
            let order = self.given(&state, kind, kind == GcKind::Full);
            order.graph.is_none() && order.if_full.is_none()
        });
        // The hooks go in first, so that a collection that sees an order has all its roots.
        hooks.rest(FULL_GC_ROOTS, full_gcs_rest)?;
        hooks.rest(CYCLE_ROOTS, cycles_rest)?;
        hooks.rest(MARKED_ROOTS, full_gcs_rest && cycles_rest)?;
        *lock(&self.state) = state;
        Ok(())
    }

    /// Sets or ends a request.
    pub fn set(&self, request: Option<(GcKind, Order)>, hooks: &Hooks) -> Result<(), Error> {
        self.change(hooks, |state| state.request = request)
    }

    /// Sets or ends the order of a failing thread.
    pub fn set_for_error(&self, order: Option<Order>, hooks: &Hooks) -> Result<(), Error> {
        self.change(hooks, |state| state.for_error = order)
    }

    /// It takes the place of any other.
    pub fn set_if_full(&self, order: &IfFull, hooks: &Hooks) -> Result<(), Error> {
        let is_same = |it: &IfFull| Arc::ptr_eq(&it.graph, &order.graph);
        if lock(&self.state).if_full.as_ref().is_some_and(is_same) {
            return Ok(());
        }
        self.change(hooks, |state| {
            (state.if_full, state.is_full, state.full_cycles) = (Some(order.clone()), false, 0);
        })
    }

    /// Notes how full a census has found the heap.
    pub fn note_census(&self, live: u64, capacity: u64, hooks: &Hooks) {
        let State { if_full, is_full: was_full, full_cycles, .. } = lock(&self.state).clone();
        let is_full = if_full.is_some_and(|it| it.is_due(live, capacity))
            && full_cycles < CYCLES_FOR_FULL_HEAP;
        if is_full || was_full {
            // Without its root hooks the next cycle gives no graph, which is all that is lost.
            let _ = self.change(hooks, |state| {
                (state.is_full, state.full_cycles) = (is_full, full_cycles + u32::from(is_full));
            });
        }
    }
}
