//! The answer, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{
    Amount, Answer, Link, NamedShare, Owner, Part, Split, ThreadAtWork,
};
use hookspot::graph::{Head, Occasion};

use super::keys;
use super::native::{self, Section};
use super::paths::times;
pub use super::paths::{Shortener, in_one_line, whole as path};
use crate::cli::output::{count, graph_kind, percent, size, text, time};
use crate::cli::stacks;

/// The width of the columns before an owner's title.
pub const INDENT: &str = "                   ";
/// An owner with less of the whole than one part in this many gets no path, unless it is the first.
const DETAILED: u64 = 100;
/// How many names of a split are shown.
const SHARES: usize = 4;

pub fn write(
    out: &mut dyn Write,
    head: &Head,
    notes: &[String],
    answer: &Answer,
    has_full_paths: bool,
) -> io::Result<()> {
    let mut shortener = (!has_full_paths).then(Shortener::default);
    let (live, unreached) = (answer.reachable_bytes, answer.unreached_bytes);
    let amount = Amount { objects: answer.reachable_objects, bytes: live };
    heading(out, head)?;
    if let Some(process) = &answer.process {
        super::process::write(out, process, head.time_ms)?;
    }
    live_line(out, head, amount, [answer.uncertain_bytes, unreached])?;
    for note in notes {
        writeln!(out, "NOTE: {}", text(note))?;
    }
    if let Some(matched) = answer.matched {
        return class_owners(out, answer, matched, shortener);
    }
    // Where most is outside the heap, the heap's small owners must not bury that.
    let outside = Section::new(answer, title_in_heap);
    let larger = outside.as_ref().map_or(0, |it| it.total).max(live);
    let mut is_spaced = true;
    for (rank, owner) in (1..).zip(&answer.owners) {
        let is_detailed = rank == 1 || DETAILED * owner.retained_bytes >= larger;
        if std::mem::replace(&mut is_spaced, is_detailed) {
            writeln!(out)?;
        }
        let whole = if owner.kind == Link::Unreached { 0 } else { live };
        row(out, &format!("{rank}."), owner.retained_bytes, whole, &title(owner))?;
        if let Some(margin) = margin(owner) {
            writeln!(out, "{INDENT}{margin}")?;
        }
        if is_detailed {
            details(out, owner, keys::FEW, shortener.as_mut().map(|it| (rank, it)))?;
        }
    }
    writeln!(out)?;
    let is_listed = answer.owners.iter().any(|owner| owner.kind == Link::Unreached);
    let rest = answer.unattributed_bytes.saturating_sub(if is_listed { 0 } else { unreached });
    row(out, "", rest, live, "the rest")?;
    in_the_rest(out, answer)?;
    native(out, answer, outside)?;
    legend(out, answer, shortener)
}

pub fn heading(out: &mut dyn Write, head: &Head) -> io::Result<()> {
    let occasion = match head.occasion {
        Some(Occasion::OutOfMemory) => " for an OutOfMemoryError",
        Some(Occasion::Spike) => " in a spike",
        _ => "",
    };
    write!(out, "{}{occasion} at {}", graph_kind(head.source), time(head.time_ms))?;
    let pid = head.pid.map(|pid| format!("process {pid}")).unwrap_or_default();
    for fact in [&pid, &head.jvm_version, &head.collector].into_iter().filter(|it| !it.is_empty()) {
        write!(out, ", {}", text(fact))?;
    }
    writeln!(out)
}

/// The line on how much is live.
pub fn live_line(
    out: &mut dyn Write,
    head: &Head,
    live: Amount,
    [uncertain, unreached]: [u64; 2],
) -> io::Result<()> {
    let about = if is_notable(uncertain, live.bytes) { "about " } else { "" };
    write!(out, "{about}{} live in {}", size(live.bytes), objects(live.objects))?;
    if let Some(max) = head.heap_max.filter(|&max| max > 0) {
        write!(out, ", {} of a heap of {}", percent(live.bytes, max), size(max))?;
    }
    if unreached > live.bytes / DETAILED {
        write!(out, ", and {} that no root reaches", size(unreached))?;
    }
    writeln!(out)
}

/// The owners of the instances of some classes.
fn class_owners<'a>(
    out: &mut dyn Write,
    answer: &'a Answer,
    all: Amount,
    mut shortener: Option<Shortener<'a>>,
) -> io::Result<()> {
    if all.objects == 0 {
        return writeln!(out, "No live object is of such a class.");
    }
    writeln!(out, "{} match, with {} of their own", objects(all.objects), size(all.bytes))?;
    let mut rest = all;
    for (rank, owner) in (1..).zip(&answer.owners) {
        let kept = owner.matched.unwrap_or_default();
        let title = format!("{} kept by {}", count(kept.objects), title(owner));
        writeln!(out)?;
        row(out, &format!("{rank}."), kept.bytes, all.bytes, &title)?;
        margin(owner).iter().try_for_each(|margin| writeln!(out, "{INDENT}{margin}"))?;
        details(out, owner, keys::FEW, shortener.as_mut().map(|it| (rank, it)))?;
        rest = Amount { objects: rest.objects - kept.objects, bytes: rest.bytes - kept.bytes };
    }
    writeln!(out)?;
    row(out, "", rest.bytes, all.bytes, &format!("{} kept by the rest", count(rest.objects)))?;
    legend(out, answer, shortener)
}

/// What is no part of the whole has 0 for that, and gets no share.
pub fn row(out: &mut dyn Write, rank: &str, bytes: u64, whole: u64, title: &str) -> io::Result<()> {
    let share = if whole == 0 { String::new() } else { percent(bytes, whole) };
    writeln!(out, "{rank:>3} {:>8} {share:>4}  {}", size(bytes), text(title))
}

/// Whether a margin could show in a size as it is printed.
fn is_notable(margin: u64, bytes: u64) -> bool {
    margin > 0 && margin >= bytes / 1000
}

/// Says by how much the owner's size may be off, and why.
pub fn margin(Owner { uncertain_bytes, retained_bytes, .. }: &Owner) -> Option<String> {
    is_notable(*uncertain_bytes, *retained_bytes).then(|| {
        let (bytes, margin) = (size(*retained_bytes), size(*uncertain_bytes));
        format!(
            "about {bytes}, give or take {margin}: the program changed it while the graph was taken"
        )
    })
}

pub fn title(owner: &Owner) -> String {
    let Owner { retained_bytes, native_bytes, native_doubtful_bytes, .. } = *owner;
    let title = title_in_heap(owner);
    let perhaps = if native_doubtful_bytes > native_bytes / 50 { "perhaps " } else { "" };
    match native_bytes > retained_bytes / DETAILED {
        true => format!("{title}, and {perhaps}{} outside the heap", size(native_bytes)),
        false => title,
    }
}

pub fn title_in_heap(owner: &Owner) -> String {
    let Owner { holder, class, instances, name, .. } = owner;
    let mut title = match owner.kind {
        Link::Soft | Link::Weak => format!("what {holder} keep"),
        Link::Finalizer => format!("what waits in {holder}"),
        Link::Unreached => "what no root reaches".into(),
        Link::Thread if *instances > 1 && owner.path[0].instances > 1 => {
            format!("{} {}", count(*instances), holder.replacen("thread", "threads", 1))
        }
        Link::Class if *instances > 1 && holder == class => {
            format!("{} x {class}", count(*instances))
        }
        _ if owner.holder_is_example => {
            format!("{} x {class}, held by {holder} and others", count(*instances))
        }
        _ if *instances > 1 => format!("{} x {class}, held by {holder}", count(*instances)),
        _ => holder.clone(),
    };
    if let Some(name) = name {
        title += &format!(" in \"{name}\"");
    }
    if let Some(distinction) = &owner.distinction {
        title += &format!(" ({distinction})");
    }
    title
}

/// Without its rank and a shortener, its path and its threads' stacks are whole.
pub fn details<'a>(
    out: &mut dyn Write,
    owner: &'a Owner,
    heaviest: usize,
    short: Option<(usize, &mut Shortener<'a>)>,
) -> io::Result<()> {
    let large = owner.mostly.iter().filter(|share| 20 * share.bytes >= owner.retained_bytes);
    let shares = large.map(|it| format!("{} ({})", simple_name(&it.class), size(it.bytes)));
    let shares = shares.collect::<Vec<_>>().join(", ");
    write!(out, "{INDENT}{}", objects(owner.retained_objects))?;
    if owner.matched.is_some() {
        write!(out, " of {} in all", size(owner.retained_bytes))?;
    }
    writeln!(out, "{}{}", if shares.is_empty() { "" } else { ", mostly " }, text(&shares))?;
    let together = owner.together.iter().filter(|it| 50 * it.bytes >= owner.retained_bytes);
    let together: Vec<_> = together.map(|it| times(it.objects) + &simple_name(&it.class)).collect();
    if !together.is_empty() {
        writeln!(out, "{INDENT}together with {}", text(&together.join(", ")))?;
    }
    if owner.kind == Link::Unreached {
        return writeln!(
            out,
            "{INDENT}These are dead, or kept by references that the graph lacks."
        );
    }
    if owner.listed_apart_bytes > 0 {
        writeln!(out, "{INDENT}without {} that other rows have", size(owner.listed_apart_bytes))?;
    }
    if owner.inferred_bytes > 0 {
        let bytes = size(owner.inferred_bytes);
        writeln!(out, "{INDENT}with {bytes} in arrays that it seems to have just replaced")?;
    }
    keys::write(out, INDENT, owner, heaviest)?;
    splits(out, owner)?;
    let is_whole = short.is_none();
    match short {
        Some((rank, shortener)) => shortener.write(out, INDENT, rank, owner)?,
        None => path(out, INDENT, owner)?,
    }
    threads(out, owner, is_whole)?;
    if !owner.parts.is_empty() {
        writeln!(out, "{INDENT}its parts:")?;
    }
    parts(out, &owner.parts, 1)
}

fn splits(out: &mut dyn Write, owner: &Owner) -> io::Result<()> {
    for Split { by, shares, other_names, other_bytes, .. } in &owner.splits {
        let (class, field) = by.rsplit_once('.').unwrap_or_default();
        let (shown, rest) = shares.split_at(shares.len().min(SHARES));
        let mut list = Vec::from_iter(shown.iter().map(
            |NamedShare { name, instances, retained_bytes, .. }| {
                let members =
                    if *instances > 0 { count(*instances) + " in " } else { String::new() };
                format!("{members}\"{name}\" ({})", size(*retained_bytes))
            },
        ));
        let more = other_names + rest.len() as u64;
        let bytes = other_bytes + rest.iter().map(|it| it.retained_bytes).sum::<u64>();
        list.extend((more > 0).then(|| format!("{} more ({})", count(more), size(bytes))));
        let line = format!("by {}.{field}: {}", simple_name(class), list.join(", "));
        writeln!(out, "{INDENT}{}", text(&line))?;
    }
    Ok(())
}

/// The threads that have the owner in a local variable, with the stack of the first.
fn threads(out: &mut dyn Write, owner: &Owner, is_whole: bool) -> io::Result<()> {
    for (at, thread) in owner.threads_at_work.iter().enumerate() {
        let ThreadAtWork { name, threads, method, stack, .. } = thread;
        let name = if name.is_empty() { "a thread".into() } else { format!("thread \"{name}\"") };
        let more = if *threads > 1 {
            format!(" and {} like it", count(threads - 1))
        } else {
            String::new()
        };
        let place = method.as_ref().map(|it| format!(", in {it}")).unwrap_or_default();
        writeln!(out, "{INDENT}{}", text(&format!("in use by {name}{more}{place}")))?;
        if at == 0 || is_whole {
            stacks::methods(out, INDENT, stack, method.as_deref(), is_whole)?;
        }
    }
    Ok(())
}

fn parts(out: &mut dyn Write, list: &[Part], level: usize) -> io::Result<()> {
    for Part { link, class, instances, retained_bytes, parts: inner, .. } in list {
        let what = format!("{link} -> {}{class}", times(*instances));
        let (indent, bytes) = ("  ".repeat(level), size(*retained_bytes));
        writeln!(out, "{INDENT}{indent}{bytes:>7}  {}", text(&what))?;
        parts(out, inner, level + 1)?;
    }
    Ok(())
}

fn in_the_rest(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    for (kind, bytes, what) in [
        (Link::Soft, answer.soft_bytes, "that only soft references keep"),
        (Link::Weak, answer.weak_bytes, "that only weak or phantom references keep"),
        (Link::Finalizer, answer.finalizer_bytes, "that waits in the finalizer queue"),
        (Link::Unreached, answer.unreached_bytes, "that no root reaches"),
    ] {
        if bytes > 0 && answer.owners.iter().all(|owner| owner.kind != kind) {
            let word = if kind == Link::Unreached { "besides" } else { "with" };
            writeln!(out, "{INDENT}{word} {} {what}", size(bytes))?;
        }
    }
    Ok(())
}

fn native(out: &mut dyn Write, answer: &Answer, owners: Option<Section>) -> io::Result<()> {
    if let Some(Section { heading, total, rows, freed }) = owners {
        writeln!(out, "\n{heading}")?;
        for native::Row { bytes, title, remarks, owner, allocations } in rows {
            row(out, "", bytes, total, &title)?;
            remarks.iter().try_for_each(|remark| writeln!(out, "{INDENT}{remark}"))?;
            owner.into_iter().try_for_each(|owner| path(out, INDENT, owner))?;
            stacks::write(out, INDENT, allocations.iter())?;
        }
        freed.iter().try_for_each(|sentence| writeln!(out, "{}", text(sentence)))?;
    }
    if let Some(Section { heading, total, rows, .. }) = Section::of_samples(answer) {
        writeln!(out, "\n{heading}")?;
        for native::Row { bytes, title, allocations, .. } in rows {
            row(out, "", bytes, total, &title)?;
            allocations.iter().try_for_each(|it| stacks::frames(out, INDENT, &it.stack))?;
        }
    }
    answer.native_note.iter().try_for_each(|note| writeln!(out, "NOTE: {}", text(note)))
}

fn legend(out: &mut dyn Write, answer: &Answer, shortener: Option<Shortener>) -> io::Result<()> {
    writeln!(out, "\n* marks the reference to blame, and ... the insides of a collection.")?;
    writeln!(
        out,
        "What a field keeps is the field's, even if a local variable or the JVM has it too."
    )?;
    if shortener.is_some_and(|it| it.has_shortened) {
        writeln!(out, "--full-paths shows every step of the paths.")?;
    }
    if is_notable(answer.uncertain_bytes, answer.live_bytes) {
        writeln!(
            out,
            "Up to {} may be missing or misplaced: not all changes fitted into a short pause.\n\
             With --allow-pause the program waits until the graph is exact.",
            size(answer.uncertain_bytes)
        )?;
    }
    if answer.dangling_references > 0 {
        let dangling = count(answer.dangling_references);
        writeln!(out, "{dangling} references lead to objects that are not in the graph.")?;
    }
    Ok(())
}

fn objects(number: u64) -> String {
    format!("{} object{}", count(number), if number == 1 { "" } else { "s" })
}
