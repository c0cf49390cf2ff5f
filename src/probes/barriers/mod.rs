//! The `barriers` probe: counts what G1's post-write barrier sees.
//!
//! The hooks sit on the VM's code generators, not on the barriers. Each puts a few instructions,
//! a site, into the barrier being generated, and the site counts. A pause leaves hooks and sites at
//! work, and what they count meanwhile is left out of the readings.

mod arrays;
mod assembled;
mod c1;
mod c2;
mod counters;
mod cursor;
mod evidence;
mod layout;
mod shape;
mod sites;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::arrays::{RuntimeCopy, StubBarrier, StubCall};
use self::assembled::Assembled;
use self::counters::Counters;
use self::layout::Assembler;
use self::state::State;
use super::{Context, Error, Hooks, Kind, Phase, Probe, now_ms};
use crate::patch::{Action, Call, Handler};
use crate::recording::{BarrierCounts, Barriers, Entry};
use crate::table::Collector;

pub const KIND: Kind = Kind { name: "barriers", early: true, create };

const TOO_LATE: &str = "it must be loaded at start-up, and this JVM has already generated code \
                        without counters; restart it under `hookspot run --probes barriers`";

struct BarrierProbe {
    hooks: &'static Hooks,
    state: Arc<State>,
    /// How long it counted before the last pause, and when it resumed.
    counted: Duration,
    resumed: Option<Instant>,
    /// The reading at the last pause, and what the sites have counted in all pauses.
    at_pause: BarrierCounts,
    left_out: BarrierCounts,
    /// Once it is removed, the doubt that there was until then.
    removed: Option<Option<&'static str>>,
    last: Option<Barriers>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    if context.phase != Phase::Load {
        return Err(Error::Refused(TOO_LATE.into()));
    }
    if context.optional_value("barriers.tried")?.is_none() {
        return Err(Error::Refused(format!(
            "no hook table covers the barriers of JDK {}; give your own with {}",
            context.vm.release,
            crate::spelling::setting("table", "FILE")
        )));
    }
    let assembler = Assembler::new(context)?;
    let shared = Arc::new(State::new(context)?);
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        let state = shared.clone();
        Ok(match &*row.action {
            "assembled-barrier" => {
                Action::Around(Arc::new(Assembled { state, assembler, argument: row.argument }))
            }
            "c1-branch" => Action::Enter(Arc::new(c1::Branch::new(context, state, assembler)?)),
            "c2-xor" => Action::Around(Arc::new(c2::Xor::new(context, state, assembler, false)?)),
            "c2-spilled-xor" => {
                Action::Around(Arc::new(c2::Xor::new(context, state, assembler, true)?))
            }
            "stub-call" => Action::Enter(Arc::new(StubCall::new(context, state)?)),
            "stub-barrier" => Action::Enter(Arc::new(StubBarrier { state, assembler })),
            "runtime-copy" => Action::Around(Arc::new(RuntimeCopy::new(context)?)),
            "thread-end" => Action::Enter(Arc::new(ThreadEnd)),
            _ => return Err(Error::unknown_action(row)),
        })
    })?;
    Ok(Box::new(BarrierProbe {
        // The handlers consult their own hooks, and a process makes this probe once.
        hooks: Box::leak(Box::new(hooks)),
        state: shared,
        counted: Duration::ZERO,
        resumed: None,
        at_pause: BarrierCounts::default(),
        left_out: BarrierCounts::default(),
        removed: None,
        last: None,
    }))
}

impl BarrierProbe {
    fn reading(&self) -> BarrierCounts {
        match self.resumed {
            Some(_) => self.state.counts().since(&self.left_out),
            None => self.at_pause,
        }
    }
}

impl Probe for BarrierProbe {
    fn hooks(&self) -> &Hooks {
        self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        if self.removed.is_some() {
            return Err(Error::Refused(TOO_LATE.into()));
        }
        self.hooks.apply()?;
        self.state.applied(self.hooks);
        if self.resumed.is_none() {
            self.left_out = self.state.counts().since(&self.at_pause);
            self.resumed = Some(Instant::now());
        }
        Ok(())
    }

    fn disable(&mut self) {
        self.at_pause = self.reading();
        self.counted += self.resumed.take().map_or(Duration::ZERO, |time| time.elapsed());
    }

    fn remove(&mut self) -> Result<(), Error> {
        self.disable();
        self.removed.get_or_insert(self.state.doubt());
        self.hooks.remove()
    }

    fn vm_ready(&mut self, context: &Context) -> Result<(), Error> {
        let refusal = match (context.vm.collector(), self.state.outcome()) {
            (Some(other), _) if other != Collector::G1 => {
                format!("it counts G1's barriers, and this JVM uses {other}; add -XX:+UseG1GC")
            }
            (_, Some(Err(reason))) => reason.clone(),
            (_, None) => {
                "this JVM built its interpreter without calling the hooked function".into()
            }
            _ if !arrays::stubs_count() => {
                "this JVM built its copy stubs without calling the hooked function".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Refused(refusal))
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        let Some(Ok(started)) = self.state.outcome() else { return };
        let counted = self.counted + self.resumed.map_or(Duration::ZERO, |time| time.elapsed());
        let doubt = self.removed.unwrap_or_else(|| self.state.doubt());
        let now = Barriers {
            time_ms: now_ms(),
            counted_ms: counted.as_millis() as u64,
            paused: self.resumed.is_none(),
            inexact: doubt.map(Into::into),
            counts: self.reading(),
            lacks_young_cards: !started.reads_cards(),
        };
        for (published, (_, count)) in started.published.iter().zip(now.counts.named()) {
            published.iter().for_each(|it| it.set(count));
        }
        let same = |last: &Barriers| {
            (last.counts, last.paused, &last.inexact) == (now.counts, now.paused, &now.inexact)
        };
        if !self.last.as_ref().is_some_and(same) {
            entries.push(Entry::Barriers(now.clone()));
            self.last = Some(now);
        }
    }

    fn polls(&self) -> bool {
        self.resumed.is_some()
    }
}

/// The hook on the end of a Java thread, which runs on that thread.
struct ThreadEnd;

impl Handler for ThreadEnd {
    fn enter(&self, _call: &mut Call) {
        Counters::get().inspect(|counters| counters.release());
    }
}
