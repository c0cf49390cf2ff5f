//! Writes a jump over instructions of any length, where the processor lets running code be changed.
//!
//! Writing the jump is safe under running threads if it replaces one instruction within an aligned
//! word. Otherwise a thread might stand between two of the old instructions. So the prologue is closed
//! first, with a two-byte loop that callers spin in, and any thread that stands behind the loop is
//! moved to the same place in the copy. Then the jump's tail is written, and last its head, over the
//! loop. Where a prologue cannot be closed, all threads are parked instead. No thread can stand within
//! the jump, so taking it out needs no thread moved.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::{iter, ptr};

use super::threads::SignalsBlocked;
use super::{Detour, parking};
use crate::arch::{self, JUMP_LEN, Prologue, SPIN};
use crate::patch::{Error, protection};

/// The start of a list of all detours, which a signal handler can walk.
static NEWEST: AtomicPtr<Detour> = AtomicPtr::new(ptr::null_mut());

pub(super) struct Plan {
    /// Whether callers may be made to spin where the jump goes.
    can_close: bool,
    older: Option<&'static Detour>,
}

impl Plan {
    pub fn new(prologue: &Prologue, entry: usize) -> Plan {
        Plan { can_close: prologue.can_spin() && !may_run_while_closed(entry), older: all().next() }
    }
}

/// Takes note of the detour that has the newest plan.
pub(super) fn adopt(detour: &'static Detour) {
    NEWEST.store(ptr::from_ref(detour).cast_mut(), Release);
}

impl Detour {
    fn fits_a_word(&self) -> bool {
        self.site % 8 + JUMP_LEN <= 8
    }

    /// Whether `pc` is an instruction that the jump would cut through.
    fn cuts(&self, pc: usize) -> bool {
        self.site < pc && pc < self.site + JUMP_LEN
    }

    /// Whether the jump replaces a single instruction, with a single store.
    fn is_one_store(&self) -> bool {
        self.fits_a_word() && !self.moves.iter().any(|&(from, _)| self.cuts(from))
    }

    /// Whether putting the jump in takes a signal to every thread.
    pub fn needs_parking(&self) -> bool {
        !self.is_one_store() && !self.plan.can_close
    }

    /// Makes callers spin before the displaced instructions, or lets them go on again.
    fn close(&self, closed: bool) -> Result<(), Error> {
        let (open, spinning) = (self.displaced, with_spin(self.displaced));
        let (old, new) = if closed { (open, spinning) } else { (spinning, open) };
        if self.holds(old) {
            // SAFETY: the two bytes lie within one instruction, and are fetched together.
            self.change(|| unsafe { arch::store_pair(self.site, [new[0], new[1]]) })
        } else if closed {
            Err(Error::Changed(self.entry))
        } else {
            Ok(())
        }
    }

    /// Puts the jump in or takes it out. Allocates nothing and takes no lock.
    ///
    /// # Safety
    /// Threads must be drained or parked where the module's comment says so.
    unsafe fn write(&self, install: bool) -> Result<(), Error> {
        let (old, new) =
            if install { (self.displaced, self.jump) } else { (self.jump, self.displaced) };
        let is_closed = self.plan.can_close && self.holds(with_spin(old));
        if !self.starts_as_before() || !(self.holds(old) || is_closed) {
            return Err(Error::Changed(self.entry));
        }
        let store_from = |start| {
            iter::zip(self.bytes(), new).skip(start).for_each(|(byte, new)| byte.store(new, SeqCst))
        };
        let done = || self.installed.store(install, Relaxed);
        if self.fits_a_word() {
            let offset = self.site % 8;
            // SAFETY: an aligned word in the page of the jump, which is writable when it is stored.
            let word = unsafe { AtomicU64::from_ptr((self.site - offset) as *mut u64) };
            self.change(|| {
                let mut bytes = word.load(SeqCst).to_le_bytes();
                bytes[offset..offset + JUMP_LEN].copy_from_slice(&new);
                word.store(u64::from_le_bytes(bytes), SeqCst);
                done();
            })
        } else if self.plan.can_close {
            // A handler on this thread might call the function, and spin for ever.
            let _blocked = SignalsBlocked::new();
            // SAFETY: the two bytes are fetched together, and no thread stands behind them.
            let store_head = |head| unsafe { arch::store_pair(self.site, head) };
            self.change(|| store_head(SPIN))?;
            self.change(|| store_from(SPIN.len()))?;
            self.change(|| {
                store_head([new[0], new[1]]);
                done();
            })
        } else {
            self.change(|| {
                store_from(0);
                done();
            })
        }
    }

    /// Runs `store` while the jump's bytes are writable. Taking write access away again interrupts
    /// every core that runs this process, which makes it fetch the new code.
    fn change(&self, store: impl FnOnce()) -> Result<(), Error> {
        let bytes = self.site..self.site + JUMP_LEN;
        // SAFETY: the function is mapped, with the protection that `new` found.
        unsafe { protection::while_writable(bytes, self.protection, store) }
    }
}

fn with_spin(mut bytes: [u8; JUMP_LEN]) -> [u8; JUMP_LEN] {
    bytes[..SPIN.len()].copy_from_slice(&SPIN);
    bytes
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

/// Puts in all these jumps, or none.
pub(super) fn put_in(missing: &[&Detour]) -> Result<(), Error> {
    let write_all = || {
        // SAFETY: threads are drained or parked below unless every one of these can do without.
        let write = |detour: &&Detour, install| unsafe { detour.write(install) };
        missing.iter().try_for_each(|it| write(it, true)).inspect_err(|_| {
            let written = missing.iter().filter(|it| it.installed.load(Relaxed));
            written.for_each(|it| drop(write(it, false)));
        })
    };
    let is_cut = |pc| missing.iter().any(|it| it.cuts(pc));
    let unsafe_to_write = || missing.iter().filter(|it| !it.is_one_store());
    if unsafe_to_write().next().is_none() {
        write_all()?;
    } else if !missing.iter().any(|it| it.needs_parking()) {
        let close = |closed| unsafe_to_write().map(|it| it.close(closed)).fold(Ok(()), Result::and);
        parking::drain(is_cut, close, || write_all().inspect_err(|_| drop(close(false))))??;
    } else {
        parking::park(is_cut, write_all)??;
    }
    Ok(())
}

/// Takes out as many of these jumps as it can.
pub(super) fn take_out(unused: Vec<&Detour>) -> Result<(), Error> {
    let (simple, awkward): (Vec<_>, Vec<_>) =
        unused.into_iter().partition(|it| it.fits_a_word() || it.plan.can_close);
    let restore = |detours: &[&Detour]| {
        // SAFETY: threads are parked for the jumps that span two words and cannot be closed.
        detours.iter().map(|it| unsafe { it.write(false) }).fold(Ok(()), Result::and)
    };
    let result = restore(&simple);
    if awkward.is_empty() {
        return result;
    }
    result.and(parking::park(|_| false, || restore(&awkward))?)
}
