//! Charges an array that has just been replaced to the holder of its replacement.
//!
//! A hash table that is half way through its resizing has its entries in two arrays, one of which only a
//! local variable keeps. That is the new one if the table takes it last, or had not yet when it was read. A graph
//! of format 1, which is not of one moment, may also have the old array of any map or list whose holder has since moved on.

use std::cmp::Reverse;
use std::mem;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::kinds::NOTABLE_BYTES;
use super::node::{Node, ROOT};
use super::reference::{Slot, Tier};
use super::search::{LooseArray, Spanning};
use crate::graph::{ClassId, GraphFile, RootKind, Shape, Source};

/// How far an element may be from the array that has it now, as in the bucket of a hash table.
const HOPS: usize = 16;
/// How many times an array may have doubled.
const DOUBLINGS: u32 = 4;

pub fn charge_to_holders(file: &GraphFile, graph: &mut Spanning) {
    let loose = mem::take(&mut graph.loose);
    let is_of_one_moment = matches!(file.head.source, Source::Hprof | Source::FullGc);
    if loose.is_empty() {
        return;
    }
    let held = (!is_of_one_moment && file.end.closing.is_none()).then(|| Held::new(file, graph));
    for array in &loose {
        let replacement = match &held {
            Some(held) => by_elements(graph, array).or_else(|| held.by_size(file, graph, array)),
            None if graph.tier(array.node) == Tier::Stack => by_frame(file, graph, array.node),
            None => None,
        };
        let holder = replacement.map_or(ROOT, |new| graph.rows.parent(new));
        if holder != ROOT && holder < array.node {
            graph.rows.regraft(array.node..array.node + 1, |_| Some((holder, Slot::REPLACED)));
        }
    }
}

/// The table of twice or half the size that a method has beside the `loose` one.
fn by_frame(file: &GraphFile, graph: &Spanning, loose: Node) -> Option<Node> {
    let (rows, class) = (&graph.rows, graph.rows.class(loose));
    if !is_table(file, class) {
        return None;
    }
    let is_double = |old, new| {
        doubled(file, class, rows.size(old), 1).is_some_and(|it| it.contains(&rows.size(new)))
    };
    let locals = file.roots.iter().filter(|root| root.kind == RootKind::Local);
    let locals = locals.zip(graph.marks.locals.iter().copied());
    let frame = locals.clone().find(|it| it.1 == loose && it.0.method.is_some())?.0;
    let beside = locals.filter(|it| (it.0.thread, &it.0.method) == (frame.thread, &frame.method));
    let mut tables = beside.map(|it| it.1).filter(|&it| rows.class(it) == class);
    tables.find(|&it| is_double(loose, it) || is_double(it, loose))
}

/// The sizes of an array of references that has doubled so many times, give or take an element or two.
fn doubled(file: &GraphFile, class: ClassId, size: u64, times: u32) -> Option<RangeInclusive<u64>> {
    let Shape::ReferenceArray { header, .. } = file.shapes[class as usize] else { return None };
    let header = u64::from(header).next_multiple_of(file.head.alignment.into());
    let elements = size.saturating_sub(header) << times;
    Some(elements..=elements + 2 * header)
}

/// The array of a hash table has a class of its own.
fn is_table(file: &GraphFile, class: ClassId) -> bool {
    !file.classes[class as usize].name.ends_with("java.lang.Object;")
}

/// An array of the same class whose holder has most of the elements. A list that is copied all the
/// time may have left several, each with some.
fn by_elements(graph: &Spanning, old: &LooseArray) -> Option<Node> {
    let class = graph.rows.class(old.node);
    let mut votes = FxHashMap::<Node, (Node, usize)>::default();
    for &element in &old.sample {
        let up = |&node: &Node| Some(graph.rows.parent(node)).filter(|&up| up != ROOT);
        let mut ancestors = std::iter::successors(Some(element), up).skip(1).take(HOPS);
        let array = ancestors.find(|&node| graph.rows.class(node) == class);
        if let Some(array) = array.filter(|&array| array != old.node) {
            votes.entry(graph.rows.parent(array)).or_insert((array, 0)).1 += 1;
        }
    }
    let (new, count) = votes.into_values().max_by_key(|&(node, count)| (count, Reverse(node)))?;
    // A local variable may well hold a copy of its own, so there the other must be the newer.
    let is_plausible = graph.tier(old.node) == Tier::Unreached || graph.rows.bytes(new) == 0;
    (2 * count > old.sample.len() && is_plausible).then_some(new)
}

/// The large arrays that have a strong holder, as class, size and node, in that order.
struct Held {
    old: Vec<(ClassId, u64, Node)>,
    bridges: Vec<(ClassId, u64, Node)>,
}

impl Held {
    fn new(file: &GraphFile, graph: &Spanning) -> Self {
        let Spanning { rows, tiers, .. } = graph;
        let mut held = Self { old: Vec::new(), bridges: Vec::new() };
        for node in (1..tiers[Tier::Soft as usize]).filter(|&it| rows.size(it) >= NOTABLE_BYTES) {
            let (class, is_bridge) = (rows.class(node), rows.bytes(node) == 0);
            let list = match file.shapes[class as usize] {
                shape if shape.is_array() && is_bridge => &mut held.bridges,
                Shape::ReferenceArray { .. } => &mut held.old,
                _ => continue,
            };
            if rows.parent(node) != ROOT {
                list.push((class, rows.size(node), node));
            }
        }
        held.old.sort_unstable();
        held.bridges.sort_unstable();
        held
    }

    /// For an array whose elements tell nothing: a hash table is emptied as it is resized.
    fn by_size(&self, file: &GraphFile, graph: &Spanning, old: &LooseArray) -> Option<Node> {
        let (class, size) = (graph.rows.class(old.node), graph.rows.size(old.node));
        // The one holder of all arrays of that class in a range of sizes.
        let only = |list: &[(ClassId, u64, Node)], low: u64, high: u64| {
            let rest = &list[list.partition_point(|it| (it.0, it.1) < (class, low))..];
            let found = &rest[..rest.partition_point(|it| (it.0, it.1) <= (class, high))];
            let holder = |it: &(ClassId, u64, Node)| graph.rows.parent(it.2);
            let first = found.first().filter(|_| found.len() <= 64)?;
            found.iter().all(|it| holder(it) == holder(first)).then_some(first.2)
        };
        let exactly = |list, times| {
            doubled(file, class, size, times).and_then(|it| only(list, *it.start(), *it.end()))
        };
        let bridge = (1..=DOUBLINGS).find_map(|times| exactly(&self.bridges, times));
        // A table that was half way through its resizing has its replacement in the snapshot.
        let found = bridge.or_else(|| exactly(&self.old, 1).filter(|_| is_table(file, class)));
        if found.is_some() {
            return found;
        }
        let is_unreached = graph.tier(old.node) == Tier::Unreached;
        only(&self.bridges, size, size << 2).filter(|_| is_unreached)
    }
}
