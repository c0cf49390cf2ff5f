//! The pass over a dump's records.

use std::io::{Read, Seek};

use rustc_hash::FxHashMap;

use super::classes::{Class, Classes, Field, Kind, Symbols, external_name};
use super::error::Error;
use super::format::{MAGIC, OPENJ9_MAGIC, Type, heap, record};
use super::input::{CAPACITY, Input, number};
use super::options::Options;
use super::roots::Roots;
use super::store::{Store, Stored, may_be_name};
use crate::graph::{ClassId, Digest, HashKey, limits};

const OPENJ9: &str = "it is a portable heap dump (.phd) of OpenJ9 or IBM Java; open it in Eclipse \
                      MAT with IBM's DTFJ plug-in";
const ANDROID: &str = "it is one of Android (HPROF 1.0.3); open it in Android Studio, or in Eclipse \
                       MAT after hprof-conv";

/// What is kept of a dump. Every class has its lineage.
#[derive(Default)]
pub struct Dump {
    pub time_ms: u64,
    pub id_size: usize,
    pub symbols: Symbols,
    pub classes: Classes,
    pub roots: Roots,
    /// The [`Stored::value`] of a mirror is 1 more than the number of its class.
    pub objects: Store,
    /// The dump's length, if it ends too soon.
    pub cut_short_at: Option<u64>,
    /// Objects whose class is not in the dump, which are left out.
    pub classless: u64,
    /// Arrays that were too long for a record.
    pub shortened: u64,
    /// Their objects are addresses.
    pub digests: Vec<Digest>,
    /// Whether the `hprof` agent wrote it, which JDKs had up to 8. That numbers the objects in place
    /// of giving their addresses, and has the classes last.
    pub is_of_profiler: bool,
}

struct Reader<'a> {
    input: Input<'a>,
    dump: Dump,
    options: Options,
    /// By mirror, the symbol of a class's name.
    names: FxHashMap<u64, u64>,
    /// By the tag of their elements.
    array_classes: [Option<ClassId>; 12],
    key: Option<&'a HashKey>,
    /// Set in the first of the two passes over a profiler's dump.
    skips_objects: bool,
}

pub fn read(source: &mut (impl Read + Seek), options: Options) -> Result<Dump, Error> {
    let key = options.hashes.then(HashKey::random).transpose()?;
    let mut reader = Reader::run(source, Dump::default(), options, key.as_ref())?;
    if reader.skips_objects {
        let classes = { reader }.dump.classes;
        source.rewind()?;
        let dump = Dump { classes, is_of_profiler: true, ..Dump::default() };
        reader = Reader::run(source, dump, options, key.as_ref())?;
    }
    if reader.dump.objects.objects == 0 {
        return Err(Error::CutShort);
    }
    reader.store_mirrors()?;
    reader.dump.objects.finish();
    Ok(reader.dump)
}

impl Dump {
    pub fn memory(&self) -> u64 {
        let tables = self.symbols.memory() + self.classes.memory + self.roots.memory();
        (tables + self.objects.memory() + size_of_val(&*self.digests)) as u64
    }
}

impl<'a> Reader<'a> {
    fn run(
        source: &'a mut dyn Read,
        dump: Dump,
        options: Options,
        key: Option<&'a HashKey>,
    ) -> Result<Self, Error> {
        let (input, (names, array_classes, skips_objects)) =
            (Input::new(source), Default::default());
        let mut reader = Self { input, dump, options, names, array_classes, key, skips_objects };
        reader.header()?;
        match reader.records() {
            Err(Error::CutShort) => reader.dump.cut_short_at = Some(reader.input.offset()),
            other => other?,
        }
        Ok(reader)
    }

    fn header(&mut self) -> Result<(), Error> {
        match self.input.take(MAGIC.len())? {
            start if start == MAGIC => {}
            start if start == OPENJ9_MAGIC => return Err(Error::Foreign(OPENJ9)),
            _ => return Err(Error::Foreign("it has no HPROF header")),
        }
        match self.input.take(2)? {
            b"1\0" | b"2\0" => {}
            b"3\0" => return Err(Error::Foreign(ANDROID)),
            _ => return Err(Error::Foreign("its version is neither 1.0.1 nor 1.0.2")),
        }
        self.input.id_size = self.input.u32()? as usize;
        if !matches!(self.input.id_size, 4 | 8) {
            return Err(self.input.damaged("its ids have an impossible size"));
        }
        (self.dump.id_size, self.dump.time_ms) = (self.input.id_size, self.input.number(8)?);
        Ok(())
    }

    fn records(&mut self) -> Result<(), Error> {
        if self.input.peek()? == record::SETTINGS {
            (self.input.id_shift, self.skips_objects) = (3, !self.dump.is_of_profiler);
        }
        loop {
            let tag = self.input.u8()?;
            let (_time, len) = (self.input.u32()?, self.input.u32()?);
            let mut end = self.input.offset() + u64::from(len);
            match tag {
                record::SYMBOL => {
                    let id = self.input.id()?;
                    let text =
                        self.input.take((len as usize).saturating_sub(self.input.id_size))?;
                    self.dump.symbols.add(id, text);
                }
                record::LOAD_CLASS => {
                    let (serial, mirror) = (self.input.u32()?, self.input.id()?);
                    let (_trace, name) = (self.input.u32()?, self.input.id()?);
                    self.names.insert(mirror, name);
                    self.dump.roots.class_names.insert(serial, name);
                }
                record::FRAME => self.dump.roots.read_frame(&mut self.input)?,
                record::TRACE => self.dump.roots.read_trace(&mut self.input)?,
                record::HEAP | record::SEGMENT => {
                    // Older JDKs fill in the length afterwards, unless they are killed first.
                    if len == 0 && !matches!(self.input.peek()?, record::SEGMENT | record::END) {
                        end = u64::MAX;
                    }
                    self.heap(end)?;
                }
                record::END => return Ok(()),
                _ if (1..=record::SETTINGS).contains(&tag) => {}
                _ => return Err(self.input.damaged("a record has an unknown tag")),
            }
            let left = end.checked_sub(self.input.offset());
            self.input.skip(left.ok_or(self.input.damaged("a record is longer than it says"))?)?;
            self.check_limits()?;
            if tag == record::HEAP {
                return Ok(());
            }
        }
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.dump.objects.objects > limits::OBJECTS {
            return Err(Error::PastLimit("more than 2 billion objects"));
        }
        if self.dump.memory() + 32 * self.names.capacity() as u64 > self.options.memory {
            return Err(Error::OutOfMemory);
        }
        Ok(())
    }

    fn heap(&mut self, end: u64) -> Result<(), Error> {
        while self.input.offset() < end {
            match self.input.u8()? {
                heap::INSTANCE => self.instance()?,
                heap::PRIMITIVE_ARRAY => self.primitive_array(end)?,
                heap::REFERENCE_ARRAY => self.reference_array(end)?,
                heap::CLASS => self.class()?,
                tag => self.dump.roots.read_root(tag, &mut self.input)?,
            }
            self.check_limits()?;
        }
        Ok(())
    }

    /// Reads what every object and class starts with.
    #[inline(always)]
    fn address(&mut self) -> Result<u64, Error> {
        let (address, _trace) = (self.input.id()?, self.input.u32()?);
        if address == 0 || !address.is_multiple_of(8) || address >= 1 << 63 {
            return Err(self.input.damaged("an object's id is not an address"));
        }
        Ok(address)
    }

    fn value_type(&mut self) -> Result<Type, Error> {
        Type::from_tag(self.input.u8()?).ok_or_else(|| self.input.damaged("a type is unknown"))
    }

    /// The class of an object that is to be kept.
    #[inline(always)]
    fn class_of(&self, mirror: u64) -> Option<ClassId> {
        self.dump.classes.with_mirror(mirror).filter(|_| !self.skips_objects)
    }

    #[inline(always)]
    fn instance(&mut self) -> Result<(), Error> {
        let (address, mirror, len) = (self.address()?, self.input.id()?, self.input.u32()?);
        let Some(class) = self.class_of(mirror) else {
            self.dump.classless += 1;
            return self.input.skip(len.into());
        };
        let Input { id_size, id_shift, .. } = self.input;
        let lineage = self.dump.classes.lineage(class, &self.dump.symbols, id_size)?;
        if len as usize != lineage.len || matches!(lineage.kind, Kind::Array(_)) {
            return Err(self.input.damaged("an object does not fit its class"));
        }
        let text_at = if self.options.sampled.is_some() { self.input.offset() } else { 0 };
        let fields = self.input.take(lineage.len)?;
        let value = lineage.kept.clone().map_or(0, |place| number(&fields[place]));
        self.dump.objects.open(Stored { address, class, value, text_at });
        for (index, slot) in lineage.slots.iter().enumerate() {
            let to = number(&fields[slot.offset as usize..][..id_size]) << id_shift;
            self.dump.objects.reference(index as u32, to);
        }
        self.dump.objects.close();
        Ok(())
    }

    /// The bytes of an array's elements, which come next and must be before `end`.
    #[inline(always)]
    fn elements(&mut self, length: u32, of: Type, end: u64) -> Result<u64, Error> {
        let len = u64::from(length) * of.size(self.input.id_size) as u64;
        if length > i32::MAX as u32 || self.input.offset() + len > end {
            return Err(self.input.damaged("an array is longer than its record"));
        }
        self.dump.shortened += u64::from(len > u64::from(u32::MAX) - 64);
        Ok(len)
    }

    #[inline(always)]
    fn primitive_array(&mut self, end: u64) -> Result<(), Error> {
        let (address, length, of) = (self.address()?, self.input.u32()?, self.value_type()?);
        let (start, len) = (self.input.offset(), self.elements(length, of, end)?);
        if self.skips_objects {
            return self.input.skip(len);
        }
        let class = match self.array_classes[of.tag() as usize] {
            Some(class) => class,
            None if of == Type::REFERENCE => return Err(self.input.damaged("a type is unknown")),
            None => self.dump.classes.built_in(&format!("[{}", char::from(of.descriptor())))?,
        };
        self.array_classes[of.tag() as usize] = Some(class);
        if let Some(key) = self.key {
            let mut digester = key.digester(length, of.size(0) as u32);
            for done in (0..len as usize).step_by(CAPACITY) {
                digester.update(self.input.take(CAPACITY.min(len as usize - done))?);
            }
            self.dump.digests.push(digester.finish(address));
        } else {
            self.input.skip(len)?;
        }
        let text_at = if self.options.sampled.is_some() || may_be_name(of, length.into()) {
            start
        } else {
            0
        };
        self.dump.objects.open(Stored { address, class, value: length.into(), text_at });
        self.dump.objects.close();
        Ok(())
    }

    fn reference_array(&mut self, end: u64) -> Result<(), Error> {
        let (address, length, mirror) = (self.address()?, self.input.u32()?, self.input.id()?);
        let len = self.elements(length, Type::REFERENCE, end)?;
        let Some(class) = self.class_of(mirror) else {
            self.dump.classless += 1;
            return self.input.skip(len);
        };
        let lineage = self.dump.classes.lineage(class, &self.dump.symbols, self.input.id_size)?;
        if lineage.kind != Kind::Array(Type::REFERENCE) {
            return Err(self.input.damaged("an object does not fit its class"));
        }
        self.dump.objects.open(Stored { address, class, value: length.into(), text_at: 0 });
        for slot in 0..length {
            self.dump.objects.reference(slot, self.input.id()?);
            if slot % 4096 == 4095 {
                self.check_limits()?;
            }
        }
        self.dump.objects.close();
        Ok(())
    }

    fn class(&mut self) -> Result<(), Error> {
        let (mirror, superclass, loader) = (self.address()?, self.input.id()?, self.input.id()?);
        let constants = vec![self.input.id()?, self.input.id()?];
        let name =
            self.names.get(&mirror).map(|&name| external_name(&self.dump.symbols.text(name)));
        let name = name.ok_or(self.input.damaged("a class has no name"))?;
        let mut class = Class { name, mirror, superclass, loader, constants, ..Class::default() };
        // Two unused ids, and the bytes of an instance in the dump.
        let id_size = self.input.id_size;
        self.input.skip(2 * id_size as u64 + 4)?;
        for _ in 0..self.input.number(2)? {
            let (_index, of) = (self.input.number(2)?, self.value_type()?);
            let value = self.input.value(of)?;
            class.constants.extend((of == Type::REFERENCE).then_some(value));
        }
        for _ in 0..self.input.number(2)? {
            let field = Field { name: self.input.id()?, of: self.value_type()? };
            class.statics.push((field, self.input.value(field.of)?));
        }
        for _ in 0..self.input.number(2)? {
            class.fields.push(Field { name: self.input.id()?, of: self.value_type()? });
        }
        self.dump.classes.add(class)
    }

    /// A dump has a class's statics, but none of the fields of its `java.lang.Class` object.
    fn store_mirrors(&mut self) -> Result<(), Error> {
        let id_size = self.input.id_size;
        let class = self.dump.classes.built_in("java.lang.Class")?;
        let first = self.dump.classes.lineage(class, &self.dump.symbols, id_size)?.slots.len();
        self.dump.objects.abandon();
        for id in 0..self.dump.classes.list.len() {
            self.dump.classes.lineage(id as ClassId, &self.dump.symbols, id_size)?;
            self.check_limits()?;
            let Dump { classes, symbols, objects, .. } = &mut self.dump;
            let mirrored = &classes.list[id];
            if mirrored.mirror == 0 {
                continue;
            }
            objects.open(Stored {
                address: mirrored.mirror,
                class,
                value: id as u64 + 1,
                text_at: 0,
            });
            let statics = mirrored.static_references(symbols, false);
            let values = statics.chain(mirrored.static_references(symbols, true)).map(|it| it.1);
            for (slot, to) in (first as u32..).zip(values.chain(mirrored.constants.iter().copied()))
            {
                objects.reference(slot, to);
            }
            objects.close();
        }
        Ok(())
    }
}
