//! Follows sampled objects without keeping them alive, in bounded memory.
//!
//! The probe owns a fixed number of weak handles, and writes an object's address straight into the
//! slot of one. Collectors update that slot, or clear it when the object is dead. That takes no lock of
//! the JVM's, and needs no barrier: every collector looks at all weak handles in each collection, and
//! takes an object that is newer than its marking for alive. One that does so beside the program
//! changes a slot only if that still has what it read there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pace::uniform;
use super::traces::{KeptTrace, Trace};
use crate::hotspot::{is_null, read};

/// No more humongous objects are followed. G1 aims at a quarter as many regions.
const MAX_HUMONGOUS: usize = 1 << 13;

/// As a graph has it, unless `T` says otherwise.
#[derive(Clone)]
pub struct Sample<T = Arc<Trace>> {
    pub trace: T,
    /// The bytes that it stands for.
    pub weight: u64,
    pub time_ms: u64,
}

/// As the probe has it.
type Kept = Sample<KeptTrace>;

/// Where a slot's reference is. Only [generational ZGC](super::young) has more than the first.
#[derive(Clone, Copy)]
pub enum Storage {
    Handle,
    /// In its handle too, and known to be to an old object.
    Old,
    /// Here, while its handle is null.
    Hidden(usize),
}

impl Storage {
    /// # Safety
    /// `slot` must be the one that this is for.
    unsafe fn reference(self, slot: usize) -> usize {
        // SAFETY: the caller's contract.
        if let Self::Hidden(value) = self { value } else { unsafe { read(slot) } }
    }
}

pub struct Followed {
    /// The addresses of the handles' slots, rising.
    pub slots: Arc<[usize]>,
    /// For each slot.
    samples: Vec<Option<Kept>>,
    pub places: Vec<Storage>,
    /// The young cycle and the colour for which hidden references are right.
    pub hidden_at: [usize; 2],
    free: Vec<usize>,
    /// With their sizes, by their addresses. A weak handle would keep G1 from freeing one in a young
    /// GC. They stay in place, and one that has died is forgotten when another takes its place.
    humongous: BTreeMap<usize, (u64, Kept)>,
    /// The traces of samples that are gone, for the caller to free.
    pub dropped: Vec<KeptTrace>,
    random: u64,
}

impl Followed {
    pub fn new(mut slots: Vec<usize>, seed: u64) -> Self {
        slots.sort_unstable();
        let (samples, free) = (vec![None; slots.len()], (0..slots.len()).rev().collect());
        let (places, (hidden_at, humongous, dropped)) =
            (vec![Storage::Handle; slots.len()], Default::default());
        Self {
            slots: slots.into(),
            samples,
            places,
            hidden_at,
            free,
            humongous,
            dropped,
            random: seed,
        }
    }

    /// # Safety
    /// No safepoint may pass meanwhile, and `reference` must refer to an object by the next.
    pub unsafe fn add(&mut self, reference: usize, mut sample: Kept) {
        // SAFETY: the caller's contract. The slots are ours.
        unsafe {
            if self.free.is_empty() {
                self.forget_dead();
                if self.free.len() <= self.slots.len() / 8 {
                    let least = least_weight(self.samples.iter().flatten());
                    self.thin(least);
                    let Some(weight) = raise(sample.weight, least, &mut self.random) else {
                        return;
                    };
                    sample.weight = weight;
                }
            }
            if let Some(index) = self.free.pop() {
                (self.slots[index] as *mut usize).write_volatile(reference);
                (self.samples[index], self.places[index]) = (Some(sample), Storage::Handle);
            }
        }
    }

    pub fn add_humongous(&mut self, address: usize, size: u64, sample: Kept) {
        while let Some((&start, (bytes, _))) =
            self.humongous.range(..address + size as usize).next_back()
            && start + *bytes as usize > address
        {
            self.dropped.extend(self.humongous.remove(&start).map(|it| it.1.trace));
        }
        if self.humongous.len() < MAX_HUMONGOUS {
            self.humongous.insert(address, (size, sample));
        }
    }

    /// # Safety
    /// No safepoint may pass meanwhile.
    pub unsafe fn forget_dead(&mut self) {
        for (index, sample) in self.samples.iter_mut().enumerate() {
            // SAFETY: the caller's contract.
            let reference = unsafe { self.places[index].reference(self.slots[index]) };
            if let Some(dead) = sample.take_if(|_| is_null(reference)) {
                self.dropped.push(dead.trace);
                self.free.push(index);
            }
        }
    }

    /// Thins out the humongous samples too, which take no slots but have stacks.
    ///
    /// # Safety
    /// No safepoint may pass meanwhile.
    pub unsafe fn thin_all(&mut self) {
        let humongous = self.humongous.values().map(|it| &it.1);
        let least = least_weight(self.samples.iter().flatten().chain(humongous));
        let loses = |_: &usize, (_, sample): &mut (u64, Kept)| {
            raise(sample.weight, least, &mut self.random).map(|it| sample.weight = it).is_none()
        };
        self.dropped.extend(self.humongous.extract_if(.., loses).map(|(_, it)| it.1.trace));
        // SAFETY: the caller's contract.
        unsafe { self.thin(least) }
    }

    /// Drops samples that are lighter than `least` by lot, and has the rest stand for them. Only light
    /// ones are at risk, so a flood of new ones does not wear down those that have lasted.
    ///
    /// # Safety
    /// No safepoint may pass meanwhile.
    unsafe fn thin(&mut self, least: u64) {
        for (index, place) in self.samples.iter_mut().enumerate() {
            let Some(sample) = place else { continue };
            if let Some(weight) = raise(sample.weight, least, &mut self.random) {
                sample.weight = weight;
            } else {
                self.dropped.extend(place.take().map(|it| it.trace));
                // SAFETY: the caller's contract. The slot is ours.
                unsafe { (self.slots[index] as *mut usize).write_volatile(0) };
                self.places[index] = Storage::Handle;
                self.free.push(index);
            }
        }
    }

    /// The samples that no collection has found dead, with what their handles hold. `is_there` says
    /// whether a humongous object of that size is at that address.
    ///
    /// # Safety
    /// `is_there` must be right while this runs.
    pub unsafe fn alive(&self, is_there: impl Fn(usize, u64) -> bool) -> Vec<(usize, Sample)> {
        let shared = |&Sample { ref trace, weight, time_ms }: &Kept| Sample {
            trace: trace.shared.clone(),
            weight,
            time_ms,
        };
        let weak = self.samples.iter().enumerate().filter_map(|(index, sample)| {
            // SAFETY: the caller's contract.
            let reference = unsafe { self.places[index].reference(self.slots[index]) };
            Some((reference, shared(sample.as_ref()?))).filter(|it| !is_null(it.0))
        });
        let humongous = self.humongous.iter().filter(|(address, it)| is_there(**address, it.0));
        weak.chain(humongous.map(|(&address, it)| (address, shared(&it.1)))).collect()
    }
}

/// The weight at which thinning drops a quarter of the samples or more.
fn least_weight<'a>(samples: impl Iterator<Item = &'a Kept>) -> u64 {
    let mut weights: Vec<_> = samples.map(|it| it.weight).collect();
    let middle = weights.len() / 2;
    if weights.is_empty() { 0 } else { 2 * *weights.select_nth_unstable(middle).1 }
}

/// Raises a weight to `least` or drops it, so that on average it is what it was.
fn raise(weight: u64, least: u64, random: &mut u64) -> Option<u64> {
    (uniform(random) * least as f64 <= weight as f64).then_some(weight.max(least))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(weight: u64, time_ms: u64) -> Kept {
        Sample { trace: KeptTrace::default(), weight, time_ms }
    }

    #[test]
    fn thinning_keeps_the_sums_of_early_and_late_samples() {
        let mut cells = vec![0usize; 4096];
        let first = cells.as_mut_ptr() as usize;
        let mut followed = Followed::new((0..4096).map(|index| first + 8 * index).collect(), 7);
        // Of every four objects one lives, and stands for as many bytes as the number of its era.
        for number in 1..=400_000 {
            let era = 1 + (number as u64 - 1) / 100_000;
            // SAFETY: the slots are the cells, and nothing reads the addresses as objects.
            unsafe {
                followed.add(number << 16, sample(1000 * era, era));
                for &slot in followed.slots.iter().filter(|_| number % 1000 == 0) {
                    if !read::<usize>(slot).is_multiple_of(4 << 16) {
                        *(slot as *mut usize) = 0;
                    }
                }
            }
        }
        // SAFETY: as above.
        let alive = unsafe { followed.alive(|_, _| true) };
        assert!(alive.len() > 1500 && alive.iter().all(|(number, _)| number % (4 << 16) == 0));
        for era in 1..=4 {
            let sum: u64 =
                alive.iter().filter(|it| it.1.time_ms == era).map(|it| it.1.weight).sum();
            assert!((0.8..1.2).contains(&(sum as f64 / (25_000_000 * era) as f64)), "{era}: {sum}");
        }
    }

    #[test]
    fn a_hidden_sample_is_alive_though_its_handle_is_null() {
        let mut cells = [0usize; 2];
        let slots = Vec::from_iter(cells.iter_mut().map(|cell| &raw mut *cell as usize));
        let mut followed = Followed::new(slots, 7);
        // SAFETY: the slots are the cells, and nothing reads the addresses as objects.
        let alive = unsafe {
            (0..2).for_each(|_| followed.add(0, sample(1, 0)));
            followed.places[1] = Storage::Hidden(1 << 20);
            followed.forget_dead();
            followed.alive(|_, _| true)
        };
        assert_eq!(Vec::from_iter(alive.iter().map(|it| it.0)), [1 << 20]);
        assert_eq!(followed.free, [0]);
    }

    #[test]
    fn a_humongous_object_takes_the_place_of_those_that_it_overlaps() {
        let mut followed = Followed::new(Vec::new(), 7);
        for (address, size) in [(100, 10), (110, 30), (150, 10), (170, 10), (120, 50)] {
            followed.add_humongous(address, size, sample(size, 0));
        }
        // SAFETY: there are no slots.
        let alive = unsafe { followed.alive(|address, _| address != 170) };
        assert_eq!(Vec::from_iter(alive.iter().map(|it| it.0)), [100, 120]);
    }
}
