//! Cuts the merged tree into the owners that have changed.
//!
//! As in `why`, a few objects are opened into their fields, and many of one kind are one row or stay with
//! their collection. A row is the deepest such branch that has changed enough, without the rows below it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::answer::{OwnerChange, PartChange};
use super::classes::Names;
use super::merged::{Merged, NEW, OLD};
use crate::analysis::dominators::{ROOT, Tier};
use crate::analysis::growth::candidates::{Candidate, accumulates};
use crate::analysis::growth::fold::{BranchId, Kind, Measure, STRONG, tier_of};
use crate::analysis::growth::size::Size;
use crate::analysis::growth::suspects;
use crate::analysis::names::source_name;
use crate::analysis::owners::steps::identity;
use crate::analysis::owners::{Owner, blame};
use crate::analysis::trend::{Judgement, Trend};

/// Objects are many of one kind if none has one part in so many of what they retain.
const FEW: i64 = 10;
const MOST_PARTS: usize = 3;

/// A place in the merged tree, with its old and new size.
struct Cut {
    at: usize,
    sizes: [Size; 2],
}

fn change([old, new]: [Size; 2]) -> i64 {
    (new - old).bytes + (new - old).native_bytes
}

fn add([a, b]: [Size; 2], [c, d]: [Size; 2]) -> [Size; 2] {
    [a + c, b + d]
}

pub fn changes(merged: &Merged, names: &Names, least: u64) -> Vec<OwnerChange> {
    let cuts = cuts(merged, least);
    // What one field is to blame for is one row, even if what it has is of another class now. But two objects
    // that have that field, and that have each stayed in their own place, are two owners.
    let has_stayed = |group: &[&Cut]| {
        group.iter().all(|it| {
            merged.pairs[it.at].ids.iter().all(Option::is_some) && merged.link(it.at).is_some()
        })
    };
    let mut rows = Vec::<(Vec<&Cut>, Owner)>::new();
    for (group, owner) in [NEW, OLD].into_iter().flat_map(|side| describe(merged, &cuts, side)) {
        let is_same = |(known, other): &(Vec<&Cut>, Owner)| {
            (&other.holder, &other.name) == (&owner.holder, &owner.name)
                && (other.key == owner.key || !has_stayed(known) || !has_stayed(&group))
        };
        match rows.iter_mut().find(|it| is_same(it)) {
            Some((known, _)) => known.extend(group),
            None => rows.push((group, owner)),
        }
    }
    let parts = parts(merged, names, &cuts, &rows);
    let changes = rows.into_iter().zip(parts).map(|((group, mut owner), [classes, mut fields])| {
        let [old, new] = group.iter().map(|it| it.sizes).fold(Default::default(), add);
        (owner.retained_bytes, owner.retained_objects) = (new.bytes as u64, new.objects as u64);
        owner.native_bytes = new.native_bytes as u64;
        fields.remove(&owner.holder);
        let Size { bytes, objects, native_bytes, .. } = new - old;
        OwnerChange {
            owner,
            bytes_change: bytes,
            objects_change: objects,
            native_bytes_change: native_bytes,
            changed_classes: largest(classes, bytes.signum()),
            changed_fields: largest(fields, bytes.signum()),
            changed_names: Vec::new(),
        }
    });
    let mut changes = Vec::from_iter(changes);
    changes.retain(|it| it.all_bytes_change().unsigned_abs() >= least);
    changes.sort_by_key(|it| Reverse(it.all_bytes_change()));
    for at in 0..changes.len() {
        changes[at].owner.distinction = distinction(&changes, &changes[at].owner);
    }
    changes
}

/// If another row has its title: the nearest reference above the one to blame that only its own path has.
fn distinction(changes: &[OwnerChange], owner: &Owner) -> Option<String> {
    let is_twin =
        |it: &&Owner| (&it.holder, &it.name) == (&owner.holder, &owner.name) && it.key != owner.key;
    let twins = Vec::from_iter(changes.iter().map(|it| &it.owner).filter(is_twin));
    let is_own = |link: &str| twins.iter().flat_map(|it| &it.path).all(|it| it.link != link);
    let mut above = owner.path.iter().rev().skip_while(|it| !it.blamed);
    let via = above.find(|it| !twins.is_empty() && is_own(&it.link))?;
    Some(format!("via {}", via.link.trim_start_matches("static ")))
}

fn is_many(merged: &Merged, at: usize) -> bool {
    let mut measures = merged.measures(at);
    measures.sort_by_key(|it| it.all.weight());
    let is_even = |it: &Measure| FEW * i64::from(it.largest) < it.all.objects;
    measures.iter().any(is_even) || accumulates(measures[0], measures[1])
}

fn cuts(merged: &Merged, least: u64) -> Vec<Cut> {
    let count = merged.pairs.len();
    let (mut is_open, mut may_be_row) = (vec![false; count], vec![false; count]);
    for (at, pair) in merged.pairs.iter().enumerate() {
        let Some(parent) = pair.parent else {
            is_open[at] = at == STRONG as usize;
            may_be_row[at] = tier_of(at as BranchId).is_some_and(|it| it != Tier::Unreached);
            continue;
        };
        if is_open[parent] {
            let is_element = merged.latest(parent).1.kind == Kind::Collection;
            is_open[at] = !is_many(merged, at);
            may_be_row[at] =
                merged.link(at).map_or(!is_element, |(heap, it)| blame::is_known(heap, it));
        }
    }
    let mut rests = Vec::from_iter((0..count).map(|at| merged.own(at)));
    let mut cuts = Vec::new();
    for at in (0..count).rev() {
        if may_be_row[at] && change(rests[at]).unsigned_abs() >= least {
            cuts.push(Cut { at, sizes: rests[at] });
        } else if let Some(parent) = merged.pairs[at].parent {
            rests[parent] = add(rests[parent], rests[at]);
        }
    }
    cuts
}

/// Joins and names the cuts that are larger in one graph, or that only it has.
fn describe<'a>(merged: &Merged, cuts: &'a [Cut], side: usize) -> Vec<(Vec<&'a Cut>, Owner)> {
    let chosen = cuts.iter().filter_map(|cut| {
        let ids = merged.pairs[cut.at].ids;
        let larger = if change(cut.sizes) > 0 { NEW } else { OLD };
        ids[side].filter(|_| side == larger || ids[larger].is_none()).map(|id| (cut, id))
    });
    let (chosen, candidates): (Vec<_>, Vec<_>) = chosen
        .map(|(cut, branch)| {
            let gain = change(cut.sizes).abs() as f64;
            let judgement = Judgement { trend: Trend::Growing, gain, ..Judgement::default() };
            let sizes = vec![Some(cut.sizes[1 - side]), Some(cut.sizes[side])];
            (cut, Candidate { branch, sizes, judgement, accumulates: is_many(merged, cut.at) })
        })
        .unzip();
    if candidates.is_empty() {
        return Vec::new();
    }
    let (heap, folded) = (&merged.sides[side].heap, &merged.sides[side].folded);
    let mut other = vec![None; folded.branches.len()];
    for (at, pair) in merged.pairs.iter().enumerate() {
        if let Some(id) = pair.ids[side] {
            other[id as usize] = merged.branch(at, 1 - side).map(|it| &it.measure);
        }
    }
    let owners = suspects::owners(heap, folded, &candidates, &other).into_iter();
    owners.map(|(group, owner)| (group.iter().map(|&it| chosen[it]).collect(), owner)).collect()
}

type Sums = FxHashMap<String, Size>;

/// For each row its changes by class, and by the nearest field that could be blamed.
fn parts(
    merged: &Merged,
    names: &Names,
    cuts: &[Cut],
    rows: &[(Vec<&Cut>, Owner)],
) -> Vec<[Sums; 2]> {
    let mut tops = FxHashMap::from_iter(cuts.iter().map(|it| (it.at, None)));
    for (row, (group, _)) in rows.iter().enumerate() {
        tops.extend(group.iter().map(|it| (it.at, Some(row))));
    }
    let mut sums = vec![<[Sums; 2]>::default(); rows.len()];
    let mut places = Vec::with_capacity(merged.pairs.len());
    for (at, pair) in merged.pairs.iter().enumerate() {
        let (row, field) = match (tops.get(&at), pair.parent) {
            (Some(&row), _) => (row, None),
            (None, Some(parent)) => {
                let (row, field) = places[parent];
                let link = merged.link(at).filter(|(heap, it)| blame::is_known(heap, *it));
                (row, link.or(field))
            }
            (None, None) => (None, None),
        };
        places.push((row, field));
        let ([old, new], (side, branch)) = (merged.own(at), merged.latest(at));
        let Some(row) = row.filter(|_| old.bytes != new.bytes && branch.example != ROOT) else {
            continue;
        };
        let class = source_name(names.of(side, merged.sides[side].heap.tree.class(branch.example)));
        let keys = [Some(class.into()), field.map(|(heap, link)| identity(heap, link))];
        for (sums, key) in sums[row].iter_mut().zip(keys) {
            if let Some(key) = key {
                let sum = sums.entry(key).or_default();
                *sum = *sum + new - old;
            }
        }
    }
    sums
}

/// Those that have changed most in the direction of `sign`.
fn largest(sums: Sums, sign: i64) -> Vec<PartChange> {
    let mut sums = Vec::from_iter(sums.into_iter().filter(|it| sign * it.1.bytes > 0));
    sums.sort_unstable_by(|a, b| (sign * b.1.bytes, &a.0).cmp(&(sign * a.1.bytes, &b.0)));
    let part = |(name, it): (String, Size)| PartChange {
        name,
        objects_change: it.objects,
        bytes_change: it.bytes,
    };
    sums.into_iter().take(MOST_PARTS).map(part).collect()
}
