//! Chooses entries by priority sampling (Duffield, Lund and Thorup, 2007).
//!
//! An entry's priority is its weight divided by a random number up to 1, and the highest priorities are
//! kept. Its chance is then its weight divided by the highest priority that was dropped. So a heavy entry is
//! sure to be there, and a heap with few entries has them all.

use std::collections::BTreeMap;
use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::form::{Forms, Kind};
use super::objects::Objects;
use super::probe::Prober;
use super::record::{Key, MAX_KEYS, Sampled};
use super::wording::Place;
use crate::graph::model::Id;

/// What an entry weighs by itself.
const ENTRY_BYTES: f64 = 32.0;
const MOST_WEIGHT: f64 = 1e15;
/// About how many objects one visit of a table looks at.
const TABLE_WORK: usize = 64;

struct Chosen<T> {
    weight: f64,
    key: T,
}

/// Keeps a `T` for the key of each chosen entry.
pub struct Sampler<T> {
    pub of: Sampled,
    forms: Forms,
    prober: Prober,
    /// By the bits of the priority, which are in its order, and the two ids of a [`Key`].
    chosen: BTreeMap<(u64, [Id; 2]), Chosen<T>>,
    /// The highest priority that was dropped.
    threshold: f64,
}

/// How far a visit has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    Done,
    /// The object is a table, and wants another visit from this index on.
    From(usize),
}

impl<T> Sampler<T> {
    pub fn new(of: Sampled) -> Self {
        let (forms, chosen) = Default::default();
        Self { of, forms, prober: Prober::new(), chosen, threshold: 0.0 }
    }

    /// Takes any object, at first with 0 for `from`. One call does a bounded amount of work.
    #[inline]
    pub fn visit<O: Objects>(
        &mut self,
        objects: &mut O,
        (object, from): (O::Object, usize),
        mut keep: impl FnMut((&mut O, &mut Forms), Place<O::Object>) -> T,
    ) -> Visit {
        self.prober.earn();
        let form = self.forms.of(objects, object);
        let (pair, is_string) = (form.pair, matches!(form.kind, Kind::String { .. }));
        if self.of == Sampled::Strings && is_string {
            let ids = [objects.id(object), 0];
            self.offer(objects, (ids, Place::Object(object)), [Some(object), None], &mut keep);
        }
        let Some(pair) = pair.filter(|_| self.of == Sampled::Keys) else { return Visit::Done };
        let [key, value] = [pair.key, pair.value]
            .map(|field| field.is_reference().then(|| objects.reference(object, field))?);
        if let (Some(keys), Some(values), true) = (key, value, pair.may_be_table)
            && let Some(visit) = self.table(objects, ([keys, values], from), &mut keep)
        {
            return visit;
        }
        if pair.may_be_entry && from == 0 && (key.is_some() || !pair.key.is_reference()) {
            let place = key.map_or(Place::Field(object, pair.key), Place::Object);
            let ids = [objects.id(object), 0];
            self.offer(objects, (ids, place), [key, value], &mut keep);
        }
        Visit::Done
    }

    /// Goes on with a map of two parallel arrays, if these are such. Its entries are known by their
    /// values, or by their keys if the values are primitive.
    fn table<O: Objects>(
        &mut self,
        objects: &mut O,
        ([keys, values], from): ([O::Object; 2], usize),
        keep: &mut impl FnMut((&mut O, &mut Forms), Place<O::Object>) -> T,
    ) -> Option<Visit> {
        let has_key_objects = self.forms.of(objects, keys).elements()? == b'L';
        let has_value_objects = self.forms.of(objects, values).elements()? == b'L';
        let (length, array) = (objects.length(keys), if has_value_objects { values } else { keys });
        if length != objects.length(values) || !(has_key_objects || has_value_objects) {
            return None;
        }
        let mut work = 0;
        for index in from..length {
            if work >= TABLE_WORK {
                return Some(Visit::From(index));
            }
            work += 1;
            let Some(element) = objects.element(array, index) else { continue };
            let place = match has_key_objects {
                true => objects.element(keys, index).map(Place::Object),
                false => Some(Place::Element(keys, index)),
            };
            let Some(place) = place else { continue };
            let ids = [objects.id(array), objects.id(element)];
            work += self.offer(objects, (ids, place), [Some(element), None], keep);
        }
        Some(Visit::Done)
    }

    /// Returns about how many objects it has looked at.
    fn offer<O: Objects>(
        &mut self,
        objects: &mut O,
        (ids, place): ([Id; 2], Place<O::Object>),
        held: [Option<O::Object>; 2],
        keep: &mut impl FnMut((&mut O, &mut Forms), Place<O::Object>) -> T,
    ) -> usize {
        let (bytes, work) =
            self.prober.weigh((objects, &mut self.forms), held.into_iter().flatten());
        let weight = (ENTRY_BYTES + bytes).min(MOST_WEIGHT);
        let priority = weight / random(ids);
        if priority <= self.threshold {
            return work;
        }
        let key = keep((objects, &mut self.forms), place);
        self.chosen.insert((priority.to_bits(), ids), Chosen { weight, key });
        if self.chosen.len() > MAX_KEYS
            && let Some(((lowest, _), _)) = self.chosen.pop_first()
        {
            self.threshold = f64::from_bits(lowest);
        }
        work + TABLE_WORK
    }

    /// What has been kept of the keys, beside the forms.
    pub fn kept(&mut self) -> (&mut Forms, impl Iterator<Item = &T>) {
        (&mut self.forms, self.chosen.values().map(|it| &it.key))
    }

    pub fn finish(self, mut text: impl FnMut(&mut Forms, T) -> String) -> Vec<Key> {
        let Self { mut forms, chosen, threshold, .. } = self;
        let keys = chosen.into_iter().map(|((_, [holder, element]), Chosen { weight, key })| {
            let stands_for = (threshold / weight).max(1.0) as f32;
            Key { holder, element, stands_for, text: text(&mut forms, key) }
        });
        keys.collect()
    }
}

/// Above 0 and up to 1, and always the same for an entry, so that a dump always gives one answer.
fn random(ids: [Id; 2]) -> f64 {
    let mut hasher = SipHasher13::new();
    ids.into_iter().for_each(|id| hasher.write_u64(id));
    ((hasher.finish() >> 11) + 1) as f64 / (1u64 << 53) as f64
}
