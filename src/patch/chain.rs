//! The hooks on one site.
//!
//! The site points at the first armed link, each link at the next armed one, and the last at the
//! original code. Links keep their order for good and point only forwards, and a switch rewrites
//! the pointers from back to front. So whichever mix of old and new pointers a call reads, it meets
//! no hook twice, and skips only hooks that were off at some moment during the call.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::detour::Detour;
use super::error::Error;
use super::link::{Kind, Link};
use super::site::{Site, SiteKind};
use super::slot::Slot;
use crate::sync::lock;

/// Every site that has ever had a hook. Its lock orders all claims of links; no switch takes it.
static CHAINS: Mutex<BTreeMap<usize, &'static Chain>> = Mutex::new(BTreeMap::new());
/// Links whose hook is gone, while a thread may still be in its handler.
static RETIRED: Mutex<Vec<(&'static Chain, &'static Link)>> = Mutex::new(Vec::new());

pub(super) struct Chain {
    /// Held for a few stores and at most two `mprotect` calls.
    state: Mutex<State>,
}

struct State {
    head: Head,
    /// Each link, and whether it is taken.
    links: Vec<(&'static Link, bool)>,
}

enum Head {
    Slot(Slot),
    Entry(&'static Detour),
}

impl Chain {
    /// Gives the caller a link of its own on `site`, disarmed and unbound.
    ///
    /// # Safety
    /// As for [`Hook::new`](super::Hook::new).
    pub unsafe fn claim(site: Site, kind: Kind) -> Result<(&'static Chain, &'static Link), Error> {
        release_idle_links();
        let mut chains = lock(&CHAINS);
        let known = chains.get(&site.address()).copied();
        let head = match (site.0, known.and_then(Chain::detour)) {
            (SiteKind::Slot { address, resolution }, _) => {
                // SAFETY: the caller vouches for the site.
                Head::Slot(unsafe { Slot::new(address, resolution) }?)
            }
            (SiteKind::Entry { .. }, Some(detour)) => Head::Entry(detour),
            (SiteKind::Entry { address, size, linked: Some(linked) }, None) if known.is_none() => {
                // SAFETY: the caller vouches for the site.
                Head::Entry(unsafe { Detour::new(address, size, &linked) }?)
            }
            (SiteKind::Entry { address, .. }, None) => return Err(Error::NotAFunction(address)),
        };
        let chain = match known {
            Some(chain) => {
                let State { head: old, links } = &mut *lock(&chain.state);
                if let (Head::Slot(old), Head::Slot(fresh)) = (old, head) {
                    old.update(fresh, links.iter().any(|(_, taken)| *taken));
                }
                chain
            }
            None => {
                let state = Mutex::new(State { head, links: Vec::new() });
                *chains.entry(site.address()).or_insert(Box::leak(Box::new(Chain { state })))
            }
        };
        let is_spare = |it: &&mut (&Link, bool)| !it.1 && it.0.kind == kind;
        if let Some((link, taken)) = lock(&chain.state).links.iter_mut().find(is_spare) {
            *taken = true;
            return Ok((chain, link));
        }
        let link = Link::new(kind)?;
        lock(&chain.state).links.push((link, true));
        Ok((chain, link))
    }

    /// Takes back a disarmed link. Its handler is dropped as soon as that is seen to be sound.
    pub fn retire(&'static self, link: &'static Link) {
        lock(&RETIRED).push((self, link));
        release_idle_links();
    }

    pub fn detour(&self) -> Option<&'static Detour> {
        match lock(&self.state).head {
            Head::Entry(detour) => Some(detour),
            Head::Slot(_) => None,
        }
    }

    /// What the slot at `address` would hold without us, if we are in it.
    pub fn displaced(address: usize) -> Option<usize> {
        match &lock(&lock(&CHAINS).get(&address)?.state).head {
            Head::Slot(slot) => slot.displaced(),
            Head::Entry(_) => None,
        }
    }

    pub fn is_intact(&self) -> bool {
        match &lock(&self.state).head {
            Head::Slot(slot) => slot.is_intact(),
            Head::Entry(detour) => detour.is_intact(),
        }
    }

    /// Arms or disarms a link, without allocating. After a failure the link is off.
    pub fn switch(&self, link: &Link, on: bool) -> Result<(), Error> {
        let mut state = lock(&self.state);
        // Pairs with the load in `on_enter`.
        if !link.armed.swap(on, SeqCst) && !on {
            return Ok(());
        }
        let mut result = state.relink();
        if on && result.is_err() {
            // A resolver may have stored its choice between our look at the slot and our swap.
            result = state.relink();
        }
        if on && result.is_err() {
            link.armed.store(false, SeqCst);
            let _ = state.relink();
        }
        result
    }
}

impl State {
    fn relink(&mut self) -> Result<(), Error> {
        let original = match &mut self.head {
            Head::Slot(slot) => slot.target(),
            Head::Entry(detour) => detour.original(),
        };
        let mut first = None;
        for (link, _) in self.links.iter().rev() {
            link.next.store(first.unwrap_or(original), Release);
            if link.armed.load(Relaxed) {
                first = Some(link.stub);
            }
        }
        match &mut self.head {
            Head::Slot(slot) => slot.point_at(first),
            Head::Entry(detour) => {
                detour.point_at(first);
                Ok(())
            }
        }
    }
}

fn release_idle_links() {
    let is_idle = |it: &mut (&Chain, &Link)| !it.1.counter.is_anyone_inside();
    let idle: Vec<_> = lock(&RETIRED).extract_if(.., is_idle).collect();
    for (chain, link) in idle {
        // SAFETY: a retired link is disarmed, this one was then seen idle, and only we took it.
        let binding = unsafe { link.unbind() };
        for (_, taken) in lock(&chain.state).links.iter_mut().filter(|it| std::ptr::eq(it.0, link))
        {
            *taken = false;
        }
        // With no lock held: the handler may own hooks.
        drop(binding);
    }
}
