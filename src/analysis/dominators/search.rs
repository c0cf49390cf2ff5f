//! Numbers the objects depth first, tier by tier.

use std::collections::BTreeSet;
use std::mem;

use super::arrays;
use super::kinds::{Kind, Kinds, NOTABLE_BYTES};
use super::load::Loaded;
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::packed::Packer;
use super::records::{Cursor, Records};
use super::reference::{Reference, Slot, Tier};
use super::rows::{Row, Rows};
use super::sets::NodeSet;
use crate::graph::{End, GraphFile};

/// How many references from instances to their class are kept at first. Nearly always they settle
/// the class's dominator; the tree checks that they did.
const INSTANCES_KEPT: u32 = 32;
/// How many elements tell where the contents of a loose array went.
const ELEMENTS_SAMPLED: usize = 32;
/// How many elements of an array are fetched into the cache at once.
const ELEMENTS_AHEAD: usize = 64;

/// The graph as a spanning tree, with its nodes in preorder, and the references outside that tree.
pub struct Spanning {
    pub rows: Rows,
    /// None of them leads to an earlier tier.
    pub others: Vec<Reference>,
    /// The first node of each tier.
    pub tiers: [Node; Tier::ALL.len()],
    pub marks: Marks,
    pub loose: Vec<LooseArray>,
    /// The first node that not even the later value of a slot leads to.
    pub swept: Node,
    /// The unmarked objects that no root reaches, but for those in place that a later value leads to.
    pub unreached_copies: NodeSet,
    /// By its number in the order of the ids, each node's number here.
    numbers: Vec<Node>,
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

    pub fn first_unreached(&self) -> Node {
        self.tiers[Tier::Unreached as usize]
    }

    /// The unreached nodes that have no bytes, by their numbers in the order of the ids. Those
    /// numbers are then forgotten.
    pub fn take_dead(&mut self) -> NodeSet {
        let (numbers, first) = (mem::take(&mut self.numbers), self.first_unreached());
        let dead = (0..).zip(&numbers).filter(|&(_, &it)| it >= first && self.rows.bytes(it) == 0);
        NodeSet::new(numbers.len(), dead.map(|(old, _)| old))
    }
}

struct Search<'a> {
    file: &'a GraphFile,
    kinds: &'a Kinds,
    /// Once a node is `numbered`, its number takes the place of the start of its record.
    records: Records,
    numbered: NodeSet,
    /// By class.
    instances: Vec<Instances>,
    /// The nodes on the path that have references left.
    stack: Vec<(Node, Cursor)>,
    /// Room for two levels of `look_ahead`.
    ahead: [Vec<Node>; 2],
    /// The references that wait for each tier. Their targets have the old numbers.
    deferred: [Vec<Reference>; Tier::ALL.len()],
    tier: Tier,
    tier_start: Node,
    swept: Node,
    /// The next number.
    next: Node,
    rows: Packer<Row>,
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

pub fn search(file: &GraphFile, loaded: Loaded) -> Spanning {
    let Loaded { kinds, records, mut marks, dangling, unmarked } = loaded;
    let nodes = records.nodes();
    let instances = (0..file.classes.len() as u32).map(|class| Instances {
        mirror: marks.kept_mirror(class),
        kept: 0,
        last: ROOT,
    });
    let End { references, links, values, .. } = file.end;
    let most_others = (references + links + values) as usize + file.roots.len();
    let mut search = Search {
        file,
        kinds: &kinds,
        records,
        numbered: NodeSet::new(nodes, []),
        instances: instances.collect(),
        stack: Vec::new(),
        ahead: Default::default(),
        deferred: Default::default(),
        tier: Tier::Lasting,
        tier_start: 1,
        swept: 1,
        next: ROOT,
        rows: Packer::new(nodes),
        others: arrays::with_capacity(most_others + 5 * file.classes.len()),
        loose: Vec::new(),
    };
    search.number(ROOT, Slot::UNNAMED, ROOT);
    let tiers = Tier::ALL.map(|tier| search.number_tier(tier, &mut marks));

    let Search { records, rows, others, mut loose, swept, .. } = search;
    let numbers = { records }.first;
    let number = |old: Node| numbers[old as usize];
    marks.renumber(number);
    loose.iter_mut().flat_map(|array| &mut array.sample).for_each(|node| *node = number(*node));
    let least = |old| if old < unmarked[1] { swept } else { tiers[Tier::Unreached as usize] };
    let unreached_copies = (unmarked[0]..nodes as Node).filter(|&old| number(old) >= least(old));
    let unreached_copies = NodeSet::new(nodes, unreached_copies.map(number));
    let rows = Rows { kinds, packed: rows.finish(), nodes: nodes as Node };
    Spanning { rows, others, tiers, marks, loose, swept, unreached_copies, numbers, dangling }
}

impl Search<'_> {
    /// Numbers all that the tier reaches, and returns its first number.
    fn number_tier(&mut self, tier: Tier, marks: &mut Marks) -> Node {
        (self.tier, self.tier_start) = (tier, self.next);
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
            (self.swept, self.tier_start) = (self.next, self.next);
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
                if slot != Slot::LATER || !self.numbered.has(to) {
                    self.enter(from, slot, to);
                }
            }
        }
    }

    /// Numbers all that is left. Large arrays go first, so that their elements stay with them.
    fn sweep(&mut self) {
        let nodes = self.records.nodes() as Node;
        for arrays_only in [true, false] {
            for old in 1..nodes {
                if self.next == nodes {
                    return;
                }
                if !self.numbered.has(old) && (!arrays_only || self.note_if_loose(old)) {
                    self.enter(ROOT, Slot::UNNAMED, old);
                }
            }
        }
    }

    /// Call this just before entering the node.
    fn note_if_loose(&mut self, old: Node) -> bool {
        if self.numbered.has(old) {
            return false;
        }
        let kind = self.records.kind(old);
        let is_loose = self.kinds.bytes(kind) >= NOTABLE_BYTES
            && self.file.shapes[self.kinds.class(kind) as usize].is_array();
        if is_loose {
            let elements = self.records.slots(old).map(|(_, to)| to);
            let step = elements.clone().count() / ELEMENTS_SAMPLED + 1;
            self.loose
                .push(LooseArray { node: self.next, sample: elements.step_by(step).collect() });
        }
        is_loose
    }

    /// Numbers all that a reference leads to. Returns whether its target is in this tier.
    fn enter(&mut self, from: Node, slot: Slot, old: Node) -> bool {
        self.follow(from, slot, old);
        while let Some((from, cursor)) = self.stack.last_mut() {
            let (from, (slot, to), cursor) = (*from, self.records.next(cursor), *cursor);
            if cursor.at == 0 {
                self.stack.pop();
            } else if slot == Slot::ELEMENT && (cursor.at as usize).is_multiple_of(ELEMENTS_AHEAD) {
                self.look_ahead(cursor);
            }
            if !slot.is_deferred() {
                self.follow(from, slot, to);
            } else if !self.numbered.has(to) || slot.tier() <= self.tier {
                self.deferred[slot.tier() as usize].push(Reference { from, to, slot });
            }
        }
        self.records.first[old as usize] >= self.tier_start
    }

    /// Takes one step by a reference, and from a new object on to its class.
    #[inline(always)]
    fn follow(&mut self, mut from: Node, mut slot: Slot, mut old: Node) {
        while !self.numbered.has(old) {
            let (node, kind) = self.number(from, slot, old);
            let Some(mirror) = self.class_to_keep(node, kind) else { return };
            (from, slot, old) = (node, Slot::CLASS, mirror);
        }
        let to = self.records.first[old as usize];
        if to >= self.tier_start && to != from {
            self.others.push(Reference { from, to, slot });
        }
    }

    #[inline(always)]
    fn number(&mut self, from: Node, slot: Slot, old: Node) -> (Node, Kind) {
        let (node, (kind, cursor)) = (self.next, self.records.open(old));
        self.numbered.insert(old);
        (self.records.first[old as usize], self.next) = (node, node + 1);
        self.rows.set(node as usize, Row::new(kind, Reference { from, to: node, slot }));
        if cursor.at != 0 {
            self.stack.push((node, cursor));
        }
        (node, kind)
    }

    /// The mirror of the node's class, if that reference is among those that are kept.
    #[inline(always)]
    fn class_to_keep(&mut self, node: Node, kind: Kind) -> Option<Node> {
        let instances = &mut self.instances[self.kinds.class(kind) as usize];
        if instances.mirror == ROOT {
            return None;
        }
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
    fn look_ahead(&mut self, cursor: Cursor) {
        const LEVELS: usize = 4;
        const MOST_FIELDS: usize = 4;
        let Self { records, numbered, ahead: [level, below], .. } = self;
        level.clear();
        level.extend(records.rest(cursor).take(ELEMENTS_AHEAD).map(|(_, to)| to));
        for _ in 0..LEVELS {
            level.retain(|&node| !numbered.has(node));
            records.prefetch(level);
            for node in level.drain(..).take(4 * ELEMENTS_AHEAD) {
                // A close neighbour came into the cache with its holder.
                let fields = records.slots(node).take(MOST_FIELDS).map(|(_, to)| to);
                for to in fields.filter(|to| to.abs_diff(node) > 8) {
                    arrays::prefetch(&records.first, to as usize);
                    below.push(to);
                }
            }
            mem::swap(level, below);
        }
    }
}
