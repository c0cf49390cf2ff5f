//! A word that holds a function's address.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use region::Protection;

use super::error::Error;
use super::protection;
use crate::arch;

/// How to learn the function behind a slot's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resolution {
    /// The value is the function.
    Plain,
    /// The value may be a resolver, whose code tells.
    Inspect,
    /// The value may be a resolver, which would choose this function.
    Given(usize),
}

pub(super) struct Slot {
    word: &'static AtomicUsize,
    protection: Protection,
    resolution: Resolution,
    /// What the slot holds without us.
    original: usize,
    /// The function that hooked calls end in: `original`, or what that resolves to.
    target: usize,
    /// The stub that we have put in the slot.
    stub: Option<usize>,
    /// Whether the slot and its first value were in one library.
    holds_own_function: bool,
}

impl Slot {
    /// # Safety
    /// If `address` is mapped, it must hold a function pointer, and stay mapped while it is hooked.
    pub unsafe fn new(address: usize, resolution: Resolution) -> Result<Slot, Error> {
        let usable =
            |it: &Protection| it.contains(Protection::READ) && *it != Protection::READ_EXECUTE;
        let protection = protection::query(address, 8)
            .filter(|it| usable(it) && address.is_multiple_of(8))
            .ok_or(Error::NotASlot(address))?;
        // SAFETY: the word is aligned and readable, and the caller keeps it mapped.
        let word = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
        let original = word.load(SeqCst);
        if original == 0 {
            return Err(Error::NotASlot(address));
        }
        if resolution != Resolution::Plain {
            arch::prepare_decoder();
        }
        let holds_own_function = protection::library_of(address)
            .is_some_and(|library| protection::library_of(original) == Some(library));
        let (target, stub) = (original, None);
        Ok(Slot { word, protection, resolution, original, target, stub, holds_own_function })
    }

    fn address(&self) -> usize {
        self.word.as_ptr() as usize
    }

    /// What the slot would hold without us, if we are in it.
    pub fn displaced(&self) -> Option<usize> {
        self.stub.map(|_| self.original)
    }

    /// Takes on what another hook has just learnt about the same word.
    pub fn update(&mut self, fresh: Slot, has_hooks: bool) {
        // A function of the slot's own library is a resolver's choice. Anything else that has
        // replaced our stub is another tool's, and may well lead back to it.
        let is_ours_to_take = self.stub.is_none() || fresh.holds_own_function;
        // `fresh` was read without the chain's lock, perhaps while a hook that is now gone was in.
        if !has_hooks && is_ours_to_take && self.word.load(SeqCst) == fresh.original {
            *self = fresh;
        } else if self.resolution == Resolution::Plain
            || matches!(fresh.resolution, Resolution::Given(_))
        {
            self.resolution = fresh.resolution;
        }
    }

    pub fn is_intact(&self) -> bool {
        self.stub == Some(self.word.load(SeqCst))
    }

    /// The function in which calls must end, given what the slot holds now.
    pub fn target(&mut self) -> usize {
        let now = self.word.load(SeqCst);
        if self.resolution == Resolution::Plain || self.stub == Some(now) {
            return self.target;
        }
        let resolved = match self.resolution {
            Resolution::Given(function) => Some(function),
            // SAFETY: `original` was in the slot, so it is code that callers run.
            _ => unsafe { arch::resolve(self.original, self.address()) },
        };
        // The resolver has run: either while we were out of the slot, or over our stub.
        if resolved == Some(now) || (resolved.is_none() && self.stub.is_none()) {
            (self.original, self.stub) = (now, None);
        }
        self.target = resolved.unwrap_or(self.original);
        self.target
    }

    /// Puts `stub` in the slot, or for `None` the original.
    pub fn point_at(&mut self, stub: Option<usize>) -> Result<(), Error> {
        let (old, new) = (self.stub.unwrap_or(self.original), stub.unwrap_or(self.original));
        let (address, word, current) = (self.address(), self.word, &mut self.stub);
        let swapped = if old == new {
            stub.is_none() || word.load(SeqCst) == old
        } else {
            let swap =
                || word.compare_exchange(old, new, SeqCst, SeqCst).map(|_| *current = stub).is_ok();
            // SAFETY: the word is mapped, with the protection that `new` found.
            unsafe { protection::while_writable(address..address + 8, self.protection, swap) }?
        };
        if swapped { Ok(()) } else { Err(Error::Changed(address)) }
    }
}
