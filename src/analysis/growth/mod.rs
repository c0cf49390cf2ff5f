//! What grows from one graph of a process to the next.
//!
//! Two graphs share no addresses, so `fold` merges the objects that are held in the same way into
//! branches, which have the same key in every graph. `summary` keeps the sizes of the largest.
//! `candidates` finds the deepest branches that are not steady. `suspects` joins those that are one
//! leak, and describes them by the latest graph.

mod answer;
pub(super) mod candidates;
pub(super) mod fold;
mod judge;
pub(super) mod size;
pub(super) mod stacks;
pub(super) mod summary;
pub(super) mod suspects;

use std::borrow::Cow;

pub use answer::*;

use self::fold::Folded;
use self::judge::Judge;
use self::summary::Summary;
use super::dominators::{self, Tree};
use super::footprint::Footprint;
use super::owners::heap::Heap;
use super::trend::{LEAST_POINTS, Trend, least_growth};
use crate::graph::{GraphFile, NativeKind};

/// How many graphs are compared.
const MOST_GRAPHS: usize = 12;

/// About the most memory that building a graph's tree and [`Series::add`] take.
pub fn memory_needed(file: &GraphFile) -> u64 {
    dominators::memory_needed(file) + 4 * (file.end.objects + file.end.bridges) + (48 << 20)
}

/// Drops those of too many graphs that are closest in time, but neither the first nor the last, and
/// returns them. They are in the order of their `time`.
pub fn thin_out<T>(graphs: &mut Vec<T>, time: impl Fn(&T) -> u64) -> Vec<T> {
    let mut dropped = Vec::new();
    while graphs.len() > MOST_GRAPHS {
        let gap = |&at: &usize| time(&graphs[at + 1]).saturating_sub(time(&graphs[at - 1]));
        dropped.push(graphs.remove((1..graphs.len() - 1).min_by_key(gap).unwrap_or(1)));
    }
    dropped
}

/// The graphs of one process, of which only a bounded summary is kept.
#[derive(Clone, Default)]
pub struct Series {
    /// Less growth than this many bytes is not reported. By default it suits the heap.
    pub min_growth: Option<u64>,
    summaries: Vec<Summary>,
    growth: Growth,
}

impl Series {
    /// Forgets the graphs whose time is not `wanted`. That counts from the next [`add`](Self::add) on.
    pub fn retain(&mut self, wanted: impl Fn(u64) -> bool) {
        self.summaries.retain(|summary| wanted(summary.time_ms));
    }

    /// Adds a graph that is later than all before.
    pub fn add(&mut self, file: &GraphFile, tree: &Tree) {
        let heap = Heap::new(file, tree);
        let mut folded = Folded::new(&heap);
        self.summaries.push(Summary::new(&heap, &folded));
        thin_out(&mut self.summaries, |summary| summary.time_ms);
        // A graph may lack its native blocks, as that of a full heap does, which is neither a gain nor a loss.
        let with_blocks = self.summaries.iter().filter(|it| it.has_blocks);
        let are_most = 2 * with_blocks.clone().count() > self.summaries.len();
        let all: Vec<Cow<Summary>> = if are_most && heap.native().has_blocks() {
            with_blocks.map(Cow::Borrowed).collect()
        } else {
            folded.branches.iter_mut().for_each(|it| it.measure.forget_blocks());
            self.summaries.iter().map(|it| Cow::Owned(it.without_blocks())).collect()
        };
        // A graph that lost much is known by its neighbours, which did not.
        let is_fit = |&at: &usize| {
            let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().flatten();
            let mut neighbours = neighbours.filter_map(|it| all.get(it)).peekable();
            neighbours.peek().is_none() || !neighbours.all(|it| all[at].is_worse_than(it))
        };
        let fit = Vec::from_iter((0..all.len()).filter(is_fit).map(|at| &*all[at]));
        if is_fit(&(all.len() - 1)) {
            self.growth = compare(&heap, &folded, &fit, self.min_growth);
        }
        self.growth.left_out = all.len() - fit.len();
    }

    /// As of the latest graph that is fit for use.
    pub fn growth(&self) -> &Growth {
        &self.growth
    }

    /// The time of the first graph, and the share of each branch's own bytes that is new since.
    pub(super) fn new_shares(&self, heap: &Heap, folded: &Folded) -> Option<(u64, Vec<f64>)> {
        let first = self.summaries.first().filter(|it| it.time_ms < heap.file.head.time_ms)?;
        Some((first.time_ms, first.new_shares(folded)))
    }
}

fn compare(heap: &Heap, folded: &Folded, summaries: &[&Summary], least: Option<u64>) -> Growth {
    let last = summaries[summaries.len() - 1];
    let least = least_growth(least, last.live.bytes as u64);
    let judge = Judge::new(summaries, least as f64);
    let live = Vec::from_iter(summaries.iter().map(|summary| Some(summary.live)));
    let (mut entries, mut rest) = (Vec::new(), live.clone());
    for (suspect, sizes) in
        suspects::describe(heap, folded, &judge, &candidates::find(folded, &judge))
    {
        // A part that has found no whole is too small.
        if suspect.judgement.gain >= least as f64 || suspect.trend == Trend::Fluctuating {
            // What is known in few graphs stays in the rest, which would have no trend without those.
            if rest.iter().zip(&sizes).filter(|it| it.0.and(*it.1).is_some()).count()
                >= LEAST_POINTS.min(live.len())
            {
                size::subtract(&mut rest, &sizes);
            }
            entries.push(suspect);
        }
    }
    let free = summaries
        .iter()
        .filter_map(|it| Some(Point::new(it.time_ms, it.malloc_free_bytes? as i64)));
    let (more_free, seconds) = Point::change(&Vec::from_iter(free));
    let footprint = heap.file.process.as_ref().map(|it| Footprint::new(it, last.live.bytes as u64));
    Growth {
        entries,
        native_allocations: [NativeKind::Block, NativeKind::Mapping]
            .map(|kind| stacks::outside(heap, summaries[0].time_ms, kind)),
        program_native_bytes: stacks::for_program(heap.file, summaries[0].time_ms),
        freed: summaries.iter().map(|it| it.freed.clone()).collect(),
        malloc_free_per_second: more_free as f64 / seconds.max(1.0),
        series: summaries.iter().map(|it| Point::new(it.time_ms, it.live.bytes)).collect(),
        heap: judge.of(&live, 1.0),
        rest: judge.of(&rest, 1.0),
        least,
        heap_max: last.heap_max,
        uncertain_bytes: last.uncertain_bytes,
        narrowest_margin: summaries
            .iter()
            .rev()
            .take(2)
            .map(|it| it.uncertain_bytes)
            .min()
            .unwrap_or(0),
        left_out: 0,
        is_sampled: heap.file.end.sampling.is_some(),
        notes: heap.file.end.notes.clone(),
        advice: footprint.map_or(Vec::new(), |it| it.advice),
    }
}
