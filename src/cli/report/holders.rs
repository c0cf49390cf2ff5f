//! The holders of the latest snapshot that has them, from which `holders.js` makes a tree.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::names::{family, source_name};
use hookspot::analysis::place::{Place, PlaceKind};
use hookspot::analysis::references::unattributed;
use hookspot::recording::{Recording, Snapshot};
use serde::Serialize;

/// How many fields the page gets, the largest first.
const FIELDS: usize = 50_000;

#[derive(Serialize)]
pub struct Holders {
    /// The index of the snapshot.
    snapshot: usize,
    unattributed: u64,
    /// Classes of one name are one class here.
    classes: Vec<String>,
    fields: Vec<Field>,
    fields_left_out: usize,
}

#[derive(Serialize)]
struct Field {
    kind: PlaceKind,
    owner: Option<usize>,
    name: Option<String>,
    container: usize,
    bytes: u64,
    /// Class, instances and bytes.
    held: Vec<(usize, u64, u64)>,
}

impl Holders {
    pub fn read(
        recording: &Recording,
        snapshots: &[Snapshot],
        filter: &Filter,
    ) -> Result<Option<Self>> {
        let Some(snapshot) = snapshots.iter().rposition(|snapshot| snapshot.has_holders) else {
            return Ok(None);
        };
        let census = recording.census(&snapshots[snapshot])?;
        let chosen = filter.choose(&census);
        let (mut classes, mut indices) = (Vec::new(), HashMap::new());
        let mut class = |index: u32| {
            *indices.entry(family(&census.classes[index as usize].name)).or_insert_with_key(
                |name| {
                    classes.push(source_name(name).into_owned());
                    classes.len() - 1
                },
            )
        };
        let mut merged: HashMap<_, Vec<(usize, u64, u64)>> = HashMap::new();
        for holder in census.holders.iter().flatten() {
            let Place { kind, field, .. } = Place::of(&census, &holder.source);
            let owner = hookspot::analysis::place::owner(&holder.source);
            let owner_chosen = owner.is_some_and(|owner| chosen[owner as usize]);
            let key = (kind, owner.map(&mut class), field, class(holder.container));
            for held in
                holder.held.iter().filter(|held| owner_chosen || chosen[held.class as usize])
            {
                merged.entry(key).or_default().push((
                    class(held.class),
                    held.instances,
                    held.bytes,
                ));
            }
        }
        let mut fields: Vec<Field> = (merged.into_iter())
            .map(|((kind, owner, name, container), held)| {
                let (name, bytes) = (name.map(String::from), held.iter().map(|held| held.2).sum());
                Field { kind, owner, name, container, bytes, held: by_class(held) }
            })
            .collect();
        fields.sort_by_cached_key(|f| {
            (Reverse(f.bytes), f.kind, f.owner, f.name.clone(), f.container)
        });
        let fields_left_out = fields.len().saturating_sub(FIELDS);
        fields.truncate(FIELDS);
        let unattributed = unattributed(&census).iter().map(|left| left.1).sum();
        Ok(Some(Self { snapshot, unattributed, classes, fields, fields_left_out }))
    }
}

fn by_class(mut held: Vec<(usize, u64, u64)>) -> Vec<(usize, u64, u64)> {
    held.sort_unstable();
    held.dedup_by(|next, sum| {
        let same = next.0 == sum.0;
        if same {
            *sum = (sum.0, sum.1 + next.1, sum.2 + next.2);
        }
        same
    });
    held
}
