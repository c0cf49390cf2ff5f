//! The difference of two heaps in words, for the terminal and the report.

use std::io::{self, Write};
use std::path::Path;

use hookspot::analysis::comparison::{Comparison, OwnerChange, PartChange};
use hookspot::analysis::names::{simple_name, source_name};
use hookspot::graph::{Head, Source};

use crate::cli::output::{count, signed, size, text};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::TextTable;
use crate::cli::why::text::{self as why, title_in_heap};

const INDENT: &str = "               ";
/// A class or a field is mentioned if it has one part in so many of its owner's change.
const MENTIONED: i64 = 10;

/// `hidden` owners were cut off, and `totals` are the changes in bytes and instances of all chosen classes.
pub fn write(
    out: &mut dyn Write,
    paths: [&Path; 2],
    answer: &Comparison,
    hidden: usize,
    totals: [i64; 2],
) -> io::Result<()> {
    for (label, path, total) in [("From:", paths[0], &answer.from), ("To:  ", paths[1], &answer.to)]
    {
        write!(out, "{label} {}. ", text(&path.display().to_string()))?;
        why::heading(out, &total.graph)?;
    }
    writeln!(out, "{}", summary(answer))?;
    notes(answer).iter().try_for_each(|note| writeln!(out, "{}", text(note)))?;
    for (rank, change) in (1..).zip(&answer.owners) {
        let bytes = signed(change.all_bytes_change(), size);
        writeln!(out, "\n{rank:>2}. {bytes:>9}  {}", text(&title_in_heap(&change.owner)))?;
        for (label, fact) in facts(change) {
            writeln!(out, "{INDENT}{} {}", label.to_lowercase(), text(&fact))?;
        }
        why::path(out, INDENT, &change.owner)?;
    }
    if answer.owners.len() + hidden == 0 {
        writeln!(out, "{}", no_owner(answer))?;
    } else {
        let more = if hidden > 0 {
            format!(", with {hidden} more that --top shows")
        } else {
            String::new()
        };
        writeln!(out, "\n{:>13}  the rest{more}", signed(answer.unattributed_bytes_change, size))?;
    }
    if answer.classes.is_empty() && totals == [0, 0] {
        return writeln!(out, "No class has changed.");
    }
    let mut table = class_table();
    for it in &answer.classes {
        let changes = [it.bytes_change, it.instances_change];
        class_row(&mut table, changes, Some([it.bytes, it.instances]), &source_name(&it.name));
    }
    class_row(&mut table, totals, None, "Total");
    writeln!(out)?;
    table.write(out)
}

pub fn class_table() -> TextTable {
    let mut table = TextTable::new(&[Right(15), Right(13), Right(14), Right(12), Left(0)]);
    table.row(&["bytes +/-", "instances +/-", "bytes", "instances", "class name"]);
    table
}

/// Bytes come before instances.
pub fn class_row(table: &mut TextTable, changes: [i64; 2], now: Option<[u64; 2]>, name: &str) {
    let changes = changes.map(|change| signed(change, count));
    let now = now.map(|it| it.map(count)).unwrap_or_default();
    table.row(&[&changes[0], &changes[1], &now[0], &now[1], name]);
}

pub fn summary(Comparison { from, to, bytes_change, .. }: &Comparison) -> String {
    let (old, new) = (size(from.reachable_bytes), size(to.reachable_bytes));
    let percent = 100.0 * bytes_change.abs() as f64 / from.reachable_bytes.max(1) as f64;
    let (bytes, verb) =
        (size(bytes_change.unsigned_abs()), if *bytes_change > 0 { "grew" } else { "shrank" });
    match bytes_change {
        0 => format!("The live heap has {new} in both."),
        _ => format!("The live heap {verb} by {bytes} ({percent:.1}%), from {old} to {new}."),
    }
}

pub fn no_owner(answer: &Comparison) -> String {
    format!("No owner has changed by {} or more.", size(answer.min_change_bytes))
}

/// What else than the program could have made a difference.
pub fn notes(Comparison { from, to, min_change_bytes, .. }: &Comparison) -> Vec<String> {
    let mut notes = Vec::new();
    for (which, total) in [("old", from), ("new", to)] {
        notes.extend(total.notes.iter().map(|note| format!("NOTE on the {which} heap: {note}")));
    }
    let margin = from.uncertain_bytes + to.uncertain_bytes;
    if MENTIONED as u64 * margin >= *min_change_bytes {
        notes.push(format!(
            "NOTE: The changes may be off by {} in all, since the program ran while a graph was taken. \
             With --allow-pause a graph is exact.",
            size(margin)
        ));
    }
    let [old, new] = [&from.graph, &to.graph];
    if (old.source == Source::Hprof) != (new.source == Source::Hprof) {
        notes.push(
            "NOTE: A heap dump and a graph differ in their roots, and in the sizes of classes."
                .into(),
        );
    }
    let layout = |it: &Head| (it.alignment, it.reference_size, it.object_header, it.array_header);
    if layout(old) != layout(new) {
        notes.push(
            "NOTE: The two JVMs lay objects out differently, so the same objects differ in size."
                .into(),
        );
    }
    notes
}

/// What is known of an owner's change. Each fact goes on from its label.
pub fn facts(change: &OwnerChange) -> Vec<(&'static str, String)> {
    let OwnerChange { owner, bytes_change, native_bytes_change, .. } = change;
    let objects = signed(change.objects_change, count);
    let mut facts = vec![match (change.old_bytes(), owner.retained_bytes) {
        (0, new) => ("Is new", format!("with {}, {objects} objects", size(new))),
        (old, 0) => ("Is gone", format!("with {}, {objects} objects", size(old))),
        (old, new) => ("From", format!("{} to {}, {objects} objects", size(old), size(new))),
    }];
    if *native_bytes_change != 0 {
        let is_doubtful = 50 * owner.native_doubtful_bytes > native_bytes_change.unsigned_abs();
        let perhaps = if is_doubtful { "perhaps " } else { "" };
        facts.push((
            "With",
            format!("{perhaps}{} outside the heap", signed(*native_bytes_change, size)),
        ));
    }
    let names = change
        .changed_names
        .iter()
        .filter(|it| MENTIONED * it.bytes_change.abs() >= bytes_change.abs());
    let names = names.map(|it| {
        format!(
            "\"{}\" ({}, to {})",
            it.name,
            signed(it.bytes_change, size),
            size(it.retained_bytes)
        )
    });
    let names = Vec::from_iter(names).join(", ");
    facts.extend((!names.is_empty()).then_some(("In", names)));
    for (label, parts, name) in [
        ("Mostly", &change.changed_classes, simple_name as fn(&str) -> String),
        ("By way of", &change.changed_fields, short_field),
    ] {
        let large =
            parts.iter().filter(|it| MENTIONED * it.bytes_change.abs() >= bytes_change.abs());
        let part =
            |it: &PartChange| format!("{} ({})", name(&it.name), signed(it.bytes_change, size));
        let list = Vec::from_iter(large.map(part)).join(", ");
        facts.extend((!list.is_empty()).then_some((label, list)));
    }
    facts
}

fn short_field(field: &str) -> String {
    field
        .rsplit_once('.')
        .map_or(field.into(), |(class, name)| format!("{}.{name}", simple_name(class)))
}
