//! `hookspot inline-caches`: changes to call sites, worded like `-Xlog:inlinecache=trace`.

use std::io::{self, Write};

use anyhow::Result;
use hookspot::analysis::jit::sites::{CallSiteRow, SiteSummary, SiteTotals};
use hookspot::recording::{Batch, SiteState, Transition};
use serde::Serialize;

pub use super::stream::Args;
use super::stream::Line;
use crate::cli::output;

/// How many of a caller's sites the table shows.
const SITES_SHOWN: usize = 5;

#[derive(Serialize)]
struct Json {
    time_ms: u64,
    vm_time_us: u64,
    site: String,
    direct: bool,
    state: SiteState,
    caller: String,
    caller_id: u32,
    callee: Option<String>,
    entry: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    if !args.summary {
        return args.print::<Transition>();
    }
    let mut totals = SiteTotals::default();
    let missing = args.read(|batch| {
        totals.add(batch);
        Ok(())
    })?;
    args.print_summary(&totals.summary(args.top), missing, table)
}

impl Line for Transition {
    const LIST: &'static str = "transitions";

    fn text(&self, batch: &Batch<Self>) -> String {
        let callee = self.callee.map_or("an unknown method".into(), |(index, address)| {
            let (class, name, signature) = batch.methods[index as usize].parts();
            format!("{{method}} {{{address:#018x}}} '{name}' '{signature}' in '{class}'")
        });
        let code = if self.state == SiteState::Compiled { "compiled" } else { "interpreter" };
        let change = match self.state {
            SiteState::Clean => "set to clean".into(),
            SiteState::Megamorphic => {
                format!("to megamorphic {callee} entry: {:#018x}", self.entry)
            }
            _ if self.direct => format!("set to {code}: {callee}: {:#018x}", self.entry),
            _ => format!("monomorphic to {code}: {callee}"),
        };
        format!(
            "[{:.3}s] {}: {change} (caller {}, id {})",
            self.time_us as f64 / 1e6,
            site(self.direct, self.site),
            batch.methods[self.caller as usize],
            self.caller_id
        )
    }

    fn json(&self, batch: &Batch<Self>) -> impl Serialize {
        Json {
            time_ms: batch.vm_start_ms.saturating_add(self.time_us / 1000),
            vm_time_us: self.time_us,
            site: format!("{:#018x}", self.site),
            direct: self.direct,
            state: self.state,
            caller: batch.methods[self.caller as usize].to_string(),
            caller_id: self.caller_id,
            callee: self.callee.map(|callee| batch.methods[callee.0 as usize].to_string()),
            entry: (self.entry != 0).then(|| format!("{:#018x}", self.entry)),
        }
    }
}

pub(super) fn site(direct: bool, address: u64) -> String {
    format!("{}@{address:#018x}", if direct { "DC" } else { "IC" })
}

pub(super) fn verdict(site: &CallSiteRow) -> &'static str {
    match (site.megamorphic, site.unstable) {
        (true, true) => "megamorphic, keeps changing",
        (true, false) => "megamorphic",
        (false, _) => "keeps changing",
    }
}

pub(super) fn totals(summary: &SiteSummary) -> String {
    let totals = summary.totals;
    let [transitions, sites, megamorphic, unstable] =
        [totals.transitions, totals.sites, totals.megamorphic_sites, totals.unstable_sites]
            .map(output::count);
    format!(
        "{transitions} transitions at {sites} call sites: \
         {megamorphic} went megamorphic, {unstable} keep changing"
    )
}

fn table(out: &mut dyn Write, summary: &SiteSummary) -> io::Result<()> {
    writeln!(out, "{}", totals(summary))?;
    for (rank, caller) in (1..).zip(&summary.callers) {
        writeln!(out, "\n{rank:3}. {}", output::text(&caller.caller))?;
        for seen in caller.sites.iter().take(SITES_SHOWN) {
            let CallSiteRow { caller_id, transitions, .. } = seen;
            let (site, verdict) = (site(seen.direct, seen.site), verdict(seen));
            writeln!(out, "     {site} in id {caller_id}: {verdict}, {transitions} transitions")?;
            seen.callees
                .iter()
                .try_for_each(|it| writeln!(out, "       -> {}", output::text(it)))?;
        }
        if caller.sites.len() > SITES_SHOWN {
            writeln!(out, "     and {} more sites", caller.sites.len() - SITES_SHOWN)?;
        }
    }
    Ok(())
}
