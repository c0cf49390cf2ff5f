//! The stacks of samples, each kept once and as text, since a class may be unloaded at any time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pace::mix;
use crate::graph::Location;
use crate::hotspot::Spot;

/// What an allocation takes beyond its contents, with its entry in a table.
const OVERHEAD: usize = 24;

/// The bytes of all sites and traces that exist.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// One frame: a method and those inlined into it, the innermost first.
pub struct Site {
    pub locations: Vec<Location>,
    _held: Held,
}

pub struct Trace {
    /// The newest first.
    pub sites: Box<[Arc<Site>]>,
    pub is_whole: bool,
    _held: Held,
}

struct Held(usize);

impl Held {
    fn new(bytes: usize) -> Self {
        HELD.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Relaxed);
    }
}

pub fn held_bytes() -> usize {
    HELD.load(Relaxed)
}

/// Those that have been seen lately. Forgetting them frees all that no sample has.
#[derive(Default)]
pub struct Traces {
    sites: FxHashMap<Spot, Arc<Site>>,
    /// By a hash of 64 bits, which two of a million stacks share about once in 40 million runs.
    traces: FxHashMap<u64, Arc<Trace>>,
}

impl Traces {
    pub fn get(
        &mut self,
        spots: &[Spot],
        is_whole: bool,
        describe: impl Fn(Spot) -> Vec<Location>,
    ) -> Arc<Trace> {
        use std::hash::BuildHasher;
        let fold = |hash, spot| mix(hash ^ FxBuildHasher.hash_one(spot));
        let site = |&spot: &Spot| {
            let describe = || {
                let locations = describe(spot);
                let text = |it: &Location| it.class.len() + it.method.len() + it.file.len();
                let bytes = locations.capacity() * (size_of::<Location>() + 3 * OVERHEAD)
                    + locations.iter().map(text).sum::<usize>();
                Arc::new(Site { locations, _held: Held::new(bytes + 6 * OVERHEAD) })
            };
            self.sites.entry(spot).or_insert_with(describe).clone()
        };
        let make = || {
            let _held = Held::new(spots.len() * size_of::<usize>() + 5 * OVERHEAD);
            Arc::new(Trace { sites: spots.iter().map(site).collect(), is_whole, _held })
        };
        self.traces.entry(spots.iter().fold(is_whole.into(), fold)).or_insert_with(make).clone()
    }
}
