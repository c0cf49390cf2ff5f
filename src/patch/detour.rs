//! A function whose first five bytes give way to a jump.
//!
//! The jump leads to a gate. An open gate jumps on through a data word, to the first armed hook; a
//! closed one runs into a moved copy of the displaced instructions. So code changes only when a detour
//! is installed or removed, and switching is two stores. Gate and copy are never freed.
//!
//! Writing the jump is safe under running threads if it replaces one instruction within an aligned
//! word. Otherwise a thread might stand between two of the old instructions, so all are parked
//! first, and any that stands there is moved to the same place in the copy. No thread can stand
//! within the jump, so an aligned one is taken out again without parking.

use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use std::{iter, ptr, slice};

use region::Protection;

use super::x86_64::{self, JUMP_LEN, Prologue};
use super::{Error, code, lock, parking, protection};

/// Held while any function's code is changed, and to change `Detour::claims`.
static INSTALLING: Mutex<()> = Mutex::new(());
/// The start of a list of all detours, which a signal handler can walk.
static NEWEST: AtomicPtr<Detour> = AtomicPtr::new(ptr::null_mut());

pub(super) struct Detour {
    entry: usize,
    protection: Protection,
    displaced: [u8; JUMP_LEN],
    jump: [u8; JUMP_LEN],
    gate: &'static Gate,
    /// The address of each displaced instruction, and of its copy.
    moves: Vec<(usize, usize)>,
    /// How many hooks need the jump.
    claims: AtomicUsize,
    installed: AtomicBool,
    older: Option<&'static Detour>,
}

/// What a gate reads.
struct Gate {
    open: AtomicBool,
    /// Right even while the gate is closed, for a call that has just found it open.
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
        let prologue = Prologue::decode(entry, body)?;

        let page = region::page::size();
        let pages = code::map_near(entry, 2 * page)?;
        let (gate, data) = (pages + code::stagger(entry / 16), pages + page);
        let [open, head] = [offset_of!(Gate, open), offset_of!(Gate, head)].map(|at| data + at);
        let built = prologue.relocate(gate, open, head).and_then(|relocated| {
            // SAFETY: the first page is ours, and far longer than a gate and five instructions.
            unsafe { code::seal(gate, &relocated.bytes) }.map(|()| relocated.moves)
        });
        // SAFETY: nothing refers to the pages.
        let moves = built.inspect_err(|_| unsafe { code::unmap(pages, 2 * page) })?;
        let detour = Box::leak(Box::new(Detour {
            entry,
            protection,
            displaced: std::array::from_fn(|at| body[at]),
            jump: x86_64::jump(entry, gate),
            // SAFETY: the second page is ours, writable, zero, and never unmapped.
            gate: unsafe { &*(data as *const Gate) },
            moves,
            claims: AtomicUsize::new(0),
            installed: AtomicBool::new(false),
            older: all().next(),
        }));
        detour.point_at(None);
        NEWEST.store(detour, Release);
        Ok(detour)
    }

    /// Code that behaves as the function did.
    pub fn original(&self) -> usize {
        self.moves[0].1
    }

    /// Sends calls to `stub`, or for `None` to the original.
    pub fn point_at(&self, stub: Option<usize>) {
        self.gate.head.store(stub.unwrap_or(self.original()), SeqCst);
        self.gate.open.store(stub.is_some(), SeqCst);
    }

    pub fn is_intact(&self) -> bool {
        self.holds(self.jump)
    }

    fn bytes(&self) -> &[AtomicU8; JUMP_LEN] {
        // SAFETY: the function stays mapped, and is at least this long.
        unsafe { &*(self.entry as *const _) }
    }

    fn holds(&self, bytes: [u8; JUMP_LEN]) -> bool {
        self.bytes().iter().map(|byte| byte.load(Relaxed)).eq(bytes)
    }

    fn fits_a_word(&self) -> bool {
        self.entry % 8 + JUMP_LEN <= 8
    }

    /// Whether `pc` is an instruction that the jump would cut through.
    fn cuts(&self, pc: usize) -> bool {
        self.entry < pc && pc < self.entry + JUMP_LEN
    }

    /// Puts the jump in or takes it out. Allocates nothing and takes no lock.
    ///
    /// # Safety
    /// Threads must be parked where the module's comment says so.
    unsafe fn write(&self, install: bool) -> Result<(), Error> {
        let (old, new) =
            if install { (self.displaced, self.jump) } else { (self.jump, self.displaced) };
        if !self.holds(old) {
            return Err(Error::Changed(self.entry));
        }
        let store = || {
            if self.fits_a_word() {
                let offset = self.entry % 8;
                // SAFETY: an aligned word in the page of the entry, which is now writable.
                let word = unsafe { AtomicU64::from_ptr((self.entry - offset) as *mut u64) };
                let mut bytes = word.load(SeqCst).to_le_bytes();
                bytes[offset..offset + JUMP_LEN].copy_from_slice(&new);
                word.store(u64::from_le_bytes(bytes), SeqCst);
            } else {
                iter::zip(self.bytes(), new).for_each(|(byte, new)| byte.store(new, SeqCst));
            }
            self.installed.store(install, Relaxed);
        };
        // Taking write access away again interrupts every core that runs this process, which makes
        // it fetch the new code.
        // SAFETY: the function is mapped, with the protection that `new` found.
        unsafe {
            protection::while_writable(self.entry..self.entry + JUMP_LEN, self.protection, store)
        }
    }
}

fn all() -> impl Iterator<Item = &'static Detour> {
    // SAFETY: the pointer is null, or a leaked detour that was complete when it was stored.
    iter::successors(unsafe { NEWEST.load(Acquire).as_ref() }, |detour| detour.older)
}

/// The copy of the instruction at `pc`, if a jump would cut through it. The copy does just the same
/// whether or not the jump is in. Safe in a signal handler.
pub(super) fn moved(pc: usize) -> Option<usize> {
    let detour = all().find(|detour| detour.cuts(pc))?;
    detour.moves.iter().find(|(from, _)| *from == pc).map(|(_, to)| *to)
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
    let write_all = || {
        // SAFETY: threads are parked below unless every one of these can do without.
        let write = |detour: &&Detour, install| unsafe { detour.write(install) };
        missing.iter().try_for_each(|it| write(it, true)).inspect_err(|_| {
            let written = missing.iter().filter(|it| it.installed.load(Relaxed));
            written.for_each(|it| drop(write(it, false)));
        })
    };
    if missing.iter().all(|it| it.fits_a_word() && it.moves.len() == 1) {
        write_all()?;
    } else {
        parking::with_threads_parked(|pc| missing.iter().any(|it| it.cuts(pc)), write_all)??;
    }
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
    let (aligned, split): (Vec<_>, Vec<_>) = unused.into_iter().partition(|it| it.fits_a_word());
    let restore = |detours: &[&Detour]| {
        // SAFETY: threads are parked for the jumps that span two words.
        detours.iter().map(|it| unsafe { it.write(false) }).fold(Ok(()), Result::and)
    };
    let result = restore(&aligned);
    if split.is_empty() {
        return result;
    }
    result.and(parking::with_threads_parked(|_| false, || restore(&split))?)
}

fn distinct(detours: impl Iterator<Item = &'static Detour>) -> Vec<&'static Detour> {
    let mut detours: Vec<_> = detours.collect();
    detours.sort_by_key(|it| it.entry);
    detours.dedup_by_key(|it| it.entry);
    detours
}
