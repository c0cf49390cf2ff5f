//! What a graph needs of G1: that all its objects stay in place.
//!
//! A cycle's first pause leaves young survivors, which every later young GC moves. For a graph that
//! pause promotes them all instead, as if the tenuring threshold were 0.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::hotspot::{Objects, Oop, Regions, Setting};
use crate::probes::heap::timeline::Timeline;
use crate::probes::{Context, Error, lock};

pub struct Tenure {
    /// `MaxTenuringThreshold`, unless what the pause promotes could not be found afterwards.
    threshold: Option<Setting>,
    /// Its own value, while it has ours.
    saved: Mutex<Option<u32>>,
    /// From JDK 22 a region that a young GC fails to empty becomes old, and is collected with a later
    /// one. So this has a flag for each region that has been young or retained during the cycle.
    may_move: Option<Vec<AtomicBool>>,
    /// Whether the cycle in progress is for a graph, so that those are kept up.
    is_watching: AtomicBool,
}

impl Tenure {
    /// `has_list` says whether G1's list of root regions can be read.
    pub fn new(context: &Context, regions: &Regions, has_list: bool) -> Result<Self, Error> {
        let can_find = has_list || context.is_set("g1-marks-promoted")?;
        let flags = || (0..regions.count()).map(|_| AtomicBool::new(false)).collect();
        Ok(Self {
            threshold: Some(context.vm.setting("MaxTenuringThreshold")?).filter(|_| can_find),
            saved: Mutex::new(None),
            may_move: context.is_set("g1-retains-regions")?.then(flags),
            is_watching: false.into(),
        })
    }

    /// At the start of a cycle's first pause.
    pub fn promote_all(&self, timeline: &Timeline) {
        // Without the list of root regions, those that were retained before are not known.
        self.is_watching.store(self.threshold.is_some(), SeqCst);
        self.may_move.iter().flatten().for_each(|flag| flag.store(false, SeqCst));
        // A switch changes the generation and then calls `restore`, so one of the two sees the other.
        let (generation, is_whole) = (timeline.hooks().generation(), timeline.hooks().is_whole());
        let mut saved = lock(&self.saved);
        if saved.is_none() && is_whole && timeline.hooks().generation() == generation {
            *saved = self.threshold.map(|threshold| threshold.replace(0));
        }
    }

    /// At the end of that pause, or when its hook may be missed.
    pub fn restore(&self) {
        lock(&self.saved)
            .take()
            .zip(self.threshold)
            .map(|(saved, threshold)| threshold.replace(saved));
    }

    pub fn end_cycle(&self) {
        self.is_watching.store(false, SeqCst);
    }

    /// At the start of each young GC.
    pub fn note_young(&self, regions: &Regions) {
        if self.may_move.is_some() && self.is_watching.load(SeqCst) {
            let young = regions.iter().filter(|region| region.is_young == Some(true));
            young.for_each(|region| self.note_may_move(regions.index_of(region.bottom)));
        }
    }

    pub fn note_may_move(&self, index: usize) {
        self.may_move.iter().for_each(|flags| flags[index].store(true, SeqCst));
    }

    /// Whether no young GC of this cycle moves what is at `address`; `None` if only its size can tell.
    pub fn is_old(&self, regions: &Regions, address: usize) -> Option<bool> {
        let index = regions.index_of(address);
        let Some(region) = regions.get(index) else { return Some(false) };
        let may_move = self
            .may_move
            .as_ref()
            .is_some_and(|flags| flags[index].load(SeqCst) || !self.is_watching.load(SeqCst));
        Some(region.is_humongous? || !region.is_young? && !may_move)
    }

    pub fn stays(&self, (regions, objects): (&Regions, &Objects), object: Oop) -> bool {
        let is_humongous = || objects.size(object) > regions.size() as u64 / 2;
        self.is_old(regions, object.address()).unwrap_or_else(is_humongous)
    }
}
