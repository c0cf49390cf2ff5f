//! Weighs the live heap, the classes and the holders against each other.

use std::cmp::Reverse;

use super::{Confidence, Course, Doubt, Findings, LeakedLoaders, Reason, Suspect, Verdict};
use crate::recording::{Margin, Snapshot};

/// A forecast reaches at most this many times as far as the snapshots do.
const LONGEST_FORECAST: f64 = 200.0;

impl Findings {
    /// Turns the suspects that may be no more than `unconfirmed` loaders into one doubt.
    pub(super) fn doubt_loaders(&mut self, unconfirmed: Option<LeakedLoaders>) {
        let Some(pile) = unconfirmed.filter(|_| self.ending.is_none()) else { return };
        let is_pile = |it: &Suspect| it.loaders.as_ref().is_some_and(|it| it.loader == pile.loader);
        let known = self.suspects.iter().position(is_pile);
        if self.suspects.iter().any(|suspect| is_pile(suspect) && suspect.holder.is_some()) {
            return;
        }
        // Loaders keep things that are charged to others, such as the values of weak maps. Without
        // holders there is no telling how much, short of a good part of the heap.
        let theirs = match known {
            Some(at) => self.suspects[at].growth_bytes,
            None if self.snapshots_with_holders < super::MIN_SNAPSHOTS => self.heap_max / 10,
            None => return,
        };
        let (mut parts, others): (Vec<_>, _) = std::mem::take(&mut self.suspects)
            .into_iter()
            .partition(|suspect| suspect.growth_bytes <= theirs);
        self.suspects = others;
        parts.sort_by_key(|part| (is_pile(part), part.growth_bytes));
        let Some(mut whole) = parts.pop() else { return };
        parts.into_iter().for_each(|part| whole.absorb(part));
        let (class, instances) = (pile.loader.clone(), pile.count);
        let suspect = Suspect {
            class,
            instances,
            loaders: Some(pile),
            estimated: true,
            largest_holders: Vec::new(),
            ..whole
        };
        self.doubts.retain(|doubt| doubt.suspect.growth_bytes > theirs);
        self.doubts.push(Doubt { reason: Reason::UnconfirmedLoaders, suspect });
    }

    /// Turns into doubts the suspects whose growth may be no more than what the early ones of `snapshots`
    /// have missed, and the late ones have taken for alive.
    pub(super) fn doubt_within_margins(&mut self, snapshots: &[&Snapshot]) {
        let usual = |part: &[&Snapshot], bytes: fn(Margin) -> u64| {
            let mut all = Vec::from_iter(part.iter().map(|it| it.summary.margin.map_or(0, bytes)));
            *all.select_nth_unstable(part.len() / 2).1
        };
        let few = snapshots.len().div_ceil(5);
        let margin = usual(&snapshots[..few], |it| it.missing_bytes)
            .saturating_add(usual(&snapshots[snapshots.len() - few..], |it| it.dead_bytes));
        let is_within = |it: &mut Suspect| it.growth_bytes < margin && self.ending.is_none();
        let within = self.suspects.extract_if(.., is_within);
        self.doubts.extend(within.map(|suspect| Doubt { reason: Reason::WithinMargin, suspect }));
    }

    /// `is_whole` says that no filter has taken suspects away, so they can be set against the heap.
    pub(super) fn conclude(&mut self, is_whole: bool) {
        let collectable =
            |s: &Suspect| s.holder.as_ref().is_some_and(|h| h.place.kind.is_collectable());
        let mut all = std::mem::take(&mut self.suspects);
        all.sort_by(|a, b| b.bytes_per_hour.total_cmp(&a.bytes_per_hour));
        if self.ending.is_some() {
            // What filled the heap is what grew most, and one small step proves nothing.
            all.sort_by_key(|suspect| Reverse(suspect.growth_bytes));
            let most = all.first().map_or(0, |suspect| suspect.growth_bytes);
            all.retain(|suspect| suspect.steps > 1 || suspect.growth_bytes >= most / 20);
        }
        (self.collectable, self.suspects) = all.into_iter().partition(collectable);
        self.doubts.sort_by_key(|doubt| Reverse(doubt.suspect.growth_bytes));

        let rate = |of: &[Suspect]| of.iter().map(|it| it.bytes_per_hour).sum::<f64>();
        let heap_rate = self.heap_growth.map(|heap| heap.bytes_per_hour);
        let strong_rate = heap_rate.map(|all| (all - rate(&self.collectable)).max(0.0));
        self.unexplained_bytes_per_hour =
            strong_rate.filter(|_| is_whole).map(|all| (all - rate(&self.suspects)).max(0.0));
        let is_collectable = heap_rate.zip(strong_rate).is_some_and(|(all, it)| it <= all / 10.0);
        let heap_grew = match self.course {
            Course::Growing => heap_rate.is_some() && !is_collectable,
            Course::Unsettled => self.collectable.is_empty(),
            _ => false,
        };
        self.verdict = if !self.suspects.is_empty() {
            Verdict::Leak
        } else if self.ending.is_some() {
            Verdict::Full
        } else if !self.doubts.is_empty() || self.ran_out_earlier.is_some() || heap_grew && is_whole
        {
            Verdict::Inconclusive
        } else {
            Verdict::NoLeak
        };
        if let (Verdict::Leak, Some(per_hour)) = (self.verdict, strong_rate) {
            self.forecast(per_hour);
        }
    }

    fn forecast(&mut self, per_hour: f64) {
        let is_sure = self.heap_growth.is_some_and(|heap| heap.confidence > Confidence::Low);
        let is_out = self.ending.is_some_and(|it| it.state != super::Fullness::NearlyFull);
        if !is_sure || is_out || self.heap_max == 0 {
            return;
        }
        let (free, seen) = (self.heap_max.saturating_sub(self.live_bytes) as f64, self.seconds);
        let until_full = |per_hour: f64| {
            Some(free / per_hour * 3600.0).filter(|&it| it <= seen * LONGEST_FORECAST)
        };
        self.seconds_until_full = until_full(per_hour);
        for suspect in &mut self.suspects {
            suspect.seconds_until_full = until_full(suspect.bytes_per_hour.min(per_hour));
        }
    }
}
