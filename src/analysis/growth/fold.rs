//! Folds a dominator tree as a flame graph folds stacks: the objects of one class that one branch
//! holds in one way are one branch. No size decides what a branch is, so it is the same in every
//! graph of a program.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::size::Size;
use crate::analysis::dominators::{Node, ROOT, Reference, Tier};
use crate::analysis::native::Native;
use crate::analysis::owners::heap::{Heap, Origin, ReferenceKind};
use crate::analysis::owners::labels::{thread_pattern, without_numbers};
use crate::analysis::trend::Ages;
use crate::graph::RootKind;

/// Beyond so many branches, only an object with a ten-thousandth of all nodes starts another.
const MOST_BRANCHES: usize = 200_000;
const MOST_DEPTH: usize = 64;
/// How many references to a shared object are looked at, and how far up from how many of them.
const MOST_HOLDERS: usize = 256;
const MOST_CLIMBED: usize = 4;
const MOST_CLIMB: usize = 16;

/// A branch, by its place in [`Folded::branches`]. A parent comes before its children.
pub type BranchId = u32;

/// All that strong references reach. The tiers follow it, and like it have no parent.
pub const STRONG: BranchId = 0;
pub const TIERS: [Tier; 4] = [Tier::Soft, Tier::Final, Tier::Weak, Tier::Unreached];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It has no objects of its own: [`STRONG`] or a tier.
    Top,
    Collection,
    /// The nodes or arrays of one class in a collection. The elements hang from the collection.
    Inside,
    Other,
}

pub struct Branch {
    pub parent: Option<BranchId>,
    /// Tells it from the other children of its parent.
    pub label: u64,
    pub kind: Kind,
    /// Stands for its class, if that is one of the program's own.
    pub own_class: Option<u64>,
    pub example: Node,
    pub measure: Measure,
}

#[derive(Clone, Copy, Default)]
pub struct Measure {
    /// Its own objects.
    pub own: Size,
    /// With those of all branches below.
    pub all: Size,
    /// The most objects that one of its own retains.
    pub largest: u32,
}

impl Measure {
    /// Leaves only the capacities of direct buffers of what it has outside the heap.
    pub fn forget_blocks(&mut self) {
        (self.own.native_bytes, self.all.native_bytes) =
            (self.own.buffer_bytes, self.all.buffer_bytes);
    }
}

pub struct Folded {
    pub branches: Vec<Branch>,
    pub of_node: Vec<BranchId>,
}

pub fn hash(value: impl Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    hash ^ (hash >> 29)
}

pub fn tier_of(branch: BranchId) -> Option<Tier> {
    TIERS.get(branch.checked_sub(1)? as usize).copied()
}

impl Folded {
    pub fn new(heap: &Heap) -> Self {
        let (tree, labeller) = (heap.tree, Labeller::new(heap));
        let top = |label| Branch {
            parent: None,
            label,
            kind: Kind::Top,
            own_class: None,
            example: ROOT,
            measure: Measure::default(),
        };
        let branches = (0..=TIERS.len()).map(|it| top(hash(("top", it)))).collect();
        let mut folded = Self { branches, of_node: vec![STRONG; tree.nodes() as usize] };
        let mut known = FxHashMap::<(BranchId, u64), BranchId>::default();
        for node in 1..tree.nodes() {
            let parent = folded.above(heap, node);
            let is_element = folded.branch(parent).kind == Kind::Collection;
            let label = labeller.label(node, is_element);
            let retained = tree.retained(node).len() as u32;
            let id = match known.get(&(parent, label)) {
                Some(&id) => id,
                None if known.len() >= MOST_BRANCHES && retained <= tree.nodes() / 10_000 => parent,
                None => {
                    let id = folded.open(&labeller, parent, label, node);
                    *known.entry((parent, label)).or_insert(id)
                }
            };
            folded.of_node[node as usize] = id;
            let Measure { own, largest, .. } = &mut folded.branches[id as usize].measure;
            let bytes = tree.bytes(node) as i64;
            own.bytes += bytes;
            own.objects += i64::from(bytes > 0);
            own.classes += i64::from(bytes > 0 && heap.mirrored(node).is_some());
            own.threads += i64::from(bytes > 0 && is_live_thread(heap, node));
            *largest = retained.max(*largest);
        }
        for (node, bytes) in heap.native().weights() {
            let id = folded.of_node[node as usize];
            folded.branches[id as usize].measure.own.native_bytes += bytes as i64;
        }
        for (node, bytes) in Native::of_buffers(heap.file, tree).weights() {
            let id = folded.of_node[node as usize];
            folded.branches[id as usize].measure.own.buffer_bytes += bytes as i64;
        }
        let since_ms = heap.file.end.sampling.map_or(0, |it| it.since_ms);
        let sampled_ms = heap.file.head.time_ms.saturating_sub(since_ms).max(1) as f64;
        for (sample, &node) in heap.file.samples.iter().zip(&tree.marks.samples) {
            if node != ROOT {
                let share = sample.time_ms.saturating_sub(since_ms) as f64 / sampled_ms;
                let own = &mut folded.branches[folded.of_node[node as usize] as usize].measure.own;
                own.ages = own.ages + Ages::of(sample.bytes as f64, share);
            }
        }
        for id in (0..folded.branches.len()).rev() {
            let Branch { parent, measure, .. } = &mut folded.branches[id];
            measure.all = measure.all + measure.own;
            if let (Some(parent), all) = (*parent, measure.all) {
                let above = &mut folded.branches[parent as usize].measure.all;
                *above = *above + all;
            }
        }
        folded
    }

    #[inline]
    pub fn branch(&self, id: BranchId) -> &Branch {
        &self.branches[id as usize]
    }

    /// The branch from which that of the node is to hang.
    #[inline]
    fn above(&self, heap: &Heap, node: Node) -> BranchId {
        match heap.tree.dominator(node) {
            ROOT => {
                let tier = TIERS.iter().position(|&it| heap.tree.tier_nodes(it).contains(&node));
                tier.map_or(STRONG, |at| at as BranchId + 1)
            }
            dominator => {
                let id = self.of_node[dominator as usize];
                let branch = self.branch(id);
                branch.parent.filter(|_| branch.kind == Kind::Inside).unwrap_or(id)
            }
        }
    }

    /// A chain or a tree of the program's own making folds back into its first link.
    fn open(&mut self, labeller: &Labeller, parent: BranchId, label: u64, node: Node) -> BranchId {
        let traits = labeller.heap.traits(node);
        let kind = match traits.is_collection {
            true if self.branch(parent).kind == Kind::Collection => Kind::Inside,
            true => Kind::Collection,
            false => Kind::Other,
        };
        let above = std::iter::successors(Some(parent), |&id| self.branch(id).parent);
        let mut alike =
            above.clone().filter(|&id| self.branch(id).label == label && !traits.is_plumbing);
        // Elements have no field in their label, so those of an element's own collection stay apart from it.
        let is_element = self.branch(parent).kind == Kind::Collection;
        if let Some(first) = alike.next().filter(|_| !is_element || alike.next().is_some()) {
            return first;
        } else if above.count() > MOST_DEPTH {
            return parent;
        }
        let is_own = !traits.is_plumbing && !traits.is_collection;
        self.branches.push(Branch {
            parent: Some(parent),
            label,
            kind,
            own_class: is_own.then(|| labeller.class(node)),
            example: node,
            measure: Measure::default(),
        });
        self.branches.len() as BranchId - 1
    }
}

fn is_live_thread(heap: &Heap, node: Node) -> bool {
    matches!(heap.origin(node), Some(Origin::Root(root)) if root.kind == RootKind::Thread)
}

/// The name of a class without what a generator varies: `$Proxy*`, `Order$$EnhancerByCGLIB$$*`.
pub fn class_pattern(name: &str) -> String {
    match name.match_indices("$$").nth(1) {
        Some((at, _)) => format!("{}$$*", without_numbers(&name[..at])),
        None => without_numbers(name),
    }
}

struct Labeller<'a> {
    heap: &'a Heap<'a>,
    /// The hash of each class's pattern.
    classes: Vec<u64>,
}

impl<'a> Labeller<'a> {
    fn new(heap: &'a Heap<'a>) -> Self {
        let classes = heap.classes.iter().map(|class| hash(class_pattern(&class.name)));
        Self { heap, classes: classes.collect() }
    }

    #[inline]
    fn class(&self, node: Node) -> u64 {
        self.classes[self.heap.tree.class(node) as usize]
    }

    #[inline]
    fn label(&self, node: Node, is_element: bool) -> u64 {
        let (heap, class) = (self.heap, self.class(node));
        if let Some(mirrored) = heap.mirrored(node) {
            return hash((class, self.classes[mirrored as usize]));
        } else if let Some(field) = heap.thread_local(node) {
            return hash((class, self.field(field)));
        } else if is_element {
            return class;
        }
        let first = heap.tree.first_incoming(node);
        if let Some(Origin::Root(root)) = heap.origin(node) {
            let thread = heap.labels.thread(node).or(heap.labels.thread_of(root));
            return hash((class, root.kind, &root.method, thread.map(thread_pattern)));
        }
        let traits = heap.traits(node);
        match first.from == heap.tree.dominator(node) {
            true if first.from == ROOT => class,
            true => hash((class, self.field(first))),
            // The class alone says little of these.
            false if traits.is_plumbing || traits.is_collection => hash((class, self.holder(node))),
            false => class,
        }
    }

    fn field(&self, reference: Reference) -> u64 {
        match self.heap.place(reference) {
            ReferenceKind::Field { declarer: class, name }
            | ReferenceKind::Static { class, name } => hash((self.classes[class as usize], name)),
            ReferenceKind::Constant(_) | ReferenceKind::Other(_) => 0,
        }
    }

    /// One of the program's fields that hold a shared object, whichever the search met first.
    fn holder(&self, node: Node) -> Option<u64> {
        let (heap, tree) = (self.heap, self.heap.tree);
        let direct = tree.incoming(node).take(MOST_HOLDERS).filter(|&it| heap.can_be_blamed(it));
        let nearest = |reference: Reference| {
            let up = |&it: &Node| Some(tree.dominator(it)).filter(|&it| it != ROOT);
            let above = std::iter::successors(Some(reference.from), up).take(MOST_CLIMB);
            let mut links = above.map(|it| tree.first_incoming(it));
            links.find(|&it| it.from != ROOT && heap.can_be_blamed(it))
        };
        direct.map(|it| self.field(it)).min().or_else(|| {
            let is_few = tree.incoming(node).nth(MOST_CLIMBED).is_none();
            let fields = tree.incoming(node).take_while(|_| is_few).filter_map(nearest);
            fields.map(|it| self.field(it)).min()
        })
    }
}
