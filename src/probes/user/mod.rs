//! Hooks that users choose: the rows of their own table, and `hookspot trace`.

mod timer;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use timer::Timer;
pub use timer::{Latency, Timing};
pub use trace::{Trace, TraceReport, TraceRequest};

use super::{Context, Error, Hooks, Kind, Probe};
use crate::patch::Action;
use crate::recording::Entry;
use crate::symbols::Symbol;
use crate::table;

/// The probe of the rows that name no other. It is on whenever there are such rows.
pub const KIND: Kind = Kind { name: "user", early: false, create };

/// How many words of stack a timed call is given a copy of. A user cannot be expected to know a
/// function's signature, and too many only cost stack.
pub const STACK_ARGUMENTS: usize = 64;

struct User {
    hooks: Hooks,
    /// By the name of their row.
    timers: BTreeMap<String, Arc<Timer>>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    let mut timers = BTreeMap::<_, Arc<Timer>>::new();
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        if row.kind() == table::Kind::Detour {
            let refused = |why| Error::Refused(format!("hook {}: {why}", row.name));
            check(context, &context.vm.image.find(&row.function)?).map_err(refused)?;
        }
        match &*row.action {
            "count" => Ok(Action::Count),
            "time" => Ok(Action::Around(timers.entry(row.name.clone()).or_default().clone())),
            _ => Err(Error::unknown_action(row)),
        }
    })?;
    Ok(Box::new(User { hooks, timers }))
}

impl Probe for User {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn drain(&mut self, _: &mut Vec<Entry>) {}

    fn timings(&self) -> Vec<Timing> {
        let timing = |(name, timer): (&String, &Arc<Timer>)| Timing {
            name: name.clone(),
            latency: timer.latency(),
        };
        self.timers.iter().map(timing).collect()
    }
}

/// Says why a function must not be detoured, where its instructions alone would not show it.
fn check(context: &Context, function: &Symbol) -> Result<(), String> {
    let name = function.mangled();
    let compiled = context.text("user.compiled-prefixes").map_err(|why| why.to_string())?;
    if !function.is_function() {
        Err("it is not a function".into())
    } else if !compiled.split_whitespace().any(|prefix| name.starts_with(prefix)) {
        Err("it may be written in assembly, and HotSpot knows such code by its address".into())
    } else {
        Ok(())
    }
}
