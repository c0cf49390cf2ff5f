//! Reaches the agent in a running JVM, and loads it if need be.

mod attach;
mod platform;
mod process;
mod sandbox;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{Reply, Request, Setup, UNKNOWN_REQUEST};
use hookspot::table::Table;
pub use process::Process;
use sandbox::Sandbox;
use serde::de::DeserializeOwned;

/// The longest silence of an agent that is at work.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long to keep trying an agent that has no room, or is just leaving.
const RETRY: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 16 << 20;

/// The JVM has no agent, or one that is only being visited.
#[derive(Debug, thiserror::Error)]
#[error("process {0} has no hookspot agent; `hookspot attach {0}` loads it")]
pub struct NoAgent(u32);

/// The agent is older than the request.
#[derive(Debug, thiserror::Error)]
#[error("process {0}: {1}")]
pub struct UnknownRequest(u32, String);

/// Follows a request while it runs.
pub trait Watcher {
    fn progress(&mut self, _stage: &str, _percent: Option<u8>) {}

    /// A file begins, in place of any that had begun.
    fn start(&mut self) {}

    fn bytes(&mut self, _bytes: &[u8]) {}

    /// Whether to ask the agent to finish early.
    fn is_done(&self) -> bool {
        false
    }
}

impl Watcher for () {}

/// The way to one JVM's agent.
pub struct Client {
    pub process: Process,
    sandbox: Sandbox,
    may_load: bool,
}

impl Client {
    /// A client that never signals the JVM or loads anything into it.
    pub fn new(pid: u32) -> Result<Self> {
        let process = Process::jvm(pid)?;
        Ok(Self { sandbox: Sandbox::of(&process)?, process, may_load: false })
    }

    /// Lets requests load the agent. It leaves again unless the request starts a session.
    pub fn loading(self) -> Self {
        Self { may_load: true, ..self }
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.watch(request, &mut ())
    }

    pub fn watch<T: DeserializeOwned>(
        &self,
        request: &Request,
        watcher: &mut dyn Watcher,
    ) -> Result<T> {
        let (pid, start) = (self.process.pid, Instant::now());
        loop {
            let reply = match exchange(self.connect()?, request, watcher) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => bail!(
                    "the agent in process {pid} does not answer; see whether the process is frozen"
                ),
                reply => reply.with_context(|| format!("lost the agent in process {pid}"))?,
            };
            match reply {
                Reply::Done(value) => return Ok(serde_json::from_value(value)?),
                Reply::Failed(why) if why.starts_with(UNKNOWN_REQUEST) => {
                    bail!(UnknownRequest(pid, why))
                }
                Reply::Failed(why) => bail!("process {pid}: {why}"),
                Reply::NoSession => bail!(NoAgent(pid)),
                _ if start.elapsed() < RETRY => std::thread::sleep(Duration::from_millis(20)),
                _ => bail!("the agent in process {pid} has too many clients; try again later"),
            }
        }
    }

    /// Waits for an agent without a session to end its threads. False if it has other clients.
    pub fn await_departure(&self, patience: Duration) -> bool {
        let start = Instant::now();
        while self.process.threads().iter().any(|name| name.starts_with("hookspot")) {
            if start.elapsed() > patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2) + start.elapsed() / 10);
        }
        true
    }

    fn connect(&self) -> Result<UnixStream> {
        let pid = self.process.pid;
        if let Some(stream) = self.sandbox.connect_agent()? {
            return Ok(stream);
        }
        // Loading again makes a running agent replace a socket that was deleted.
        if !self.may_load && self.process.has_agent() {
            bail!(
                "the agent in process {pid} has lost its socket; `hookspot attach {pid}` mends that"
            );
        } else if !self.may_load {
            bail!(NoAgent(pid));
        }
        // Another client's coming and going can make the agent leave before we reach it.
        for _ in 0..3 {
            attach::load(&self.process, &self.sandbox)
                .with_context(|| format!("cannot attach to process {pid}"))?;
            if let Some(stream) = self.sandbox.connect_agent()? {
                return Ok(stream);
            }
        }
        bail!(
            "the agent was loaded into process {pid}, but cannot be reached; see the JVM's standard error"
        )
    }
}

/// Sends a request, and reads up to the final reply.
fn exchange(stream: UnixStream, request: &Request, watcher: &mut dyn Watcher) -> io::Result<Reply> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    // An agent that turns us away may do so before we have spoken; its reply says why.
    let _ = (&stream).write_all(&request.to_line());
    let (mut input, mut answered) = (BufReader::new(&stream), false);
    loop {
        let mut line = Vec::new();
        let read = (&mut input).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line);
        match read.map_err(|cause| cause.kind()) {
            Ok(0) | Err(ErrorKind::ConnectionReset) if !answered => return Ok(Reply::Busy),
            Ok(0) => return Err(io::Error::other("the JVM has ended")),
            read => read?,
        };
        match serde_json::from_slice(&line)? {
            Reply::Progress { stage, percent } => watcher.progress(&stage, percent),
            Reply::Start => watcher.start(),
            Reply::Bytes(length) => {
                let mut bytes = vec![0; length.min(MAX_REPLY_BYTES) as usize];
                input.read_exact(&mut bytes)?;
                watcher.bytes(&bytes);
            }
            last => return Ok(last),
        }
        answered = true;
        if watcher.is_done() {
            let _ = stream.shutdown(std::net::Shutdown::Write);
        }
    }
}

/// Options for the agent, with the text of their table, which is checked here.
pub fn setup(options: &Options) -> Result<Setup> {
    let read = |path: &PathBuf| -> Result<String> {
        Table::load(path)?;
        Ok(io::read_to_string(File::open(path)?)?)
    };
    Ok(Setup { options: options.to_string(), table: options.table.as_ref().map(read).transpose()? })
}

/// Has the agent write what is pending, and gives a path by which this process can read it.
pub fn recording_of(pid: u32) -> Result<PathBuf> {
    let client = Client::new(pid)?;
    let path: PathBuf = client.ask(&Request::Flush)?;
    Ok(client.process.reach(&path))
}

/// The JVMs in which the agent is at work. This reads `/proc` and nothing else.
pub fn jvms_with_agent() -> Vec<u32> {
    Process::jvms()
        .iter()
        .filter(|process| process.has_agent())
        .map(|process| process.pid)
        .collect()
}
