//! How much of G1's heap only a cycle can free.
//!
//! That is the old and the humongous regions. But a young GC frees humongous primitive arrays that
//! nothing refers to, and runs when one finds no room. So of the humongous regions that are newer than
//! the last young GC, only the share counts that the young GCs before have kept.

use crate::hotspot::Regions;

pub struct Occupancy {
    /// The humongous bytes that the last pause left, and those at the start of this one.
    settled: u64,
    before_pause: u64,
    kept_share: f64,
}

impl Occupancy {
    pub fn new(regions: &Regions) -> Self {
        let humongous = regions.old_and_humongous_bytes().1;
        Self { settled: humongous, before_pause: humongous, kept_share: 1.0 }
    }

    pub fn start_young_gc(&mut self, regions: &Regions) {
        self.before_pause = regions.old_and_humongous_bytes().1;
    }

    pub fn end_young_gc(&mut self, regions: &Regions) {
        let (earlier, new) = (self.settled, self.before_pause.saturating_sub(self.settled));
        self.settle(regions);
        if new > 0 {
            let share = self.settled.saturating_sub(earlier) as f64 / new as f64;
            // One large array that dies must not hide a stream of those that do not.
            self.kept_share = share.min(1.0).max(self.kept_share / 2.0);
        }
    }

    /// Notes the end of any pause that frees regions.
    pub fn settle(&mut self, regions: &Regions) {
        self.settled = regions.old_and_humongous_bytes().1;
    }

    pub fn bytes(&self, regions: &Regions) -> u64 {
        let (old, humongous) = regions.old_and_humongous_bytes();
        let new = humongous.saturating_sub(self.settled);
        old + (humongous - new) + (new as f64 * self.kept_share) as u64
    }
}
