//! A census on demand.
//!
//! Only a Java thread inside the VM may ask for a collection. JVMTI's `ForceGarbageCollection` gets
//! there, and asks for a full GC. Where the collector has a concurrent cycle, a hook changes the
//! cause of that one call to a cause that starts a cycle, whatever the flags say of `System.gc()`.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Heap;
use crate::hotspot::Jvmti;
use crate::probes::collections::{Causes, on_entry};
use crate::probes::{CensusTaker, Context, Detail, Error, Hooks, lock};

/// How often to ask again. The collector declines while it is busy with an earlier cycle, or with
/// the mixed GCs that follow one.
const RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
/// How long the collector may decline.
const PATIENCE: Duration = Duration::from_secs(600);

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

pub struct Requests {
    heap: Arc<Heap>,
    /// The hook on `collect`. It is apart from the probe's, so that no switch can take it out between
    /// the decision to ask and the call, which would then be for a full GC.
    redirect: Option<Hooks>,
    one_at_a_time: Mutex<()>,
}

impl Requests {
    pub(super) fn new(context: &Context, heap: Arc<Heap>, causes: Causes) -> Result<Self, Error> {
        let redirect = |_| {
            let cause = causes.number(context.text("request-cause")?)? as usize;
            let hooks = Hooks::new(context, &["heap-request"], |row| {
                let argument = row.argument;
                match &*row.action {
                    "replace-cause" => Ok(on_entry(move |call| {
                        if IS_ASKING.get() {
                            call.set_arg(argument, cause);
                        }
                    })),
                    _ => Err(Error::unknown_action(row)),
                }
            })?;
            match hooks.has_action("replace-cause")? {
                true => Ok(hooks),
                false => Err(Error::Refused("the hook table has no way to start a cycle".into())),
            }
        };
        let redirect = heap.cycles.as_ref().map(redirect).transpose()?;
        Ok(Self { heap, redirect, one_at_a_time: Mutex::new(()) })
    }

    fn collect(&self) -> Result<(), Error> {
        let jvmti = Jvmti::get().ok_or_else(|| Error::Refused("the JVM offers no JVMTI".into()))?;
        if let (Some(redirect), Some(cycles)) = (&self.redirect, &self.heap.cycles) {
            redirect.apply()?;
            cycles.collector.want_cycle();
        }
        IS_ASKING.set(true);
        let collected = jvmti.force_gc();
        IS_ASKING.set(false);
        self.redirect.iter().for_each(Hooks::disarm);
        collected.map_err(Error::Refused)
    }

    fn await_census(&self) -> Result<u64, Error> {
        let heap = &*self.heap;
        let (after, generation) = (heap.begun.load(SeqCst), heap.hooks().generation());
        let (mut busy_at, mut ask_at) = (Instant::now(), Instant::now());
        loop {
            if heap.hooks().generation() != generation || !heap.hooks().is_whole() {
                return Err(Error::Refused("the heap probe, or one of its hooks, is off".into()));
            } else if busy_at.elapsed() > PATIENCE {
                return Err(Error::Refused("the collector did not start a collection".into()));
            } else if heap.cycles.as_ref().is_some_and(|it| it.progress(heap).is_some()) {
                busy_at = Instant::now();
            } else if ask_at <= Instant::now() {
                self.collect()?;
                ask_at = Instant::now() + (busy_at.elapsed() / 4).clamp(RETRY, SLOWEST_RETRY);
            }
            if let Some(outcome) = heap.outbox.await_newer(after, RETRY / 5) {
                return outcome.map_err(|reason| Error::Refused(format!("no census: {reason}")));
            }
        }
    }
}

impl CensusTaker for Requests {
    fn take(&self, detail: Option<Detail>, allow_pause: bool) -> Result<u64, Error> {
        if self.needs_pause() && !allow_pause {
            return Err(Error::Refused(
                "on this collector a census needs a full GC, which stops the application".into(),
            ));
        }
        let _turn = lock(&self.one_at_a_time);
        let census = self.heap.request(detail).and_then(|()| self.await_census());
        self.heap.request(None)?;
        census
    }

    fn needs_pause(&self) -> bool {
        self.redirect.is_none()
    }

    fn progress(&self) -> (&'static str, Option<u8>) {
        match &self.heap.cycles {
            Some(cycles) => cycles.progress(&self.heap).unwrap_or(("starting a cycle", None)),
            None => ("collecting", None),
        }
    }
}
