//! The stacks of allocations and of threads, for a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use hookspot::analysis::allocation::Allocation;
use hookspot::analysis::calls;
use hookspot::analysis::names::is_plumbing;
use hookspot::graph::{Location, NativeKind};

use super::output::{count, size, text};

/// How many lines that allocate are shown for one owner.
const SITES: usize = 3;
/// How many frames are shown before the line that names a stack, and from that line on.
const INNER_FRAMES: usize = 2;
const OUTER_FRAMES: usize = 4;
/// How many are shown of the innermost native frames, and of those that have called the line's library.
const NATIVE_FRAMES: usize = 3;
const CALLER_FRAMES: usize = 3;
/// Of so many of the program's classes, from that line on, the first frame is shown.
const CLASSES: usize = 5;
/// So many frames from that line on are all shown, if there are no more.
const SHORT_STACK: usize = 8;

/// The lines that have allocated the most, with the stack of the first.
pub fn write<'a>(
    out: &mut dyn Write,
    indent: &str,
    allocations: impl Iterator<Item = &'a Allocation> + Clone,
) -> io::Result<()> {
    let sum = allocations.clone().fold(0u64, |sum, it| sum.saturating_add(it.estimated_bytes));
    let large = allocations.take(SITES).filter(|it| it.estimated_bytes >= sum / 10);
    let large = Vec::from_iter(large);
    for (at, allocation) in large.iter().enumerate() {
        let has_twin =
            |it: &&&Allocation| (&it.site, it.native) == (&allocation.site, allocation.native);
        let line = line(allocation, large.iter().filter(has_twin).count() > 1);
        let (bytes, samples) = (size(allocation.estimated_bytes), samples(allocation));
        let side = if allocation.native.is_some() { " outside the heap" } else { "" };
        writeln!(out, "{indent}{}: about {bytes}{side}, by {samples}", text(&line))?;
        if at == 0 {
            frames(out, indent, &allocation.stack)?;
        }
    }
    Ok(())
}

/// `allocated in Shop.add(Shop.java:12)`.
pub fn line(Allocation { native, site, caller, .. }: &Allocation, with_caller: bool) -> String {
    let verb = if *native == Some(NativeKind::Mapping) { "mapped" } else { "allocated" };
    let caller = caller.as_ref().filter(|_| with_caller).map(|it| format!(", for {it}"));
    format!("{verb} in {site}{}", caller.unwrap_or_default())
}

pub fn samples(Allocation { samples, .. }: &Allocation) -> String {
    format!("{} sample{}", count(*samples), if *samples == 1 { "" } else { "s" })
}

/// Goes on until the stack has left the library that allocates, and skips most of that library.
pub fn frames(out: &mut dyn Write, indent: &str, stack: &[Location]) -> io::Result<()> {
    lines(out, indent, stack, shown(stack))
}

/// A thread's stack: what it does now, and the calls around the method that has the owner.
pub fn methods(
    out: &mut dyn Write,
    indent: &str,
    stack: &[String],
    holder: Option<&str>,
    is_whole: bool,
) -> io::Result<()> {
    let holder = stack.iter().position(|it| Some(&**it) == holder).unwrap_or(0);
    let class = |method| str::rsplit_once(method, '.').map_or("", |it| it.0);
    let callers = callers(stack.iter().map(|it| class(it)), holder);
    let is_shown = |at: &usize| is_whole || *at < INNER_FRAMES || callers.contains(at);
    lines(out, indent, stack, (0..stack.len()).filter(is_shown))
}

fn lines(
    out: &mut dyn Write,
    indent: &str,
    stack: &[impl Display],
    shown: impl Iterator<Item = usize>,
) -> io::Result<()> {
    let mut next = None;
    for at in shown {
        match next.map_or(0, |next| at - next) {
            0 => {}
            1 => writeln!(out, "{indent}    at {}", text(&stack[at - 1].to_string()))?,
            skipped => writeln!(out, "{indent}    ... {skipped} more")?,
        }
        writeln!(out, "{indent}    at {}", text(&stack[at].to_string()))?;
        next = Some(at + 1);
    }
    Ok(())
}

/// The frames to show from `site` on, by their classes. Helpers call helpers, so the caller that
/// matters is where the stack enters another class, or at the latest another package.
fn callers<'a>(classes: impl ExactSizeIterator<Item = &'a str>, site: usize) -> Vec<usize> {
    let near = if classes.len() <= site + SHORT_STACK { SHORT_STACK } else { OUTER_FRAMES };
    let package = |class| str::rsplit_once(class, '.').map_or("", |it| it.0);
    let (mut shown, mut seen) = (Vec::from_iter(site..site + near), Vec::<&str>::new());
    for (at, class) in classes.enumerate().skip(site) {
        let is_first_outside = seen.iter().all(|&it| package(it) == package(seen[0]))
            && seen.first().is_some_and(|&it| package(it) != package(class));
        let is_new = !class.is_empty() && !is_plumbing(class) && !seen.contains(&class);
        if is_new && (seen.len() < CLASSES || is_first_outside) {
            seen.push(class);
            shown.extend((at >= site + near).then_some(at));
        }
    }
    shown
}

fn shown(stack: &[Location]) -> impl Iterator<Item = usize> {
    let site = calls::site(stack).unwrap_or(0);
    let java = stack.iter().take_while(|frame| frame.is_native()).count();
    let native = if java == stack.len() { 3 * NATIVE_FRAMES } else { NATIVE_FRAMES };
    let near = site.saturating_sub(INNER_FRAMES).max(java)..site + OUTER_FRAMES;
    let beyond = calls::caller(stack, site).filter(|caller| !near.contains(caller));
    let beyond = beyond.map_or(0..0, |caller| caller - 1..caller + CALLER_FRAMES);
    let ranges = [0..native.min(java), near, beyond];
    let callers = callers(stack.iter().map(|frame| &*frame.class), site);
    let is_caller = move |at: &usize| java < stack.len() && callers.contains(at);
    (0..stack.len()).filter(move |at| is_caller(at) || ranges.iter().any(|it| it.contains(at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_shown_until_it_has_left_the_library() {
        let frame = |class: &str| Location { class: class.into(), line: 1, ..Location::default() };
        let runs = [("", 5), ("java.nio.Bits", 3), ("io.netty.Pool", 20), ("Shop", 5)];
        let stack = runs.iter().flat_map(|&(class, count)| vec![frame(class); count]);
        let stack = Vec::from_iter(stack);
        assert_eq!(Vec::from_iter(shown(&stack)), [0, 1, 2, 6, 7, 8, 9, 10, 11, 27, 28, 29, 30]);
        assert_eq!(Vec::from_iter(shown(&stack[5..28])), [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn within_one_library_a_stack_reaches_the_callers_of_its_helpers() {
        let runs = [("a.b.util.Arrays", 5), ("a.b.util.Hash", 3), ("a.b.query.Grouper", 9)];
        let classes = Vec::from_iter(runs.iter().flat_map(|&(class, count)| vec![class; count]));
        assert_eq!(callers(classes.into_iter(), 0), [0, 1, 2, 3, 5, 8]);
        let helpers =
            ["a.A", "a.B", "a.C", "a.D", "a.E", "a.F", "a.G", "a.H", "b.Caller", "c.Main"];
        assert_eq!(callers(helpers.into_iter(), 0).last(), Some(&8));
    }
}
