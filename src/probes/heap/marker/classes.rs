//! The classes that marking has found alive, and where their objects have references.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::hotspot::{Klass, NoGc, ObjectModel, Oop, Referent, Sizing};
use crate::probes::heap::census::{Count, spread};

/// How many recent classes are found without a search.
const RECENT: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Instance,
    /// With the offset of its elements.
    References(u8),
    Primitives,
    Mirror,
    StackChunk,
}

pub struct Class {
    pub klass: Klass,
    pub kind: Kind,
    pub sizing: Sizing,
    /// Its fields that keep objects alive, and its static ones, as indexes into [`Classes::offsets`].
    pub fields: Range<u32>,
    pub statics: Range<u32>,
    /// Its young objects in the present pass.
    pub young: Count,
}

pub struct Classes<'a> {
    model: &'a ObjectModel,
    pub all: Vec<Class>,
    offsets: Vec<u32>,
    /// Indexes into `all`, by the address of the class.
    by_klass: FxHashMap<usize, u32>,
    recent: Box<[(u64, u32); RECENT]>,
    /// The addresses of their `ClassLoaderData`.
    pub loaders: Vec<usize>,
    known_loaders: FxHashSet<usize>,
}

impl<'a> Classes<'a> {
    pub fn new(model: &'a ObjectModel) -> Self {
        let (all, offsets, by_klass, loaders, known_loaders) = Default::default();
        Self {
            model,
            all,
            offsets,
            by_klass,
            recent: Box::new([(0, 0); _]),
            loaders,
            known_loaders,
        }
    }

    /// The index of the class of `object`.
    #[inline(always)]
    pub fn of(&mut self, object: Oop) -> usize {
        let key = self.model.objects.key(object);
        let place = spread(key, RECENT);
        if self.recent[place].0 != key {
            self.recent[place] = (key, self.keep(self.model.objects.klass(object), object.no_gc()));
        }
        self.recent[place].1 as usize
    }

    pub fn has(&self, klass: Klass) -> bool {
        self.by_klass.contains_key(&klass.address())
    }

    /// Whether `klass` can only be unloaded together with one that is alive.
    pub fn has_loader_of(&self, klass: Klass) -> bool {
        self.model.klasses.loader_data(klass).is_some_and(|it| self.known_loaders.contains(&it))
    }

    /// Notes that `klass` is alive, and returns its index.
    #[inline(never)]
    pub fn keep(&mut self, klass: Klass, no_gc: NoGc) -> u32 {
        if let Some(&known) = self.by_klass.get(&klass.address()) {
            return known;
        }
        let (model @ ObjectModel { objects, klasses, .. }, first) =
            (self.model, self.offsets.len() as u32);
        // A full GC would keep what is reached softly, as long as there is room, and what is yet to be finalized.
        let is_strong = |referent| !matches!(referent, Some(Referent::Weak | Referent::Phantom));
        let fields = model.reference_fields(klass, no_gc).into_iter().filter(|it| is_strong(it.2));
        self.offsets.extend(fields.map(|it| it.1.offset));
        let fields = first..self.offsets.len() as u32;
        let statics =
            model.fields(klass, no_gc).into_iter().filter(|it| it.is_static && it.is_reference());
        self.offsets.extend(statics.map(|it| it.offset));
        let kind = match objects.reference_elements(klass) {
            Some(offset) => Kind::References(offset as u8),
            None if objects.is_array(klass) => Kind::Primitives,
            None if klasses.name(&klass) == b"java/lang/Class" => Kind::Mirror,
            None if klasses.name(&klass) == b"jdk/internal/vm/StackChunk" => Kind::StackChunk,
            None => Kind::Instance,
        };
        let statics = fields.end..self.offsets.len() as u32;
        self.all.push(Class {
            klass,
            kind,
            sizing: objects.sizing(klass),
            fields,
            statics,
            young: Count::default(),
        });
        self.loaders.extend(klasses.loader_data(klass).filter(|&it| self.known_loaders.insert(it)));
        *self.by_klass.entry(klass.address()).or_insert(self.all.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn offsets(&self, fields: &Range<u32>) -> &[u32] {
        &self.offsets[fields.start as usize..fields.end as usize]
    }

    /// The class that has its static fields in `mirror`, if that is known to be alive.
    ///
    /// # Safety
    /// It must be a `Class` object.
    pub unsafe fn mirrored(&self, mirror: Oop) -> Option<&Class> {
        let klasses = &self.model.klasses;
        // SAFETY: the caller's contract.
        let class = &self.all[*self.by_klass.get(&unsafe { klasses.mirrored(mirror) })? as usize];
        klasses.loader_data(class.klass)?;
        (klasses.mirror(class.klass, mirror.no_gc()) == Some(mirror)).then_some(class)
    }
}
