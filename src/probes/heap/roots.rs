//! Where the GC roots point, as the collector's root closures show it.

use std::sync::Mutex;

use crate::hotspot::Objects;
use crate::probes::lock;

/// The most roots in a list. What only later ones hold is left unattributed.
const CAPACITY: usize = 1 << 18;
/// Lists that workers choose from by their closure's address, so that they seldom share one.
const LISTS: usize = 16;

/// The targets of roots in the pause numbered `pause`.
#[derive(Default)]
#[repr(align(64))]
struct List {
    pause: u64,
    targets: Vec<usize>,
}

/// The roots of the latest pause that showed any.
#[derive(Default)]
pub struct Roots([Mutex<List>; LISTS]);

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
        // SAFETY: the caller's contract. Some objects are scanned through the same closure.
        let Some(target) = (unsafe { objects.root(slot, narrow) }) else { return };
        let mut list =
            lock(&self.0[closure.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - LISTS.ilog2())]);
        if list.pause != pause {
            list.pause = pause;
            list.targets.clear();
        }
        if list.targets.len() < CAPACITY && list.targets.try_reserve(1).is_ok() {
            list.targets.push(target);
        }
    }

    /// Forgets all roots, and returns the targets of those from the pause numbered `pause`.
    pub fn take(&self, pause: u64) -> Vec<usize> {
        let lists = self.0.iter().map(|list| std::mem::take(&mut *lock(list)));
        lists.filter(|list| list.pause == pause).flat_map(|list| list.targets).collect()
    }
}
