//! What grows from one graph of a process to the next. `docs/hunt.md` explains the method.
//!
//! Two graphs share no addresses, so `fold` merges the objects that are held in the same way into
//! branches, which have the same key in every graph. `summary` keeps the sizes of the largest.
//! `sites` finds the deepest branches that grow, as `trend` judges. `suspects` joins those that
//! are one leak, and describes them by the latest graph.

mod answer;
pub(super) mod fold;
mod sites;
mod size;
pub(super) mod stacks;
mod summary;
mod suspects;
mod trend;

pub use answer::*;
pub use trend::{LEAST_GRAPHS, LEAST_SECONDS};

use self::fold::Folded;
use self::summary::Summary;
use self::suspects::Described;
use self::trend::Rules;
use super::dominators::{self, Tier, Tree};
use super::owners::heap::Heap;
use crate::graph::GraphFile;

/// How many graphs are remembered. Beyond that, those that are closest in time are thinned out.
const MOST_SUMMARIES: usize = 16;
/// An idle JVM drifts by less than this many bytes, or than one part in so many of its live heap.
const LEAST_GROWTH: u64 = 100_000;
const LEAST_GROWTH_SHARE: u64 = 10_000;
/// A heap is nearly full from this many percent on.
const FULL_PERCENT: u64 = 85;

/// About the most memory that building a graph's tree and [`Series::add`] take.
pub fn memory_needed(file: &GraphFile) -> u64 {
    dominators::memory_needed(file) + 4 * (file.end.objects + file.end.bridges) + (48 << 20)
}

/// The graphs of one process, of which only a bounded summary is kept.
#[derive(Default)]
pub struct Series {
    /// Less growth than this many bytes is not reported. By default it suits the heap.
    pub min_growth: Option<u64>,
    /// Whether the JVM is known to have run out of memory, however full its last graph is.
    pub ended_full: bool,
    summaries: Vec<Summary>,
    left_out: usize,
    findings: Findings,
}

impl Series {
    /// Adds a graph that is later than all before.
    pub fn add(&mut self, file: &GraphFile, tree: &Tree) {
        let heap = Heap::new(file, tree);
        let folded = Folded::new(&heap);
        self.summaries.push(Summary::new(&heap, &folded));
        // A graph that lost much is known by its neighbours, which did not.
        if let [.., before, last] = &self.summaries[..] {
            let earlier = self.summaries.iter().rev().nth(2);
            if last.is_worse_than(before) && !self.is_full(last) {
                self.findings.graphs_left_out = self.left_out + 1;
                return;
            }
            if before.is_worse_than(last) && earlier.is_none_or(|it| before.is_worse_than(it)) {
                self.summaries.remove(self.summaries.len() - 2);
                self.left_out += 1;
            }
        }
        if let Some(at) = crowded(&self.times(), MOST_SUMMARIES) {
            self.summaries.remove(at);
        }
        self.findings = self.judge(&heap, &folded);
    }

    /// As of the latest graph that is fit for use.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The time of the first graph, and the share of each branch's own bytes that is new since.
    pub(super) fn new_shares(&self, heap: &Heap, folded: &Folded) -> Option<(u64, Vec<f64>)> {
        let first = self.summaries.first().filter(|it| it.time_ms < heap.file.head.time_ms)?;
        Some((first.time_ms, first.new_shares(folded)))
    }

    fn times(&self) -> Vec<u64> {
        self.summaries.iter().map(|summary| summary.time_ms).collect()
    }

    fn is_full(&self, summary: &Summary) -> bool {
        let is_over = |max| summary.live.bytes as u64 >= max / 100 * FULL_PERCENT;
        self.ended_full || summary.heap_max.is_some_and(is_over)
    }

    fn judge(&self, heap: &Heap, folded: &Folded) -> Findings {
        let (first, last) = (&self.summaries[0], &self.summaries[self.summaries.len() - 1]);
        let live_bytes = last.live.bytes as u64;
        let least = self.min_growth.unwrap_or(LEAST_GROWTH.max(live_bytes / LEAST_GROWTH_SHARE));
        let is_full = self.is_full(last);
        let rules = Rules {
            least: least.max(1) as f64,
            fatal: is_full.then_some(live_bytes as f64 / 20.0),
            glaring: live_bytes as f64 / 10.0,
            lost: self.summaries.iter().map(|it| it.lost_bytes).max().unwrap_or(0) as f64,
        };
        let seconds = last.time_ms.saturating_sub(first.time_ms) as f64 / 1000.0;
        let sites = sites::find(folded, &self.summaries, rules);
        let mut findings = Findings {
            graphs: self.summaries.len(),
            graphs_left_out: self.left_out,
            seconds,
            live_bytes,
            heap_max: last.heap_max,
            nearly_full: is_full,
            uncertain_bytes: last.uncertain_bytes,
            is_blurred: last.uncertain_bytes as f64 >= rules.glaring.max(rules.least),
            growth_bytes: last.live.bytes - first.live.bytes,
            min_growth_bytes: least,
            sampled: heap.file.end.sampling.is_some(),
            series: self.summaries.iter().map(|it| Point::new(it.time_ms, it.live)).collect(),
            notes: heap.file.end.notes.clone(),
            ..Findings::default()
        };
        let is_enough = findings.graphs >= LEAST_GRAPHS && seconds >= LEAST_SECONDS;
        let mut rest = self.summaries.iter().map(|summary| Some(summary.live)).collect();
        for described in suspects::describe(heap, folded, &self.summaries, &sites) {
            let Described { mut suspect, sizes, tier } = described;
            let gain = sites::gain(&sizes).weight() as f64;
            let Some(trend) = rules.temper(suspect.trend, gain, suspect.seconds, is_enough) else {
                continue;
            };
            suspect.trend = trend;
            sites::subtract(&mut rest, &sizes);
            match suspect.trend {
                _ if tier == Some(Tier::Soft) => findings.collectable.push(suspect),
                Trend::Growing => findings.suspects.push(suspect),
                Trend::LevelledOff => findings.levelled_off.push(suspect),
                _ => findings.undecided.push(suspect),
            }
        }
        let explained: i64 = findings.all().map(|suspect| suspect.growth_bytes).sum();
        findings.unexplained_bytes = findings.growth_bytes - explained;
        findings.unexplained_grows =
            sites::trend(&self.summaries, &rest, rules) == Some(Trend::Growing);

        let per_second: f64 = findings.suspects.iter().map(|it| it.bytes_per_hour / 3600.0).sum();
        let free = last.heap_max.map(|max| max.saturating_sub(live_bytes) as f64);
        let is_of_heap = per_second * seconds >= rules.least && !is_full;
        findings.seconds_until_full = free.filter(|_| is_of_heap).map(|free| free / per_second);

        let is_quiet =
            findings.undecided.is_empty() && !findings.unexplained_grows && !findings.is_blurred;
        findings.verdict = match findings.suspects.is_empty() {
            false => Verdict::Leak,
            true if is_enough && is_quiet && !is_full => Verdict::NoLeak,
            true => Verdict::Inconclusive,
        };
        findings
    }
}

/// If there are more than `most` times, the one to drop so that the others stay evenly spread. It
/// is neither the first nor the last.
pub fn crowded(times: &[u64], most: usize) -> Option<usize> {
    let inner = (1..times.len().saturating_sub(1)).filter(|_| times.len() > most);
    inner.min_by_key(|&at| times[at + 1].saturating_sub(times[at - 1]))
}
