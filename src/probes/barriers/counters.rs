//! The counts. Generated code adds to them until the process ends, so they are never freed.
//!
//! At its first store a thread claims a slot, and notes it in a word of its own. As the slot's only
//! writer it then counts with a plain add. When it ends it frees the slot and leaves the counts, for
//! the next owner to carry on; the store that frees pairs with that owner's exchange. A thread that
//! finds no slot adds to a shared one atomically. A virtual thread counts as its carrier, which it
//! cannot leave while it counts.
//!
//! Each store goes into exactly one bin, so counts read at any moment agree with each other.

use std::arch::{asm, global_asm};
use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicIsize, AtomicU8, AtomicU64, AtomicUsize};

use super::shape::Geometry;
use crate::probes::pages::Pages;
use crate::recording::BarrierCounts;

const SLOTS: usize = 4096;
/// The states of a slot but for zero, which is that of all those after the last one ever claimed.
const TAKEN: u8 = 1;
const FREED: u8 = 2;
/// Before each thread's value of a key, glibc keeps a number that tells the uses of that key apart.
const FIRST_USE: usize = 1;

#[repr(C, align(64))]
struct Slot {
    /// By the value of the destination's card: the stores across regions, and those within one.
    bins: [[AtomicU64; 2]; 256],
    elements: AtomicU64,
}

#[repr(C)]
pub struct Counters {
    /// From `fs` to a thread's word. That holds zero, or its slot's address over -8.
    word: AtomicI32,
    /// The address of the first slot.
    slots: AtomicUsize,
    /// About how many are free, which spares threads a search in vain.
    free: AtomicIsize,
    states: [AtomicU8; SLOTS],
    shared: Slot,
    /// What a site adds to after a store has been counted in `shared`.
    sink: AtomicU64,
}

// SAFETY: zero is valid for every field. As zeros, it takes no memory until it is used.
static COUNTERS: Counters = unsafe { std::mem::zeroed() };
static PREPARED: OnceLock<Result<(), &str>> = OnceLock::new();

global_asm!(
    include_str!("../../../asm/x86_64/barriers.s"),
    counters = sym COUNTERS,
    word = const offset_of!(Counters, word),
    slots = const offset_of!(Counters, slots),
    free = const offset_of!(Counters, free),
    states = const offset_of!(Counters, states),
    shared = const offset_of!(Counters, shared),
    sink = const offset_of!(Counters, sink),
    elements = const offset_of!(Slot, elements),
    slot_count = const SLOTS,
    slot_size = const size_of::<Slot>(),
    taken = const TAKEN,
    first_use = const FIRST_USE,
);

unsafe extern "C" {
    fn hookspot_barrier_claim() -> Option<&'static Slot>;
    fn hookspot_barrier_first_store();
    fn hookspot_barrier_bulk_store();
}

/// The address of what a site calls on a thread that has no slot.
pub fn first_store() -> i64 {
    hookspot_barrier_first_store as *const () as i64
}

/// The address of what the site of a bulk barrier calls.
pub fn bulk_store() -> i64 {
    hookspot_barrier_bulk_store as *const () as i64
}

impl Counters {
    /// Sets them up, the first time.
    pub fn prepare() -> Result<&'static Self, &'static str> {
        let prepared = PREPARED.get_or_init(|| {
            let word = thread_word().ok_or("the C library has no thread-specific word to spare")?;
            let pages = Pages::<u64>::new(SLOTS * size_of::<Slot>() / 8);
            let pages = Box::leak(Box::new(pages.ok_or("the process is out of native memory")?));
            COUNTERS.word.store(word, SeqCst);
            COUNTERS.slots.store(pages.as_mut_ptr() as usize, SeqCst);
            COUNTERS.free.store(SLOTS as isize, SeqCst);
            Ok(())
        });
        prepared.map(|()| &COUNTERS)
    }

    /// The counters, if they have been set up.
    pub fn get() -> Option<&'static Self> {
        PREPARED.get()?.ok().map(|()| &COUNTERS)
    }

    pub fn word(&self) -> i32 {
        self.word.load(Relaxed)
    }

    fn slots(&self) -> &[Slot] {
        // SAFETY: `prepare` mapped that many for good, and they started as valid zeros.
        unsafe { std::slice::from_raw_parts(self.slots.load(Relaxed) as *const Slot, SLOTS) }
    }

    /// The index of the calling thread's slot.
    fn own(&self) -> Option<usize> {
        // SAFETY: `thread_word` found this word, which every thread has.
        self.index_in(unsafe { from_fs(self.word()) })
    }

    fn index_in(&self, word: usize) -> Option<usize> {
        let address = word.wrapping_neg() * 8;
        (address != 0).then(|| (address - self.slots.load(Relaxed)) / size_of::<Slot>())
    }

    /// Frees the calling thread's slot. If it counts again, it claims another.
    pub fn release(&self) {
        let Some(index) = self.own() else { return };
        // SAFETY: the word is this thread's, and ours alone to use.
        unsafe { asm!("mov qword ptr fs:[{}], 0", in(reg) self.word() as isize, options(nostack)) };
        self.free(index);
    }

    fn free(&self, index: usize) {
        self.states[index].store(FREED, SeqCst);
        self.free.fetch_add(1, Relaxed);
    }

    /// Counts the elements of one bulk barrier.
    pub fn add_elements(&self, count: u64) {
        // SAFETY: the counters are set up, and this thread has no slot.
        let claim = || unsafe { hookspot_barrier_claim() };
        match self.own().map(|index| &self.slots()[index]).or_else(claim) {
            Some(Slot { elements, .. }) => {
                elements.store(elements.load(Relaxed).wrapping_add(count), Relaxed)
            }
            None => drop(self.shared.elements.fetch_add(count, Relaxed)),
        }
    }

    /// The sums over all threads, living or not.
    pub fn read(&self, geometry: &Geometry) -> BarrierCounts {
        let used = self.states.iter().take_while(|state| state.load(Relaxed) != 0).count();
        let (mut across, mut within, mut elements) = ([0; 256], [0; 256], 0);
        for slot in self.slots()[..used].iter().chain([&self.shared]) {
            for (card, bins) in slot.bins.iter().enumerate() {
                across[card] += bins[0].load(Relaxed);
                within[card] += bins[1].load(Relaxed);
            }
            elements += slot.elements.load(Relaxed);
        }
        let counts = BarrierCounts {
            total_write_barriers: across.iter().chain(&within).sum(),
            cross_region_ref_writes: across.iter().sum(),
            ref_array_writes: elements,
            ..BarrierCounts::default()
        };
        let Some(cards) = geometry.cards else { return counts };
        let [young, dirty] = [cards.young_card, cards.dirty_card].map(usize::from);
        BarrierCounts {
            young_ref_writes: within[young] + across[young],
            young_cross_region_ref_writes: across[young],
            old_cross_region_ref_writes: counts.cross_region_ref_writes - across[young],
            old_dirty_cross_ref_writes: across[dirty],
            ..counts
        }
    }
}

/// Frees the slot of a thread that ends with one: the probe is gone, or the thread leaves the VM only
/// in a later destructor. The C library has cleared the word by now.
extern "C" fn thread_ends(word: *mut libc::c_void) {
    COUNTERS.index_in(word as usize).inspect(|&index| COUNTERS.free(index));
}

/// Reserves a word at the same offset from `fs` in every thread, which is zero in all of them.
///
/// A thread-local variable of a library that is loaded late has no such offset, unless the library
/// demands room that a process may not have left. But glibc keeps the values of its first 32 keys in
/// the thread's control block, and the place shows by what turns up in it.
fn thread_word() -> Option<i32> {
    /// The block is longer than this in every glibc, and those values end before it.
    const SEARCHED: i32 = 0x600;
    const MARKS: [usize; 3] = [0x6b6f_6f68_0000_0001, 0x746f_7073_0000_0002, 0];
    loop {
        let (mut key, mut offsets) = (0, Vec::from_iter((8..SEARCHED).step_by(8)));
        // SAFETY: the key is ours, and the last mark leaves its destructor nothing. The reads are
        // within the control block.
        unsafe {
            (libc::pthread_key_create(&mut key, Some(thread_ends)) == 0).then_some(())?;
            for mark in MARKS {
                libc::pthread_setspecific(key, mark as *const _);
                offsets.retain(|&offset| from_fs(offset) == mark);
            }
            let &[offset] = &offsets[..] else { return None };
            // Threads may still hold values from an earlier use of a key, so that is passed over.
            if from_fs(offset - 8) == FIRST_USE {
                return Some(offset);
            }
        }
    }
}

/// # Safety
/// `offset` must lie within the thread's control block.
unsafe fn from_fs(offset: i32) -> usize {
    let value;
    // SAFETY: the caller's contract.
    unsafe {
        asm!("mov {}, fs:[{}]", out(reg) value, in(reg) offset as isize, options(nostack, readonly))
    };
    value
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Runs `work` as if other threads had every slot, and gives the elements that were shared.
    pub fn while_full(work: impl FnOnce()) -> u64 {
        let states = COUNTERS.states.each_ref().map(|state| state.swap(TAKEN, SeqCst));
        let before = COUNTERS.shared.elements.load(SeqCst);
        work();
        COUNTERS.states.iter().zip(states).for_each(|(state, old)| state.store(old, SeqCst));
        COUNTERS.shared.elements.load(SeqCst) - before
    }

    pub fn taken() -> usize {
        COUNTERS.states.iter().filter(|state| state.load(SeqCst) == TAKEN).count()
    }

    #[test]
    fn the_value_of_a_deleted_key_is_not_taken_for_a_slot() {
        let mut key = 0;
        // SAFETY: the key is ours and has no destructor, and `thread_word` vouches for its offset.
        let word = unsafe {
            libc::pthread_key_create(&mut key, None);
            libc::pthread_setspecific(key, 7 as *const _);
            libc::pthread_key_delete(key);
            from_fs(std::thread::spawn(thread_word).join().unwrap().unwrap())
        };
        assert_eq!(word, 0);
    }
}
