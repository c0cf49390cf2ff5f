//! The counts. Generated code adds to them until the process ends, so they are static.
//!
//! A thread's pointer (`fs:0`) picks a window of slots, in which the thread claims a free one by
//! compare-and-swap. As the slot's only writer it then counts with a plain add. When it ends it
//! frees the slot and leaves the counts, for the next owner to carry on; the store that frees pairs
//! with that owner's compare-and-swap. A thread whose window is full adds to a shared slot
//! atomically. A virtual thread counts as its carrier, which it cannot leave while it counts.
//!
//! Each store goes into exactly one bin, so counts read at any moment agree with each other.

use std::arch::global_asm;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::recording::BarrierCounts;

/// A thread's window starts at the top `SLOT_BITS` of the 32-bit product of its pointer and this.
pub const MULTIPLIER: i32 = 0x61c8_8647;
pub const SLOT_BITS: u8 = 14;
const WINDOW: usize = 16;

/// What the card of a store's destination says.
#[derive(Clone, Copy)]
pub enum Card {
    Young,
    Dirty,
    Other,
}

/// The stores to one kind of card.
#[repr(C)]
pub struct Bins {
    across_regions: AtomicU64,
    pub within_region: AtomicU64,
}

#[repr(C, align(64))]
pub struct Slot {
    pub owner: AtomicUsize,
    /// By [`Card`].
    pub bins: [Bins; 3],
    pub elements: AtomicU64,
}

#[repr(C)]
pub struct Table {
    pub counting: AtomicBool,
    pub shared: Slot,
    pub slots: [Slot; (1 << SLOT_BITS) + WINDOW],
}

// SAFETY: zero is valid for every field. As zeros, the table takes no memory until it is used.
pub static TABLE: Table = unsafe { std::mem::zeroed() };

const _: () = assert!(size_of::<Slot>() == 64 && offset_of!(Slot, owner) == 0);

global_asm!(
    include_str!("../../../asm/barriers.s"),
    table = sym TABLE,
    slots = const offset_of!(Table, slots),
    multiplier = const MULTIPLIER,
    slot_bits = const SLOT_BITS,
    window = const WINDOW,
);

unsafe extern "C" {
    /// The calling thread's slot, unless its window is full.
    #[link_name = "hookspot_barrier_slot"]
    pub safe fn own_slot() -> Option<&'static Slot>;

    /// Frees the calling thread's slot. If it counts again, it claims another.
    #[link_name = "hookspot_barrier_release"]
    pub safe fn release();
}

/// Pauses or resumes counting.
pub fn set_counting(counting: bool) {
    TABLE.counting.store(counting, SeqCst);
}

/// Counts the elements of one bulk barrier.
pub fn add_elements(count: u64) {
    if !TABLE.counting.load(Relaxed) {
        return;
    }
    match own_slot() {
        Some(slot) => slot.elements.store(slot.elements.load(Relaxed).wrapping_add(count), Relaxed),
        None => drop(TABLE.shared.elements.fetch_add(count, Relaxed)),
    }
}

/// The sums over all threads, living or not.
pub fn read() -> BarrierCounts {
    let (mut across, mut within, mut elements) = ([0; 3], [0; 3], 0);
    for slot in TABLE.slots.iter().chain([&TABLE.shared]) {
        for (card, bins) in slot.bins.iter().enumerate() {
            across[card] += bins.across_regions.load(Relaxed);
            within[card] += bins.within_region.load(Relaxed);
        }
        elements += slot.elements.load(Relaxed);
    }
    let [young, dirty, other] = [Card::Young, Card::Dirty, Card::Other].map(|card| card as usize);
    BarrierCounts {
        total_write_barriers: across.iter().chain(&within).sum(),
        young_ref_writes: within[young] + across[young],
        cross_region_ref_writes: across.iter().sum(),
        young_cross_region_ref_writes: across[young],
        old_cross_region_ref_writes: across[other] + across[dirty],
        old_dirty_cross_ref_writes: across[dirty],
        ref_array_writes: elements,
    }
}
