//! The dominator tree of a heap: for each object, the one without which it would be garbage.
//!
//! The work goes in steps, and each frees what the next does not need. `load` decodes the file into `records`
//! on all cores. `search` numbers the objects depth first in `rows`, and keeps each reference that is not in
//! its spanning tree. `moment` then takes the bytes from what was dead. `pieces` folds what has one referrer,
//! and `semi_nca` finds the dominators of the rest. `order` numbers the objects once more, so that what an
//! object retains is a range of numbers. Nothing recurses, and all but one of the tables with an entry for
//! each object are `packed`.

mod arrays;
mod details;
mod index;
mod kinds;
mod load;
mod marks;
mod moment;
mod node;
mod order;
mod outgoing;
mod packed;
mod pieces;
mod records;
mod reference;
mod replaced;
mod revised;
mod rows;
mod search;
mod semi_nca;
mod sets;
mod tree;

pub use details::Details;
pub use marks::Marks;
pub use moment::Balance;
pub use node::{Node, ROOT};
pub use outgoing::Outgoing;
pub use reference::{Reference, Slot, Tier};
pub use tree::Tree;

use crate::graph::{End, GraphFile, Revisions};

/// What an analysis needs, however small the graph is.
const LEAST_MEMORY: u64 = 32 << 20;

/// About the most memory that [`Tree::build`], and then finding the owners, will add. That is for a heap in which
/// little repeats and much is shared, which the totals do not rule out.
pub fn memory_needed(file: &GraphFile) -> u64 {
    let end = &file.end;
    let (objects, references) =
        (end.objects + end.bridges, end.references + end.links + end.values);
    let (roots, classes) = (file.roots.len() as u64, file.classes.len() as u64);
    let outside_tree = (references + roots).saturating_sub(objects) + objects / 16;
    let searching = 18 * objects + 6 * references + 10 * outside_tree;
    let entries =
        if file.keys.is_empty() { 0 } else { 12 * objects + 200 * file.keys.len() as u64 };
    let grouping = 26 * objects + 10 * outside_tree + entries;
    let tables = 40 * (roots + file.labels.len() as u64) + 400 * classes;
    let naming = if file.head.names { 5 * objects + 150 * file.labels.len() as u64 } else { 0 };
    let native = file.blocks_found();
    let joining = native.map_or(0, |it| 100 * it.blocks + 36 * it.pointers + 100 * it.addresses);
    memory_to_load(file).max(searching).max(grouping + joining + naming) + tables + LEAST_MEMORY
}

/// About the most memory that decoding the file takes, for a [`Tree`] or for [`Outgoing`].
pub fn memory_to_load(file: &GraphFile) -> u64 {
    let End { objects, bridges, references, links, parts, values, .. } = file.end;
    let revisions = 2 * (Revisions::BYTES[0] * parts + Revisions::BYTES[1] * values);
    10 * (objects + bridges) + 12 * (references + links + values) + 12 * links + revisions
}
