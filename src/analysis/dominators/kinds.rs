//! The class and the size of an object, in 32 bits.

use std::sync::Mutex;

use crate::graph::{ClassId, GraphFile, Object};

/// The other bits are then an index into the list of large objects.
const LARGE: u32 = 1 << 31;

/// The low bits are the class, and those above are the size in units of the alignment.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Kind(pub u32);

#[derive(Clone, Copy)]
pub struct Packing {
    class_bits: u32,
    unit_bits: u32,
}

#[derive(Clone, Copy)]
pub struct Large {
    class: ClassId,
    is_bridge: bool,
    size: u64,
}

/// An array from this size on may be matched with its replacement, so a bridge keeps its size.
pub const NOTABLE_BYTES: u64 = 1024;

impl Packing {
    pub fn of(file: &GraphFile) -> Self {
        let class_bits = file.classes.len().next_power_of_two().ilog2();
        Self { class_bits, unit_bits: file.head.alignment.ilog2() }
    }

    #[inline(always)]
    pub fn pack(self, object: &Object, large: &Mutex<Vec<Large>>) -> Kind {
        let (Object { class, size, .. }, is_bridge) = (*object, object.is_bridge());
        let packed = (size >> self.unit_bits << self.class_bits) | u64::from(class);
        Kind(if is_bridge && size < NOTABLE_BYTES {
            class
        } else if !is_bridge && packed < LARGE.into() {
            packed as u32
        } else {
            let mut large = large.lock().expect("a worker panicked");
            large.push(Large { class, is_bridge, size });
            LARGE | (large.len() as u32 - 1)
        })
    }
}

/// What the kinds of a graph mean.
pub struct Kinds {
    pub packing: Packing,
    pub large: Vec<Large>,
}

impl Kinds {
    #[inline(always)]
    pub fn class(&self, kind: Kind) -> ClassId {
        match kind.0 {
            kind @ ..LARGE => kind & ((1 << self.packing.class_bits) - 1),
            kind => self.large[(kind - LARGE) as usize].class,
        }
    }

    /// The bytes that count: none for a bridge.
    #[inline(always)]
    pub fn bytes(&self, kind: Kind) -> u64 {
        match kind.0 {
            kind @ ..LARGE => u64::from(kind >> self.packing.class_bits) << self.packing.unit_bits,
            kind => {
                let large = self.large[(kind - LARGE) as usize];
                if large.is_bridge { 0 } else { large.size }
            }
        }
    }

    pub fn without_bytes(&self, kind: Kind) -> Kind {
        Kind(self.class(kind))
    }

    /// As `bytes`, but a notable bridge has its size too.
    #[inline]
    pub fn size(&self, kind: Kind) -> u64 {
        match kind.0 {
            ..LARGE => self.bytes(kind),
            kind => self.large[(kind - LARGE) as usize].size,
        }
    }
}
