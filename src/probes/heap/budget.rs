//! Which cycles get the walk for references and holders, when nobody is waiting for it.

use std::time::{Duration, Instant};

use crate::probes::Detail;

/// `detail=auto` spends at most this share of one core on holders.
const BUDGET: f64 = 0.01;
/// What holders are taken to cost until they have been measured: on the high side.
const FIRST_SECONDS_PER_OBJECT: f64 = 200e-9;
const FIRST_OVERHEAD_SECONDS: f64 = 0.02;

/// The CPU time that `detail=auto` has earned and spent.
pub struct Allowance {
    since: Instant,
    spent: Duration,
    /// The time and the objects of the last walk.
    last: Option<(Duration, u64)>,
}

impl Allowance {
    pub fn new(since: Instant) -> Self {
        Self { since, spent: Duration::ZERO, last: None }
    }

    /// What `detail` comes to for a concurrent census of that many objects.
    pub fn decide(&self, detail: Detail, objects: u64, now: Instant) -> Detail {
        let expected = match self.last {
            Some((time, then)) => {
                time.as_secs_f64() * (objects as f64 / then.max(1) as f64).max(1.0)
            }
            None => FIRST_OVERHEAD_SECONDS + objects as f64 * FIRST_SECONDS_PER_OBJECT,
        };
        let earned = (now - self.since).as_secs_f64() * BUDGET;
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
    fn auto_takes_holders_within_one_percent_of_a_core() {
        let (start, objects, cost) = (Instant::now(), 24_000_000, Duration::from_secs(2));
        let mut allowance = Allowance::new(start);
        let mut walks = 0;
        for second in (10..=36_000).step_by(10) {
            let elapsed = Duration::from_secs(second);
            if allowance.decide(Detail::Auto, objects, start + elapsed) == Detail::Holders {
                allowance.charge(cost, objects, true);
                walks += 1;
            }
            assert!(cost * walks <= elapsed / 100, "{walks} walks in {second} s");
        }
        assert!(walks >= 179, "the allowance is used: {walks}");
        assert_eq!(Allowance::new(start).decide(Detail::Refs, objects, start), Detail::Refs);
    }
}
