//! Instances and bytes for each class.

use rustc_hash::FxHashMap;

use crate::hotspot::{Klass, Objects, Oop};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub instances: u64,
    pub bytes: u64,
}

impl Count {
    #[inline]
    pub fn add(&mut self, other: Count) {
        self.instances += other.instances;
        self.bytes += other.bytes;
    }
}

/// The counts of one census so far.
#[derive(Clone, Default)]
pub struct Counts(pub FxHashMap<Klass, Count>);

impl Counts {
    pub fn add(&mut self, klass: Klass, count: Count) {
        self.0.entry(klass).or_default().add(count);
    }

    /// Counts one object. It is for the few that are not worth a table.
    pub fn add_object(&mut self, objects: &Objects, oop: Oop) {
        self.add(objects.klass(oop), Count { instances: 1, bytes: objects.size(oop) });
    }

    pub fn merge(&mut self, other: &Counts) {
        other.0.iter().for_each(|(&klass, &count)| self.add(klass, count));
    }

    pub fn total(&self) -> Count {
        self.0.values().fold(Count::default(), |sum, count| Count {
            instances: sum.instances + count.instances,
            bytes: sum.bytes + count.bytes,
        })
    }
}
