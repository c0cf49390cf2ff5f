//! Chooses the objects to sample.
//!
//! Each byte that a thread allocates is as likely as any other to be chosen, so the gaps are drawn
//! from an exponential distribution, and no pattern in the program can fall into step with them. Their
//! mean is the thread's *interval*. It follows the thread's past alone, so weights stay unbiased.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// The time that a thread should leave between its samples is at least and at most this.
const SPACING_NS: RangeInclusive<u64> = 500_000..=100_000_000;
/// That time is reviewed after so many samples.
const REVIEW_EVERY: u64 = 128;

/// What the threads share.
pub struct Rate {
    intervals: RangeInclusive<u64>,
    per_second: u64,
    origin: Instant,
    /// The interval of the thread that took the last sample, which a new thread starts with.
    latest: AtomicU64,
    spacing_ns: AtomicU64,
    reviewed_ns: AtomicU64,
    samples: AtomicU64,
    interval_sum: AtomicU64,
    seeds: AtomicU64,
}

/// One thread's state. Places are counted in the bytes that it has allocated.
#[derive(Clone, Copy)]
pub struct Pace {
    /// 0 until the thread is first seen.
    interval: u64,
    seen: u64,
    /// The next chosen byte.
    next: u64,
    sampled_ns: u64,
    random: u64,
}

impl Rate {
    pub fn new(intervals: RangeInclusive<u64>, per_second: u64, seed: u64) -> Self {
        Self {
            latest: (*intervals.start()).into(),
            intervals,
            per_second,
            origin: Instant::now(),
            spacing_ns: (*SPACING_NS.start()).into(),
            reviewed_ns: 0.into(),
            samples: 0.into(),
            interval_sum: 0.into(),
            seeds: seed.into(),
        }
    }

    pub fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    pub fn mean_interval(&self) -> u64 {
        let mean = self.interval_sum.load(Relaxed).checked_div(self.samples.load(Relaxed));
        mean.unwrap_or(*self.intervals.start())
    }

    /// Counts a sample, and gives the next interval of its thread.
    fn count(&self, interval: u64, since_ns: u64, now_ns: u64) -> u64 {
        let spacing = self.spacing_ns.load(Relaxed);
        if self.samples.fetch_add(1, Relaxed) % REVIEW_EVERY == REVIEW_EVERY - 1 {
            let elapsed = now_ns.saturating_sub(self.reviewed_ns.swap(now_ns, Relaxed));
            let is_fast = elapsed < REVIEW_EVERY * 1_000_000_000 / self.per_second;
            self.spacing_ns.store(step(spacing, is_fast, &SPACING_NS), Relaxed);
        }
        self.interval_sum.fetch_add(interval, Relaxed);
        let next = step(interval, now_ns.saturating_sub(since_ns) < spacing, &self.intervals);
        self.latest.store(next, Relaxed);
        next
    }
}

fn step(value: u64, is_up: bool, bounds: &RangeInclusive<u64>) -> u64 {
    let value = if is_up { value + value / 4 } else { value - value / 5 };
    value.clamp(*bounds.start(), *bounds.end())
}

impl Pace {
    pub const NEW: Self = Self { interval: 0, seen: 0, next: 0, sampled_ns: 0, random: 0 };

    /// Starts with the shortest interval, whatever other threads have.
    pub fn finest(rate: &Rate) -> Self {
        let random = mix(rate.seeds.fetch_add(1, Relaxed));
        let mut pace = Self { interval: *rate.intervals.start(), random, ..Self::NEW };
        pace.draw(0);
        pace
    }

    /// Halves the interval for each while that has passed without a sample. Otherwise a long interval would
    /// outlast the burst that has led to it.
    pub fn relax(&mut self, rate: &Rate, now_ns: u64) {
        let halvings = now_ns.saturating_sub(self.sampled_ns) / (2 * SPACING_NS.end());
        if halvings > 0 {
            self.interval = (self.interval >> halvings.min(63)).max(*rate.intervals.start());
            self.sampled_ns = now_ns;
            self.draw(self.seen);
        }
    }

    /// The end of the last object.
    pub fn seen(&self) -> u64 {
        self.seen
    }

    /// If the object that takes these `bytes` is a sample, gives the bytes that it stands for.
    pub fn choose(
        &mut self,
        bytes: Range<u64>,
        rate: &Rate,
        now_ns: impl Fn() -> u64,
    ) -> Option<u64> {
        // The chosen byte may have passed while the hooks were off. The distribution has no memory.
        if self.interval == 0 || !(self.seen..=self.next).contains(&bytes.start) {
            self.random = mix(rate.seeds.fetch_add(1, Relaxed));
            (self.interval, self.sampled_ns) = (rate.latest.load(Relaxed), now_ns());
            self.draw(bytes.start);
        }
        self.seen = bytes.end;
        if bytes.end <= self.next {
            return None;
        }
        let (size, now_ns) = ((bytes.end - bytes.start) as f64, now_ns());
        let chance = -(-size / self.interval as f64).exp_m1();
        self.interval = rate.count(self.interval, self.sampled_ns, now_ns);
        self.sampled_ns = now_ns;
        self.draw(bytes.end);
        Some((size / chance).round() as u64)
    }

    /// How many bytes after the last object are not chosen.
    pub fn bytes_to_skip(&self) -> u64 {
        self.next - self.seen
    }

    fn draw(&mut self, from: u64) {
        self.next = from + (-uniform(&mut self.random).ln() * self.interval as f64) as u64;
    }
}

/// A number above 0 and up to 1, by SplitMix64.
pub fn uniform(state: &mut u64) -> f64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    ((mix(*state) >> 11) + 1) as f64 / (1u64 << 53) as f64
}

pub fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Allocates `sizes` in turn, at `speed` bytes a microsecond. Gives each one's estimate over its
    /// true bytes, and the samples a second.
    fn run(sizes: &[u64], speed: u64, total: u64) -> (Vec<f64>, f64) {
        let (rate, mut pace) = (Rate::new(16_384..=262_144, 1000, 1), Pace::NEW);
        let (mut at, mut sums) = (0, vec![(0, 0); sizes.len()]);
        while at < total {
            for (&size, (estimate, truth)) in sizes.iter().zip(&mut sums) {
                *estimate += pace.choose(at..at + size, &rate, || at * 1000 / speed).unwrap_or(0);
                (*truth, at) = (*truth + size, at + size);
            }
        }
        let per_second = rate.samples.load(Relaxed) as f64 * 1e6 * speed as f64 / at as f64;
        (sums.iter().map(|&(estimate, truth)| estimate as f64 / truth as f64).collect(), per_second)
    }

    #[test]
    fn estimates_are_fair_to_every_size_and_place_in_a_pattern() {
        for (sizes, total) in [([128, 512, 384], 1 << 30), ([4000, 900_000, 60_000], 1 << 37)] {
            let (ratios, _) = run(&sizes, 60, total);
            assert!(ratios.iter().all(|ratio| (0.92..1.08).contains(ratio)), "{ratios:?}");
        }
    }

    #[test]
    fn the_interval_follows_the_speed_between_its_bounds() {
        for (speed, expected) in [(1, 1e6 / 16_384.0), (100, 1000.0), (2000, 2e9 / 262_144.0)] {
            let (_, per_second) = run(&[1024], speed, 1 << 31);
            assert!((0.8..1.25).contains(&(per_second / expected)), "{speed}: {per_second}");
        }
    }
}
