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
#[cfg(target_arch = "x86_64")]
mod in_place;
#[cfg(target_arch = "x86_64")]
mod parking;
#[cfg(target_arch = "x86_64")]
mod threads;

use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::{iter, slice};

use region::Protection;

#[cfg(target_arch = "aarch64")]
use self::by_copy as writer;
#[cfg(target_arch = "x86_64")]
use self::in_place as writer;
use super::{Error, code, lock, protection};
use crate::arch::{self, JUMP_LEN, Prologue};

/// Held while any function's code is changed, and to change `Detour::claims`.
static INSTALLING: Mutex<()> = Mutex::new(());

pub(super) struct Detour {
    entry: usize,
    /// Where the jump goes.
    site: usize,
    protection: Protection,
    /// The bytes before the jump, which stay.
    kept: Vec<u8>,
    displaced: [u8; JUMP_LEN],
    jump: [u8; JUMP_LEN],
    switch: &'static Switch,
    /// The address of each displaced instruction, and of its copy.
    moves: Vec<(usize, usize)>,
    /// How many hooks need the jump.
    claims: AtomicUsize,
    installed: AtomicBool,
    plan: writer::Plan,
}

/// What a trampoline reads.
struct Switch {
    on: AtomicBool,
    /// Right even while the switch is off, for a call that has just found it on.
    head: AtomicUsize,
}

/// One hook's need for a detour's jump.
pub(super) struct Claim<'a> {
    pub detour: &'static Detour,
    pub held: &'a AtomicBool,
}

impl Detour {
    /// `linked` is the function's first bytes in its file. Callers take turns.
    ///
    /// # Safety
    /// If the range is executable, it must be a function that stays mapped for good.
    pub unsafe fn new(entry: usize, size: usize, linked: &[u8]) -> Result<&'static Detour, Error> {
        let protection = protection::query(entry, size.max(1))
            .filter(|it| it.contains(Protection::READ_EXECUTE))
            .ok_or(Error::NotAFunction(entry))?;
        // SAFETY: the range is readable, and stays mapped.
        let body = unsafe { slice::from_raw_parts(entry as *const u8, size) };
        if iter::zip(body, linked).any(|(now, then)| now != then) {
            return Err(Error::Changed(entry));
        }
        let prologue = Prologue::decode(entry, body).map_err(Error::refused)?;
        let site = prologue.site();

        let page = region::page::size();
        let pages = code::map_near(entry, 2 * page)?;
        let (trampoline, data) = (pages + code::stagger(entry / 16), pages + page);
        let [on, head] = [offset_of!(Switch, on), offset_of!(Switch, head)].map(|at| data + at);
        let built =
            prologue.relocate(trampoline, on, head).map_err(Error::refused).and_then(|relocated| {
                // SAFETY: the first page is ours, and far longer than a trampoline.
                unsafe { code::seal(trampoline, &relocated.bytes) }.map(|()| relocated.moves)
            });
        // SAFETY: nothing refers to the pages.
        let moves = built.inspect_err(|_| unsafe { code::unmap(pages, 2 * page) })?;
        let detour = Box::leak(Box::new(Detour {
            entry,
            site,
            protection,
            kept: body[..site - entry].into(),
            displaced: std::array::from_fn(|at| body[site - entry + at]),
            jump: arch::jump(site, trampoline),
            // SAFETY: the second page is ours, writable, zero, and never unmapped.
            switch: unsafe { &*(data as *const Switch) },
            moves,
            claims: AtomicUsize::new(0),
            installed: AtomicBool::new(false),
            plan: writer::Plan::new(&prologue, entry),
        }));
        detour.point_at(None);
        writer::adopt(detour);
        Ok(detour)
    }

    /// Code that behaves as the function did.
    pub fn original(&self) -> usize {
        self.moves[0].1
    }

    /// Sends calls to `stub`, or for `None` to the original.
    pub fn point_at(&self, stub: Option<usize>) {
        self.switch.head.store(stub.unwrap_or(self.original()), SeqCst);
        self.switch.on.store(stub.is_some(), SeqCst);
    }

    pub fn is_intact(&self) -> bool {
        self.holds(self.jump) && self.starts_as_before()
    }

    fn starts_as_before(&self) -> bool {
        // SAFETY: these bytes are the function's, which stays mapped.
        let now = |address| unsafe { (address as *const u8).read_volatile() };
        (self.entry..self.site).map(now).eq(self.kept.iter().copied())
    }

    fn bytes(&self) -> &[AtomicU8; JUMP_LEN] {
        // SAFETY: the function stays mapped, and is at least this long.
        unsafe { &*(self.site as *const _) }
    }

    fn holds(&self, bytes: [u8; JUMP_LEN]) -> bool {
        self.bytes().iter().map(|byte| byte.load(Relaxed)).eq(bytes)
    }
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
