//! The `inline-caches` probe: every change to a call site in compiled code.
//!
//! The collector cleans sites too, so these hooks may run on its threads and within its pauses.

mod patched;
mod site;
mod staged;

use std::sync::Arc;

use super::events::Coverage;
use super::{Context, Error, Hooks, Kind, Probe};
use crate::recording::Entry;
use site::Sites;

pub(super) const KIND: Kind = Kind { name: "inline-caches", early: true, create };

struct InlineCaches {
    hooks: Hooks,
    sites: Arc<Sites>,
    coverage: Coverage,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    let sites = Arc::new(Sites::new(context)?);
    let mut layout = None;
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        match staged::action(context, &sites, &mut layout, row)? {
            Some(action) => Ok(action),
            None => {
                patched::action(context, &sites, row)?.ok_or_else(|| Error::unknown_action(row))
            }
        }
    })?;
    Ok(Box::new(InlineCaches { hooks, sites, coverage: Coverage::default() }))
}

impl Probe for InlineCaches {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        self.coverage.start(&self.hooks)?;
        self.sites.events.announce();
        Ok(())
    }

    fn disable(&mut self) {
        self.coverage.stop(&self.hooks);
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        let partial = self.coverage.was_partial(&self.hooks);
        entries.extend(self.sites.events.take(partial).map(Entry::Transitions));
    }

    fn polls(&self) -> bool {
        true
    }
}
