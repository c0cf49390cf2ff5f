//! Makes the agent ready for a hunt, and afterwards puts the JVM back as it was.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hookspot::agent::control::protocol::{Request, Started, Status};
use hookspot::agent::room;
use hookspot::memory::Limits;
use hookspot::recording::Recording;

use super::files::Source;
use super::pace::Live;
use crate::cli::client::{self, Client, Connection};
use crate::cli::live::attach;
use crate::cli::live::graph::GraphArgs;
use crate::cli::live::progress::Progress;

/// The tables of the `native` probe take 3 MB, and the agent and the command grow by twice that in a hunt.
const ROOM_FOR_NATIVE: u64 = 12 << 20;

pub struct Visit {
    pub client: Client,
    /// When this is closed, even by the command's death, the agent undoes what the hunts have started.
    stay: Option<Connection>,
    /// Whether this hunt has attached the agent.
    is_attached: bool,
    /// Where the JVM records, and that file as it last was, which outlives a container.
    recording: Option<(PathBuf, File)>,
    /// Whether each graph takes a full GC.
    pub pauses: bool,
    pub warnings: Vec<String>,
}

/// What a visit leaves.
pub struct Left {
    pub recording: Option<Source>,
    pub warnings: Vec<String>,
}

impl Visit {
    pub fn begin(pid: u32, graph_args: &GraphArgs) -> Result<Self> {
        let (loading, options) = (Client::new(pid)?.loading(), graph_args.files.clone().options()?);
        let request = Request::Stay(client::setup(&options)?);
        let opened = loading.open(&request, &mut Progress::until_interrupt());
        let (started, stay) = opened.inspect_err(|_| attach::leave(&loading))?;
        let Started { fresh, status, .. } = &started;
        let mut visit = Self {
            // From here on nothing is loaded: an agent that has been detached stays away.
            client: Client::new(pid)?,
            stay: Some(stay),
            is_attached: *fresh,
            recording: None,
            pauses: false,
            warnings: Vec::new(),
        };
        attach::require_a_probe(&loading, &started)?;
        let is_on = |name| status.probes.iter().any(|probe| probe.name == name && probe.on);
        let mut abilities = (status.needs_pause, status.has_cycles);
        if !is_on("heap") {
            visit.switch_on("heap")?;
            let status: Status = visit.client.ask(&Request::Status)?;
            abilities = (status.needs_pause, status.has_cycles);
        }
        let (needs_pause, has_cycles) = abilities;
        visit.pauses = needs_pause || graph_args.allow_pause && !has_cycles;
        ensure!(
            !needs_pause || graph_args.allow_pause || status.allow_pause,
            "with the {} collector of this JVM each graph needs a full GC, which stops the program; add \
             --allow-pause to permit that",
            status.jvm.collector
        );
        for (probe, which) in [("allocations", ""), ("native", "native ")] {
            let switch_on = || visit.spare(probe).and_then(|()| visit.switch_on(probe));
            if !is_on(probe)
                && let Err(cause) = switch_on()
            {
                visit.warnings.push(format!("{which}allocations cannot be sampled: {cause:#}"));
            }
        }
        visit.hold_recording();
        Ok(visit)
    }

    /// The graphs come first, and name the owners of native blocks even without their lines.
    fn spare(&self, probe: &str) -> Result<()> {
        let process = &self.client.process;
        let needed = room::needed(&process.folder) + ROOM_FOR_NATIVE;
        let has_room = probe != "native" || room::check(&Limits::of(process.pid), needed).is_ok();
        ensure!(has_room, "the JVM's container has too little memory for that beside the graphs");
        Ok(())
    }

    fn switch_on(&self, probe: &str) -> Result<()> {
        self.client.ask(&Request::Borrow { probe: probe.into() })
    }

    pub fn is_alive(&self) -> bool {
        self.client.process.status("State").is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    /// A census that fails is no loss: the graphs decide.
    pub fn census(&mut self) -> Option<Live> {
        let request = Request::Snapshot { detail: None, allow_pause: false };
        self.client.watch::<u64>(&request, &mut Progress::until_interrupt()).ok()?;
        self.hold_recording();
        let recording = self.read_recording()?;
        let last = recording.snapshots().last()?;
        Some(Live { bytes: last.bytes, heap_max: last.summary.heap_max })
    }

    pub fn read_recording(&self) -> Option<Recording> {
        Recording::open(&self.recording.as_ref()?.0).ok()
    }

    /// The agent replaces the file whenever it thins it out.
    pub fn hold_recording(&mut self) {
        let path = self.client.ask::<PathBuf>(&Request::Flush).ok();
        let path = path.map(|path| self.client.process.reach(&path));
        let file = path.as_deref().and_then(super::files::open_regular);
        self.recording = path.zip(file).or(self.recording.take());
    }

    pub fn end(&mut self) -> Left {
        if self.is_alive() {
            self.hold_recording();
        }
        let (is_disposable, failure) = match self.restore() {
            _ if !self.is_alive() => (self.is_attached, None),
            restored => (restored.as_ref().is_ok_and(|&is_detached| is_detached), restored.err()),
        };
        Left {
            recording: self.recording.take().map(|(path, file)| Source {
                path,
                file,
                is_disposable,
            }),
            warnings: Vec::from_iter(
                failure.map(|it| format!("the agent is not as it was: {it:#}")),
            ),
        }
    }

    /// Gives whether the agent has been detached.
    fn restore(&mut self) -> Result<bool> {
        let Some(stay) = self.stay.take().filter(|_| self.is_alive()) else { return Ok(false) };
        stay.close(&mut Progress::new()).inspect(|_| attach::leave(&self.client))
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}
