//! Samples the keys of a dump's maps.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::classes::{Kind, Lineage};
use super::error::Error;
use super::format::Type;
use super::input::number;
use super::places::Places;
use super::read::Dump;
use super::sizes::Sizes;
use super::store::Lookup;
use crate::graph::keys::{self, Declared, Field, Key, Objects, Sampled, Sampler, Visit};
use crate::graph::{ClassId, Id};

/// An object is its number in `lookup`.
struct Reader<'a> {
    dump: &'a Dump,
    sizes: &'a Sizes,
    places: &'a Places,
    lineages: Vec<&'a Lineage>,
    lookup: Lookup<'a>,
    /// The stretches of the dump that were asked for, and those that have been fetched, by their starts.
    wanted: Vec<Range<u64>>,
    fetched: BTreeMap<u64, Vec<u8>>,
}

/// The dump and the work together may take `memory`.
pub fn sample(
    (dump, sizes, places): (&Dump, &Sizes, &Places),
    source: &mut (impl Read + Seek),
    of: Sampled,
    memory: u64,
) -> Result<Vec<Key>, Error> {
    if dump.memory() + dump.objects.memory_of_lookup() > memory {
        return Err(Error::OutOfMemory);
    }
    let (lineages, lookup) =
        (dump.classes.traced().map(|it| it.1).collect(), dump.objects.lookup());
    let (wanted, fetched) = Default::default();
    let mut reader = Reader { dump, sizes, places, lineages, lookup, wanted, fetched };
    let mut sampler = Sampler::new(of);
    for object in 0..reader.lookup.len() {
        let mut visit = Visit::From(0);
        while let Visit::From(index) = visit {
            visit = sampler.visit(&mut reader, (object, index), |_, place| place);
        }
    }
    let (forms, chosen) = sampler.kept();
    chosen.for_each(|&place| drop(keys::text((&mut reader, forms), place)));
    reader.fetch(source)?;
    Ok(sampler.finish(|forms, place| keys::text((&mut reader, forms), place)))
}

impl Reader<'_> {
    /// Reads forward only, since a packed dump can go back only by starting again.
    fn fetch(&mut self, source: &mut (impl Read + Seek)) -> Result<(), Error> {
        self.wanted.sort_unstable_by_key(|stretch| stretch.start);
        self.wanted.dedup_by(|next, last| {
            let is_joined = next.start <= last.end;
            last.end = if is_joined { last.end.max(next.end) } else { last.end };
            is_joined
        });
        for Range { start, end } in self.wanted.drain(..) {
            let mut bytes = vec![0; (end - start) as usize];
            source.seek(SeekFrom::Start(start))?;
            source.read_exact(&mut bytes)?;
            self.fetched.insert(start, bytes);
        }
        Ok(())
    }

    /// So many numbers of that size, from `offset` in the object's contents on. They are 0 until they
    /// have been fetched.
    fn numbers(&mut self, object: usize, offset: usize, [count, size]: [usize; 2]) -> Vec<u64> {
        let (start, len) = (self.lookup.get(object).0.text_at + offset as u64, count * size);
        let before = self.fetched.range(..=start).next_back();
        let found = before.and_then(|(first, it)| it.get((start - first) as usize..)?.get(..len));
        if found.is_none() && len > 0 {
            self.wanted.push(start..start + len as u64);
        }
        found.map_or(vec![0; count], |bytes| bytes.chunks(size).map(number).collect())
    }

    fn kind(&self, object: usize) -> Kind {
        self.lineages[self.lookup.get(object).0.class as usize].kind
    }
}

impl Objects for Reader<'_> {
    type Object = usize;

    fn id(&self, object: usize) -> Id {
        self.places.id(self.lookup.address(object))
    }

    fn class(&mut self, object: usize) -> ClassId {
        self.lookup.get(object).0.class
    }

    /// The place of a reference is its slot, and that of a primitive its offset in the dump's instance.
    fn declared(&mut self, object: usize) -> Declared {
        let (own, Dump { classes, symbols, id_size, .. }) = (self.class(object), self.dump);
        let lineage = self.lineages[own as usize];
        let chain = std::iter::successors(Some(own), |&it| self.lineages[it as usize].superclass);
        let chain = chain.take(lineage.depth).map(|class| &classes.list[class as usize]);
        let slots = FxHashMap::from_iter(lineage.slots.iter().map(|slot| slot.offset).zip(0..));
        let (mut fields, mut offset) = (Vec::new(), 0);
        for field in chain.clone().flat_map(|class| &class.fields) {
            let (descriptor, place) =
                (field.of.descriptor(), *slots.get(&offset).unwrap_or(&offset));
            fields.push((symbols.text(field.name).into(), Field { descriptor, place }));
            offset += field.of.size(*id_size) as u32;
        }
        Declared { names: chain.map(|class| class.name.clone()).collect(), fields }
    }

    fn bytes(&mut self, object: usize) -> u64 {
        let stored = self.lookup.get(object).0;
        self.sizes.bytes(&stored, self.sizes.extent(&stored))
    }

    fn length(&mut self, array: usize) -> usize {
        let is_array = matches!(self.kind(array), Kind::Array(_));
        if is_array { self.lookup.get(array).0.value as usize } else { 0 }
    }

    fn reference(&mut self, object: usize, field: Field) -> Option<usize> {
        self.lookup.follow(object, field.place)
    }

    fn element(&mut self, array: usize, index: usize) -> Option<usize> {
        self.lookup.follow(array, index as u32)
    }

    fn primitive(&mut self, object: usize, field: Field) -> u64 {
        self.numbers(object, field.place as usize, [1, field.size()])[0]
    }

    fn primitives(&mut self, array: usize, indices: Range<usize>) -> Vec<u64> {
        let count = indices.end.min(self.length(array)).saturating_sub(indices.start);
        match self.kind(array) {
            Kind::Array(of) if of != Type::REFERENCE => {
                self.numbers(array, indices.start * of.size(0), [count, of.size(0)])
            }
            _ => Vec::new(),
        }
    }
}
