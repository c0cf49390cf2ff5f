//! How the agent asks the heap probe for a census.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::graph::GraphOrder;
use super::orders::IfFull;
use super::stop::Stop;
use crate::probes::{Detail, Error};

/// A request for a census.
#[derive(Default)]
pub struct Wish {
    /// What it is to hold, if not what the `detail` option says.
    pub detail: Option<Detail>,
    /// A graph to write of the same collection.
    pub graph: Option<Arc<GraphOrder>>,
    /// Permits a full GC: where there is no concurrent cycle, or when cycles keep falling short.
    pub allow_pause: bool,
    /// While this is set, a collection that falls short is followed by another.
    pub is_awaited: AtomicBool,
}

/// Takes a census on demand.
pub trait CensusTaker: Send + Sync {
    /// Causes a collection, and blocks until a census that began after this call is ready to be
    /// drained. Returns its `time_ms`. It fails if the probe is disabled meanwhile.
    ///
    /// The calling thread is attached to the JVM for a while, so it must not be the writer thread.
    fn take(&self, wish: &Wish) -> Result<u64, NoCensus>;

    /// Has a graph written when a census first finds the heap that full. Only the first call counts.
    fn order_if_full(&self, order: &IfFull) -> Result<(), Error>;

    /// Whether `take` would be refused without `allow_pause`.
    fn needs_pause(&self) -> bool;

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
