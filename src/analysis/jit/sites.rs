//! The call sites that went megamorphic or keep changing, by caller method.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};

use crate::recording::{Batch, MethodName, SiteState, Transition};

/// A site that is bound this often keeps changing. Three times is its callee's ordinary way from
/// the interpreter through C1 to C2.
pub const UNSTABLE_BINDINGS: u64 = 4;
const MAX_CALLEES: usize = 8;

/// Takes batches one at a time.
#[derive(Default)]
pub struct SiteTotals {
    /// Each name once, and its index there.
    names: Vec<MethodName>,
    indexes: HashMap<MethodName, usize>,
    /// By caller, compile id and address. Code is freed, so an address alone is no identity.
    sites: HashMap<(usize, u32, u64), Seen>,
    totals: Totals,
}

#[derive(Default)]
struct Seen {
    transitions: u64,
    bindings: u64,
    direct: bool,
    megamorphic: bool,
    callees: Vec<usize>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub transitions: u64,
    pub sites: u64,
    pub megamorphic_sites: u64,
    pub unstable_sites: u64,
}

#[derive(Serialize)]
pub struct SiteSummary {
    #[serde(flatten)]
    pub totals: Totals,
    /// Those with the most such sites first, then those with the most transitions at them.
    pub callers: Vec<Caller>,
}

#[derive(Serialize)]
pub struct Caller {
    pub caller: String,
    /// In all its compilations; the busiest first.
    pub sites: Vec<CallSiteRow>,
}

#[derive(Serialize)]
pub struct CallSiteRow {
    #[serde(serialize_with = "hex")]
    pub site: u64,
    pub caller_id: u32,
    pub direct: bool,
    pub megamorphic: bool,
    pub unstable: bool,
    pub transitions: u64,
    /// The first few that it was bound to. A megamorphic site calls others without a transition.
    pub callees: Vec<String>,
}

/// An address as JSON has it: a string, since readers round large numbers.
pub fn hex<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#018x}"))
}

impl SiteTotals {
    pub fn add(&mut self, batch: &Batch<Transition>) {
        let index = |name: &MethodName| {
            *self.indexes.entry(name.clone()).or_insert_with(|| {
                self.names.push(name.clone());
                self.names.len() - 1
            })
        };
        let indexes: Vec<usize> = batch.methods.iter().map(index).collect();
        for event in &batch.events {
            let key = (indexes[event.caller as usize], event.caller_id, event.site);
            let seen = self.sites.entry(key).or_default();
            self.totals.transitions += 1;
            seen.transitions += 1;
            seen.bindings += u64::from(event.state != SiteState::Clean);
            seen.direct = event.direct;
            seen.megamorphic |= event.state == SiteState::Megamorphic;
            let callee = event.callee.map(|callee| indexes[callee.0 as usize]);
            if seen.callees.len() < MAX_CALLEES {
                seen.callees.extend(callee.filter(|callee| !seen.callees.contains(callee)));
            }
        }
    }

    /// With the `top` callers.
    pub fn summary(self, top: usize) -> SiteSummary {
        let mut totals = Totals { sites: self.sites.len() as u64, ..self.totals };
        let mut callers = BTreeMap::<&MethodName, Vec<CallSiteRow>>::new();
        for (&(caller, caller_id, site), seen) in &self.sites {
            let Seen { transitions, direct, megamorphic, .. } = *seen;
            let unstable = seen.bindings >= UNSTABLE_BINDINGS;
            totals.megamorphic_sites += u64::from(megamorphic);
            totals.unstable_sites += u64::from(unstable);
            if megamorphic || unstable {
                let callees = seen.callees.iter().map(|&it| self.names[it].to_string()).collect();
                let site = CallSiteRow {
                    site,
                    caller_id,
                    direct,
                    megamorphic,
                    unstable,
                    transitions,
                    callees,
                };
                callers.entry(&self.names[caller]).or_default().push(site);
            }
        }
        let mut callers: Vec<_> = callers.into_iter().collect();
        callers.sort_by_key(|(_, sites)| {
            Reverse((sites.len(), sites.iter().map(|site| site.transitions).sum::<u64>()))
        });
        let caller = |(name, mut sites): (&MethodName, Vec<CallSiteRow>)| {
            sites.sort_by_key(|site| (Reverse(site.transitions), site.caller_id, site.site));
            Caller { caller: name.to_string(), sites }
        };
        SiteSummary { totals, callers: callers.into_iter().take(top).map(caller).collect() }
    }
}
