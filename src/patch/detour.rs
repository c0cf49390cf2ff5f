//! A function in which five bytes at the start give way to a jump.
//!
//! The jump leads to a trampoline with a switch. Switched on, it jumps on through a data word, to the
//! first armed hook; switched off, it runs into a moved copy of the displaced instructions. So code
//! changes only when a detour is installed or removed, and switching is two stores. A trampoline is
//! never freed.
//!
//! Writing the jump is safe under running threads if it replaces one instruction within an aligned
//! word. Otherwise a thread might stand between two of the old instructions. So the prologue is closed
//! first, with a two-byte loop that callers spin in, and any thread that stands behind the loop is
//! moved to the same place in the copy. Then the jump's tail is written, and last its head, over the
//! loop. Where a prologue cannot be closed, all threads are parked instead. No thread can stand within
//! the jump, so taking it out needs no thread moved.

use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use std::{iter, ptr, slice};

use region::Protection;

use super::threads::SignalsBlocked;
use super::x86_64::{self, JUMP_LEN, Prologue, SPIN};
use super::{Error, code, lock, parking, protection};

/// Held while any function's code is changed, and to change `Detour::claims`.
static INSTALLING: Mutex<()> = Mutex::new(());
/// The start of a list of all detours, which a signal handler can walk.
static NEWEST: AtomicPtr<Detour> = AtomicPtr::new(ptr::null_mut());

pub(super) struct Detour {
    entry: usize,
    /// Where the jump goes.
    site: usize,
    /// Whether callers may be made to spin there.
    can_close: bool,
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
    older: Option<&'static Detour>,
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
        let prologue = Prologue::decode(entry, body)?;
        let site = prologue.site();

        let page = region::page::size();
        let pages = code::map_near(entry, 2 * page)?;
        let (trampoline, data) = (pages + code::stagger(entry / 16), pages + page);
        let [on, head] = [offset_of!(Switch, on), offset_of!(Switch, head)].map(|at| data + at);
        let built = prologue.relocate(trampoline, on, head).and_then(|relocated| {
            // SAFETY: the first page is ours, and far longer than a trampoline.
            unsafe { code::seal(trampoline, &relocated.bytes) }.map(|()| relocated.moves)
        });
        // SAFETY: nothing refers to the pages.
        let moves = built.inspect_err(|_| unsafe { code::unmap(pages, 2 * page) })?;
        let detour = Box::leak(Box::new(Detour {
            entry,
            site,
            can_close: prologue.can_spin() && !may_run_while_closed(entry),
            protection,
            kept: body[..site - entry].into(),
            displaced: std::array::from_fn(|at| body[site - entry + at]),
            jump: x86_64::jump(site, trampoline),
            // SAFETY: the second page is ours, writable, zero, and never unmapped.
            switch: unsafe { &*(data as *const Switch) },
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
        !self.is_one_store() && !self.can_close
    }

    /// Makes callers spin before the displaced instructions, or lets them go on again.
    fn close(&self, closed: bool) -> Result<(), Error> {
        let (open, spinning) = (self.displaced, with_spin(self.displaced));
        let (old, new) = if closed { (open, spinning) } else { (spinning, open) };
        if self.holds(old) {
            // SAFETY: the two bytes lie within one instruction, and are fetched together.
            self.change(|| unsafe { x86_64::store_pair(self.site, [new[0], new[1]]) })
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
        let is_closed = self.can_close && self.holds(with_spin(old));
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
        } else if self.can_close {
            // A handler on this thread might call the function, and spin for ever.
            let _blocked = SignalsBlocked::new();
            // SAFETY: the two bytes are fetched together, and no thread stands behind them.
            let store_head = |head| unsafe { x86_64::store_pair(self.site, head) };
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
    iter::successors(unsafe { NEWEST.load(Acquire).as_ref() }, |detour| detour.older)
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
    let (simple, awkward): (Vec<_>, Vec<_>) =
        unused.into_iter().partition(|it| it.fits_a_word() || it.can_close);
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

fn distinct(detours: impl Iterator<Item = &'static Detour>) -> Vec<&'static Detour> {
    let mut detours: Vec<_> = detours.collect();
    detours.sort_by_key(|it| it.entry);
    detours.dedup_by_key(|it| it.entry);
    detours
}
