//! `hookspot hooks`, `hookspot enable` and `hookspot disable`.

use anyhow::Result;
use hookspot::agent::control::protocol::{HookList, ProbeHook, Request};

use super::status::Query;
use super::trace;
use crate::cli::client::Client;
use crate::cli::output;
use crate::cli::table::TextTable;

#[derive(clap::Args)]
pub struct SwitchArgs {
    /// The JVM
    pid: u32,
    /// Probes, or groups or hooks as `hookspot hooks` lists them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

pub fn switch(args: SwitchArgs, on: bool) -> Result<()> {
    let client = Client::new(args.pid)?;
    args.names.into_iter().try_for_each(|name| client.ask(&Request::Switch { name, on }))
}

pub fn run(query: Query) -> Result<()> {
    let list: HookList = Client::new(query.pid)?.ask(&Request::Hooks)?;
    if query.json {
        return output::print_json(&list);
    }
    let mut rows = vec![["PROBE", "GROUP", "STATE", "CALLS", "HOOK", "FUNCTION"].map(String::from)];
    for ProbeHook { probe, hook } in list.hooks {
        let state = match (hook.armed, hook.enabled) {
            (true, _) => "armed",
            (false, true) => "idle",
            (false, false) => "disabled",
        };
        let group = if hook.group.is_empty() { "-".into() } else { hook.group };
        let calls = hook.hits.map_or("-".into(), output::count);
        rows.push([probe, group, state.into(), calls, hook.name, hook.function]);
    }
    output::print(|out| {
        TextTable::of(&rows).write(out)?;
        list.timings.iter().try_for_each(|timing| {
            writeln!(out, "\n{}", output::text(&timing.name))?;
            trace::histogram(out, &timing.latency)
        })
    })
}
