//! What the ages of sampled objects add to a series that rises and falls.
//!
//! Under a leak some objects survive from every stretch of time, whatever the teeth do. So they do in a
//! cache that keeps its entries for long, but there the objects from before the sampling go as fast.

use std::ops::{Add, Sub};

use super::fit;
use super::judgement::{Judgement, Trend};
use super::rule::Rule;

/// The time of sampling is cut into so many stretches. The last is too young to tell anything.
const STRETCHES: usize = 4;
/// How many standard errors an estimate may be off by.
const ERRORS: f64 = 3.0;
/// Fewer do where the survivors are evidence too.
const ERRORS_OF_KEPT: f64 = 2.5;
/// A series has teeth if it falls by this share of its rises. Points that are about a period apart show little of them.
const LEAST_FALLS: f64 = 0.125;
/// If no sample survives, up to so many were to be expected.
const UNSEEN: f64 = 5.0;

/// The sampled objects of one owner in one graph.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ages {
    /// The bytes that they stand for, by the stretch in which they were allocated.
    bytes: [f32; STRETCHES],
    /// The variance of each of those.
    variances: [f32; STRETCHES],
}

impl Ages {
    /// One sample, allocated when `share` of the time from the start of sampling to the graph had passed.
    pub fn of(bytes: f64, share: f64) -> Self {
        let (mut ages, at) =
            (Self::default(), ((share * STRETCHES as f64) as usize).min(STRETCHES - 1));
        (ages.bytes[at], ages.variances[at]) = (bytes as f32, (bytes * bytes) as f32);
        ages
    }

    /// All that has been allocated since sampling began.
    pub fn bytes(&self) -> f64 {
        sum(&self.bytes)
    }

    fn combine(self, other: Self, sign: f32) -> Self {
        let each = |a: [f32; STRETCHES], b: [f32; STRETCHES]| {
            std::array::from_fn(|at| a[at] + sign * b[at])
        };
        Self {
            bytes: each(self.bytes, other.bytes),
            variances: each(self.variances, other.variances),
        }
    }
}

fn sum(values: &[f32]) -> f64 {
    values.iter().map(|&it| f64::from(it)).sum()
}

impl Add for Ages {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, 1.0)
    }
}

impl Sub for Ages {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, -1.0)
    }
}

impl Rule {
    /// Judges again a series that the sizes alone have left `by_sizes`. Each size comes with its `ages`.
    /// Sampling began at the time `since`, and took a sample every `interval` bytes.
    pub fn judge_ages(
        &self,
        by_sizes: Judgement,
        (sizes, ages): (&[f64], &[Ages]),
        (since, interval): (f64, f64),
        least: f64,
    ) -> Judgement {
        let rises: f64 = sizes.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).sum();
        let falls: f64 = sizes.windows(2).map(|pair| (pair[0] - pair[1]).max(0.0)).sum();
        let (Some(latest), Some(&end)) = (ages.last(), self.all_times.last()) else {
            return by_sizes;
        };
        let stretch = (end - since) / STRETCHES as f64;
        let settled = self.all_times.partition_point(|&time| time < since + stretch);
        let has_teeth = falls >= least && falls >= rises * LEAST_FALLS;
        if by_sizes.trend == Trend::Growing || !has_teeth || settled + 3 > sizes.len() {
            return by_sizes;
        }
        let old = latest.bytes[..STRETCHES - 1].iter().map(|&it| f64::from(it).max(0.0));
        let (gain, seconds) = (old.clone().sum::<f64>(), stretch * old.len() as f64);
        let error = ERRORS * sum(&latest.variances[..STRETCHES - 1]).max(0.0).sqrt();
        let rate = gain / seconds;
        if gain - error < least {
            let bound = (gain + error + UNSEEN * interval).max(least) / seconds;
            // What is young at the end may be a first step.
            let is_tooth = sizes[..sizes.len() - 1]
                .iter()
                .any(|&it| 2.0 * (it - sizes[0]).abs() >= by_sizes.gain);
            let trend = if is_tooth { Trend::Fluctuating } else { by_sizes.trend };
            return Judgement { trend, bound: bound.min(by_sizes.bound), ..by_sizes };
        }
        let older = Vec::from_iter(sizes.iter().zip(ages).map(|(size, it)| size - it.bytes()));
        let (change, spread) = fit::slope(&self.all_times[settled..], &older[settled..]);
        // The samples that survive are in the rate too, so their error cancels.
        let passing = ages.iter().zip(&self.all_times).skip(settled).map(|(ages, time)| {
            let lasting = (error / ERRORS).powi(2) * (time - since) / seconds;
            (sum(&ages.variances) - lasting).max(ages.variances[STRETCHES - 1].into())
        });
        let variance: f64 = passing.sum();
        let doubt = (variance.max(0.0) / (sizes.len() - settled) as f64 / spread).sqrt();
        let is_kept = change + rate > (rate / 2.0).max(ERRORS_OF_KEPT * doubt);
        let is_from_all = old.clone().all(|it| it >= gain / old.len() as f64 / 3.0);
        let is_turnover = change < -(rate / 2.0).max(ERRORS * doubt) || by_sizes.bound < rate / 2.0;
        let bound = (gain + error) / seconds;
        // A few sizes can miss a leak, if each comes a little earlier in its tooth than the one before.
        if is_kept && is_from_all {
            Judgement {
                trend: Trend::Growing,
                gain: rate * (end - since),
                seconds: end - since,
                bound,
            }
        } else if is_turnover {
            by_sizes
        } else {
            Judgement { trend: Trend::Uneven, gain, seconds, bound }
        }
    }
}
