//! The classes of a graph: their numbers, their descriptions, and where their references are.

use std::cell::Cell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::labels::Labelling;
use super::native::longs::{LongLayout, Longs};
use crate::graph::{Class, ClassId, Encoder, Field, Id, Primitive, Shape, Strength};
use crate::hotspot::{self, Klass, NoGc, ObjectModel, Oop, Referent, Sizing, StackChunks};
use crate::probes::heap::census::spread;
use crate::probes::heap::live_set::LiveSet;

/// The elements of an array that are read at once.
pub const SLICE: u32 = 128;
/// How many recent classes are found without a search.
const RECENT: usize = 1024;
const CLASS_DATA: [&[u8]; 3] =
    [b"java/lang/Class", b"java/lang/ClassLoader", b"java/security/ProtectionDomain"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Instance,
    References,
    Primitives,
    Mirror,
    StackChunk,
    /// A weak or phantom reference, with the slot of its referent.
    Weak(u8),
    /// It only pads the heap.
    Filler,
}

pub struct Layout {
    pub klass: Klass,
    pub kind: Kind,
    pub sizing: Sizing,
    /// The offsets of its reference fields, in [`Layouts::offsets`].
    fields: Range<u32>,
    /// Those of its static reference fields, in its mirror.
    statics: Range<u32>,
    /// Whether it is `Class`, a loader or a protection domain, of which the VM keeps tables.
    pub is_class_data: bool,
    pub labelling: Option<Box<Labelling>>,
    /// Present if it has `long`s, and the graph is to have native blocks.
    long_layout: Option<Box<LongLayout>>,
}

impl Layout {
    /// Whether its objects' references are found by their addresses, and not by their bytes alone.
    #[inline(always)]
    pub fn needs_address(&self) -> bool {
        matches!(self.kind, Kind::Mirror | Kind::StackChunk)
    }

    #[inline(always)]
    pub fn has_slots(&self) -> bool {
        !self.fields.is_empty() || self.kind == Kind::References || self.needs_address()
    }
}

pub struct Layouts<'a> {
    model: &'a ObjectModel,
    stack_chunks: Option<&'a StackChunks>,
    with_names: bool,
    pub longs: Option<Longs>,
    /// By [`ClassId`].
    pub all: Vec<Layout>,
    offsets: Vec<u32>,
    /// By the address of the class.
    by_klass: FxHashMap<usize, ClassId>,
    recent: Box<[(u64, ClassId); RECENT]>,
    /// Set once the references in some stack chunk could only be guessed.
    pub has_guessed: Cell<bool>,
}

fn is_static_reference(field: &hotspot::Field) -> bool {
    field.is_static && field.is_reference()
}

impl<'a> Layouts<'a> {
    pub fn new(
        model: &'a ObjectModel,
        stack_chunks: Option<&'a StackChunks>,
        with_names: bool,
        longs: Option<Longs>,
    ) -> Self {
        let (all, offsets, by_klass, has_guessed) = Default::default();
        Self {
            model,
            stack_chunks,
            with_names,
            longs,
            all,
            offsets,
            by_klass,
            recent: Box::new([(0, 0); _]),
            has_guessed,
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
        if let Some(&known) = self.by_klass.get(&klass.address()) {
            return known;
        }
        let (model @ ObjectModel { objects, klasses, .. }, first) =
            (self.model, self.offsets.len());
        let references = model.reference_fields(klass, no_gc);
        self.offsets.extend(references.iter().map(|it| it.1.offset));
        let weak = references
            .iter()
            .position(|it| matches!(it.2, Some(Referent::Weak | Referent::Phantom)));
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
                let kind =
                    weak.and_then(|it| it.try_into().ok()).map_or(Kind::Instance, Kind::Weak);
                (kind, Shape::Instance { size: objects.instance_size(sizing), slots })
            }
        };
        let fields = first as u32..self.offsets.len() as u32;
        let statics = model.fields(klass, no_gc).into_iter().filter(is_static_reference);
        self.offsets.extend(statics.map(|field| field.offset));
        self.all.push(Layout {
            klass,
            kind: if model.is_filler(&model.name(klass, no_gc)) { Kind::Filler } else { kind },
            sizing,
            statics: fields.end..self.offsets.len() as u32,
            fields,
            is_class_data: CLASS_DATA.iter().any(|name| model.extends(klass, name)),
            labelling: Labelling::of(model, klass, self.with_names, no_gc).map(Box::new),
            long_layout: self
                .longs
                .as_ref()
                .and_then(|_| LongLayout::of(model, klass, no_gc))
                .map(Box::new),
        });
        *self.by_klass.entry(klass.address()).or_insert(encoder.shape(shape))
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
        for field in model.fields(klass, no_gc) {
            match (field.is_static, field.is_reference()) {
                (true, true) => description.statics.push(text(field.name)),
                (false, false) => {
                    let (name, descriptor) = (text(field.name), field.descriptor);
                    description.primitives.push(Primitive { name, descriptor });
                }
                _ => {}
            }
        }
        encoder.class(class, &description);
    }

    /// The length of an array, or the bytes of a mirror or a stack chunk.
    #[inline(always)]
    pub fn extent(&self, class: ClassId, object: Oop) -> u64 {
        let layout = &self.all[class as usize];
        match layout.kind {
            Kind::Instance | Kind::Weak(_) | Kind::Filler => 0,
            Kind::References | Kind::Primitives => self.model.objects.length(object) as u64,
            Kind::Mirror | Kind::StackChunk => self.model.objects.size_by(object, layout.sizing),
        }
    }

    /// Calls `visit` with the slot and the target of each reference of `object`, an instance of
    /// `class`. Of an array it takes the slice from `first`, and returns where the next begins.
    #[inline(always)]
    pub fn references<'o>(
        &self,
        live: &'o LiveSet,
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
        } else if let Kind::Weak(referent) = layout.kind {
            self.weak_fields(live, (layout, object), referent.into(), &mut visit);
            return None;
        }
        self.fields_of(object, &layout.fields, 0, &mut visit);
        match layout.kind {
            Kind::Mirror => self.statics(object, layout.fields.len() as u32, &mut visit),
            Kind::StackChunk => self.frames(live, object, layout.fields.len() as u32, &mut visit),
            _ => {}
        }
        None
    }

    /// As [`references`](Self::references), without a referent that a collection would have cleared.
    #[cold]
    fn weak_fields<'o>(
        &self,
        live: &LiveSet,
        (layout, object): (&Layout, Oop<'o>),
        referent: u32,
        visit: &mut dyn FnMut(u32, Oop<'o>),
    ) {
        self.fields_of(object, &layout.fields, 0, &mut |slot, target| {
            if slot != referent || !live.is_dead(target) {
                visit(slot, target);
            }
        });
    }

    /// As [`references`](Self::references), for the static fields and then the constants of the class
    /// that `mirror` stands for, if that has a number. Their slots start at `first`.
    #[cold]
    fn statics<'o>(&self, mirror: Oop<'o>, first: u32, visit: &mut dyn FnMut(u32, Oop<'o>)) {
        let Some(Layout { klass, statics, .. }) = self.mirrored(mirror).map(|it| &self.all[it])
        else {
            return;
        };
        self.fields_of(mirror, statics, first, visit);
        let constants = self.model.constants(*klass, mirror.no_gc());
        constants.into_iter().for_each(|it| visit(first + statics.len() as u32, it));
    }

    /// The class that has its static fields in `mirror`, which is an instance of `Class`.
    fn mirrored(&self, mirror: Oop) -> Option<usize> {
        let klasses = &self.model.klasses;
        // SAFETY: it is a mirror.
        let class = *self.by_klass.get(&unsafe { klasses.mirrored(mirror) })? as usize;
        let klass = self.all[class].klass;
        let is_its = klasses.loader_data(klass).is_some()
            && klasses.mirror(klass, mirror.no_gc()) == Some(mirror);
        is_its.then_some(class)
    }

    /// Notes the `long`s of `object`, an instance of `class`, that may be addresses. Of an array it takes the
    /// slice from `first`, and returns where the next begins.
    #[inline(always)]
    pub fn read_longs(
        &mut self,
        id: Id,
        (class, object): (ClassId, Oop),
        first: u32,
    ) -> Option<u32> {
        self.all[class as usize].long_layout.as_ref()?;
        let is_mirror = self.all[class as usize].kind == Kind::Mirror;
        let class = if is_mirror { self.mirrored(object)? } else { class as usize };
        let (longs, layout) = (self.longs.as_mut()?, self.all[class].long_layout.as_deref_mut()?);
        // SAFETY: it is the layout of the object's class, or of the one that it stands for.
        unsafe {
            if layout.is_array() && !is_mirror {
                return longs.read_elements(self.model, (id, object), (layout, first));
            }
            longs.read_fields(self.model, (id, object), (layout, is_mirror));
        }
        None
    }

    /// Has an array that stays in place read after the collection, if it is a long `long[]`.
    pub fn postpone(&mut self, id: Id, class: ClassId, (address, length): (usize, usize)) -> bool {
        let longs = self.longs.as_mut().zip(self.all[class as usize].long_layout.as_deref());
        longs.is_some_and(|(longs, layout)| longs.postpone(id, (address, length), layout))
    }

    /// The same for the frames in a stack chunk. A word that only seems to be a reference counts if it
    /// points at a fixed object.
    #[cold]
    fn frames<'o>(
        &self,
        live: &'o LiveSet,
        chunk: Oop<'o>,
        first: u32,
        visit: &mut dyn FnMut(u32, Oop<'o>),
    ) {
        let Some(chunks) = self.stack_chunks else { return };
        // SAFETY: it is a stack chunk. The collector keeps the places that it has a bit for up to date.
        unsafe {
            chunks.each(&self.model.objects, chunk, |place, address, is_sure| {
                self.has_guessed.set(self.has_guessed.get() || !is_sure);
                if is_sure || live.is_fixed(address) {
                    visit(first + place, Oop::new(address, chunk.no_gc()));
                }
            })
        }
    }

    #[inline(always)]
    fn fields_of<'o>(
        &self,
        object: Oop<'o>,
        fields: &Range<u32>,
        first: u32,
        visit: &mut (impl FnMut(u32, Oop<'o>) + ?Sized),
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
