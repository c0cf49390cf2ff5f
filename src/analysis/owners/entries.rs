//! Gives an owner's bytes to the entries of its maps, and so to their keys.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::Owner;
use super::classes::lineage;
use super::contents::Contents;
use super::heap::Heap;
use super::steps::{identity, wording};
use super::weights::Weights;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot, Tree};
use crate::analysis::keys::{self, MapKeys};
use crate::analysis::names::simple_name;
use crate::graph::keys::Pair;
use crate::graph::{Class, Key};

/// A map is shown if it has one part in so many of its owner's bytes.
const LARGE: u64 = 10;
const MOST_MAPS: usize = 3;
/// An object with more holders than this belongs to none of their keys.
const MOST_HOLDERS: usize = 64;
/// How far above its entries the field of a map may be, and above an owner its keys.
const MOST_STEPS: usize = 64;
const MOST_KEYS_ABOVE: usize = 2;

/// As the two ids of a [`Key`]: an entry and [`ROOT`], or an array of a table and its element.
type Entry = [Node; 2];
/// What is the same for all maps in one field.
type Field = (u32, Slot);

struct Maps<'a> {
    heap: &'a Heap<'a>,
    keys: FxHashMap<Entry, &'a Key>,
    /// By class, if its instances may be entries: the slots of the key and the value, unless they are primitive.
    pairs: Vec<Option<[Option<usize>; 2]>>,
    /// The arrays that are known to be those of tables, and the tables themselves.
    tables: FxHashSet<Node>,
}

/// The entries of the maps in one field, each with its bytes.
struct Map {
    /// In full, and in short.
    name: [String; 2],
    entries: Vec<(Entry, u64)>,
}

/// What an owner has: all under its tops, but for what is under those of other rows. Both are in order.
struct Scope<'a> {
    contents: Contents<'a>,
    tops: &'a [Node],
    apart: &'a [Node],
}

impl Scope<'_> {
    fn weight(&self, node: Node) -> u64 {
        self.contents.weight(node)
    }

    fn has(&self, tree: &Tree, node: Node) -> bool {
        let is_under = |tops: &[Node]| {
            let before = tops[..tops.partition_point(|&top| top <= node)].last();
            before.is_some_and(|&top| tree.retained(top).contains(&node))
        };
        is_under(self.tops) && !is_under(self.apart)
    }
}

/// Fills in what the graph's keys tell of the owners.
pub fn add_keys(heap: &Heap, bytes: &Weights, owners: &mut [Owner]) {
    if !heap.file.head.keys {
        return;
    }
    let maps = Maps::new(heap);
    let mut all_tops = Vec::from_iter(owners.iter().flat_map(|owner| owner.tops.iter().copied()));
    all_tops.sort_unstable();
    for owner in owners {
        let (mut tops, apart) = (owner.tops.clone(), apart(heap, &owner.tops, &all_tops));
        tops.sort_unstable();
        let scope =
            &Scope { contents: Contents::new(heap, bytes, &apart), tops: &tops, apart: &apart };
        if let [top] = owner.tops[..] {
            owner.under_keys = maps.keys_above(top);
        }
        let least = (owner.retained_bytes / LARGE).max(1);
        maps.describe(scope, (&tops, None), least, &mut owner.keys);
    }
}

/// The outermost of `all_tops` that lie below `tops`, in order.
fn apart(heap: &Heap, tops: &[Node], all_tops: &[Node]) -> Vec<Node> {
    let mut apart = Vec::new();
    for &top in tops {
        let (mut from, end) = (top + 1, heap.tree.retained(top).end);
        let next = |from| all_tops.get(all_tops.partition_point(|&it| it < from));
        while let Some(&inner) = next(from).filter(|&&inner| inner < end) {
            apart.push(inner);
            from = heap.tree.retained(inner).end;
        }
    }
    apart.sort_unstable();
    apart
}

impl<'a> Maps<'a> {
    fn new(heap: &'a Heap) -> Self {
        let (classes, tree) = (&heap.file.classes, heap.tree);
        let pair = |class: &Class| {
            let references = class.fields.iter().enumerate().map(|(at, it)| (&*it.name, Some(at)));
            let primitives = lineage(classes, class).flat_map(|class| &class.primitives);
            let fields = Vec::from_iter(references.chain(primitives.map(|it| (&*it.name, None))));
            let pair = Pair::of(&class.name, fields.into_iter()).filter(|it| it.may_be_entry)?;
            Some([pair.key, pair.value])
        };
        let found = tree.marks.keys.iter().copied().zip(&heap.file.keys);
        let is_whole = |&([holder, element], key): &(Entry, &Key)| {
            holder != ROOT && (element == ROOT) == (key.element == 0)
        };
        let mut keys = FxHashMap::from_iter(found.filter(is_whole));
        // Most of many small tables have no key in the sample, and are known by their field.
        let field = |array| {
            let Reference { from, slot, .. } = tree.first_incoming(array);
            (from != ROOT).then(|| (heap.sort(from), slot))
        };
        let arrays =
            Vec::from_iter(keys.keys().filter(|entry| entry[1] != ROOT).map(|entry| entry[0]));
        let fields = FxHashSet::from_iter(
            arrays.iter().filter_map(|&array| field(array)).filter(|it| it.1.index().is_some()),
        );
        let is_alike = |&node: &Node| {
            heap.shape(node).is_array() && field(node).is_some_and(|it| fields.contains(&it))
        };
        let alike = (1..if fields.is_empty() { 1 } else { tree.nodes() }).filter(is_alike);
        let tables = arrays
            .into_iter()
            .chain(alike)
            .flat_map(|array| [array, tree.first_incoming(array).from])
            .collect();
        // A value that a table has under several keys belongs to none of them.
        keys.retain(|&[array, element], _| {
            element == ROOT
                || tree.incoming(element).filter(|it| { it.from } == array).nth(1).is_none()
        });
        Self { heap, keys, pairs: classes.iter().map(pair).collect(), tables }
    }

    #[inline]
    fn pair(&self, node: Node) -> Option<[Option<usize>; 2]> {
        let pair = self.pairs.get(self.heap.tree.class(node) as usize).copied()??;
        (node != ROOT && !self.tables.contains(&node)).then_some(pair)
    }

    /// The entry whose key or value the reference is.
    #[inline]
    fn entry_of(&self, Reference { from, to, slot }: Reference) -> Option<Entry> {
        if slot == Slot::ELEMENT {
            return self.tables.contains(&from).then_some([from, to]);
        }
        self.pair(from)?.contains(&Some(slot.index()?)).then_some([from, ROOT])
    }

    /// The entries that have the node. If they are several, each gives way to the outermost entry that has it
    /// in turn, as the node of a cache does to that of its map.
    fn holders(&self, node: Node, found: &mut Vec<Entry>) {
        let tree = self.heap.tree;
        let entries =
            |node| tree.incoming(node).take(MOST_HOLDERS + 1).filter_map(|it| self.entry_of(it));
        found.clear();
        found.extend(entries(node));
        if found.len() > MOST_HOLDERS {
            found.clear();
        } else if found.len() > 1 {
            let common = tree.dominator(node);
            for entry in found.iter_mut() {
                let above = self.dominators(entry[0]).take_while(|&it| it != common);
                *entry = above.filter_map(|it| entries(it).next()).last().unwrap_or(*entry);
            }
            found.sort_unstable();
            found.dedup();
        }
    }

    /// The node and its nearest dominators.
    fn dominators(&self, node: Node) -> impl Iterator<Item = Node> {
        let above = std::iter::successors(Some(node), |&it| Some(self.heap.tree.dominator(it)));
        above.take_while(|&it| it != ROOT).take(MOST_STEPS)
    }

    /// The keys under which the object is, the outermost first.
    fn keys_above(&self, top: Node) -> Vec<String> {
        let mut holders = Vec::new();
        let keys = self.dominators(top).filter_map(|node| {
            self.holders(node, &mut holders);
            holders.iter().find_map(|entry| Some(self.keys.get(entry)?.text.clone()))
        });
        let mut keys = Vec::from_iter(keys);
        keys.dedup();
        keys.truncate(MOST_KEYS_ABOVE);
        keys.reverse();
        keys
    }

    /// Adds the outermost maps under `tops` that have `least` bytes, and those under a key that has most of one.
    fn describe(
        &self,
        scope: &Scope,
        (tops, within): (&[Node], Option<&str>),
        least: u64,
        found: &mut Vec<MapKeys>,
    ) {
        let mut maps = self.by_field(self.charges(scope, tops));
        let bytes = |map: &Map| map.entries.iter().map(|it| it.1).sum::<u64>();
        maps.retain(|map| bytes(map) >= least);
        maps.sort_by_cached_key(|map| (Reverse(bytes(map)), map.name.clone()));
        for Map { name, entries } in maps {
            let key = |entry: &Entry| self.keys.get(entry).copied();
            let weighed = entries.iter().map(|it| keys::Entry { bytes: it.1, key: key(&it.0) });
            let summary = keys::summarise(name, &Vec::from_iter(weighed));
            let Some(summary) = summary.filter(|_| found.len() < MOST_MAPS) else { continue };
            let most = entries.iter().find(|it| 2 * it.1 > summary.bytes && it.1 >= least);
            found.push(MapKeys { within: within.map(str::to_owned), ..summary });
            if let Some((entry, key)) = most.and_then(|it| Some((it.0, key(&it.0)?)))
                && let Some(value) = self.value(scope, entry)
            {
                self.describe(scope, (&[value], Some(&key.text)), least, found);
            }
        }
    }

    /// The heaviest object that only the entry has.
    fn value(&self, scope: &Scope, [holder, element]: Entry) -> Option<Node> {
        let tree = self.heap.tree;
        let is_held = |&node: &Node| self.entry_of(tree.first_incoming(node)).is_some();
        let held = tree.children(holder).filter(is_held).filter(|&it| scope.weight(it) > 0);
        if element == ROOT { held.max_by_key(|&it| scope.weight(it)) } else { Some(element) }
    }

    /// The outermost entries that have anything under `tops`, in order, with how much. An only top is
    /// looked into, whatever has it.
    fn charges(&self, scope: &Scope, tops: &[Node]) -> Vec<(Entry, u64)> {
        let tree = self.heap.tree;
        let (mut charges, mut holders) = (Vec::<(Entry, u64)>::new(), Vec::new());
        let mut charge = |entry, bytes| match charges.last_mut() {
            Some(last) if last.0 == entry => last.1 += bytes,
            _ => charges.push((entry, bytes)),
        };
        for &top in tops {
            let mut nodes = tree.retained(top);
            nodes.start += Node::from(tops.len() == 1);
            while let Some(node) = nodes.next() {
                let weight = scope.weight(node);
                if weight == 0 {
                    nodes.start = tree.retained(node).end;
                    continue;
                }
                self.holders(node, &mut holders);
                if holders.is_empty() {
                    self.pair(node).inspect(|_| charge([node, ROOT], tree.bytes(node)));
                    continue;
                }
                // Another row's map does not explain what one of this row's own does.
                if holders.len() > 1 && holders.iter().any(|it| scope.has(tree, it[0])) {
                    holders.retain(|it| scope.has(tree, it[0]));
                }
                // Each map has all of it, and the entries of one map share it.
                let is_shared = holders.len() > 1;
                let fields = holders.iter().filter(|_| is_shared).map(|it| self.field(it[0]).0);
                let fields = Vec::from_iter(fields);
                for (at, &entry) in holders.iter().enumerate() {
                    let sharers = fields.iter().filter(|&field| *field == fields[at]).count();
                    charge(entry, weight / sharers.max(1) as u64);
                }
                nodes.start = tree.retained(node).end;
            }
        }
        charges.sort_unstable();
        charges.dedup_by(|next, last| {
            last.1 += if next.0 == last.0 { next.1 } else { 0 };
            next.0 == last.0
        });
        charges.retain(|charge| charge.1 > 0);
        charges
    }

    fn by_field(&self, charges: Vec<(Entry, u64)>) -> Vec<Map> {
        let (heap, mut maps) = (self.heap, FxHashMap::<Field, Map>::default());
        for (entry, bytes) in charges {
            let (field, reference) = self.field(entry[0]);
            let map = maps.entry(field).or_insert_with(|| {
                let name = match reference.slot == Slot::UNNAMED {
                    true => {
                        [heap.class_name(reference.to), simple_name(&heap.class_name(reference.to))]
                    }
                    false => [identity(heap, reference), wording(heap, reference, true).link],
                };
                Map { name, entries: Vec::new() }
            });
            map.entries.push((entry, bytes));
        }
        maps.into_values().collect()
    }

    /// The program's field that has the entry's map. If there is none, as for a map in a map, the reference
    /// is an unnamed one to the map.
    fn field(&self, entry: Node) -> (Field, Reference) {
        let (heap, tree) = (self.heap, self.heap.tree);
        let is_inside = |node| self.pair(node).is_some() || heap.shape(node).is_array();
        let map = self.dominators(entry).find(|&node| !is_inside(node)).unwrap_or(entry);
        // Linked nodes that another index reaches too hang from whatever has both.
        let is_map = |node| heap.traits(node).is_collection || self.tables.contains(&node);
        let start = if is_map(map) { map } else { entry };
        let up = |it: &Reference| (it.from != ROOT).then(|| tree.first_incoming(it.from));
        let path = std::iter::successors(Some(tree.first_incoming(start)), up).take(MOST_STEPS);
        let mut path = path.take_while(|&it| it.from != ROOT && self.entry_of(it).is_none());
        let is_field = |&it: &Reference| {
            heap.can_be_blamed(it)
                && self.pair(it.from).is_none()
                && !self.tables.contains(&{ it.from })
        };
        let unnamed = Reference { from: map, to: map, slot: Slot::UNNAMED };
        let reference = path.find(is_field).unwrap_or(unnamed);
        ((heap.sort(reference.from), reference.slot), reference)
    }
}
