//! The holders of the latest census, traced back through earlier ones.
//!
//! Everything is matched by name, so the copies of a class in many loaders are one class here, and
//! their static fields one field.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::MAX_SERIES;
use super::trend::{Timeline, Trend};
use crate::analysis::names::family;
use crate::analysis::place::{Place, PlaceKind};
use crate::recording::{self, Census, Error, Snapshot};

/// Less growth than this, in bytes, is not worth tracing to its cause.
const LEAST_BYTES: f64 = 256.0;
/// The least growth in a number of objects or loaders.
const LEAST_COUNT: f64 = 3.0;

pub type ClassId = usize;
pub type FieldId = usize;

#[derive(Default)]
pub struct Class<'a> {
    pub name: &'a str,
    pub instances: Series,
    /// The class of its loader, in the copy loaded last.
    pub loader: Option<ClassId>,
    /// How many loaders define it. Only traced if there are several.
    pub copies: Series,
    /// The fields that hold its instances.
    pub held_by: Vec<FieldId>,
}

pub struct Field<'a> {
    pub place: Place<&'a str>,
    pub owner: Option<ClassId>,
    /// The class of the objects in the field itself, by which it holds the most.
    pub container: ClassId,
    pub bytes: Series,
    /// How many objects it holds, of any class.
    pub objects: Series,
    pub held: BTreeMap<ClassId, Held>,
}

#[derive(Default)]
pub struct Held {
    pub instances: Series,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Series {
    pub now: u64,
    /// One for each snapshot; empty if it is too small to trace.
    pub values: Vec<f64>,
    pub trend: Option<Trend>,
}

impl Series {
    pub fn per_hour(&self) -> f64 {
        self.trend.map_or(0.0, |trend| trend.per_hour)
    }

    /// The change between two snapshots, or 0 if it is not traced.
    pub fn change(&self, from: usize, to: usize) -> f64 {
        self.values.get(to).map_or(0.0, |value| value - self.values[from])
    }

    fn add(&mut self, at: usize, value: u64) {
        if let Some(slot) = self.values.get_mut(at) {
            *slot += value as f64;
        }
    }
}

pub struct History<'a> {
    pub classes: Vec<Class<'a>>,
    pub fields: Vec<Field<'a>>,
    class_ids: HashMap<&'a str, ClassId>,
    field_ids: HashMap<Key, FieldId>,
    field_names: HashMap<&'a str, usize>,
}

/// Roots have no name, so they are told apart by the class of what they point to.
#[derive(PartialEq, Eq, Hash)]
struct Key(PlaceKind, ClassId, usize, usize);

impl<'a> History<'a> {
    /// `latest` is the census of the last of `snapshots`, and `census` reads any.
    pub fn read(
        snapshots: &[&Snapshot],
        timeline: &Timeline,
        latest: &'a Census,
        census: impl Fn(&Snapshot) -> Result<Census, Error>,
    ) -> Result<Self, Error> {
        let mut history = Self::of(latest);
        history.choose_series(snapshots.len());
        for (at, snapshot) in snapshots.iter().enumerate() {
            if at + 1 == snapshots.len() {
                history.add(at, latest);
            } else {
                history.add(at, &census(snapshot)?);
            }
        }
        history.each_series(|series, least| series.trend = timeline.judge(&series.values, least));
        Ok(history)
    }

    pub fn class_id(&self, name: &str) -> Option<ClassId> {
        self.class_ids.get(family(name)).copied()
    }

    fn of(census: &'a Census) -> Self {
        let mut history = Self {
            classes: Vec::new(),
            fields: Vec::new(),
            class_ids: HashMap::new(),
            field_ids: HashMap::new(),
            field_names: HashMap::new(),
        };
        for class in &census.classes {
            let name = family(&class.name);
            let id = *history.class_ids.entry(name).or_insert(history.classes.len());
            if id == history.classes.len() {
                history.classes.push(Class { name, ..Class::default() });
            }
            history.classes[id].instances.now += class.instances;
        }
        let ids = history.ids(census);
        for (id, loader) in copies(census, &ids) {
            history.classes[id].copies.now += 1;
            history.classes[id].loader = history.class_id(&census.loaders[loader as usize].name);
        }
        let mut holders: Vec<_> = census.holders.iter().flatten().collect();
        holders.sort_by_cached_key(|holder| Reverse(bytes(holder)));
        for holder in holders {
            history.add_latest(census, &ids, holder);
        }
        history
    }

    fn add_latest(
        &mut self,
        census: &'a Census,
        ids: &[Option<ClassId>],
        holder: &'a recording::Holder,
    ) -> Option<()> {
        let mut place = Place::of(census, &holder.source);
        place.class = place.class.map(family);
        for name in [place.field, place.declared_in] {
            let next = self.field_names.len();
            self.field_names.entry(name.unwrap_or_default()).or_insert(next);
        }
        let key = self.key(census, ids, holder)?;
        let owner = place.class.map(|_| key.1);
        let id = *self.field_ids.entry(key).or_insert(self.fields.len());
        if id == self.fields.len() {
            let container = ids[holder.container as usize]?;
            let (bytes, objects, held) = Default::default();
            self.fields.push(Field { place, owner, container, bytes, objects, held });
        }
        let field = &mut self.fields[id];
        for held in &holder.held {
            let class = ids[held.class as usize]?;
            let total = field.held.entry(class).or_insert_with(|| {
                self.classes[class].held_by.push(id);
                Held::default()
            });
            total.instances.now += held.instances;
            total.bytes += held.bytes;
            field.objects.now += held.instances;
            field.bytes.now += held.bytes;
        }
        Some(())
    }

    /// Makes room for the series that are large enough to have grown, those of large fields first.
    fn choose_series(&mut self, len: usize) {
        let mut left = 5 * MAX_SERIES;
        self.each_series(|series, least| {
            if series.now as f64 >= least && left > 0 {
                series.values = vec![0.0; len];
                left -= 1;
            }
        });
    }

    /// Visits each series, with the least growth that counts in it.
    fn each_series(&mut self, mut visit: impl FnMut(&mut Series, f64)) {
        for class in self.classes.iter_mut().take(MAX_SERIES) {
            visit(&mut class.copies, LEAST_COUNT);
            visit(&mut class.instances, LEAST_COUNT);
        }
        for field in &mut self.fields {
            visit(&mut field.bytes, LEAST_BYTES);
            visit(&mut field.objects, LEAST_COUNT);
            field.held.values_mut().for_each(|held| visit(&mut held.instances, LEAST_COUNT));
        }
    }

    fn add(&mut self, at: usize, census: &Census) {
        let ids = self.ids(census);
        for (id, _) in copies(census, &ids) {
            self.classes[id].copies.add(at, 1);
        }
        for (class, id) in census.classes.iter().zip(&ids) {
            id.iter().for_each(|&id| self.classes[id].instances.add(at, class.instances));
        }
        for holder in census.holders.iter().flatten() {
            let key = self.key(census, &ids, holder);
            let Some(&id) = key.and_then(|key| self.field_ids.get(&key)) else { continue };
            let field = &mut self.fields[id];
            for held in &holder.held {
                field.bytes.add(at, held.bytes);
                field.objects.add(at, held.instances);
                if let Some(total) = ids[held.class as usize].and_then(|id| field.held.get_mut(&id))
                {
                    total.instances.add(at, held.instances);
                }
            }
        }
    }

    /// The id of each class of `census`.
    fn ids(&self, census: &Census) -> Vec<Option<ClassId>> {
        census.classes.iter().map(|class| self.class_id(&class.name)).collect()
    }

    fn key(
        &self,
        census: &Census,
        ids: &[Option<ClassId>],
        holder: &recording::Holder,
    ) -> Option<Key> {
        let place = Place::of(census, &holder.source);
        let class = crate::analysis::place::owner(&holder.source).unwrap_or(holder.container);
        let name = |name: Option<&str>| self.field_names.get(name.unwrap_or_default()).copied();
        Some(Key(place.kind, ids[class as usize]?, name(place.field)?, name(place.declared_in)?))
    }
}

fn bytes(holder: &recording::Holder) -> u64 {
    holder.held.iter().map(|held| held.bytes).sum()
}

/// Each class with each loader that defines it.
fn copies(census: &Census, ids: &[Option<ClassId>]) -> Vec<(ClassId, u32)> {
    let pair = |(class, id): (&recording::Class, &Option<ClassId>)| Some(((*id)?, class.loader));
    let mut pairs: Vec<_> = census.classes.iter().zip(ids).filter_map(pair).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}
