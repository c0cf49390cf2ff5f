//! What an adapter is given, and what it must do.

use std::sync::{Arc, Weak};

use crate::hotspot::{CollectedHeap, Jvmti, ObjectModel, Refusal, StandIn};
use crate::patch::{Action, Call};
use crate::probes::collections::Event;
use crate::probes::heap::consumers::Consumers;
use crate::probes::heap::orders::Orders;
use crate::probes::heap::outbox::Outbox;
use crate::probes::heap::roots::Roots;
use crate::probes::heap::timeline::Timeline;
use crate::probes::{Context, Error, Hooks};
use crate::table::HookRow;

/// The parts of the probe that are the same for every collector.
#[derive(Clone)]
pub struct Parts {
    pub model: Arc<ObjectModel>,
    pub heap: CollectedHeap,
    pub timeline: Arc<Timeline>,
    pub orders: Arc<Orders>,
    pub roots: Arc<Roots>,
    pub consumers: Arc<Consumers>,
    pub outbox: Arc<Outbox>,
}

pub trait Adapter: Send + Sync {
    /// What a hook does whose action is this collector's own.
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error>;

    /// Fails if the hooks that resolved are not enough.
    fn accept(&self, _hooks: &Hooks) -> Result<(), Error> {
        Ok(())
    }

    fn follow(&self, event: Event);

    /// Whether a full GC is being counted.
    fn is_in_full_gc(&self) -> bool {
        false
    }

    /// Called when the hooks' generation has changed, and before any is taken out.
    fn stand_down(&self) {}

    /// Frees what an unfinished collection has left. The hooks are out.
    fn release(&self);

    /// Its concurrent cycle, if it has one.
    fn concurrent(&self) -> Option<&dyn Concurrent> {
        None
    }

    /// The agent's own cycle, where the collector has none.
    fn own_cycles(&self) -> Option<&dyn OwnCycle> {
        None
    }
}

/// What the user is told of the work in progress, with how many percent of it are done.
pub type Progress = (&'static str, Option<u8>);

pub trait Concurrent {
    /// What the cycle in progress is at; `None` if none is known to be running.
    fn progress(&self) -> Option<Progress>;

    /// Fails if no cycle can give a graph with the hooks that resolved.
    fn accept_graph(&self, _hooks: &Hooks) -> Result<(), Error> {
        Ok(())
    }

    /// Whether it is worth calling `collect` now, to come closer to a cycle.
    fn is_ready(&self) -> bool {
        true
    }

    /// Has a cycle start with no such call, if that can be done.
    fn start_cycle(&self) -> bool {
        false
    }

    /// The cause to give that call, which is about to begin.
    fn prepare_request(&self) -> u32;

    /// Has `collect` make that call.
    fn request(&self, collect: &mut dyn FnMut()) -> Result<(), Error> {
        collect();
        Ok(())
    }

    /// Called when nobody is waiting for a cycle any more.
    fn end_requests(&self) {}

    /// Whether a call whose cause is left alone is for a full GC.
    fn has_full_gc_on_demand(&self) -> bool {
        true
    }
}

pub trait OwnCycle {
    /// Why this JVM cannot have one, if it cannot. The first call takes milliseconds.
    fn obstacle(&self) -> Option<&str>;

    /// The bytes of the heap that may stay empty however full the rest is.
    fn unusable(&self) -> u64;

    /// As [`Concurrent::progress`].
    fn progress(&self) -> Option<Progress>;

    /// Runs a whole cycle, whose outcome goes to the outbox. The calling thread is in the JVM meanwhile, as
    /// for [`Jvmti::force_gc`].
    fn run(&self, jvmti: &Jvmti, stand_in: &StandIn) -> Result<(), Refusal>;

    /// Restores the entries of the functions that it hooks. A cycle that is in progress does that as it ends.
    fn remove(&self) -> Result<(), Error>;
}

/// Fails unless some hook with that action has resolved.
pub fn require(hooks: &Hooks, action: &str) -> Result<(), Error> {
    let missing = format!("the hook table has no working hook for the action {action:?}");
    let reasons = [&[missing], hooks.unresolved()].concat();
    hooks.has_action(action)?.then_some(()).ok_or(Error::Refused(reasons.join("; ")))
}

/// Fails unless the value called `name`, which all rows for this collector come with, is there for this JVM.
pub fn require_rows(context: &Context, name: &str) -> Result<(), Error> {
    let (collector, release) =
        (context.vm.collector().map(|it| it.to_string()), context.vm.release);
    context.optional_value(name)?.map(drop).ok_or_else(|| {
        Error::Refused(format!(
            "{} is not supported on JDK {release} for {}; `hookspot why` reads its heap dumps",
            collector.unwrap_or_default(),
            std::env::consts::ARCH
        ))
    })
}

/// A handler that calls `run` on the adapter. The hooks belong to what the adapter holds, so they
/// must not keep it alive.
pub fn weakly<A, F: Fn(&A, &Call)>(adapter: &Arc<A>, run: F) -> impl Fn(&mut Call) + use<A, F> {
    let adapter: Weak<A> = Arc::downgrade(adapter);
    move |call| {
        adapter.upgrade().inspect(|adapter| run(adapter, call));
    }
}
