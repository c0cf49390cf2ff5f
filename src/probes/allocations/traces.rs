//! The stacks of samples, each kept once, and the account of their memory.
//!
//! The account is of what the probe keeps. A graph shares the [`Trace`]s while it is written, but not
//! their charges, since dropping samples could not free what a graph holds.

use std::collections::hash_map::IntoValues;
use std::hash::{BuildHasher, Hash};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pace::mix;
use super::site::StackSite;

/// What an allocation takes beyond its contents, with its entry in a table.
const OVERHEAD: usize = 24;

#[derive(Default)]
pub struct Trace {
    /// The newest first.
    pub sites: Box<[Arc<StackSite>]>,
    pub is_whole: bool,
}

/// The bytes that have been charged, and those that have been freed since.
#[derive(Default)]
struct Account {
    charged: AtomicUsize,
    freed: AtomicUsize,
}

/// A site or a trace that counts against the budget for as long as this exists.
#[derive(Default)]
pub struct Charged<T> {
    pub shared: Arc<T>,
    _parts: Box<[KeptSite]>,
    bytes: usize,
    account: Arc<Account>,
}

type KeptSite = Arc<Charged<StackSite>>;
pub type KeptTrace = Arc<Charged<Trace>>;

/// Either of the two.
pub trait Kept {}

impl<T> Kept for Charged<T> {}

impl<T> Charged<T> {
    fn new(value: T, _parts: Box<[KeptSite]>, contents: usize, to: &Arc<Account>) -> Arc<Self> {
        let bytes = contents + size_of::<T>() + size_of::<Self>() + 5 * OVERHEAD;
        to.charged.fetch_add(bytes, Relaxed);
        Arc::new(Self { shared: Arc::new(value), _parts, bytes, account: to.clone() })
    }
}

impl<T> Drop for Charged<T> {
    fn drop(&mut self) {
        self.account.freed.fetch_add(self.bytes, Relaxed);
    }
}

/// Those that have been seen lately. `S` tells where a frame is in its code.
pub struct Traces<S> {
    sites: FxHashMap<S, KeptSite>,
    /// By a hash of 64 bits, which two of a million stacks share about once in 40 million runs.
    traces: FxHashMap<u64, KeptTrace>,
    account: Arc<Account>,
}

impl<S> Default for Traces<S> {
    fn default() -> Self {
        Self { sites: Default::default(), traces: Default::default(), account: Arc::default() }
    }
}

/// A stack that has not been seen lately, with those of its frames that have.
pub struct Unknown<'a, S> {
    hash: u64,
    frames: &'a [S],
    is_whole: bool,
    sites: Vec<Option<KeptSite>>,
    account: Arc<Account>,
}

pub struct Described<S> {
    hash: u64,
    trace: KeptTrace,
    new_sites: Vec<(S, KeptSite)>,
}

/// What has been forgotten, and is yet to be freed.
pub struct Forgotten<S> {
    traces: IntoValues<u64, KeptTrace>,
    sites: IntoValues<S, KeptSite>,
    charged_then: usize,
    account: Arc<Account>,
}

impl<S: Copy + Eq + Hash> Traces<S> {
    pub fn find<'a>(&self, frames: &'a [S], is_whole: bool) -> Result<KeptTrace, Unknown<'a, S>> {
        let fold = |hash, frame| mix(hash ^ FxBuildHasher.hash_one(frame));
        let hash = frames.iter().fold(is_whole.into(), fold);
        self.traces.get(&hash).cloned().ok_or_else(|| {
            let sites = frames.iter().map(|frame| self.sites.get(frame).cloned()).collect();
            Unknown { hash, frames, is_whole, sites, account: self.account.clone() }
        })
    }

    /// `None` if it was described for a probe that has been turned off since.
    pub fn insert(
        &mut self,
        Described { hash, trace, new_sites }: Described<S>,
    ) -> Option<KeptTrace> {
        Arc::ptr_eq(&trace.account, &self.account).then(|| {
            self.sites.extend(new_sites);
            self.traces.entry(hash).or_insert(trace).clone()
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.account.charged.load(Relaxed).saturating_sub(self.account.freed.load(Relaxed))
    }

    /// Dropping the result frees all that no sample has.
    pub fn forget(&mut self) -> Forgotten<S> {
        Forgotten {
            traces: take(&mut self.traces).into_values(),
            sites: take(&mut self.sites).into_values(),
            charged_then: self.account.charged.load(Relaxed),
            account: self.account.clone(),
        }
    }
}

impl<S: Copy + Eq> Unknown<'_, S> {
    /// It needs no access to the tables.
    pub fn describe(self, describe: impl Fn(S) -> StackSite) -> Described<S> {
        let Self { hash, frames, is_whole, sites, account } = self;
        let mut new_sites: Vec<(S, KeptSite)> = Vec::new();
        let site = |(&frame, known): (&S, Option<KeptSite>)| {
            // A recursive method has the same frame many times.
            let earlier = || new_sites.iter().find(|it| it.0 == frame).map(|it| it.1.clone());
            known.or_else(earlier).unwrap_or_else(|| {
                let site = describe(frame);
                let size = site.size();
                let kept = Charged::new(site, Box::default(), size, &account);
                new_sites.push((frame, kept.clone()));
                kept
            })
        };
        let parts: Box<[_]> = frames.iter().zip(sites).map(site).collect();
        let trace = Trace { sites: parts.iter().map(|it| it.shared.clone()).collect(), is_whole };
        let trace = Charged::new(trace, parts, 2 * frames.len() * size_of::<usize>(), &account);
        Described { hash, trace, new_sites }
    }
}

impl<S> Forgotten<S> {
    /// How much is still held of what was held when it was forgotten.
    pub fn bytes_left(&self) -> usize {
        self.charged_then.saturating_sub(self.account.freed.load(Relaxed))
    }
}

/// The traces come first, so that none takes its sites with it.
impl<S> Iterator for Forgotten<S> {
    type Item = Arc<dyn Kept>;

    fn next(&mut self) -> Option<Self::Item> {
        self.traces.next().map(|trace| trace as _).or_else(|| Some(self.sites.next()? as _))
    }
}
