//! Takes the graph of a running JVM, for `hookspot dump`, `why` and `waste`.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hookspot::agent::control::protocol::{GraphRequest, Request};
use hookspot::agent::room;
use hookspot::draft::{Draft, PRIVATE};
use hookspot::graph::Sampled;
use hookspot::memory::{Limits, Memory};
use hookspot::recording::Process;

use super::progress::{Interrupts, Progress};
use super::{attach, options};
use crate::cli::client::{self, Client, Watcher};
use crate::cli::headroom::{self, Disk};
use crate::cli::{graphs, output};

/// The most that is left free on a disk, where the JVM may have its logs.
const DISK_RESERVE: u64 = 64 << 20;

/// The room that a folder must have to be tried. The file's size is watched as it grows.
const LEAST_ROOM: u64 = 16 << 20;

/// How to take a graph.
#[derive(clap::Args, Clone)]
pub struct GraphArgs {
    /// Also keep the short strings in fields whose names end in `name`
    #[arg(long)]
    pub names: bool,
    /// Permit a full GC: on collectors that have no concurrent cycle, or if cycles keep failing
    #[arg(long)]
    pub allow_pause: bool,
    #[arg(skip)]
    pub hashes: bool,
    #[arg(skip)]
    pub sampled: Option<Sampled>,
    #[command(flatten)]
    pub files: options::Files,
    #[arg(skip)]
    pub is_of_spike: bool,
    #[arg(skip)]
    pub spike_above: Option<u64>,
    /// Whether a failure is to be a [`NoGraph`], where it can be.
    #[arg(skip)]
    pub tells_process: bool,
}

/// Why there is no graph, with what the agent has found without one.
#[derive(Debug, thiserror::Error)]
#[error("{why:#}")]
pub struct NoGraph {
    why: anyhow::Error,
    pub process: Process,
}

#[derive(clap::Args)]
pub struct DumpArgs {
    /// The JVM
    pid: u32,
    /// The file to write [default: hookspot-PID.hkg]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also keep keyed hashes of primitive arrays, from which `waste` finds the equal ones
    #[arg(long)]
    hashes: bool,
    /// Also keep a sample of the keys of maps, which are contents and may be secret
    #[arg(long)]
    keys: bool,
    #[command(flatten)]
    graph_args: GraphArgs,
}

pub fn dump(args: DumpArgs) -> Result<()> {
    let path = args.output.unwrap_or_else(|| format!("hookspot-{}.hkg", args.pid).into());
    let graph_args = GraphArgs {
        hashes: args.hashes,
        sampled: args.keys.then_some(Sampled::Keys),
        ..args.graph_args
    };
    let size = output::size(graph_args.take_to(args.pid, &path)?.metadata()?.len());
    let path = output::text(&path.display().to_string()).into_owned();
    output::print(|out| {
        writeln!(out, "Wrote {size} to {path}; `hookspot why {path}` reads it")?;
        if args.keys { writeln!(out, "{}", graphs::HAS_KEYS) } else { Ok(()) }
    })
}

impl GraphArgs {
    /// Writes the graph of process `pid` to `file`, which is in `folder`, and returns its size.
    pub fn take(&self, pid: u32, file: &mut File, folder: &Path) -> Result<u64> {
        self.take_by(None, pid, file, folder)
    }

    /// The graph goes to a file that has no name, so nothing is left of it however the command ends.
    pub fn take_temporary(&self, pid: u32) -> Result<File> {
        let (mut file, folder) = headroom::temporary(LEAST_ROOM)?;
        self.take(pid, &mut file, &folder).map(|_| file)
    }

    /// The graph goes to a file that gets that name once it is whole.
    pub fn take_to(&self, pid: u32, path: &Path) -> Result<File> {
        let context = || format!("cannot write {}", path.display());
        ensure!(!path.exists() || path.is_file(), "{}: it is not a regular file", context());
        let whole = std::path::absolute(path)?;
        let folder = whole.parent().unwrap_or(&whole);
        let mut draft = Draft::new(folder, PRIVATE).with_context(context)?;
        self.take(pid, &mut draft.file, folder)?;
        draft.publish(path).with_context(context)?;
        Ok(draft.file)
    }

    /// As `take`, but it gives up at the deadline.
    pub fn take_by(
        &self,
        deadline: Option<Instant>,
        pid: u32,
        file: &mut File,
        folder: &Path,
    ) -> Result<u64> {
        let setup = client::setup(&self.files.clone().options()?)?;
        let client = Client::new(pid)?.loading();
        // The agent checks this too, but loading it takes memory, and an older one does not.
        let (limits, needed) = (Limits::of(pid), room::needed(&client.process.folder));
        room::check(&limits, needed).map_err(|why| anyhow!("process {pid}: {why}"))?;
        let disk = Disk::of(folder)?;
        let reserve = if disk.in_memory { needed } else { DISK_RESERVE.min(disk.free / 8) };

        let Self { names, allow_pause, hashes, is_of_spike, spike_above, tells_process, .. } =
            *self;
        let [keys, strings] = [Sampled::Keys, Sampled::Strings].map(|it| self.sampled == Some(it));
        let request = Request::Graph(
            setup,
            GraphRequest {
                names,
                allow_pause,
                hashes,
                keys,
                strings,
                is_of_spike,
                spike_above,
                tells_process,
            },
        );
        let (interrupts, room) = (Interrupts::catch(), disk.free.saturating_sub(reserve));
        let mut receiver = Receiver {
            progress: Progress::until_interrupt(),
            file,
            room,
            written: 0,
            failure: None,
            deadline,
            limits,
            shortage: None,
            process: None,
        };
        let taken = client.watch::<()>(&request, &mut receiver);
        let Receiver { progress, written, failure, shortage, process, .. } = receiver;
        drop(progress);
        attach::leave(&client);
        let outcome = || match (taken, failure, shortage) {
            _ if interrupts.has_come() => bail!("interrupted; process {pid} is as it was"),
            (_, Some(cause), _) => bail!(
                "cannot write the graph in {}: {cause}; choose a place on a disk with more room, with \
                 -o for `dump` and `hunt`, or TMPDIR for `why`",
                folder.display()
            ),
            (Err(_), _, Some(memory)) => bail!("process {pid}: {}", room::gave_way(&memory)),
            (Err(_), ..) if is_past(deadline) => {
                bail!("the time ran out before a graph was whole; allow more with --for")
            }
            (taken, None, _) => taken.map(|()| written),
        };
        outcome().map_err(|why| match process.filter(|_| !interrupts.has_come()) {
            Some(process) => NoGraph { why, process }.into(),
            None => why,
        })
    }
}

/// Writes what the agent sends. After a failure it has the agent stop.
struct Receiver<'a> {
    progress: Progress,
    file: &'a mut File,
    /// How large the file may become.
    room: u64,
    written: u64,
    failure: Option<io::Error>,
    deadline: Option<Instant>,
    /// The JVM's, for an agent that cannot see them or is too old to watch them.
    limits: Limits,
    shortage: Option<Memory>,
    process: Option<Process>,
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() > deadline)
}

impl Watcher for Receiver<'_> {
    fn progress(&mut self, stage: &str, percent: Option<u8>) {
        self.progress.progress(stage, percent);
        self.shortage = self.shortage.take().or_else(|| self.limits.now().filter(Memory::is_short));
    }

    fn start(&mut self) {
        self.written = 0;
        let emptied = self.file.set_len(0).and_then(|()| self.file.rewind());
        self.failure = self.failure.take().or(emptied.err());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.written += bytes.len() as u64;
        if self.failure.is_none() {
            let full =
                || io::Error::other(format!("only {} can be spared", output::size(self.room)));
            self.failure = if self.written > self.room {
                Some(full())
            } else {
                self.file.write_all(bytes).err()
            };
        }
    }

    fn process(&mut self, process: Process) {
        self.process = Some(process);
    }

    fn is_done(&self) -> bool {
        self.failure.is_some()
            || self.shortage.is_some()
            || self.progress.is_done()
            || is_past(self.deadline)
    }
}
