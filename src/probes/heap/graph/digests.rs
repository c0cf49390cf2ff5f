//! Hashes the primitive arrays of a graph. This is done apart from the writing, and never in its last pause.

use super::layouts::Kind;
use super::scanner::Scanner;
use crate::graph::{HashKey, Id};
use crate::hotspot::{Objects, Oop};
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::pacer::Stage;
use crate::probes::heap::stop::Stop;
use crate::recording::Census;

/// The bytes that are read between two chances for a safepoint.
const PIECE: usize = 2048;
/// So many bytes take about as long as passing an object.
const BYTES_A_UNIT: u64 = 16;

pub struct Digests<'a> {
    objects: &'a Objects,
    key: &'a HashKey,
    /// The units of work in all that the census has.
    work: u64,
    piece: Box<[[u8; 4]; PIECE / 4]>,
}

impl<'a> Digests<'a> {
    pub fn new(objects: &'a Objects, key: &'a HashKey, census: &Census) -> Self {
        let work = census.classes.iter().map(|class| match class.name.as_bytes() {
            [b'[', _] => class.instances + class.bytes / BYTES_A_UNIT,
            _ => class.instances,
        });
        Self { objects, key, work: work.sum(), piece: Box::new([[0; 4]; _]) }
    }

    /// For the copies of the last round. The next young GC takes them away, so they come first.
    pub fn write_moving(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        let (mut cursor, epoch) = scanner.unmarked.listing(false);
        while let Some((id, address)) = scanner.unmarked.next_found(false, &mut cursor) {
            scanner.output.make_way(live)?;
            if live.epoch() != epoch {
                break;
            }
            // SAFETY: the round has found an object there in that epoch, and has read it.
            self.write(scanner, live, id, |live| unsafe { live.found_in(epoch, address) })?;
        }
        Ok(())
    }

    pub fn write_others(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        live.begin(Stage::Hashing, self.work)?;
        let (mut cursor, _) = scanner.unmarked.listing(true);
        while let Some((id, address)) = scanner.unmarked.next_found(true, &mut cursor) {
            scanner.output.make_way(live)?;
            // SAFETY: only objects that stay are in that listing.
            let handle = unsafe { Handle::of_staying(address, live) };
            self.write(scanner, live, id, |live| live.get(handle))?;
        }
        live.each(|live, handle| {
            live.advance(1);
            self.write(scanner, live, scanner.output.id(handle.address()), |live| live.get(handle))
        })?;
        for &array in live.loose_arrays() {
            self.write(scanner, live, scanner.output.id(array.address), |it| it.get_loose(array))?;
        }
        Ok(())
    }

    /// Writes nothing unless `get` gives a primitive array, and does so until all of it has been read.
    #[inline(always)]
    fn write(
        &mut self,
        scanner: &mut Scanner,
        live: &mut LiveSet,
        id: Id,
        get: impl for<'o> Fn(&'o LiveSet) -> Option<Oop<'o>>,
    ) -> Result<(), Stop> {
        let Some(object) = get(live) else { return Ok(()) };
        let class = scanner.layouts.of(object, &mut scanner.output.encoder);
        let layout = &scanner.layouts.all[class as usize];
        if layout.kind != Kind::Primitives {
            return Ok(());
        }
        let Some((header, element)) = self.objects.array_layout(layout.klass) else {
            return Ok(());
        };
        let length = self.objects.length(object);
        let mut digester = self.key.digester(length as u32, element);
        let (mut offset, end) = (header as usize, header as usize + length * element as usize);
        while offset < end {
            let Some(array) = get(live) else { return Ok(()) };
            let len = PIECE.min(end - offset);
            for (index, word) in self.piece[..len.div_ceil(4)].iter_mut().enumerate() {
                // SAFETY: the elements start at a multiple of 4, and the object ends at one of 8.
                let value: u32 = unsafe { self.objects.primitive(array, offset + 4 * index) };
                *word = value.to_ne_bytes();
            }
            digester.update(&self.piece.as_flattened()[..len]);
            offset += len;
            live.advance(1 + len as u64 / BYTES_A_UNIT);
            scanner.output.make_way(live)?;
        }
        scanner.output.encoder.digest(digester.finish(id));
        Ok(())
    }
}
