//! The answer, for a terminal, and the words that the report shares with it.

use std::io::{self, Write};

use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::Amount;
use hookspot::analysis::waste::{Answer, CommonValue, Finding};
use hookspot::graph::Head;

use crate::cli::output::{count, percent, size, text};
use crate::cli::why::text::{INDENT, heading, live_line, row};

pub const ABOUT_FLAGS: &str =
    "Each figure is for that flag alone on the heap as it is, and is no part of the total.";

pub fn write(
    out: &mut dyn Write,
    head: &Head,
    notes: &[String],
    answer: &Answer,
) -> io::Result<()> {
    let Answer { live_bytes: live, findings, .. } = answer;
    let amount = Amount { objects: answer.live_objects, bytes: *live };
    heading(out, head)?;
    live_line(out, head, amount, [answer.uncertain_bytes, answer.unreached_bytes])?;
    writeln!(out, "{}", total(answer))?;
    for note in notes {
        writeln!(out, "NOTE: {}", text(note))?;
    }
    for (rank, finding) in (1..).zip(findings) {
        let title = format!("{} in {}", finding.kind.title(), finding.holder);
        writeln!(out)?;
        row(out, &format!("{rank}."), finding.wasted_bytes, *live, &title)?;
        writeln!(out, "{INDENT}{}", text(&what(finding)))?;
        for CommonValue { value, count: copies, wasted_bytes, .. } in &finding.commonest {
            let (bytes, copies) = (size(*wasted_bytes), count(*copies));
            writeln!(out, "{INDENT}{bytes:>9}  {copies} x \"{}\"", text(value))?;
        }
        writeln!(out, "{INDENT}{}", finding.cure)?;
    }
    if answer.unlisted_bytes > 0 {
        writeln!(out)?;
        row(out, "", answer.unlisted_bytes, *live, "in smaller findings")?;
    }
    if !answer.flags.is_empty() {
        writeln!(out, "\nWhat a flag of the JVM would save. {ABOUT_FLAGS}")?;
    }
    for flag in &answer.flags {
        row(out, "", flag.saved_bytes, *live, &format!("{} ({})", flag.flag, flag.condition))?;
    }
    Ok(())
}

pub fn total(Answer { wasted_bytes, live_bytes, .. }: &Answer) -> String {
    let (bytes, share) = (size(*wasted_bytes), percent(*wasted_bytes, *live_bytes));
    format!("{bytes} could be saved, {share} of the live heap.")
}

/// How many objects they are, where they lie below the field, and what keeps the field's objects.
pub fn what(Finding { kind, holder, owner, class, field, count: many, .. }: &Finding) -> String {
    let (noun, class) = (kind.noun(), simple_name(class));
    let within = if field == holder { String::new() } else { format!(" in {}", short(field)) };
    let mut line = match many {
        1 => format!("one {class}{within}"),
        _ if class == "String" && within.is_empty() => format!("{} {noun}s", count(*many)),
        _ if class == "String" => format!("{} {noun}s, such as one{within}", count(*many)),
        _ => format!("{} {noun}s, such as {class}{within}", count(*many)),
    };
    if owner != holder {
        line += &format!(", under {owner}");
    }
    line
}

/// A field without its package.
fn short(field: &str) -> String {
    field
        .rsplit_once('.')
        .map_or(field.into(), |(class, name)| format!("{}.{name}", simple_name(class)))
}

/// Says what could not be looked for.
pub fn missing(Answer { has_hashes, uncompared, .. }: &Answer) -> Option<String> {
    let (arrays, bytes) = (count(uncompared.objects), size(uncompared.bytes));
    match has_hashes {
        _ if uncompared.objects == 0 => None,
        false => Some(format!(
            "this graph has no hashes, so equal strings, equal arrays and arrays of zeros are missing, \
             among {bytes} of arrays; `hookspot waste PID`, `hookspot dump --hashes` and a heap dump \
             have them"
        )),
        true => Some(format!(
            "{arrays} arrays with {bytes} were not compared, since the collector moved them or needed \
             the time; more may be equal or zero"
        )),
    }
}
