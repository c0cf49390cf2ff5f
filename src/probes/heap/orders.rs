//! What the next censuses are to hold.

use std::sync::{Arc, Mutex};

use super::graph::GraphOrder;
use crate::probes::{Detail, Error, Hooks, lock};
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
    pub detail: Detail,
    /// Whether a user is waiting for it.
    pub is_awaited: bool,
    /// Whether it is only the standing order of `detail=auto`, which a cycle may pass over.
    pub is_routine: bool,
    pub graph: Option<Arc<GraphOrder>>,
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
}

#[derive(Clone, Default)]
struct State {
    /// A request, and the kind of collection that it is for. One for a concurrent census must not
    /// lengthen a full GC that comes in between.
    request: Option<(GcKind, Order)>,
    if_full: Option<IfFull>,
    /// Whether the last cycle found the heap full, and how many have.
    is_full: bool,
    full_cycles: u32,
}

pub struct Orders {
    /// The `detail` option.
    pub standing: Detail,
    state: Mutex<State>,
    /// Held while the state and the hooks are changed together.
    changing: Mutex<()>,
}

impl Orders {
    pub fn new(standing: Detail) -> Self {
        Self { standing, state: Mutex::default(), changing: Mutex::default() }
    }

    pub fn get(&self, kind: GcKind) -> Order {
        self.given(&lock(&self.state), kind)
    }

    /// The order for a cycle that the program is waiting for: the class counts, and a graph only if
    /// the heap turns out to be full.
    pub fn last_chance(&self) -> Order {
        let if_full = lock(&self.state).if_full.clone();
        let graph = if_full.as_ref().map(|it| it.graph.clone());
        Order { detail: Detail::Classes, graph, if_full, ..Order::default() }
    }

    fn given(&self, state: &State, kind: GcKind) -> Order {
        let if_full = state.if_full.clone().filter(|it| it.graph.is_open());
        let order = match (&state.request, &if_full) {
            (Some((wanted, order)), _) if *wanted == kind => order.clone(),
            // A cycle must know from its start that it is to give a graph, so that is the next one.
            (_, Some(IfFull { graph, .. })) if kind == GcKind::Concurrent && state.is_full => {
                let graph = Some(graph.clone());
                return Order { detail: Detail::Classes, graph, if_full, ..Order::default() };
            }
            _ => {
                let is_routine = self.standing == Detail::Auto;
                Order { detail: self.standing, is_routine, ..Order::default() }
            }
        };
        Order { if_full: if_full.filter(|_| kind == GcKind::Full), ..order }
    }

    /// Changes the state, and has the root hooks in that censuses then need.
    fn change(&self, hooks: &Hooks, change: impl FnOnce(&mut State)) -> Result<(), Error> {
        let _changing = lock(&self.changing);
        let mut state = lock(&self.state).clone();
        change(&mut state);
        let rests = |kind, most| {
            let order = self.given(&state, kind);
            order.detail <= most && order.graph.is_none() && order.if_full.is_none()
        };
        // The hooks go in first, so that a collection that sees an order has all its roots.
        hooks.rest(FULL_GC_ROOTS, rests(GcKind::Full, Detail::Auto))?;
        hooks.rest(CYCLE_ROOTS, rests(GcKind::Concurrent, Detail::Classes))?;
        let is_unused =
            rests(GcKind::Full, Detail::Auto) && rests(GcKind::Concurrent, Detail::Classes);
        hooks.rest(MARKED_ROOTS, is_unused)?;
        *lock(&self.state) = state;
        Ok(())
    }

    /// Sets or ends a request.
    pub fn set(&self, request: Option<(GcKind, Order)>, hooks: &Hooks) -> Result<(), Error> {
        self.change(hooks, |state| state.request = request)
    }

    /// Only the first call counts.
    pub fn set_if_full(&self, order: &IfFull, hooks: &Hooks) -> Result<(), Error> {
        let is_set = lock(&self.state).if_full.is_some();
        if is_set {
            Ok(())
        } else {
            self.change(hooks, |state| state.if_full = Some(order.clone()))
        }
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
