//! Compile tasks, summed up by tier and by method.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::recording::{Batch, Compile, MethodName, Outcome};

/// Takes batches one at a time.
#[derive(Default)]
pub struct CompileTotals {
    tiers: BTreeMap<u8, TierTotals>,
    methods: HashMap<MethodName, SlowMethod>,
}

#[derive(Default)]
struct TierTotals {
    tier: Tier,
    /// Wait, queue and compile.
    times: [Vec<u64>; 3],
}

#[derive(Serialize)]
pub struct CompileSummary {
    pub tiers: Vec<Tier>,
    /// By their total time in the compilers, longest first.
    pub slowest: Vec<SlowMethod>,
}

#[derive(Default, Serialize)]
pub struct Tier {
    pub tier: u8,
    pub tasks: u64,
    pub failed: u64,
    pub dropped: u64,
    /// The total size of its nmethods.
    pub code_bytes: u64,
    pub wait: Option<Percentiles>,
    pub queue: Option<Percentiles>,
    /// Of the tasks that were not dropped.
    pub compile: Option<Percentiles>,
}

/// By nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50_us: u64,
    pub p90_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
    pub total_us: u64,
}

#[derive(Default, Serialize)]
pub struct SlowMethod {
    pub method: String,
    pub compiles: u64,
    pub total_us: u64,
    pub longest_us: u64,
    /// The tier of the longest.
    pub tier: u8,
}

impl CompileTotals {
    pub fn add(&mut self, batch: &Batch<Compile>) {
        for task in &batch.events {
            let TierTotals { tier, times: [wait, queue, compile] } =
                self.tiers.entry(task.tier).or_default();
            tier.tasks += 1;
            wait.extend(task.wait_us);
            queue.extend(task.queue_us);
            match task.outcome {
                Outcome::Compiled(size) => tier.code_bytes += size.map_or(0, |it| it.total.into()),
                Outcome::Failed(_) => tier.failed += 1,
                Outcome::Dropped => {
                    tier.dropped += 1;
                    continue;
                }
            }
            compile.push(task.compile_us);
            let method =
                self.methods.entry(batch.methods[task.method as usize].clone()).or_default();
            method.compiles += 1;
            method.total_us = method.total_us.saturating_add(task.compile_us);
            if task.compile_us >= method.longest_us {
                (method.longest_us, method.tier) = (task.compile_us, task.tier);
            }
        }
    }

    /// With the `top` slowest methods.
    pub fn summary(self, top: usize) -> CompileSummary {
        let tiers = self.tiers.into_iter().map(|(number, TierTotals { tier, times })| {
            let [wait, queue, compile] = times.map(percentiles);
            Tier { tier: number, wait, queue, compile, ..tier }
        });
        let mut methods: Vec<_> = self.methods.into_iter().collect();
        methods.sort_unstable_by(|a, b| {
            (Reverse(a.1.total_us), &a.0).cmp(&(Reverse(b.1.total_us), &b.0))
        });
        let named =
            |(name, method): (MethodName, _)| SlowMethod { method: name.to_string(), ..method };
        CompileSummary {
            tiers: tiers.collect(),
            slowest: methods.into_iter().take(top).map(named).collect(),
        }
    }
}

fn percentiles(mut times: Vec<u64>) -> Option<Percentiles> {
    times.sort_unstable();
    let max_us = *times.last()?;
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    let total_us = times.iter().fold(0, |sum: u64, &time| sum.saturating_add(time));
    Some(Percentiles { p50_us: rank(50), p90_us: rank(90), p99_us: rank(99), max_us, total_us })
}
