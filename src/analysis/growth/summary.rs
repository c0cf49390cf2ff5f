//! What is remembered of a graph, and how a later graph's branches are found in it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::fold::{BranchId, Folded, Kind, Measure, STRONG, hash, tier_of};
use super::size::Size;
use crate::analysis::dominators::Tier;
use crate::analysis::native::{self, FreedByCycle};
use crate::analysis::owners::heap::Heap;
use crate::graph::Sampling;

/// How many branches are remembered, the largest first.
const MOST_REMEMBERED: usize = 20_000;
/// A graph is not left out for having lost less than this many bytes.
const LEAST_LOSS: i64 = 1_500_000;

#[derive(Clone)]
pub struct Summary {
    pub time_ms: u64,
    pub heap_max: Option<u64>,
    /// Without what only weak references or no root reach, which is as good as dead.
    pub live: Size,
    /// What its owners may lack: its margin or, in a format that has none, the bytes that no root reaches.
    pub lost_bytes: i64,
    pub uncertain_bytes: u64,
    /// A branch that is not remembered weighs no more than this.
    pub cutoff: i64,
    pub sampling: Option<Sampling>,
    pub malloc_free_bytes: Option<u64>,
    pub freed: Vec<FreedByCycle>,
    pub has_blocks: bool,
    /// The bytes of each class, by the hash of its name.
    classes: FxHashMap<u64, i64>,
    /// By key: the hash of the labels from the top down.
    measures: FxHashMap<u64, Measure>,
    /// For each of the program's classes, the key of its largest branch.
    largest: FxHashMap<u64, u64>,
}

impl Summary {
    pub fn new(heap: &Heap, folded: &Folded) -> Self {
        let keys = keys(folded);
        let mut weights: Vec<_> =
            folded.branches.iter().map(|it| -it.measure.all.weight()).collect();
        let cutoff = match weights.len() > MOST_REMEMBERED {
            true => -*weights.select_nth_unstable(MOST_REMEMBERED).1,
            false => 0,
        };
        let kept = folded.branches.iter().zip(&keys);
        let kept = kept.filter(|(it, _)| it.parent.is_none() || it.measure.all.weight() > cutoff);
        let of_tier = |tier| {
            let id = (1..).find(|&id| tier_of(id) == Some(tier)).unwrap_or(STRONG);
            folded.branch(id).measure.all
        };
        let largest = largest_of_each_class(folded, cutoff).into_iter();
        let uncertain_bytes = without_growth(heap, heap.doubts.total());
        let mut classes = FxHashMap::default();
        for branch in folded.branches.iter().filter(|it| it.kind != Kind::Top) {
            let class = hash(heap.traits(branch.example).name.as_str());
            *classes.entry(class).or_default() += branch.measure.own.bytes;
        }
        Self {
            sampling: heap.file.end.sampling,
            malloc_free_bytes: heap
                .file
                .process
                .as_ref()
                .and_then(|it| Some(it.malloc?.free_bytes)),
            has_blocks: heap.native().has_blocks(),
            freed: native::freed(heap.file, heap.tree),
            classes,
            time_ms: heap.file.head.time_ms,
            heap_max: heap.file.head.heap_max.filter(|&max| max > 0),
            live: folded.branch(STRONG).measure.all + of_tier(Tier::Soft) + of_tier(Tier::Final),
            lost_bytes: match heap.file.end.closing {
                Some(_) => uncertain_bytes as i64,
                None => of_tier(Tier::Unreached).bytes,
            },
            uncertain_bytes,
            cutoff,
            measures: kept.map(|(branch, &key)| (key, branch.measure)).collect(),
            largest: largest.map(|(class, id)| (class, keys[id as usize])).collect(),
        }
    }

    /// As if its graph had no native blocks.
    pub fn without_blocks(&self) -> Self {
        let mut summary = Self { has_blocks: false, ..self.clone() };
        summary.measures.values_mut().for_each(Measure::forget_blocks);
        summary.live.native_bytes = summary.live.buffer_bytes;
        summary
    }

    /// Whether it lost far more, so that its owners lack what they have in `other`. That matters little
    /// if the heap has grown by more.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        let growth = self.live.bytes - other.live.bytes;
        self.lost_bytes - 2 * other.lost_bytes > (self.live.bytes / 10).max(growth).max(LEAST_LOSS)
    }

    pub fn bytes_of_class(&self, name: &str) -> i64 {
        self.classes.get(&hash(name)).copied().unwrap_or(0)
    }

    /// What each branch of a later graph had in this one.
    pub fn measures_of(&self, later: &Folded) -> Vec<Option<&Measure>> {
        self.keys_of(later).iter().map(|key| self.measures.get(key)).collect()
    }

    /// Which branch of this graph, `earlier`, each of a later one was. None is taken twice.
    pub fn pair(mut self, earlier: &Folded, later: &Folded) -> Vec<Option<BranchId>> {
        let in_place = FxHashSet::from_iter(keys(later));
        self.largest.retain(|_, key| !in_place.contains(key));
        let mut ids = FxHashMap::from_iter(keys(earlier).into_iter().zip(0..));
        self.keys_of(later).iter().map(|key| ids.remove(key)).collect()
    }

    /// An object moves in the tree when a second holder comes or goes. So if the largest branch of
    /// one of the program's classes has no match by its path, it is matched by its class.
    fn keys_of(&self, later: &Folded) -> Vec<u64> {
        let largest = largest_of_each_class(later, self.cutoff);
        let mut keys = Vec::<u64>::with_capacity(later.branches.len());
        for (id, branch) in (0..).zip(&later.branches) {
            let by_path = hash((branch.parent.map(|it| keys[it as usize]), branch.label));
            let class = branch.own_class.filter(|class| largest.get(class) == Some(&id));
            let class = class.filter(|_| !self.measures.contains_key(&by_path));
            keys.push(class.and_then(|class| self.largest.get(&class).copied()).unwrap_or(by_path));
        }
        keys
    }

    /// The share of its own bytes that each branch of a later graph has gained. One that is not
    /// found here is new if its parent has gained as much as that takes, and has otherwise moved.
    pub fn new_shares(&self, later: &Folded) -> Vec<f64> {
        let (mut gains, mut shares) = (Vec::<i64>::new(), Vec::new());
        for (branch, before) in later.branches.iter().zip(self.measures_of(later)) {
            let Measure { own, all, .. } = branch.measure;
            let is_new = branch.parent.is_some_and(|it| 2 * gains[it as usize] >= all.bytes)
                && all.weight() > self.cutoff;
            let unknown = if is_new { Measure::default() } else { branch.measure };
            let before = before.copied().unwrap_or(unknown);
            gains.push(all.bytes - before.all.bytes);
            shares.push((own.bytes - before.own.bytes) as f64 / own.bytes.max(1) as f64);
        }
        shares
    }
}

/// A graph that has more than its census cannot tell whether the heap has grown meanwhile. Here that
/// is the very thing in question, and the other graphs tell.
pub fn without_growth(heap: &Heap, margin: u64) -> u64 {
    margin.saturating_sub(heap.tree.balance.slack_of_growth)
}

fn keys(folded: &Folded) -> Vec<u64> {
    let mut keys = Vec::<u64>::with_capacity(folded.branches.len());
    for branch in &folded.branches {
        keys.push(hash((branch.parent.map(|it| keys[it as usize]), branch.label)));
    }
    keys
}

fn largest_of_each_class(folded: &Folded, cutoff: i64) -> FxHashMap<u64, BranchId> {
    let weight = |id| folded.branch(id).measure.all.weight();
    let mut largest = FxHashMap::default();
    for (id, branch) in (0..).zip(&folded.branches).filter(|&(id, _)| weight(id) > cutoff) {
        if let Some(class) = branch.own_class {
            let best = largest.entry(class).or_insert(id);
            *best = if weight(id) > weight(*best) { id } else { *best };
        }
    }
    largest
}
