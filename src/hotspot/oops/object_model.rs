//! All that it takes to read objects and name their classes, whatever the collector.

use std::ops::Range;

use super::fields::{Field, Fields};
use super::klass::{Klass, Klasses};
use super::objects::Objects;
use super::oop::{NoGc, Oop};
use super::pointers::Pointers;
use crate::hotspot::runtime::memory::read;

/// How `jcmd` tells apart hidden classes of one name.
#[derive(Clone, Copy, PartialEq)]
pub enum HiddenSuffix {
    None,
    Address,
    InName,
}

/// The ways in which a `Reference` holds its referent.
#[derive(Clone, Copy, PartialEq)]
pub enum Referent {
    Soft,
    Weak,
    Phantom,
    Final,
}

const REFERENTS: [(&[u8], Referent); 4] = [
    (b"java/lang/ref/SoftReference", Referent::Soft),
    (b"java/lang/ref/WeakReference", Referent::Weak),
    (b"java/lang/ref/PhantomReference", Referent::Phantom),
    (b"java/lang/ref/FinalReference", Referent::Final),
];

#[derive(Clone)]
pub struct ObjectModel {
    pub objects: Objects,
    pub klasses: Klasses,
    fields: Fields,
    loader_data_offset: usize,
    bootstrap_loader_data: usize,
    hidden_suffix: HiddenSuffix,
    fillers: String,
}

impl ObjectModel {
    /// `fillers` has the names of the classes that exist only to pad the heap, with spaces between.
    ///
    /// # Safety
    /// `statics` must be the addresses of two variables that are final: the offset of the field that the
    /// VM injects into every `ClassLoader`, and the bootstrap loader's `ClassLoaderData`.
    pub unsafe fn new(
        (objects, klasses, fields): (Objects, Klasses, Fields),
        statics: [usize; 2],
        hidden_suffix: HiddenSuffix,
        fillers: &str,
    ) -> Self {
        // SAFETY: the caller's contract.
        let (offset, bootstrap_loader_data) =
            unsafe { (read::<u32>(statics[0]), read(statics[1])) };
        Self {
            objects,
            klasses,
            fields,
            loader_data_offset: offset as usize,
            bootstrap_loader_data,
            hidden_suffix,
            fillers: fillers.into(),
        }
    }

    /// A copy for a heap at those addresses, whose references are read in that way.
    ///
    /// # Safety
    /// Both must be right for the collector in use, for as long as objects are read with the copy.
    pub unsafe fn with_pointers(&self, heap: Range<usize>, pointers: Pointers) -> Self {
        let mut model = self.clone();
        (model.objects.heap, model.objects.pointers) = (heap, pointers);
        model.klasses.pointers = pointers;
        model
    }

    /// The fields that `klass` itself declares.
    pub fn fields(&self, klass: Klass, _: NoGc) -> Vec<Field<'_>> {
        if self.objects.is_array(klass) {
            return Vec::new();
        }
        // SAFETY: it is no array class, and whatever keeps collections out keeps all safepoints out.
        unsafe { self.fields.declared(&self.klasses, klass) }
    }

    /// The reference fields of an instance of `klass`, each with the class that declares it.
    pub fn reference_fields(
        &self,
        klass: Klass,
        no_gc: NoGc,
    ) -> Vec<(Klass, Field<'_>, Option<Referent>)> {
        let mut found = Vec::new();
        for declarer in self.klasses.ancestry(klass) {
            let fields = self.fields(declarer, no_gc).into_iter();
            for field in fields.filter(|field| field.is_reference() && !field.is_static) {
                let referent = match (self.klasses.name(&declarer), field.name) {
                    // The collector's own list, which may run through dead objects.
                    (b"java/lang/ref/Reference", b"discovered") => continue,
                    (b"java/lang/ref/Reference", b"referent") => {
                        REFERENTS.into_iter().find(|(name, _)| self.extends(klass, name))
                    }
                    _ => None,
                };
                found.push((declarer, field, referent.map(|(_, referent)| referent)));
            }
        }
        found
    }

    /// The array with the objects that the constant pool of `klass` refers to.
    pub fn constants<'a>(&self, klass: Klass, no_gc: NoGc<'a>) -> Option<Oop<'a>> {
        let has_pool = !self.objects.is_array(klass) && self.klasses.loader_data(klass).is_some();
        // SAFETY: as just tested.
        has_pool.then(|| unsafe { self.fields.constants(klass, self.objects.pointers, no_gc) })?
    }

    /// Whether `klass` or a superclass has the VM's name `name`.
    pub fn extends(&self, klass: Klass, name: &[u8]) -> bool {
        self.klasses.ancestry(klass).any(|it| self.klasses.name(&it) == name)
    }

    /// The loader of `klass`, with the address of its own `ClassLoaderData`. A hidden class may
    /// have another. There is none for the bootstrap loader.
    pub fn loader<'a>(&self, klass: Klass, no_gc: NoGc<'a>) -> Option<(Oop<'a>, usize)> {
        let loader = self.klasses.loader(klass, no_gc)?;
        // SAFETY: by the contract of `new`.
        Some((loader, unsafe { self.objects.primitive(loader, self.loader_data_offset) }))
    }

    /// Whether `klass` can be unloaded while its loader lives.
    pub fn is_hidden(&self, klass: Klass, no_gc: NoGc) -> bool {
        let own = self.loader(klass, no_gc).map_or(self.bootstrap_loader_data, |(_, data)| data);
        !self.objects.is_array(klass)
            && self.klasses.loader_data(klass).is_some_and(|data| data != own)
    }

    /// The name of `klass` as `jcmd GC.class_histogram` spells it.
    pub fn name(&self, klass: Klass, no_gc: NoGc) -> String {
        let mut name = simd_cesu8::mutf8::decode_lossy(self.klasses.name(&klass)).replace('/', ".");
        if self.hidden_suffix == HiddenSuffix::InName
            && let Some((_, address)) = name.rsplit_once("+0x")
            && address.trim_end_matches(';').bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            let plus = name.len() - address.len() - "+0x".len();
            name.replace_range(plus..=plus, "/");
        } else if self.hidden_suffix == HiddenSuffix::Address && self.is_hidden(klass, no_gc) {
            name += &format!("/{:#018x}", klass.address());
        }
        name
    }

    /// Whether the class called `name` exists only to pad the heap.
    pub fn is_filler(&self, name: &str) -> bool {
        self.fillers.split(' ').any(|filler| filler == name)
    }
}
