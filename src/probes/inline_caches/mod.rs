//! The `inline-caches` probe: every change to a call site in compiled code.
//!
//! The collector cleans sites too, so these hooks may run on its threads and within its pauses.

mod patched;
mod site;
mod staged;

use std::sync::Arc;

use super::{Context, Error, Hooks, Kind, Probe};
use crate::recording::Entry;
use site::Sites;

pub(super) const KIND: Kind = Kind { name: "inline-caches", early: true, create };

struct InlineCaches {
    hooks: Hooks,
    sites: Arc<Sites>,
    on: bool,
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
    Ok(Box::new(InlineCaches { hooks, sites, on: false }))
}

impl Probe for InlineCaches {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        self.hooks.apply()?;
        self.sites.events.announce();
        self.on = true;
        Ok(())
    }

    fn disable(&mut self) {
        self.on = false;
        self.hooks.disarm();
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        entries.extend(self.sites.events.take(&self.hooks, self.on).map(Entry::Transitions));
    }

    fn polls(&self) -> bool {
        true
    }
}
