//! Paths from a root, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::names::{is_plumbing, simple_name};
use hookspot::analysis::owners::{Owner, Step};

use crate::cli::output::{count, text};

/// A short path has its first step, so many before the one to blame, and so many at its end.
const BEFORE_BLAMED: usize = 2;
const LAST: usize = 2;
/// A path of no more steps than this is short already.
const SHORT: usize = 7;

/// The owner's path, a step a line, and its other paths.
pub fn whole(out: &mut dyn Write, indent: &str, owner: &Owner) -> io::Result<()> {
    owner.path.iter().try_for_each(|it| step(out, indent, it))?;
    others(out, indent, owner)
}

/// Writes the paths of one answer, each without its middle and without the start of an earlier one.
#[derive(Default)]
pub struct Shortener<'a> {
    /// With their ranks.
    written: Vec<(usize, &'a [Step])>,
    pub has_shortened: bool,
}

impl<'a> Shortener<'a> {
    pub fn write(
        &mut self,
        out: &mut dyn Write,
        indent: &str,
        rank: usize,
        owner: &'a Owner,
    ) -> io::Result<()> {
        let path = &owner.path[..];
        let blamed = path.iter().position(|step| step.blamed).unwrap_or(0);
        let is_same =
            |(a, b): &(&Step, &Step)| (&a.link, &a.class, &a.name) == (&b.link, &b.class, &b.name);
        let shared = self.written.iter().rev().map(|&(rank, earlier)| {
            let same = path[..blamed].iter().zip(earlier).take_while(is_same).count();
            // A class of the JDK's would not say where the paths part.
            (
                path[..same].iter().rposition(|it| !is_plumbing(&it.class)).map_or(0, |at| at + 1),
                rank,
            )
        });
        let (start, earlier) = shared.max_by_key(|it| it.0).filter(|it| it.0 > 1).unwrap_or((0, 0));
        if start > 0 {
            let line = format!("as in {earlier}. -> {}", target(&path[start - 1]));
            writeln!(out, "{indent}  {}", text(&line))?;
        }
        let is_kept = |&at: &usize| {
            let is_near = (blamed.saturating_sub(BEFORE_BLAMED)..=blamed + 1).contains(&at);
            let is_named = path[at].name.is_some() && path[at].name == owner.name;
            at == 0 || is_near || is_named || at + LAST >= path.len() || path.len() - start <= SHORT
        };
        let mut next = start;
        for at in (start..path.len()).filter(is_kept) {
            match at - next {
                0 => {}
                1 => step(out, indent, &path[next])?,
                skipped => writeln!(out, "{indent}  ({skipped} more steps)")?,
            }
            self.has_shortened |= start > 0 || at - next > 1;
            step(out, indent, &path[at])?;
            next = at + 1;
        }
        self.written.push((rank, path));
        others(out, indent, owner)
    }
}

fn step(out: &mut dyn Write, indent: &str, step: &Step) -> io::Result<()> {
    let mark = if step.blamed { '*' } else { ' ' };
    writeln!(out, "{indent}{mark} {}", text(&format!("{} -> {}", link(step), target(step))))
}

fn others(out: &mut dyn Write, indent: &str, owner: &Owner) -> io::Result<()> {
    let mut paths = owner.other_paths.iter();
    paths.try_for_each(|path| writeln!(out, "{indent}also held by {}", text(&in_one_line(path))))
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

pub fn times(instances: u64) -> String {
    if instances > 1 { format!("{} x ", count(instances)) } else { String::new() }
}
