//! Writes a jump of one instruction, where the processor does not let running code be changed.
//!
//! aarch64 defines what a core does with an instruction that is being changed only if the old and the
//! new are both among a few, such as branches and `nop`. A function seldom starts with one. So the jump
//! is written to a copy of the page, which then takes the page's place. A thread runs either the old
//! instruction or the new, cannot stand within one, and so is neither looked at nor signalled.

use std::sync::atomic::Ordering::Relaxed;

use super::entry;
use crate::arch::{self, Prologue};
use crate::patch::error::Error;
use crate::patch::page::Swapper;

pub type Detour = entry::Detour<Plan>;

pub struct Plan {
    /// What the page's protection has besides the right to read and run it.
    guard: i32,
}

impl entry::Plan for Plan {
    fn new(prologue: &Prologue, _entry: usize) -> Plan {
        Plan { guard: arch::guard_of(prologue.site()) }
    }
}

impl Detour {
    /// Whether putting the jump in takes a signal to every thread.
    pub fn needs_parking(&self) -> bool {
        false
    }

    fn write(&self, pages: &Swapper, install: bool) -> Result<(), Error> {
        let (old, new) =
            if install { (self.displaced, self.jump) } else { (self.jump, self.displaced) };
        if !self.starts_as_before() || !self.holds(old) {
            return Err(Error::Changed(self.entry));
        }
        if self.protection.contains(region::Protection::WRITE) {
            return Err(Error::Unsupported("on aarch64 a detour needs a page that is read-only"));
        }
        // SAFETY: the function stays mapped and is read-only, callers take turns, and either
        // instruction does the same to its callers.
        unsafe { pages.replace(self.site, &new, self.plan.guard) }?;
        self.installed.store(install, Relaxed);
        Ok(())
    }
}

/// Puts in all these jumps, or none.
pub(super) fn put_in(missing: &[&Detour]) -> Result<(), Error> {
    let pages = Swapper::default();
    missing.iter().try_for_each(|it| it.write(&pages, true)).inspect_err(|_| {
        let written = missing.iter().filter(|it| it.installed.load(Relaxed));
        written.for_each(|it| drop(it.write(&pages, false)));
    })
}

/// Takes out as many of these jumps as it can.
pub(super) fn take_out(unused: Vec<&Detour>) -> Result<(), Error> {
    let pages = Swapper::default();
    unused.iter().map(|it| it.write(&pages, false)).fold(Ok(()), Result::and)
}
