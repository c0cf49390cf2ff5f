//! Which objects without a mark stay in place until the cycle's end. A graph need write those only once.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};

use crate::hotspot::{Objects, Oop, Regions};
use crate::probes::heap::live_set::Tenure;
use crate::probes::{Context, Error};

/// A young GC frees the survivor regions of the one before. So a region is old once it has been in use
/// at the end of so many in a row.
const OLD_AFTER: u8 = 2;

pub struct Staying {
    /// From JDK 22 a region that a young GC fails to empty becomes old, and is collected with a later
    /// one. So this has a flag for each region that has been young or retained during the cycle.
    may_move: Option<Box<[AtomicBool]>>,
    /// Where a region's type is not published: at the end of how many young GCs in a row it was in use.
    in_use_for: Option<Box<[AtomicU8]>>,
    /// Whether the cycle in progress is for a graph, so that those are kept up.
    is_watching: AtomicBool,
    /// Whether a young GC may free a humongous array of references.
    frees_references: bool,
}

impl Staying {
    pub fn new(context: &Context, regions: &Regions) -> Result<Self, Error> {
        fn each<T: Default>(regions: &Regions) -> Box<[T]> {
            (0..regions.count()).map(|_| T::default()).collect()
        }
        Ok(Self {
            may_move: context.is_set("g1-retains-regions")?.then(|| each(regions)),
            in_use_for: (!regions.has_types()).then(|| each(regions)),
            is_watching: false.into(),
            frees_references: context.is_set("g1-young-gc-frees-marks")?,
        })
    }

    /// At the start of a young GC that may start a cycle.
    pub fn start_cycle(&self, is_for_graph: bool) {
        self.is_watching.store(is_for_graph, SeqCst);
        if is_for_graph {
            self.may_move.iter().flatten().for_each(|flag| flag.store(false, SeqCst));
            self.in_use_for.iter().flatten().for_each(|count| count.store(0, SeqCst));
        }
    }

    pub fn end_cycle(&self) {
        self.is_watching.store(false, SeqCst);
    }

    pub fn start_young_gc(&self, regions: &Regions) {
        if self.may_move.is_some() && self.is_watching.load(SeqCst) {
            let young = regions.iter().filter(|region| region.is_young == Some(true));
            young.for_each(|region| self.note_may_move(regions.index_of(region.bottom)));
        }
    }

    pub fn end_young_gc(&self, regions: &Regions) {
        let counts = self.in_use_for.as_deref().filter(|_| self.is_watching.load(SeqCst));
        for (index, count) in counts.unwrap_or_default().iter().enumerate() {
            let more = count.load(SeqCst).saturating_add(1);
            count.store(if regions.get(index).is_some() { more } else { 0 }, SeqCst);
        }
    }

    pub fn note_may_move(&self, index: usize) {
        self.may_move.iter().for_each(|flags| flags[index].store(true, SeqCst));
    }

    #[inline]
    pub fn of(&self, (regions, objects): (&Regions, &Objects), object: Oop) -> Tenure {
        let index = regions.index_of(object.address());
        if regions.starts_at(object.address()) {
            crate::arch::await_stores(|| true);
            if objects.size(object) > regions.size() as u64 / 2 {
                let klass = objects.klass(object);
                return match objects.reference_elements(klass) {
                    None if objects.is_array(klass) => Tenure::Moves,
                    _ if self.frees_references => Tenure::StaysUntilFreed,
                    _ => Tenure::Stays,
                };
            }
        }
        let is_old = match (&self.in_use_for, &self.may_move) {
            (Some(counts), _) => counts[index].load(SeqCst) >= OLD_AFTER,
            (_, flags) => {
                regions.is_old(index) && !flags.iter().any(|flags| flags[index].load(SeqCst))
            }
        };
        if is_old && self.is_watching.load(SeqCst) { Tenure::Stays } else { Tenure::Moves }
    }
}
