//! What a traversal needs to know of each class, worked out once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::hotspot::{Field, Klass, NoGc, ObjectModel, Oop, Referent, Sizing};
use crate::probes::heap::census::{Count, Counts, spread};
use crate::recording::FieldKind;

/// The JDK's classes whose instances, and their subclasses', are owners and not passages.
const OWNERS: [&[u8]; 3] = [b"java/lang/Class", b"java/lang/ClassLoader", b"java/lang/Thread"];
/// The loaders, besides the bootstrap loader, whose classes are the JDK's.
const JDK_LOADERS: [&[u8]; 2] =
    [b"jdk/internal/loader/ClassLoaders$PlatformClassLoader", b"sun/misc/Launcher$ExtClassLoader"];
const THREAD_LOCAL: &[u8] = b"java/lang/ThreadLocal";
const THREAD_LOCAL_ENTRY: &[u8] = b"java/lang/ThreadLocal$ThreadLocalMap$Entry";

/// The index of the link that stands for GC roots.
pub const ROOT: u32 = 0;
/// How many classes can be found without a search.
const RECENT: usize = 1024;

/// One class.
pub struct Shape {
    pub klass: Klass,
    pub sizing: Sizing,
    pub is_owner: bool,
    /// Whether it is a class of arrays of references.
    pub has_elements: bool,
    /// Its reference fields, or the one link for its elements.
    pub links: Range<u32>,
    /// For a `ThreadLocal`, the offset of the hash code that identifies it wherever it moves.
    pub thread_local_id: Option<u32>,
    /// For an entry of a thread's map of locals, the offset of its `ThreadLocal`.
    pub thread_local_key: Option<u32>,
    /// How much more the traversal may count of objects that are not fixed.
    pub spare: Count,
}

/// A place where references are kept.
pub struct Link<'a> {
    pub offset: u32,
    /// Whether it keeps its target alive. A soft reference does, until memory runs out.
    pub claims: bool,
    /// The class of the last target, and its edge: most fields see one class only.
    pub last: (u64, u32),
    pub place: Place<'a>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Field { class: Klass, declared_in: Klass, name: &'a [u8], kind: FieldKind },
    Elements(Klass),
    Root,
}

pub struct Shapes<'a> {
    pub model: &'a ObjectModel,
    /// What the census has besides fixed objects.
    unfixed: &'a Counts,
    pub shapes: Vec<Shape>,
    pub links: Vec<Link<'a>>,
    by_key: FxHashMap<u64, u32>,
    /// A key, and what [`find`](Self::find) gives for it.
    recent: Box<[(u64, u32, bool); RECENT]>,
}

impl<'a> Shapes<'a> {
    pub fn new(model: &'a ObjectModel, unfixed: &'a Counts) -> Self {
        let mut shapes = Self {
            model,
            unfixed,
            shapes: Vec::new(),
            links: Vec::new(),
            by_key: FxHashMap::default(),
            recent: Box::new([(0, 0, false); RECENT]),
        };
        shapes.link(0, Place::Root);
        shapes
    }

    /// The index of the shape of `oop`.
    #[inline(always)]
    pub fn of(&mut self, oop: Oop) -> u32 {
        self.find(oop).0
    }

    /// The same, and whether `oop` is an owner.
    #[inline(always)]
    pub fn find(&mut self, oop: Oop) -> (u32, bool) {
        let key = self.model.objects.key(oop);
        match self.recent[spread(key, RECENT)] {
            (known, shape, is_owner) if known == key => (shape, is_owner),
            _ => self.search(key, oop),
        }
    }

    #[cold]
    fn search(&mut self, key: u64, oop: Oop) -> (u32, bool) {
        let shape = self.by_key.get(&key).copied().unwrap_or_else(|| self.add(oop));
        let is_owner = self.shapes[shape as usize].is_owner;
        self.recent[spread(key, RECENT)] = (key, shape, is_owner);
        (shape, is_owner)
    }

    #[cold]
    fn add(&mut self, oop: Oop) -> u32 {
        let (model @ ObjectModel { objects, klasses, .. }, no_gc) = (self.model, oop.no_gc());
        let (klass, first) = (objects.klass(oop), self.links.len() as u32);
        let mut shape = Shape {
            klass,
            sizing: objects.sizing(klass),
            is_owner: false,
            has_elements: objects.reference_elements(klass).is_some(),
            links: first..first,
            thread_local_id: None,
            thread_local_key: None,
            spare: self.unfixed.of(klass),
        };
        if shape.has_elements {
            self.link(0, Place::Elements(klass));
        } else if !objects.is_array(klass) {
            let is = |name: &[u8]| model.extends(klass, name);
            shape.is_owner = !self.is_jdk(klass, no_gc) || OWNERS.into_iter().any(is);
            for (declared_in, field, referent) in model.reference_fields(klass, no_gc) {
                let kind = match referent {
                    Some(Referent::Soft) => FieldKind::Soft,
                    Some(Referent::Weak) => FieldKind::Weak,
                    Some(Referent::Phantom) => FieldKind::Phantom,
                    Some(Referent::Final) => FieldKind::Final,
                    None => FieldKind::Instance,
                };
                if referent.is_some() && is(THREAD_LOCAL_ENTRY) {
                    shape.thread_local_key = Some(field.offset);
                }
                self.link(
                    field.offset,
                    Place::Field { class: klass, declared_in, name: field.name, kind },
                );
            }
            let local = klasses.ancestry(klass).filter(|it| klasses.name(it) == THREAD_LOCAL);
            let mut fields = local.flat_map(|local| model.fields(local, no_gc));
            shape.thread_local_id =
                fields.find(|it| it.name == b"threadLocalHashCode").map(|it| it.offset);
        }
        shape.links.end = self.links.len() as u32;
        self.shapes.push(shape);
        self.by_key.insert(objects.key(oop), self.shapes.len() as u32 - 1);
        self.shapes.len() as u32 - 1
    }

    /// Adds links for the static fields of `class` that refer to something. `mirror` holds them.
    pub fn statics(&mut self, class: Klass, mirror: Oop) -> Range<u32> {
        let first = self.links.len() as u32;
        for field @ Field { name, offset, is_static, .. } in
            self.model.fields(class, mirror.no_gc())
        {
            // SAFETY: a static reference field is at that offset in its class's mirror.
            let target = || unsafe { self.model.objects.follow(mirror, offset as usize) };
            if is_static && field.is_reference() && target().is_some() {
                self.link(
                    offset,
                    Place::Field { class, declared_in: class, name, kind: FieldKind::Static },
                );
            }
        }
        first..self.links.len() as u32
    }

    pub fn is_jdk(&self, klass: Klass, no_gc: NoGc) -> bool {
        let ObjectModel { objects, klasses, .. } = self.model;
        klasses
            .loader(klass, no_gc)
            .is_none_or(|it| JDK_LOADERS.contains(&klasses.name(&objects.klass(it))))
    }

    /// The identity of `oop`, an instance of the shape `index`, if it is a `ThreadLocal`.
    pub fn thread_local_id(&self, index: u32, oop: Oop) -> Option<u32> {
        let offset = self.shapes[index as usize].thread_local_id?;
        // SAFETY: an `int` field of the object.
        Some(unsafe { self.model.objects.primitive(oop, offset as usize) })
    }

    fn link(&mut self, offset: u32, place: Place<'a>) {
        let claims = !matches!(
            place,
            Place::Field { kind: FieldKind::Weak | FieldKind::Phantom | FieldKind::Final, .. }
        );
        self.links.push(Link { offset, claims, last: (0, 0), place });
    }
}
