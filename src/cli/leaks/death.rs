//! An error or a spike in words, for the terminal and the report. Names are left for the caller to escape.

use std::io::{self, Write};

use hookspot::analysis::calls;
use hookspot::analysis::deaths::{Basis, Cause, Death, Peaks, SpikeOwner};
use hookspot::analysis::leaks::Fullness;
use hookspot::analysis::owners::{Link, Owner};
use hookspot::graph::Location;
use hookspot::recording::{OutOfMemory, Resource};

use super::answer::Answer;
use super::incidents::Incidents;
use crate::cli::output::{count, duration, percent, size, text, time};
use crate::cli::stacks;
use crate::cli::why::text as why;

const INDENT: &str = "    ";

/// What has happened, as the start of a sentence.
pub fn shortage(state: Fullness) -> &'static str {
    match state {
        Fullness::NearlyFull => "The heap is nearly full",
        Fullness::RanOut => "The heap ran out",
        Fullness::OutOfMetaspace => "Metaspace ran out",
        Fullness::OutOfDirectMemory => "Direct memory ran out",
        Fullness::OutOfThreads => "The JVM could start no more threads",
        Fullness::OtherError => "An allocation failed",
    }
}

/// What ran out, and where.
pub fn error(Death { error, site, .. }: &Death) -> String {
    let mut line = match error.resource {
        Resource::ArrayLength => "An array was too long for Java",
        Resource::NativeMemory => "Native memory ran out",
        resource => shortage(resource.into()),
    }
    .to_owned();
    line += ": an OutOfMemoryError";
    line.extend(site.iter().map(|site| format!(" in {site}")));
    if !error.thread.is_empty() {
        line += &format!(", in thread \"{}\"", error.thread);
    }
    line.extend(error.requested_bytes.map(|bytes| format!(", which asked for {}", size(bytes))));
    line + "."
}

/// Who is to blame, if that is known.
pub fn cause(Death { error, cause, .. }: &Death) -> Option<String> {
    let Some(Cause { basis, owner, amount, total, names, .. }) = cause else {
        return request(error).filter(|_| error.requested_bytes > Some(error.heap_max));
    };
    let holder = owner.as_ref().map(why::title_in_heap).unwrap_or_default();
    let (bytes, all) = (size(*amount), size(*total));
    let (some, every) = (count(*amount), count(*total));
    let named = |quote: &str| match &names[..] {
        [] => String::new(),
        [only] if only.count == *amount => format!(", all named {quote}{}{quote}", only.name),
        _ => {
            let names =
                names.iter().map(|it| format!("{} x {quote}{}{quote}", count(it.count), it.name));
            format!(", among them {}", Vec::from_iter(names).join(", "))
        }
    };
    Some(match (basis, owner) {
        (Basis::Request, _) => return request(error),
        (Basis::Heap, _) => format!(
            "The largest owner was {holder}, with {bytes}, {} of the {all} that were live.",
            percent(*amount, *total)
        ),
        (Basis::LargeArrays, _) => format!(
            "The most room went to {holder}, with {bytes} in large arrays and the gaps after them: {} \
             were in use for {all} that were live.",
            size(error.heap_used)
        ),
        (Basis::EnlargedArray, _) => {
            format!("It was enlarging an array of {bytes} that is held by {holder}.")
        }
        (Basis::DirectBuffers, _) => {
            format!("{bytes} of the {all} in direct buffers were held by {holder}.")
        }
        (Basis::Classes, Some(_)) => {
            format!("{some} of the {every} loaded classes were kept by {holder}{}.", named(""))
        }
        (Basis::Classes, None) => format!(
            "No owner keeps many classes: {some} of the {every} are never unloaded{}. The limit may be \
             too low.",
            named("")
        ),
        (Basis::Threads, owner) => {
            let keepers = Vec::from_iter(owner.iter().flat_map(keepers)).join(" and ");
            let what =
                if keepers.is_empty() { "alike".into() } else { format!("kept by {keepers}") };
            format!("{some} of the {every} threads were {what}{}.", named("\""))
        }
    })
}

fn request(error: &OutOfMemory) -> Option<String> {
    let OutOfMemory { heap_used, heap_max, requested_bytes, resource, .. } = *error;
    let bytes = requested_bytes.filter(|_| resource == Resource::Heap)?;
    let share = if bytes > heap_max { "more than all".into() } else { percent(bytes, heap_max) };
    Some(format!(
        "That one request is the cause: it is {share} of the heap's {}, of which {} were in use.",
        size(heap_max),
        size(heap_used)
    ))
}

/// The fields through which threads are kept, besides their being alive.
fn keepers(owner: &Owner) -> impl Iterator<Item = &str> {
    let paths = std::iter::once(&owner.path).chain(&owner.other_paths);
    let blamed = paths.filter_map(|path| path.iter().find(|step| step.blamed));
    let fields = blamed.filter(|step| matches!(step.kind, Link::Field | Link::StaticField));
    fields
        .filter_map(|step| step.field.as_deref())
        .filter(|it| !it.starts_with("java.lang.ThreadGroup."))
}

/// When it came, what followed, and where the graph is.
pub fn circumstances(death: &Death, graph: Option<&str>) -> String {
    let Death { error, later_errors, last_error_ms, .. } = death;
    let message = error.message.as_ref().map(|it| format!(" (\"{it}\")")).unwrap_or_default();
    let mut line = format!("The error{message} came at {}", time(error.time_ms));
    if error.number > 1 {
        line += &format!(", as number {}", count(error.number));
    }
    if *later_errors > 0 {
        let within = duration(last_error_ms.saturating_sub(error.time_ms) as f64 / 1000.0);
        line += &format!(", and at least {} followed within {within}", count(*later_errors));
    }
    match graph {
        Some(file) => format!("{line}. {file} was taken while its thread waited."),
        None => line + ". It has no graph.",
    }
}

/// A stack from the program's own frame on.
pub fn own_frames(stack: &[Location]) -> &[Location] {
    &stack[calls::site(stack).unwrap_or(0)..]
}

/// Gives whether there was an error to write of.
pub fn write_error(out: &mut dyn Write, answer: &Answer) -> io::Result<bool> {
    let Some(death) = &answer.incidents.out_of_memory else { return Ok(false) };
    // A path is left out if it is listed further down.
    let listed = answer.graph.as_ref().filter(|_| answer.shows_owners());
    let listed = listed.map_or(&[][..], |it| &it.answer.owners);
    writeln!(out, "{}", text(&error(death)))?;
    cause(death).iter().try_for_each(|line| writeln!(out, "{}", text(line)))?;
    let owner = death.cause.as_ref().and_then(|it| it.owner.as_ref());
    if let Some(owner) = owner.filter(|owner| listed.iter().all(|it| it.key != owner.key)) {
        why::path(out, INDENT, owner)?;
    }
    let stack = &death.error.stack;
    if let Some(innermost) = stack.first() {
        let is_own = own_frames(stack).len() == stack.len();
        let by = if is_own { String::new() } else { format!(", by way of {innermost}") };
        writeln!(out, "{INDENT}thrown here{}:", text(&by))?;
        stacks::frames(out, INDENT, own_frames(stack))?;
    }
    writeln!(out, "{}", text(&circumstances(death, answer.incidents.error_graph.as_deref())))?;
    if !answer.is_only_error() {
        writeln!(out)?;
    }
    Ok(true)
}

/// The peaks beside the floor, if there were spikes.
pub fn spikes(Peaks { spikes, floor_bytes, .. }: &Peaks) -> Option<String> {
    let highest = spikes.iter().max_by_key(|it| it.peak_bytes)?;
    let times = if spikes.len() == 1 { "once".into() } else { format!("{} times", spikes.len()) };
    Some(format!(
        "Spikes: the heap rose from a floor of {} and fell back {times}. Collections left up to {} in \
         use, at {}.",
        size(*floor_bytes),
        size(highest.peak_bytes),
        time(highest.time_ms)
    ))
}

pub fn spike_owner(SpikeOwner { owner, live_bytes, .. }: &SpikeOwner, graph: &str) -> String {
    let (bytes, all) = (size(owner.retained_bytes), size(*live_bytes));
    if owner.kind == Link::Unreached {
        return format!(
            "{graph} has {bytes} of one, whose holder was gone before the graph was whole."
        );
    }
    format!(
        "In one of them {} held {bytes} of the {all} that were live, by {graph}.",
        why::title_in_heap(owner)
    )
}

/// What to do about spikes that no graph has caught.
pub fn uncaught(is_of_hunt: bool) -> String {
    let what = "No graph shows one, and a young collection leaves old garbage in use";
    match is_of_hunt {
        true => format!("{what}; a longer hunt may catch one."),
        false => format!("{what}; `hookspot hunt PID` tries to catch one."),
    }
}

pub fn write_spikes(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let Incidents { peaks: Some(peaks), spike_graph, .. } = &answer.incidents else {
        return Ok(());
    };
    let Some(line) = spikes(peaks) else { return Ok(()) };
    writeln!(out, "\n{line}")?;
    let Some((caught, graph)) = peaks.caught.as_ref().zip(spike_graph.as_ref()) else {
        return writeln!(out, "{}", uncaught(answer.is_of_hunt));
    };
    writeln!(out, "{}", text(&spike_owner(caught, graph)))?;
    if caught.owner.kind != Link::Unreached {
        why::path(out, INDENT, &caught.owner)?;
    }
    let mut allocations = caught.allocations.clone();
    allocations.iter_mut().for_each(|it| it.stack = own_frames(&it.stack).into());
    stacks::write(out, INDENT, allocations.iter())
}
