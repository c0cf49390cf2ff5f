//! Compares the classes of two graphs, by names that are the same in every run.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::ClassChange;
use crate::analysis::dominators::{Tier, Tree};
use crate::analysis::growth::fold::class_pattern;
use crate::analysis::names::family;
use crate::graph::{Class, ClassId, GraphFile};

/// For each graph, the name by which each of its classes is compared.
pub struct Names([Vec<String>; 2]);

impl Names {
    /// `Tuple2` is not `Tuple3`. So a number is taken for a serial one only in the name of a proxy, or if
    /// each graph has a class with that pattern which the other has not loaded.
    pub fn new(files: [&GraphFile; 2]) -> Self {
        let loaded =
            files.map(|it| FxHashSet::from_iter(it.classes.iter().map(|it| family(&it.name))));
        let patterns_only_in = |side: usize| {
            let names = loaded[side].difference(&loaded[1 - side]);
            FxHashSet::from_iter(names.map(|name| class_pattern(name)))
        };
        let varying = &patterns_only_in(0) & &patterns_only_in(1);
        Self(files.map(|file| {
            let name = |class: &Class| {
                let (name, superclass) = (family(&class.name), class.superclass);
                let is_proxy = superclass
                    .is_some_and(|it| file.classes[it as usize].name == "java.lang.reflect.Proxy");
                let pattern = class_pattern(name);
                if is_proxy || varying.contains(&pattern) { pattern } else { name.into() }
            };
            file.classes.iter().map(name).collect()
        }))
    }

    pub fn of(&self, side: usize, class: ClassId) -> &str {
        &self.0[side][class as usize]
    }
}

pub fn changes(graphs: [(&GraphFile, &Tree); 2], names: &Names) -> Vec<ClassChange> {
    let mut sums = FxHashMap::<&str, [(u64, u64); 2]>::default();
    for (side, (file, tree)) in graphs.into_iter().enumerate() {
        let mut counts = vec![(0, 0); file.classes.len()];
        for node in 1..tree.tier_nodes(Tier::Unreached).start {
            let (count, bytes) = (&mut counts[tree.class(node) as usize], tree.bytes(node));
            *count = (count.0 + u64::from(bytes > 0), count.1 + bytes);
        }
        for (class, count) in (0..).zip(counts) {
            let sum = &mut sums.entry(names.of(side, class)).or_default()[side];
            *sum = (sum.0 + count.0, sum.1 + count.1);
        }
    }
    let changed = sums.into_iter().filter(|(_, [old, new])| old != new);
    let mut changes =
        Vec::from_iter(changed.map(|(name, [old, (instances, bytes)])| ClassChange {
            name: name.into(),
            instances,
            bytes,
            instances_change: instances as i64 - old.0 as i64,
            bytes_change: bytes as i64 - old.1 as i64,
        }));
    changes.sort_by_cached_key(|it| (Reverse(it.bytes_change), it.name.clone()));
    changes
}
