//! The commands that start, find and control JVMs.

pub mod attach;
mod demo;
mod doctor;
pub mod graph;
mod holders;
mod hooks;
pub mod options;
pub mod progress;
mod ps;
mod run;
mod self_test;
mod snapshot;
mod status;
mod trace;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a small program that leaks, and show `why` and `hunt` on it
    Demo(demo::Args),
    /// Start a JVM with the agent
    Run(run::Args),
    /// Say which probes would work on a JDK or in a running JVM, and why not
    Doctor(doctor::Args),
    /// List the running JVMs
    Ps(ps::Args),
    /// Load the agent into a running JVM
    Attach(attach::Args),
    /// Restore all that the agent patched, and stop it
    Detach(attach::DetachArgs),
    /// Show the agent's table, probes and last census
    Status(status::Query),
    /// List the hooks, with their state and calls
    Hooks(status::Query),
    /// Switch on a probe, a group of hooks or one hook
    Enable(hooks::SwitchArgs),
    /// Switch off a probe, a group of hooks or one hook
    Disable(hooks::SwitchArgs),
    /// Count and time functions of libjvm.so
    Trace(trace::Args),
    /// Take a census (a count of the live objects of each class) now, and print it
    Snapshot(snapshot::Args),
    /// Write the object graph of a running JVM, with no long pause and none of its data
    Dump(graph::DumpArgs),
}

impl Command {
    pub fn starts_a_jvm(&self) -> bool {
        matches!(self, Self::Demo(_) | Self::Run(_) | Self::Doctor(_))
    }
}

pub fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Ps(args) => ps::run(args),
        Command::Attach(args) => attach::run(args),
        Command::Detach(args) => attach::detach(args),
        Command::Status(query) => status::run(query),
        Command::Hooks(query) => hooks::run(query),
        Command::Enable(args) => hooks::switch(args, true),
        Command::Disable(args) => hooks::switch(args, false),
        Command::Trace(args) => trace::run(args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Dump(args) => graph::dump(args),
    }
}
