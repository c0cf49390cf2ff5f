//! Times calls, without a lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::patch::{Call, Handler};

/// The calls of one row of a user's table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub latency: Latency,
}

/// How long the calls that have returned took, by the wall clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latency {
    pub returned: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    /// From the first that has a call to the last.
    pub buckets: Vec<Bucket>,
}

/// The calls that took at least `from_ns`, and less than `to_ns`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub calls: u64,
}

pub struct Timer {
    origin: Instant,
    /// By the position of the time's highest bit.
    buckets: [AtomicU64; 63],
    total_ns: AtomicU64,
    max_ns: AtomicU64,
}

impl Default for Timer {
    fn default() -> Self {
        let buckets = [const { AtomicU64::new(0) }; 63];
        Self { origin: Instant::now(), buckets, total_ns: 0.into(), max_ns: 0.into() }
    }
}

impl Timer {
    pub fn latency(&self) -> Latency {
        let bucket = |(bit, calls): (usize, &AtomicU64)| Bucket {
            from_ns: 1 << bit,
            to_ns: 2 << bit,
            calls: calls.load(Relaxed),
        };
        let all = self.buckets.iter().enumerate().map(bucket);
        let mut buckets: Vec<_> = all.skip_while(|bucket| bucket.calls == 0).collect();
        while buckets.pop_if(|bucket| bucket.calls == 0).is_some() {}
        Latency {
            returned: buckets.iter().map(|bucket| bucket.calls).sum(),
            total_ns: self.total_ns.load(Relaxed),
            max_ns: self.max_ns.load(Relaxed),
            buckets,
        }
    }

    /// Counts a call that took so many nanoseconds.
    pub fn add(&self, time: u64) {
        let time = time.max(1);
        self.buckets[time.ilog2() as usize].fetch_add(1, Relaxed);
        self.total_ns.fetch_add(time, Relaxed);
        if time > self.max_ns.load(Relaxed) {
            self.max_ns.fetch_max(time, Relaxed);
        }
    }

    fn now(&self) -> usize {
        self.origin.elapsed().as_nanos() as usize
    }
}

impl Handler for Timer {
    fn enter(&self, call: &mut Call) {
        call.scratch[0] = self.now();
    }

    fn exit(&self, call: &mut Call) {
        self.add(self.now().saturating_sub(call.scratch[0]) as u64);
    }
}
