//! Turns the largest rows into owners.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::{Amount, Link, Owner, Part, Share, Step};
use super::blame::{self, Blame};
use super::contents::Contents;
use super::groups::{Group, Sorter};
use super::heap::Heap;
use super::paths::{self, Path};
use super::rows::{self, Row};
use super::steps::{identity, key, steps, wording};
use super::weights::Weights;
use super::{twins, which};
use crate::analysis::dominators::{Node, ROOT, Reference, Slot, Tier};
use crate::analysis::native::Bytes;

const MOST_CLASSES: usize = 3;
/// A frame may have an owner by an object so many references above the one to blame.
const FRAME_DISTANCE: usize = 3;
const MOST_OTHER_PATHS: usize = 3;
/// How many other holders are traced to a root, to find those paths.
const MOST_TRACED: usize = 16;

const MOST_PARTS: usize = 5;
const MOST_DEPTH: usize = 32;

pub struct Describer<'a> {
    pub heap: &'a Heap<'a>,
    /// What the rows were ranked by.
    pub weights: &'a Weights<'a>,
    pub bytes: &'a Weights<'a>,
    pub depth: usize,
}

impl Describer<'_> {
    /// A row that is not among the `top` goes back into the nearest one around it that is.
    pub fn owners(&self, mut rows: Vec<Row>, top: usize) -> Vec<Owner> {
        let least = rows::least_weight(self.weights);
        let homes = twins::join(self.heap, &mut rows, least);
        let mut shown: Vec<_> =
            (0..rows.len()).filter(|&it| rows[it].net_weight >= least).collect();
        shown.sort_by_key(|&index| Reverse(rows[index].net_weight));
        shown.truncate(top);
        let mut apart: FxHashMap<_, Vec<Node>> = shown.iter().map(|&it| (it, Vec::new())).collect();
        let mut wholes = FxHashMap::<_, Group>::default();
        let mut are_joined = FxHashMap::default();
        for (index, &home) in homes.iter().enumerate() {
            if !apart.contains_key(&home) {
                continue;
            }
            let Group { members, dependents, .. } = std::mem::take(&mut rows[index].group);
            let around = std::iter::successors(rows[index].within, |&it| rows[it].within);
            let nearest = around.map(|it| homes[it]).find(|it| apart.contains_key(it));
            if let Some(tops) = nearest.and_then(|it| apart.get_mut(&it)) {
                tops.extend(members.iter().chain(&dependents));
            }
            // Only the members of a group need be traced, to see what they have in common.
            *are_joined.entry(home).or_insert(true) &= members.len() == 1;
            let whole = wholes.entry(home).or_default();
            whole.members.extend(members);
            whole.dependents.extend(dependents);
        }
        apart.values_mut().for_each(|tops| tops.sort_unstable());
        let mut owners = Vec::from_iter(shown.iter().map(|index| {
            let mut group = wholes.remove(index).unwrap_or_default();
            group.members.sort_unstable();
            let row = Row { group, ..rows[*index] };
            let (weight, mut owner) = self.describe(&row, &apart[index], are_joined[index]);
            self.divide(&mut owner, &row, &apart[index]);
            owner.tops = row.group.members;
            owner.tops.extend(row.group.dependents);
            (weight, owner)
        }));
        owners.sort_by_key(|&(weight, _)| Reverse(weight));
        let mut owners = Vec::from_iter(owners.into_iter().map(|(_, owner)| owner));
        twins::distinguish(&mut owners);
        owners
    }

    /// Gives the owner its splits. It keeps no name that only some of its members have.
    fn divide(&self, owner: &mut Owner, row: &Row, apart: &[Node]) {
        if self.weights.is_by_bytes() && self.heap.names.are_any() {
            let contents = Contents::new(self.heap, self.bytes, apart);
            let levels = contents.levels(&row.group.members);
            owner.splits = which::splits(self.heap, &contents, &levels, owner.retained_bytes);
            let mut shares = owner.splits.iter().flat_map(|split| &split.shares);
            owner.name.take_if(|name| shares.any(|share| share.name == *name));
        }
    }

    /// With its weight. `apart` are the tops, in order, of what is to be left out of it.
    pub fn owner(&self, row: &Row, apart: &[Node]) -> (u64, Owner) {
        self.describe(row, apart, false)
    }

    /// The members of a row that `is_joined` are known to have one path and one name.
    fn describe(&self, row: &Row, apart: &[Node], is_joined: bool) -> (u64, Owner) {
        let (heap, Group { members, dependents, .. }) = (self.heap, &row.group);
        let contents = Contents::new(heap, self.weights, apart);
        let mut levels = contents.levels(members);
        let tip = contents.heaviest(&levels[levels.len() - 1].members);
        let path = paths::path(heap, tip, None);
        let is_top = |it: &Reference| {
            heap.tree.retained(it.to).contains(&tip) && members.binary_search(&{ it.to }).is_ok()
        };
        let to_top = &path[..=path.iter().position(is_top).unwrap_or(path.len() - 1)];
        let top = to_top[to_top.len() - 1].to;
        let traced = if row.tier.is_none() && !is_joined { &members[..] } else { &[top] };
        let Blame { at: blamed, is_example, common } = blame::for_all(heap, to_top, traced);
        let instances = levels[0].members.len() as u64;
        // The JDK's list of virtual threads is not to blame for what is on their stacks.
        let frame = path[blamed..].iter().position(|it| it.slot == Slot::FRAME);
        let path_steps = steps(heap, &path, Some(blamed + frame.unwrap_or(0)), &levels);
        levels.clear();

        let (kind, holder) = holder(row.tier, &path_steps);
        let name =
            row.tier.is_none().then(|| which::name(heap, &to_top[..common], blamed)).flatten();
        let weight: u64 = members.iter().chain(dependents).map(|&node| contents.weight(node)).sum();
        // A frame has the owner if it has an object on the path that is about the same thing.
        let near = path.iter().enumerate().skip(blamed.saturating_sub(FRAME_DISTANCE));
        let handles = near.filter(|&(at, it)| {
            let is_alike = (weight / 3..=weight * 2).contains(&self.weights.of(it.to));
            row.tier.is_none() && (is_alike || (blamed..common).contains(&at))
        });
        let handles = Vec::from_iter(handles.map(|(_, it)| it.to));
        let tally = self.tally(&contents, members.iter().chain(dependents));
        let is_on_stack = matches!(path_steps[0].kind, Link::Local) || frame.is_some();
        let owner = Owner {
            key: if row.tier.is_some() { holder.clone() } else { key(heap, to_top) },
            holder,
            holder_is_example: is_example,
            kind,
            class: heap.class_name(top),
            instances,
            name: name.map(str::to_owned),
            distinction: None,
            splits: Vec::new(),
            threads_at_work: heap.frames.threads(&heap.labels, &handles),
            retained_bytes: tally.all.bytes,
            retained_objects: tally.all.objects,
            uncertain_bytes: heap.doubts.of(tally.nodes, is_on_stack),
            listed_apart_bytes: apart.iter().map(|&node| self.bytes.of(node)).sum(),
            inferred_bytes: tally.inferred_bytes,
            native_bytes: tally.native.resident,
            native_allocated_bytes: tally.native.allocated,
            native_doubtful_bytes: tally.native.doubtful,
            native_allocations: Vec::new(),
            matched: self.weights.is_by_class().then_some(tally.matched),
            mostly: tally.mostly,
            together: self.together(dependents),
            keys: Vec::new(),
            under_keys: Vec::new(),
            path: path_steps,
            other_paths: if row.tier.is_some() { Vec::new() } else { self.others(to_top, blamed) },
            parts: self.parts(&contents, apart, members, self.depth.min(MOST_DEPTH)),
            tops: Vec::new(),
        };
        (if self.weights.is_by_bytes() { owner.retained_bytes } else { weight }, owner)
    }

    fn tally<'a>(&self, contents: &Contents, tops: impl Iterator<Item = &'a Node>) -> Tally {
        let (heap, tree) = (self.heap, self.heap.tree);
        let mut tally = Tally::default();
        let mut classes = vec![Amount::default(); heap.classes.len()];
        for &top in tops {
            contents.ranges(top, |nodes| {
                tally.nodes.extend((!heap.doubts.are_none()).then(|| nodes.clone()));
                tally.native = tally.native + heap.native().of(nodes.clone());
                for node in nodes {
                    let (amount, bytes) =
                        (&mut classes[tree.class(node) as usize], tree.bytes(node));
                    amount.objects += u64::from(bytes > 0);
                    amount.bytes += bytes;
                    if tree.first_incoming(node).slot == Slot::REPLACED {
                        tally.inferred_bytes += self.bytes.of(node);
                    }
                }
            });
        }
        let mut families = FxHashMap::<_, Amount>::default();
        for (class, amount) in (0..).zip(classes).filter(|(_, amount)| amount.objects > 0) {
            let family = families.entry(heap.classes[class as usize].family).or_default();
            let matched = self.weights.chooses(class).then_some(&mut tally.matched);
            for sum in [family, &mut tally.all].into_iter().chain(matched) {
                sum.objects += amount.objects;
                sum.bytes += amount.bytes;
            }
        }
        let mut families: Vec<_> = families.into_iter().collect();
        families.sort_unstable_by_key(|&(family, amount)| (Reverse(amount.bytes), family));
        for (family, Amount { objects, bytes }) in families.into_iter().take(MOST_CLASSES) {
            let class = heap.classes[family as usize].name.clone();
            tally.mostly.push(Share { class, objects, bytes });
        }
        tally
    }

    /// The classes of the dependents that retain the most.
    fn together(&self, dependents: &[Node]) -> Vec<Share> {
        let mut sorter = Sorter::new();
        for &node in dependents {
            sorter.add(self.heap.sort(node), node, self.bytes.of(node));
        }
        let groups = sorter.heaviest_first().into_iter().take(MOST_CLASSES);
        let shares = groups.map(|Group { members, weight, .. }| {
            let (class, objects) = (self.heap.class_name(members[0]), members.len() as u64);
            Share { class, objects, bytes: weight }
        });
        shares.collect()
    }

    /// Paths through other fields to the owner, or to the last shared object above it that the
    /// blamed field leads to.
    fn others(&self, path: &[Reference], blamed: usize) -> Vec<Vec<Step>> {
        let heap = self.heap;
        let is_shared = |it: &Reference| {
            let is_root = heap.origin(it.to).is_some() && heap.mirrored(it.to).is_none();
            let is_inside = it.from != ROOT && heap.tree.dominator(it.to) != ROOT && {
                heap.traits(heap.tree.dominator(it.to)).is_collection
            };
            !is_inside && heap.tree.incoming(it.to).take(2).count() + usize::from(is_root) > 1
        };
        let Some(taken) = path[blamed..].iter().rev().take(64).copied().find(is_shared) else {
            return Vec::new();
        };
        let node = taken.to;
        let culprit = |path: &[Reference]| {
            let at = blame::for_one(heap, path);
            (at, identity(heap, path[at]))
        };
        let mut seen = FxHashSet::from_iter([culprit(path).1]);
        let mut tried = FxHashMap::<_, usize>::default();
        let holders = heap.tree.incoming(node).take(10_000).filter(|&it| {
            let count = tried.entry((heap.sort(it.from), it.slot)).or_default();
            *count += 1;
            it != taken && *count <= 4
        });
        let traced = holders.take(MOST_TRACED).filter_map(|last| {
            let mut path = paths::path(heap, last.from, Some(node));
            let is_around = path.iter().all(|it| it.to != node);
            path.push(last);
            is_around.then_some(path)
        });
        let root = Reference { from: ROOT, to: node, slot: Slot::UNNAMED };
        let as_root = heap.origin(node).filter(|_| taken.from != ROOT).map(|_| vec![root]);
        let mut found: Vec<Path> = as_root.into_iter().chain(traced).collect();
        found.sort_by_key(|path| (blame::for_one(heap, path) == 0, path.len()));
        let distinct = found.iter().filter_map(|path| {
            let (at, field) = culprit(path);
            seen.insert(field).then(|| steps(heap, path, Some(at), &[]))
        });
        distinct.take(MOST_OTHER_PATHS).collect()
    }

    fn parts(
        &self,
        contents: &Contents,
        apart: &[Node],
        above: &[Node],
        depth: usize,
    ) -> Vec<Part> {
        if depth <= 1 {
            return Vec::new();
        }
        let (heap, bytes) = (self.heap, Contents::new(self.heap, self.bytes, apart));
        let whole: u64 = above.iter().map(|&node| contents.weight(node)).sum();
        let least = (whole / 100).max(rows::least_weight(self.weights));
        let groups = contents.below(above).into_iter().take(MOST_PARTS);
        let parts =
            groups.take_while(|group| group.weight >= least).map(|Group { members, .. }| {
                let first = heap.tree.first_incoming(members[0]);
                let is_direct = above.binary_search(&{ first.from }).is_ok();
                let link = match heap.traits(heap.tree.dominator(first.to)).is_collection {
                    true => "[element]".into(),
                    false if is_direct => wording(heap, first, true).link,
                    false => "[shared by its fields]".into(),
                };
                Part {
                    link,
                    class: heap.class_name(first.to),
                    instances: members.len() as u64,
                    retained_bytes: members.iter().map(|&node| bytes.weight(node)).sum(),
                    parts: self.parts(contents, apart, &members, depth - 1),
                }
            });
        parts.collect()
    }
}

#[derive(Default)]
struct Tally {
    all: Amount,
    matched: Amount,
    inferred_bytes: u64,
    native: Bytes,
    mostly: Vec<Share>,
    /// All of them, if the graph has doubts.
    nodes: Vec<Range<Node>>,
}

fn holder(tier: Option<Tier>, path: &[Step]) -> (Link, String) {
    let blamed = path.iter().find(|step| step.blamed).unwrap_or(&path[0]);
    match tier {
        Some(Tier::Soft) => (Link::Soft, "only soft references".into()),
        Some(Tier::Weak) => (Link::Weak, "only weak or phantom references".into()),
        Some(Tier::Final) => (Link::Finalizer, "the finalizer queue".into()),
        Some(_) => (Link::Unreached, "no root".into()),
        // What is left of a class without its large static fields.
        None if !blamed.blamed => {
            let class = blamed.field.as_ref().and_then(|field| field.rsplit_once('.'));
            (Link::Class, format!("class {}", class.unwrap_or_default().0))
        }
        None if blamed.kind == Link::Class => (Link::Class, blamed.class.clone()),
        None => (blamed.kind, blamed.field.clone().unwrap_or_else(|| blamed.link.clone())),
    }
}
