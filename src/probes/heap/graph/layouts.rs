//! The classes of a graph: their numbers, their descriptions, and where their references are.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::labels::Labelling;
use crate::graph::{Class, ClassId, Encoder, Field, Id, Primitive, Shape, Strength};
use crate::hotspot::{Klass, NoGc, ObjectModel, Oop, Referent, Sizing, StackChunks};
use crate::probes::heap::census::spread;

/// The elements of an array that are read at once.
pub const SLICE: u32 = 128;
/// How many recent classes are found without a search.
const RECENT: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Instance,
    References,
    Primitives,
    Mirror,
    StackChunk,
    /// It only pads the heap.
    Filler,
}

pub struct Layout {
    pub klass: Klass,
    pub kind: Kind,
    pub sizing: Sizing,
    /// The offsets of its reference fields, in [`Layouts::offsets`].
    fields: Range<u32>,
    /// Those of its static reference fields, once it is described.
    statics: Option<Range<u32>>,
    pub labelling: Option<Box<Labelling>>,
}

pub struct Layouts<'a> {
    model: &'a ObjectModel,
    stack_chunks: Option<&'a StackChunks>,
    with_names: bool,
    /// By [`ClassId`].
    pub all: Vec<Layout>,
    offsets: Vec<u32>,
    by_klass: FxHashMap<Klass, ClassId>,
    recent: Box<[(u64, ClassId); RECENT]>,
    /// The class that each fixed mirror stands for, by its address.
    pub mirrors: FxHashMap<usize, ClassId>,
}

impl<'a> Layouts<'a> {
    pub fn new(
        model: &'a ObjectModel,
        stack_chunks: Option<&'a StackChunks>,
        with_names: bool,
    ) -> Self {
        let (all, offsets, by_klass, mirrors) = Default::default();
        Self {
            model,
            stack_chunks,
            with_names,
            all,
            offsets,
            by_klass,
            recent: Box::new([(0, 0); _]),
            mirrors,
        }
    }

    /// The number of the class of `object`.
    #[inline(always)]
    pub fn of(&mut self, object: Oop, encoder: &mut Encoder) -> ClassId {
        let key = self.model.objects.key(object);
        let place = spread(key, RECENT);
        if self.recent[place].0 != key {
            self.recent[place] =
                (key, self.number(self.model.objects.klass(object), object.no_gc(), encoder));
        }
        self.recent[place].1
    }

    /// The number of `klass`, whose shape is written if it is new.
    #[inline(never)]
    pub fn number(&mut self, klass: Klass, no_gc: NoGc, encoder: &mut Encoder) -> ClassId {
        if let Some(&known) = self.by_klass.get(&klass) {
            return known;
        }
        let (model @ ObjectModel { objects, klasses, .. }, first) =
            (self.model, self.offsets.len());
        self.offsets.extend(model.reference_fields(klass, no_gc).iter().map(|it| it.1.offset));
        let (sizing, slots) = (objects.sizing(klass), (self.offsets.len() - first) as u32);
        let (kind, shape) = match objects.array_layout(klass) {
            Some((header, element)) if objects.reference_elements(klass).is_some() => {
                (Kind::References, Shape::ReferenceArray { header, element })
            }
            Some((header, element)) => {
                (Kind::Primitives, Shape::PrimitiveArray { header, element })
            }
            _ if klasses.name(&klass) == b"java/lang/Class" => {
                (Kind::Mirror, Shape::Mirror { slots })
            }
            _ if klasses.name(&klass) == b"jdk/internal/vm/StackChunk" => {
                (Kind::StackChunk, Shape::StackChunk { slots })
            }
            None => {
                (Kind::Instance, Shape::Instance { size: objects.instance_size(sizing), slots })
            }
        };
        self.all.push(Layout {
            klass,
            kind: if model.is_filler(&model.name(klass, no_gc)) { Kind::Filler } else { kind },
            sizing,
            fields: first as u32..self.offsets.len() as u32,
            statics: None,
            labelling: Labelling::of(model, klass, self.with_names, no_gc).map(Box::new),
        });
        *self.by_klass.entry(klass).or_insert(encoder.shape(shape))
    }

    pub fn is_described(&self, class: ClassId) -> bool {
        self.all[class as usize].statics.is_some()
    }

    /// Writes the description of `class`, which has that mirror and that loader.
    pub fn describe(
        &mut self,
        class: ClassId,
        [mirror, loader]: [Id; 2],
        no_gc: NoGc,
        encoder: &mut Encoder,
    ) {
        let (model, klass) = (self.model, self.all[class as usize].klass);
        let text = |name| simd_cesu8::mutf8::decode_lossy(name).into_owned();
        let mut description = Class {
            name: model.name(klass, no_gc),
            superclass: model
                .klasses
                .ancestry(klass)
                .nth(1)
                .map(|it| self.number(it, no_gc, encoder)),
            mirror,
            loader,
            hidden: model.is_hidden(klass, no_gc),
            ..Class::default()
        };
        for (slot, (declarer, field, referent)) in (0..).zip(model.reference_fields(klass, no_gc)) {
            let strength = referent.map(|referent| match referent {
                Referent::Soft => Strength::Soft,
                Referent::Weak => Strength::Weak,
                Referent::Final => Strength::Final,
                Referent::Phantom => Strength::Phantom,
            });
            description.referent = description.referent.or(strength.map(|it| (it, slot)));
            let declarer = self.number(declarer, no_gc, encoder);
            description.fields.push(Field { name: text(field.name), declarer });
        }
        let first = self.offsets.len() as u32;
        for field in model.fields(klass, no_gc) {
            match (field.is_static, field.is_reference()) {
                (true, true) => {
                    self.offsets.push(field.offset);
                    description.statics.push(text(field.name));
                }
                (false, false) => {
                    let (name, descriptor) = (text(field.name), field.descriptor);
                    description.primitives.push(Primitive { name, descriptor });
                }
                _ => {}
            }
        }
        self.all[class as usize].statics = Some(first..self.offsets.len() as u32);
        encoder.class(class, &description);
    }

    /// The length of an array, or the bytes of a mirror or a stack chunk.
    #[inline(always)]
    pub fn extent(&self, class: ClassId, object: Oop) -> u64 {
        let layout = &self.all[class as usize];
        match layout.kind {
            Kind::Instance | Kind::Filler => 0,
            Kind::References | Kind::Primitives => self.model.objects.length(object) as u64,
            Kind::Mirror | Kind::StackChunk => self.model.objects.size_by(object, layout.sizing),
        }
    }

    /// How many reference fields the instances of `class` have.
    pub fn fields(&self, class: ClassId) -> u32 {
        self.all[class as usize].fields.len() as u32
    }

    /// Calls `visit` with the slot and the target of each reference of `object`, an instance of
    /// `class`. Of an array it takes the slice from `first`, and returns where the next begins.
    #[inline(always)]
    pub fn references<'o>(
        &self,
        (class, object): (ClassId, Oop<'o>),
        first: u32,
        mut visit: impl FnMut(u32, Oop<'o>),
    ) -> Option<u32> {
        let (layout, objects) = (&self.all[class as usize], &self.model.objects);
        if layout.kind == Kind::References {
            let elements = objects.elements(object, first as usize..(first + SLICE) as usize);
            (first..)
                .zip(elements)
                .for_each(|(slot, it)| it.into_iter().for_each(|it| visit(slot, it)));
            return Some(first + SLICE).filter(|&next| (next as usize) < objects.length(object));
        }
        self.fields_of(object, &layout.fields, 0, &mut visit);
        if layout.kind == Kind::Mirror
            && let Some(&mirrored) = self.mirrors.get(&object.address())
        {
            self.statics((mirrored, object), layout.fields.len() as u32, &mut visit);
        }
        None
    }

    /// As [`references`](Self::references), for the static fields and then the constants of `class`.
    /// They are in its `mirror`, from the slot `first` on.
    #[cold]
    pub fn statics<'o>(
        &self,
        (class, mirror): (ClassId, Oop<'o>),
        first: u32,
        visit: &mut dyn FnMut(u32, Oop<'o>),
    ) {
        let Layout { klass, statics: Some(statics), .. } = &self.all[class as usize] else {
            return;
        };
        self.fields_of(mirror, statics, first, &mut *visit);
        let constants = self.model.constants(*klass, mirror.no_gc());
        constants.into_iter().for_each(|constants| visit(first + statics.len() as u32, constants));
    }

    /// As [`StackChunks::each`], for an instance of `class`.
    pub fn each_in_stack(
        &self,
        (class, chunk): (ClassId, Oop),
        visit: impl FnMut(u32, usize),
    ) -> bool {
        let chunks =
            self.stack_chunks.filter(|_| self.all[class as usize].kind == Kind::StackChunk);
        // SAFETY: it is a stack chunk.
        chunks.is_some_and(|chunks| unsafe { chunks.each(&self.model.objects, chunk, visit) })
    }

    #[inline(always)]
    fn fields_of<'o>(
        &self,
        object: Oop<'o>,
        fields: &Range<u32>,
        first: u32,
        mut visit: impl FnMut(u32, Oop<'o>),
    ) {
        for (slot, &offset) in
            (first..).zip(&self.offsets[fields.start as usize..fields.end as usize])
        {
            // SAFETY: callers pass the reference fields of the object's class, or the static ones of
            // the class whose mirror it is.
            if let Some(target) = unsafe { self.model.objects.follow(object, offset as usize) } {
                visit(slot, target);
            }
        }
    }
}
