//! When a heap has grown enough for another graph.
//!
//! A graph is due when the live heap is over the *bar*, which is one step above the live heap of the last
//! graph. Before the first graph, the lowest that the heap has been found at since the warm-up stands for that.
//! The bar never falls after a graph, so a heap that stays under some peak soon gets no more.
//!
//! Only a census knows the live heap, and a collector may run no cycle for as long as it has room. So a
//! cycle is also asked for when the *floor*, which is the least that collections have left in use lately,
//! is over the bar. That cycle writes its graph only if its census agrees. If it does not, the floor had
//! garbage in it, and counts again only once it has risen by what the live heap lacked, or after a wait
//! that doubles with each such cycle.
//!
//! All requests are paid from a [`CpuBudget`], and none is made of a collector that is short of room.

use std::time::{Duration, Instant};

use crate::probes::heap::CpuBudget;

/// Nothing counts before this, so a program's start is no growth and a short run leaves no graph.
const WARM_UP: Duration = Duration::from_secs(15);
/// A step is a quarter of the live heap, so that all the graphs cost five times what the last does. It
/// is no less than this, which the caches of a small program gain and lose.
const LEAST_STEP: u64 = 8 << 20;
/// However large the live heap is, the limit has so many steps, so that the latest graph stays recent.
const STEPS_IN_LIMIT: u64 = 16;
/// But a step is no less than the deepest fall between censuses, up to this part of the limit: a rise
/// that is no greater is the other side of a sawtooth.
const DEEPEST_FALLS_IN_LIMIT: u64 = 8;
/// With more than this percent of the limit in use, the collector needs its cycles for itself. A graph
/// holds one up, and G1 must meanwhile fit both eden and its survivors into the rest.
const FULLEST_PERCENT: u64 = 66;
/// A young GC that leaves this part of the limit more than the one before has most likely failed to
/// evacuate. The mixed GCs of one more cycle could then end in a full GC, so none is asked for a while.
const SURGES_IN_LIMIT: u64 = 8;
const REST_AFTER_SURGE: Duration = Duration::from_secs(60);
/// A requested cycle that finds the live heap only this part of a step short writes its graph, which
/// is cheaper than another cycle. So what the live heap lacks is never less.
const NEAR_MISSES_IN_STEP: u64 = 4;
/// The least time between two requests. It doubles with each graph that had to make way.
const REST: Duration = Duration::from_secs(4);
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// How far graphs may run ahead of their share of each processor. On two, that pays for all the graphs
/// of a leak of some 20 million objects.
const ADVANCE: Duration = Duration::from_secs(10);

pub struct Rule {
    limit: u64,
    /// With more bytes in use, no cycle is asked for.
    fullest: u64,
    warm_at: Instant,
    budget: CpuBudget,
    /// What the bar is a step above.
    base: Option<u64>,
    has_graph: bool,
    floor: u64,
    /// The live bytes of the latest census, the most of any, and the deepest fall from that.
    live: u64,
    peak: u64,
    fall: u64,
    /// When a census last found the live heap under the bar, and the floor that would say otherwise.
    refuted_at: Instant,
    alarming_floor: u64,
    wait: Duration,
    /// No request comes before this.
    rested_at: Instant,
    rest: Duration,
}

impl Rule {
    pub fn new(start: Instant, limit: u64, processors: usize) -> Self {
        Self {
            limit,
            fullest: limit / 100 * FULLEST_PERCENT,
            warm_at: start + WARM_UP,
            budget: CpuBudget::new(start, processors, ADVANCE * processors as u32),
            base: None,
            has_graph: false,
            floor: 0,
            live: 0,
            peak: 0,
            fall: 0,
            refuted_at: start,
            alarming_floor: 0,
            wait: SHORTEST_WAIT,
            rested_at: start,
            rest: REST,
        }
    }

    fn step(&self) -> u64 {
        let step = (self.base.unwrap_or(0) / 4).max(LEAST_STEP).min(self.limit / STEPS_IN_LIMIT);
        step.max(self.fall.min(self.limit / DEEPEST_FALLS_IN_LIMIT))
    }

    fn bar(&self) -> u64 {
        self.base.map_or(u64::MAX, |base| base + self.step())
    }

    pub fn note_floor(&mut self, now: Instant, floor: u64) {
        if now >= self.warm_at {
            self.floor = floor;
            // On generational ZGC the floor may lack the young objects, which a census has.
            self.base.get_or_insert(floor.max(self.live));
        }
    }

    /// Notes that a young GC has left so many bytes more in use than the collection before.
    pub fn note_rise(&mut self, now: Instant, bytes: u64) {
        if now >= self.warm_at && bytes > self.limit / SURGES_IN_LIMIT {
            self.rested_at = self.rested_at.max(now + REST_AFTER_SURGE);
        }
    }

    /// Notes any census, whoever has asked for it.
    pub fn note_census(&mut self, now: Instant, live: u64) {
        self.live = live;
        if now < self.warm_at {
            return;
        }
        self.peak = self.peak.max(live);
        self.fall = self.fall.max(self.peak - live);
        if !self.has_graph {
            self.base = Some(self.base.map_or(live, |base| base.min(live)));
        }
        if live <= self.bar() {
            self.refute(now);
        }
    }

    fn refute(&mut self, now: Instant) {
        let lack = self
            .bar()
            .saturating_sub(self.live)
            .clamp(self.step() / NEAR_MISSES_IN_STEP, self.step());
        (self.refuted_at, self.alarming_floor) = (now, self.alarming_floor.max(self.floor + lack));
    }

    /// For a collector that has no cycles to hold up. There old garbage fills the heap until a full GC.
    pub fn however_full(self) -> Self {
        Self { fullest: u64::MAX, ..self }
    }

    /// If a cycle is to be asked for now, the live bytes above which it is to write its graph.
    /// `used` is what the latest collection has left.
    pub fn bar_if_due(&mut self, now: Instant, used: u64) -> Option<u64> {
        let bar = self.bar();
        let is_news = self.floor > self.alarming_floor || now >= self.refuted_at + self.wait;
        let seems_grown = self.live > bar || self.floor > bar && is_news;
        let has_room = used.max(self.floor) <= self.fullest;
        (seems_grown && has_room && now >= self.rested_at && self.budget.is_left(now))
            .then_some(bar - self.step().saturating_sub(self.fall) / NEAR_MISSES_IN_STEP)
    }

    /// Notes the end of a request, after its census.
    pub fn note_request(&mut self, now: Instant, gave_graph: bool, cost: Duration) {
        self.budget.charge(cost);
        if gave_graph {
            (self.base, self.has_graph) = (self.base.max(Some(self.live)), true);
            (self.wait, self.alarming_floor) = (SHORTEST_WAIT, 0);
        } else {
            self.wait = (2 * self.wait).min(LONGEST_WAIT);
        }
        self.refute(now);
        self.rest = if self.live > self.bar() { (2 * self.rest).min(LONGEST_WAIT) } else { REST };
        self.rested_at = self.rested_at.max(now + self.rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;
    const DAY: u64 = 86_400;

    /// Megabytes by the second.
    type Series = fn(u64) -> u64;

    /// A heap of 1,000 MB on two processors.
    struct Heap {
        live: Series,
        garbage: Series,
        /// The seconds between the censuses of its own cycles.
        own_cycles: Option<u64>,
        /// Whether a graph has the time that it needs.
        has_time: bool,
        /// What a request costs for each live megabyte.
        cost: Duration,
    }

    const QUIET: Heap = Heap {
        live: |_| 100,
        garbage: |_| 0,
        own_cycles: None,
        has_time: true,
        cost: Duration::from_millis(5),
    };

    #[derive(Debug, Default)]
    struct Course {
        /// The second and the live megabytes of each.
        graphs: Vec<(u64, u64)>,
        requests: usize,
        cost: Duration,
    }

    fn run(heap: Heap, seconds: u64) -> Course {
        let (start, mut course) = (Instant::now(), Course::default());
        let mut rule = Rule::new(start, 1000 * MB, 2);
        let mut used_before = 0;
        for second in (0..seconds).step_by(2) {
            let (now, live) = (start + Duration::from_secs(second), (heap.live)(second));
            let used = (live + (heap.garbage)(second)) * MB;
            rule.note_floor(now, used);
            rule.note_rise(now, used.saturating_sub(std::mem::replace(&mut used_before, used)));
            if heap.own_cycles.is_some_and(|period| second % period == 0) {
                rule.note_census(now, live * MB);
            }
            if let Some(bar) = rule.bar_if_due(now, used) {
                let (gave_graph, cost) =
                    (heap.has_time && live * MB > bar, heap.cost * live as u32);
                rule.note_census(now, live * MB);
                rule.note_request(now, gave_graph, cost);
                course.graphs.extend(gave_graph.then_some((second, live)));
                (course.requests, course.cost) = (course.requests + 1, course.cost + cost);
            }
        }
        course
    }

    #[test]
    fn a_leak_to_half_of_the_limit_has_graphs_all_the_way() {
        let garbage: [Series; 3] = [|_| 0, |_| 150, |second| second % 50 * 4];
        for (garbage, own_cycles) in garbage.into_iter().flat_map(|it| [(it, None), (it, Some(10))])
        {
            let heap = Heap { live: |second| 20 + 2 * second, garbage, own_cycles, ..QUIET };
            let Course { graphs, requests, .. } = run(heap, 240);
            assert!(graphs.len() >= 6 && graphs[0].1 < 200, "{graphs:?}");
            assert!(graphs.last().unwrap().1 > 375 && requests <= 30, "{requests}: {graphs:?}");
        }
    }

    #[test]
    fn a_leak_that_begins_after_days_of_false_alarms_is_not_kept_waiting() {
        let live = |second: u64| 100 + second.saturating_sub(3 * DAY);
        let graphs = run(Heap { live, garbage: |it| it % 600 / 6, ..QUIET }, 3 * DAY + 400).graphs;
        assert!(graphs.len() >= 4 && graphs[0].1 < 300, "{graphs:?}");
    }

    #[test]
    fn a_start_and_a_steady_heap_cause_no_request() {
        assert_eq!(run(Heap { live: |second| 20 * second.min(12), ..QUIET }, DAY).requests, 0);
    }

    #[test]
    fn garbage_gives_no_graph_and_ever_fewer_requests() {
        let heap = Heap { garbage: |second| (second / 10).min(300), ..QUIET };
        let Course { graphs, requests, .. } = run(heap, DAY);
        assert!(graphs.is_empty() && requests < 96 + 25, "{requests}: {graphs:?}");
        let heap = Heap { garbage: |second| second % 60, own_cycles: Some(60), ..QUIET };
        assert!(run(heap, DAY).requests < 10);
    }

    #[test]
    fn a_sawtooth_has_graphs_only_in_its_first_teeth() {
        let teeth: [(u64, Series); 3] = [
            (14, |second| 100 + second % 14 * 5),
            (100, |second| 100 + second % 100 * 3),
            (3600, |second| 100 + second % 3600 / 12),
        ];
        for ((period, live), own_cycles) in
            teeth.into_iter().flat_map(|it| [(it, None), (it, Some(6))])
        {
            let graphs = run(Heap { live, own_cycles, ..QUIET }, DAY).graphs;
            assert!(graphs.iter().all(|it| it.0 < 15 + 2 * period), "{period}: {graphs:?}");
        }
    }

    #[test]
    fn graphs_that_keep_giving_way_become_rare() {
        let heap = Heap { live: |second| 20 + second.min(400), has_time: false, ..QUIET };
        assert!(run(heap, 3600).requests <= 12);
    }

    #[test]
    fn a_heap_that_is_short_of_room_is_left_alone() {
        let graphs = run(Heap { live: |second| 560 + second / 4, ..QUIET }, 1200).graphs;
        assert!(matches!(graphs[..], [(_, ..=660)]), "{graphs:?}");
    }

    #[test]
    fn a_collector_that_keeps_failing_to_evacuate_is_left_alone_until_it_has_recovered() {
        let garbage = |second| if second < 100 && second % 20 == 18 { 300 } else { 0 };
        let heap = Heap { live: |second| 20 + second, garbage, ..QUIET };
        let graphs = run(heap, 300).graphs;
        assert!(graphs.len() > 1 && graphs[0].0 >= 98 + 60, "{graphs:?}");
    }

    #[test]
    fn requests_keep_within_the_share_and_the_advance() {
        let cost = Duration::from_millis(100);
        let course = run(Heap { live: |second| 20 + second / 100, cost, ..QUIET }, DAY / 2);
        let (allowed, one_more) = (20.0 + 0.001 * (DAY / 2) as f64, 0.1 * 450.0);
        assert!((allowed..allowed + one_more).contains(&course.cost.as_secs_f64()), "{course:?}");
    }
}
