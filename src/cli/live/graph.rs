//! Takes the graph of a running JVM, for `hookspot dump`, `why` and `waste`.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hookspot::agent::control::protocol::{GraphRequest, Request};
use hookspot::agent::room;
use hookspot::draft::{Draft, PRIVATE};
use hookspot::graph::{START, Sampled};
use hookspot::memory::{Limits, Memory};
use hookspot::probes::now_ms;
use hookspot::recording::Process;

use super::progress::{Interrupts, Progress};
use super::{attach, options};
use crate::cli::client::{self, Client, Watcher};
use crate::cli::headroom::{self, Disk, NoRoom};
use crate::cli::paging::DISK_RESERVE;
use crate::cli::{graphs, output};

/// The room that a folder must have to be tried. The file's size is watched as it grows.
const LEAST_ROOM: u64 = 16 << 20;

/// How to take a graph.
#[derive(clap::Args, Clone)]
pub struct GraphArgs {
    /// Also keep short names and int ids, from fields such as indexName and tableId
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
    /// The file to write, or '-' for standard output [default: hookspot-PID.hkg]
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
    if path == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "a graph is no text; send it to a file or a pipe");
        graph_args.receive(None, args.pid, &mut output::unlocked(io::stdout())?, None)?;
        if args.keys {
            output::warn(graphs::HAS_KEYS);
        }
        return Ok(());
    }
    let size = output::size(graph_args.take_to(args.pid, &path)?.metadata()?.len());
    let path = output::text(&path.display().to_string()).into_owned();
    output::print(|out| {
        writeln!(out, "Wrote {size} to {path}; `hookspot why {path}` reads it")?;
        if args.keys { writeln!(out, "{}", graphs::HAS_KEYS) } else { Ok(()) }
    })
}

/// The agent checks this too, but loading it takes memory, and an older one does not. Returns the JVM's
/// limits, and what a graph needs under them.
fn check_room(client: &Client) -> Result<(Limits, u64)> {
    let of_agent = if client.process.has_agent() { 0 } else { room::AGENT_BYTES };
    let (pid, needed) = (client.process.pid, room::needed(&client.process.folder) + of_agent);
    let limits = Limits::of(pid);
    room::check(&limits, needed).map_err(|why| anyhow!("process {pid}: {why}"))?;
    Ok((limits, needed))
}

impl GraphArgs {
    /// Has `analyse` work on the graph, in a file that has no name, so that nothing is left of it however the
    /// command ends. If there is no memory for that, the graph is kept for the `command` to read elsewhere.
    pub fn take_for<T>(
        &self,
        (command, pid): (&str, u32),
        analyse: impl FnOnce(File) -> Result<T>,
    ) -> Result<T> {
        let hashes = if self.hashes { " --hashes" } else { "" };
        let piped = format!(
            "`hookspot dump {pid}{hashes} -o -` here, piped into `hookspot {command} -` on a machine with more, \
             needs no room for that"
        );
        check_room(&Client::new(pid)?)?;
        headroom::require(headroom::LEAST_RESIDENT, "an analysis", &piped)?;
        let folder = headroom::scratch_folder(LEAST_ROOM)?;
        let mut draft = Draft::new(&folder, PRIVATE)
            .with_context(|| format!("cannot make a temporary file in {}", folder.display()))?;
        self.take_by(None, pid, &mut draft.file, &folder)?;
        analyse(draft.file.try_clone()?).map_err(|why| {
            let Some(NoRoom { shortage, .. }) = why.downcast_ref() else { return why };
            let path = folder.join(format!("hookspot-{pid}-{}.hkg", now_ms() / 1000));
            // On tmpfs it would go on taking the memory that is short.
            let is_kept = Disk::of(&folder).is_ok_and(|it| !it.in_memory) && draft.publish_new(&path).is_ok();
            match is_kept {
                true => anyhow!(
                    "{shortage}; the graph is kept, so copy it to a machine with more, and run `hookspot {command} {}` there",
                    path.display()
                ),
                false => anyhow!("{shortage}; {piped}"),
            }
        })
    }

    /// The graph goes to a file that gets that name once it is whole.
    pub fn take_to(&self, pid: u32, path: &Path) -> Result<File> {
        let context = || format!("cannot write {}", path.display());
        ensure!(!path.exists() || path.is_file(), "{}: it is not a regular file", context());
        let whole = std::path::absolute(path)?;
        let folder = whole.parent().unwrap_or(&whole);
        let mut draft = Draft::new(folder, PRIVATE).with_context(context)?;
        self.take_by(None, pid, &mut draft.file, folder)?;
        draft.publish(path).with_context(context)?;
        Ok(draft.file)
    }

    /// Writes the graph of process `pid` to `file`, which is in `folder`. It gives up at the deadline.
    pub fn take_by(
        &self,
        deadline: Option<Instant>,
        pid: u32,
        file: &mut File,
        folder: &Path,
    ) -> Result<()> {
        self.receive(deadline, pid, file, Some(folder))
    }

    /// Without a folder, `file` is a stream that cannot be emptied.
    fn receive(
        &self,
        deadline: Option<Instant>,
        pid: u32,
        file: &mut File,
        folder: Option<&Path>,
    ) -> Result<()> {
        let setup = client::setup(&self.files.clone().options()?)?;
        let client = Client::new(pid)?.loading();
        let (limits, needed) = check_room(&client)?;
        let room = folder.map(Disk::of).transpose()?.map(|disk| {
            disk.free.saturating_sub(if disk.in_memory {
                needed
            } else {
                DISK_RESERVE.min(disk.free / 8)
            })
        });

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
        let interrupts = Interrupts::catch();
        let mut receiver = Receiver {
            progress: Progress::until_interrupt(),
            file,
            room,
            written: 0,
            skipped: 0,
            failure: None,
            deadline,
            limits,
            shortage: None,
            process: None,
        };
        let taken = client.watch::<()>(&request, &mut receiver);
        let Receiver { progress, failure, shortage, process, .. } = receiver;
        drop(progress);
        attach::leave(&client);
        let outcome = || match (taken, failure, shortage) {
            _ if interrupts.has_come() => bail!("interrupted; process {pid} is as it was"),
            (_, Some(cause), _) => match folder {
                Some(folder) => bail!(
                    "cannot write the graph in {}: {cause}; choose a place on a disk with more room, with \
                     -o for `dump` and `hunt`, or TMPDIR for `why`",
                    folder.display()
                ),
                None => bail!("cannot write the graph to standard output: {cause}"),
            },
            (Err(_), _, Some(memory)) => bail!("process {pid}: {}", room::gave_way(&memory)),
            (Err(_), ..) if is_past(deadline) => {
                bail!("the time ran out before a graph was whole; allow more with --for")
            }
            (taken, None, _) => taken,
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
    /// How large the file may become, unless it is a stream.
    room: Option<u64>,
    written: u64,
    /// How many of the next bytes a stream has had from an earlier attempt.
    skipped: usize,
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
        if self.room.is_none() {
            self.skipped = self.written.min(START) as usize;
            return;
        }
        self.written = 0;
        let emptied = self.file.set_len(0).and_then(|()| self.file.rewind());
        self.failure = self.failure.take().or(emptied.err());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let (skipped, bytes) = bytes.split_at(self.skipped.min(bytes.len()));
        self.skipped -= skipped.len();
        self.written += bytes.len() as u64;
        if self.failure.is_none() {
            self.failure = match self.room.filter(|&room| self.written > room) {
                Some(room) => {
                    Some(io::Error::other(format!("only {} can be spared", output::size(room))))
                }
                None => self.file.write_all(bytes).err(),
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
