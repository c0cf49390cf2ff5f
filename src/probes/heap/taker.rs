//! How the agent asks the heap probe for a census.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::graph::GraphOrder;
use super::orders::IfFull;
use super::outbox::Receipt;
use super::stop::Stop;
use crate::probes::{Detail, Error};
use crate::recording::Occupancy;

/// A request for a census.
#[derive(Default)]
pub struct CensusRequest {
    /// What it is to hold, if not what the `detail` option says.
    pub detail: Option<Detail>,
    /// A graph to write of the same collection.
    pub graph: Option<Arc<GraphOrder>>,
    /// That graph is written only if more bytes than this are alive.
    pub graph_above: u64,
    /// Whether the census is of no use without it.
    pub is_for_graph: bool,
    /// Permits a full GC: where the collector has no concurrent cycle, or when cycles keep falling short.
    pub allow_pause: bool,
    /// While this is set, a collection that falls short is followed by another.
    pub is_awaited: AtomicBool,
}

/// What the collections that have happened anyway say of the heap.
pub struct HeapReading {
    /// The most bytes that it can have.
    pub limit: u64,
    /// What the latest has left in use.
    pub used: u64,
    /// The most by which a young GC has raised that since the last reading.
    pub rise: u64,
    /// The least that they have left in use lately, if that is news.
    pub floor: Option<u64>,
    /// The newest census.
    pub census: Option<Receipt>,
}

/// Takes a census on demand.
pub trait CensusTaker: Send + Sync {
    /// Causes a collection, and blocks until a census that began after this call is ready to be
    /// drained. Returns its `time_ms`. It fails if the probe is disabled meanwhile.
    ///
    /// The calling thread is attached to the JVM for a while, so it must not be the writer thread.
    fn take(&self, request: &CensusRequest) -> Result<u64, NoCensus>;

    /// Has a graph written when a census first finds the heap that full, in place of any other such order.
    fn order_if_full(&self, order: &IfFull) -> Result<(), Error>;

    /// The graph that the `detail` option adds to each census. Its reader must reopen it after each.
    fn standing_graph(&self) -> Option<Arc<GraphOrder>>;

    /// Once this has been called, the writer thread is woken for the next floor.
    fn read_heap(&self) -> HeapReading;

    /// What the latest collection has left in use.
    fn occupancy(&self) -> Option<Occupancy>;

    /// Whether the JVM keeps running full GCs of its own, in one of which a graph needs no `allow_pause`.
    /// If its heap is full enough for that, it is watched for a few seconds, or until `wait` gives false.
    fn is_thrashing(&self, wait: &dyn Fn(Duration) -> bool) -> bool;

    /// Whether `take` would be refused without `allow_pause`.
    fn needs_pause(&self) -> bool;

    /// Whether the collector itself has a concurrent cycle. If not, `allow_pause` means a full GC.
    fn has_cycles(&self) -> bool;

    /// Whether `allow_pause` makes any difference.
    fn can_pause(&self) -> bool;

    /// What the census in progress is doing, and how many percent of that are done, if known.
    fn progress(&self) -> (&'static str, Option<u8>);
}

/// Why a request has brought no census.
#[derive(Debug, thiserror::Error)]
pub enum NoCensus {
    #[error("no census: {0}")]
    Stopped(Stop),
    #[error(transparent)]
    Failed(#[from] Error),
}
