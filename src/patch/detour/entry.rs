//! One function's entry, with its trampoline and the jump that is to lead there.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::{iter, slice};

use region::Protection;

use crate::arch::{self, JUMP_LEN, Prologue};
use crate::patch::error::Error;
use crate::patch::{code, protection};

/// What a processor's way of writing the jump must know of a function.
pub trait Plan: Sized + 'static {
    fn new(prologue: &Prologue, entry: usize) -> Self;

    /// Takes note of the detour that has the newest plan.
    fn adopt(_: &'static Detour<Self>) {}
}

pub struct Detour<P> {
    pub(super) entry: usize,
    /// Where the jump goes.
    pub(super) site: usize,
    pub(super) protection: Protection,
    /// The bytes before the jump, which stay.
    kept: Vec<u8>,
    pub(super) displaced: [u8; JUMP_LEN],
    pub(super) jump: [u8; JUMP_LEN],
    switch: &'static Switch,
    /// The address of each displaced instruction, and of its copy.
    pub(super) moves: Vec<(usize, usize)>,
    /// How many hooks need the jump.
    pub(super) claims: AtomicUsize,
    pub(super) installed: AtomicBool,
    pub(super) plan: P,
}

/// What a trampoline reads.
struct Switch {
    on: AtomicBool,
    /// Right even while the switch is off, for a call that has just found it on.
    head: AtomicUsize,
}

impl<P: Plan> Detour<P> {
    /// `linked` is the function's first bytes in its file. Callers take turns.
    ///
    /// # Safety
    /// If the range is executable, it must be a function that stays mapped for good.
    pub unsafe fn new(entry: usize, size: usize, linked: &[u8]) -> Result<&'static Self, Error> {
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
            plan: P::new(&prologue, entry),
        }));
        detour.point_at(None);
        P::adopt(detour);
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

    pub(super) fn starts_as_before(&self) -> bool {
        // SAFETY: these bytes are the function's, which stays mapped.
        let now = |address| unsafe { (address as *const u8).read_volatile() };
        (self.entry..self.site).map(now).eq(self.kept.iter().copied())
    }

    pub(super) fn bytes(&self) -> &[AtomicU8; JUMP_LEN] {
        // SAFETY: the function stays mapped, and is at least this long.
        unsafe { &*(self.site as *const _) }
    }

    pub(super) fn holds(&self, bytes: [u8; JUMP_LEN]) -> bool {
        self.bytes().iter().map(|byte| byte.load(Relaxed)).eq(bytes)
    }
}
