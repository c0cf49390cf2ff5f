//! `hookspot why --in`: finds the owner that is meant, and shows it from close up.

use std::io::{self, Write};

use anyhow::{Result, bail};
use hookspot::analysis::inside::{Inside, Referrer};
use hookspot::analysis::names::simple_name;
use hookspot::analysis::owners::{Amount, Answer, Owner};
use hookspot::graph::Head;

use super::text::{self, INDENT, in_one_line, title, title_in_heap};
use crate::cli::output::{self, count, size};

/// How many classes, kinds of references and owners to choose from are listed.
const MOST_LINES: usize = 20;

/// The indexes of the owners that `wanted` may mean. A number is a rank. Otherwise a whole title goes before
/// a part of one, and that before a part in another case.
pub fn candidates(owners: &[Owner], wanted: &str) -> Vec<usize> {
    if let Some(rank) = rank(wanted) {
        return Vec::from_iter((0..owners.len()).find(|at| at + 1 == rank));
    }
    let lower = wanted.to_lowercase();
    let tests: [&dyn Fn(&Owner) -> bool; 3] = [
        &|owner| title_in_heap(owner) == wanted || title(owner) == wanted,
        &|owner| title_in_heap(owner).contains(wanted),
        &|owner| title_in_heap(owner).to_lowercase().contains(&lower),
    ];
    let passing = |test: &dyn Fn(&Owner) -> bool| {
        Vec::from_iter((0..owners.len()).filter(|&at| test(&owners[at])))
    };
    tests.into_iter().map(passing).find(|found| !found.is_empty()).unwrap_or_default()
}

pub fn rank(wanted: &str) -> Option<usize> {
    wanted.strip_suffix('.').unwrap_or(wanted).parse().ok()
}

/// The only one of the `candidates`, or an error that lists what there is to choose from.
pub fn the_only(owners: &[Owner], wanted: &str, candidates: &[usize]) -> Result<usize> {
    let (problem, listed) = match candidates {
        &[only] => return Ok(only),
        [] if owners.is_empty() => bail!("there is no owner to open"),
        [] if rank(wanted).is_some() => {
            bail!("no owner has the rank {wanted}; the ranks go from 1 to {}", owners.len())
        }
        [] => (format!("no owner has \"{wanted}\" in its title"), Vec::from_iter(0..owners.len())),
        _ => (
            format!("{} owners have \"{wanted}\" in their titles", candidates.len()),
            candidates.into(),
        ),
    };
    let mut err = io::stderr().lock();
    for &at in listed.iter().take(MOST_LINES) {
        let (rank, owner) = (format!("{}.", at + 1), &owners[at]);
        // The message matters more than a failure to print the list.
        let _ = text::row(&mut err, &rank, owner.retained_bytes, 0, &title_in_heap(owner));
    }
    bail!("{problem}; give --in the rank of one of those above, or another part of its title")
}

pub fn write(
    out: &mut dyn Write,
    (head, notes): (&Head, &[String]),
    (answer, at): (&Answer, usize),
    inside: &Inside,
) -> io::Result<()> {
    let (owner, live) = (&answer.owners[at], answer.reachable_bytes);
    text::heading(out, head)?;
    let amount = Amount { objects: answer.reachable_objects, bytes: live };
    text::live_line(out, head, amount, [answer.uncertain_bytes, answer.unreached_bytes])?;
    notes.iter().try_for_each(|note| writeln!(out, "NOTE: {}", output::text(note)))?;
    writeln!(out)?;
    text::row(out, &format!("{}.", at + 1), owner.retained_bytes, live, &title(owner))?;
    text::margin(owner).iter().try_for_each(|margin| writeln!(out, "{INDENT}{margin}"))?;
    text::details(out, owner, usize::MAX, None)?;

    writeln!(out, "\nIts classes, by their own bytes:")?;
    let (shown, rest) = inside.classes.split_at(inside.classes.len().min(MOST_LINES));
    for share in shown {
        let what = format!("{} x {}", count(share.objects), share.class);
        text::row(out, "", share.bytes, owner.retained_bytes, &what)?;
    }
    if !rest.is_empty() {
        let (bytes, classes) = (rest.iter().map(|it| it.bytes).sum(), count(rest.len() as u64));
        text::row(out, "", bytes, owner.retained_bytes, &format!("{classes} more"))?;
    }
    referrers(out, inside)?;
    if owner.listed_apart_bytes > 0 {
        let apart = size(owner.listed_apart_bytes);
        writeln!(out, "\nAll this leaves out the {apart} that other rows have of it.")?;
    }
    Ok(())
}

fn referrers(out: &mut dyn Write, inside: &Inside) -> io::Result<()> {
    if inside.referrers.is_empty() {
        return writeln!(out, "\nNo object or root outside it refers to it.");
    }
    let (shown, rest) = inside.referrers.split_at(inside.referrers.len().min(MOST_LINES));
    for same in shown.chunk_by(|a, b| a.is_to_top == b.is_to_top) {
        match same[0].is_to_top {
            true => writeln!(out, "\nReferences to it:")?,
            false => writeln!(
                out,
                "\nReferences to objects within it, which do not count as owning them:"
            )?,
        }
        for Referrer { link, references, class, path, .. } in same {
            let what = format!("{link} -> {}", simple_name(class));
            writeln!(out, "{:>12}  {}", count(*references), output::text(&what))?;
            if path.len() > 1 {
                let example = if *references > 1 { "such as" } else { "by" };
                writeln!(out, "{:>12}    {example} {}", "", output::text(&in_one_line(path)))?;
            }
        }
    }
    match inside.unlisted_references + rest.iter().map(|it| it.references).sum::<u64>() {
        0 => Ok(()),
        more => writeln!(out, "{:>12}  more; --json lists more kinds", count(more)),
    }
}
