//! Goes through the objects of a graph once more, for their contents. This is never done in its last pause.

use super::scanner::Scanner;
use crate::graph::Id;
use crate::hotspot::Oop;
use crate::probes::heap::live_set::{Handle, LiveSet, LooseArray};
use crate::probes::heap::stop::Stop;

/// An object that has been written, and can be asked for again after making way.
#[derive(Clone, Copy)]
pub struct Written {
    pub id: Id,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    /// Its epoch and its address.
    Moving(u32, usize),
    Staying(Handle),
    Loose(LooseArray),
}

impl Written {
    /// The object, unless it has been moved or freed.
    #[inline(always)]
    pub fn get<'o>(self, live: &'o LiveSet) -> Option<Oop<'o>> {
        match self.place {
            // SAFETY: the round has found an object there in that epoch, and has read it.
            Place::Moving(epoch, address) => unsafe { live.found_in(epoch, address) },
            Place::Staying(handle) => live.get(handle),
            Place::Loose(array) => live.get_loose(array),
        }
    }
}

/// The copies of the last round. The next young GC takes them away, so they come first.
#[inline(always)]
pub fn moving(
    scanner: &mut Scanner,
    live: &mut LiveSet,
    mut visit: impl FnMut(&mut Scanner, &mut LiveSet, Written) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (mut cursor, epoch) = scanner.unmarked.listing(false);
    while let Some((id, address)) = scanner.unmarked.next_found(false, &mut cursor) {
        scanner.output.make_way(live)?;
        if live.epoch() != epoch {
            break;
        }
        visit(scanner, live, Written { id, place: Place::Moving(epoch, address) })?;
    }
    Ok(())
}

/// All other objects. Each that the collector has marked is a unit of work.
#[inline(always)]
pub fn others(
    scanner: &mut Scanner,
    live: &mut LiveSet,
    mut visit: impl FnMut(&mut Scanner, &mut LiveSet, Written) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (mut cursor, _) = scanner.unmarked.listing(true);
    while let Some((id, address)) = scanner.unmarked.next_found(true, &mut cursor) {
        scanner.output.make_way(live)?;
        // SAFETY: only objects that stay are in that listing.
        let place = Place::Staying(unsafe { Handle::of_staying(address, live) });
        visit(scanner, live, Written { id, place })?;
    }
    live.each(|live, handle| {
        live.advance(1);
        let id = scanner.output.id(handle.address());
        visit(scanner, live, Written { id, place: Place::Staying(handle) })
    })?;
    for &array in live.loose_arrays() {
        let id = scanner.output.id(array.address);
        visit(scanner, live, Written { id, place: Place::Loose(array) })?;
    }
    Ok(())
}
