//! Chooses the reference on a path that a programmer should look at.

use super::heap::Heap;
use super::paths;
use super::steps::identity;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot};

/// How many members of a group are traced, to see what holds them all.
const MEMBERS_TRACED: usize = 4;

pub struct Blame {
    /// An index into the path.
    pub at: usize,
    /// Whether some members have another field or root to blame.
    pub is_example: bool,
}

/// For the last object of `path`: the last field that is the program's own, or else the root.
pub fn for_one(heap: &Heap, path: &[Reference]) -> usize {
    let can_be_blamed =
        |it: &Reference| it.from == ROOT || it.slot == Slot::FRAME || heap.can_be_blamed(*it);
    path.iter().rposition(can_be_blamed).unwrap_or(0)
}

/// For all `members`, to one of which `path` leads.
pub fn for_all(heap: &Heap, path: &[Reference], members: &[Node]) -> Blame {
    let at = for_one(heap, path);
    if members.len() == 1 {
        return Blame { at, is_example: false };
    }
    let (mut is_example, mut common) = (false, path.len());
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
            return Blame { at: above, is_example: false };
        }
    }
    Blame { at, is_example }
}
