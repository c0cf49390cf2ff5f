//! Which limit a leak reaches first, and when.

use serde::Serialize;

use super::process::{Area, ProcessGrowth};
use crate::analysis::growth::Suspect;
use crate::analysis::trend::Trend;
use crate::recording::Usage;

/// A forecast reaches at most this many times as far as the time that was seen.
pub(super) const LONGEST_FORECAST: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Heap,
    /// `MaxDirectMemorySize`.
    DirectMemory,
    /// `MaxMetaspaceSize`.
    Metaspace,
    Cgroup,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    pub limit: Limit,
    pub limit_bytes: u64,
    pub seconds: f64,
}

/// `heap` is the forecast for the heap, which has `live_bytes`.
pub(super) fn first(
    heap: Option<Forecast>,
    live_bytes: u64,
    suspects: &[Suspect],
    process: Option<&ProcessGrowth>,
) -> Option<Forecast> {
    let Some(process) = process.filter(|_| !suspects.is_empty()) else { return heap };
    let rate = |kind| {
        let part = process.part(kind).filter(|it| !it.bounded);
        let part = part.filter(|it| matches!(it.trend, Trend::Growing | Trend::Slight));
        part.map_or(0.0, |it| it.judgement.per_second().max(0.0))
    };
    let until = |limit, usage: Option<Usage>, rate: f64| {
        let (used, limit_bytes) = (usage?.bytes, usage?.limit_bytes?);
        Some(Forecast {
            limit,
            limit_bytes,
            seconds: limit_bytes.saturating_sub(used) as f64 / rate,
        })
    };
    let outside: f64 = process.parts.iter().map(|it| rate(it.kind)).sum();
    let cgroup =
        process.cgroup_bytes.map(|bytes| Usage { bytes, limit_bytes: process.limit_bytes });
    // A leak in the heap takes more memory only once it has filled the pages that garbage has touched.
    let with_heap = heap.zip(cgroup).and_then(|(heap, cgroup)| {
        let touched = process.part(Area::Heap)?.resident_bytes.saturating_sub(live_bytes);
        let inside = heap.limit_bytes.saturating_sub(live_bytes) as f64 / heap.seconds;
        let cgroup = Usage { bytes: cgroup.bytes.saturating_sub(touched), ..cgroup };
        until(Limit::Cgroup, Some(cgroup), outside + inside)
    });
    let others = [
        until(Limit::DirectMemory, process.direct, rate(Area::DirectBuffers)),
        until(Limit::Metaspace, process.metaspace, rate(Area::Metaspace)),
        until(Limit::Cgroup, cgroup, outside),
        with_heap,
    ];
    let others = others.into_iter().flatten();
    let others =
        others.filter(|it| !process.at_limit && it.seconds <= LONGEST_FORECAST * process.seconds);
    others.chain(heap).min_by(|a, b| a.seconds.total_cmp(&b.seconds))
}
