//! The answer, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::growth::{Allocation, Findings, Gain, Pile, Suspect, Trend, Verdict};
use hookspot::analysis::names::simple_name;

use super::{Outcome, Stop};
use crate::cli::leaks::wording;
use crate::cli::output::{count, duration, signed, size, text};
use crate::cli::why::text::{path, title};

const INDENT: &str = "    ";
/// How many frames of a stack are shown before the program's own line, and from that line on.
const INNER_FRAMES: usize = 2;
const OUTER_FRAMES: usize = 4;

/// Leaves the `top` of each list, and says how many suspects that drops.
pub fn cut(findings: &mut Findings, top: usize) -> usize {
    let more = findings.suspects.len().saturating_sub(top);
    let Findings { suspects, undecided, levelled_off, collectable, .. } = findings;
    for list in [suspects, undecided, levelled_off, collectable] {
        list.truncate(top);
    }
    more
}

pub(super) fn progress(findings: &Findings) -> String {
    let Findings { graphs, live_bytes, growth_bytes, .. } = findings;
    let rising = findings.suspects.iter().chain(&findings.undecided).next();
    let rising = rising.map(|it| format!(", most in {:.20}", simple_field(&it.owner.holder)));
    let (live, growth) = (size(*live_bytes), signed(*growth_bytes, size));
    format!("graph {graphs}: {live} live, {growth}{};", rising.unwrap_or_default())
}

/// `Shop.sessions` for `com.example.Shop.sessions`.
fn simple_field(holder: &str) -> &str {
    holder.rmatch_indices('.').nth(1).map_or(holder, |(at, _)| &holder[at + 1..])
}

pub(super) fn outcome(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    match outcome.stopped {
        Stop::JvmEnded => writeln!(out, "The JVM ended during the hunt.")?,
        Stop::GraphsFailed => writeln!(out, "The hunt ended early, because graphs kept failing.")?,
        Stop::Sure | Stop::TimeUp | Stop::Interrupted => {}
    }
    if let Some(answer) = &outcome.leaks {
        answer.write(out)?;
    } else {
        outcome.ending.iter().try_for_each(|it| writeln!(out, "{}", wording::ending(it)))?;
        write(out, &outcome.findings, outcome.suspects_not_shown)?;
    }
    for warning in &outcome.warnings {
        writeln!(out, "NOTE: {}", text(warning))?;
    }
    let Some(recording) = &outcome.recording else { return Ok(()) };
    let (recording, graphs) = (recording.display().to_string(), outcome.graph_files.len());
    let (recording, graphs) = (text(&recording), number(graphs as u64, "graph"));
    writeln!(
        out,
        "\nKept {recording} and {graphs} beside it, for `hookspot leaks`, `report` and `why`."
    )
}

pub fn write(out: &mut dyn Write, findings: &Findings, more: usize) -> io::Result<()> {
    writeln!(out, "{}", text(&verdict(findings, more)))?;
    if findings.graphs > 0 {
        writeln!(out, "{}", heap(findings))?;
    }
    // Beside a leak, what may be one is a detail.
    let detailed = if findings.verdict == Verdict::Leak { 0 } else { findings.undecided.len() };
    let (detailed, brief) = findings.undecided.split_at(detailed);
    for (rank, suspect) in (1..).zip(findings.suspects.iter().chain(detailed)) {
        writeln!(out, "\n{rank:>2}. {}", text(&title(&suspect.owner)))?;
        details(out, suspect, findings.sampled)?;
    }
    if more > 0 {
        writeln!(out, "\n{more} more grow more slowly; --top shows them.")?;
    }
    let mut lines = Vec::new();
    let line = |it: &Suspect, what: &str| {
        format!("{:>9}  {}: {what}", signed(it.growth_bytes, size), title(&it.owner))
    };
    lines.extend(brief.iter().chain(&findings.levelled_off).map(|it| line(it, course(it.trend))));
    lines.extend(findings.collectable.iter().map(|it| line(it, "the JVM frees that when it must")));
    if findings.all().next().is_some() {
        let goes_on = if findings.unexplained_grows { ", which keeps growing" } else { "" };
        lines.push(format!(
            "{:>9}  the rest of the heap{goes_on}",
            signed(findings.unexplained_bytes, size)
        ));
        writeln!(out)?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", text(line)))?;
    let notes = notes(findings);
    if !notes.is_empty() {
        writeln!(out)?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)))
}

pub fn verdict(findings: &Findings, more: usize) -> String {
    let (time, least) = (duration(findings.seconds), size(findings.min_growth_bytes));
    let full = if findings.nearly_full { "The heap is nearly full. " } else { "" };
    let others = (findings.suspects.len() + more).saturating_sub(1);
    let what = match (findings.verdict, findings.suspects.first(), findings.undecided.first()) {
        (Verdict::Leak, Some(first), _) if others > 0 => {
            format!("Leak: {}, and {others} more.", title(&first.owner))
        }
        (Verdict::Leak, Some(first), _) => format!("Leak: {}.", title(&first.owner)),
        (Verdict::Leak, ..) => "Leak.".into(),
        (Verdict::NoLeak, ..) if findings.all().next().is_some() => {
            format!("No leak in {time}: what grew has stopped, or can be freed.")
        }
        (Verdict::NoLeak, ..) => {
            format!("No leak in {time}: no owner kept gaining {least} or more.")
        }
        (_, _, Some(first)) => {
            format!("Cannot tell yet: {} {}.", title(&first.owner), course(first.trend))
        }
        _ if findings.unexplained_grows => {
            "Cannot tell yet: the heap keeps growing, but no one owner does.".into()
        }
        _ if findings.nearly_full => {
            "Nothing grew much meanwhile; `hookspot why` shows what fills it.".into()
        }
        _ if findings.is_blurred => format!(
            "Cannot tell: the program changes its heap so fast that the sizes may be off by {}. \
             With --allow-pause they are exact.",
            size(findings.uncertain_bytes)
        ),
        _ => "Too short to tell: a verdict takes 4 graphs over 8 seconds or more.".into(),
    };
    format!("{full}{what}")
}

fn heap(findings: &Findings) -> String {
    let of = findings.heap_max.map(|max| format!(" of {}", size(max))).unwrap_or_default();
    let mut line = format!("{}{of} live", size(findings.live_bytes));
    if findings.graphs > 1 {
        let (growth, time) = (signed(findings.growth_bytes, size), duration(findings.seconds));
        line += &format!(", {growth} in {time}, by {} graphs", findings.graphs);
    }
    if let Some(seconds) = findings.seconds_until_full {
        line += &format!(". At this rate the heap is full in {}", duration(seconds));
    }
    line + "."
}

pub fn course(trend: Trend) -> &'static str {
    match trend {
        Trend::Slight => "grew steadily, but by no more than warm-up could explain",
        Trend::Slowing => "grew, but has slowed or just stopped",
        Trend::Uneven => "grew, but not steadily",
        Trend::Enlarged => "is a buffer that was enlarged, and may be again",
        Trend::TooShort => "grew, but was not seen for long enough",
        Trend::LevelledOff => "grew, and then levelled off",
        _ => "keeps growing",
    }
}

fn details(out: &mut dyn Write, suspect: &Suspect, is_sampled: bool) -> io::Result<()> {
    let Suspect { owner, growth_bytes, growth_objects, seconds, .. } = suspect;
    let about =
        if 100 * suspect.growth_margin_bytes as i64 > *growth_bytes { "up to " } else { "" };
    let (bytes, objects) = (signed(*growth_bytes, size), signed(*growth_objects, count));
    let (rate, now) = (size(suspect.bytes_per_hour as u64), size(owner.retained_bytes));
    let time = duration(*seconds);
    writeln!(
        out,
        "{INDENT}{about}{bytes} and {objects} objects in {time}, {rate} an hour; now {now}"
    )?;
    if suspect.trend != Trend::Growing {
        writeln!(out, "{INDENT}It {}.", course(suspect.trend))?;
    }
    if suspect.growth_native_bytes > 0 {
        writeln!(out, "{INDENT}{} in direct buffers", signed(suspect.growth_native_bytes, size))?;
    }
    pile(out, &suspect.threads, "live threads", |name| format!("\"{name}\""))?;
    pile(out, &suspect.classes, "loaded classes", str::to_owned)?;
    let large = suspect.gained.iter().filter(|it| 20 * it.bytes >= *growth_bytes);
    let gained = |it: &Gain| match it.objects {
        1.. => format!(
            "{} x {} ({})",
            count(it.objects as u64),
            simple_name(&it.name),
            size(it.bytes as u64)
        ),
        _ => format!("a larger {} ({})", simple_name(&it.name), signed(it.bytes, size)),
    };
    let large: Vec<_> = large.map(gained).collect();
    if !large.is_empty() {
        writeln!(out, "{INDENT}gained mostly {}", text(&large.join(", ")))?;
    }
    let together = owner.together.iter().filter(|it| it.objects > 1);
    let together: Vec<_> =
        together.map(|it| format!("{} x {}", count(it.objects), simple_name(&it.class))).collect();
    if !together.is_empty() {
        writeln!(out, "{INDENT}together with {}", text(&together.join(", ")))?;
    }
    path(out, INDENT, owner)?;
    let sampled: u64 =
        suspect.allocations.iter().fold(0, |sum, it| sum.saturating_add(it.estimated_bytes));
    let large = suspect.allocations.iter().take(3).filter(|it| it.estimated_bytes >= sampled / 10);
    for (at, allocation) in large.enumerate() {
        stack(out, allocation, at == 0)?;
    }
    if is_sampled && suspect.allocations.is_empty() {
        writeln!(
            out,
            "{INDENT}None of what it gained was sampled; a longer hunt may tell where that is allocated."
        )?;
    }
    Ok(())
}

fn pile(
    out: &mut dyn Write,
    pile: &Option<Pile>,
    what: &str,
    name: fn(&str) -> String,
) -> io::Result<()> {
    let Some(Pile { count: all, gained, names, .. }) = pile else { return Ok(()) };
    let names = names.iter().filter(|it| it.objects > 0);
    let names: Vec<_> =
        names.map(|it| format!("{} x {}", count(it.objects as u64), name(&it.name))).collect();
    writeln!(
        out,
        "{INDENT}+{} {what}, now {}: {}",
        count(*gained),
        count(*all),
        text(&names.join(", "))
    )
}

fn stack(out: &mut dyn Write, allocation: &Allocation, is_whole: bool) -> io::Result<()> {
    let Allocation { site, estimated_bytes, samples, stack, .. } = allocation;
    let (bytes, samples) = (size(*estimated_bytes), number(*samples, "sample"));
    writeln!(out, "{INDENT}allocated in {}: about {bytes}, by {samples}", text(&site.to_string()))?;
    let at = stack.iter().position(|frame| frame == site).unwrap_or(0);
    let shown = at.saturating_sub(INNER_FRAMES)..stack.len().min(at + OUTER_FRAMES);
    for frame in stack[shown].iter().filter(|_| is_whole) {
        writeln!(out, "{INDENT}    at {}", text(&frame.to_string()))?;
    }
    Ok(())
}

pub fn notes(findings: &Findings) -> Vec<String> {
    let mut notes: Vec<_> = findings.notes.iter().map(|note| format!("NOTE: {note}")).collect();
    if findings.graphs_left_out > 0 {
        let graphs = number(findings.graphs_left_out as u64, "graph");
        notes.push(format!("Left out {graphs} in which no root reached much of the heap."));
    }
    let has_details = !findings.suspects.is_empty() || !findings.undecided.is_empty();
    if has_details && !findings.sampled {
        notes.push("Allocations were not sampled, so there are no stacks.".into());
    }
    let time = duration(findings.seconds);
    match findings.verdict {
        Verdict::Leak if !findings.nearly_full => notes.push(format!(
            "* marks the reference to blame. A cache that takes over {time} to fill would look the same."
        )),
        Verdict::Leak => notes.push("* marks the reference to blame.".into()),
        Verdict::Inconclusive if has_details => notes.push("A longer hunt will tell.".into()),
        _ => {}
    }
    notes
}

fn number(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
