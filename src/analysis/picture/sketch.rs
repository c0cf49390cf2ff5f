//! A picture in the making, which has every cell however small.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::model::{AllocationSite, Cell, Class, ClassOwner, Name, Picture};
use crate::analysis::growth::Allocation;
use crate::analysis::owners::Amount;

// These keep the report small, whatever the heap.
const MOST_CELLS: usize = 6000;
/// How many owners the largest classes get, how many classes those are, and what the others get.
const MOST_OWNERS: usize = 12;
const LARGEST_CLASSES: usize = 1000;
const FEW_OWNERS: usize = 2;

/// An index into [`Sketch::drafts`].
pub type DraftId = usize;
pub const WHOLE: DraftId = 0;

/// A [`Cell`] without its children.
#[derive(Clone, Copy, Default)]
pub struct Draft {
    pub parent: DraftId,
    pub link: Name,
    pub class: Name,
    pub instances: u64,
    pub bytes: u64,
    pub gained_bytes: f64,
    pub guessed: bool,
    pub rank: Option<usize>,
}

/// Who has some objects, as a class's page is to say it.
#[derive(Clone, Copy)]
pub struct Ownership {
    /// The cell at the top, which tells owners of one name apart.
    pub top: DraftId,
    pub owner: Name,
    pub through: Name,
}

#[derive(Default)]
struct Tally {
    amount: Amount,
    /// The bytes of its largest part, and where that is.
    largest: (u64, DraftId, Name),
}

#[derive(Default)]
pub struct Sketch {
    pub drafts: Vec<Draft>,
    names: Vec<String>,
    indexes: FxHashMap<String, Name>,
    /// By class, top and owner.
    tallies: FxHashMap<(Name, DraftId, Name), Tally>,
}

impl Sketch {
    pub fn new() -> Self {
        let mut sketch = Self::default();
        sketch.name("");
        sketch.titled(WHOLE, "The live heap");
        sketch
    }

    pub fn name(&mut self, text: &str) -> Name {
        self.indexes.get(text).copied().unwrap_or_else(|| {
            self.indexes.insert(text.into(), self.names.len() as Name);
            self.names.push(text.into());
            self.names.len() as Name - 1
        })
    }

    pub fn add(&mut self, draft: Draft) -> DraftId {
        self.drafts.push(draft);
        self.drafts.len() - 1
    }

    /// A cell that has no objects of its own.
    pub fn titled(&mut self, parent: DraftId, title: &str) -> DraftId {
        let link = self.name(title);
        self.add(Draft { parent, link, ..Draft::default() })
    }

    /// Puts objects of one class into a cell. `new_share` of their bytes count as gained.
    pub fn put(&mut self, id: DraftId, class: Name, amount: Amount, new_share: f64, by: Ownership) {
        let draft = &mut self.drafts[id];
        draft.instances += if draft.class == class { amount.objects } else { 0 };
        draft.bytes += amount.bytes;
        draft.gained_bytes += amount.bytes as f64 * new_share;
        let tally = self.tallies.entry((class, by.top, by.owner)).or_default();
        tally.amount.objects += amount.objects;
        tally.amount.bytes += amount.bytes;
        tally.largest = tally.largest.max((amount.bytes, id, by.through));
    }

    pub fn sites(&mut self, allocations: Vec<Allocation>) -> Vec<AllocationSite> {
        let site = |Allocation { site, estimated_bytes, samples, stack, .. }| AllocationSite {
            site: self.name(&site.to_string()),
            estimated_bytes,
            samples,
            stack: stack.iter().map(|frame| self.name(&frame.to_string())).collect(),
        };
        allocations.into_iter().map(site).collect()
    }

    /// `sites` are those of some classes.
    pub fn finish(mut self, mut sites: FxHashMap<Name, Vec<AllocationSite>>) -> Picture {
        for id in (1..self.drafts.len()).rev() {
            let Draft { parent, bytes, gained_bytes, .. } = self.drafts[id];
            self.drafts[parent].bytes += bytes;
            self.drafts[parent].gained_bytes += gained_bytes;
        }
        let (cells, nearest) = self.largest_cells();
        let mut classes = self.classes(&nearest);
        for class in &mut classes {
            class.sites = sites.remove(&class.name).unwrap_or_default();
        }
        Picture { names: self.names, cells, classes, ..Picture::default() }
    }

    /// The others of each parent become one cell. With them comes the nearest cell to each draft.
    fn largest_cells(&mut self) -> (Vec<Cell>, Vec<u32>) {
        let mut order: Vec<_> = (1..self.drafts.len()).collect();
        order.retain(|&id| self.drafts[id].bytes > 0);
        order.sort_by_key(|&id| (self.drafts[id].rank.is_none(), Reverse(self.drafts[id].bytes)));
        let mut is_kept = vec![false; self.drafts.len()];
        order.iter().take(MOST_CELLS).for_each(|&id| is_kept[id] = true);
        is_kept[WHOLE] = true;

        let (mut kept, mut nearest) = (Vec::new(), vec![0; self.drafts.len()]);
        let mut smaller = std::collections::BTreeMap::<DraftId, Draft>::new();
        let link = self.name("smaller parts");
        for (id, draft) in self.drafts.iter().enumerate() {
            nearest[id] = if is_kept[id] { kept.len() as u32 } else { nearest[draft.parent] };
            if is_kept[id] {
                kept.push(*draft);
            } else if is_kept[draft.parent] && draft.bytes > 0 {
                let empty = Draft { parent: draft.parent, link, ..Draft::default() };
                let sum = smaller.entry(draft.parent).or_insert(empty);
                sum.bytes += draft.bytes;
                sum.gained_bytes += draft.gained_bytes;
                sum.guessed |= draft.guessed;
            }
        }
        let cell = |draft: Draft| {
            let Draft { parent, link, class, instances, bytes, guessed, rank, .. } = draft;
            let percent = 100.0 * draft.gained_bytes / bytes.max(1) as f64;
            let (parent, new_percent) = (nearest[parent], percent.min(100.0).round() as u8);
            Cell { parent, link, class, instances, bytes, new_percent, guessed, rank }
        };
        (kept.into_iter().chain(smaller.into_values()).map(cell).collect(), nearest)
    }

    fn classes(&self, nearest: &[u32]) -> Vec<Class> {
        let mut tallies: Vec<_> = self.tallies.iter().filter(|it| it.1.amount.bytes > 0).collect();
        tallies.sort_unstable_by_key(|&(key, tally)| (key.0, Reverse(tally.amount.bytes), key));
        let class = |tallies: &[(&(Name, DraftId, Name), &Tally)]| Class {
            name: tallies[0].0.0,
            instances: tallies.iter().map(|it| it.1.amount.objects).sum(),
            bytes: tallies.iter().map(|it| it.1.amount.bytes).sum(),
            owners: (tallies.iter().take(MOST_OWNERS))
                .map(|&(&(_, _, owner), &Tally { amount, largest: (_, id, through) })| {
                    let Amount { objects: instances, bytes } = amount;
                    ClassOwner { owner, through, cell: nearest[id], instances, bytes }
                })
                .collect(),
            sites: Vec::new(),
        };
        let mut classes: Vec<_> = tallies.chunk_by(|a, b| a.0.0 == b.0.0).map(class).collect();
        classes.sort_by_key(|class| Reverse(class.bytes));
        classes.iter_mut().skip(LARGEST_CLASSES).for_each(|it| it.owners.truncate(FEW_OWNERS));
        classes
    }
}
