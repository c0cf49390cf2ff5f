//! Writes a jump over instructions of any length, where the processor lets running code be changed.
//!
//! Writing the jump is safe under running threads if it replaces one instruction within an aligned
//! word. Otherwise a thread might stand between two of the old instructions. So the prologue is closed
//! first, with a two-byte loop that callers spin in, and any thread that stands behind the loop is
//! moved to the same place in the copy. Then the jump's tail is written, and last its head, over the
//! loop. Where a prologue cannot be closed, all threads are parked instead. No thread can stand within
//! the jump, so taking it out needs no thread moved.

use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::list::Detour;
use super::parking;
use super::threads::SignalsBlocked;
use crate::arch::{self, JUMP_LEN, SPIN};
use crate::patch::error::Error;
use crate::patch::protection;

impl Detour {
    fn fits_a_word(&self) -> bool {
        self.site % 8 + JUMP_LEN <= 8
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
