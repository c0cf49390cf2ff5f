//! The owner of whatever an error was for want of, by the graph that was taken at it.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::analysis::dominators::{Node, ROOT, Tree};
use crate::analysis::native::Native;
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::labels::{thread_pattern, without_numbers};
use crate::analysis::owners::weights::Weights;
use crate::analysis::owners::{self, Link, Owner};
use crate::graph::GraphFile;
use crate::recording::{OutOfMemory, Resource};

/// How many of the largest owners are considered.
pub(super) const CANDIDATES: usize = 10;
const MOST_NAMES: usize = 3;
/// Less than one in so many of all classes are not why metaspace is full.
const LEAST_CLASSES: u64 = 20;
/// G1 and ZGC may give an array of this size regions or a page of its own, and waste the rest of those.
const LARGE_ARRAY: u64 = 256 << 10;
/// A buffer is enlarged to at most so many times its size.
const MOST_GROWTH: u64 = 4;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cause {
    pub basis: Basis,
    /// Absent if the request alone is to blame, or classes that are never unloaded.
    pub owner: Option<Owner>,
    /// How much the owner has of what `basis` counts, and how much there is.
    pub amount: u64,
    pub total: u64,
    /// The commonest names of its threads or classes.
    pub names: Vec<Named>,
}

/// A name with `*` for what varies, and how many have it.
#[derive(Clone, Debug, Serialize)]
pub struct Named {
    pub name: String,
    pub count: u64,
}

/// Why an owner is blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// It has the most live bytes.
    Heap,
    /// It takes the most room, with the gaps after its large arrays. `amount` is still its live bytes.
    LargeArrays,
    /// It has the array that a large request was to replace. `amount` is that array's bytes.
    EnlargedArray,
    /// Nobody is: one request was for much of the heap, and more than any owner has.
    Request,
    Classes,
    /// It has the most bytes in direct buffers.
    DirectBuffers,
    Threads,
}

/// `None` if the graph has nothing of what ran out.
pub fn cause(error: &OutOfMemory, file: &GraphFile, tree: &Tree) -> Option<Cause> {
    let heap = &Heap::new(file, tree);
    match error.resource {
        Resource::Metaspace => of_classes(heap),
        Resource::Threads => {
            let threads = FxHashSet::from_iter(tree.marks.threads.iter().filter(|&&it| it != ROOT));
            let name = |node| heap.labels.thread(node).map(thread_pattern);
            by_weight(heap, Basis::Threads, threads.into_iter().map(|&it| (it, 1)).collect(), &name)
        }
        Resource::DirectMemory => {
            by_weight(heap, Basis::DirectBuffers, Native::of_buffers(file, tree).weights(), &|_| {
                None
            })
        }
        _ => of_heap(error, heap),
    }
}

fn by_weight(
    heap: &Heap,
    basis: Basis,
    weighed: Vec<(Node, u64)>,
    name: &dyn Fn(Node) -> Option<String>,
) -> Option<Cause> {
    let weights = Weights::sparse(heap.tree, weighed.clone());
    let owner = holders(heap, &weights).into_iter().next()?;
    let tops = Tops::of(heap.tree, &owner);
    let kept = Vec::from_iter(weighed.into_iter().filter(|it| tops.above(it.0).is_some()));
    let (amount, names) =
        (kept.iter().map(|it| it.1).sum(), commonest(kept.iter().filter_map(|it| name(it.0))));
    Some(Cause { basis, owner: Some(owner), amount, total: weights.total(), names })
}

fn commonest(names: impl Iterator<Item = String>) -> Vec<Named> {
    let mut counts = FxHashMap::<String, u64>::default();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut names = Vec::from_iter(counts.into_iter().map(|(name, count)| Named { name, count }));
    names.sort_by(|a, b| (b.count, &a.name).cmp(&(a.count, &b.name)));
    names.truncate(MOST_NAMES);
    let most = names.first().map_or(0, |it| it.count);
    names.retain(|it| 20 * it.count >= most);
    names
}

/// Only a class that could be unloaded has a keeper.
fn of_classes(heap: &Heap) -> Option<Cause> {
    let (file, marks) = (heap.file, &heap.tree.marks);
    let is_loaded = |&id: &usize| marks.mirrors[id] != ROOT && !file.shapes[id].is_array();
    let (permanent, others): (Vec<_>, Vec<_>) =
        (0..file.classes.len()).filter(is_loaded).partition(|&id| marks.permanent[id]);
    let total = (permanent.len() + others.len()) as u64;
    let name = |id: usize| without_numbers(&heap.classes[id].name);
    let weighed = others.iter().map(|&id| (marks.mirrors[id], 1)).collect();
    let kept =
        by_weight(heap, Basis::Classes, weighed, &|node| Some(name(heap.mirrored(node)? as usize)));
    let unkept = || {
        let mut names = commonest(permanent.iter().map(|&id| name(id)));
        names.retain(|it| LEAST_CLASSES * it.count >= total);
        Cause { basis: Basis::Classes, owner: None, amount: permanent.len() as u64, total, names }
    };
    let kept =
        kept.filter(|it| LEAST_CLASSES * it.amount >= total || others.len() > permanent.len());
    Some(kept.map_or_else(unkept, |it| Cause { total, ..it }))
}

fn of_heap(error: &OutOfMemory, heap: &Heap) -> Option<Cause> {
    let (tree, bytes) = (heap.tree, Weights::bytes(heap.tree, None));
    let (owners, total) = (holders(heap, &bytes), bytes.total());
    let blame = |basis, owner: Option<&Owner>, amount| Cause {
        basis,
        owner: owner.cloned(),
        amount,
        total,
        names: Vec::new(),
    };
    // No array may be longer than Java allows, so that request was at least a byte for each element.
    let too_long = (error.resource == Resource::ArrayLength).then_some(1 << 31);
    let requested = error.requested_bytes.or(too_long).unwrap_or(0);
    let largest = owners.first().map_or(0, |it| it.retained_bytes);
    // The request counts for whoever has made it, if that can be told.
    if let Some(array) = enlarged_array(heap, requested)
        && let Some((_, owner)) = (owners.iter())
            .filter_map(|owner| Some((Tops::of(tree, owner).above(array)?, owner)))
            .max_by_key(|it| it.0)
        && owner.retained_bytes.saturating_add(requested) >= largest
        && requested >= owner.retained_bytes / 2
    {
        return Some(blame(Basis::EnlargedArray, Some(owner), tree.bytes(array)));
    }
    if too_long.is_some() || requested > largest.max(error.heap_max / 4) {
        return Some(blame(Basis::Request, None, requested));
    }

    // In a heap that has run out, what is in use and not alive is the gaps after large arrays.
    let gaps = error.heap_used.saturating_sub(total);
    let is_large = |&node: &Node| tree.bytes(node) >= LARGE_ARRAY;
    let large = (1..tree.nodes()).filter(|_| gaps > error.heap_max / 4).filter(is_large);
    let large = Weights::sparse(tree, large.map(|node| (node, 1)).collect());
    let share = |owner: &Owner| {
        let arrays: u64 = owner.tops.iter().map(|&top| large.of(top)).sum();
        gaps / large.total().max(1) * arrays
    };
    let owner =
        owners.iter().min_by_key(|it| Reverse(it.retained_bytes.saturating_add(share(it))))?;
    let basis = if share(owner) > gaps / 2 { Basis::LargeArrays } else { Basis::Heap };
    Some(blame(basis, Some(owner), owner.retained_bytes))
}

/// The largest array that a frame has at hand, and that an array of `requested` bytes may be meant to replace.
fn enlarged_array(heap: &Heap, requested: u64) -> Option<Node> {
    let (tree, sizes) = (heap.tree, requested / MOST_GROWTH..=requested);
    let arrays = tree
        .marks
        .locals
        .iter()
        .copied()
        .filter(|&node| node != ROOT && heap.shape(node).is_array());
    arrays.filter(|&node| sizes.contains(&tree.bytes(node))).max_by_key(|&node| tree.bytes(node))
}

/// The owners of the most weight that the collector cannot free.
fn holders(heap: &Heap, weights: &Weights) -> Vec<Owner> {
    let mut owners = owners::ranked_by(heap, weights, CANDIDATES);
    owners.retain(|it| ![Link::Soft, Link::Weak, Link::Unreached].contains(&it.kind));
    owners
}

/// The objects at the top of an owner, in order.
pub(super) struct Tops<'a>(&'a Tree, Vec<Node>);

impl<'a> Tops<'a> {
    pub fn of(tree: &'a Tree, owner: &Owner) -> Self {
        let mut tops = owner.tops.clone();
        tops.sort_unstable();
        Self(tree, tops)
    }

    /// The one that retains `node`.
    pub fn above(&self, node: Node) -> Option<Node> {
        let top = *self.1[..self.1.partition_point(|&top| top <= node)].last()?;
        self.0.retained(top).contains(&node).then_some(top)
    }
}
