//! Finds the most telling path from a root to an object, by searching backward from the object.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::heap::{Heap, Origin, ReferenceKind};
use crate::analysis::dominators::{Node, ROOT, Reference, Slot};
use crate::graph::RootKind;

/// How many objects one search looks at, before it settles for any path.
const MOST_VISITS: usize = 30_000;
/// How many holders of one object it looks at.
const MOST_HOLDERS: usize = 1000;

/// References in order. The first is from [`ROOT`].
pub type Path = Vec<Reference>;

/// What a path costs, and its [`lot`].
type Cost = (u32, u64);

/// The best path to `target`. It keeps clear of `avoided` if it can.
pub fn path(heap: &Heap, target: Node, avoided: Option<Node>) -> Path {
    // Every path leads through the dominators, so each stretch between two is a search of its own.
    let mut backward = Vec::new();
    let mut node = target;
    while node != ROOT {
        let dominator = heap.tree.dominator(node);
        let is_plain = dominator != ROOT && heap.tree.incoming(node).nth(1).is_none();
        if let Some(stretch) = (!is_plain).then(|| search(heap, node, avoided)).flatten() {
            backward.extend(stretch.into_iter().rev());
        } else {
            while node != dominator && node != ROOT {
                backward.push(heap.tree.first_incoming(node));
                node = heap.tree.first_incoming(node).from;
            }
            continue;
        }
        node = dominator;
    }
    backward.reverse();
    backward
}

fn from_root(to: Node) -> Reference {
    Reference { from: ROOT, to, slot: Slot::UNNAMED }
}

/// The cheapest path from the dominator of `target` to it, by Dijkstra's algorithm.
fn search(heap: &Heap, target: Node, avoided: Option<Node>) -> Option<Path> {
    let goal = heap.tree.dominator(target);
    // For each node, its cost and the reference that leads on toward the target.
    let mut onward = FxHashMap::<Node, (Cost, Reference)>::default();
    let mut queue = BinaryHeap::from([Reverse(((0, 0), target))]);
    while let Some(Reverse((cost, node))) = queue.pop().filter(|_| onward.len() < MOST_VISITS) {
        if node == goal {
            break;
        }
        if onward.get(&node).is_some_and(|best| best.0 < cost) {
            continue;
        }
        let origin = heap.origin(node);
        let root = origin.map(|origin| (from_root(node), root_cost(heap, origin)));
        // A class or a thread is alive for its own sake, whatever else refers to it.
        let is_start = origin.is_some_and(|origin| match origin {
            Origin::Root(root) => root.kind == RootKind::Thread,
            _ => true,
        });
        let holders = heap.tree.incoming(node).take(if is_start { 0 } else { MOST_HOLDERS });
        for (reference, more) in root.into_iter().chain(holders.map(|it| (it, link_cost(heap, it))))
        {
            let (from, cost) = (reference.from, (cost.0 + more, lot(heap, cost.1, reference)));
            let is_better = onward.get(&from).is_none_or(|best| cost < best.0);
            if is_better && from != target && Some(from) != avoided {
                onward.insert(from, (cost, reference));
                queue.push(Reverse((cost, from)));
            }
        }
    }
    let first = onward.get(&goal)?.1;
    let next = |last: &Reference| onward.get(&{ last.to }).map(|&(_, reference)| reference);
    Some(std::iter::successors(Some(first), next).collect())
}

/// Decides between paths of one cost by their fields' names, which unlike addresses are the same in every
/// graph and dump. `below` is that of the rest of the path. The field nearest to the target weighs most.
fn lot(heap: &Heap, below: u64, reference: Reference) -> u64 {
    let name = match heap.place(reference) {
        _ if reference.from == ROOT || heap.traits(reference.from).is_collection => return below,
        ReferenceKind::Field { declarer: class, name } | ReferenceKind::Static { class, name } => {
            (&heap.classes[class as usize].name, name)
        }
        _ => return below,
    };
    // Each field takes the highest 16 bits that are free.
    let free = below.trailing_zeros() / 16;
    let mark = (FxBuildHasher.hash_one(name) >> 48) | 1;
    free.checked_sub(1).map_or(below, |place| below | mark << (16 * place))
}

/// A path had best start at a static field of the program's, which can be found in its source.
fn root_cost(heap: &Heap, origin: Origin) -> u32 {
    match origin {
        Origin::Class(class) if !heap.classes[class as usize].is_plumbing => 0,
        Origin::Class(_) => 24,
        Origin::Root(root) if root.method.is_some() => 12,
        Origin::Root(root) if root.kind == RootKind::Thread => 20,
        Origin::Loader | Origin::Root(_) => 32,
    }
}

fn link_cost(heap: &Heap, reference: Reference) -> u32 {
    let is_reference =
        heap.file.classes[heap.tree.class(reference.from) as usize].referent.is_some();
    match heap.place(reference) {
        _ if reference.slot.is_deferred() => 8,
        ReferenceKind::Static { .. } => 2,
        // Cleaners and finalizers are chained to others that have nothing to do with them.
        ReferenceKind::Field { name: "next" | "prev", .. } if is_reference => 12,
        _ if heap.traits(reference.from).is_collection => 1,
        // These lead from an inner object back out to its owner.
        ReferenceKind::Field { name, .. }
            if name.starts_with("this$") || name.starts_with("arg$") =>
        {
            5
        }
        ReferenceKind::Field { .. } if heap.mirrored(reference.from).is_some() => 24,
        ReferenceKind::Field { declarer, .. } if heap.classes[declarer as usize].is_plumbing => 3,
        ReferenceKind::Field { .. } => 2,
        ReferenceKind::Constant(_) | ReferenceKind::Other(_) => 8,
    }
}
