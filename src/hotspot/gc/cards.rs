//! The card table of Serial and Parallel.
//!
//! It has a byte for each *card* of the heap. Storing a reference that is not null dirties the card of the array's element, or that
//! of the field or the header of any other object. A young GC cleans the cards that have no reference to a young object.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// Eight cards that are clean.
const CLEAN: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct CardTable {
    /// Where the byte for address 0 would be.
    base: usize,
}

impl CardTable {
    /// The bytes of the heap in a card.
    pub const CARD: usize = 512;
    /// And in a *group* of 64, which is aligned to its size.
    pub const GROUP: usize = 64 * Self::CARD;

    /// # Safety
    /// `heap` must be that of Serial or Parallel.
    pub unsafe fn new(vm: &Vm, heap: usize) -> Result<Self, Error> {
        if vm.small_flag("GCCardSizeInBytes").is_ok_and(|it| it as usize != Self::CARD) {
            return Err(Error::Unsupported("GCCardSizeInBytes is not 512".into()));
        }
        let structs = &vm.structs;
        let barriers = "BarrierSet::_barrier_set|CollectedHeap::_barrier_set";
        // SAFETY: pointers that are final once the heap exists. Its barrier set is of that class.
        unsafe {
            let barriers: usize = read(structs.field_in(heap, barriers)?);
            let table =
                structs.field("CardTableBarrierSet::_card_table").map(|it| read(barriers + it));
            let base =
                structs.field("CardTable::_byte_map_base|CardTableModRefBS::byte_map_base")?;
            Ok(Self { base: read(table.unwrap_or(barriers) + base) })
        }
    }

    /// For bytes that a test has made.
    #[cfg(test)]
    pub(crate) fn fake(heap_start: usize, bytes: usize) -> Self {
        Self { base: bytes.wrapping_sub(heap_start / Self::CARD) }
    }

    /// A bit for each card of the group at `address` that is dirty.
    ///
    /// # Safety
    /// Part of that group must be in use.
    #[inline]
    pub unsafe fn dirty(self, address: usize) -> u64 {
        let bytes = self.base.wrapping_add(address / Self::CARD);
        (0..8).fold(0, |bits, eighth| {
            // SAFETY: the caller's contract. The table is committed in whole pages.
            let cards = unsafe { read::<u64>(bytes + 8 * eighth) };
            if cards == CLEAN {
                return bits;
            }
            let dirty = cards
                .to_le_bytes()
                .into_iter()
                .rfold(0, |bits, it| bits << 1 | u64::from(it != 0xff));
            bits | dirty << (8 * eighth)
        })
    }
}
