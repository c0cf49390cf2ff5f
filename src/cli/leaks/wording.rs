//! Findings in words, for every command that shows them. Names are left for the caller to escape.

use hookspot::analysis::growth::{Evidence, Gain, Increase, Reason, Suspect};
use hookspot::analysis::leaks::{Content, Ending, Findings, Fullness, Source, Verdict};
use hookspot::analysis::names::{simple_name, source_name};
use hookspot::analysis::trend::{LEAST_POINTS, Trend};

use super::answer::Answer;
use super::death::shortage;
use crate::cli::output::{self, count, duration, signed, size};
use crate::cli::why;

/// What was found, in a sentence or two. It follows the [`ending`], if there is one.
pub fn verdict(answer @ Answer { findings, .. }: &Answer) -> String {
    let all = findings.suspects.len() + findings.suspects_not_shown;
    let lead = findings.lead();
    match (findings.verdict, lead) {
        (Verdict::Leak, _) if findings.suspects.is_empty() => {
            format!("Leak: {} not shown.", number(all, "suspect"))
        }
        (Verdict::Leak, Some(first)) if all > 1 => {
            format!("Leak: {}, and {} more.", title(first), all - 1)
        }
        (Verdict::Leak, Some(first)) => format!("Leak: {}.", title(first)),
        (Verdict::NoLeak, _) => format!(
            "No leak in {}: nothing keeps growing by more than {}{}.",
            duration(findings.seconds),
            rate(findings.ruled_out_bytes_per_hour.unwrap_or_default()),
            findings.ruled_out_native_bytes_per_hour.map_or(String::new(), |bound| {
                format!(" in the heap, or {} outside it", rate(bound))
            })
        ),
        (Verdict::TooFewSnapshots, _) => format!(
            "Too short to tell: a trend takes {LEAST_POINTS} snapshots or graphs, and there {}. Run {}, \
             or record with --interval 5m (interval=5m in -agentpath).",
            match findings.series.len() {
                1 => "is 1".into(),
                points => format!("are {points}"),
            },
            answer.hunt()
        ),
        (_, Some(first)) => format!("Cannot tell yet: {} {}.", title(first), course(first)),
        (Verdict::Full, _) if findings.nearly_full => contents(answer),
        (Verdict::Full, _) => "Nothing was seen to leak.".into(),
        _ if findings.unexplained_grows => {
            "Cannot tell yet: the heap grows, but no one part of it does.".into()
        }
        _ if findings.is_blurred => format!(
            "Cannot tell: the program changes its heap so fast that the sizes may be off by {}. \
             With --allow-pause they are exact.",
            size(findings.uncertain_bytes)
        ),
        _ => "Cannot tell yet: a leak is neither shown nor ruled out.".into(),
    }
}

/// What a full heap has, where that is not shown to be a leak.
fn contents(answer: &Answer) -> String {
    let graph = answer.graph.as_ref().filter(|_| answer.shows_owners() && !answer.is_filtered);
    let largest = graph.and_then(|it| it.answer.owners.first());
    match (largest, answer.findings.levelled_off.first()) {
        (Some(owner), _) => {
            format!(
                "Its largest owner is {}, with {}.",
                why::text::title_in_heap(owner),
                size(owner.retained_bytes)
            )
        }
        (None, Some(entry)) => format!("What grew most is {}, which has stopped.", title(entry)),
        (None, None) => "Nothing was seen to fill it.".into(),
    }
}

/// The live heap, its change and the forecast.
pub fn heap(findings: &Findings) -> String {
    let of = findings.heap_max.map(|max| format!(" of {}", size(max))).unwrap_or_default();
    let mut line = format!("{}{of} live", size(findings.live_bytes));
    if findings.series.len() > 1 {
        line += &format!(", {} {}", signed(findings.growth_bytes, size), seen(findings));
    }
    if let Some(seconds) = findings.seconds_until_full {
        line += &format!(". At this rate the heap is full in {}", duration(seconds));
    }
    line + "."
}

/// `in 5 minutes, by 7 graphs`.
pub fn seen(findings: &Findings) -> String {
    let points = match findings.verdict_from {
        Source::Graphs => number(findings.graphs, "graph"),
        Source::Censuses => number(findings.snapshots, "snapshot"),
    };
    format!("in {}, by {points}", duration(findings.seconds))
}

pub fn ending(ending: &Ending) -> String {
    let Ending { state, snapshot, used_bytes, heap_max, futile_collections, .. } = *ending;
    let percent = used_bytes as f64 * 100.0 / heap_max.max(1) as f64;
    let used = format!("{} of {} ({}%)", size(used_bytes), size(heap_max), percent.floor());
    let snapshot = snapshot.map_or("the last graph".into(), |it| format!("snapshot {it}"));
    let recorded = || {
        let (what, when) = (shortage(state), output::time(ending.time_ms));
        format!("{what}: an OutOfMemoryError came at {when}, with {used} of the heap in use.")
    };
    let hint = if percent < 70.0 { " What did not fit was probably a large array." } else { "" };
    match (state, futile_collections) {
        (Fullness::OutOfDirectMemory | Fullness::OutOfThreads | Fullness::OtherError, _) => {
            recorded()
        }
        _ if ending.recorded => recorded(),
        (Fullness::NearlyFull, _) => {
            format!("The heap is nearly full: {used} is in use at {snapshot}.")
        }
        (Fullness::OutOfMetaspace, _) => format!(
            "Metaspace ran out: {snapshot} is of the JVM's last try before an \
             OutOfMemoryError."
        ),
        (Fullness::RanOut, 1) => format!(
            "The heap ran out, most likely with an OutOfMemoryError: a full GC left {used} in use \
             at {snapshot}.{hint}"
        ),
        (Fullness::RanOut, _) => format!(
            "The heap ran out, most likely with an OutOfMemoryError: {futile_collections} full GCs \
             in a row left {used} in use, the last at {snapshot}.{hint}"
        ),
    }
}

pub fn title(Suspect { from, owner, .. }: &Suspect) -> String {
    match from {
        Evidence::Graphs => why::text::title_in_heap(owner),
        Evidence::Holders | Evidence::Process | Evidence::Freed => owner.holder.clone(),
        Evidence::Classes => format!("class {}", source_name(&owner.class)),
    }
}

/// What it has done, to follow its title.
pub fn course(suspect: &Suspect) -> &'static str {
    match (suspect.reason, suspect.trend) {
        _ if suspect.is_collectable => "grew, but the JVM frees it when it must",
        (Some(Reason::EndedWell), _) => "grew while the program worked, and the program ended well",
        (Some(Reason::Uncollected), _) => "would pile up, unless the JVM collects often enough",
        _ if suspect.from == Evidence::Freed => {
            "were not closed, but the JVM's collections free them"
        }
        (Some(Reason::Fragmented), _) => {
            "grew, but mostly by memory that is freed and that malloc keeps"
        }
        (Some(Reason::UnconfirmedLoaders), _) => {
            "grew, but perhaps only with class loaders that a full GC frees"
        }
        (Some(Reason::WithinMargin), _) => {
            "grew, but by no more than the collector's marks may be off"
        }
        (_, Trend::Slight) => "grew steadily, but by no more than warm-up could explain",
        (_, Trend::Slowing) => "grew, but has slowed or just stopped",
        (_, Trend::Uneven) => "grew, but not steadily",
        (_, Trend::Enlarged) => "is a buffer that was enlarged, and may be again",
        (_, Trend::TooShort) => "grew, but was not seen for long enough",
        (_, Trend::LevelledOff) => "grew, and then levelled off",
        (_, Trend::Fluctuating) => "rises and falls",
        (_, Trend::Moved) => "has gained what another owner has lost",
        _ => "keeps growing",
    }
}

/// `+5 MB and +100 objects in 2 minutes, 150 MB an hour`.
pub fn growth(suspect: &Suspect) -> String {
    let Suspect { growth_bytes, growth_objects, growth_margin_bytes, seconds, .. } = *suspect;
    if suspect.is_native() {
        let (bytes, time) = (signed(suspect.growth_native_bytes, size), duration(seconds));
        let about = if suspect.from == Evidence::Freed { "about " } else { "" };
        return format!(
            "{about}{bytes} outside the heap in {time}, {}",
            rate(suspect.native_bytes_per_hour)
        );
    }
    let about = if 100 * growth_margin_bytes as i64 > growth_bytes.abs() { "up to " } else { "" };
    let (bytes, objects) = (signed(growth_bytes, size), signed(growth_objects, count));
    let plain = growth_bytes as f64 * 3600.0 / seconds;
    let is_plain = (0.8..1.25).contains(&(suspect.bytes_per_hour / plain));
    let lasting =
        if is_plain || suspect.trend != Trend::Growing { "" } else { "lasting growth of " };
    let (time, rate) = (duration(seconds), rate(suspect.bytes_per_hour));
    format!("{about}{bytes} and {objects} objects in {time}, {lasting}{rate}")
}

/// Its size, on the side of the heap that [`growth`] tells of.
pub fn now(suspect: &Suspect) -> u64 {
    if suspect.is_native() { suspect.owner.native_bytes } else { suspect.owner.retained_bytes }
}

/// What it has gained on the other side.
pub fn other_side(suspect: &Suspect) -> Option<String> {
    let Suspect { growth_bytes, growth_objects, growth_native_bytes, .. } = *suspect;
    match suspect.is_native() {
        true => (growth_bytes > 0).then(|| {
            let (bytes, objects) = (signed(growth_bytes, size), signed(growth_objects, count));
            format!("{bytes} and {objects} objects in the heap")
        }),
        false => (growth_native_bytes > 0)
            .then(|| format!("{} outside the heap", signed(growth_native_bytes, size))),
    }
}

/// The classes that make up much of its growth.
pub fn gained(suspect: &Suspect) -> String {
    let large = suspect.gained.iter().filter(|it| 20 * it.bytes >= suspect.all_growth_bytes());
    let gain = |Gain { name, objects, bytes, .. }: &Gain| match *objects {
        1.. => {
            format!("{} x {} ({})", count(*objects as u64), simple_name(name), size(*bytes as u64))
        }
        _ => format!("a larger {} ({})", simple_name(name), signed(*bytes, size)),
    };
    Vec::from_iter(large.map(gain)).join(", ")
}

/// `+3 live threads, now 9: 3 x "worker-*"`, where the `quote` is a quotation mark.
pub fn increase(
    Increase { count: all, gained, names, .. }: &Increase,
    what: &str,
    quote: &str,
) -> String {
    let names = names.iter().filter(|it| it.objects > 0);
    let names = names.map(|it| format!("{} x {quote}{}{quote}", count(it.objects as u64), it.name));
    let names = Vec::from_iter(names).join(", ");
    let colon = if names.is_empty() { "" } else { ": " };
    format!("+{} {what}, now {}{colon}{names}", count(*gained), count(*all))
}

/// What is known besides the suspects.
pub fn leads(findings: &Findings) -> Vec<String> {
    let largest = findings.largest.iter().map(|Content { class, instances, bytes }| {
        format!("{} is in {} `{}`.", size(*bytes), count(*instances), source_name(class))
    });
    let earlier = findings.ran_out_earlier.iter();
    earlier
        .map(|it| format!("{} It has had room again since.", ending(it)))
        .chain(largest)
        .collect()
}

/// What limits the findings, and what to do about it.
pub fn notes(answer: &Answer) -> Vec<String> {
    let Answer { findings, .. } = answer;
    let mut notes: Vec<String> = findings.marked.iter().flat_map(output::marks).collect();
    notes.extend(findings.notes.iter().map(|note| format!("NOTE: {note}")));
    notes.extend(answer.graph_notes.iter().chain(&findings.advice).cloned());
    if let Some((earlier, graph)) = answer.earlier_graph.zip(answer.graph.as_ref())
        && earlier.of_other_heap
    {
        notes.push(format!(
            "{} is not of the heap that ended so, but from {} earlier; `hookspot why` reads it.",
            graph.file,
            duration(earlier.seconds)
        ));
    }
    if findings.snapshots_left_out > 0 {
        let number = findings.snapshots_left_out;
        notes.push(format!("Snapshots left out as INEXACT: {number}; `hookspot list` says why."));
    }
    if findings.graphs_left_out > 0 {
        let graphs = number(findings.graphs_left_out, "graph");
        notes.push(format!("Left out {graphs} during which the program changed much of its heap."));
    }
    if answer.is_filtered {
        notes.push("The filter chooses what is shown. The verdict is of the whole heap.".into());
    }
    let since = findings.series.last().map_or(0, |it| findings.time_ms.saturating_sub(it.time_ms));
    if 10.0 * since as f64 / 1000.0 > findings.seconds {
        let time = duration(since as f64 / 1000.0);
        notes.push(format!("These sizes are from {time} before the last snapshot."));
    }
    let lead = findings.lead();
    let seconds =
        lead.filter(|it| it.from == Evidence::Process).map_or(findings.seconds, |it| it.seconds);
    let (hunt, time) = (answer.hunt(), duration(seconds));
    notes.extend(match lead.filter(|_| findings.verdict != Verdict::NoLeak).map(|it| it.from) {
        Some(Evidence::Classes) if !answer.is_explained() => Some(format!("A census knows only classes; {hunt} names the field.")),
        Some(Evidence::Holders) => Some(format!(
            "A census charges each field apart, so one leak may show in several; {hunt} names the one to blame."
        )),
        Some(Evidence::Freed) => Some(
            "Only a collection frees what is dropped without being closed. The growth is what would have piled up \
             without those that took the graphs."
                .into(),
        ),
        Some(Evidence::Process) if !findings.sampled && !findings.exited => {
            Some(format!("These are figures of the whole process; {hunt} finds the owner and the line."))
        }
        Some(Evidence::Graphs) if !findings.sampled && !answer.is_of_hunt => {
            Some(format!("Allocations were not sampled, so there are no stacks; {hunt} samples them."))
        }
        _ => None,
    });
    let has_path = lead.is_some_and(|it| it.from == Evidence::Graphs);
    let blame = if has_path { "* marks the reference to blame. " } else { "" };
    notes.extend(match findings.verdict {
        Verdict::Leak if lead.is_some_and(|it| it.from == Evidence::Freed) => None,
        Verdict::Leak
            if findings.ending.is_none() && !findings.process.iter().any(|it| it.at_limit) =>
        {
            Some(format!("{blame}A cache that takes over {time} to fill would look the same."))
        }
        Verdict::Leak if has_path => Some(blame.trim_end().into()),
        Verdict::Inconclusive if lead.is_some_and(|it| it.reason != Some(Reason::EndedWell)) => {
            Some("A longer watch will tell.".into())
        }
        _ => None,
    });
    notes
}

pub fn rate(bytes_per_hour: f64) -> String {
    format!("{} an hour", size(bytes_per_hour.round() as u64))
}

pub fn number(how_many: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(how_many as u64), if how_many == 1 { "" } else { "s" })
}
