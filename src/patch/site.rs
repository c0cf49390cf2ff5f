use super::slot::Resolution;
use crate::symbols::Symbol;

/// A place through which calls pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(pub(super) SiteKind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SiteKind {
    Slot { address: usize, resolution: Resolution },
    Entry { address: usize, size: usize, linked: Option<[u8; 8]> },
}

impl Site {
    /// A vtable slot, or any other aligned function pointer that its owner never changes.
    pub fn slot(address: usize) -> Site {
        Site(SiteKind::Slot { address, resolution: Resolution::Plain })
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
        Site(SiteKind::Slot { address, resolution: Resolution::Inspect })
    }

    /// As [`dispatch`](Site::dispatch), for an entry that is known to resolve to `function`.
    pub fn dispatch_to(address: usize, function: usize) -> Site {
        Site(SiteKind::Slot { address, resolution: Resolution::Given(function) })
    }

    /// The entry of a function in a loaded image, whose first instructions give way to a jump.
    pub fn entry(function: &Symbol) -> Site {
        let (address, size) = (function.address, function.size);
        Site(SiteKind::Entry { address, size, linked: function.first_bytes })
    }

    /// The address of the slot or function.
    pub fn address(&self) -> usize {
        let (SiteKind::Slot { address, .. } | SiteKind::Entry { address, .. }) = self.0;
        address
    }

    /// Whether this is a function's entry, and not a slot.
    pub fn is_entry(&self) -> bool {
        matches!(self.0, SiteKind::Entry { .. })
    }
}
