//! `hookspot attach` and `hookspot detach`.

use std::time::Duration;

use anyhow::{Result, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{Request, Started};

use super::progress::Progress;
use super::{options, status};
use crate::cli::client::{self, Client};
use crate::cli::output;

const DEPARTURE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The JVM
    pid: u32,
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: options::Flags,
}

#[derive(clap::Args)]
pub struct DetachArgs {
    /// The JVM
    pid: u32,
}

pub fn run(args: Args) -> Result<()> {
    let (pid, mut options) = (args.pid, args.flags.options()?);
    let client = Client::new(pid)?.loading();
    if client.process.shares_files() {
        options::anchor_file(&mut options)?;
    }
    let Started { fresh, failures, status } = start(&client, &options)?;
    if !fresh {
        ensure!(
            [String::new(), status.options.clone()].contains(&options.to_string()),
            "process {pid} has the agent already, with other options; switch probes with \
             `hookspot enable`, or detach first"
        );
        output::warn(format_args!("process {pid} has the agent already"));
    }
    failures.iter().for_each(output::warn);
    status::print(&client, &status, args.json)
}

/// Starts a session, unless there is one. If every probe fails, the agent is taken out again.
pub fn start(client: &Client, options: &Options) -> Result<Started> {
    let started = client.watch(&Request::Start(client::setup(options)?), &mut Progress::new());
    let started = started.inspect_err(|_| leave(client))?;
    require_a_probe(client, &started).or_else(|why| stop(client).and(Err(why)))?;
    Ok(started)
}

/// Fails if every probe of a session that has just been started has failed.
pub fn require_a_probe(client: &Client, Started { failures, status, .. }: &Started) -> Result<()> {
    let is_any_on = failures.is_empty() || status.probes.iter().any(|probe| probe.on);
    ensure!(is_any_on, "process {}: {}", client.process.pid, failures.join("; "));
    Ok(())
}

/// After a request that started no session, gives the agent a moment to go.
pub fn leave(client: &Client) {
    if !client.process.has_agent() {
        client.await_departure(Duration::from_secs(1));
    }
}

pub fn detach(args: DetachArgs) -> Result<()> {
    stop(&Client::new(args.pid)?)
}

fn stop(client: &Client) -> Result<()> {
    client.ask::<()>(&Request::Detach)?;
    if !client.await_departure(DEPARTURE) {
        output::warn(
            "the hooks are out, but a thread of the agent still waits for the collector or the disk",
        );
    }
    Ok(())
}
