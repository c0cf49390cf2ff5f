//! `hookspot snapshot`.

use anyhow::{Result, bail, ensure};
use hookspot::agent::control::protocol::{Request, Status};
use hookspot::probes::Detail;

use super::holders::Details;
use super::progress::Progress;
use super::{attach, options};
use crate::cli::client::Client;
use crate::cli::holdings::Run;
use crate::cli::target::{self, Target};
use crate::cli::{histo, output};

/// How many holders or references a terminal gets, unless told otherwise.
const DEFAULT_TOP: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The JVM
    pid: u32,
    /// What the census holds: classes, auto, or refs or holders, which are then printed too
    /// [default: as the agent was told]
    #[arg(long)]
    detail: Option<Detail>,
    /// Permit a full GC: on collectors that have no concurrent cycle, or if cycles keep failing
    #[arg(long)]
    allow_pause: bool,
    #[command(flatten)]
    view: histo::View,
    #[command(flatten)]
    files: options::Files,
}

pub fn run(args: Args) -> Result<()> {
    let Args { pid, detail, allow_pause, files, view } = args;
    let client = Client::new(pid)?.loading();
    let started = attach::start(&client, &files.options()?)?;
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
    // The agent may have been detached since it wrote the census.
    let file = status.recording.map(|path| Target::File(client.process.reach(path.as_ref())));
    let run = Run::open(&Target::Pid(pid)).or_else(|cause| Run::open(&file.ok_or(cause)?))?;
    let snapshot = target::snapshot(&run.recording, Some(number))?;
    let Some(detail) = detail.filter(|&detail| detail >= Detail::Refs) else {
        return histo::print(&run.recording, &run.head(snapshot), &view, &());
    };
    let (snapshot, census) = run.census(snapshot)?;
    ensure!(
        snapshot.has_references || snapshot.summary.graph_note.is_some(),
        "snapshot {number} has only the class counts, as no graph of it lies beside the \
         recording; try again"
    );
    let top = view.top.unwrap_or(if view.json { usize::MAX } else { DEFAULT_TOP });
    let details = Details::new(&census, detail, &view.classes.filter(), top);
    histo::print(&run.recording, &snapshot, &view, &details)?;
    if view.json { Ok(()) } else { output::print(|out| details.write(out)) }
}

fn refusal(pid: u32, status: &Status) -> String {
    let last = match &status.last_census {
        Some(last) => {
            format!("The last census is snapshot {}, {} old", last.number, output::age(last.age_ms))
        }
        None => "There is no census yet; the JVM's next full GC gives one".into(),
    };
    format!(
        "with the {} collector a census needs a full GC, which stops the program; add \
         --allow-pause to permit that. {last}: see `hookspot histo {pid}`",
        status.jvm.collector
    )
}
