//! What every probe offers the agent.

use std::any::Any;

use super::context::Context;
use super::error::Error;
use super::hooks::Hooks;
use super::timer::Timing;
use crate::recording::Entry;

/// A probe's name, and how to make it.
pub struct Kind {
    /// Its name in the `probes` option and in hook tables.
    pub name: &'static str,
    /// Whether, at start-up, it must be made and enabled in [`Phase::Load`](super::Phase::Load), before the VM generates
    /// its interpreter.
    pub early: bool,
    /// Resolves and prepares its hooks, and patches nothing.
    pub create: fn(&Context) -> Result<Box<dyn Probe>, Error>,
}

/// One source of data. The agent calls it from one thread at a time, and never from a hook.
pub trait Probe: Any + Send {
    /// Its hooks.
    fn hooks(&self) -> &Hooks;

    /// Starts it, or starts it again.
    fn enable(&mut self) -> Result<(), Error> {
        self.hooks().apply()
    }

    /// Stops it cheaply. Slots are restored; a detour stays in place, switched off.
    fn disable(&mut self) {
        self.hooks().disarm();
    }

    /// Stops it and restores every slot and entry. The probe is drained once more, then dropped.
    fn remove(&mut self) -> Result<(), Error> {
        self.disable();
        self.hooks().remove()
    }

    /// Tells a probe that was made in [`Phase::Load`](super::Phase::Load) that the VM is up. An error turns it off.
    fn vm_ready(&mut self, _context: &Context) -> Result<(), Error> {
        Ok(())
    }

    /// Moves what it has gathered to `entries`. The writer thread calls this on [`Signal::wake`](super::Signal::wake),
    /// before it answers a client, at exit, and once a second while a probe `polls`.
    fn drain(&mut self, entries: &mut Vec<Entry>);

    /// Does work that may take long. The writer thread calls this after `drain`, unless a collection may be
    /// waiting for it to write a graph.
    fn maintain(&mut self) {}

    /// Whether it gathers data without calling [`Signal::wake`](super::Signal::wake).
    fn polls(&self) -> bool {
        false
    }

    /// How long the calls of its timed hooks took.
    fn timings(&self) -> Vec<Timing> {
        Vec::new()
    }
}
