use super::chain::Chain;
use super::slot::Resolution;
use crate::symbols::{Image, Symbol};

/// A place through which calls pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(pub(super) Place);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Slot { address: usize, resolution: Resolution },
    Entry { address: usize, size: usize, linked: Option<[u8; 8]> },
}

impl Site {
    /// A vtable slot, or any other aligned function pointer that its owner never changes.
    pub fn slot(address: usize) -> Site {
        Site(Place::Slot { address, resolution: Resolution::Plain })
    }

    /// An entry of a dispatch table, which may hold a resolver: code that on first use stores the
    /// real function in the entry, and so would remove a hook.
    ///
    /// Arming reads the resolver's instructions to learn what it would store, and sends hooked
    /// calls straight there. The resolver does not run while the hook is armed, so no call is lost
    /// or seen twice. That takes a resolver which chooses by testing global variables; for another
    /// use [`dispatch_to`](Site::dispatch_to).
    ///
    /// A thread that is already in the resolver when the hook is armed still overwrites it. Arm
    /// while no thread is calling, or ask [`Hook::is_intact`](super::Hook::is_intact) afterwards.
    pub fn dispatch(address: usize) -> Site {
        Site(Place::Slot { address, resolution: Resolution::Inspect })
    }

    /// As [`dispatch`](Site::dispatch), for an entry that is known to resolve to `function`.
    pub fn dispatch_to(address: usize, function: usize) -> Site {
        Site(Place::Slot { address, resolution: Resolution::Given(function) })
    }

    /// The entry of a function in a loaded image, whose first instructions give way to a jump.
    pub fn entry(function: &Symbol) -> Site {
        let (address, size) = (function.address, function.size);
        Site(Place::Entry { address, size, linked: function.first_bytes })
    }

    /// The address of the slot or function.
    pub fn address(&self) -> usize {
        let (Place::Slot { address, .. } | Place::Entry { address, .. }) = self.0;
        address
    }

    /// Whether this is a function's entry, and not a slot.
    pub fn is_entry(&self) -> bool {
        matches!(self.0, Place::Entry { .. })
    }
}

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
