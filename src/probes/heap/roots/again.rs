//! Reads the roots that a running program changes, which are those of the threads and the global handles,
//! in one or more pauses of the agent's own.

use std::time::Instant;

use rustc_hash::FxHashSet;

use super::set::{Describer, RootSet};
use crate::hotspot::{Objects, RootPlaces, Slot, Slots};

/// What the pauses of one epoch have read.
pub struct Rereading {
    set: RootSet,
    /// The addresses of the threads, and of the blocks of handles.
    done: FxHashSet<usize>,
    pauses: u32,
}

impl Rereading {
    pub fn new(epoch: u32) -> Self {
        let set = RootSet { epoch, are_described: true, ..RootSet::default() };
        Self { set, done: FxHashSet::default(), pauses: 0 }
    }

    pub fn epoch(&self) -> u32 {
        self.set.epoch
    }

    /// Reads what is left, and says whether that was all. No thread is begun after the first time, and no
    /// block of handles after the second. Methods are named only `with_frames`.
    ///
    /// # Safety
    /// The caller must be the VM thread, in an operation of ours in that epoch. `objects` must be those
    /// for roots.
    pub unsafe fn go_on(
        &mut self,
        (objects, places, slots): (&Objects, &RootPlaces, &Slots),
        with_frames: bool,
        [threads_until, handles_until]: [Option<Instant>; 2],
    ) -> bool {
        let has_time = |until: Option<Instant>| until.is_none_or(|it| Instant::now() < it);
        let (mut found, mut has_all, mut has_room) = (Vec::new(), true, true);
        self.pauses += 1;
        // SAFETY: the caller's contract. A slot is read once the collector has updated its whole stack.
        unsafe {
            let root_index = places.index_some(with_frames, &mut |thread| {
                if !has_all || self.done.contains(&thread.address()) {
                    return false;
                }
                has_all = has_time(threads_until);
                has_room &= !has_all || slots.of_thread(thread, &mut found);
                has_all && self.done.insert(thread.address())
            });
            if !root_index.has_stored_roots() {
                has_all &= has_time(handles_until);
                has_room &= !has_all || slots.of_jni(&mut found);
            }
            // A thread's own handle tells what it is only in the pause that lists the thread.
            let own = root_index.threads().iter().filter(|it| it.object_slot != 0);
            let own = FxHashSet::from_iter(own.map(|it| it.object_slot));
            found.retain(|slot| !own.contains(&slot.address));
            found.extend(own.iter().map(|&address| Slot { address, is_narrow: false }));

            let stored = root_index.stored_roots();
            let mut describer =
                Describer::new(objects, Some(root_index), std::mem::take(&mut self.set));
            for Slot { address, is_narrow } in found {
                objects.address_in(address, is_narrow).inspect(|&it| describer.add(address, it));
            }
            for block in &stored {
                has_all = has_all && (self.done.contains(&block.start) || has_time(handles_until));
                if has_all && self.done.insert(block.start) {
                    describer.add_stored(block, |slot| !own.contains(&slot));
                }
            }
            self.set = describer.set;
        }
        self.set.are_incomplete |= !has_room;
        has_all
    }

    /// # Safety
    /// The pause of the last call of [`go_on`](Self::go_on), which said whether it `has_all`, must go on.
    pub unsafe fn finish(self, objects: &Objects, has_all: bool) -> RootSet {
        let (are_incomplete, is_pieced) = (self.set.are_incomplete || !has_all, self.pauses > 1);
        // SAFETY: the caller's contract.
        unsafe { RootSet { are_incomplete, is_pieced, ..self.set }.with_samples(objects) }
    }
}
