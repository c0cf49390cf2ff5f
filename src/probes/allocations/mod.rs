//! The `allocations` probe: samples allocations with their stacks, and follows each object for as
//! long as it lives. A graph of the heap then has the samples that are alive.

mod followed;
mod live;
pub(super) mod pace;
mod sampler;
pub(super) mod site;
mod steer;
mod store;
mod traces;
mod young;

use std::sync::{Arc, Mutex, Weak};

pub use live::LiveSamples;
use pace::Rate;
use sampler::Sampler;
use steer::{Allocate, Outside, Refill, Steering};
use store::Store;
use young::Young;

use super::actions::on_entry;
use super::events::positive;
use super::timer::{Timer, Timing};
use super::{Context, Error, Hooks, Kind, Probe, lock, now_ms};
use crate::hotspot::{self, Colouring, EdenPaths, Jvmti, Objects, Stacks, Tlabs, WeakHandles};
use crate::patch::Action;
use crate::recording::Entry;
use crate::table::Collector;

pub(super) const KIND: Kind = Kind { name: "allocations", early: false, create };

/// That of the probe that was turned on last. A heap probe may come and go on its own.
static SAMPLER: Mutex<Weak<Sampler>> = Mutex::new(Weak::new());

struct Allocations {
    hooks: Hooks,
    sampler: Arc<Sampler>,
    eden_paths: EdenPaths,
    capacity: usize,
    stack_bytes: usize,
    /// Present while it is on.
    handles: Option<WeakHandles>,
}

/// The samples that have not been found dead, if the probe is on.
///
/// # Safety
/// A pause must be in progress, and must have moved all that it is going to. On ZGC and Shenandoah it is
/// enough that a cycle has cleared its weak handles, and only the addresses of objects that it has
/// marked can be relied on.
pub unsafe fn live_samples(objects: &Objects) -> Option<LiveSamples> {
    let sampler = lock(&SAMPLER).upgrade()?;
    // SAFETY: the caller's contract.
    unsafe { sampler.live(objects) }
}

/// The slots that samples are followed by, rising. A full GC updates them along with the roots.
pub fn weak_slots() -> Arc<[usize]> {
    let sampler = lock(&SAMPLER).upgrade();
    sampler.and_then(|sampler| sampler.slots()).unwrap_or_default()
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    context.require_known_collector(KIND.name)?;
    let vm = context.vm;
    let humongous = match vm.collector() {
        Some(Collector::G1) => {
            let size = vm.structs.field("G1HeapRegion::GrainBytes|HeapRegion::GrainBytes")?;
            // SAFETY: a `size_t` of the library, which is final once the heap exists.
            Some(unsafe { hotspot::read::<u64>(size) } / 2)
        }
        Some(Collector::Serial | Collector::Parallel | Collector::Cms) => None,
        _ if context.optional_value("allocations-concurrent-handles")?.is_some() => None,
        other => {
            let name = other.map_or("this collector".into(), |it| it.to_string());
            return Err(Error::Refused(format!("it does not support {name} on this JVM")));
        }
    };
    let (mut colouring, mut young) = Default::default();
    if context.optional_symbol_name("allocations-colour")?.is_some() {
        let variables =
            [context.symbol("allocations-shift")?, context.symbol("allocations-colour")?];
        // SAFETY: the rows name those two variables.
        colouring = unsafe { Colouring::new(variables) };
        young = Some(Young::new(context, colouring)?);
    }
    if !vm.flag("UseTLAB")? {
        return Err(Error::Refused("it needs allocation buffers; leave out -XX:-UseTLAB".into()));
    }
    let number = |name| positive(context, &format!("allocations-{name}"));
    let (least, most) = (number("min-interval")? as u64, number("max-interval")? as u64);
    let sampler = Arc::new(Sampler {
        vm,
        stacks: Stacks::new(vm, &context.table)?,
        rate: Rate::new(least..=most.max(least), number("per-second")? as u64, now_ms() << 20),
        humongous,
        colouring,
        young,
        timer: Timer::default(),
        store: Mutex::default(),
    });
    let true_end = context.optional_integer("allocations-true-end")?.map(|it| it as usize);
    let steering = Steering { sampler: sampler.clone(), tlabs: Tlabs::new(vm, true_end)?.into() };
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        let sampler = sampler.clone();
        Ok(Action::Around(match &*row.action {
            "allocate" => {
                // SAFETY: the row names a function without parameters that gives a pointer.
                let current = unsafe { context.function("allocations-current-thread") }?;
                Arc::new(Allocate(steering.clone(), current))
            }
            "refill" => Arc::new(Refill(steering.clone(), row.argument)),
            "outside" => Arc::new(Outside(steering.clone())),
            "hide-young" => {
                // SAFETY: the row has this called by the driver, as it is about to mark the roots.
                let hide = |young: &Young, followed: &mut _| unsafe { young.hide(followed) };
                return Ok(on_entry(move |_| sampler.with_young(hide)));
            }
            "put-young-back" => {
                return Ok(on_entry(move |call| {
                    sampler.with_young(|young, followed| {
                        if young.is_at(call.arg(0)) {
                            // SAFETY: the row has this called by a driver, as it is about to choose pages.
                            unsafe { young.put_back(followed) };
                        }
                    });
                }));
            }
            _ => return Err(Error::unknown_action(row)),
        }))
    })?;
    let (eden_paths, capacity) = (eden_paths(context)?, number("followed")?);
    let stack_bytes = number("stack-bytes")?;
    Ok(Box::new(Allocations { hooks, sampler, eden_paths, capacity, stack_bytes, handles: None }))
}

fn eden_paths(context: &Context) -> Result<EdenPaths, Error> {
    let Some(bytecodes) = context.optional_symbol_name("allocations-bytecodes")? else {
        return Ok(EdenPaths::default());
    };
    let (image, names) = (&context.vm.image, context.text("allocations-stub-names")?);
    let stubs = image.find(context.symbol_name("allocations-stubs")?)?;
    // SAFETY: the VM is up, and the rows name those two tables.
    Ok(unsafe { EdenPaths::find(context.vm, &image.find(bytecodes)?, &stubs, names) }?)
}

impl Probe for Allocations {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        let jvmti = Jvmti::get().ok_or_else(|| Error::Refused("JNI is not available".into()))?;
        let handles = jvmti.weak_handles(self.capacity).map_err(Error::Refused)?;
        let store = Store::new(handles.slots().collect(), self.stack_bytes, now_ms());
        self.disable();
        *lock(&self.sampler.store) = Some(store);
        *lock(&SAMPLER) = Arc::downgrade(&self.sampler);
        self.handles = Some(handles);
        self.hooks.apply().inspect_err(|_| self.disable())?;
        self.eden_paths.set_closed(true);
        Ok(())
    }

    fn disable(&mut self) {
        self.eden_paths.set_closed(false);
        self.hooks.disarm();
        // A hook that is still running finds no store, so the handles are free to go.
        let store = lock(&self.sampler.store).take();
        drop((store, self.handles.take()));
    }

    fn drain(&mut self, _entries: &mut Vec<Entry>) {}

    fn timings(&self) -> Vec<Timing> {
        vec![Timing { name: "allocations-sample".into(), latency: self.sampler.timer.latency() }]
    }
}

impl Drop for Allocations {
    fn drop(&mut self) {
        self.disable();
    }
}
