//! Watches for `OutOfMemoryError`s. `docs/deaths.md` says what comes of one.
//!
//! The hooks are detours, which take milliseconds to put in, and far longer under many busy threads. So
//! they are apart from the probe's, and the writer thread puts them in a moment after the probe is on. A
//! thread whose allocation fails before that has it hurry, and waits.

mod failure;
mod resource;
mod witness;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use self::failure::Failure;
use self::witness::Witness;
use super::collectors::{Parts, weakly};
use super::graph::GraphOrder;
use super::request::Requests;
use crate::patch::Action;
use crate::probes::actions::{around, on_entry};
use crate::probes::{Context, Error, Hooks, lock, now_ms};
use crate::table::HookRow;

/// The `probe` of the rows.
const ROWS: &str = "errors";

/// A JVM that ends within this time does not pay for the hooks.
const DELAY: Duration = Duration::from_millis(100);

/// Set by an allocation that has failed, and once the hooks are in. Turning the probe on clears both.
static IS_NEEDED: AtomicBool = AtomicBool::new(false);
static IS_ARMED: AtomicBool = AtomicBool::new(false);

pub struct Errors {
    parts: Parts,
    requests: Arc<Requests>,
    witness: OnceLock<Arc<Witness>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_wanted: bool,
    due_at: Option<Instant>,
    hooks: Option<Hooks>,
}

/// For the probe's own hook on an allocation that fits no buffer.
pub(super) fn allocation_action(parts: &Parts, row: &HookRow) -> Action {
    let (outbox, argument) = (Arc::downgrade(&parts.outbox), row.argument);
    around(
        |call| call.scratch[0] = now_ms() as usize,
        move |call| {
            if call.result() == 0 {
                Failure::note(call.arg(argument), call.scratch[0] as u64);
                if !IS_ARMED.load(SeqCst) {
                    IS_NEEDED.store(true, SeqCst);
                    outbox.upgrade().inspect(|outbox| outbox.flush());
                    // If the writer could not put them in, no later failure waits for that.
                    IS_ARMED.store(true, SeqCst);
                }
            }
        },
    )
}

impl Errors {
    pub(super) fn new(parts: Parts, requests: Arc<Requests>) -> Self {
        Self { parts, requests, witness: OnceLock::new(), state: Mutex::default() }
    }

    /// Has the next [`arm`](Self::arm) put the hooks in.
    pub(super) fn enable(&self) {
        let mut state = lock(&self.state);
        (state.is_wanted, state.due_at) = (true, Some(Instant::now() + DELAY));
        [&IS_NEEDED, &IS_ARMED].into_iter().for_each(|flag| flag.store(false, SeqCst));
    }

    /// How long it is too soon for the hooks, if it is.
    pub fn delay(&self) -> Option<Duration> {
        let due_at = lock(&self.state).due_at.filter(|_| !IS_NEEDED.load(SeqCst))?;
        due_at.checked_duration_since(Instant::now())
    }

    pub(super) fn disable(&self) {
        let mut state = lock(&self.state);
        state.is_wanted = false;
        state.hooks.iter().for_each(Hooks::disarm);
    }

    pub(super) fn remove(&self) -> Result<(), Error> {
        self.disable();
        lock(&self.state).hooks.iter().try_for_each(Hooks::remove)
    }

    /// Whether the next error would have no graph for want of an order.
    pub fn needs_order(&self) -> bool {
        self.witness.get().is_some_and(|witness| !witness.has_order())
    }

    pub fn set_order(&self, graph: Arc<GraphOrder>) {
        self.witness.get().inspect(|witness| witness.set_order(graph));
    }

    /// Prepares the hooks, the first time that the probe is on. After a failure they are not tried again.
    pub fn prepare(&self, context: &Context) -> Result<(), Error> {
        let mut state = lock(&self.state);
        if state.is_wanted && state.hooks.is_none() {
            state.is_wanted = false;
            let witness =
                Arc::new(Witness::new(context, self.parts.clone(), self.requests.clone())?);
            let hooks = Hooks::new(context, &[ROWS], |row| action(&witness, row))?;
            if hooks.interrupts_calls() {
                return Err(Error::Refused(
                    "their hooks would interrupt the program's system calls".into(),
                ));
            }
            state.hooks = Some(hooks);
            state.is_wanted = self.witness.set(witness).is_ok();
        }
        Ok(())
    }

    /// Puts them in, if the probe has been turned on since the last call.
    pub fn arm(&self, context: &Context) -> Result<(), Error> {
        let mut state = lock(&self.state);
        if state.hooks.is_none() || !std::mem::take(&mut state.is_wanted) {
            return Ok(());
        }
        let armed = state.hooks.iter().try_for_each(Hooks::apply);
        IS_ARMED.store(true, SeqCst);
        context.vm.image.release_pages();
        armed
    }
}

fn action(witness: &Arc<Witness>, row: &HookRow) -> Result<Action, Error> {
    let argument = row.argument;
    Ok(match &*row.action {
        "note-failed-metadata" => on_entry(move |call| Failure::note(call.arg(argument), now_ms())),
        // SAFETY: the row names the function that reports an error, whose argument is a literal.
        "report" => on_entry(weakly(witness, move |witness, call| unsafe {
            witness.report(&CStr::from_ptr(call.arg(argument) as _).to_string_lossy());
        })),
        // SAFETY: the row names the function that fills in a stack trace, whose argument is a handle.
        "construct" => on_entry(weakly(witness, move |witness, call| unsafe {
            witness.construct(call.arg(argument));
        })),
        _ => return Err(Error::unknown_action(row)),
    })
}
