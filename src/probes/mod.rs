//! The probes: what hooks do, one module each.

mod allocations;
#[cfg(target_arch = "x86_64")]
mod barriers;
mod collections;
mod compiles;
mod context;
mod events;
pub mod heap;
mod hooks;
#[cfg(target_arch = "x86_64")]
mod inline_caches;
mod marking;
mod pages;
mod resolved;
mod signal;
mod touched;
#[cfg(not(target_arch = "x86_64"))]
mod unported;
pub mod user;
mod zgc;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use context::{Context, Detail, Phase};
pub use hooks::{HookStatus, Hooks};
pub use resolved::Resolved;
pub use signal::Signal;

#[cfg(not(target_arch = "x86_64"))]
use self::unported::{barriers, inline_caches};
use crate::recording::Entry;

/// Every probe.
pub const KINDS: &[Kind] = &[
    // One line a probe.
    heap::KIND,
    marking::KIND,
    touched::KIND,
    compiles::KIND,
    inline_caches::KIND,
    barriers::KIND,
    allocations::KIND,
];

/// Raised when an allocation has failed and come from the agent's small reserve. Work that may
/// need much memory must stop.
pub static SHORT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// A probe's name, and how to make it.
pub struct Kind {
    /// Its name in the `probes` option and in hook tables.
    pub name: &'static str,
    /// Whether, at start-up, it must be made and enabled in [`Phase::Load`], before the VM generates
    /// its interpreter.
    pub early: bool,
    /// Resolves and prepares its hooks, and patches nothing.
    pub create: fn(&Context) -> Result<Box<dyn Probe>, Error>,
}

/// One source of data. The agent calls it from one thread at a time, and never from a hook.
pub trait Probe: Send {
    /// Its hooks.
    fn hooks(&self) -> &Hooks;

    /// Starts it, or starts it again.
    fn enable(&mut self) -> Result<(), Error> {
        self.hooks().apply()
    }

    /// Stops it cheaply. Slots are restored; a detour stays in place, switched off.
    fn disable(&mut self) {
        self.hooks().disarm();
    }

    /// Stops it and restores every slot and entry. The probe is drained once more, then dropped.
    fn remove(&mut self) -> Result<(), Error> {
        self.disable();
        self.hooks().remove()
    }

    /// Tells a probe that was made in [`Phase::Load`] that the VM is up. An error turns it off.
    fn vm_ready(&mut self, _context: &Context) -> Result<(), Error> {
        Ok(())
    }

    /// Moves what it has gathered to `entries`. The writer thread calls this on [`Signal::wake`],
    /// before it answers a client, at exit, and once a second while a probe `polls`.
    fn drain(&mut self, entries: &mut Vec<Entry>);

    /// Whether it gathers data without calling [`Signal::wake`].
    fn polls(&self) -> bool {
        false
    }

    /// How long the calls of its timed hooks took.
    fn timings(&self) -> Vec<user::Timing> {
        Vec::new()
    }

    /// The way to ask this probe for a census, if it takes them.
    fn census_taker(&self) -> Option<Arc<dyn CensusTaker>> {
        None
    }
}

/// A request for a census.
#[derive(Default)]
pub struct Wish {
    /// What it is to hold, if not what the `detail` option says.
    pub detail: Option<Detail>,
    /// A graph to write of the same collection.
    pub graph: Option<Arc<heap::GraphOrder>>,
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
    fn take(&self, wish: &Wish) -> Result<u64, Error>;

    /// Has a graph written when a census first finds the heap that full. Only the first call counts.
    fn order_if_full(&self, order: &heap::IfFull) -> Result<(), Error>;

    /// Whether `take` would be refused without `allow_pause`.
    fn needs_pause(&self) -> bool;

    /// Whether `allow_pause` makes any difference.
    fn can_pause(&self) -> bool;

    /// What the census in progress is doing, and how many percent of that are done, if known.
    fn progress(&self) -> (&'static str, Option<u8>);
}

/// Why a probe cannot do what is asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("hook {name}: {cause}")]
    Row { name: String, cause: crate::table::Error },
    #[error("hook {name}: {cause}")]
    Hook { name: String, cause: crate::patch::Error },
    #[error(transparent)]
    Patch(#[from] crate::patch::Error),
    #[error(transparent)]
    Symbol(#[from] crate::symbols::Error),
    #[error(transparent)]
    Vm(#[from] crate::hotspot::Error),
    /// A name that no row has, for any VM.
    #[error("no hook table has a {sort} called {name:?}")]
    UnknownName { sort: &'static str, name: String },
    #[error("no census: {0}")]
    NoCensus(heap::Stop),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    fn unknown_name(sort: &'static str, name: &str) -> Self {
        Self::UnknownName { sort, name: name.into() }
    }

    /// The error for a row whose action its probe does not have.
    pub fn unknown_action(row: &crate::table::HookRow) -> Self {
        Self::Refused(format!("hook {}: {} has no action {:?}", row.name, row.probe, row.action))
    }
}

/// The time, in milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// Locks a mutex of our own. A panic in a hook turns its probe off, so poison tells nothing new.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
