//! Runs the census, and whatever else was ordered, on a live set. It knows of no collector.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::budget::{self, Allowance, BackOff, Ration};
use super::census::{self, Catalog, Count, Counts};
use super::clock::thread_time;
use super::graph;
use super::holders::{self, Caveat};
use super::live_set::LiveSet;
use super::outbox::Taken;
use super::stop::Stop;
use super::timeline::Gc;
use crate::hotspot::ObjectModel;
use crate::probes::{Detail, lock};
use crate::recording::{GcKind, Summary};

/// What an adapter knows of a collection besides its live set.
pub struct Account<'a> {
    /// The live objects that it has counted itself.
    pub counted: &'a Counts,
    /// What that has cost.
    pub cpu: Duration,
    /// The collector's figure for the bytes in use, and the most that there can be.
    pub heap_used: u64,
    pub heap_max: u64,
    /// Why references cannot be followed, if they cannot.
    pub obstacle: Option<Stop>,
    /// Given the bytes that the census counted besides, says how the collector's figures disagree.
    pub audit: &'a dyn Fn(u64) -> Option<String>,
}

pub struct Consumers {
    ration: Mutex<Ration>,
    /// Whether the next cycle is to be counted, whatever that costs.
    owes_cycle: AtomicBool,
    allowance: Mutex<Allowance>,
    back_off: Mutex<BackOff>,
}

impl Consumers {
    pub fn new() -> Self {
        let processors = budget::processors();
        Self {
            ration: Mutex::new(Ration::new(Instant::now(), processors)),
            owes_cycle: AtomicBool::new(false),
            allowance: Mutex::new(Allowance::new(Instant::now(), processors)),
            back_off: Mutex::default(),
        }
    }

    /// Whether a cycle that starts now, and that nobody has asked for, is to be counted.
    pub fn affords_cycle(&self) -> bool {
        self.owes_cycle.swap(false, Relaxed) | lock(&self.ration).is_left(Instant::now())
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
        let mut catalog = Catalog::new(model, &counts, live)?;
        let Count { instances: objects, bytes } = counts.total();
        drop(counts);
        if gc.kind == GcKind::Full {
            // A cycle between two full GCs tells `leaks` that the second was no retry.
            self.owes_cycle.store(true, Relaxed);
        } else if gc.order.is_routine {
            lock(&self.ration).charge(thread_time() - start + account.cpu);
        }

        let followed = self.follow(gc, objects, |detail| {
            account.obstacle.map_or(Ok(()), Err)?;
            holders::add(&mut catalog, model, live, (objects, account.counted), detail)
        });
        let mut census = catalog.census;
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
            graph_note: match followed {
                Ok(caveat) => caveat.map(|caveat| caveat.to_string()),
                Err(stop) => Some(stop.to_string()),
            },
        };
        let write =
            |order| account.obstacle.map_or_else(|| graph::write(order, model, live, &census), Err);
        let is_due = gc.order.if_full.as_ref().is_none_or(|it| it.is_due(bytes, account.heap_max));
        let shortfall =
            gc.order.graph().filter(|_| is_due).map(write).and_then(Result::err).or(followed.err());
        census.summary.cpu_ns = (thread_time() - start + account.cpu).as_nanos() as u64;
        Ok(Taken { census, shortfall, margin: None })
    }

    /// Calls `walk` if the order and the budgets call for it, and charges them.
    fn follow(
        &self,
        gc: &Gc,
        objects: u64,
        walk: impl FnOnce(Detail) -> Result<Option<Caveat>, Stop>,
    ) -> Result<Option<Caveat>, Stop> {
        let ordered = gc.order.detail;
        if gc.kind == GcKind::Full {
            return if ordered >= Detail::Refs { walk(ordered) } else { Ok(None) };
        }
        let detail = lock(&self.allowance).decide(ordered, objects, Instant::now());
        if detail == Detail::Classes {
            return Ok(None);
        } else if !gc.order.is_awaited && lock(&self.back_off).skips() {
            return Err(Stop::BackingOff);
        }
        let start = thread_time();
        let outcome = walk(detail);
        lock(&self.back_off).note(outcome == Err(Stop::Pressure));
        if ordered == Detail::Auto {
            lock(&self.allowance).charge(thread_time() - start, objects, outcome.is_ok());
        }
        outcome
    }
}
