//! The table in which one thread counts.
//!
//! Each thread counts into a small table of its own, and empties it into shared [`Totals`] when it
//! fills up and at the end. So memory does not grow with threads times classes.

use std::convert::Infallible;
use std::sync::Mutex;

use super::counts::{Count, Counts};
use crate::hotspot::{Batch, Objects, Oop, Scratch, Sizing};
use crate::probes::heap::stop::Stop;
use crate::probes::lock;
use crate::probes::pages::{Pages, Zeroable};

const SLOTS: usize = 4096;

/// Counts that several threads add to.
pub type Totals = Mutex<Counts>;

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Slot {
    /// 0 while the slot is free.
    key: u64,
    instances: u64,
    /// Between the counts, which the compiler would otherwise add as one vector, slowly.
    sizing: Sizing,
    /// Not kept up for a class whose instances all have one size.
    bytes: u64,
}

// SAFETY: integers and booleans.
unsafe impl Zeroable for Slot {}

/// One thread's table: open addressing, never more than half full.
pub struct ClassTable {
    slots: Pages<Slot>,
    used: usize,
}

impl ClassTable {
    pub fn new() -> Result<Self, Stop> {
        Ok(Self { slots: Pages::new(SLOTS).ok_or(Stop::NoMemory)?, used: 0 })
    }

    /// Counts `oop` if its class is in its home slot, as nearly always. It cannot panic.
    #[inline(always)]
    pub fn try_add(&mut self, objects: &Objects, oop: Oop) -> bool {
        let key = objects.key(oop);
        // SAFETY: `home` is below `SLOTS`, the table's length.
        let slot = unsafe { self.slots.get_unchecked_mut(home(key)) };
        if slot.key != key {
            return false;
        }
        let Some(size) = objects.quick_size(oop, slot.sizing) else { return false };
        slot.instances += 1;
        slot.bytes += size;
        true
    }

    /// As [`try_add`](Self::try_add), with a branch that spares an instance the arithmetic. It is for
    /// a caller that has just dispatched on the kind of `oop`, so that the processor foresees it.
    #[inline(always)]
    pub fn try_add_foreseen(&mut self, objects: &Objects, oop: Oop) -> bool {
        let key = objects.key(oop);
        // SAFETY: `home` is below `SLOTS`, the table's length.
        let slot = unsafe { self.slots.get_unchecked_mut(home(key)) };
        if slot.key == key && slot.sizing.is_fixed() {
            slot.instances += 1;
            return true;
        }
        self.try_add(objects, oop)
    }

    /// Counts `oop`, whatever it takes.
    #[cold]
    #[inline(never)]
    pub fn add(&mut self, objects: &Objects, oop: Oop, totals: &Totals) {
        let key = objects.key(oop);
        let mut index = home(key);
        while self.slots[index].key != key && self.slots[index].key != 0 {
            index = (index + 1) % SLOTS;
        }
        if self.slots[index].key == 0 {
            if self.used == SLOTS / 2 {
                self.flush(objects, totals);
                index = home(key);
            }
            self.used += 1;
            let sizing = objects.sizing(objects.klass(oop));
            self.slots[index] = Slot { key, instances: 0, sizing, bytes: 0 };
        }
        let slot = &mut self.slots[index];
        slot.instances += 1;
        slot.bytes += objects.size_by(oop, slot.sizing);

        // Let the commoner of two classes with one home have it. The other stays on its probe path,
        // since every slot from the home to here is taken.
        let first = home(key);
        if self.slots[index].instances > 2 * self.slots[first].instances {
            self.slots.swap(index, first);
        }
    }

    /// Counts the objects of `batch`, with the best instructions that the processor has.
    pub fn add_batch(&mut self, objects: &Objects, batch: Batch, with: (&mut Scratch, &Totals)) {
        crate::arch::with_bit_instructions(
            #[inline(always)]
            || self.add_all(objects, batch, with),
        );
    }

    #[inline(always)]
    fn add_all(&mut self, objects: &Objects, batch: Batch, with: (&mut Scratch, &Totals)) {
        let (scratch, totals) = with;
        // A copy of `objects` that nothing else can change stays in registers.
        macro_rules! add_by {
            ($copy:expr) => {{
                let copy = $copy;
                let Ok(()) = batch.visit::<Infallible>(
                    scratch,
                    #[inline(always)]
                    |oop| {
                        if !self.try_add(&copy, oop) {
                            self.add(objects, oop, totals);
                        }
                        Ok(())
                    },
                );
            }};
        }
        if objects.is_usual() && batch.shift() == 3 {
            // SAFETY: as just tested.
            add_by!(unsafe { objects.usual() })
        } else if objects.is_compact() && batch.shift() == 3 {
            // SAFETY: as just tested.
            add_by!(unsafe { objects.compact() })
        } else if objects.is_usual() && batch.shift() == 2 {
            // SAFETY: as just tested. ZGC and Shenandoah have two bits for each place.
            add_by!(unsafe { objects.usual() })
        } else if objects.is_compact() && batch.shift() == 2 {
            // SAFETY: as just tested.
            add_by!(unsafe { objects.compact() })
        } else {
            add_by!(objects.clone())
        }
    }

    /// Moves the counts to `totals`.
    pub fn flush(&mut self, objects: &Objects, totals: &Totals) {
        let mut totals = lock(totals);
        for slot in self.slots.iter_mut().filter(|slot| slot.key != 0) {
            let fixed = objects.fixed_size(slot.sizing).map(|size| size * slot.instances);
            let count = Count { instances: slot.instances, bytes: fixed.unwrap_or(slot.bytes) };
            // SAFETY: the key is that of a counted object. Whoever reads the totals first makes
            // sure that no class of this census has been unloaded.
            totals.add(unsafe { objects.klass_of(slot.key) }, count);
            slot.key = 0;
        }
        self.used = 0;
    }
}

#[inline(always)]
fn home(key: u64) -> usize {
    spread(key, SLOTS)
}

/// Hashes `key` to less than `places`, which is a power of two.
#[inline(always)]
pub fn spread(key: u64, places: usize) -> usize {
    ((key as u32).wrapping_mul(0x61c8_8647) >> (32 - places.ilog2())) as usize
}
