//! The `native` probe: samples what libraries get from `malloc`, `new` and `mmap`, with its stacks, and
//! forgets the samples that are freed. A graph then has those that are left.
//!
//! Its hooks run wherever those functions are called: on any thread, as it starts or ends, in a signal
//! handler, within the loader, after a `fork`. So they keep to these rules.
//!
//! - They never allocate, and use no thread-local variable, which the loader may allocate on first use.
//! - They never wait. A lock is only ever tried, and what is busy is done without.
//! - They call the real function with nothing held, so an exception or a `longjmp` may leave it.
//! - They read stacks and unwind tables through the kernel, so a wrong address cannot fault. They open no file.
//! - They work for good, since the program may have kept their addresses. What each call uses is static,
//!   the rest is behind a lock, and this library is never unloaded.

mod functions;
mod graph;
mod modules;
mod names;
mod sampler;
mod sites;
mod table;
mod unwind;

use std::sync::Arc;

pub use graph::write_samples;
pub use names::name_frames;
use sampler::{Limits, Sampler};

use super::actions::on_exit;
use super::events::positive;
use super::timer::{Timer, Timing};
use super::{Context, Error, Hooks, Kind, Probe};
use crate::hotspot::{CurrentThread, Vm};
use crate::patch::{Imports, can_read_directly};
use crate::recording::Entry;

pub(super) const KIND: Kind = Kind { name: "native", early: false, create };

struct Native {
    vm: &'static Vm,
    hooks: Hooks,
    imports: Imports,
    threads: Arc<CurrentThread>,
    timer: Arc<Timer>,
    limits: Limits,
    is_on: bool,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    if !can_read_directly() {
        return Err(Error::Refused("it needs process_vm_readv, which is forbidden here".into()));
    }
    let (vm, number) = (context.vm, |name| positive(context, &format!("native-{name}")));
    let (least, most) = (number("min-interval")? as u64, number("max-interval")? as u64);
    let limits = Limits {
        intervals: least..=most.max(least),
        per_second: number("per-second")? as u64,
        name_bytes: number("name-bytes")?,
    };
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        let signal = context.signal.clone();
        match &*row.action {
            "loaded" => Ok(on_exit(move |_| signal.wake())),
            _ => Err(Error::unknown_action(row)),
        }
    })?;
    let threads = Arc::new(CurrentThread::new(vm, &context.table)?);
    let imports = functions::imports(vm.image.range().start)?;
    Ok(Box::new(Native {
        vm,
        hooks,
        imports,
        threads,
        timer: Arc::default(),
        limits,
        is_on: false,
    }))
}

impl Probe for Native {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    /// Sampling begins when every library's `free` is hooked.
    fn enable(&mut self) -> Result<(), Error> {
        let sampler = Sampler::new(self.vm, self.threads.clone(), self.timer.clone(), &self.limits);
        let sampler = sampler.ok_or_else(|| Error::Refused("there is no memory for it".into()))?;
        self.is_on = true;
        let started = self.hooks.apply().and_then(|()| Ok(self.imports.arm()?));
        started.and_then(|_| sampler::replace(Some(sampler))).inspect_err(|_| self.disable())
    }

    /// A slot that cannot be restored passes its calls on, and [`remove`](Self::remove) tells of it.
    fn disable(&mut self) {
        if std::mem::take(&mut self.is_on) {
            self.hooks.disarm();
            let _ = (sampler::replace(None), self.imports.disarm());
        }
    }

    fn remove(&mut self) -> Result<(), Error> {
        self.disable();
        self.hooks.remove().and(self.imports.disarm().map_err(Error::from))
    }

    fn drain(&mut self, _entries: &mut Vec<Entry>) {
        if self.is_on {
            sampler::pass_on_panic();
        }
    }

    fn maintain(&mut self) {
        if self.is_on {
            sampler::maintain();
            // A page that cannot be made writable now is tried again in a second.
            let _ = self.imports.arm();
            name_frames();
        }
    }

    fn polls(&self) -> bool {
        true
    }

    fn timings(&self) -> Vec<Timing> {
        vec![Timing { name: "native-sample".into(), latency: self.timer.latency() }]
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        self.disable();
    }
}
