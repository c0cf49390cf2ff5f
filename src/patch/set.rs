use std::sync::Arc;
use std::time::{Duration, Instant};

use super::detour::{self, Claim};
use super::error::Error;
use super::hook::Hook;

/// Hooks that are applied, switched and removed together.
#[derive(Clone, Debug, Default)]
pub struct PatchSet {
    hooks: Vec<Arc<Hook>>,
}

impl PatchSet {
    /// Groups hooks, and changes nothing yet.
    pub fn new(hooks: Vec<Arc<Hook>>) -> PatchSet {
        PatchSet { hooks }
    }

    /// The hooks, in the order given.
    pub fn hooks(&self) -> &[Arc<Hook>] {
        &self.hooks
    }

    /// Installs and arms every hook. After a failure, the whole set is removed.
    pub fn apply(&self) -> Result<(), Error> {
        self.install().and_then(|()| self.arm()).inspect_err(|_| drop(self.remove()))
    }

    /// Puts in the jumps of all entries, and arms nothing. Other threads are held up at most once.
    pub fn install(&self) -> Result<(), Error> {
        detour::install(&self.claims())
    }

    /// Arms every hook, as [`Hook::arm`] does. After a failure, none is armed.
    pub fn arm(&self) -> Result<(), Error> {
        self.hooks.iter().try_for_each(|hook| hook.arm()).inspect_err(|_| drop(self.disarm()))
    }

    /// Disarms every hook, as [`Hook::disarm`] does, and returns the first failure.
    pub fn disarm(&self) -> Result<(), Error> {
        let mut result = Ok(());
        for hook in self.hooks.iter().rev() {
            result = result.and(hook.disarm());
        }
        result
    }

    /// Disarms every hook, and restores each slot and entry that no other hook is using. The set
    /// can be applied again.
    pub fn remove(&self) -> Result<(), Error> {
        self.disarm().and(detour::uninstall(&self.claims()))
    }

    /// As [`Hook::wait_idle`], with one time limit for all hooks.
    pub fn wait_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        self.hooks.iter().all(|hook| hook.wait_idle(timeout.saturating_sub(start.elapsed())))
    }

    fn claims(&self) -> Vec<Claim<'_>> {
        self.hooks.iter().filter_map(|hook| hook.claim()).collect()
    }
}
