//! The answer, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::growth::{Evidence, Suspect};
use hookspot::analysis::leaks::{Source, Verdict};
use hookspot::analysis::names::simple_name;
use hookspot::analysis::trend::Trend;

use super::answer::Answer;
use super::death;
use super::graphs::Owners;
use super::process;
use super::wording::{self, course, title};
use crate::cli::output::{count, duration, signed, size, text};
use crate::cli::why::text::Shortener;
use crate::cli::{stacks, why};

const INDENT: &str = "    ";

pub fn write(out: &mut dyn Write, answer: &Answer, full_paths: bool) -> io::Result<()> {
    let findings = &answer.findings;
    process::ending(findings).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let has_error = death::write_error(out, answer)?;
    if answer.is_only_error() {
        return answer.graph_notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)));
    }
    let ending = findings.ending.filter(|it| !(has_error && it.recorded));
    ending.iter().try_for_each(|it| writeln!(out, "{}", wording::ending(it)))?;
    if !(answer.is_explained() || has_error && findings.verdict == Verdict::Full) {
        writeln!(out, "{}", text(&wording::verdict(answer)))?;
    }
    if !findings.series.is_empty() {
        writeln!(out, "{}", wording::heap(findings))?;
    }
    process::summary(findings).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    death::write_spikes(out, answer)?;
    let when =
        answer.earlier_graph.map(|it| format!("owned the heap {} earlier", duration(it.seconds)));
    if let Some(Owners { file, head, notes, answer }) =
        answer.graph.as_ref().filter(|_| answer.shows_owners())
    {
        writeln!(
            out,
            "\nWho {}, from {}:\n",
            when.as_deref().unwrap_or("owns the heap"),
            text(file)
        )?;
        why::text::write(out, head, notes, answer, full_paths)?;
        if findings.verdict_from == Source::Censuses && findings.all().next().is_some() {
            writeln!(out, "\nWhat grew, from the censuses:")?;
        }
    }
    // Beside a verdict, what may be a leak is a detail.
    let is_open = ![Verdict::Leak, Verdict::NoLeak].contains(&findings.verdict);
    let (detailed, brief) =
        findings.undecided.split_at(if is_open { findings.undecided.len() } else { 0 });
    let mut shortener = (!full_paths).then(Shortener::default);
    for (rank, suspect) in (1..).zip(findings.suspects.iter().chain(detailed)) {
        writeln!(out, "\n{rank:>2}. {}", text(&title(suspect)))?;
        details(out, suspect, findings.sampled, (rank, shortener.as_mut()))?;
    }
    if findings.suspects_not_shown > 0 && !answer.is_filtered {
        writeln!(
            out,
            "\n{} more grow more slowly; --top shows them.",
            findings.suspects_not_shown
        )?;
    }
    let line = |bytes, what: String| format!("{:>9}  {what}", signed(bytes, size));
    let others = brief.iter().chain(&findings.levelled_off).chain(&findings.collectable);
    let mut lines = Vec::from_iter(
        others.map(|it| line(it.all_growth_bytes(), format!("{}: {}", title(it), course(it)))),
    );
    if findings.all().any(|it| it.growth_bytes != 0) {
        let goes_on = if findings.unexplained_grows { ", which may go on growing" } else { "" };
        lines.push(line(findings.unexplained_bytes, format!("the rest of the heap{goes_on}")));
    }
    lines.extend(process::parts(findings).into_iter().map(|(bytes, what)| line(bytes, what)));
    let mut notes = wording::notes(answer);
    if shortener.is_some_and(|it| it.has_shortened) {
        notes.push("--full-paths shows every step of the paths.".into());
    }
    if let Some(graph) =
        answer.graph.as_ref().filter(|_| findings.verdict == Verdict::TooFewSnapshots)
    {
        notes.push(format!("`hookspot why {}` tells who owns the heap.", graph.file));
    }
    for paragraph in [lines, wording::leads(findings), notes] {
        if !paragraph.is_empty() {
            writeln!(out)?;
        }
        paragraph.iter().try_for_each(|line| writeln!(out, "{}", text(line)))?;
    }
    Ok(())
}

fn details<'a>(
    out: &mut dyn Write,
    suspect: &'a Suspect,
    is_sampled: bool,
    (rank, shortener): (usize, Option<&mut Shortener<'a>>),
) -> io::Result<()> {
    let owner = &suspect.owner;
    writeln!(out, "{INDENT}{}; now {}", wording::growth(suspect), size(wording::now(suspect)))?;
    if suspect.trend != Trend::Growing {
        writeln!(out, "{INDENT}It {}.", course(suspect))?;
    }
    wording::other_side(suspect).iter().try_for_each(|line| writeln!(out, "{INDENT}{line}"))?;
    for (more, what, quote) in
        [(&suspect.threads, "live threads", "\""), (&suspect.classes, "loaded classes", "")]
    {
        more.iter().try_for_each(|it| {
            writeln!(out, "{INDENT}{}", text(&wording::increase(it, what, quote)))
        })?;
    }
    let gained = wording::gained(suspect);
    if !gained.is_empty() {
        writeln!(out, "{INDENT}gained mostly {}", text(&gained))?;
    }
    if suspect.from != Evidence::Graphs {
        return stacks::write(out, INDENT, suspect.allocations.iter());
    }
    let together = owner.together.iter().filter(|it| it.objects > 1);
    let together: Vec<_> =
        together.map(|it| format!("{} x {}", count(it.objects), simple_name(&it.class))).collect();
    if !together.is_empty() {
        writeln!(out, "{INDENT}together with {}", text(&together.join(", ")))?;
    }
    match shortener {
        Some(shortener) => shortener.write(out, INDENT, rank, owner)?,
        None => why::text::path(out, INDENT, owner)?,
    }
    stacks::write(out, INDENT, suspect.allocations.iter())?;
    if is_sampled && suspect.allocations.is_empty() {
        writeln!(
            out,
            "{INDENT}None of what it gained was sampled; a longer hunt may tell where that is allocated."
        )?;
    }
    Ok(())
}
