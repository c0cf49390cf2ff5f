//! What the next censuses are to hold.

use std::sync::{Arc, Mutex};

use super::graph::GraphOrder;
use crate::probes::{Detail, Error, Hooks, lock};
use crate::recording::GcKind;

/// The groups of hooks that note roots, which are in only while they are needed.
const FULL_GC_ROOTS: &str = "heap-full-gc-roots";
const CYCLE_ROOTS: &str = "heap-cycle-roots";

/// What one census is to hold.
#[derive(Clone, Default)]
pub struct Order {
    pub detail: Detail,
    /// Whether a user is waiting for it.
    pub is_awaited: bool,
    pub graph: Option<Arc<GraphOrder>>,
    /// The generation of the hooks when it was given.
    pub generation: u64,
}

impl Order {
    /// The graph that is still to be written, if any.
    pub fn graph(&self) -> Option<&GraphOrder> {
        self.graph.as_deref().filter(|graph| graph.is_open())
    }
}

pub struct Orders {
    /// The `detail` option.
    pub standing: Detail,
    /// A request, and the kind of collection that it is for. One for a concurrent census must not
    /// lengthen a full GC that comes in between.
    request: Mutex<Option<(GcKind, Order)>>,
}

impl Orders {
    pub fn new(standing: Detail) -> Self {
        Self { standing, request: Mutex::new(None) }
    }

    pub fn get(&self, kind: GcKind) -> Order {
        self.given(&lock(&self.request), kind)
    }

    fn given(&self, request: &Option<(GcKind, Order)>, kind: GcKind) -> Order {
        match request {
            Some((wanted, order)) if *wanted == kind => order.clone(),
            _ => Order { detail: self.standing, ..Order::default() },
        }
    }

    /// Sets or ends a request, and has the root hooks in that censuses now need.
    pub fn set(&self, request: Option<(GcKind, Order)>, hooks: &Hooks) -> Result<(), Error> {
        let rests = |kind, most| {
            let order = self.given(&request, kind);
            order.detail <= most && order.graph.is_none()
        };
        // The hooks go in first, so that a collection that sees the request has all its roots.
        hooks.rest(FULL_GC_ROOTS, rests(GcKind::Full, Detail::Auto))?;
        hooks.rest(CYCLE_ROOTS, rests(GcKind::Concurrent, Detail::Classes))?;
        *lock(&self.request) = request;
        Ok(())
    }
}
