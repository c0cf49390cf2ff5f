//! The ids that a dump's objects get in its graph.

use super::error::Error;
use super::read::Dump;
use super::sizes::Sizes;
use crate::graph::Id;

pub enum Places {
    /// With the logarithm of the alignment.
    Addresses(u32),
    /// For a dump that only numbers its objects: each number, and a place after the object before.
    MadeUp(Vec<(u64, Id)>),
}

impl Places {
    /// The dump and the result together may take `memory`.
    pub fn new(dump: &Dump, sizes: &Sizes, memory: u64) -> Result<Self, Error> {
        let shift = sizes.layout.alignment.ilog2();
        if !dump.is_of_profiler {
            return Ok(Self::Addresses(shift));
        } else if dump.memory() + dump.objects.objects * size_of::<(u64, Id)>() as u64 > memory {
            return Err(Error::OutOfMemory);
        }
        let (mut places, mut next) = (Vec::with_capacity(dump.objects.objects as usize), 1);
        for (object, _) in dump.objects.sorted() {
            places.push((object.address, next));
            next += sizes.bytes(&object, sizes.extent(&object)) >> shift;
        }
        Ok(Self::MadeUp(places))
    }

    #[inline]
    pub fn id(&self, address: u64) -> Id {
        match self {
            Self::Addresses(shift) => (address & (u64::MAX >> 1)) >> shift,
            Self::MadeUp(places) => {
                places.binary_search_by_key(&address, |it| it.0).map_or(0, |at| places[at].1)
            }
        }
    }
}
