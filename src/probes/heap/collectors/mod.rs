//! What differs between collectors, beyond their rows in the hook table.

mod cms;
mod g1;
mod parallel;
mod serial;

use std::sync::Arc;
use std::time::Duration;

use super::Stop;
use super::marks::Marks;
use super::tally::Counts;
use super::view::View;
use crate::probes::{Context, Error};
use crate::table;

/// Makes the adapter for one collector.
pub type Adapter = fn(&Context, &View) -> Result<Box<dyn Collector>, Error>;

pub fn adapter_for(context: &Context) -> Result<Adapter, Error> {
    match context.vm.collector() {
        Some(table::Collector::G1) => Ok(g1::adapter),
        Some(table::Collector::Serial) => Ok(serial::adapter),
        Some(table::Collector::Parallel) => Ok(parallel::adapter),
        Some(table::Collector::Cms) => Ok(cms::adapter),
        Some(other) => Err(Error::Refused(format!(
            "{other} is not supported; a census needs G1, Serial, Parallel or CMS"
        ))),
        None => Err(Error::Refused("the JVM has no heap yet".into())),
    }
}

pub trait Collector: Send + Sync {
    fn start_full_gc(&self) {}

    /// The `count-marked` action: called by each worker of a full GC, after marking and before it
    /// moves anything. `is_whole` says whether every worker is still sure to call it.
    fn count_marked(&self, _is_whole: &dyn Fn() -> bool) {}

    /// Called once `is_whole` has turned false, and before any hook is taken out.
    fn stand_down(&self) {}

    /// Adds to `counts` what the per-object hooks do not see.
    ///
    /// # Safety
    /// A full GC must have just ended, and its pause not yet.
    unsafe fn finish_full_gc(&self, view: &View, counts: &mut Counts) -> Result<Books, Stop>;

    /// Its concurrent cycle, if it has one.
    fn concurrent(&self) -> Option<Arc<dyn Concurrent>> {
        None
    }
}

/// The collector's own account of a full GC.
#[derive(Default)]
pub struct Books {
    /// The bytes in use.
    pub used: u64,
    /// How many of those, at most, belong to no live object.
    pub dead_space: u64,
    /// What counting has cost on other threads.
    pub cpu: Duration,
}

pub trait Concurrent: Send + Sync {
    /// Whether `address` is in a survivor space.
    fn is_survivor(&self, address: usize) -> bool;

    /// Which pause a VM operation is.
    ///
    /// # Safety
    /// `operation` must be one of the collector's, on its thread's stack.
    unsafe fn pause_of(&self, _operation: usize) -> Option<Pause> {
        None
    }

    /// # Safety
    /// Remark must have just ended, and the caller must hold the heap's lock, which keeps other
    /// collections out. The result may be used only inside the gate, until the cycle goes on or a
    /// full GC begins.
    unsafe fn after_remark(&self, view: &View) -> Result<Marked, Stop>;

    /// Whether the census, and the roots, are of the moment of Remark and not of the cycle's start.
    fn counts_at_remark(&self) -> bool {
        false
    }

    /// False once the collector has dropped the cycle in some way other than a full GC.
    fn marks_hold(&self) -> bool {
        true
    }

    /// Prepares for the call to `collect` that is to start a cycle.
    fn want_cycle(&self) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    Remark,
    Cleanup,
}

/// What a cycle found to be live.
pub struct Marked {
    pub marks: Marks,
    /// Live objects that a young GC could take away before the walk reaches them, already counted.
    pub others: Counts,
}
