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
/// No class has this key, and no slot.
const NO_KEY: u64 = VARIES;
/// One instance in a tally. No heap has so many bytes.
const ONE: u64 = 1 << 48;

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
        self.instances += u64::MAX / ONE + 1;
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
    used: usize,
}

impl ClassTable {
    pub fn new() -> Result<Self, Stop> {
        Ok(Self { slots: Pages::new(SLOTS).ok_or(Stop::NoMemory)?, used: 0 })
    }

    /// Counts `oop` if its class, of that key, is in its home slot, as nearly always. It cannot panic.
    #[inline(always)]
    fn try_add<'a>(&mut self, objects: &Objects, key: u64, oop: impl Fn() -> Oop<'a>) -> bool {
        // SAFETY: `home` is below `SLOTS`, the table's length.
        let slot = unsafe { self.slots.get_unchecked_mut(home(key)) };
        if slot.key != key {
            return false;
        }
        slot.add(objects.quick_size(oop(), slot.sizing));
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
        self.try_add(objects, key, || oop)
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
            if self.used == SLOTS / 2 {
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

    /// An object is counted two turns after its key is read. The processor then knows where each count
    /// goes before it has to load the next, which saves a sixth of the time.
    #[inline(always)]
    fn add_in_turn(
        &mut self,
        (copy, objects): (&Objects, &Objects),
        batch: &Batch,
        (scratch, totals): (&mut Scratch, &Totals),
    ) {
        let mut add = {
            #[inline(always)]
            |(key, address)| {
                // SAFETY: it is called only where the key is that of one of the batch's objects.
                let oop = || unsafe { Oop::new(address, batch.no_gc()) };
                if !self.try_add(copy, key, oop) && key != NO_KEY {
                    self.add(objects, oop(), totals);
                }
            }
        };
        let mut waiting = [(NO_KEY, 0); 2];
        let Ok(()) = batch.visit::<Infallible>(
            scratch,
            #[inline(always)]
            |oop| {
                let [first, second] = waiting;
                waiting = [second, (copy.key(oop), oop.address())];
                add(first);
                Ok(())
            },
        );
        waiting.into_iter().for_each(add);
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
