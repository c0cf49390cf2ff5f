//! Samples the keys of a graph's maps. This is done apart from the writing, and never in its last pause.

use std::ops::Range;

use super::revisit::{self, Written};
use super::scanner::Scanner;
use super::unmarked::moves;
use crate::graph::keys::{self, Declared, Field, Objects, Sampled, Sampler, Visit};
use crate::graph::{ClassId, Encoder, Id};
use crate::hotspot::{ObjectModel, Oop};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::pacer::Stage;
use crate::probes::heap::stop::Stop;

pub struct Keys<'a> {
    model: &'a ObjectModel,
    sampler: Sampler<String>,
    /// How many the census has.
    objects: u64,
    is_whole: bool,
}

impl<'a> Keys<'a> {
    pub fn new(model: &'a ObjectModel, of: Sampled, objects: u64) -> Self {
        Self { model, sampler: Sampler::new(of), objects, is_whole: false }
    }

    pub fn sample_moving(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        revisit::moving(scanner, live, |scanner, live, it| self.sample(scanner, live, it))
    }

    pub fn sample_others(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        live.begin(Stage::ReadingKeys, self.objects)?;
        revisit::others(scanner, live, |scanner, live, it| self.sample(scanner, live, it))?;
        self.is_whole = true;
        Ok(())
    }

    /// This needs the live set no more.
    pub fn write(self, encoder: &mut Encoder) {
        encoder.keys(self.sampler.of, &self.sampler.finish(|_, text| text));
        if !self.is_whole {
            encoder.note("the collector could not wait until the whole heap was sampled");
        }
    }

    #[inline(always)]
    fn sample(
        &mut self,
        scanner: &mut Scanner,
        live: &mut LiveSet,
        written: Written,
    ) -> Result<(), Stop> {
        let mut visit = Visit::From(0);
        while let (Visit::From(index), Some(oop)) = (visit, written.get(live)) {
            let mut reader = Reader { model: self.model, scanner, live };
            visit = self.sampler.visit(&mut reader, ((written.id, oop), index), keys::text);
            scanner.output.make_way(live)?;
        }
        Ok(())
    }
}

/// Reads between two safepoints, and only objects that the graph has. So each is initialised, as far as
/// this thread can see, and its class has a number.
struct Reader<'r, 'a, 'o, 's> {
    model: &'r ObjectModel,
    scanner: &'r mut Scanner<'a>,
    live: &'o LiveSet<'s>,
}

impl<'o> Reader<'_, '_, 'o, '_> {
    fn in_graph(&self, oop: Oop<'o>) -> Option<(Id, Oop<'o>)> {
        let Scanner { output, unmarked, .. } = &*self.scanner;
        if self.live.is_member(oop) {
            return Some((output.id(oop.address()), oop));
        }
        let id = unmarked.known(oop.address())?;
        (!moves(id) || !unmarked.is_outdated(self.live)).then_some((id, oop))
    }

    /// # Safety
    /// The object must have a primitive of that size there.
    unsafe fn bits(&self, oop: Oop, offset: usize, size: usize) -> u64 {
        let objects = &self.model.objects;
        // SAFETY: the caller's contract.
        unsafe {
            match size {
                8 => objects.primitive(oop, offset),
                4 => objects.primitive::<u32>(oop, offset).into(),
                2 => objects.primitive::<u16>(oop, offset).into(),
                _ => objects.primitive::<u8>(oop, offset).into(),
            }
        }
    }
}

impl<'o> Objects for Reader<'_, '_, 'o, '_> {
    type Object = (Id, Oop<'o>);

    fn id(&self, (id, _): Self::Object) -> Id {
        id
    }

    #[inline(always)]
    fn class(&mut self, (_, oop): Self::Object) -> ClassId {
        self.scanner.layouts.of(oop, &mut self.scanner.output.encoder)
    }

    /// The place of a field is its offset.
    fn declared(&mut self, (_, oop): Self::Object) -> Declared {
        let (model, no_gc, mut fields) = (self.model, oop.no_gc(), Vec::new());
        let ancestry = || model.klasses.ancestry(model.objects.klass(oop));
        for field in ancestry().flat_map(|it| model.fields(it, no_gc)).filter(|it| !it.is_static) {
            let descriptor = if field.is_reference() { b'L' } else { field.descriptor };
            let name = simd_cesu8::mutf8::decode_lossy(field.name).into_owned();
            fields.push((name, Field { descriptor, place: field.offset }));
        }
        Declared { names: ancestry().map(|klass| model.name(klass, no_gc)).collect(), fields }
    }

    fn bytes(&mut self, object: Self::Object) -> u64 {
        let class = self.class(object) as usize;
        let sizing = self.scanner.layouts.all[class].sizing;
        if sizing.varies() { 0 } else { self.model.objects.quick_size(object.1, sizing) }
    }

    fn length(&mut self, (_, array): Self::Object) -> usize {
        self.model.objects.length(array)
    }

    fn reference(&mut self, (_, oop): Self::Object, field: Field) -> Option<Self::Object> {
        // SAFETY: by the trait's contract it is a field of the object's class, and it has a reference.
        let follow = || unsafe { self.model.objects.follow(oop, field.place as usize) };
        self.in_graph(field.is_reference().then(follow)??)
    }

    fn element(&mut self, (_, array): Self::Object, index: usize) -> Option<Self::Object> {
        self.in_graph(self.model.objects.elements(array, index..index + 1).next()??)
    }

    fn primitive(&mut self, (_, oop): Self::Object, field: Field) -> u64 {
        // SAFETY: by the trait's contract it is a field of the object's class.
        unsafe { self.bits(oop, field.place as usize, field.size()) }
    }

    fn primitives(&mut self, (_, array): Self::Object, indices: Range<usize>) -> Vec<u64> {
        let objects = &self.model.objects;
        let Some((header, size)) = objects.array_layout(objects.klass(array)) else {
            return Vec::new();
        };
        let (header, size) = (header as usize, size as usize);
        let indices = indices.start..indices.end.min(objects.length(array));
        // SAFETY: these are elements of the array.
        indices.map(|index| unsafe { self.bits(array, header + index * size, size) }).collect()
    }
}
