//! When to take a census or a graph, and when to stop.

use std::ops::Range;
use std::time::Duration;

use hookspot::analysis::leaks::{Findings, Source, Verdict};
use hookspot::analysis::trend::jitter;

/// Graphs are this many to a hunt's time, and closer at its start, for the sake of an early Ctrl-C.
const GRAPH_STEPS: u32 = 8;
const FIRST_GRAPH_GAP: Duration = Duration::from_secs(4);
/// A moment is no evidence, however many graphs fit into it.
const LEAST_GRAPH_GAP: Duration = Duration::from_secs(1);
/// A verdict needs four graphs, and one may fail.
const FEWEST_GRAPH_STEPS: u32 = 4;
const CENSUS_STEPS: u32 = 60;
const LEAST_CENSUS_GAP: Duration = Duration::from_secs(3);
/// A cache that is filling looks like a leak, so it is given this long, and half the hunt's time.
const LEAST_TIME_TO_BE_SURE: Duration = Duration::from_secs(60);
const LEAST_GRAPHS_TO_BE_SURE: usize = 6;

#[derive(Debug, PartialEq)]
pub enum Step {
    Graph,
    Census,
    Wait,
    End,
}

/// The live bytes by a census, and the most that the heap can have.
#[derive(Clone, Copy)]
pub struct Live {
    pub bytes: u64,
    pub heap_max: u64,
}

/// Times count from the start of the hunt.
pub struct Pace {
    limit: Duration,
    /// How many times as long as a graph took the JVM is then left alone: as a rule, and at least.
    rests: (u32, u32),
    pauses: bool,
    /// When the next is due. There is no next graph once the last is taken.
    graph_at: Option<Duration>,
    census_at: Duration,
    /// Until then the JVM is left alone, even if its heap is filling fast.
    rested_at: Duration,
    graphs: usize,
    /// In the latest graph.
    pub live_bytes: u64,
}

impl Pace {
    pub fn new(limit: Duration, pauses: bool) -> Self {
        Self {
            limit,
            rests: if pauses { (19, 4) } else { (4, 1) },
            pauses,
            graph_at: Some(Duration::ZERO),
            census_at: Duration::MAX,
            rested_at: Duration::ZERO,
            graphs: 0,
            live_bytes: 0,
        }
    }

    pub fn next(&self, now: Duration) -> Step {
        match self.graph_at {
            None => Step::End,
            Some(at) if now >= at => Step::Graph,
            Some(at) if now >= self.census_at && now + LEAST_CENSUS_GAP < at => Step::Census,
            Some(_) => Step::Wait,
        }
    }

    pub fn percent(&self, now: Duration) -> u8 {
        (100.0 * now.div_duration_f64(self.limit)).min(100.0) as u8
    }

    pub fn took_graph(&mut self, Range { start, end }: Range<Duration>, has_worked: bool) {
        let (cost, (usual, least)) = (end - start, self.rests);
        let wished = (self.limit / GRAPH_STEPS).min(FIRST_GRAPH_GAP.max(start / 3));
        self.graphs += 1;
        let wished = wished.mul_f64(0.6 + 0.6 * jitter(self.graphs));
        let wished = wished.max(LEAST_GRAPH_GAP);
        let wished = if has_worked { wished } else { wished.min(FIRST_GRAPH_GAP / 2) };
        let spared = (cost * (1 + usual)).min(self.limit / FEWEST_GRAPH_STEPS);
        self.rested_at = end + cost * least;
        let at = self.rested_at.max(start + wished.max(spared));
        // The last graph is to end when the time does, and not to follow hard on another.
        let (last, slack) = (self.limit.saturating_sub(cost), (at - start) / 3);
        self.graph_at = match at + slack < last {
            true => Some(at),
            false if start + slack >= last || self.rested_at > self.limit => None,
            false => Some(last.max(self.rested_at)),
        };
        self.plan_census(end, cost);
    }

    /// A heap that fills fast gets its next graph early.
    pub fn took_census(&mut self, Range { start, end }: Range<Duration>, live: Option<Live>) {
        self.plan_census(end, end - start);
        let is_filling =
            |it: Live| it.heap_max > 0 && it.bytes > self.live_bytes + it.heap_max / 10;
        if live.is_some_and(is_filling) {
            self.graph_at = self.graph_at.map(|at| at.min(self.rested_at));
        }
    }

    fn plan_census(&mut self, now: Duration, cost: Duration) {
        if !self.pauses {
            self.census_at = now + (cost * 20).max(self.limit / CENSUS_STEPS).max(LEAST_CENSUS_GAP);
        }
    }

    /// Only a leak can be sure before the time is up.
    pub fn is_sure(&self, findings: &Findings) -> bool {
        let has_waited = findings.seconds
            >= LEAST_TIME_TO_BE_SURE.max(self.limit / 2).as_secs_f64()
            && findings.graphs >= LEAST_GRAPHS_TO_BE_SURE;
        let is_named = findings.verdict_from == Source::Graphs;
        findings.verdict == Verdict::Leak && is_named && (has_waited || findings.nearly_full)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many graphs a hunt takes, the share of its time that the JVM works for it, and its end.
    fn play(limit: u64, cost_ms: u64, pauses: bool) -> (usize, f64, f64) {
        let mut pace = Pace::new(Duration::from_secs(limit), pauses);
        let (cost, mut now, mut busy, mut graphs) =
            (Duration::from_millis(cost_ms), Duration::ZERO, Duration::ZERO, 0);
        loop {
            match pace.next(now) {
                Step::End => return (graphs, busy.div_duration_f64(now), now.as_secs_f64()),
                Step::Wait => {
                    now += Duration::from_millis(100);
                    continue;
                }
                Step::Census => pace.took_census(now..now + cost, None),
                Step::Graph => {
                    graphs += 1;
                    pace.took_graph(now..now + cost, true);
                }
            }
            (now, busy) = (now + cost, busy + cost);
        }
    }

    #[test]
    fn a_hunt_has_enough_graphs_keeps_its_time_and_spares_the_jvm() {
        for (limit, cost_ms, pauses, most_share) in [
            (10, 100, false, 0.1),
            (30, 300, false, 0.1),
            (30, 3000, false, 0.5),
            (300, 5000, false, 0.25),
            (300, 1000, true, 0.06),
            (3600, 30_000, false, 0.25),
        ] {
            let (graphs, share, end) = play(limit, cost_ms, pauses);
            let case = format!("{limit} s, {cost_ms} ms: {graphs} graphs, {share}, until {end}");
            assert!((4..=30).contains(&graphs) && share <= most_share, "{case}");
            assert!((0.9..1.1).contains(&(end / limit as f64)), "{case}");
        }
    }
}
