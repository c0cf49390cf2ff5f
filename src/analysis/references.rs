//! Who points at a class, what it points at, and which fields hold it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::place::{Place, owner};
use crate::recording::Census;

/// The references from one place to one class. Classes of one name count together.
#[derive(Debug, Serialize)]
pub struct Link<'a> {
    pub from: Place<&'a str>,
    pub to: &'a str,
    pub references: u64,
    pub objects: u64,
    pub bytes: u64,
}

/// What one holder has of one class.
#[derive(Debug, Serialize)]
pub struct Holding<'a> {
    pub holder: Place<&'a str>,
    pub container: &'a str,
    pub class: &'a str,
    pub instances: u64,
    pub bytes: u64,
}

/// The references to the `chosen` classes, largest first. `chosen` runs beside `census.classes`.
pub fn referrers<'a>(census: &'a Census, chosen: &[bool]) -> Vec<Link<'a>> {
    links(census, |_, to| chosen[to as usize])
}

/// The references from the fields and elements of the `chosen` classes, largest first.
pub fn referents<'a>(census: &'a Census, chosen: &[bool]) -> Vec<Link<'a>> {
    links(census, |from, _| from.is_some_and(|class| chosen[class as usize]))
}

fn links(census: &Census, wanted: impl Fn(Option<u32>, u32) -> bool) -> Vec<Link<'_>> {
    let mut merged = BTreeMap::new();
    for edge in census.references.iter().flatten().filter(|e| wanted(owner(&e.from), e.to)) {
        let (from, to) = (Place::of(census, &edge.from), &*census.classes[edge.to as usize].name);
        let empty = Link { from, to, references: 0, objects: 0, bytes: 0 };
        let link = merged.entry((from, to)).or_insert(empty);
        link.references += edge.references;
        link.objects += edge.objects;
        link.bytes += edge.bytes;
    }
    let mut links: Vec<Link> = merged.into_values().collect();
    links.sort_by_key(|link| Reverse((link.bytes, link.references)));
    links
}

/// The holders of the `chosen` classes, largest first.
pub fn holdings<'a>(census: &'a Census, chosen: &[bool]) -> Vec<Holding<'a>> {
    let mut merged = BTreeMap::new();
    for found in census.holders.iter().flatten() {
        for held in found.held.iter().filter(|held| chosen[held.class as usize]) {
            let holder = Place::of(census, &found.source);
            let container = &*census.classes[found.container as usize].name;
            let class = &*census.classes[held.class as usize].name;
            let empty = Holding { holder, container, class, instances: 0, bytes: 0 };
            let holding = merged.entry((holder, container, class)).or_insert(empty);
            holding.instances += held.instances;
            holding.bytes += held.bytes;
        }
    }
    let mut holdings: Vec<Holding> = merged.into_values().collect();
    holdings.sort_by_key(|holding| Reverse(holding.bytes));
    holdings
}

/// The instances and bytes of each class that no holder is charged with.
pub fn unattributed(census: &Census) -> Vec<(u64, u64)> {
    let mut left: Vec<_> = census.classes.iter().map(|c| (c.instances, c.bytes)).collect();
    for held in census.holders.iter().flatten().flat_map(|holder| &holder.held) {
        let (instances, bytes) = &mut left[held.class as usize];
        *instances = instances.saturating_sub(held.instances);
        *bytes = bytes.saturating_sub(held.bytes);
    }
    left
}
