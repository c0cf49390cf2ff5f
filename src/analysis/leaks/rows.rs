//! Reads the size of each class, or of each stored holder, in some snapshots. Those of one name count
//! together, whatever their loader.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::analysis::growth::Gain;
use crate::analysis::names::{family, source_name};
use crate::analysis::owners::{Amount, Link, Owner};
use crate::analysis::place::{Place, PlaceKind};
use crate::analysis::references::unattributed;
use crate::recording::{Census, Error, Name, Recording, Snapshot};

/// How many are traced, the largest first.
const MOST_ROWS: usize = 50_000;
const MOST_GAINS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Content {
    pub class: String,
    pub instances: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Row {
    /// As of the last snapshot. A class has no `holder`.
    pub owner: Owner,
    /// One for each snapshot.
    pub sizes: Vec<f64>,
    pub more_objects: i64,
    pub gained: Vec<Gain>,
    pub holds: Vec<String>,
    pub is_collectable: bool,
}

impl Row {
    fn new(owner: Owner, Amount { objects, bytes }: Amount, snapshots: usize) -> Self {
        let owner = Owner { retained_bytes: bytes, retained_objects: objects, ..owner };
        Self { owner, sizes: vec![0.0; snapshots], more_objects: objects as i64, ..Self::default() }
    }

    fn of_class(name: &str, now: Amount, snapshots: usize) -> Self {
        let owner = Owner { class: name.into(), instances: now.objects, ..Owner::default() };
        Self { holds: vec![source_name(name).into()], ..Self::new(owner, now, snapshots) }
    }

    fn add(&mut self, snapshot: usize, amount: Amount) {
        self.sizes[snapshot] += amount.bytes as f64;
        self.more_objects -= if snapshot == 0 { amount.objects as i64 } else { 0 };
    }

    /// Whether it has about as many objects as at first, so that any growth is in larger ones.
    pub fn is_buffer(&self) -> bool {
        self.more_objects <= (self.owner.retained_objects as i64 / 100).max(1)
    }

    pub fn content(&self) -> Content {
        let Owner { class, instances, retained_bytes, .. } = &self.owner;
        Content { class: class.clone(), instances: *instances, bytes: *retained_bytes }
    }
}

fn add(sum: &mut Amount, more: Amount) {
    *sum = Amount { objects: sum.objects + more.objects, bytes: sum.bytes + more.bytes };
}

/// Those that are now large enough to have grown by `least`, the largest first.
fn large<K: Ord>(sums: impl IntoIterator<Item = (K, Amount)>, least: u64) -> Vec<(K, Amount)> {
    let mut large = Vec::from_iter(sums.into_iter().filter(|it| it.1.bytes >= least));
    large.sort_unstable_by(|a, b| (b.1.bytes, &a.0).cmp(&(a.1.bytes, &b.0)));
    large.truncate(MOST_ROWS);
    large
}

/// What the collector puts in the gaps between objects.
fn is_filler(class: &str) -> bool {
    class.trim_start_matches("[L").starts_with("jdk.internal.vm.Filler")
}

pub fn of_classes(
    recording: &Recording,
    snapshots: &[&Snapshot],
    least: u64,
) -> Result<Vec<Row>, Error> {
    let Some(last) = snapshots.last() else { return Ok(Vec::new()) };
    let mut sums = HashMap::<&str, Amount>::new();
    for row in recording.counts(last)?.rows {
        let sum = sums.entry(family(recording.text(row.name))).or_default();
        add(sum, Amount { objects: row.instances, bytes: row.bytes });
    }
    let large = large(sums.into_iter().filter(|it| !is_filler(it.0)), least);
    let mut rows =
        Vec::from_iter(large.iter().map(|it| Row::of_class(it.0, it.1, snapshots.len())));
    let index: HashMap<&str, usize> = large.iter().map(|it| it.0).zip(0..).collect();
    let mut known: Vec<Option<Option<usize>>> = Vec::new();
    let mut find = |name: Name| {
        known.resize(known.len().max(name.index() + 1), None);
        *known[name.index()].get_or_insert_with(|| index.get(family(recording.text(name))).copied())
    };
    for (at, snapshot) in snapshots.iter().enumerate() {
        for row in recording.counts(snapshot)?.rows {
            if let Some(found) = find(row.name) {
                rows[found].add(at, Amount { objects: row.instances, bytes: row.bytes });
            }
        }
    }
    Ok(rows)
}

/// A field; or a root, with the class that it points to; or no holder, with a class.
type Key<'a> = (Option<Place<&'a str>>, &'a str);

/// Each holder with each class that it has, and the class of the object in its field.
fn charges(census: &Census) -> impl Iterator<Item = (Key<'_>, &str, &str, Amount)> {
    let name = |class: u32| family(&census.classes[class as usize].name);
    let held = census.holders.iter().flatten().flat_map(move |holder| {
        let (place, container) = (Place::of(census, &holder.source), name(holder.container));
        let class = place.class.map(family);
        let key = (Some(Place { class, ..place }), if class.is_none() { container } else { "" });
        let amounts = holder.held.iter();
        amounts.map(move |it| {
            (key, name(it.class), container, Amount { objects: it.instances, bytes: it.bytes })
        })
    });
    let left =
        (0..).zip(unattributed(census)).filter(move |it| it.1.1 > 0 && !is_filler(name(it.0)));
    held.chain(left.map(move |(class, (objects, bytes))| {
        ((None, name(class)), name(class), "", Amount { objects, bytes })
    }))
}

/// What no holder is charged with is in the row of its class.
pub fn of_holders(
    recording: &Recording,
    snapshots: &[&Snapshot],
    least: u64,
) -> Result<Vec<Row>, Error> {
    let Some(last) = snapshots.last() else { return Ok(Vec::new()) };
    let latest = recording.census(last)?;
    let (mut sums, mut containers) = (HashMap::<Key, Amount>::new(), HashMap::new());
    for (key, _, container, amount) in charges(&latest) {
        add(sums.entry(key).or_default(), amount);
        containers.entry(key).or_insert(container);
    }
    let large = large(sums, least);
    let row = |&(key, now): &(Key, Amount)| match key.0 {
        Some(place) => Row {
            is_collectable: place.kind.is_collectable(),
            ..Row::new(holder(place, containers[&key]), now, snapshots.len())
        },
        None => Row::of_class(key.1, now, snapshots.len()),
    };
    let mut rows = Vec::from_iter(large.iter().map(row));
    let mut gains = vec![BTreeMap::<String, (i64, i64)>::new(); rows.len()];
    let index: HashMap<Key, usize> = large.iter().map(|it| it.0).zip(0..).collect();
    for (at, snapshot) in snapshots.iter().enumerate() {
        let census = recording.census(snapshot)?;
        let sign = i64::from(at == snapshots.len() - 1) - i64::from(at == 0);
        for (key, class, _, amount) in charges(&census) {
            let Some(&found) = index.get(&key) else { continue };
            rows[found].add(at, amount);
            if sign != 0 && key.0.is_some() {
                let (objects, bytes) = gains[found].entry(source_name(class).into()).or_default();
                *objects += sign * amount.objects as i64;
                *bytes += sign * amount.bytes as i64;
            }
        }
    }
    for (row, gains) in rows.iter_mut().zip(gains) {
        row.holds.extend(gains.keys().cloned());
        let gains = gains.into_iter().map(|(name, (objects, bytes))| Gain { name, objects, bytes });
        row.gained = gains.filter(|it| it.bytes > 0).collect();
        row.gained.sort_by_key(|it| Reverse(it.bytes));
        row.gained.truncate(MOST_GAINS);
    }
    Ok(rows)
}

fn holder(place: Place<&str>, container: &str) -> Owner {
    let (kind, holder) = match (place.kind, place.full_name()) {
        (PlaceKind::Static, Some(name)) => (Link::StaticField, name),
        (PlaceKind::Instance, Some(name)) => (Link::Field, name),
        _ => (Link::Vm, place.describe()),
    };
    Owner { holder, kind, class: source_name(container).into(), instances: 1, ..Owner::default() }
}
