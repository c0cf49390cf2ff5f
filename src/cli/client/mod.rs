//! Reaches the agent in a running JVM, and loads it if need be.

mod attach;
mod connection;
mod platform;
mod process;
mod sandbox;

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
pub use connection::{Connection, NoAgent, Watcher};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{Request, Setup};
use hookspot::table::Table;
pub use process::Process;
use sandbox::Sandbox;
use serde::de::DeserializeOwned;

/// How long to keep trying an agent that has no room, or is just leaving.
const RETRY: Duration = Duration::from_secs(5);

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
        self.open(request, watcher).map(|(answer, _)| answer)
    }

    /// As `watch`, for a request that lasts for as long as its connection does.
    pub fn open<T: DeserializeOwned>(
        &self,
        request: &Request,
        watcher: &mut dyn Watcher,
    ) -> Result<(T, Connection)> {
        let (pid, start) = (self.process.pid, Instant::now());
        loop {
            let mut connection = Connection::open(self.connect()?, pid, request)?;
            match connection.answer(watcher)? {
                Some(answer) => return Ok((answer, connection)),
                None if start.elapsed() < RETRY => std::thread::sleep(Duration::from_millis(20)),
                None => bail!("the agent in process {pid} has too many clients; try again later"),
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
