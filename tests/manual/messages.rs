//! The messages in `docs/troubleshooting.md` are those of the source.

use crate::{files, read, root};

/// A source file in which each string that is continued with a backslash is on one line.
fn joined(source: &str) -> String {
    source.split("\\\n").map(str::trim_start).collect()
}

/// Whether `line` has all parts of a quotation in their order. `…` stands for what varies.
fn has(line: &str, quotation: &str) -> bool {
    let mut parts = quotation.split('…').map(str::trim);
    parts.try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn each_message_that_troubleshooting_quotes_is_in_the_source() {
    let sources =
        Vec::from_iter(files(&root().join("src"), "rs").iter().map(|it| joined(&read(it))));
    let strings = sources.iter().flat_map(|source| source.lines()).filter(|it| it.contains('"'));
    let (strings, page) = (Vec::from_iter(strings), read("docs/troubleshooting.md"));
    let first_cells = page.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    let quoted = Vec::from_iter(first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)));
    let lost = quoted.iter().filter(|quotation| !strings.iter().any(|line| has(line, quotation)));
    let lost = Vec::from_iter(lost);
    assert!(lost.is_empty() && quoted.len() > 40, "of {}, these are gone: {lost:#?}", quoted.len());
}
