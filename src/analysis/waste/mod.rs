//! What a heap could do without, by the field to change.
//!
//! `holders` gives each object its field. `sweep` then passes every reachable object once, and what one
//! rule has counted no other sees. `collections` has the rules for those, `equals` knows which arrays
//! have the same contents, and `flags` works out the heap under other options of the JVM.

mod answer;
mod collections;
mod equals;
mod flags;
mod holders;
mod layout;
mod ledger;
mod survey;
mod sweep;
mod unit;

pub use answer::*;
use std::cmp::Reverse;

use self::equals::Equals;
use self::holders::Holders;
use self::survey::Survey;
use self::sweep::Sweep;
use super::dominators::{self, Details, Tree};
use super::owners::heap::Heap;
use crate::analysis::threads::side_by_side;
use crate::graph::{Error, GraphFile};

/// About the most memory that [`waste`] adds to that of the tree.
pub fn memory_needed(file: &GraphFile) -> u64 {
    let (nodes, digests) = (file.end.objects + file.end.bridges, file.most_digests() as u64);
    dominators::memory_to_load(file) + 12 * nodes + 12 * digests + 600 * file.classes.len() as u64
}

/// Gives the `top` largest findings. The tree must be from [`Tree::build_numbered`].
pub fn waste(file: &GraphFile, tree: &Tree, top: usize) -> Result<Answer, Error> {
    let (details, heap) = (Details::load(file, tree)?, Heap::new(file, tree));
    let survey = Survey::new(&heap, &details);
    let (equals, holders) = side_by_side(|| Equals::new(&survey), || Holders::new(&survey));
    let (equals, live_bytes) = (equals?, survey.weights.of_range(survey.reachable()));
    let (Sweep { ledger, string_arrays, .. }, mut flags) = side_by_side(
        || Sweep::run(&survey, &equals, &holders),
        || flags::of_layouts(&survey, live_bytes),
    );
    flags.extend(flags::deduplication(&file.head, string_arrays));
    flags.retain(|flag| flag.saved_bytes > 0);
    flags.sort_by_key(|flag| Reverse(flag.saved_bytes));
    let (kinds, findings) = (ledger.totals(), ledger.largest(&heap, top));
    let wasted_bytes: u64 = kinds.iter().map(|it| it.wasted_bytes).sum();
    Ok(Answer {
        live_bytes,
        live_objects: tree.reachable_objects(),
        unreached_bytes: survey.weights.total() - live_bytes,
        uncertain_bytes: heap.doubts.total(),
        wasted_bytes,
        wasted_share: wasted_bytes as f64 / live_bytes.max(1) as f64,
        unlisted_bytes: wasted_bytes - findings.iter().map(|it| it.wasted_bytes).sum::<u64>(),
        has_hashes: file.head.hashes,
        uncompared: equals.uncompared,
        findings,
        kinds,
        flags,
    })
}
