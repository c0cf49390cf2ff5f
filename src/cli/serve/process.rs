//! The metrics of the whole process.

use hookspot::recording::{Entry, Process, Recording, Tag};

use crate::cli::metrics::Sample;

/// So many of the latest readings are searched for one that has the parts.
const LATEST: u64 = 256;

pub fn samples(recording: &Recording, now_ms: u64) -> Vec<Sample> {
    let seen = recording.written(Tag::Process).saturating_sub(LATEST);
    let readings = recording.entries_after(Tag::Process, seen).filter_map(|entry| match entry {
        Ok(Entry::Process(process)) => Some(process),
        _ => None,
    });
    let readings = Vec::from_iter(readings);
    let mut samples = readings.last().map_or(Vec::new(), |latest| totals(latest, now_ms));
    samples.extend(readings.iter().rev().find_map(parts).unwrap_or_default());
    samples
}

fn totals(process: &Process, now_ms: u64) -> Vec<Sample> {
    let direct = process.direct;
    let mut samples = gauges([
        ("process_resident_bytes", "The resident size.", Some(process.resident_bytes)),
        ("process_swapped_bytes", "What has gone to swap.", Some(process.swapped_bytes)),
        ("process_threads", "Number of threads.", Some(process.threads)),
        ("cgroup_limit_bytes", "The cgroup's memory limit.", process.limit_bytes),
        ("cgroup_used_bytes", "What the cgroup uses, without cached files.", process.cgroup_bytes),
        ("direct_bytes", "Capacity of the JDK's direct buffers.", direct.map(|it| it.bytes)),
        ("direct_limit_bytes", "MaxDirectMemorySize.", direct.and_then(|it| it.limit_bytes)),
    ]);
    let age = now_ms.saturating_sub(process.time_ms) as f64 / 1e3;
    samples.push(Sample::new(
        "process_age_seconds",
        "Time since the process's memory was read.",
        age,
    ));
    samples
}

fn parts(process: &Process) -> Option<Vec<Sample>> {
    let parts =
        process.parts?.named().into_iter().chain([("unclassified", process.unclassified_bytes())]);
    let metaspace = process.metaspace;
    let mut samples = gauges([
        ("metaspace_bytes", "What metaspace has committed.", metaspace.map(|it| it.bytes)),
        ("metaspace_limit_bytes", "MaxMetaspaceSize.", metaspace.and_then(|it| it.limit_bytes)),
    ]);
    samples.extend(parts.map(|(name, bytes)| {
        Sample::new("process_part_bytes", "Resident bytes, by their use.", bytes as f64)
            .label("part", name)
    }));
    Some(samples)
}

fn gauges<const N: usize>(gauges: [(&'static str, &'static str, Option<u64>); N]) -> Vec<Sample> {
    let sample =
        |(name, help, value): (_, _, Option<u64>)| Some(Sample::new(name, help, value? as f64));
    gauges.into_iter().filter_map(sample).collect()
}
