//! The peaks of the heap after collections, and the owner of a spike.
//!
//! A *spike* begins when the heap [surges](Occupancy::is_surging), and ends when it has given back half of
//! its rise. One that does not end is growth, and one that has an error in it is explained as that.

use serde::Serialize;

use super::cause::{CANDIDATES, Tops};
use super::error::{errors, times};
use crate::analysis::dominators::Tree;
use crate::analysis::growth::{Allocation, Point, stacks};
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::weights::Weights;
use crate::analysis::owners::{self, Owner};
use crate::graph::GraphFile;
use crate::recording::{Entry, Occupancy, Recording, Snapshot, Tag};

/// A cycle begins a moment before the end of its first pause, which may be the reading that shows a surge.
const LEAD_MS: u64 = 1000;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Peaks {
    /// The least that was in use or alive: since the first spike began, if there is one.
    pub floor_bytes: u64,
    /// The most that a collection has left in use.
    pub highest_bytes: u64,
    pub spikes: Vec<Spike>,
    /// The turning points of what collections have left in use.
    pub series: Vec<Point>,
    /// If a graph was taken in a spike.
    pub caught: Option<SpikeOwner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spike {
    /// When it was first seen, and when it was seen to be over.
    pub time_ms: u64,
    pub end_ms: u64,
    pub base_bytes: u64,
    pub peak_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SpikeOwner {
    /// The time of the graph, and the bytes that were alive in it.
    pub time_ms: u64,
    pub live_bytes: u64,
    pub owner: Owner,
    pub allocations: Vec<Allocation>,
}

impl Peaks {
    /// `None` for a recording that has no such readings.
    pub fn find(recording: &Recording, range: &[Snapshot]) -> Option<Self> {
        let times = times(recording, range);
        let readings = recording.entries(Tag::Occupancy).filter_map(|entry| match entry {
            Ok(Entry::Occupancy(it)) if times.contains(&it.time_ms) => Some(it),
            _ => None,
        });
        let readings = Vec::from_iter(readings);
        let highest_bytes = readings.iter().map(|it| it.bytes).max()?;
        let series =
            readings.iter().map(|it| Point { time_ms: it.time_ms, bytes: it.bytes }).collect();
        // A census shows that a spike is dead before any collection has freed it.
        let censuses = range.iter().map(|it| Occupancy {
            time_ms: it.summary.time_ms,
            bytes: it.bytes,
            ..Occupancy::default()
        });
        let mut readings = Vec::from_iter(readings.into_iter().chain(censuses));
        readings.sort_by_key(|it| it.time_ms);

        let mut spikes = spikes(&readings);
        for error in errors(recording, range) {
            spikes.retain(|it| !(it.time_ms..=it.end_ms).contains(&error.time_ms));
        }
        let since_ms = spikes.first().map_or(0, |it| it.time_ms);
        let floor_bytes =
            readings.iter().filter(|it| it.time_ms >= since_ms).map(|it| it.bytes).min()?;
        Some(Self { floor_bytes, highest_bytes, spikes, series, caught: None })
    }

    /// Whether the graph has a good part of a spike: half the least rise that makes one.
    pub fn is_shown_by(&self, GraphFile { head, end, .. }: &GraphFile) -> bool {
        let heap =
            Occupancy { heap_max: head.heap_max.unwrap_or(u64::MAX), ..Occupancy::default() };
        self.spikes.iter().any(|it| {
            (it.time_ms.saturating_sub(LEAD_MS)..it.end_ms).contains(&head.time_ms)
                && end.bytes >= it.base_bytes.saturating_add(heap.least_spike() / 2)
        })
    }
}

fn spikes(readings: &[Occupancy]) -> Vec<Spike> {
    // A rise that has not ended, such as the program's start, may be the base of the next.
    let (mut spikes, mut open) = (Vec::new(), Vec::<Spike>::new());
    let half = |it: &Spike| it.base_bytes.midpoint(it.peak_bytes);
    for reading @ &Occupancy { time_ms, bytes, .. } in readings {
        while let Some(spike) = open.pop_if(|it| bytes <= half(it)) {
            spikes.push(Spike { end_ms: time_ms, ..spike });
        }
        let base_bytes = reading.base_bytes();
        if reading.heap_max > 0
            && reading.is_surging()
            && open.last().is_none_or(|it| base_bytes > half(it))
        {
            open.push(Spike { time_ms, end_ms: time_ms, base_bytes, peak_bytes: bytes });
        } else if let Some(spike) = open.last_mut() {
            spike.peak_bytes = spike.peak_bytes.max(bytes);
        }
    }
    spikes.sort_by_key(|it| it.time_ms);
    spikes
}

impl SpikeOwner {
    /// The owner that has gained most over what it has as a rule, which the `usual` owners tell. That is
    /// what no root reaches, if the program has dropped the spike and its way from a root was among young objects.
    pub fn find(file: &GraphFile, tree: &Tree, usual: &[Owner]) -> Option<Self> {
        let (heap, bytes) = (&Heap::new(file, tree), Weights::bytes(tree, None));
        let gain = |owner: &Owner| {
            let before =
                usual.iter().find(|it| it.key == owner.key).map_or(0, |it| it.retained_bytes);
            owner.retained_bytes.saturating_sub(before)
        };
        let owner = owners::ranked_by(heap, &bytes, CANDIDATES).into_iter().max_by_key(gain)?;
        let least = file.head.heap_max.unwrap_or(0) / 20;
        let tops = Tops::of(tree, &owner);
        let allocations = stacks::of(heap, 0, |node| tops.above(node).is_some());
        let (time_ms, live_bytes) = (file.head.time_ms, bytes.total());
        (gain(&owner) >= least).then_some(Self { time_ms, live_bytes, owner, allocations })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The base and the peak of each spike in a heap of 1,000, by the bytes and the rise of each reading.
    fn found(readings: &[(u64, u64)]) -> Vec<(u64, u64)> {
        let reading = |(time_ms, &(bytes, rise_bytes))| Occupancy {
            time_ms,
            bytes,
            rise_bytes,
            heap_max: 1000,
        };
        let spikes = spikes(&Vec::from_iter((0..).zip(readings).map(reading)));
        spikes.iter().map(|it| (it.base_bytes, it.peak_bytes)).collect()
    }

    #[test]
    fn a_spike_rises_fast_and_falls_back() {
        let twice = [(50, 0), (300, 250), (700, 650), (600, 550), (60, 10), (400, 340), (50, 0)];
        assert_eq!(found(&twice), [(50, 700), (60, 400)]);
        assert_eq!(found(&[(50, 0), (200, 150), (350, 150), (500, 150), (50, 0)]), []);
        assert_eq!(found(&[(50, 0), (700, 650), (690, 0)]), []);
        assert_eq!(found(&[(50, 0), (600, 550), (900, 300), (50, 0)]), [(50, 600), (600, 900)]);
    }

    #[test]
    fn a_start_that_fills_a_cache_hides_no_spike_above_it() {
        assert_eq!(found(&[(10, 0), (500, 490), (500, 0), (750, 250), (505, 5)]), [(500, 750)]);
    }
}
