//! Numbers the objects depth first, tier by tier.

use std::collections::BTreeSet;
use std::{mem, thread};

use super::arrays;
use super::kinds::{Kinds, NOTABLE_BYTES};
use super::load::{Edge, Loaded, unpack};
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::reference::{Reference, Slot, Tier};
use crate::graph::GraphFile;

/// Once a node is numbered, its entry in `first` is this bit and its number.
const NUMBERED: u32 = 1 << 31;
/// How many references from instances to their class are kept at first. Nearly always they settle
/// the class's dominator; the tree checks that they did.
const INSTANCES_KEPT: u32 = 32;
/// How many elements tell where the contents of a loose array went.
const ELEMENTS_SAMPLED: usize = 32;
/// How many elements of an array are fetched into the cache at once.
const ELEMENTS_AHEAD: usize = 64;

/// The graph as a spanning tree, with its nodes in preorder, and the references outside that tree.
pub struct Spanning {
    pub kinds: Kinds,
    /// The node from which each was first reached. Behind a deferred slot, that is in name only.
    pub parents: Vec<Node>,
    pub slots: Vec<Slot>,
    /// None of them leads to an earlier tier.
    pub others: Vec<Reference>,
    /// The first node of each tier.
    pub tiers: [Node; Tier::ALL.len()],
    pub marks: Marks,
    pub loose: Vec<LooseArray>,
    /// The first node that not even the later value of a slot leads to.
    pub swept: Node,
    /// The unmarked objects that no root reaches, but for those in place that a later value leads to.
    pub unreached_copies: Vec<Node>,
    /// By its number in the order of the ids, each node's number here, with [`NUMBERED`] set.
    numbers: Vec<u32>,
    /// Arrays with an element for each node, to be used again: fresh pages are slow to come by.
    pub spare: Vec<Vec<u32>>,
    pub dangling: u64,
}

/// A large array that only a local variable holds, or nothing at all.
pub struct LooseArray {
    pub node: Node,
    /// Some of its elements.
    pub sample: Vec<Node>,
}

impl Spanning {
    pub fn tier(&self, node: Node) -> Tier {
        Tier::ALL[self.tiers.partition_point(|&start| start <= node).saturating_sub(1)]
    }

    /// The unreached nodes that have no bytes, by their numbers in the order of the ids. Those
    /// numbers are then forgotten.
    pub fn take_dead(&mut self) -> Vec<Node> {
        let numbers = mem::take(&mut self.numbers);
        let is_dead = |node: Node| {
            node >= self.tiers[Tier::Unreached as usize] && self.kinds.bytes(node) == 0
        };
        let dead = (0..).zip(&numbers).filter(|(_, number)| is_dead(*number & !NUMBERED));
        let dead = dead.map(|(old, _)| old).collect();
        self.spare.push(numbers);
        dead
    }
}

struct Search<'a> {
    file: &'a GraphFile,
    kinds: &'a Kinds,
    first: Vec<u32>,
    edges: Vec<Edge>,
    /// By class.
    instances: Vec<Instances>,
    /// A bit for each node whose class can be unloaded, so that the search seldom needs `kinds`.
    of_mortal_class: Vec<u64>,
    /// For each node on the path, its next edge, or 0 if it has no more.
    stack: Vec<u32>,
    /// The references that wait for each tier. Their targets have the old numbers.
    deferred: [Vec<Reference>; Tier::ALL.len()],
    tier: Tier,
    tier_start: Node,
    swept: Node,
    parents: Vec<Node>,
    slots: Vec<Slot>,
    others: Vec<Reference>,
    loose: Vec<LooseArray>,
}

/// The references from the instances of a class to its mirror.
struct Instances {
    /// By its old number. [`ROOT`] if the class is permanent.
    mirror: Node,
    kept: u32,
    /// The last that was not kept.
    last: Node,
}

pub fn search(file: &GraphFile, mut loaded: Loaded) -> Spanning {
    loaded.sort_large_arrays();
    let Loaded { mut kinds, mut first, edges, mut marks, dangling, unmarked } = loaded;
    let nodes = first.len();
    first[ROOT as usize] = NUMBERED;
    let instances = (0..file.classes.len() as u32).map(|class| Instances {
        mirror: marks.kept_mirror(class),
        kept: 0,
        last: ROOT,
    });
    let instances = Vec::from_iter(instances);
    let mut of_mortal_class = vec![0; nodes.div_ceil(64)];
    for old in (1..nodes).filter(|&old| instances[kinds.class(old as Node) as usize].mirror != ROOT)
    {
        of_mortal_class[old / 64] |= 1 << (old % 64);
    }
    let most_others = edges.len() + file.roots.len() + 2 * file.classes.len();
    let mut search = Search {
        file,
        kinds: &kinds,
        first,
        edges,
        instances,
        of_mortal_class,
        stack: Vec::new(),
        deferred: Default::default(),
        tier: Tier::Lasting,
        tier_start: 1,
        swept: 1,
        parents: arrays::with_capacity(nodes),
        slots: arrays::with_capacity(nodes),
        others: arrays::with_capacity(most_others),
        loose: Vec::new(),
    };
    search.parents.push(ROOT);
    search.slots.push(Slot::UNNAMED);
    let pages = [arrays::pages(&search.parents), arrays::pages(&search.slots)];
    let tiers = thread::scope(|scope| {
        if arrays::cores(nodes) > 1 {
            scope.spawn(|| pages.map(arrays::populate));
        }
        Tier::ALL.map(|tier| search.number_tier(tier, &mut marks))
    });

    let Search { first, edges, stack, parents, slots, others, mut loose, swept, .. } = search;
    drop((edges, stack));
    let number = |old: Node| first[old as usize] & !NUMBERED;
    marks.renumber(number);
    loose.iter_mut().flat_map(|array| &mut array.sample).for_each(|node| *node = number(*node));
    let least = |old| if old < unmarked[1] { swept } else { tiers[Tier::Unreached as usize] };
    let unreached_copies = (unmarked[0]..nodes as Node).filter(|&old| number(old) >= least(old));
    let unreached_copies = unreached_copies.map(number).collect();
    let mut packed = arrays::zeros(nodes);
    arrays::scatter(&mut packed, |old| number(old as Node), |old| kinds.packed[old]);
    let spare = vec![mem::replace(&mut kinds.packed, packed)];
    Spanning {
        kinds,
        parents,
        slots,
        others,
        tiers,
        marks,
        loose,
        swept,
        unreached_copies,
        numbers: first,
        spare,
        dangling,
    }
}

impl Search<'_> {
    /// Numbers all that the tier reaches, and returns its first number.
    fn number_tier(&mut self, tier: Tier, marks: &mut Marks) -> Node {
        (self.tier, self.tier_start) = (tier, self.parents.len() as Node);
        if tier == Tier::Lasting {
            // The application's classes go first, so that the tree tends to follow their fields.
            for of_boot_loader in [false, true] {
                for (id, class) in self.file.classes.iter().enumerate() {
                    if marks.permanent[id] && (class.loader == 0) == of_boot_loader {
                        self.enter(ROOT, Slot::UNNAMED, marks.mirrors[id]);
                    }
                }
            }
            let loaders = marks.loaders.iter().zip(&marks.permanent).filter(|it| *it.1);
            for loader in loaders.map(|it| *it.0).collect::<BTreeSet<_>>() {
                self.enter(ROOT, Slot::UNNAMED, loader);
            }
        }
        for index in 0..marks.roots.len() {
            if Tier::of_root(marks.root(self.file, index).kind) == tier {
                if tier == Tier::Stack {
                    self.note_if_loose(marks.roots[index]);
                }
                if !self.enter(ROOT, Slot::UNNAMED, marks.roots[index]) {
                    marks.roots[index] = ROOT;
                }
            }
        }
        let start = self.tier_start;
        if tier == Tier::Unreached {
            // What later values lead to stays with their holders, whatever else is left refers to it.
            self.enter_deferred();
            (self.swept, self.tier_start) =
                (self.parents.len() as Node, self.parents.len() as Node);
            self.sweep();
        }
        self.enter_deferred();
        for class in 0..self.instances.len() {
            let last = mem::take(&mut self.instances[class].last);
            if last != ROOT {
                self.enter(last, Slot::CLASS, self.instances[class].mirror);
            }
        }
        start
    }

    fn enter_deferred(&mut self) {
        let tiers = ..=self.tier as usize;
        while let Some(waiting) = self.deferred[tiers].iter().position(|it| !it.is_empty()) {
            for Reference { from, to, slot } in mem::take(&mut self.deferred[waiting]) {
                if slot != Slot::LATER || self.first[to as usize] < NUMBERED {
                    self.enter(from, slot, to);
                }
            }
        }
    }

    /// Numbers all that is left. Large arrays go first, so that their elements stay with them.
    fn sweep(&mut self) {
        let nodes = self.first.len();
        for arrays_only in [true, false] {
            for old in 1..nodes as Node {
                if self.parents.len() == nodes {
                    return;
                }
                let is_new = self.first[old as usize] < NUMBERED;
                if is_new && (!arrays_only || self.note_if_loose(old)) {
                    self.enter(ROOT, Slot::UNNAMED, old);
                }
            }
        }
    }

    /// Call this just before entering the node.
    fn note_if_loose(&mut self, old: Node) -> bool {
        let start = self.first[old as usize];
        let is_loose = start < NUMBERED
            && self.kinds.bytes(old) >= NOTABLE_BYTES
            && self.file.shapes[self.kinds.class(old) as usize].is_array();
        if is_loose {
            let edges = if start == 0 { &[] } else { &self.edges[start as usize..] };
            let len = edges.iter().position(|&edge| unpack(edge).2).map_or(0, |last| last + 1);
            let sample = edges[..len].iter().step_by(len / ELEMENTS_SAMPLED + 1);
            let sample = sample.map(|&edge| unpack(edge).0).collect();
            self.loose.push(LooseArray { node: self.parents.len() as Node, sample });
        }
        is_loose
    }

    /// Numbers all that a reference leads to. Returns whether its target is in this tier.
    fn enter(&mut self, from: Node, slot: Slot, old: Node) -> bool {
        let mut next = Some((from, slot, old));
        let mut current = from;
        loop {
            if let Some((from, slot, old)) = next.take() {
                let entry = self.first[old as usize];
                if entry < NUMBERED {
                    current = self.parents.len() as Node;
                    self.first[old as usize] = NUMBERED | current;
                    self.parents.push(from);
                    self.slots.push(slot);
                    self.stack.push(entry);
                    next = self.class_to_keep(current, old).map(|to| (current, Slot::CLASS, to));
                    continue;
                }
                let to = entry & !NUMBERED;
                if to >= self.tier_start && to != from {
                    self.others.push(Reference { from, to, slot });
                }
            }
            let Some(cursor) = self.stack.last_mut() else {
                return self.first[old as usize] & !NUMBERED >= self.tier_start;
            };
            let at = *cursor as usize;
            if at == 0 {
                self.stack.pop();
                current = self.parents[current as usize];
                continue;
            }
            let (to, slot, is_last) = unpack(self.edges[at]);
            *cursor = if is_last { 0 } else { at as u32 + 1 };
            if slot == Slot::ELEMENT && at.is_multiple_of(ELEMENTS_AHEAD) {
                self.look_ahead(at);
            }
            if !slot.is_deferred() {
                next = Some((current, slot, to));
            } else if self.first[to as usize] < NUMBERED || slot.tier() <= self.tier {
                self.deferred[slot.tier() as usize].push(Reference { from: current, to, slot });
            }
        }
    }

    /// The mirror of the node's class, if that reference is among those that are kept.
    #[inline(always)]
    fn class_to_keep(&mut self, node: Node, old: Node) -> Option<Node> {
        if self.of_mortal_class[old as usize / 64] >> (old % 64) & 1 == 0 {
            return None;
        }
        let instances = &mut self.instances[self.kinds.class(old) as usize];
        if instances.kept == INSTANCES_KEPT {
            instances.last = node;
            return None;
        }
        instances.kept += 1;
        Some(instances.mirror)
    }

    /// The elements of an array are often scattered, and a search would wait for each object in turn.
    /// So fetch what lies under the next few, level by level, with the misses of a level overlapping.
    #[inline(never)]
    fn look_ahead(&self, at: usize) {
        const LEVELS: usize = 4;
        const MOST_FIELDS: usize = 4;
        let mut level = [ROOT; 4 * ELEMENTS_AHEAD];
        let mut len = 0;
        for &edge in self.edges[at..].iter().take(ELEMENTS_AHEAD) {
            let (to, _, is_last) = unpack(edge);
            (level[len], len) = (to, len + 1);
            if is_last {
                return;
            }
        }
        for _ in 0..LEVELS {
            let nodes = level;
            let mut starts = [0; 4 * ELEMENTS_AHEAD];
            for (start, &node) in starts.iter_mut().zip(&nodes[..len]) {
                let entry = self.first[node as usize];
                *start = if entry < NUMBERED { entry as usize } else { 0 };
                arrays::prefetch(&self.edges, *start);
            }
            let count = mem::take(&mut len);
            for (&start, &node) in starts.iter().zip(&nodes[..count]).filter(|it| *it.0 != 0) {
                for &edge in self.edges[start..].iter().take(MOST_FIELDS) {
                    let (to, _, is_last) = unpack(edge);
                    // A close neighbour came into the cache with its holder.
                    if to.abs_diff(node) > 8 && len < level.len() {
                        arrays::prefetch(&self.first, to as usize);
                        (level[len], len) = (to, len + 1);
                    }
                    if is_last {
                        break;
                    }
                }
            }
        }
    }
}
