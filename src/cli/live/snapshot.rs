//! `hookspot snapshot`.

use anyhow::{Result, bail};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{Request, Status};
use hookspot::probes::Detail;

use super::progress::Progress;
use super::{age, attach};
use crate::cli::client::Client;
use crate::cli::target::Target;
use crate::cli::{histo, output};

#[derive(clap::Args)]
pub struct Args {
    /// The JVM
    pid: u32,
    /// What the census holds: classes, refs, holders or auto [default: as the agent was told]
    #[arg(long)]
    detail: Option<Detail>,
    /// Permit a full GC on collectors that have no other way to take a census
    #[arg(long)]
    allow_pause: bool,
    #[command(flatten)]
    view: histo::View,
}

pub fn run(args: Args) -> Result<()> {
    let Args { pid, detail, allow_pause, view } = args;
    let client = Client::new(pid)?.loading();
    let started = attach::start(&client, &Options::default())?;
    let mut status = started.status;
    if started.fresh {
        let recording = status.recording.as_deref().unwrap_or("a file");
        output::warn(format_args!(
            "attached, recording to {recording} until `hookspot detach {pid}`"
        ));
    } else if !status.probes.iter().any(|probe| probe.name == "heap" && probe.on) {
        client.ask::<()>(&Request::Switch { name: "heap".into(), on: true })?;
        output::warn(format_args!("the heap probe is on until `hookspot disable {pid} heap`"));
        status = client.ask(&Request::Status)?;
    }
    if status.needs_pause && !allow_pause && !status.allow_pause {
        bail!(refusal(pid, &status));
    }
    let number = client.watch(&Request::Snapshot { detail, allow_pause }, &mut Progress::new())?;
    histo::print(&Target::Pid(pid).open()?, Some(number), &view)
}

fn refusal(pid: u32, status: &Status) -> String {
    let last = match &status.last_census {
        Some(last) => {
            format!("The last census is snapshot {}, {} old", last.number, age(last.age_ms))
        }
        None => "There is no census yet; the JVM's next full GC gives one".into(),
    };
    format!(
        "with the {} collector a census needs a full GC, which stops the program; add \
         --allow-pause to permit that. {last}: see `hookspot histo {pid}`",
        status.jvm.collector
    )
}
