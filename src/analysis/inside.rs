//! One owner from close up: all its classes, and all that refers to it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::dominators::{self, Details, Node, ROOT, Reference, Slot, Tier, Tree};
use super::owners::heap::Heap;
use super::owners::steps::{root_wording, steps, wording};
use super::owners::{Amount, Answer, Link, Share, Step, blame, paths};
use crate::graph::{Error, GraphFile};

/// So many kinds of references are traced to a root, and listed.
const MOST_REFERRERS: usize = 200;
/// How far above a collection's node the field that has the collection is looked for.
const MOST_STEPS: usize = 32;

/// Its fields are among those of `hookspot why --in TEXT --json`, which `docs/which-one.md` describes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inside {
    /// Largest first. They add up to the owner.
    pub classes: Vec<Share>,
    /// Those to the objects at its top come first, and then the most numerous.
    pub referrers: Vec<Referrer>,
    /// The references that none of `referrers` has.
    pub unlisted_references: u64,
}

/// The references of one kind that lead into an owner from outside.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Referrer {
    pub kind: Link,
    /// The field or the root, in words.
    pub link: String,
    pub references: u64,
    /// The class of what they lead to.
    pub class: String,
    /// Whether those objects are at the owner's top, and not deeper in it.
    pub is_to_top: bool,
    /// From a root through one of them. It is empty for a root.
    pub path: Vec<Step>,
}

/// About the most memory that [`inside`] adds to that of the tree.
pub fn memory_needed(file: &GraphFile) -> u64 {
    dominators::memory_to_load(file) + 2 * (file.end.objects + file.end.bridges)
}

/// For the owner with that index in `answer`, whose tree must be from [`Tree::build_numbered`].
pub fn inside(file: &GraphFile, tree: &Tree, answer: &Answer, at: usize) -> Result<Inside, Error> {
    let (heap, details) = (Heap::new(file, tree), Details::load(file, tree)?);
    let places = places(tree, answer, at);
    let mut found = Vec::from_iter(of_objects(&heap, &details, &places).into_values());
    found.sort_by_key(|&(it, count)| (places[it.to as usize], Reverse(count), it.from, it.to));
    let unlisted = found.split_off(found.len().min(MOST_REFERRERS));
    let mut referrers = Vec::from_iter(found.into_iter().map(|(reference, references)| {
        let mut path = paths::path(&heap, reference.from, None);
        path.push(reference);
        let words = wording(&heap, reference, references > 1);
        Referrer {
            kind: words.kind,
            link: words.link,
            references,
            class: heap.class_name(reference.to),
            is_to_top: places[reference.to as usize] == Place::Top,
            path: steps(&heap, &path, Some(blame::for_one(&heap, &path)), &[]),
        }
    }));
    referrers.extend(of_roots(&heap, &details, &places));
    referrers.sort_by_key(|it| (!it.is_to_top, Reverse(it.references)));
    Ok(Inside {
        classes: classes(&heap, &places),
        referrers,
        unlisted_references: unlisted.iter().map(|it| it.1).sum(),
    })
}

/// Where an object is, as seen from the owner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    Top,
    Within,
    /// The owner retains it, but another row has it.
    Apart,
    Outside,
}

impl Place {
    fn is_owned(self) -> bool {
        self <= Self::Within
    }
}

/// By node.
fn places(tree: &Tree, answer: &Answer, at: usize) -> Vec<Place> {
    let mut places = vec![Place::Outside; tree.nodes() as usize];
    let range = |node| node as usize..tree.retained(node).end as usize;
    for &top in &answer.owners[at].tops {
        places[range(top)].fill(Place::Within);
        places[top as usize] = Place::Top;
    }
    for &top in answer.owners.iter().flat_map(|owner| &owner.tops) {
        if places[top as usize] == Place::Within {
            places[range(top)].fill(Place::Apart);
        }
    }
    places
}

fn classes(heap: &Heap, places: &[Place]) -> Vec<Share> {
    let mut amounts = vec![Amount::default(); heap.classes.len()];
    for node in (1..heap.tree.nodes()).filter(|&node| places[node as usize].is_owned()) {
        let (amount, bytes) =
            (&mut amounts[heap.traits(node).family as usize], heap.tree.bytes(node));
        amount.objects += u64::from(bytes > 0);
        amount.bytes += bytes;
    }
    let found = heap.classes.iter().zip(amounts).filter(|(_, amount)| amount.objects > 0);
    let mut shares = Vec::from_iter(found.map(|(class, Amount { objects, bytes })| Share {
        class: class.name.clone(),
        objects,
        bytes,
    }));
    shares.sort_by(|a, b| (b.bytes, &a.class).cmp(&(a.bytes, &b.class)));
    shares
}

/// A field by the sort of its holder.
type Field = (u32, Slot);
/// The field, the program's field that leads to it, and the sort and the place of the target.
type Kind = (Field, Option<Field>, u32, Place);

/// For each kind of reference from a reachable object, the first and how many they are. Unlike the tree, this
/// has the weak ones too, and those from what only a local variable keeps.
fn of_objects(
    heap: &Heap,
    details: &Details,
    places: &[Place],
) -> FxHashMap<Kind, (Reference, u64)> {
    let (tree, mut found) = (heap.tree, FxHashMap::default());
    // The tree has what no root reaches as one row, into which nothing leads.
    let reachable = 1..tree.tier_nodes(Tier::Unreached).start;
    for from in reachable.filter(|&node| places[node as usize] == Place::Outside) {
        let class = tree.class(from) as usize;
        let mirror = Some((Slot::CLASS, tree.marks.mirrors[class]));
        let targets =
            details.references(from).chain(mirror.filter(|_| !tree.marks.permanent[class]));
        for (slot, to) in targets.filter(|&(_, to)| places[to as usize].is_owned()) {
            let reference = Reference { from, to, slot };
            let field = |it: Reference| (heap.sort(it.from), it.slot);
            let up =
                |it: &Reference| Some(tree.first_incoming(it.from)).filter(|it| it.from != ROOT);
            let mut above = std::iter::successors(Some(reference), up).take(MOST_STEPS);
            let blamed = above.find(|&it| heap.can_be_blamed(it)).map(field);
            let kind = (field(reference), blamed, heap.sort(to), places[to as usize]);
            found.entry(kind).or_insert((reference, 0)).1 += 1;
        }
    }
    found
}

fn of_roots(heap: &Heap, details: &Details, places: &[Place]) -> Vec<Referrer> {
    let mut found = FxHashMap::<_, (usize, Node, u64)>::default();
    let root = |index| heap.tree.marks.root(heap.file, index);
    for index in 0..heap.file.roots.len() {
        let node = details.node(root(index).object);
        if places[node as usize].is_owned() {
            let (_, link) = root_wording(heap, root(index), node, true);
            let kind = (link, heap.sort(node), places[node as usize]);
            found.entry(kind).or_insert((index, node, 0)).2 += 1;
        }
    }
    let mut found = Vec::from_iter(found.into_values());
    found.sort_unstable();
    let referrers = found.into_iter().map(|(index, node, references)| {
        let (kind, link) = root_wording(heap, root(index), node, references > 1);
        let (class, is_to_top) = (heap.class_name(node), places[node as usize] == Place::Top);
        Referrer { kind, link, references, class, is_to_top, path: Vec::new() }
    });
    referrers.collect()
}
