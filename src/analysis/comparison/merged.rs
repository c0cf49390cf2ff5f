//! The branches of two graphs as one tree, in which each byte of either stands once.

use super::answer::Total;
use crate::analysis::dominators::{Node, ROOT, Reference, Tree};
use crate::analysis::growth::fold::{Branch, BranchId, Folded, Kind, Measure};
use crate::analysis::growth::size::Size;
use crate::analysis::growth::summary::Summary;
use crate::analysis::owners::heap::Heap;
use crate::graph::GraphFile;

/// The indexes of all that comes in twos.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

pub struct Side<'a> {
    pub heap: Heap<'a>,
    pub folded: Folded,
}

impl<'a> Side<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let heap = Heap::new(file, tree);
        Self { folded: Folded::new(&heap), heap }
    }

    pub fn total(&self) -> Total {
        let Heap { file, tree, doubts, .. } = &self.heap;
        let all: i64 = self.folded.branches.iter().map(|it| it.measure.own.bytes).sum();
        Total {
            graph: file.head.clone(),
            notes: file.end.notes.clone(),
            reachable_bytes: all as u64 - tree.unreached_bytes(),
            reachable_objects: tree.reachable_objects(),
            uncertain_bytes: doubts.total(),
        }
    }
}

/// A branch, by its id in each graph that has it.
pub struct Pair {
    pub parent: Option<usize>,
    pub ids: [Option<BranchId>; 2],
}

pub struct Merged<'a> {
    pub sides: &'a [Side<'a>; 2],
    /// Those of the new graph, at their ids, and then those that are gone. A parent comes before its children.
    pub pairs: Vec<Pair>,
    /// Native blocks count only if both graphs have them.
    has_blocks: bool,
}

impl<'a> Merged<'a> {
    pub fn new(sides: &'a [Side<'a>; 2]) -> Self {
        let [old, new] = sides.each_ref().map(|it| &it.folded);
        let mut matches = Summary::new(&sides[OLD].heap, old).pair(old, new);
        let mut places = vec![None; old.branches.len()];
        for (at, id) in matches.iter().enumerate() {
            id.iter().for_each(|&id| places[id as usize] = Some(at));
        }
        // Objects that are matched by their class take their collection along, as when its field is renamed.
        for at in (0..matches.len()).rev() {
            let parents =
                new.branches[at].parent.zip(matches[at].and_then(|it| old.branch(it).parent));
            if let Some((parent, was)) = parents
                && [new.branch(parent).kind, old.branch(was).kind] == [Kind::Collection; 2]
                && matches[parent as usize].is_none()
                && places[was as usize].is_none()
            {
                (matches[parent as usize], places[was as usize]) =
                    (Some(was), Some(parent as usize));
            }
        }
        let mut pairs = Vec::from_iter((0..).zip(matches).map(|(id, was)| Pair {
            parent: new.branch(id).parent.map(|it| it as usize),
            ids: [was, Some(id)],
        }));
        for (id, branch) in (0..).zip(&old.branches) {
            if places[id as usize].is_none() {
                places[id as usize] = Some(pairs.len());
                let parent = branch.parent.and_then(|it| places[it as usize]);
                pairs.push(Pair { parent, ids: [Some(id), None] });
            }
        }
        Self { sides, pairs, has_blocks: sides.iter().all(|it| it.heap.native().has_blocks()) }
    }

    /// In the new graph, unless it is gone, with the index of that graph.
    pub fn latest(&self, at: usize) -> (usize, &'a Branch) {
        let side = if self.pairs[at].ids[NEW].is_some() { NEW } else { OLD };
        (side, self.branch(at, side).expect("one graph has it"))
    }

    pub fn branch(&self, at: usize, side: usize) -> Option<&'a Branch> {
        self.pairs[at].ids[side].map(|id| self.sides[side].folded.branch(id))
    }

    pub fn measures(&self, at: usize) -> [Measure; 2] {
        [OLD, NEW].map(|side| self.branch(at, side).map(|it| it.measure).unwrap_or_default())
    }

    /// Without the branches below.
    pub fn own(&self, at: usize) -> [Size; 2] {
        self.measures(at).map(|Measure { own, .. }| match self.has_blocks {
            true => own,
            false => Size { native_bytes: own.buffer_bytes, ..own },
        })
    }

    /// The reference by which its parent holds it, unless it is held in several ways or by a root.
    pub fn link(&self, at: usize) -> Option<(&'a Heap<'a>, Reference)> {
        let (side, branch) = self.latest(at);
        let (heap, node): (_, Node) = (&self.sides[side].heap, branch.example);
        let first = heap.tree.first_incoming(node);
        let is_direct =
            node != ROOT && first.from != ROOT && first.from == heap.tree.dominator(node);
        is_direct.then_some((heap, first))
    }
}
