//! Findings in words, for the terminal and the report. Names are left for the caller to escape.

use hookspot::analysis::leaks::{Findings, Holder, MIN_SNAPSHOTS, Suspect, Verdict};
use hookspot::analysis::names::{simple_name, source_name};

use crate::cli::output::{self, count, duration, size};

/// With fewer steps than this, a warm-up looks much like a leak.
const CONVINCING_STEPS: usize = 5;
const GET_HOLDERS: &str = "run `hookspot snapshot PID --detail holders` now and then while the \
                           heap grows, or record with detail=holders";

pub fn verdict(findings: &Findings) -> String {
    let seen = format!(
        "{} snapshots over {}",
        count(findings.snapshots as u64),
        duration(findings.seconds)
    );
    match findings.verdict {
        Verdict::TooFewSnapshots => format!(
            "Too few snapshots to tell: there {}, and a trend takes {MIN_SNAPSHOTS}. Take more with \
             `hookspot snapshot PID`, or record with interval=5m.",
            if findings.snapshots == 1 {
                "is 1".into()
            } else {
                format!("are {}", findings.snapshots)
            }
        ),
        Verdict::NoLeak => format!(
            "No leak found in {seen}: nothing kept growing by {} or more.",
            size(findings.min_growth_bytes)
        ),
        Verdict::Leak => {
            let number = findings.suspects.len();
            let mut line =
                format!("{number} suspect{} in {seen}.", if number == 1 { "" } else { "s" });
            if let Some(seconds) = findings.seconds_until_full {
                let (live, max) = (size(findings.live_bytes), size(findings.heap_max));
                let left = duration(seconds);
                line +=
                    &format!(" {live} of {max} is live; at this rate the heap is full in {left}.");
            }
            line
        }
    }
}

/// One sentence, with each name between a pair of `quote`.
pub fn headline(suspect: &Suspect, quote: &str) -> String {
    let code = |name: &str| format!("{quote}{name}{quote}");
    let class = code(&simple_name(&suspect.class));
    let (instances, bytes) = (count(suspect.instances), size(suspect.bytes));
    let rate = rate(suspect.bytes_per_hour);
    let Some(Holder { place, container }) = &suspect.holder else {
        return format!("class {class} has {instances} instances, {bytes}, and grows {rate}");
    };
    let name = place.short_name().map(|name| format!(" {}", code(&name))).unwrap_or_default();
    let container = simple_name(container);
    let article = if container.starts_with(['A', 'E', 'I', 'O', 'i']) { "an" } else { "a" };
    format!(
        "{}{name} ({article} {}) holds {instances} {class}, {}{bytes}, and grows {rate}",
        place.kind.label(),
        code(&container),
        if suspect.estimated { "about " } else { "" },
    )
}

/// Lines of (label, fact).
pub fn evidence(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut lines = vec![match &suspect.holder {
        Some(holder) => ("Holder", described(holder)),
        None => ("Class", source_name(&suspect.class).into()),
    }];
    lines.extend(suspect.reached_from.iter().map(|holder| ("Reached from", described(holder))));
    lines.extend(suspect.alternatives.iter().map(|holder| ("Or held by", described(holder))));
    if let Some(leaked) = &suspect.loaders {
        let (copies, more) = (count(leaked.count), count(leaked.per_hour.ceil() as u64));
        let (loader, class) = (&leaked.loader, source_name(&leaked.class));
        let line = format!("{copies} {loader} each define {class}; {more} more an hour");
        lines.push(("Class loaders", line));
    }
    lines.push(("Trend", trend(suspect)));
    for cause in
        suspect.causes.iter().filter(|_| suspect.causes.iter().any(|c| !c.through.is_empty()))
    {
        let chain = suspect.holder.iter().chain(&cause.through);
        let chain: Vec<String> = chain
            .map(|holder| holder.place.short_name().unwrap_or_else(|| holder.place.describe()))
            .collect();
        lines.push(("Grows in", format!("{}: {}", chain.join(" -> "), rate(cause.bytes_per_hour))));
    }
    for content in &suspect.contents {
        let (instances, class) = (count(content.instances), source_name(&content.class));
        lines.push(("Holds", format!("{instances} {class}, {}", size(content.bytes))));
    }
    for share in &suspect.largest_holders {
        let amount = format!("{}, {}", count(share.instances), size(share.bytes));
        lines.push(("Held by", format!("{}: {amount}", described(&share.holder))));
    }
    if let Some(seconds) = suspect.seconds_until_full {
        lines.push(("Heap full in", duration(seconds)));
    }
    lines
}

/// What limits the findings, and what to do about it.
pub fn notes(findings: &Findings) -> Vec<String> {
    let mut notes: Vec<String> = findings.marked.iter().flat_map(output::marks).collect();
    if findings.snapshots_left_out > 0 {
        let number = findings.snapshots_left_out;
        notes.push(format!("Snapshots left out as INEXACT: {number}; `hookspot list` says why."));
    }
    if findings.verdict == Verdict::Leak && findings.snapshots_with_holders < MIN_SNAPSHOTS {
        notes.push(format!(
            "These are classes: to name the field takes {MIN_SNAPSHOTS} snapshots with holders, and \
             there are {}. To get them, {GET_HOLDERS}.",
            findings.snapshots_with_holders
        ));
    } else if findings.suspects.iter().any(|suspect| suspect.holder.is_none()) {
        notes.push(format!(
            "No one field accounts for a suspect that is a class. For more evidence, {GET_HOLDERS}."
        ));
    }
    for suspect in findings.collectable.iter().take(3) {
        let what = headline(suspect, "`");
        notes.push(format!("Not counted, as the collector can clear it: {what}."));
    }
    if let Some(share) = findings.unattributed_share {
        notes.push(format!(
            "{:.1}% of the live bytes could not be charged to a holder.",
            share * 100.0
        ));
    }
    notes
}

pub fn rate(bytes_per_hour: f64) -> String {
    format!("{} an hour", size(bytes_per_hour.round() as u64))
}

fn described(Holder { place, container }: &Holder) -> String {
    let inherited = place.declared_in.as_ref().map(|class| format!(", declared in {class}"));
    format!("{} ({}){}", place.describe(), source_name(container), inherited.unwrap_or_default())
}

fn trend(suspect: &Suspect) -> String {
    let Suspect { since_snapshot, rises, steps, .. } = *suspect;
    let caution = if steps < CONVINCING_STEPS { "; too few to rule out a warm-up" } else { "" };
    let growth = size(suspect.growth_bytes);
    format!(
        "+{growth} since snapshot {since_snapshot}, rising in {rises} of {steps} steps{caution}"
    )
}
