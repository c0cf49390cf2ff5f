//! Which cycles get a census, and which the walk for holders, when nobody is waiting for either.

use std::time::{Duration, Instant};

use crate::probes::Detail;

/// `detail=auto` spends this share of the process's processors on class counts, and as much on holders.
const SHARE: f64 = 0.0005;
/// The seconds that either may run ahead of its share.
const ADVANCE: f64 = 0.1;
/// However many processors there are, holders get at most this share of one.
const MOST_FOR_HOLDERS: f64 = 0.01;
/// What the writer thread is taken to spend on a census.
const WRITING_SECONDS: f64 = 0.001;
/// What holders are taken to cost until they have been measured: on the high side.
const FIRST_SECONDS_PER_OBJECT: f64 = 200e-9;
const FIRST_OVERHEAD_SECONDS: f64 = 0.02;

/// How many processors the process may use.
pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The CPU time that `detail=auto` has left for class counts. A census may overdraw it.
pub struct Ration {
    per_second: f64,
    seconds: f64,
    as_of: Instant,
}

impl Ration {
    pub fn new(as_of: Instant, processors: usize) -> Self {
        Self { per_second: SHARE * processors as f64, seconds: ADVANCE, as_of }
    }

    pub fn is_left(&mut self, now: Instant) -> bool {
        let earned =
            (now - std::mem::replace(&mut self.as_of, now)).as_secs_f64() * self.per_second;
        self.seconds = (self.seconds + earned).min(ADVANCE);
        self.seconds > 0.0
    }

    pub fn charge(&mut self, time: Duration) {
        self.seconds -= time.as_secs_f64() + WRITING_SECONDS;
    }
}

/// Tells the cycles that may be a dying heap's last from those of a program that merely allocates
/// faster than the collector frees. The program waits for both, and so for their censuses.
pub struct Stalls {
    ration: Ration,
    live: u64,
    is_filling: bool,
}

impl Stalls {
    pub fn new(as_of: Instant, processors: usize) -> Self {
        Self { ration: Ration::new(as_of, processors), live: 0, is_filling: false }
    }

    pub fn is_worth_counting(&mut self, now: Instant) -> bool {
        self.ration.is_left(now) || self.is_filling
    }

    /// Takes note of such a census, which took `time`.
    pub fn note(&mut self, time: Duration, live: u64, capacity: u64) {
        let has_grown = live > std::mem::replace(&mut self.live, live) + capacity / 50;
        self.is_filling = has_grown || live > capacity / 4 * 3;
        self.ration.charge(time);
    }
}

/// The CPU time that `detail=auto` has earned and spent for holders.
pub struct Allowance {
    per_second: f64,
    since: Instant,
    spent: Duration,
    /// The time and the objects of the last walk.
    last: Option<(Duration, u64)>,
}

impl Allowance {
    pub fn new(since: Instant, processors: usize) -> Self {
        Self { per_second: SHARE * processors as f64, since, spent: Duration::ZERO, last: None }
    }

    /// What `detail` comes to for a concurrent census of that many objects.
    pub fn decide(&self, detail: Detail, objects: u64, now: Instant) -> Detail {
        let expected = match self.last {
            Some((time, then)) => {
                time.as_secs_f64() * (objects as f64 / then.max(1) as f64).max(1.0)
            }
            None => FIRST_OVERHEAD_SECONDS + objects as f64 * FIRST_SECONDS_PER_OBJECT,
        };
        let age = (now - self.since).as_secs_f64();
        let earned = (age * MOST_FOR_HOLDERS).min(ADVANCE + age * self.per_second);
        match detail {
            Detail::Auto if self.spent.as_secs_f64() + expected <= earned => Detail::Holders,
            Detail::Auto => Detail::Classes,
            chosen => chosen,
        }
    }

    /// Charges a walk that `auto` chose. One that gave up says nothing of what a whole one costs.
    pub fn charge(&mut self, time: Duration, objects: u64, finished: bool) {
        self.spent += time;
        if finished {
            self.last = Some((time, objects));
        }
    }
}

/// Spares cycles a walk that the last ones had to give up: one, then two, and so on.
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
        let mut tried = |_: &u32| (!back_off.skips()).then(|| back_off.note(true)).is_some();
        assert_eq!(Vec::from_iter((0..110).filter(&mut tried)), [0, 2, 5, 10, 19, 36, 69, 102]);
        back_off.note(false);
        assert!(!back_off.skips());
    }

    #[test]
    fn auto_takes_holders_within_its_share() {
        let (start, objects, cost) = (Instant::now(), 24_000_000, Duration::from_secs(2));
        for (processors, per_mille) in [(2, 1), (20, 10), (64, 10)] {
            let (mut allowance, mut walks) = (Allowance::new(start, processors), 0);
            for second in (10..=36_000).step_by(10) {
                let elapsed = Duration::from_secs(second);
                if allowance.decide(Detail::Auto, objects, start + elapsed) == Detail::Holders {
                    allowance.charge(cost, objects, true);
                    walks += 1;
                }
                let allowed = Duration::from_millis(100) + elapsed * per_mille / 1000;
                assert!(cost * walks <= allowed, "{walks} walks in {second} s");
            }
            assert!(walks >= 18 * per_mille - 1, "the allowance is used: {walks}");
        }
        assert_eq!(Allowance::new(start, 2).decide(Detail::Refs, objects, start), Detail::Refs);
    }

    #[test]
    fn stalls_are_all_counted_only_while_the_heap_fills() {
        let counted = |live: fn(u64) -> u64| {
            let start = Instant::now();
            let mut stalls = Stalls::new(start, 2);
            let mut is_counted = |&cycle: &u64| {
                let is_due = stalls.is_worth_counting(start + Duration::from_millis(100 * cycle));
                is_due.then(|| stalls.note(Duration::from_secs(1), live(cycle), 1000)).is_some()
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
            let mut ration = Ration::new(start, 2);
            // A quiet day earns no more than the advance.
            let at = |cycle| start + Duration::from_millis(86_400_000 + cycle * milliseconds_apart);
            let mut is_counted = |&cycle: &u64| {
                ration.is_left(at(cycle)).then(|| ration.charge(Duration::from_millis(9))).is_some()
            };
            (0..10_000).filter(&mut is_counted).count()
        };
        assert_eq!(counted(10_001), 10_000);
        // In 1,000 s two processors earn 1 s, which with the advance pays for 110 of 10 ms.
        assert!((109..=111).contains(&counted(100)), "{}", counted(100));
    }
}
