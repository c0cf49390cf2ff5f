//! What the whole process has done, in words.

use hookspot::analysis::growth::Evidence;
use hookspot::analysis::leaks::{Area, Findings, Forecast, Limit, PartGrowth, ProcessGrowth};

use crate::cli::output::{duration, signed, size};

/// The process, if it is a part of the story.
fn notable(findings: &Findings) -> Option<&ProcessGrowth> {
    let is_outside = findings.suspects.iter().any(|it| it.is_off_heap());
    let is_notable =
        |it: &&ProcessGrowth| it.at_limit || is_outside || it.is_much(it.growth_bytes as f64);
    findings.process.as_ref().filter(is_notable)
}

/// If its cgroup was full at the end: that, and what had grown most.
pub fn ending(findings: &Findings) -> Option<String> {
    let process = findings.process.as_ref().filter(|it| it.at_limit)?;
    let (used, limit) = (process.cgroup_bytes?, process.limit_bytes?);
    let mut line = format!(
        "The cgroup's limit was reached: {} of {} was in use at the last reading.",
        size(used),
        size(limit)
    );
    if !findings.exited {
        line += " If the JVM is gone, the kernel has killed it.";
    }
    let others = used.saturating_sub(process.resident_bytes);
    let most = process.parts.first().filter(|it| it.growth_bytes > process.min_growth_bytes as i64);
    if let Some(PartGrowth { kind, growth_bytes, resident_bytes, .. }) = most {
        let (name, gain, now) = (kind.name(), signed(*growth_bytes, size), size(*resident_bytes));
        line += &format!(" What grew most is {name}: {gain}, to {now}.");
    }
    if others > limit / 4 {
        line +=
            &format!(" Other processes, or files in memory, have {} of the cgroup.", size(others));
    } else if let Some(max) = process.heap.and_then(|it| it.limit_bytes)
        && most.is_some_and(|it| it.kind == Area::Heap)
    {
        line += &format!(
            " A heap that may grow to {} does not fit beside the rest, so lower -Xmx or raise the limit.",
            size(max)
        );
    }
    Some(line)
}

/// The resident size, its change, and any limit that comes before the heap's.
pub fn summary(findings: &Findings) -> Option<String> {
    let first = findings.forecast.filter(|it| it.limit != Limit::Heap);
    let process = notable(findings).or(first.and(findings.process.as_ref()))?;
    let of = process.limit_bytes.map(|it| format!(" of {}", size(it))).unwrap_or_default();
    let mut line = format!(
        "The process has {}{of} resident, {} in {}.",
        size(process.resident_bytes),
        signed(process.growth_bytes, size),
        duration(process.seconds)
    );
    if let Some(Forecast { limit, limit_bytes, seconds, .. }) = first {
        let (limit, bytes, time) = (limit_name(limit), size(limit_bytes), duration(seconds));
        line += &format!(" At this rate it reaches {limit}, {bytes}, in {time}.");
    }
    Some(line)
}

fn limit_name(limit: Limit) -> &'static str {
    match limit {
        Limit::Heap => "the heap's limit",
        Limit::DirectMemory => "MaxDirectMemorySize",
        Limit::Metaspace => "MaxMetaspaceSize",
        Limit::Cgroup => "its cgroup's limit",
    }
}

/// The parts that have grown and are no entry of their own, each with its gain.
pub fn parts(findings: &Findings) -> Vec<(i64, String)> {
    let Some(process) = notable(findings) else { return Vec::new() };
    // An entry has its part's series, but not always its name.
    let is_entry = |part: &PartGrowth| {
        findings.all().any(|it| it.from == Evidence::Process && it.series == part.series)
    };
    let least = (process.min_growth_bytes as i64).max(process.growth_bytes / 20);
    let grown = process.parts.iter().filter(|it| it.growth_bytes >= least && !is_entry(it));
    let course = |part: &PartGrowth| match part.kind {
        Area::Heap => "touched for the first time, which is no leak",
        Area::Files => "the kernel drops these pages when it must",
        Area::Stacks if part.bounded => "they are deeper, which is no leak",
        _ if part.bounded => "it has a limit, and is no leak",
        _ if part.trend.is_cleared() => "it does not keep growing",
        _ if findings.all().any(|it| it.is_off_heap()) => "counted above",
        _ => "no more than warm-up could explain",
    };
    grown.map(|it| (it.growth_bytes, format!("{}: {}", it.kind.name(), course(it)))).collect()
}
