//! The process's memory in words, for a terminal and for the report.

use std::io::{self, Write};

use hookspot::analysis::footprint::{Footprint, Kind, Row};

use crate::cli::output::{count, duration, percent, size, text};

/// Rows with less of the whole than one part in this many share a line.
const SMALL: u64 = 100;
/// A reading that is so much older than its graph says so.
const STALE_MS: u64 = 10_000;
const WIDTH: usize = 100;

/// `time_ms` is that of the graph.
pub fn write(out: &mut dyn Write, process: &Footprint, time_ms: u64) -> io::Result<()> {
    writeln!(out, "{}", headline(process, time_ms))?;
    let rows = rows(process);
    if process.parts.is_empty() {
        // A note says why.
    } else if process.is_ordinary() {
        let [live, idle] = [Kind::HeapLive, Kind::HeapNotLive].map(|it| size(process.bytes(it)));
        let outside = size(process.outside_bytes());
        writeln!(
            out,
            "{live} is live heap, {idle} is heap that is not live, and {outside} is outside the heap"
        )?;
    } else {
        let is_small = |row: &&(String, u64)| SMALL * row.1 < process.resident_bytes;
        let (small, large): (Vec<_>, Vec<_>) = rows.iter().partition(is_small);
        let names =
            Vec::from_iter(small.iter().map(|it| it.0.split(", with ").next().unwrap_or_default()));
        let rest = (names.join("; "), small.iter().map(|it| it.1).sum());
        for (title, bytes) in large.into_iter().chain(Some(&rest).filter(|it| it.1 > 0)) {
            writeln!(
                out,
                "{:>12} {:>4}  {title}",
                size(*bytes),
                percent(*bytes, process.resident_bytes)
            )?;
        }
    }
    process.notes.iter().try_for_each(|note| writeln!(out, "NOTE: {}", text(note)))?;
    process.advice.iter().try_for_each(|advice| writeln!(out, "\n{}", wrapped(advice)))?;
    writeln!(out)
}

pub fn headline(process: &Footprint, time_ms: u64) -> String {
    let Footprint { resident_bytes: resident, swapped_bytes: swapped, .. } = *process;
    let mut line = match time_ms.saturating_sub(process.time_ms) {
        age @ STALE_MS.. => format!("{} earlier, the process had", duration(age as f64 / 1e3)),
        _ => "The process has".into(),
    };
    line += &format!(" {} resident", size(resident));
    if swapped > 0 {
        line += &format!(" and {} in swap", size(swapped));
    }
    match process.limit_bytes.zip(process.cgroup_bytes) {
        Some((limit, used)) => {
            let (used, share, limit) = (size(used), percent(used, limit), size(limit));
            line + &format!("; its cgroup uses {used}, {share} of a limit of {limit}")
        }
        None => line + ", and no cgroup limits it",
    }
}

/// Each row that has any bytes, with its title, largest first.
pub fn rows(process: &Footprint) -> Vec<(String, u64)> {
    let parts = process.parts.iter().map(|row| (title(row, process), row.resident_bytes));
    let mut rows =
        Vec::from_iter(parts.chain([("unclassified".into(), process.unclassified_bytes)]));
    rows.retain(|row| row.1 > 0);
    rows.sort_by_key(|row| std::cmp::Reverse(row.1));
    rows
}

fn title(row: &Row, process: &Footprint) -> String {
    let name = match row.kind {
        Kind::HeapLive => "live heap",
        Kind::HeapNotLive => "heap that is not live",
        Kind::Heap => "heap, live or not",
        Kind::GcTables => "the collector's tables",
        Kind::Metaspace => "metaspace",
        Kind::Code => "compiled code",
        Kind::Stacks => "thread stacks",
        Kind::MallocInUse => "malloc in use",
        Kind::MallocFree => "malloc that is free",
        Kind::Malloc => "malloc, in use or free",
        Kind::OtherMappings => "other mappings",
        Kind::Files => "mapped files",
    };
    let direct =
        process.direct.map(|it| it.bytes).filter(|&it| SMALL * it >= process.resident_bytes);
    let detail = match row.kind {
        Kind::Stacks => Some(format!("{} threads", count(process.threads))),
        Kind::MallocInUse | Kind::Malloc if row.resident_bytes > 0 => {
            direct.map(|bytes| format!("direct buffers of {}", size(bytes)))
        }
        _ => row.trimmable_bytes.map(|bytes| format!("{} that a trim would return", size(bytes))),
    };
    detail.map_or(name.into(), |detail| format!("{name}, with {detail}"))
}

/// Breaks lines between words, but not within a command or between a number and its unit.
fn wrapped(paragraph: &str) -> String {
    let (mut lines, mut phrase) = (vec![String::new()], String::new());
    for word in paragraph.split_inclusive(' ') {
        phrase += word;
        if phrase.matches('`').count() % 2 == 0 && word.trim().parse::<f64>().is_err() {
            if lines.last().is_some_and(|line| line.len() + phrase.len() > WIDTH) {
                lines.push(String::new());
            }
            lines.last_mut().into_iter().for_each(|line| *line += &std::mem::take(&mut phrase));
        }
    }
    lines.last_mut().into_iter().for_each(|line| *line += &phrase);
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
}
