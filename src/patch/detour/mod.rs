//! A function in which the first instructions give way to a jump.
//!
//! The jump leads to a trampoline with a switch. Switched on, it jumps on through a data word, to the
//! first armed hook; switched off, it runs into a moved copy of the displaced instructions. So code
//! changes only when a detour is installed or removed, and switching is two stores. A trampoline is
//! never freed.
//!
//! How the jump is written under running threads depends on the processor, and is up to `writer`.

#[cfg(target_arch = "aarch64")]
mod by_copy;
mod entry;
#[cfg(target_arch = "x86_64")]
mod in_place;
#[cfg(target_arch = "x86_64")]
mod list;
#[cfg(target_arch = "x86_64")]
mod parking;
#[cfg(target_arch = "x86_64")]
mod threads;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

#[cfg(target_arch = "aarch64")]
use self::by_copy as writer;
#[cfg(target_arch = "aarch64")]
pub(super) use self::by_copy::Detour;
#[cfg(target_arch = "x86_64")]
use self::in_place as writer;
#[cfg(target_arch = "x86_64")]
pub(super) use self::list::Detour;
use super::error::Error;
use crate::sync::lock;

/// Held while any function's code is changed, and to change `Detour::claims`.
static INSTALLING: Mutex<()> = Mutex::new(());

/// One hook's need for a detour's jump.
pub(super) struct Claim<'a> {
    pub detour: &'static Detour,
    pub held: &'a AtomicBool,
}

/// Puts in the jumps that are not in yet: all of them, or none.
pub(super) fn install(claims: &[Claim]) -> Result<(), Error> {
    if claims.is_empty() {
        return Ok(());
    }
    let _installing = lock(&INSTALLING);
    let detours = || claims.iter().map(|claim| claim.detour);
    if let Some(lost) = detours().find(|it| it.installed.load(Relaxed) && !it.is_intact()) {
        return Err(Error::Changed(lost.entry));
    }
    let missing = distinct(detours().filter(|it| !it.installed.load(Relaxed)));
    writer::put_in(&missing)?;
    for claim in claims.iter().filter(|claim| !claim.held.swap(true, SeqCst)) {
        claim.detour.claims.fetch_add(1, Relaxed);
    }
    Ok(())
}

/// Gives up the claims, and takes out as many as it can of the jumps that nobody needs now.
pub(super) fn uninstall(claims: &[Claim]) -> Result<(), Error> {
    if claims.is_empty() {
        return Ok(());
    }
    let _installing = lock(&INSTALLING);
    for claim in claims.iter().filter(|claim| claim.held.swap(false, SeqCst)) {
        claim.detour.claims.fetch_sub(1, Relaxed);
    }
    let is_unused = |it: &&Detour| it.installed.load(Relaxed) && it.claims.load(Relaxed) == 0;
    let unused = distinct(claims.iter().map(|claim| claim.detour).filter(is_unused));
    writer::take_out(unused)
}

fn distinct(detours: impl Iterator<Item = &'static Detour>) -> Vec<&'static Detour> {
    let mut detours: Vec<_> = detours.collect();
    detours.sort_by_key(|it| it.entry);
    detours.dedup_by_key(|it| it.entry);
    detours
}
