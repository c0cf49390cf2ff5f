//! What slots held before they were hooked.

use super::chain::Chain;
use crate::symbols::{Image, Symbol};

/// The addresses of the slots in `vtable` that hold `function`, or did before they were hooked.
pub fn find_slots(image: &Image, vtable: &Symbol, function: usize) -> Vec<usize> {
    let slots = unhooked_slots(image, vtable).into_iter();
    slots.filter(|&(_, value)| value == function).map(|(at, _)| at).collect()
}

/// The address of each slot in `vtable`, and what it holds, or did before it was hooked.
pub(crate) fn unhooked_slots(image: &Image, vtable: &Symbol) -> Vec<(usize, usize)> {
    // Asked on both sides of the read, since another thread may be switching the slot.
    let addresses = (vtable.address..).step_by(8);
    let before: Vec<_> = addresses.clone().take(vtable.size / 8).map(unhooked_value).collect();
    let slots = addresses.zip(image.slots(vtable)).zip(before);
    slots.map(|((at, word), before)| (at, before.or(unhooked_value(at)).unwrap_or(word))).collect()
}

/// What the slot at `address` held before it was hooked; `None` if no hook is armed on it.
pub fn unhooked_value(address: usize) -> Option<usize> {
    Chain::displaced(address)
}
