//! Sees to it that no two owners have one title: rows that nothing tells apart are joined, and
//! the others get a distinction.

use std::cmp::Reverse;
use std::mem;

use rustc_hash::FxHashMap;

use super::answer::{Owner, Step};
use super::blame::{self, Blame};
use super::heap::Heap;
use super::rows::Row;
use super::steps::{Wording, key, wording};
use super::{paths, which};
use crate::analysis::dominators::Node;
use crate::analysis::names::is_plumbing;

/// How many rows are traced to a root, the largest first, of those that look like another.
const MOST_TRACED: usize = 64;

/// Joins the rows that have one class, one path and one name, by moving their weight to the largest.
/// Gives for each row the one that it is in now.
pub fn join(heap: &Heap, rows: &mut [Row], least: u64) -> Vec<usize> {
    let is_large = |&it: &usize| rows[it].tier.is_none() && rows[it].net_weight >= least;
    let sort = |&it: &usize| heap.sort(rows[it].group.members[0]);
    let mut traced = Vec::from_iter((0..rows.len()).filter(is_large));
    let mut alike = FxHashMap::<_, usize>::default();
    traced.iter().for_each(|it| *alike.entry(sort(it)).or_default() += 1);
    traced.retain(|it| alike[&sort(it)] > 1);
    traced.sort_by_key(|&it| Reverse(rows[it].net_weight));
    traced.truncate(MOST_TRACED);
    let titles =
        Vec::from_iter(traced.iter().map(|&index| Title::of(heap, &rows[index].group.members)));

    // Rows that are joined have the title of many, whatever their path, and so may join a group.
    let mut twins = FxHashMap::<_, usize>::default();
    titles.iter().for_each(|title| *twins.entry(title).or_default() += 1);
    let (mut homes, mut firsts) = (Vec::from_iter(0..rows.len()), FxHashMap::default());
    for (&index, title) in traced.iter().zip(&titles) {
        let Title { sort, holder, name, key } = title;
        let first = *firsts
            .entry((sort, holder, name, key.as_ref().filter(|_| twins[title] == 1)))
            .or_insert(index);
        let is_within = |inner: usize, outer: usize| {
            let around = std::iter::successors(Some(inner), |&it| rows[it].within);
            around.map(|it| homes[it]).any(|it| it == outer)
        };
        let is_around = |&it: &usize| homes[it] == first && is_within(it, index);
        if !is_within(index, first) && !traced.iter().any(is_around) {
            rows[first].net_weight += mem::take(&mut rows[index].net_weight);
            homes[index] = first;
        }
    }
    homes
}

/// What there is to tell a row by.
#[derive(PartialEq, Eq, Hash)]
struct Title<'a> {
    sort: u32,
    holder: String,
    name: Option<&'a str>,
    /// The path, if the row is one object.
    key: Option<String>,
}

impl<'a> Title<'a> {
    fn of(heap: &Heap<'a>, members: &[Node]) -> Self {
        let (path, is_many) = (paths::path(heap, members[0], None), members.len() > 1);
        let Blame { at, common, .. } = blame::for_all(heap, &path, members);
        let Wording { field, link, .. } = wording(heap, path[at], is_many);
        Self {
            sort: heap.sort(members[0]),
            holder: field.unwrap_or(link),
            name: which::name(heap, &path[..common], at),
            key: (!is_many).then(|| key(heap, &path)),
        }
    }
}

/// Tells owners with one title apart: by a field on the path, or else by the class, or else by a number.
pub fn distinguish(owners: &mut [Owner]) {
    let mut titles = FxHashMap::<_, Vec<usize>>::default();
    for (index, Owner { holder, name, class, instances, .. }) in owners.iter().enumerate() {
        let title = (holder.clone(), name.clone(), (*instances > 1).then(|| class.clone()));
        titles.entry(title).or_default().push(index);
    }
    for twins in titles.into_values().filter(|twins| twins.len() > 1) {
        for (number, &index) in (1..).zip(&twins) {
            let owner = &owners[index];
            let others = || twins.iter().filter(|&&it| it != index).map(|&it| &owners[it]);
            let above = owner.path.iter().rev().skip_while(|step| !step.blamed);
            let is_own =
                |step: &&Step| others().flat_map(|it| &it.path).all(|it| it.link != step.link);
            let is_known = |step: &&Step| {
                step.field.as_ref().is_some_and(|it| !is_plumbing(it))
                    || std::ptr::eq(*step, &owner.path[0])
            };
            let via = above.filter(is_known).find(is_own);
            let distinction = match via {
                Some(step) => format!("via {}", step.link.trim_start_matches("static ")),
                None if others().all(|it| it.class != owner.class) => format!("a {}", owner.class),
                None => format!("no. {number}"),
            };
            owners[index].distinction = Some(distinction);
        }
    }
}
