//! Chooses the reference on a path that a programmer should look at.

use super::heap::{Heap, ReferenceKind};
use super::paths;
use super::steps::identity;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot};

/// How many members of a group are traced, to see what holds them all.
const MEMBERS_TRACED: usize = 4;
/// How many references to an object are looked at, and how far up.
const MOST_HOLDERS: usize = 16;
const MOST_CLIMB: usize = 32;

/// Names of fields that say what a thing is made of, and not what it is for. Each may have an `s` at its end.
const VAGUE_FIELDS: [&str; 34] = [
    "array",
    "backing",
    "block",
    "buf",
    "buffer",
    "byte",
    "cache",
    "data",
    "delegate",
    "deque",
    "element",
    "entrie",
    "entry",
    "first",
    "head",
    "inner",
    "item",
    "key",
    "left",
    "list",
    "map",
    "node",
    "page",
    "queue",
    "ref",
    "right",
    "root",
    "second",
    "set",
    "stack",
    "table",
    "underlying",
    "value",
    "wrapped",
];
/// The fields in which the JDK has what a thread is to run.
const TASK_FIELDS: [&str; 4] = ["target", "task", "callable", "runnable"];

pub struct Blame {
    /// An index into the path.
    pub at: usize,
    /// Whether some members have another field or root to blame.
    pub is_example: bool,
    /// How many references of the path lead to all members.
    pub common: usize,
}

/// For the last object of `path`: the last field that a programmer knows, or else the root.
pub fn for_one(heap: &Heap, path: &[Reference]) -> usize {
    let is_it = |it: &Reference| it.from == ROOT || it.slot == Slot::FRAME || is_known(heap, *it);
    path.iter().rposition(is_it).unwrap_or(0)
}

/// For all `members`, to one of which `path` leads.
pub fn for_all(heap: &Heap, path: &[Reference], members: &[Node]) -> Blame {
    let at = for_one(heap, path);
    let (mut is_example, mut common) = (false, path.len());
    if members.len() == 1 {
        return Blame { at, is_example, common };
    }
    for &member in members.iter().rev().step_by(members.len().div_ceil(MEMBERS_TRACED)) {
        let other = paths::path(heap, member, None);
        is_example |= identity(heap, other[for_one(heap, &other)]) != identity(heap, path[at]);
        common = common.min(path.iter().zip(&other).take_while(|(a, b)| a == b).count());
    }
    // If each member is in a field of another element of one collection, that holds them all.
    let is_one_each = at == path.len() - 1 && (1..=at).contains(&common);
    if is_one_each && heap.traits(path[common].from).is_collection {
        let above = for_one(heap, &path[..common]);
        if above > 0 {
            return Blame { at: above, is_example: false, common };
        }
    }
    Blame { at, is_example, common }
}

/// Whether it is a field that a programmer would look for. That of a wrapper is not, nor the link of a chain.
pub fn is_known(heap: &Heap, reference: Reference) -> bool {
    match heap.can_be_blamed(reference) {
        true => !heap.is_link(reference) && !is_wrapped(heap, reference),
        false => is_task(heap, reference.from) && reference.slot.index().is_some(),
    }
}

/// Whether it is a field of a wrapper, and a better one has that.
fn is_wrapped(heap: &Heap, reference: Reference) -> bool {
    let up = |&node: &Node| Some(heap.tree.first_incoming(node).from).filter(|&it| it != ROOT);
    let above = std::iter::successors(Some(reference.from), up).take(MOST_CLIMB);
    let mut references = above.flat_map(|node| heap.tree.incoming(node).take(MOST_HOLDERS));
    is_of_wrapper(heap, reference)
        && references.any(|it| match heap.place(it) {
            ReferenceKind::Static { class, .. } => !heap.classes[class as usize].is_plumbing,
            _ => heap.can_be_blamed(it) && !is_of_wrapper(heap, it),
        })
}

/// A wrapper has no name, or it is called like a container, has one holder and says nothing by its field.
fn is_of_wrapper(heap: &Heap, reference: Reference) -> bool {
    let ReferenceKind::Field { declarer, name } = heap.place(reference) else { return false };
    let (traits, name) = (&heap.classes[declarer as usize], name.trim_start_matches('_'));
    let is_vague = VAGUE_FIELDS.contains(&name.strip_suffix('s').unwrap_or(name))
        || name.parse::<u8>().is_ok();
    let has_one_holder = || heap.tree.incoming(reference.from).nth(1).is_none();
    !traits.is_plumbing
        && (traits.is_anonymous || traits.is_container && is_vague && has_one_holder())
}

/// What a thread runs is no collection, even if it holds a chain and little else.
pub fn is_task(heap: &Heap, node: Node) -> bool {
    let is_run = |it: Reference| {
        matches!(heap.place(it), ReferenceKind::Field { declarer, name }
            if heap.classes[declarer as usize].is_plumbing && TASK_FIELDS.contains(&name))
    };
    heap.traits(node).is_own_collection && heap.tree.incoming(node).take(MOST_HOLDERS).any(is_run)
}
