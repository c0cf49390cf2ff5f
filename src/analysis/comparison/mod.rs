//! What differs between two graphs, which may be of different runs and builds.
//!
//! `merged` lays the branches of both over each other, matched as `growth` matches them. `rows` cuts that
//! tree where it has changed, and has each cut described as a suspect is. `named` says which member it was,
//! and `classes` compares the histograms.

mod answer;
mod classes;
mod merged;
mod named;
mod rows;

pub use answer::*;

use self::classes::Names;
use self::merged::{Merged, Side};
use super::dominators::Tree;
use super::trend::least_growth;
use crate::graph::GraphFile;

/// About the most memory that [`compare`] takes for each graph, besides its tree.
pub fn memory_needed(file: &GraphFile) -> u64 {
    5 * (file.end.objects + file.end.bridges) + (48 << 20)
}

/// Compares the old graph with the new. An owner must change by `min_change` bytes to be listed, which by
/// default suits the heap, or else by more than a `budget`.
pub fn compare(
    graphs: [(&GraphFile, &Tree); 2],
    min_change: Option<u64>,
    budget: Option<u64>,
) -> Comparison {
    let sides = graphs.map(|(file, tree)| Side::new(file, tree));
    let names = Names::new(graphs.map(|it| it.0));
    let [from, to] = sides.each_ref().map(Side::total);
    let least = least_growth(min_change, from.reachable_bytes.max(to.reachable_bytes));
    let least = least.min(budget.unwrap_or(u64::MAX).saturating_add(1));
    let mut owners = rows::changes(&Merged::new(&sides), &names, least);
    named::add(&sides, &mut owners);
    let bytes_change = to.reachable_bytes as i64 - from.reachable_bytes as i64;
    Comparison {
        bytes_change,
        instances_change: to.reachable_objects as i64 - from.reachable_objects as i64,
        min_change_bytes: least,
        unattributed_bytes_change: bytes_change
            - owners.iter().map(|it| it.bytes_change).sum::<i64>(),
        classes: classes::changes(graphs, &names),
        from,
        to,
        owners,
    }
}
