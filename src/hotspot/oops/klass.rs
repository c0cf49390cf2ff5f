//! Classes: their names, loaders, mirrors and hierarchy.

use super::oop::{NoGc, Oop};
use super::pointers::Pointers;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{read, symbol_bytes};
use crate::hotspot::runtime::vm::Vm;

/// The address of a `Klass` that stays loaded while this value is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Klass(usize);

impl Klass {
    /// # Safety
    /// `address` must be a `Klass`, and the value must not be used once it may have been unloaded.
    #[inline(always)]
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    /// The pointer at `offset`, if it is not null.
    pub(crate) fn pointer(self, offset: usize) -> Option<usize> {
        // SAFETY: every offset that this module passes is one that vmStructs gives for a pointer.
        Some(unsafe { read(self.0 + offset) }).filter(|&pointer| pointer != 0)
    }
}

/// A field that holds an object's address: directly, or in later releases through a handle.
#[derive(Clone, Copy)]
struct OopField {
    offset: usize,
    is_handle: bool,
}

impl OopField {
    fn new(vm: &Vm, name: &str) -> Result<Self, Error> {
        let is_handle = vm.structs.field_type(name)? == "OopHandle";
        Ok(Self { offset: vm.structs.field(name)?, is_handle })
    }

    /// # Safety
    /// `owner` must be alive.
    unsafe fn get(self, owner: usize, pointers: Pointers, no_gc: NoGc) -> Option<Oop> {
        // SAFETY: the field and the handle are roots, which are never compressed.
        unsafe {
            let field: usize = read(owner + self.offset);
            let address =
                pointers.load(if self.is_handle && field != 0 { read(field) } else { field });
            (address != 0).then(|| Oop::new(address, no_gc))
        }
    }
}

/// How to read classes.
#[derive(Clone)]
pub struct Klasses {
    pub(crate) pointers: Pointers,
    name: usize,
    parent: usize,
    first_child: usize,
    next_sibling: usize,
    loader_data: usize,
    mirror: OopField,
    loader: OopField,
    /// The variable with the offset at which a mirror has its class.
    mirrored_offset: usize,
    symbol_length: usize,
    symbol_body: usize,
    object_klass: usize,
}

impl Klasses {
    pub fn new(vm: &Vm) -> Result<Self, Error> {
        let field = |names| vm.structs.field(names);
        Ok(Self {
            pointers: Pointers::default(),
            name: field("Klass::_name")?,
            parent: field("Klass::_super")?,
            first_child: field("Klass::_subklass")?,
            next_sibling: field("Klass::_next_sibling")?,
            loader_data: field("Klass::_class_loader_data|InstanceKlass::_class_loader_data")?,
            mirror: OopField::new(vm, "Klass::_java_mirror")?,
            loader: OopField::new(vm, "ClassLoaderData::_class_loader")?,
            mirrored_offset: field("java_lang_Class::_klass_offset")?,
            symbol_length: field("Symbol::_length")?,
            symbol_body: field("Symbol::_body")?,
            object_klass: field(
                "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]|\
                 SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]",
            )?,
        })
    }

    /// For the classes that a test has made. `object_klass` holds the address of `Object`.
    #[cfg(test)]
    pub(crate) fn fake(object_klass: usize) -> Self {
        use std::mem::offset_of;

        use crate::hotspot::fake::{FakeKlass, FakeSymbol};
        let direct = |offset| OopField { offset, is_handle: false };
        Self {
            pointers: Pointers::default(),
            name: offset_of!(FakeKlass, name),
            parent: offset_of!(FakeKlass, parent),
            first_child: offset_of!(FakeKlass, first_child),
            next_sibling: offset_of!(FakeKlass, next_sibling),
            loader_data: offset_of!(FakeKlass, loader_data),
            mirror: direct(offset_of!(FakeKlass, mirror)),
            loader: direct(0),
            mirrored_offset: &raw const crate::hotspot::fake::MIRRORED_OFFSET as usize,
            symbol_length: offset_of!(FakeSymbol, length),
            symbol_body: offset_of!(FakeSymbol, body),
            object_klass,
        }
    }

    /// The VM's own name for the class, such as `java/lang/String`, in modified UTF-8.
    pub fn name(&self, klass: &Klass) -> &[u8] {
        // SAFETY: a class keeps its name alive.
        klass.pointer(self.name).map_or(&[], |symbol| unsafe { self.text(symbol) })
    }

    /// # Safety
    /// `symbol` must be a `Symbol` that stays alive while the result is in use.
    pub(crate) unsafe fn text(&self, symbol: usize) -> &[u8] {
        // SAFETY: the caller's contract.
        unsafe { symbol_bytes(symbol, self.symbol_length, self.symbol_body) }
    }

    /// The class, its superclass, and so on up to `Object`.
    pub fn ancestry(&self, klass: Klass) -> impl Iterator<Item = Klass> {
        std::iter::successors(Some(klass), |klass| klass.pointer(self.parent).map(Klass))
    }

    /// `java.lang.Object`.
    pub fn object(&self) -> Klass {
        // SAFETY: a static pointer, set before the VM runs any Java code.
        Klass(unsafe { read(self.object_klass) })
    }

    /// Every loaded class. Classes may be added meanwhile, but none may be unloaded.
    pub fn all(&self) -> impl Iterator<Item = Klass> {
        let mut pending = vec![self.object()];
        std::iter::from_fn(move || {
            let klass = pending.pop()?;
            let links = [self.next_sibling, self.first_child];
            pending.extend(links.into_iter().filter_map(|link| klass.pointer(link)).map(Klass));
            Some(klass)
        })
    }

    /// Its `Class` object, which holds its static fields.
    pub fn mirror<'a>(&self, klass: Klass, no_gc: NoGc<'a>) -> Option<Oop<'a>> {
        // SAFETY: the class is loaded.
        unsafe { self.mirror.get(klass.0, self.pointers, no_gc) }
    }

    /// The address that `mirror` has for its class. That may be null, or a class that is not loaded.
    ///
    /// # Safety
    /// It must be a `Class` object.
    pub unsafe fn mirrored(&self, mirror: Oop) -> usize {
        // SAFETY: an `int` of the library, and the word that the VM injects at that offset.
        unsafe { read(mirror.address() + read::<u32>(self.mirrored_offset) as usize) }
    }

    /// The address of its `ClassLoaderData`. A class in the CDS archive has none until it is loaded,
    /// though the archive may hold instances of it.
    pub fn loader_data(&self, klass: Klass) -> Option<usize> {
        klass.pointer(self.loader_data)
    }

    /// Its `ClassLoader`; none for the bootstrap loader.
    pub fn loader<'a>(&self, klass: Klass, no_gc: NoGc<'a>) -> Option<Oop<'a>> {
        // SAFETY: a loaded class keeps its loader's data alive.
        unsafe { self.loader.get(self.loader_data(klass)?, self.pointers, no_gc) }
    }
}
