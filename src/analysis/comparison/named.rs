//! Tells which of an owner's named members have changed, by the names that `why` gives them in each graph.

use std::collections::BTreeMap;

use super::answer::{NameChange, OwnerChange};
use super::merged::Side;
use crate::analysis::owners::weights::Weights;
use crate::analysis::owners::{self, Owner};
use crate::graph::Text;

/// How many owners of each graph are looked through.
const MOST_OWNERS: usize = 50;
const MOST_NAMES: usize = 5;

fn alike<'a>(owners: &'a [Owner], like: &Owner) -> impl Iterator<Item = &'a Owner> {
    owners.iter().filter(|it| it.holder == like.holder || it.key == like.key)
}

/// The bytes under each name that one field or one path has, and whether there is no other name.
fn by_name<'a>(owners: &'a [Owner], like: &Owner) -> (BTreeMap<&'a str, u64>, bool) {
    let (mut sizes, mut is_whole) = (BTreeMap::new(), true);
    for owner in alike(owners, like) {
        match (&owner.name, owner.splits.first()) {
            (Some(name), _) => *sizes.entry(&**name).or_default() += owner.retained_bytes,
            (None, Some(split)) => {
                split
                    .shares
                    .iter()
                    .for_each(|it| *sizes.entry(&*it.name).or_default() += it.retained_bytes);
                is_whole &= split.other_names == 0;
            }
            (None, None) => is_whole = false,
        }
    }
    (sizes, is_whole)
}

pub fn add(sides: &[Side; 2], changes: &mut [OwnerChange]) {
    let has_names =
        |side: &Side| side.heap.file.labels.iter().any(|it| matches!(it.text, Text::Name { .. }));
    if changes.is_empty() || !sides.iter().all(has_names) {
        return;
    }
    let both = sides.each_ref().map(|Side { heap, .. }| {
        owners::ranked_by(heap, &Weights::bytes(heap.tree, None), MOST_OWNERS)
    });
    for at in 0..changes.len() {
        let holder = &changes[at].owner.holder;
        // Names from different fields cannot be compared.
        let splits = both
            .iter()
            .flat_map(|owners| alike(owners, &changes[at].owner))
            .filter(|it| it.name.is_none());
        let fields = Vec::from_iter(splits.filter_map(|it| Some(&it.splits.first()?.by)));
        if fields.windows(2).any(|pair| pair[0] != pair[1]) {
            continue;
        }
        let [old, new] = both.each_ref().map(|owners| by_name(owners, &changes[at].owner));
        let mut names = Vec::from_iter(old.0.keys().chain(new.0.keys()).copied());
        names.sort_unstable();
        names.dedup();
        if names.len() < 2 || changes.iter().filter(|it| it.owner.holder == *holder).count() > 1 {
            continue;
        }
        // `why` has no row for a small member, so a name is only missing for sure if the others make up the whole.
        let wholes = [changes[at].old_bytes(), changes[at].owner.retained_bytes];
        let size = |(sizes, is_whole): &(BTreeMap<&str, u64>, bool), whole: u64, name: &str| {
            let is_all = *is_whole && 100 * sizes.values().sum::<u64>() >= 99 * whole;
            sizes.get(name).copied().or(is_all.then_some(0))
        };
        let mut found = Vec::from_iter(names.into_iter().filter_map(|name| {
            let (old, new) = (size(&old, wholes[0], name)?, size(&new, wholes[1], name)?);
            let bytes_change = new as i64 - old as i64;
            (bytes_change != 0).then(|| NameChange {
                name: name.into(),
                retained_bytes: new,
                bytes_change,
            })
        }));
        found.sort_by_key(|it| -it.bytes_change.abs());
        found.truncate(MOST_NAMES);
        // Its sizes are of them all.
        (changes[at].owner.name, changes[at].changed_names) = (None, found);
    }
}
