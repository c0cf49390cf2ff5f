//! `hookspot status`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hookspot::agent::control::protocol::{Jvm, Request, Status};
use serde::Serialize;

use crate::cli::client::Client;
use crate::cli::output;
use crate::cli::table::TextTable;

#[derive(clap::Args)]
pub struct Query {
    /// The JVM
    pub pid: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    pid: u32,
    #[serde(flatten)]
    status: &'a Status,
    /// The recording, by a path that this process can open.
    recording_here: Option<PathBuf>,
}

pub fn run(query: Query) -> Result<()> {
    let client = Client::new(query.pid)?;
    print(&client, &client.ask(&Request::Status)?, query.json)
}

pub fn print(client: &Client, status: &Status, json: bool) -> Result<()> {
    let recording = status.recording.as_ref().map(|path| client.process.reach(Path::new(path)));
    if json {
        return output::print_json(&Json {
            pid: client.process.pid,
            status,
            recording_here: recording,
        });
    }
    let mut rows = describe(&status.jvm);
    let mut add = |label: &str, value| rows.push([label.into(), value]);
    add(
        "Options",
        if status.options.is_empty() { "the defaults".into() } else { status.options.clone() },
    );
    add("Recording", recording.map_or("none".into(), |path| path.display().to_string()));
    status.recording_failure.iter().for_each(|why| add("", why.clone()));
    let census = status.last_census.as_ref();
    let census = census.map(|it| format!("snapshot {}, {} ago", it.number, output::age(it.age_ms)));
    add("Last census", census.unwrap_or("none".into()));
    if status.needs_pause && !status.allow_pause {
        add("", "a census needs a full GC here: why, hunt and snapshot need --allow-pause".into());
    }
    let probes = status.probes.iter().map(|probe| {
        let state = if probe.on { "on" } else { "off" };
        [probe.name.clone(), state.into(), probe.reason.clone().unwrap_or_default()]
    });
    output::print(|out| {
        TextTable::of(&rows).write(out)?;
        writeln!(out)?;
        TextTable::of(&probes.collect::<Vec<_>>()).write(out)
    })
}

/// The JVM and its table, as labels and values.
pub fn describe(jvm: &Jvm) -> Vec<[String; 2]> {
    let untested =
        if jvm.tested { "" } else { " (untested: it has never been run on this release)" };
    let own = jvm.own_table.as_ref().map(|path| format!(", under {}", path.display()));
    vec![
        ["JVM".into(), format!("{}, {} collector", jvm.jvm_version, jvm.collector)],
        ["Agent".into(), format!("hookspot {}", jvm.agent_version)],
        ["Table".into(), format!("{}{untested}{}", jvm.table, own.unwrap_or_default())],
    ]
}
