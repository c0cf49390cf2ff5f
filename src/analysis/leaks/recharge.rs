//! Mends the charges of a census where its references tell better what keeps an object.

use std::collections::{BTreeMap, HashSet};

use super::loaders::{LEAST_COPIES, PARTS};
use crate::analysis::place::{Place, PlaceKind, owner};
use crate::analysis::references::unattributed;
use crate::recording::{Census, Edge, Held, Holder, Source};

const THREAD: &str = "java.lang.Thread";

pub fn all(census: &mut Census) {
    loaders(census);
    threads(census);
    finalizable(census);
}

/// A loader is often charged to a part of itself. Where a field outside points to most loaders of
/// one class, that keeps them.
fn loaders(census: &mut Census) {
    let Census { loaders, classes, .. } = &*census;
    let kinds: HashSet<&str> = loaders.iter().map(|loader| loader.name.as_str()).collect();
    let mut keepers = BTreeMap::new();
    for edge in edges(census).filter(|edge| edge.references > LEAST_COPIES) {
        let loader = &classes[edge.to as usize];
        if loader.instances <= LEAST_COPIES || !kinds.contains(&*loader.name) {
            continue;
        }
        let Some(from) = owner(&edge.from).map(|class| &classes[class as usize]) else { continue };
        // What a collection holds is charged to the field that has the collection.
        let is_outside = !PARTS.contains(&&*from.name)
            && !from.name.starts_with("java.util.")
            && from.name != loader.name
            && loaders[from.loader as usize].name != loader.name;
        let is_field = Place::of(census, &edge.from).kind == PlaceKind::Instance;
        if is_outside && is_field && edge.references * 10 >= loader.instances * 7 {
            let most = keepers.entry(edge.to).or_insert(edge);
            if edge.references > most.references {
                *most = edge;
            }
        }
    }
    for Edge { from, to, .. } in keepers.into_values().cloned().collect::<Vec<_>>() {
        charge_all(census, to, from);
    }
}

/// Threads reach each other through their groups and pools, but one that runs is a root itself.
fn threads(census: &mut Census) {
    let Census { classes, holders, .. } = &*census;
    let is_thread_s = |holder: &&Holder| {
        let place = Place::of(census, &holder.source);
        place.kind == PlaceKind::Instance && place.declared_in.or(place.class) == Some(THREAD)
    };
    let kinds = holders.iter().flatten().filter(is_thread_s).filter_map(|it| owner(&it.source));
    let kinds: HashSet<u32> = kinds.collect();
    // A few threads have many roots each, so others that a field collects must stay with it.
    let is_collected = |class: u32| {
        let statics = holders.iter().flatten().filter(|holder| {
            Place::of(census, &holder.source).kind == PlaceKind::Static
                && classes[holder.container as usize].name.starts_with("java.util.")
        });
        let held = statics.flat_map(|holder| &holder.held).filter(|held| held.class == class);
        held.map(|held| held.instances).sum::<u64>() * 2 > classes[class as usize].instances
    };
    let running = edges(census).filter(|edge| {
        edge.from == Source::Root
            && kinds.contains(&edge.to)
            && edge.references >= classes[edge.to as usize].instances
            && !is_collected(edge.to)
    });
    for class in running.map(|edge| edge.to).collect::<Vec<_>>() {
        charge_all(census, class, Source::Root);
    }
}

/// What waits for its finalizer is charged to nobody.
fn finalizable(census: &mut Census) {
    let is_final = |edge: &&Edge| Place::of(census, &edge.from).kind == PlaceKind::Final;
    let finals: Vec<Edge> = edges(census).filter(is_final).cloned().collect();
    if finals.is_empty() {
        return;
    }
    let left = unattributed(census);
    for Edge { from, to, .. } in finals {
        let (instances, bytes) = left[to as usize];
        charge(census, Held { class: to, instances, bytes }, from);
    }
}

fn edges(census: &Census) -> impl Iterator<Item = &Edge> {
    census.references.iter().flatten()
}

fn charge_all(census: &mut Census, class: u32, source: Source) {
    for holder in census.holders.iter_mut().flatten() {
        holder.held.retain(|held| held.class != class);
    }
    let all = &census.classes[class as usize];
    charge(census, Held { class, instances: all.instances, bytes: all.bytes }, source);
}

fn charge(census: &mut Census, held: Held, source: Source) {
    if let (Some(holders), 1..) = (&mut census.holders, held.instances) {
        holders.push(Holder { source, container: held.class, held: vec![held] });
    }
}
