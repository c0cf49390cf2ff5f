use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use super::action::{Action, Signature};
use super::chain::Chain;
use super::detour::{self, Claim};
use super::error::Error;
use super::link::{Kind, Link};
use super::site::Site;

/// An action on a site, which can be switched on and off. Dropping it removes it.
pub struct Hook {
    site: Site,
    chain: &'static Chain,
    link: &'static Link,
    /// The link's count before this hook took it over.
    earlier_hits: u64,
    /// Whether this hook is one of those that keep the entry's jump in place.
    installed: AtomicBool,
}

impl Hook {
    /// Prepares a hook, and changes nothing yet.
    ///
    /// # Safety
    /// - The site must be a function that follows the platform's C calling convention, or a slot that
    ///   holds one. A slot must stay mapped while the hook lives, and an entry for good, as it does
    ///   in an [`Image::loaded`](crate::symbols::Image::loaded).
    /// - The function must suit the action and the signature, as [`Action`] describes.
    /// - A handler must be fit to run wherever the function is called, and any argument that it
    ///   changes must be one that the function accepts.
    /// - The library that holds this crate must not be unloaded.
    pub unsafe fn new(site: Site, action: Action, signature: Signature) -> Result<Hook, Error> {
        let kind = Kind::of(&action, signature);
        if signature.stack_arguments > 64 {
            return Err(Error::Unsupported("a hook takes at most 64 words of stack arguments"));
        }
        if matches!(kind, Kind::Visit(_)) && (site.is_entry() || signature.stack_arguments > 0) {
            return Err(Error::Unsupported("a visit needs a slot and at most three arguments"));
        }
        // SAFETY: the caller vouches for the site.
        let (chain, link) = unsafe { Chain::claim(site, kind) }?;
        // SAFETY: `claim` gave the link to us alone, unbound.
        unsafe { link.bind(action, signature) };
        let earlier_hits = link.counter.total();
        Ok(Hook { site, chain, link, earlier_hits, installed: AtomicBool::new(false) })
    }

    /// Where the hook is.
    pub fn site(&self) -> Site {
        self.site
    }

    /// Switches the hook on.
    ///
    /// This allocates nothing and reads no file, with one exception: an entry that no
    /// [`PatchSet`](super::PatchSet) has applied is installed first, which may hold up other threads.
    pub fn arm(&self) -> Result<(), Error> {
        if self.site.is_entry() && !self.installed.load(SeqCst) {
            detour::install(self.claim().as_slice())?;
        }
        self.chain.switch(self.link, true)
    }

    /// Switches the hook off, without allocating. A slot with no armed hook holds its original
    /// value again; an entry keeps its jump until the hook is removed or dropped.
    ///
    /// If something else has changed the slot, it is left as it is, with [`Error::Changed`].
    pub fn disarm(&self) -> Result<(), Error> {
        self.chain.switch(self.link, false)
    }

    /// Whether the hook is switched on.
    pub fn is_armed(&self) -> bool {
        self.link.armed.load(SeqCst)
    }

    /// Whether the hook is armed and nothing has overwritten its site, so that calls reach it.
    pub fn is_intact(&self) -> bool {
        self.is_armed() && self.chain.is_intact()
    }

    /// How many calls the hook has seen; always zero for [`Action::Visit`].
    pub fn hits(&self) -> u64 {
        self.link.counter.total() - self.earlier_hits
    }

    /// Whether the handler has panicked, after which calls are only counted.
    pub fn panicked(&self) -> bool {
        self.link.panicked.load(Relaxed)
    }

    /// Waits until no thread is in the handler, or between its `enter` and `exit`; false if the
    /// time runs out. Once this holds for a disarmed hook, the handler runs no more.
    pub fn wait_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        while self.link.counter.is_anyone_inside() {
            if start.elapsed() >= timeout {
                return false;
            }
            thread::sleep(Duration::from_micros(200));
        }
        true
    }

    /// Whether installing it would wake sleeping threads, and make some of their calls fail.
    pub(crate) fn interrupts_calls(&self) -> bool {
        self.claim().is_some_and(|claim| claim.detour.needs_parking())
    }

    pub(super) fn claim(&self) -> Option<Claim<'_>> {
        Some(Claim { detour: self.chain.detour()?, held: &self.installed })
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        // If either fails, the site keeps a stub that passes calls on.
        let _ = self.disarm();
        let _ = detour::uninstall(self.claim().as_slice());
        self.chain.retire(self.link);
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hook({:#x}, armed: {})", self.site.address(), self.is_armed())
    }
}
