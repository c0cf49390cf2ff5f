//! Allocation stacks, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::allocation::Allocation;
use hookspot::analysis::calls;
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
    let mut next = None;
    for at in shown(stack) {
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

fn shown(stack: &[Location]) -> impl Iterator<Item = usize> {
    let site = calls::site(stack).unwrap_or(0);
    let java = stack.iter().take_while(|frame| frame.is_native()).count();
    let native = if java == stack.len() { 3 * NATIVE_FRAMES } else { NATIVE_FRAMES };
    let near = site.saturating_sub(INNER_FRAMES).max(java)..site + OUTER_FRAMES;
    let beyond = calls::caller(stack, site).filter(|caller| !near.contains(caller));
    let beyond = beyond.map_or(0..0, |caller| caller - 1..caller + CALLER_FRAMES);
    let ranges = [0..native.min(java), near, beyond];
    (0..stack.len()).filter(move |at| ranges.iter().any(|range| range.contains(at)))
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
}
