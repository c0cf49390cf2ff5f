//! The `heap` probe: a census of live objects from each full GC and each concurrent cycle.
//!
//! An adapter follows its collector and yields a [`LiveSet`]. The consumers turn that into a census,
//! which waits in the outbox for the writer thread. `docs/heap-internals.md` says where each
//! collector is hooked, and why that is exact.

mod bits;
mod budget;
mod cards;
mod census;
mod clock;
mod collectors;
mod consumers;
mod errors;
mod floor;
mod graph;
mod levels;
mod live_set;
mod marker;
mod orders;
mod outbox;
mod pacer;
mod queue;
mod request;
mod roots;
mod stop;
mod taker;
#[cfg(test)]
mod tests;
mod timeline;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub use self::budget::{CpuBudget, Rest, processors};
pub use self::clock::thread_time;
use self::collectors::{Adapter, Parts};
use self::consumers::Consumers;
pub use self::errors::Errors;
pub use self::graph::{Chunk, GraphOrder, Pipe, Start};
pub use self::live_set::{Handle, LiveSet};
pub use self::orders::IfFull;
use self::orders::Orders;
use self::outbox::Outbox;
pub use self::outbox::Receipt;
use self::request::Requests;
pub use self::stop::Stop;
pub use self::taker::{CensusRequest, CensusTaker, HeapReading, NoCensus};
use self::timeline::Timeline;
use super::actions::{on_entry, on_exit};
use super::collections::{self, Causes};
use super::{Context, Error, Hooks, Kind, Probe};
use crate::hotspot::{CollectedHeap, Fields, HiddenSuffix, Klasses, ObjectModel, Objects};
use crate::patch::{self, Action};
use crate::recording::Entry;
use crate::table::HookRow;

pub const KIND: Kind = Kind { name: "heap", early: false, create };

/// How long a detach waits for the class counts of a census that is under way.
const DETACH_PATIENCE: Duration = Duration::from_secs(3);

/// The threads' tables for counting are static, so only one probe may be on at a time.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

struct HeapProbe {
    is_on: bool,
    parts: Parts,
    adapter: Arc<dyn Adapter>,
    requests: Arc<Requests>,
    errors: Arc<Errors>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    context.require_known_collector(KIND.name)?;
    let (make_adapter, vm) = (collectors::maker_for(context)?, context.vm);
    let [max, used, iterate] =
        ["heap-max", "heap-used", "heap-iterate"].map(|it| context.symbol(it));
    let model = Arc::new(collectors::model_for(context, object_model(context)?)?);
    // SAFETY: the rows name those members of this heap's class.
    let heap = unsafe { CollectedHeap::new(vm, [max?, used?, iterate?]) }?;
    let parts = Parts {
        model,
        heap,
        timeline: Arc::new(Timeline::new(heap.max, context.signal.clone())),
        orders: Arc::new(Orders::new(context)?),
        roots: Arc::default(),
        consumers: Arc::new(Consumers::new()),
        outbox: Arc::new(Outbox::new(context.signal.clone())),
    };
    let adapter = make_adapter(context, parts.clone())?;
    let causes = Causes::new(context)?;
    let mut hooks = Hooks::new(context, &[collections::ROWS, KIND.name], |row| {
        if row.probe != collections::ROWS {
            return shared_action(&parts, row).map_or_else(|| adapter.clone().action(row), Ok);
        }
        let adapter = Arc::downgrade(&adapter);
        causes.action(context, row, move |event| {
            adapter.upgrade().inspect(|adapter| adapter.follow(event));
        })
    })?;
    adapter.accept(&hooks)?;
    let weak = Arc::downgrade(&adapter);
    hooks.before_switch(move || {
        weak.upgrade().inspect(|adapter| adapter.stand_down());
    });
    parts.orders.set(None, &hooks)?;
    parts.timeline.set_hooks(hooks);
    let requests = Arc::new(Requests::new(context, parts.clone(), adapter.clone())?);
    let errors = Arc::new(Errors::new(parts.clone(), requests.clone()));
    Ok(Box::new(HeapProbe { is_on: false, parts, adapter, requests, errors }))
}

fn object_model(context: &Context) -> Result<ObjectModel, Error> {
    let vm = context.vm;
    let vtable = vm.image.find(context.symbol_name("mirror-vtable")?)?;
    let [size_slot] = patch::find_slots(&vm.image, &vtable, context.symbol("mirror-size")?)[..]
    else {
        return Err(Error::Refused("Klass::oop_size is not in its vtable".into()));
    };
    // An object's vtable pointer skips the offset to top and the type information.
    let objects = Objects::new(vm, size_slot - vtable.address - 16)?;
    let hidden_suffix = match context.text("hidden-class-suffix")? {
        "address" => HiddenSuffix::Address,
        "name" => HiddenSuffix::InName,
        "none" => HiddenSuffix::None,
        other => return Err(Error::Refused(format!("{other:?} is no hidden-class-suffix"))),
    };
    let readers = (objects, Klasses::new(vm)?, Fields::new(vm)?);
    let statics = [context.symbol("loader-data-offset")?, context.symbol("bootstrap-loader-data")?];
    // SAFETY: the rows name those variables, and the VM is up.
    Ok(unsafe {
        ObjectModel::new(readers, statics, hidden_suffix, context.text("filler-classes")?)
    })
}

/// The actions that are the same on every collector. The timeline owns the hooks, so their handlers
/// must not keep it alive.
fn shared_action(parts: &Parts, row: &HookRow) -> Option<Action> {
    let timeline = Arc::downgrade(&parts.timeline);
    Some(match &*row.action {
        "stop" => on_entry(move |_| {
            timeline.upgrade().inspect(|it| it.is_exiting.store(true, SeqCst));
        }),
        "note-failed-allocation" => errors::allocation_action(parts, row),
        action @ ("note-root" | "note-narrow-root") => {
            let (narrow, argument) = (action == "note-narrow-root", row.argument);
            let (roots, objects) = (Arc::downgrade(&parts.roots), parts.model.objects.clone());
            on_exit(move |call| {
                if let Some((roots, timeline)) = roots.upgrade().zip(timeline.upgrade()) {
                    let (closure, slot) = (call.arg(0), call.arg(argument));
                    // SAFETY: the row names a `do_oop`, whose argument is the address of a reference.
                    unsafe { roots.note(&objects, closure, slot, narrow, timeline.pause()) }
                }
            })
        }
        _ => return None,
    })
}

impl Probe for HeapProbe {
    fn hooks(&self) -> &Hooks {
        self.parts.timeline.hooks()
    }

    fn enable(&mut self) -> Result<(), Error> {
        if !self.is_on && IS_TAKEN.swap(true, SeqCst) {
            return Err(Error::Refused(
                "another command is using it; try again in a moment".into(),
            ));
        }
        self.is_on = true;
        self.parts.timeline.is_detaching.store(false, SeqCst);
        self.errors.enable();
        self.hooks().apply().inspect_err(|_| self.disable())
    }

    fn disable(&mut self) {
        self.errors.disable();
        self.hooks().disarm();
        if std::mem::take(&mut self.is_on) {
            self.adapter.release();
            IS_TAKEN.store(false, SeqCst);
        }
    }

    fn remove(&mut self) -> Result<(), Error> {
        let (timeline, start) = (&self.parts.timeline, Instant::now());
        timeline.is_detaching.store(true, SeqCst);
        // A full GC counts as work before it stops counting as in progress.
        while (self.adapter.is_in_full_gc() || timeline.is_at_work())
            && !self.hooks().panicked()
            && start.elapsed() < DETACH_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.disable();
        let own = self.adapter.own_cycles().map_or(Ok(()), |it| it.remove());
        self.errors.remove().and(own).and(self.hooks().remove())
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        self.parts.outbox.drain(entries);
        self.parts.timeline.levels.drain(entries);
    }
}

/// The way to ask `probe` for a census, if it is the heap probe.
pub fn census_taker(probe: &dyn Probe) -> Option<Arc<dyn CensusTaker>> {
    Some((probe as &dyn Any).downcast_ref::<HeapProbe>()?.requests.clone())
}

/// The watch for `OutOfMemoryError`s of `probe`, if it is the heap probe.
pub fn errors(probe: &dyn Probe) -> Option<Arc<Errors>> {
    Some((probe as &dyn Any).downcast_ref::<HeapProbe>()?.errors.clone())
}
