//! The difference of two graphs or heap dumps.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hookspot::analysis::comparison::{self, Comparison};
use hookspot::analysis::dominators::Tree;
use hookspot::graph::GraphFile;
use hookspot::recording::Recording;

use super::args::{Args, Changes};
use super::text;
use crate::cli::target::Target;
use crate::cli::why::text::title_in_heap;
use crate::cli::{graphs, headroom, output};

/// How many owners and classes the text has by default.
const TOP: usize = 10;

pub fn run(args: &Args, new: &Target) -> Result<Changes> {
    let (view, filter) = (&args.view, args.view.classes.filter());
    ensure!(args.range.is_whole(), "--from and --to choose snapshots, which only a recording has");
    ensure!(
        filter.loader.is_none() && !view.show_loaders,
        "loaders differ from one heap to another, so a class counts in all of them together; \
         leave out --loader and --show-loaders"
    );
    let paths = [path(&args.old)?, path(new)?];
    let [old, new] = [graphs::open(paths[0], args.names)?, graphs::open(paths[1], args.names)?];
    let [old_tree, new_tree] = [tree(paths[0], &old)?, tree(paths[1], &new)?];
    let mut answer =
        compare([(&old, &old_tree), (&new, &new_tree)], args.min_change, args.fail_over)?;

    let owners = answer.owners.iter().map(|it| (title_in_heap(&it.owner), it.all_bytes_change()));
    let changes =
        [("the live heap".into(), answer.bytes_change)].into_iter().chain(owners).collect();
    answer.classes.retain(|it| filter.admits_class(&it.name));
    let totals = answer.classes.iter().map(|it| [it.bytes_change, it.instances_change]);
    let totals = totals.fold([0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
    let top = view.top.unwrap_or(if view.json { usize::MAX } else { TOP });
    keep_largest(&mut answer.classes, top, |it| it.bytes_change);
    let hidden = keep_largest(&mut answer.owners, top, |it| it.all_bytes_change());
    answer.unattributed_bytes_change += hidden.iter().map(|it| it.bytes_change).sum::<i64>();
    match view.json {
        true => output::print_json(&answer)?,
        false => output::print(|out| text::write(out, paths, &answer, hidden.len(), totals))?,
    }
    Ok(changes)
}

fn path(target: &Target) -> Result<&Path> {
    match target {
        Target::Pid(pid) => {
            bail!("{pid} is a process; `hookspot dump {pid} -o FILE` writes a graph to compare")
        }
        Target::File(path) if !graphs::is_input(path) && Recording::open(path).is_ok() => {
            bail!("{target} is a recording; name two graphs or heap dumps, or one recording alone")
        }
        Target::File(path) => Ok(path),
    }
}

pub fn tree(path: &Path, file: &GraphFile) -> Result<Tree> {
    graphs::dominators(file).with_context(|| format!("cannot analyse {}", path.display()))
}

/// Stops with advice, before it allocates, if the memory cannot be spared.
pub fn compare(
    both: [(&GraphFile, &Tree); 2],
    min_change: Option<u64>,
    budget: Option<u64>,
) -> Result<Comparison> {
    let needed = both.iter().map(|it| comparison::memory_needed(it.0)).sum();
    headroom::require(needed, "the analysis", graphs::ELSEWHERE)?;
    Ok(comparison::compare(both, min_change, budget))
}

/// Keeps the largest changes in either direction, and gives the others.
pub fn keep_largest<T>(list: &mut Vec<T>, top: usize, change: impl Fn(&T) -> i64) -> Vec<T> {
    list.sort_by_key(|it| Reverse(change(it).abs()));
    let others = list.split_off(top.min(list.len()));
    list.sort_by_key(|it| Reverse(change(it)));
    others
}
