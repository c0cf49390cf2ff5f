//! Hooks that users choose: the rows of their own table, and `hookspot trace`.

mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;

use trace::check;
pub use trace::{Trace, TraceReport, TraceRequest};

use super::rows::USER;
use super::timer::{Timer, Timing};
use super::{Context, Error, Hooks, Kind, Probe};
use crate::patch::Action;
use crate::recording::Entry;
use crate::table;

/// The probe of the rows that name no other. It is on whenever there are such rows.
pub const KIND: Kind = Kind { name: USER, early: false, create };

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
