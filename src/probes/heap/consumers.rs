//! Runs the census, and any graph that was ordered, on a live set. It knows of no collector.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::budget::{self, BackOff, COUNTING_ADVANCE, CpuBudget};
use super::census::{self, Counts};
use super::clock::thread_time;
use super::graph;
use super::live_set::LiveSet;
use super::outbox::Taken;
use super::stop::Stop;
use super::timeline::Gc;
use crate::hotspot::ObjectModel;
use crate::probes::lock;
use crate::recording::{Census, GcKind, Summary};

/// What an adapter knows of a collection besides its live set.
pub struct Account<'a> {
    /// The live objects that it has counted itself.
    pub counted: &'a Counts,
    /// What that has cost.
    pub cpu: Duration,
    /// The collector's figure for the bytes in use, and the most that there can be.
    pub heap_used: u64,
    pub heap_max: u64,
    /// Why there can be no graph, if there cannot.
    pub obstacle: Option<Stop>,
    /// Given the bytes that the census counted besides, says how the collector's figures disagree.
    pub audit: &'a dyn Fn(u64) -> Option<String>,
}

pub struct Consumers {
    /// For counting the cycles that nobody has asked for.
    budget: Mutex<CpuBudget>,
    back_off: Mutex<BackOff>,
}

impl Consumers {
    pub fn new() -> Self {
        let processors = budget::processors();
        Self {
            budget: Mutex::new(CpuBudget::new(Instant::now(), processors, COUNTING_ADVANCE)),
            back_off: Mutex::default(),
        }
    }

    /// Whether a cycle that starts now, and that nobody has asked for, is to be counted.
    pub fn affords_cycle(&self) -> bool {
        lock(&self.budget).is_left(Instant::now())
    }

    pub fn run(
        &self,
        model: &ObjectModel,
        gc: &Gc,
        live: &mut LiveSet,
        account: &Account,
    ) -> Result<Taken, Stop> {
        let start = thread_time();
        let mut counts = census::count(&model.objects, live)?;
        let mismatch = (account.audit)(counts.total().bytes);
        counts.merge(account.counted);
        let mut census = census::name(model, &counts, live)?;
        let bytes = counts.total().bytes;
        drop(counts);
        if gc.kind != GcKind::Full && gc.order.is_routine {
            lock(&self.budget).charge(thread_time() - start + account.cpu);
        }

        if gc.kind == GcKind::Concurrent {
            for filler in census.classes.iter_mut().filter(|class| model.is_filler(&class.name)) {
                (filler.instances, filler.bytes) = (0, 0);
            }
        }
        census.summary = Summary {
            time_ms: gc.time_ms,
            kind: gc.kind,
            cause: gc.cause.into(),
            heap_used: account.heap_used,
            heap_max: account.heap_max,
            cpu_ns: 0,
            mismatch,
            graph_note: None,
            margin: None,
        };
        let shortfall = match gc.order.wants_graph(bytes, account.heap_max) {
            true => self.write_graph(model, gc, live, &census, account.obstacle).err(),
            false => None,
        };
        census.summary.graph_note = shortfall.map(|stop| stop.to_string());
        census.summary.cpu_ns = (thread_time() - start + account.cpu).as_nanos() as u64;
        Ok(Taken { census, shortfall })
    }

    fn write_graph(
        &self,
        model: &ObjectModel,
        gc: &Gc,
        live: &mut LiveSet,
        census: &Census,
        obstacle: Option<Stop>,
    ) -> Result<(), Stop> {
        obstacle.map_or(Ok(()), Err)?;
        // A standing order is closed while the graph before is on its way to the disk.
        let order = gc.order.graph().ok_or(Stop::SlowDisk)?;
        let backs_off = gc.order.is_standing && gc.kind == GcKind::Concurrent;
        if backs_off && lock(&self.back_off).skips() {
            return Err(Stop::BackingOff);
        }
        let written = graph::write(order, model, live, census);
        if backs_off {
            lock(&self.back_off).note(written == Err(Stop::Pressure));
        }
        // A disk that hangs may hold up one collection only.
        if gc.order.is_standing && written == Err(Stop::SlowReader) {
            order.pipe.retire();
        }
        written
    }
}
