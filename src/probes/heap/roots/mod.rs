//! Where the GC roots point, as the collector's root closures show it, and what they are.

mod again;
mod set;

use std::ops::Range;
use std::sync::Mutex;

pub use self::again::Rereading;
use self::set::Describer;
pub use self::set::{Root, RootSet};
use crate::hotspot::{Objects, RootAddresses, RootIndex, RootPlaces};
use crate::probes::{allocations, lock};

/// The most roots in a list. What only later ones hold is unattributed.
const CAPACITY: usize = 1 << 20;
/// Lists that workers choose from by their closure's address, so that they seldom share one.
const LISTS: usize = 16;

/// The slots and the targets of roots in the pause numbered `pause`.
#[derive(Default)]
#[repr(align(64))]
struct List {
    pause: u64,
    roots: Vec<[usize; 2]>,
    has_overflowed: bool,
}

/// The roots of the latest pause that showed any.
#[derive(Default)]
pub struct Roots {
    lists: [Mutex<List>; LISTS],
    described: Mutex<Option<(u64, RootSet)>>,
}

impl Roots {
    /// Notes the root at `slot`, which `closure` has just updated in the pause numbered `pause`.
    ///
    /// # Safety
    /// `slot` must hold a reference, which is compressed if `narrow`.
    pub unsafe fn note(
        &self,
        objects: &Objects,
        closure: usize,
        slot: usize,
        narrow: bool,
        pause: u64,
    ) {
        // SAFETY: the caller's contract.
        let target = unsafe { objects.address_in(slot, narrow) };
        // Some objects are scanned through the same closure. Their fields are no roots.
        let Some(target) = target.filter(|_| objects.address_of(slot).is_none()) else { return };
        let mut list =
            lock(&self.lists[closure.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - LISTS.ilog2())]);
        if list.pause != pause {
            (list.pause, list.has_overflowed) = (pause, false);
            list.roots.clear();
        }
        match list.roots.len() < CAPACITY && list.roots.try_reserve(1).is_ok() {
            true => list.roots.push([slot, target]),
            false => list.has_overflowed = true,
        }
    }

    /// Forgets all roots, and visits the slot and the target of each from the pause numbered `pause`.
    /// False if some were not noted.
    fn gather(&self, pause: u64, mut visit: impl FnMut(usize, usize)) -> bool {
        let (mut is_whole, samples) = (true, allocations::weak_slots());
        let lists = self.lists.iter().map(|list| std::mem::take(&mut *lock(list)));
        for list in lists.filter(|list| list.pause == pause) {
            is_whole &= !list.has_overflowed;
            let roots = list.roots.into_iter();
            let roots = roots.filter(|[slot, _]| samples.binary_search(slot).is_err());
            roots.for_each(|[slot, target]| visit(slot, target));
        }
        is_whole
    }

    /// Works out what the roots of the pause numbered `pause` are, while their threads stand still.
    ///
    /// # Safety
    /// That pause must be in progress, and must have moved all that it is going to.
    pub unsafe fn describe(&self, objects: &Objects, pause: u64, places: Option<&RootPlaces>) {
        // SAFETY: the caller's contract.
        let root_index = places.map(|places| unsafe { places.root_index() });
        let stored = root_index.as_ref().map_or(Vec::new(), |root_index| root_index.stored_roots());
        // SAFETY: the caller's contract.
        unsafe { self.describe_by(objects, pause, root_index, stored) }
    }

    /// The same for a collector that has shown its roots since that pause, by addresses from it.
    ///
    /// # Safety
    /// The collector must have cleared its weak handles, and must not have gone on since.
    pub unsafe fn describe_later(
        &self,
        objects: &Objects,
        pause: u64,
        addresses: Option<(&RootPlaces, RootAddresses)>,
    ) {
        let root_index = addresses.map(|(places, addresses)| places.index_of(addresses));
        // SAFETY: the caller's contract. The addresses include no frames, and no slot is read.
        unsafe { self.describe_by(objects, pause, root_index, Vec::new()) }
    }

    /// `stored` has the blocks of handles that are read here, since no closure may have been shown them.
    ///
    /// # Safety
    /// As for [`describe`](Self::describe), or with nothing stored, as for [`describe_later`](Self::describe_later).
    unsafe fn describe_by(
        &self,
        objects: &Objects,
        pause: u64,
        root_index: Option<RootIndex>,
        stored: Vec<Range<usize>>,
    ) {
        let mut describer = Describer::new(objects, root_index, RootSet::default());
        let is_whole = self.gather(pause, |slot, target| {
            let block = stored.get(stored.partition_point(|slots| slots.end <= slot));
            if block.is_none_or(|slots| !slots.contains(&slot)) {
                describer.add(slot, target);
            }
        });
        describer.set.are_incomplete |= !is_whole;
        describer.set.are_described = !describer.set.roots.is_empty();
        // SAFETY: the caller's contract.
        let set = unsafe {
            stored.iter().for_each(|block| describer.add_stored(block, |_| true));
            describer.set.with_samples(objects)
        };
        *lock(&self.described) = Some((pause, set));
    }

    /// Forgets all roots, and returns those that were described for the pause numbered `pause`.
    pub fn take(&self, pause: u64) -> RootSet {
        self.lists.iter().for_each(|list| *lock(list) = List::default());
        let described = lock(&self.described).take().filter(|(of, _)| *of == pause);
        described.map(|(_, set)| set).unwrap_or_default()
    }
}
