//! Cuts the tree into rows, by opening each large object into its fields.

use std::cmp::Reverse;
use std::mem;

use rustc_hash::FxHashMap;

use super::blame::{self, Blame};
use super::groups::{self, Group, Sorter, outstanding};
use super::heap::Heap;
use super::paths;
use super::steps::identity;
use super::weights::Weights;
use crate::analysis::dominators::{Node, ROOT, Tier};

// Shares of the whole, in thousandths.
/// No row is smaller.
const ROW_SHARE: u64 = 1;
/// An object this large is opened even if none of its fields has most of it.
const OPENED_SHARE: u64 = 100;
/// So is a smaller one, if several fields hold it.
const SHARED_SHARE: u64 = 30;
/// What a field of such an object needs to be a row.
const PART_SHARE: u64 = 10;
/// An object stays whole if another of its class does that has one part in so many of its size.
const PEER_SHARE: u64 = 4;

/// An object with more reference fields is opened, even if it is mostly a list.
const MOST_CONTAINER_FIELDS: usize = 6;
/// Fewer objects in a row are not a chain, but such as a child and its parents.
const LEAST_LINKS: usize = 4;
/// Rows lie no deeper within each other than this.
const MOST_NESTING: usize = 64;
/// How many of the largest rows are traced to a root, to see whether they belong together.
const MOST_JOINED: usize = 24;

pub struct Row {
    pub group: Group,
    /// The row that it was cut out of, which comes earlier in the list.
    pub within: Option<usize>,
    /// Set if it is all of a tier that no strong reference reaches.
    pub tier: Option<Tier>,
    /// The group's weight, less that of the rows that were cut out of it.
    pub net_weight: u64,
}

/// All rows, of which some may have kept next to nothing.
pub fn rows(heap: &Heap, weights: &Weights) -> Vec<Row> {
    let mut builder = RowBuilder { heap, weights, rows: Vec::new(), waiting: Vec::new() };
    let least = least_weight(weights);
    for group in groups::top_groups(heap, weights).into_iter().take_while(|it| it.weight >= least) {
        builder.add(group, None, 0);
    }
    while let Some((node, row, nesting)) = builder.waiting.pop() {
        if nesting < MOST_NESTING && !(weights.is_by_class() && weights.is_sought(node)) {
            builder.open(node, row, nesting + 1);
        }
    }
    builder.join_shared();
    for tier in [Tier::Soft, Tier::Final, Tier::Weak, Tier::Unreached] {
        let nodes = heap.tree.tier_nodes(tier);
        let weight = weights.of_range(nodes.clone());
        if weight >= least {
            // What was dead at the graph's moment is in the tree too, with no bytes.
            let counts = |&node: &Node| heap.file.end.closing.is_none() || weights.of(node) > 0;
            let members = heap.tree.children(ROOT).filter(|node| nodes.contains(node));
            let members = members.filter(counts).collect();
            let group = Group { members, dependents: Vec::new(), weight };
            builder.rows.push(Row { group, within: None, tier: Some(tier), net_weight: weight });
        }
    }
    builder.rows
}

pub fn least_weight(weights: &Weights) -> u64 {
    (weights.total() * ROW_SHARE / 1000).max(1)
}

struct RowBuilder<'a> {
    heap: &'a Heap<'a>,
    weights: &'a Weights<'a>,
    rows: Vec<Row>,
    /// Nodes that are yet to be opened, each with its row and how deep it lies.
    waiting: Vec<(Node, usize, usize)>,
}

impl RowBuilder<'_> {
    fn share(&self, thousandths: u64) -> u64 {
        (self.weights.total() * thousandths / 1000).max(1)
    }

    fn add(&mut self, group: Group, within: Option<usize>, nesting: usize) {
        if let Some(within) = within {
            self.rows[within].net_weight -= group.weight;
        }
        if let [node] = group.members[..] {
            self.waiting.push((node, self.rows.len(), nesting));
        }
        self.rows.push(Row { net_weight: group.weight, group, within, tier: None });
    }

    /// Joins the rows of many objects that have the same reference to blame, such as the keys and
    /// the values of a map when another index has them too.
    fn join_shared(&mut self) {
        let (heap, rows) = (self.heap, &mut self.rows);
        let mut many: Vec<_> =
            (0..rows.len()).filter(|&it| rows[it].group.members.len() > 1).collect();
        many.sort_by_key(|&index| Reverse(rows[index].net_weight));
        let mut firsts = FxHashMap::default();
        for index in many.into_iter().take(MOST_JOINED) {
            let members = &rows[index].group.members;
            let path = paths::path(heap, members[0], None);
            let Blame { at, is_example, .. } = blame::for_all(heap, &path, members);
            // A reference that leads to one member is not what holds them all.
            if is_example || at == 0 || at == path.len() - 1 {
                continue;
            }
            let first = *firsts.entry((rows[index].within, path[at])).or_insert(index);
            if first != index {
                let Group { members, dependents, weight } = mem::take(&mut rows[index].group);
                rows[first].group.dependents.extend(members.into_iter().chain(dependents));
                rows[first].group.weight += weight;
                rows[first].net_weight += mem::take(&mut rows[index].net_weight);
            }
        }
    }

    fn open(&mut self, node: Node, row: usize, nesting: usize) {
        let (heap, weights, tree) = (self.heap, self.weights, self.heap.tree);
        if heap.traits(node).is_collection && !blame::is_task(heap, node) {
            return self.open_collection(node, row, nesting);
        }
        let whole = weights.of(node);
        // The links of a chain are like the elements of a collection.
        let next = |&link: &Node| {
            let is_next = |&it: &Node| {
                2 * weights.of(it) >= weights.of(link) && heap.is_link(tree.first_incoming(it))
            };
            tree.children(link).find(is_next)
        };
        if std::iter::successors(Some(node), next).nth(LEAST_LINKS - 1).is_some() {
            return;
        }
        let parts = self.parts(node);
        let is_of_nodes =
            |part: &Group| part.members.len() > 2 && heap.traits(part.members[0]).is_collection;
        // Linked nodes that an index reaches too hang right from their container.
        let is_class = heap.mirrored(node).is_some();
        let fields = heap.file.classes[tree.class(node) as usize].fields.len();
        let is_container = !is_class && fields <= MOST_CONTAINER_FIELDS;
        if is_container && parts.iter().any(|part| is_of_nodes(part) && 3 * part.weight >= whole) {
            return self.open_collection(node, row, nesting);
        }
        let is_shared = whole >= self.share(SHARED_SHARE) && self.has_several_holders(node);
        let opened = self.share(if is_shared { SHARED_SHARE } else { OPENED_SHARE });
        let least = match heap.mirrored(node) {
            Some(_) => self.share(ROW_SHARE),
            None if whole >= opened && !self.has_whole_peer(node, opened) => self.share(PART_SHARE),
            None => (whole / 5 * 4).max(self.share(ROW_SHARE)),
        };
        for part in parts.into_iter().take_while(|part| part.weight >= least) {
            let first = part.members[0];
            let is_shared = tree.first_incoming(first).from != node;
            let is_blamed = || tree.incoming(first).take(64).any(|it| blame::is_known(heap, it));
            if is_blamed() || is_shared && (is_class || !heap.traits(node).is_plumbing) {
                self.add(part, Some(row), nesting);
            } else if part.members.len() == 1 {
                self.waiting.push((first, row, nesting));
            }
        }
    }

    /// Whether it is a service that different fields of the program share, so that none of those is to blame.
    fn has_several_holders(&self, node: Node) -> bool {
        let (heap, own) = (self.heap, self.heap.tree.retained(node));
        let outer = heap.tree.incoming(node).take(64).filter(|it| !own.contains(&{ it.from }));
        let mut fields = outer.filter(|&it| blame::is_known(heap, it)).map(|it| identity(heap, it));
        let first = fields.next();
        fields.any(|it| Some(it) != first)
    }

    /// Like things are cut alike, so that their rows can be compared.
    fn has_whole_peer(&self, node: Node, opened: u64) -> bool {
        let tree = self.heap.tree;
        let (least, class) = (self.weights.of(node) / PEER_SHARE, tree.class(node));
        if least >= opened || self.heap.traits(node).is_plumbing {
            return false;
        }
        let mut nodes = 1..tree.tier_nodes(Tier::Soft).start;
        while let Some(other) = nodes.next() {
            let weight = self.weights.of(other);
            if weight < least || tree.class(other) == class && weight >= opened {
                nodes.start = tree.retained(other).end;
            } else if tree.class(other) == class {
                return true;
            }
        }
        false
    }

    /// The children of a node, heaviest first. Those that it holds only by way of other children
    /// are grouped by their class.
    fn parts(&self, node: Node) -> Vec<Group> {
        let (heap, tree) = (self.heap, self.heap.tree);
        let mut shared = Sorter::new();
        let mut parts = Vec::new();
        let single = |child| Group {
            members: vec![child],
            dependents: Vec::new(),
            weight: self.weights.of(child),
        };
        for child in tree.children(node) {
            let first = tree.first_incoming(child);
            if first.from == node && first.slot.index().is_some() {
                parts.push(single(child));
            } else {
                shared.add(heap.sort(child), child, self.weights.of(child));
            }
        }
        for mut group in shared.heaviest_first() {
            let alone = outstanding(self.weights, &group.members);
            group.members.retain(|member| !alone.contains(member));
            group.weight -= alone.iter().map(|&member| self.weights.of(member)).sum::<u64>();
            parts.extend(alone.into_iter().map(single));
            parts.extend((!group.members.is_empty()).then_some(group));
        }
        parts.sort_by_key(|part| Reverse(part.weight));
        parts
    }

    /// A collection stays whole, but for an element that stands out from the others.
    fn open_collection(&mut self, node: Node, row: usize, nesting: usize) {
        let (heap, least) = (self.heap, self.share(PART_SHARE));
        let mut large = Sorter::new();
        let mut nodes = heap.tree.retained(node);
        nodes.start += 1;
        while let Some(inner) = nodes.next() {
            let is_large = self.weights.of(inner) >= least;
            if is_large && heap.traits(inner).is_collection {
                continue;
            }
            if is_large {
                large.add(heap.sort(inner), inner, 0);
            }
            nodes.start = heap.tree.retained(inner).end;
        }
        for peers in large.heaviest_first() {
            let alone = outstanding(self.weights, &peers.members);
            self.waiting.extend(alone.into_iter().map(|element| (element, row, nesting)));
        }
    }
}
