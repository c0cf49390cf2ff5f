//! Hashes the primitive arrays of a graph. This is done apart from the writing, and never in its last pause.

use super::layouts::Kind;
use super::revisit::{self, Written};
use super::scanner::Scanner;
use crate::graph::HashKey;
use crate::hotspot::Objects;
use crate::probes::heap::live_set::LiveSet;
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

    pub fn write_moving(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        revisit::moving(scanner, live, |scanner, live, it| self.write(scanner, live, it))
    }

    pub fn write_others(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        live.begin(Stage::Hashing, self.work)?;
        revisit::others(scanner, live, |scanner, live, it| self.write(scanner, live, it))
    }

    /// Writes nothing unless it is a primitive array, which stays in place until all of it has been read.
    #[inline(always)]
    fn write(
        &mut self,
        scanner: &mut Scanner,
        live: &mut LiveSet,
        written: Written,
    ) -> Result<(), Stop> {
        let Some(object) = written.get(live) else { return Ok(()) };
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
            let Some(array) = written.get(live) else { return Ok(()) };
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
        scanner.output.encoder.digest(digester.finish(written.id));
        Ok(())
    }
}
