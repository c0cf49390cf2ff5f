//! Writes what was kept of a dump as a graph.

use std::io::{Read, Seek, Write};

use super::classes::{self, Lineage};
use super::error::Error;
use super::format::Type;
use super::keys;
use super::labels::Labels;
use super::options::Options;
use super::places::Places;
use super::read::Dump;
use super::sizes::Sizes;
use super::stacks::Stacks;
use crate::graph::{
    Class, Digest, Encoder, Field, Head, Id, Label, Primitive, Root, RootKind, Sampled, Source,
    Thread, limits,
};

struct Writer<'a> {
    encoder: Encoder,
    out: &'a mut dyn Write,
    places: Places,
}

pub fn write(
    dump: &Dump,
    source: &mut (impl Read + Seek),
    options: Options,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let sizes = Sizes::infer(dump)?;
    let encoder = Encoder::new(&Head {
        time_ms: dump.time_ms,
        source: Source::Hprof,
        alignment: sizes.layout.alignment as u32,
        reference_size: sizes.layout.reference as u32,
        object_header: sizes.layout.object_header as u32,
        array_header: sizes.layout.array_header as u32,
        names: options.names,
        hashes: options.hashes,
        keys: options.sampled == Some(Sampled::Keys),
        strings: options.sampled == Some(Sampled::Strings),
        ..Head::default()
    });
    let mut writer = Writer { encoder, out, places: Places::new(dump, &sizes, options.memory)? };
    writer.classes(dump, &sizes)?;
    let mut labels = Labels::new(dump, options);
    writer.objects(dump, &sizes, &mut labels)?;
    writer.roots(dump, options.memory)?;
    for &digest in &dump.digests {
        writer.encoder.digest(Digest { object: writer.id(digest.object), ..digest });
        writer.drain()?;
    }
    labels.finish(source, |address, text| {
        writer.encoder.label(&Label { object: writer.id(address), text });
        writer.drain()
    })?;
    notes(dump).for_each(|note| writer.encoder.note(note));
    if let Some(of) = options.sampled {
        let sample = keys::sample((dump, &sizes, &writer.places), source, of, options.memory)?;
        writer.encoder.keys(of, &sample);
    }
    writer.encoder.finish().and_then(|bytes| writer.out.write_all(&bytes)).map_err(Error::Write)
}

impl Writer<'_> {
    #[inline]
    fn id(&self, address: u64) -> Id {
        self.places.id(address)
    }

    #[inline]
    fn drain(&mut self) -> Result<(), Error> {
        if self.encoder.ready() == 0 {
            return Ok(());
        }
        self.encoder.take().and_then(|bytes| self.out.write_all(&bytes)).map_err(Error::Write)
    }

    fn classes(&mut self, dump: &Dump, sizes: &Sizes) -> Result<(), Error> {
        let mut text_bytes = 0;
        for ((class, lineage), &shape) in dump.classes.traced().zip(&sizes.shapes) {
            let names = (lineage.slots.iter().map(|slot| slot.name))
                .chain(class.fields.iter().map(|field| field.name))
                .chain(class.statics.iter().map(|it| it.0.name));
            let bytes: usize = names.map(|name| dump.symbols.bytes(name).len()).sum();
            text_bytes += bytes;
            if bytes > 4 << 20 || text_bytes > limits::TABLE_BYTES / 8 {
                return Err(Error::PastLimit("its classes have too many fields"));
            }
            let id = self.encoder.shape(shape);
            self.encoder.class(id, &self.class(dump, class, lineage));
            self.drain()?;
        }
        Ok(())
    }

    fn class(&self, dump: &Dump, class: &classes::Class, lineage: &Lineage) -> Class {
        let text = |symbol| dump.symbols.text(symbol).into_owned();
        let primitives = class.fields.iter().filter(|field| field.of != Type::REFERENCE);
        Class {
            name: class.name.clone(),
            superclass: lineage.superclass,
            mirror: self.id(class.mirror),
            loader: self.id(class.loader),
            // What keeps a hidden class is not in a dump, so each is left to its loader.
            hidden: false,
            referent: lineage
                .strength
                .and_then(|strength| Some((strength, lineage.slot(&dump.symbols, "referent")?))),
            fields: (lineage.slots.iter())
                .map(|slot| Field { name: text(slot.name), declarer: slot.declarer })
                .collect(),
            primitives: primitives
                .map(|field| Primitive {
                    name: text(field.name),
                    descriptor: field.of.descriptor(),
                })
                .collect(),
            statics: class.static_references(&dump.symbols, false).map(|it| text(it.0)).collect(),
        }
    }

    fn objects(&mut self, dump: &Dump, sizes: &Sizes, labels: &mut Labels) -> Result<(), Error> {
        let labelled: Vec<_> =
            (0..sizes.shapes.len()).map(|class| labels.concerns(class)).collect();
        let (mut end, mut stacks) = (0, Stacks::new(dump));
        for (object, references) in dump.objects.sorted() {
            let (id, extent) = (self.id(object.address), sizes.extent(&object));
            if id < end {
                return Err(Error::Malformed("its objects overlap"));
            }
            end = id + (sizes.bytes(&object, extent) >> sizes.layout.alignment.trailing_zeros());
            stacks.visit(&object);
            if labelled[object.class as usize]
                && let Some(text) = labels.visit(&object, references.clone())?
            {
                self.encoder.label(&Label { object: id, text });
            }
            self.encoder.object(id, object.class, extent);
            for (slot, to) in references {
                self.encoder.reference(slot, self.id(to));
                self.drain()?;
            }
            self.drain()?;
        }
        if stacks.are_missing() {
            self.encoder.note(
                "this JDK leaves the local variables of virtual threads out of a heap dump, so no \
                 root reaches what they keep; `hookspot why PID` sees them",
            );
        }
        Ok(())
    }

    /// Many virtual threads make millions of roots, which the graph's reader keeps in `memory`.
    fn roots(&mut self, dump: &Dump, memory: u64) -> Result<(), Error> {
        let mut taken = 0;
        for root in &dump.roots.list {
            let (object, method) = (self.id(root.address), dump.roots.method(root, &dump.symbols));
            taken += size_of::<Root>() + method.as_ref().map_or(0, |it| 16 + it.len());
            if taken as u64 > memory {
                return Err(Error::OutOfMemory);
            } else if taken > limits::TABLE_BYTES {
                return Err(Error::PastLimit("more than 2 GiB of roots"));
            }
            if let (RootKind::Thread, Some(number)) = (root.kind, root.thread) {
                self.encoder.thread(&Thread { number, name: String::new(), object });
            }
            self.encoder.root(&Root { object, kind: root.kind, thread: root.thread, method });
            self.drain()?;
        }
        // The roots of older JDKs come last, and the objects that keep a class may be lost too.
        for class in dump.classes.list.iter().filter(|_| dump.cut_short_at.is_some()) {
            let (object, kind) = (self.id(class.mirror), RootKind::ClassData);
            self.encoder.root(&Root { object, kind, thread: None, method: None });
            self.drain()?;
        }
        Ok(())
    }
}

fn notes(dump: &Dump) -> impl Iterator<Item = String> {
    let Dump { cut_short_at, classless, shortened, .. } = *dump;
    let notes = [
        dump.is_of_profiler.then(|| {
            "a dump of the hprof agent has no addresses, so the sizes assume a 64-bit JVM with \
             compressed references; it also leaves out the nulls at the end of each array"
                .into()
        }),
        cut_short_at.map(|at| {
            format!(
                "the heap dump is cut short after {at} bytes, so objects and roots are missing \
                 and sizes may be too small"
            )
        }),
        (classless > 0).then(|| {
            format!("{classless} objects are left out, since the heap dump lacks their classes")
        }),
        (shortened > 0).then(|| {
            format!(
                "{shortened} arrays are larger than shown, since a heap dump holds 4 GiB of each"
            )
        }),
    ];
    notes.into_iter().flatten()
}
