//! The detours that are written in place, in a list that a signal handler can walk.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{iter, ptr};

use super::entry;
use crate::arch::{JUMP_LEN, Prologue};
use crate::patch::protection;

pub type Detour = entry::Detour<Plan>;

static NEWEST: AtomicPtr<Detour> = AtomicPtr::new(ptr::null_mut());

pub struct Plan {
    /// Whether callers may be made to spin where the jump goes.
    pub(super) can_close: bool,
    older: Option<&'static Detour>,
}

impl entry::Plan for Plan {
    fn new(prologue: &Prologue, entry: usize) -> Plan {
        Plan { can_close: prologue.can_spin() && !may_run_while_closed(entry), older: all().next() }
    }

    fn adopt(detour: &'static Detour) {
        NEWEST.store(ptr::from_ref(detour).cast_mut(), Release);
    }
}

impl Detour {
    /// Whether `pc` is an instruction that the jump would cut through.
    pub(super) fn cuts(&self, pc: usize) -> bool {
        self.site < pc && pc < self.site + JUMP_LEN
    }
}

fn all() -> impl Iterator<Item = &'static Detour> {
    // SAFETY: the pointer is null, or a leaked detour that was complete when it was stored.
    iter::successors(unsafe { NEWEST.load(Acquire).as_ref() }, |detour| detour.plan.older)
}

/// The copy of the instruction at `pc`, if a jump would cut through it. The copy does just the same
/// whether or not the jump is in. Safe in a signal handler.
pub(super) fn moved(pc: usize) -> Option<usize> {
    let detour = all().find(|detour| detour.cuts(pc))?;
    detour.moves.iter().find(|(from, _)| *from == pc).map(|(_, to)| *to)
}

/// Whether some detour's jump starts at `pc`. Safe in a signal handler.
pub(super) fn starts_at(pc: usize) -> bool {
    all().any(|detour| detour.site == pc)
}

/// Whether the function is in the C library or beside this code, where the thread that has closed it
/// might call it.
fn may_run_while_closed(entry: usize) -> bool {
    let ours = [libc::syscall as *const (), may_run_while_closed as *const ()];
    ours.iter().any(|&it| protection::library_of(it as usize) == protection::library_of(entry))
}
