//! The `marking` probe: calls of G1's marking closures, for each hook in each collection.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use super::collections::{self, Causes, Event};
use super::{Context, Error, Hooks, Kind, Probe, Signal, lock, now_ms};
use crate::patch::Action;
use crate::recording::{Entry, GcKind, Marking};
use crate::table::{Collection, Collector};

pub const KIND: Kind = Kind { name: "marking", early: false, create };

/// How many collections may wait for a slow disk before the oldest is dropped.
const MAX_WAITING: usize = 256;

struct Shared {
    hooks: OnceLock<Hooks>,
    signal: Arc<Signal>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    young_cause: &'static str,
    /// The collection in progress, with the generation of the hooks at its start.
    open: Option<(Marking, u64)>,
    /// Each hook's hits at the end of the last collection. A cycle is announced only after its first
    /// pause, so it is counted from there.
    counted: Vec<u64>,
    waiting: VecDeque<Marking>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    if context.vm.collector() != Some(Collector::G1) {
        return Err(Error::Refused("it needs G1; start the JVM with -XX:+UseG1GC".into()));
    }
    let causes = Causes::new(context)?;
    let signal = context.signal.clone();
    let shared = Arc::new(Shared { hooks: OnceLock::new(), signal, state: Mutex::default() });
    let hooks = Hooks::new(context, &[collections::ROWS, KIND.name], |row| {
        let shared = Arc::downgrade(&shared);
        match &*row.action {
            "count" => Ok(Action::Count),
            _ => causes.action(context, row, move |event| {
                shared.upgrade().inspect(|shared| shared.follow(event));
            }),
        }
    })?;
    shared.hooks.get_or_init(|| hooks);
    Ok(Box::new(shared))
}

impl Shared {
    fn hooks(&self) -> &Hooks {
        self.hooks.get().expect("set before any hook is armed")
    }

    fn follow(&self, event: Event) {
        let state = &mut *lock(&self.state);
        match event {
            Event::YoungStart(cause) => state.young_cause = cause,
            Event::YoungEnd => {}
            Event::CycleStart(cause) => {
                self.hooks().toggle(Collection::ConcurrentCycle, true);
                self.open(state, GcKind::Concurrent, cause.unwrap_or(state.young_cause));
            }
            Event::CycleEnd => {
                self.close(state, GcKind::Concurrent);
                self.hooks().toggle(Collection::ConcurrentCycle, false);
            }
            Event::FullStart(cause) => {
                self.close(state, GcKind::Concurrent);
                self.hooks().toggle(Collection::FullGc, true);
                self.open(state, GcKind::Full, cause);
            }
            Event::FullEnd => {
                self.close(state, GcKind::Full);
                self.hooks().toggle(Collection::FullGc, false);
            }
        }
    }

    fn open(&self, state: &mut State, kind: GcKind, cause: &str) {
        // The marking thread may announce a cycle that a full GC has already begun to abort.
        if kind == GcKind::Full || state.open.as_ref().is_none_or(|(it, _)| it.kind == kind) {
            let marking =
                Marking { time_ms: now_ms(), kind, cause: cause.into(), hooks: Vec::new() };
            state.open = Some((marking, self.hooks().generation()));
        }
    }

    fn close(&self, state: &mut State, kind: GcKind) {
        if state.open.as_ref().is_some_and(|(open, _)| open.kind != kind) {
            return;
        }
        let mut hooks = self.hooks().counters();
        state.counted.resize(hooks.len(), 0);
        for (hook, counted) in hooks.iter_mut().zip(&mut state.counted) {
            hook.calls = hook.calls.saturating_sub(std::mem::replace(counted, hook.calls));
        }
        if let Some((marking, generation)) = state.open.take()
            && generation == self.hooks().generation()
        {
            if state.waiting.len() == MAX_WAITING {
                state.waiting.pop_front();
            }
            state.waiting.push_back(Marking { hooks, ..marking });
            self.signal.wake();
        }
    }
}

impl Probe for Arc<Shared> {
    fn hooks(&self) -> &Hooks {
        Shared::hooks(self)
    }

    fn disable(&mut self) {
        self.hooks().disarm();
        lock(&self.state).open = None;
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        entries.extend(lock(&self.state).waiting.drain(..).map(Entry::Marking));
    }
}
