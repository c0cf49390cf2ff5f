//! The answer, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{Amount, Answer, Link, Owner, Part, Step};
use hookspot::graph::{Head, Occasion};

use super::keys;
use super::native::{self, Section};
use crate::cli::output::{count, graph_kind, percent, size, text, time};
use crate::cli::stacks;

/// The width of the columns before an owner's title.
pub const INDENT: &str = "                   ";
/// An owner with less of the whole than one part in this many gets no path, unless it is the first.
const DETAILED: u64 = 100;

pub fn write(
    out: &mut dyn Write,
    head: &Head,
    notes: &[String],
    answer: &Answer,
) -> io::Result<()> {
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
        return class_owners(out, answer, matched);
    }
    let mut is_spaced = true;
    for (rank, owner) in (1..).zip(&answer.owners) {
        let is_detailed = rank == 1 || DETAILED * owner.retained_bytes >= live;
        if std::mem::replace(&mut is_spaced, is_detailed) {
            writeln!(out)?;
        }
        let whole = if owner.kind == Link::Unreached { 0 } else { live };
        row(out, &format!("{rank}."), owner.retained_bytes, whole, &title(owner))?;
        if let Some(margin) = margin(owner) {
            writeln!(out, "{INDENT}{margin}")?;
        }
        if is_detailed {
            details(out, owner, keys::FEW)?;
        }
    }
    writeln!(out)?;
    let is_listed = answer.owners.iter().any(|owner| owner.kind == Link::Unreached);
    let rest = answer.unattributed_bytes.saturating_sub(if is_listed { 0 } else { unreached });
    row(out, "", rest, live, "the rest")?;
    in_the_rest(out, answer)?;
    native(out, answer)?;
    legend(out, answer)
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
fn class_owners(out: &mut dyn Write, answer: &Answer, all: Amount) -> io::Result<()> {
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
        details(out, owner, keys::FEW)?;
        rest = Amount { objects: rest.objects - kept.objects, bytes: rest.bytes - kept.bytes };
    }
    writeln!(out)?;
    row(out, "", rest.bytes, all.bytes, &format!("{} kept by the rest", count(rest.objects)))?;
    legend(out, answer)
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
    title
}

pub fn details(out: &mut dyn Write, owner: &Owner, heaviest: usize) -> io::Result<()> {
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
    path(out, INDENT, owner)?;
    if !owner.parts.is_empty() {
        writeln!(out, "{INDENT}its parts:")?;
    }
    parts(out, &owner.parts, 1)
}

/// The owner's path, a step a line, and its other paths.
pub fn path(out: &mut dyn Write, indent: &str, owner: &Owner) -> io::Result<()> {
    for step in &owner.path {
        let mark = if step.blamed { '*' } else { ' ' };
        writeln!(out, "{indent}{mark} {}", text(&format!("{} -> {}", link(step), target(step))))?;
    }
    for path in &owner.other_paths {
        writeln!(out, "{indent}also held by {}", text(&in_one_line(path)))?;
    }
    Ok(())
}

/// The root, the last named object before the blamed reference, and all from that reference on.
pub fn in_one_line(path: &[Step]) -> String {
    let blamed = path.iter().position(|step| step.blamed).unwrap_or(0);
    let mut links: Vec<_> = path.iter().map(link).collect();
    if blamed > 2 {
        let named = path[1..blamed].iter().rev().take(5).find_map(|step| {
            Some(format!("... {} \"{}\" ...", simple_name(&step.class), step.name.as_ref()?))
        });
        links.splice(1..blamed, [named.unwrap_or("...".into())]);
    }
    links.join(" -> ")
}

fn link(step: &Step) -> String {
    format!("{}{}", step.link, if step.collapsed > 0 { " ..." } else { "" })
}

fn target(step: &Step) -> String {
    let name = step.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
    format!("{}{}{name}", times(step.instances), step.class)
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

fn native(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    if let Some(Section { heading, total, rows, freed }) = Section::new(answer, title_in_heap) {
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

fn legend(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    writeln!(out, "\n* marks the reference to blame, and ... the insides of a collection.")?;
    writeln!(
        out,
        "What a field keeps is the field's, even if a local variable or the JVM has it too."
    )?;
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

fn times(instances: u64) -> String {
    if instances > 1 { format!("{} x ", count(instances)) } else { String::new() }
}

fn objects(number: u64) -> String {
    format!("{} object{}", count(number), if number == 1 { "" } else { "s" })
}
