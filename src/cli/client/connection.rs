//! One request to an agent, and its replies.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hookspot::agent::control::protocol::{Reply, Request};
use hookspot::recording::Process;
use serde::de::DeserializeOwned;

/// The longest silence of an agent that is at work.
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: u64 = 16 << 20;

/// The JVM has no agent, or one that is only being visited.
#[derive(Debug, thiserror::Error)]
#[error("process {0} has no hookspot agent; `hookspot attach {0}` loads it")]
pub struct NoAgent(pub(super) u32);

/// Follows a request while it runs.
pub trait Watcher {
    fn progress(&mut self, _stage: &str, _percent: Option<u8>) {}

    /// A file begins, in place of any that had begun.
    fn start(&mut self) {}

    fn bytes(&mut self, _bytes: &[u8]) {}

    fn process(&mut self, _process: Process) {}

    /// Whether to ask the agent to finish early.
    fn is_done(&self) -> bool {
        false
    }
}

impl Watcher for () {}

pub struct Connection {
    input: BufReader<UnixStream>,
    pid: u32,
    has_replied: bool,
}

impl Connection {
    pub(super) fn open(mut stream: UnixStream, pid: u32, request: &Request) -> io::Result<Self> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        // An agent that turns us away may do so before we have spoken; its reply says why.
        let _ = stream.write_all(&request.to_line());
        Ok(Self { input: BufReader::new(stream), pid, has_replied: false })
    }

    /// Ends a request that lasts, and gives the agent's last answer.
    pub fn close<T: DeserializeOwned>(mut self, watcher: &mut dyn Watcher) -> Result<T> {
        self.ask_to_finish();
        self.answer(watcher)?.context("the agent did not answer")
    }

    /// `None` if the agent has no room for the request, or is just leaving.
    pub(super) fn answer<T: DeserializeOwned>(
        &mut self,
        watcher: &mut dyn Watcher,
    ) -> Result<Option<T>> {
        let pid = self.pid;
        let reply = match self.final_reply(watcher) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => bail!(
                "the agent in process {pid} does not answer; see whether the process is frozen"
            ),
            reply => reply.with_context(|| format!("lost the agent in process {pid}"))?,
        };
        match reply {
            Reply::Done(value) => Ok(Some(serde_json::from_value(value)?)),
            Reply::Failed(why) => bail!("process {pid}: {why}"),
            Reply::NoSession => bail!(NoAgent(pid)),
            _ => Ok(None),
        }
    }

    fn final_reply(&mut self, watcher: &mut dyn Watcher) -> io::Result<Reply> {
        loop {
            let mut line = Vec::new();
            let read = (&mut self.input).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line);
            match read.map_err(|cause| cause.kind()) {
                Ok(0) | Err(ErrorKind::ConnectionReset) if !self.has_replied => {
                    return Ok(Reply::Busy);
                }
                Ok(0) => return Err(io::Error::other("the JVM has ended")),
                read => read?,
            };
            self.has_replied = true;
            match serde_json::from_slice(&line)? {
                Reply::Progress { stage, percent } => watcher.progress(&stage, percent),
                Reply::Start => watcher.start(),
                Reply::Process(process) => watcher.process(*process),
                Reply::Bytes(length) => {
                    let mut bytes = vec![0; length.min(MAX_REPLY_BYTES) as usize];
                    self.input.read_exact(&mut bytes)?;
                    watcher.bytes(&bytes);
                }
                last => return Ok(last),
            }
            if watcher.is_done() {
                self.ask_to_finish();
            }
        }
    }

    fn ask_to_finish(&self) {
        let _ = self.input.get_ref().shutdown(Shutdown::Write);
    }
}
