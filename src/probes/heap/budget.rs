//! The CPU time for censuses and graphs that nobody is waiting for.

use std::time::{Duration, Instant};

/// The share of the process's processors that a budget earns.
const SHARE: f64 = 0.0005;
/// How far counting may run ahead of its share.
pub const COUNTING_ADVANCE: Duration = Duration::from_millis(100);
/// What the writer thread is taken to spend on a census.
const WRITING_SECONDS: f64 = 0.001;

/// How many processors the process may use.
pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A token bucket of CPU time. It starts full, with its advance, and a piece of work may overdraw it.
pub struct CpuBudget {
    per_second: f64,
    advance: f64,
    seconds: f64,
    as_of: Instant,
}

impl CpuBudget {
    pub fn new(as_of: Instant, processors: usize, advance: Duration) -> Self {
        let advance = advance.as_secs_f64();
        Self { per_second: SHARE * processors as f64, advance, seconds: advance, as_of }
    }

    pub fn is_left(&mut self, now: Instant) -> bool {
        let earned =
            (now - std::mem::replace(&mut self.as_of, now)).as_secs_f64() * self.per_second;
        self.seconds = (self.seconds + earned).min(self.advance);
        self.seconds > 0.0
    }

    pub fn charge(&mut self, time: Duration) {
        self.seconds -= time.as_secs_f64() + WRITING_SECONDS;
    }
}

/// Tells the cycles that may be a dying heap's last from those of a program that merely allocates
/// faster than the collector frees. The program waits for both, and so for their censuses.
pub struct Stalls {
    budget: CpuBudget,
    live: u64,
    is_filling: bool,
}

impl Stalls {
    pub fn new(as_of: Instant, processors: usize) -> Self {
        let budget = CpuBudget::new(as_of, processors, COUNTING_ADVANCE);
        Self { budget, live: 0, is_filling: false }
    }

    pub fn is_worth_counting(&mut self, now: Instant) -> bool {
        self.budget.is_left(now) || self.is_filling
    }

    /// Takes note of such a census, which took `time`.
    pub fn note(&mut self, time: Duration, live: u64, capacity: u64) {
        let has_grown = live > std::mem::replace(&mut self.live, live) + capacity / 50;
        self.is_filling = has_grown || live > capacity / 4 * 3;
        self.budget.charge(time);
    }
}

/// The time between the graphs that the program waits for, though nobody has asked for them. It is some
/// times as long as the last one took, and doubles with each.
#[derive(Default)]
pub struct Rest {
    until: Option<Instant>,
    doublings: u32,
}

impl Rest {
    const SHORTEST: Duration = Duration::from_secs(1);
    const LONGEST: Duration = Duration::from_secs(15 * 60);

    pub fn is_over(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now >= until)
    }

    /// After a graph that took `cost`. A long quiet makes it short again.
    pub fn begin(&mut self, now: Instant, cost: Duration) {
        if self.until.is_some_and(|until| now > until + Self::LONGEST) {
            self.doublings = 0;
        }
        let doubled = Self::SHORTEST.max(4 * cost) * (1 << self.doublings);
        self.until = Some(now + doubled.min(Self::LONGEST.max(100 * cost)));
        self.doublings = (self.doublings + 1).min(10);
    }
}

/// Spares cycles a graph that the last ones had to give up: one, then two, and so on.
#[derive(Default)]
pub struct BackOff {
    failures: u32,
    to_skip: u32,
}

impl BackOff {
    /// The most cycles in a row that are spared.
    const LONGEST: u32 = 32;

    /// Whether this cycle is one of them.
    pub fn skips(&mut self) -> bool {
        let skips = self.to_skip > 0;
        self.to_skip -= u32::from(skips);
        skips
    }

    pub fn note(&mut self, was_under_pressure: bool) {
        *self = match was_under_pressure {
            true => Self {
                failures: (self.failures + 1).min(Self::LONGEST.ilog2()),
                to_skip: 1 << self.failures,
            },
            false => Self::default(),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walks_that_keep_failing_become_rare() {
        let mut back_off = BackOff::default();
        let mut tried = |_: &u32| {
            let is_tried = !back_off.skips();
            if is_tried {
                back_off.note(true);
            }
            is_tried
        };
        assert_eq!(Vec::from_iter((0..110).filter(&mut tried)), [0, 2, 5, 10, 19, 36, 69, 102]);
        back_off.note(false);
        assert!(!back_off.skips());
    }

    #[test]
    fn errors_without_end_get_ever_fewer_graphs() {
        let graphs = |cost: u64, seconds: u64| {
            let (start, mut rest) = (Instant::now(), Rest::default());
            let mut gets_graph = |&second: &u64| {
                let now = start + Duration::from_secs(second);
                let is_due = rest.is_over(now);
                if is_due {
                    rest.begin(now, Duration::from_secs(cost));
                }
                is_due
            };
            Vec::from_iter((0..seconds).filter(&mut gets_graph))
        };
        assert_eq!(graphs(0, 100), [0, 1, 3, 7, 15, 31, 63]);
        assert!(graphs(0, 86_400).len() < 96 + 11 && 30 * graphs(30, 86_400).len() < 86_400 / 80);
    }

    #[test]
    fn stalls_are_all_counted_only_while_the_heap_fills() {
        let counted = |live: fn(u64) -> u64| {
            let start = Instant::now();
            let mut stalls = Stalls::new(start, 2);
            let mut is_counted = |&cycle: &u64| {
                let is_due = stalls.is_worth_counting(start + Duration::from_millis(100 * cycle));
                if is_due {
                    stalls.note(Duration::from_secs(1), live(cycle), 1000);
                }
                is_due
            };
            (0..30).filter(&mut is_counted).count()
        };
        // The first has nothing to be compared with, so a second follows.
        assert_eq!(counted(|_| 300), 2);
        assert_eq!(counted(|_| 800), 30);
        assert_eq!(counted(|cycle| 100 + 30 * cycle), 30);
    }

    #[test]
    fn frequent_cycles_are_counted_in_turn_and_rare_ones_all() {
        let counted = |milliseconds_apart: u64| {
            let start = Instant::now();
            let mut budget = CpuBudget::new(start, 2, COUNTING_ADVANCE);
            // A quiet day earns no more than the advance.
            let at = |cycle| start + Duration::from_millis(86_400_000 + cycle * milliseconds_apart);
            let mut is_counted = |&cycle: &u64| {
                let is_due = budget.is_left(at(cycle));
                if is_due {
                    budget.charge(Duration::from_millis(9));
                }
                is_due
            };
            (0..10_000).filter(&mut is_counted).count()
        };
        assert_eq!(counted(10_001), 10_000);
        // In 1,000 s two processors earn 1 s, which with the advance pays for 110 of 10 ms.
        assert!((109..=111).contains(&counted(100)), "{}", counted(100));
    }
}
