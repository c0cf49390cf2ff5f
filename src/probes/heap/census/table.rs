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
/// Set in the key of a class that must be asked for each size, so that the quick path misses it.
const VARIES: u64 = 1 << 63;
/// One instance in a tally. No heap has so many bytes.
const ONE: u64 = 1 << 44;
/// The most instances that a tally holds.
const TALLY_ROOM: u32 = (u64::MAX / ONE) as u32;

/// Counts that several threads add to.
pub type Totals = Mutex<Counts>;

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Slot {
    /// 0 while the slot is free.
    key: u64,
    /// Those that are not in `tally`.
    instances: u64,
    sizing: Sizing,
    /// Instances above and bytes below, since a second store for each object costs a tenth more. The
    /// bytes are not kept up for a class whose instances all have one size.
    tally: u64,
}

impl Slot {
    #[inline(always)]
    fn add(&mut self, bytes: u64) {
        let carries;
        (self.tally, carries) = self.tally.overflowing_add(ONE | bytes);
        if carries {
            self.carry();
        }
    }

    #[cold]
    #[inline(always)]
    fn carry(&mut self) {
        self.instances += u64::from(TALLY_ROOM) + 1;
    }

    fn instances(&self) -> u64 {
        self.instances + self.tally / ONE
    }
}

// SAFETY: integers and booleans.
unsafe impl Zeroable for Slot {}

/// One thread's table: open addressing, never more than half full.
pub struct ClassTable {
    slots: Pages<Slot>,
    used: u32,
    /// How many more instances every tally is sure to hold.
    room: u32,
}

impl ClassTable {
    pub fn new() -> Result<Self, Stop> {
        Ok(Self { slots: Pages::new(SLOTS).ok_or(Stop::NoMemory)?, used: 0, room: TALLY_ROOM })
    }

    /// Counts `oop` if its class is in its home slot, as nearly always. It cannot panic. A branch spares
    /// an instance the arithmetic: the caller has just dispatched on the kind of `oop`, so the processor
    /// foresees it. A table that is used for this must not be given batches.
    #[inline(always)]
    pub fn try_add(&mut self, objects: &Objects, oop: Oop) -> bool {
        let key = objects.key(oop);
        // SAFETY: `home` is below `SLOTS`, the table's length.
        let slot = unsafe { self.slots.get_unchecked_mut(home(key)) };
        if slot.key != key {
            return false;
        } else if slot.sizing.is_fixed() {
            slot.instances += 1;
        } else {
            slot.add(objects.quick_size(oop, slot.sizing));
        }
        true
    }

    /// Counts `oop`, whatever it takes.
    #[cold]
    #[inline(never)]
    pub fn add(&mut self, objects: &Objects, oop: Oop, totals: &Totals) {
        let key = objects.key(oop);
        let mut index = home(key);
        while self.slots[index].key & !VARIES != key && self.slots[index].key != 0 {
            index = (index + 1) % SLOTS;
        }
        if self.slots[index].key == 0 {
            if self.used == SLOTS as u32 / 2 {
                self.flush(objects, totals);
                index = home(key);
            }
            self.used += 1;
            let sizing = objects.sizing(objects.klass(oop));
            let key = if sizing.varies() { key | VARIES } else { key };
            self.slots[index] = Slot { key, instances: 0, sizing, tally: 0 };
        }
        let slot = &mut self.slots[index];
        slot.add(objects.size_by(oop, slot.sizing));

        // Let the commoner of two classes with one home have it. The other stays on its probe path,
        // since every slot from the home to here is taken.
        let first = home(key);
        if self.slots[index].instances() > 2 * self.slots[first].instances() {
            self.slots.swap(index, first);
        }
    }

    /// Counts the objects of `batch`, with the best instructions that the processor has.
    pub fn add_batch(&mut self, objects: &Objects, batch: Batch, with: (&mut Scratch, &Totals)) {
        if self.room < Batch::MOST_OBJECTS as u32 {
            for slot in self.slots.iter_mut().filter(|slot| slot.tally >= ONE) {
                (slot.instances, slot.tally) = (slot.instances(), slot.tally % ONE);
            }
            self.room = TALLY_ROOM;
        }
        crate::arch::with_bit_instructions(
            #[inline(always)]
            || self.add_all(objects, batch, with),
        );
    }

    #[inline(always)]
    fn add_all(&mut self, objects: &Objects, batch: Batch, with: (&mut Scratch, &Totals)) {
        // A copy of `objects` that nothing else can change stays in registers.
        macro_rules! add_by {
            ($copy:expr) => {
                self.add_in_turn((&$copy, objects), &batch, with)
            };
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

    /// No tally can carry, for which a test would cost a tenth more.
    #[inline(always)]
    fn add_in_turn(
        &mut self,
        (copy, objects): (&Objects, &Objects),
        batch: &Batch,
        (scratch, totals): (&mut Scratch, &Totals),
    ) {
        let slots = self.slots.start();
        let Ok(count) = batch.visit::<Infallible>(
            scratch,
            #[inline(always)]
            |oop| {
                let key = copy.key(oop);
                // SAFETY: `home` is below `SLOTS`, the table's length, and nothing else borrows the slot.
                let slot = unsafe { slots.add(home(key)).as_mut() };
                if slot.key == key {
                    slot.tally = slot.tally.wrapping_add(ONE + copy.quick_size(oop, slot.sizing));
                } else {
                    self.add(objects, oop, totals);
                }
                Ok(())
            },
        );
        self.room -= count as u32;
    }

    /// Moves the counts to `totals`.
    pub fn flush(&mut self, objects: &Objects, totals: &Totals) {
        let mut totals = lock(totals);
        for slot in self.slots.iter_mut().filter(|slot| slot.key != 0) {
            let instances = slot.instances();
            let fixed = objects.fixed_size(slot.sizing).map(|size| size * instances);
            let count = Count { instances, bytes: fixed.unwrap_or(slot.tally % ONE) };
            // SAFETY: the key is that of a counted object. Whoever reads the totals first makes
            // sure that no class of this census has been unloaded.
            totals.add(unsafe { objects.klass_of(slot.key & !VARIES) }, count);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tally_that_overflows_loses_nothing() {
        let mut slot = Slot { key: 1, instances: 0, sizing: Sizing::default(), tally: 0 };
        let count = 2 * u64::from(TALLY_ROOM) + 5;
        (0..count).for_each(|_| slot.add(24));
        assert_eq!((slot.instances(), slot.tally % ONE), (count, 24 * count));
    }
}
