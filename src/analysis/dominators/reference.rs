//! References between objects, and how firmly they hold.

use super::node::Node;
use crate::graph::{RootKind, Strength};

/// An object belongs to the first tier that reaches it, and references from later tiers are
/// ignored. So a thread that happens to be at work on a map takes nothing from the map's owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Static fields, `Thread` objects and JNI globals.
    Lasting,
    /// Local variables.
    Stack,
    /// The JVM's own tables and its compiled code.
    Vm,
    Soft,
    /// Objects that wait for their finalizer.
    Final,
    /// Weak and phantom references.
    Weak,
    Unreached,
}

impl Tier {
    pub const ALL: [Self; 7] = [
        Self::Lasting,
        Self::Stack,
        Self::Vm,
        Self::Soft,
        Self::Final,
        Self::Weak,
        Self::Unreached,
    ];

    pub fn of_root(kind: RootKind) -> Self {
        use RootKind::*;
        match kind {
            Thread | JniGlobal => Self::Lasting,
            Local | JniLocal | Stack | Monitor => Self::Stack,
            Vm | ClassData | Code | Unknown => Self::Vm,
        }
    }

    pub(super) fn of_referent(strength: Strength) -> Self {
        match strength {
            Strength::Soft => Self::Soft,
            Strength::Final => Self::Final,
            Strength::Weak | Strength::Phantom => Self::Weak,
        }
    }
}

/// Where in its object a reference is, and the first tier that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slot(pub(super) u16);

impl Slot {
    const PLACE_BITS: u32 = 13;
    /// A field past those that can be told apart, or a GC root.
    pub const UNNAMED: Self = Self(8180);
    pub const ELEMENT: Self = Self(8181);
    /// From an object to the mirror of its class.
    pub const CLASS: Self = Self(8182);
    /// From a mirror to its loader.
    pub const LOADER: Self = Self(8183);
    pub const SUPERCLASS: Self = Self(8184);
    /// From a loader to the mirror of a class that it defined.
    pub const DEFINED: Self = Self(8185);
    /// From a stack chunk to a local variable's value.
    pub const FRAME: Self = Self(8186).deferred_to(Tier::Stack);
    /// From the holder of an array to the one that it is inferred to have held before.
    pub const REPLACED: Self = Self(8187).deferred_to(Tier::Unreached);
    /// From a loader, or from a hidden class, to what the JVM keeps for it.
    pub const HANDLE: Self = Self(8188);
    /// From an object to what one of its slots had just after the graph's moment.
    pub const LATER: Self = Self(8189).deferred_to(Tier::Unreached);

    #[inline]
    pub(super) fn field(index: u32) -> Self {
        Self(index.min(Self::UNNAMED.0.into()) as u16)
    }

    pub(super) const fn deferred_to(self, tier: Tier) -> Self {
        Self(self.0 | (tier as u16) << Self::PLACE_BITS)
    }

    /// The number of the slot in the file, if it is a field's.
    #[inline]
    pub fn index(self) -> Option<usize> {
        let place = self.0 % (1 << Self::PLACE_BITS);
        (place < Self::UNNAMED.0).then_some(place.into())
    }

    pub fn tier(self) -> Tier {
        Tier::ALL[usize::from(self.0 >> Self::PLACE_BITS)]
    }

    /// Whether it counts as a root of its tier, and not as a part of its holder.
    #[inline]
    pub fn is_deferred(self) -> bool {
        self.0 >> Self::PLACE_BITS != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(2))]
pub struct Reference {
    pub from: Node,
    pub to: Node,
    pub slot: Slot,
}
