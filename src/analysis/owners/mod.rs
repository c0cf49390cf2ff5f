//! Who owns the heap: a dominator tree, cut into a few rows that a person can read.
//!
//! `groups` gathers the objects that only the GC roots dominate. `rows` opens the large ones into
//! their fields. `paths` finds the way from a root to each row, `blame` marks a
//! reference on it, and `steps` words it. `which` finds in `names` what tells rows and their members
//! apart, and `twins` deals with the rows that nothing does.

mod answer;
pub(super) mod blame;
pub(super) mod classes;
mod contents;
pub(super) mod describe;
mod doubts;
mod entries;
mod frames;
pub(super) mod groups;
pub(super) mod heap;
pub(super) mod labels;
mod names;
pub(super) mod paths;
pub(super) mod rows;
mod sites;
mod statics;
pub(super) mod steps;
mod twins;
pub(super) mod weights;
mod which;

pub use answer::*;

use self::describe::Describer;
use self::heap::Heap;
use self::weights::Weights;
use super::dominators::{ROOT, Tier, Tree};
use super::filter::Pattern;
use super::footprint::Footprint;
use super::threads::side_by_side;
use super::{native, native_sites};
use crate::graph::GraphFile;

#[derive(Clone, Debug)]
pub struct Question {
    /// The most owners to give.
    pub top: usize,
    /// How many levels to give, of which the owners are the first and their parts the others.
    pub depth: usize,
    /// If there are any, owners are ranked by the instances of these classes that they keep.
    pub classes: Vec<Pattern>,
}

impl Default for Question {
    fn default() -> Self {
        Self { top: 10, depth: 1, classes: Vec::new() }
    }
}

pub fn owners(file: &GraphFile, tree: &Tree, question: &Question) -> Answer {
    let (heap, bytes) = side_by_side(|| Heap::new(file, tree), || Weights::bytes(tree, None));
    let native = Weights::sparse(tree, heap.native().weights());
    let chosen = (!question.classes.is_empty()).then(|| {
        let matches = |name| question.classes.iter().any(|pattern| pattern.matches(name));
        let classes = file.classes.iter().map(|class| matches(&class.name));
        Weights::bytes(tree, Some(classes.collect()))
    });
    let shares = heap.doubts.shares(tree);
    let with_shares = (!shares.is_empty()).then(|| Weights::bytes(tree, None).with_more(shares));
    let find = |weights, top, depth| {
        let describer = Describer { heap: &heap, weights, bytes: &bytes, depth };
        describer.owners(rows::rows(&heap, weights), top)
    };
    let ranked = chosen.as_ref().or(with_shares.as_ref()).unwrap_or(&bytes);
    let mut owners = find(ranked, question.top, question.depth);
    entries::add_keys(&heap, &bytes, &mut owners);
    let has_native = native.total() > 0 && chosen.is_none();
    let mut native_owners = if has_native { find(&native, question.top, 1) } else { Vec::new() };
    statics::split(&heap, &mut native_owners);
    sites::add(&heap, &mut native_owners);
    native_owners.truncate(question.top);
    let unplaced = heap.native().samples.iter().filter(|it| it.block.is_none());
    let mut native_sites = native_sites::of(file, unplaced.map(|it| it.sample));
    native_sites.truncate(question.top);
    let sampled_ms =
        file.end.native_sampling.map(|it| file.head.time_ms.saturating_sub(it.since_ms));
    let of_tier = |tier| bytes.of_range(tree.tier_nodes(tier));
    let attributed: u64 = owners.iter().map(|owner| owner.retained_bytes).sum();
    let reachable_bytes = bytes.total() - of_tier(Tier::Unreached);
    Answer {
        process: file.process.as_ref().map(|process| Footprint::new(process, reachable_bytes)),
        live_bytes: bytes.total(),
        live_objects: tree.balance.objects,
        reachable_bytes,
        reachable_objects: tree.reachable_objects(),
        uncertain_bytes: heap.doubts.total(),
        unattributed_bytes: bytes.total() - attributed,
        soft_bytes: of_tier(Tier::Soft),
        weak_bytes: of_tier(Tier::Weak),
        finalizer_bytes: of_tier(Tier::Final),
        unreached_bytes: of_tier(Tier::Unreached),
        native_bytes: native.total(),
        dangling_references: tree.dangling,
        matched: chosen.as_ref().map(|chosen| Amount {
            objects: tree.retained(ROOT).filter(|&node| chosen.own(node) > 0).count() as u64,
            bytes: chosen.total(),
        }),
        owners,
        native_owners,
        native_unowned: heap.native().unowned.clone(),
        native_freed: native::freed(file, tree),
        native_sampled_seconds: sampled_ms.map(|ms| ms as f64 / 1000.0),
        native_sites,
        native_note: heap.native().note.clone(),
    }
}

/// The owners of the most `weights`.
pub(super) fn ranked_by(heap: &Heap, weights: &Weights, top: usize) -> Vec<Owner> {
    let bytes = (!weights.is_by_bytes()).then(|| Weights::bytes(heap.tree, None));
    let bytes = bytes.as_ref().unwrap_or(weights);
    Describer { heap, weights, bytes, depth: 1 }.owners(rows::rows(heap, weights), top)
}
