//! A small heap in HotSpot's own layout, for tests of what reads one.
//!
//! It has an old space, whose objects are marked and stay in place, and two young spaces. What a
//! collection leaves behind is filled with instances of `Freed`, so that reading it shows.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::gc::bitmap::Bitmap;
use super::gc::marks::Marks;
use super::oops::fields::Fields;
use super::oops::klass::Klasses;
use super::oops::object_model::{HiddenSuffix, ObjectModel};
use super::oops::objects::Objects;

/// The bytes of each space.
const SPACE: usize = 1 << 17;

/// Where a mirror has its class.
pub(super) static MIRRORED_OFFSET: u32 = 24;

#[derive(Default)]
#[repr(C)]
pub(super) struct FakeKlass {
    layout_helper: i32,
    pub name: usize,
    pub parent: usize,
    pub first_child: usize,
    pub next_sibling: usize,
    pub loader_data: usize,
    pub mirror: usize,
    pub fields: usize,
    pub constants: usize,
}

#[repr(C)]
pub(super) struct FakeSymbol {
    pub length: u16,
    pub body: [u8; 62],
}

/// The classes of a fake heap. `App` and `Leaf` are the application's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Object,
    Mirror,
    Loader,
    Reference,
    Weak,
    Node,
    Array,
    Bytes,
    App,
    Leaf,
    Freed,
}

/// Each class's name and its reference fields. Those in capitals are static.
const CLASSES: [(&str, &[&str]); 11] = [
    ("java/lang/Object", &[]),
    ("java/lang/Class", &[]),
    ("java/lang/ClassLoader", &[]),
    ("java/lang/ref/Reference", &["referent"]),
    ("java/lang/ref/WeakReference", &[]),
    ("java/util/Node", &["next", "item"]),
    ("[Ljava/lang/Object;", &[]),
    ("[B", &[]),
    ("App", &["left", "right", "FIRST", "SECOND"]),
    ("Leaf", &[]),
    ("Freed", &[]),
];

impl Class {
    /// As a census spells it.
    pub fn name(self) -> String {
        CLASSES[self as usize].0.replace('/', ".")
    }
}

/// An object, by its index in [`FakeHeap::objects`].
pub type Id = usize;

pub struct Object {
    pub class: Class,
    /// `None` once it has been freed.
    pub address: Option<usize>,
    pub is_young: bool,
    pub bytes: usize,
    length: usize,
    /// Its fields or elements. Those of [`FakeHeap::STATICS`] are the static fields of `App`.
    pub references: Vec<Option<Id>>,
}

pub struct FakeHeap {
    pub objects: Vec<Object>,
    pub roots: Vec<Id>,
    memory: Box<[AtomicU64]>,
    bits: Box<[AtomicU64]>,
    klasses: Box<[FakeKlass]>,
    /// The names and tables that the classes point at.
    metadata: Vec<Box<dyn std::any::Any>>,
    /// The offset of the next free byte of the old space, and of the young space in use.
    tops: [usize; 2],
}

impl FakeHeap {
    /// The mirror of `App`.
    pub const STATICS: Id = 1;

    /// A heap with the application's loader and the mirror of `App`, and how to read it.
    pub fn new() -> (Self, ObjectModel) {
        let zeroes = |words| (0..words).map(|_| AtomicU64::new(0)).collect();
        let mut heap = Self {
            objects: Vec::new(),
            roots: Vec::new(),
            memory: zeroes(3 * SPACE / 8),
            bits: zeroes(SPACE / 8 / 64),
            klasses: CLASSES.iter().map(|_| FakeKlass::default()).collect(),
            metadata: Vec::new(),
            tops: [0, SPACE],
        };
        (0..CLASSES.len()).for_each(|index| heap.define(index));
        heap.wipe(0..3 * SPACE);
        let [loader, mirror] = [Class::Loader, Class::Mirror].map(|it| heap.allocate(it, 0, false));
        let [loader, mirror] = [loader, mirror].map(|it| heap.address(it));
        let loader_data = heap.keep(loader);
        heap.word(loader + 16).store(loader_data as u64, Relaxed);
        let class = heap.klass(Class::App as usize);
        heap.word(mirror + MIRRORED_OFFSET as usize).store(class as u64, Relaxed);
        heap.klasses[Class::App as usize].mirror = mirror;
        heap.klasses[Class::App as usize].loader_data = loader_data;
        heap.klasses[Class::Leaf as usize].loader_data = loader_data;

        let (start, object) = (heap.start(), heap.klass(0));
        let objects =
            Objects::fake(start..start + 3 * SPACE, object, offset_of!(FakeKlass, layout_helper));
        let readers = (objects, Klasses::fake(heap.keep(object)), Fields::fake());
        let statics = [heap.keep(16u32), heap.keep(0usize)];
        // SAFETY: those are the offset of the loader's data, and the bootstrap loader's.
        (heap, unsafe { ObjectModel::new(readers, statics, HiddenSuffix::None, "") })
    }

    fn keep<T: 'static>(&mut self, value: T) -> usize {
        self.metadata.push(Box::new(value));
        (&raw const *self.metadata[self.metadata.len() - 1]).cast::<T>() as usize
    }

    fn symbol(&mut self, text: &str) -> usize {
        let mut symbol = FakeSymbol { length: text.len() as u16, body: [0; _] };
        symbol.body[..text.len()].copy_from_slice(text.as_bytes());
        self.keep(symbol)
    }

    fn klass(&self, index: usize) -> usize {
        &raw const self.klasses[index] as usize
    }

    fn define(&mut self, index: usize) {
        #[repr(C)]
        struct Records(u32, [[u16; 6]; 4]);
        let (name, fields) = CLASSES[index];
        let (mut records, mut pool) = (Records(6 * fields.len() as u32, [[0; 6]; 4]), [0; 6]);
        pool[4] = self.symbol("Ljava/lang/Object;");
        for (place, field) in (0..).zip(fields) {
            let access = if field.starts_with(char::is_uppercase) { 8 } else { 0 };
            records.1[usize::from(place)] = [access, place, 4, 0, (16 + 4 * (place % 2)) << 2, 0];
            pool[usize::from(place)] = self.symbol(field);
        }
        let parent = if index == Class::Weak as usize { Class::Reference } else { Class::Object };
        self.klasses[index] = FakeKlass {
            // An array's has a tag, the size of the header, a type and the log size of an element.
            layout_helper: match name {
                "[B" => 0xc010_0800_u32 as i32,
                "[Ljava/lang/Object;" => 0x8010_0c02_u32 as i32,
                "java/lang/Class" => 32,
                _ => 24,
            },
            name: self.symbol(name),
            fields: self.keep(records),
            constants: self.keep(pool),
            ..FakeKlass::default()
        };
        if index > 0 {
            let (own, above) = (self.klass(index), self.klass(parent as usize));
            let sibling = std::mem::replace(&mut self.klasses[parent as usize].first_child, own);
            (self.klasses[index].parent, self.klasses[index].next_sibling) = (above, sibling);
        }
    }

    fn start(&self) -> usize {
        self.memory.as_ptr() as usize
    }

    fn word(&self, address: usize) -> &AtomicU64 {
        &self.memory[(address - self.start()) / 8]
    }

    fn key(&self, class: Class) -> u64 {
        (self.klass(class as usize) - self.klass(0) + 8) as u64
    }

    fn wipe(&self, offsets: std::ops::Range<usize>) {
        let words = &self.memory[offsets.start / 8..offsets.end / 8];
        words.iter().for_each(|word| word.store(self.key(Class::Freed), Relaxed));
    }

    pub fn address(&self, id: Id) -> usize {
        self.objects[id].address.expect("the object is alive")
    }

    /// `length` is an array's. An old object is marked.
    pub fn allocate(&mut self, class: Class, length: usize, is_young: bool) -> Id {
        let (bytes, slots) = match class {
            Class::Bytes => (16 + length, 0),
            Class::Array => (16 + 4 * length, length),
            Class::Weak => (24, 1),
            Class::Node | Class::App => (24, 2),
            Class::Mirror => (32, 2),
            _ => (24, 0),
        };
        let (bytes, references) = (bytes.next_multiple_of(8), vec![None; slots]);
        self.objects.push(Object { class, address: None, is_young, bytes, length, references });
        self.place(self.objects.len() - 1);
        self.objects.len() - 1
    }

    /// Gives the object room, and a header.
    fn place(&mut self, id: Id) {
        let Object { class, is_young, bytes, length, .. } = self.objects[id];
        let offset = self.tops[usize::from(is_young)];
        assert!(offset % SPACE + bytes < SPACE, "the space is full");
        self.tops[usize::from(is_young)] += bytes;
        let address = self.start() + offset;
        self.objects[id].address = Some(address);
        (address..address + bytes).step_by(8).for_each(|at| self.word(at).store(0, Relaxed));
        self.word(address + 8).store(self.key(class) | (length as u64) << 32, Relaxed);
        if !is_young {
            self.bits[offset / 8 / 64].fetch_or(1 << (offset / 8 % 64), Relaxed);
        }
    }

    pub fn set(&mut self, id: Id, slot: usize, target: Option<Id>) {
        self.objects[id].references[slot] = target;
        let narrow = target.map_or(0, |target| (self.address(target) - self.start()) / 8 + 1);
        // SAFETY: an aligned half of a word of `memory`, which only this thread uses.
        let field = unsafe { AtomicU32::from_ptr((self.address(id) + 16 + 4 * slot) as *mut u32) };
        field.store(narrow as u32, Relaxed);
    }

    /// Moves the young objects that a root or an old object leads to, and frees the others.
    pub fn young_gc(&mut self) {
        let from = self.tops[1] / SPACE * SPACE;
        let used = from..std::mem::replace(&mut self.tops[1], 3 * SPACE - from);
        self.objects.iter_mut().filter(|it| it.is_young).for_each(|it| it.address = None);
        let old = self.objects.iter().filter(|it| !it.is_young);
        let mut pending =
            Vec::from_iter(old.flat_map(|it| it.references.iter().flatten().copied()));
        pending.extend(&self.roots);
        while let Some(id) = pending.pop() {
            if self.objects[id].address.is_none() {
                self.place(id);
                pending.extend(self.objects[id].references.iter().flatten());
            }
        }
        for id in 0..self.objects.len() {
            for slot in 0..self.objects[id].address.map_or(0, |_| self.objects[id].references.len())
            {
                self.set(id, slot, self.objects[id].references[slot]);
            }
        }
        self.wipe(used);
    }

    /// Leaves nothing that may be read, and a bitmap that says otherwise.
    pub fn full_gc(&mut self) {
        self.wipe(0..3 * SPACE);
        self.bits.iter().for_each(|word| word.store(u64::MAX >> 2, Relaxed));
    }

    /// The marks of the old space, which must not outlive the heap.
    pub fn marks(&self) -> Marks {
        let bitmap = Bitmap::new(self.start(), 3, self.bits.as_ptr() as usize);
        let span = self.start()..self.start() + self.tops[0];
        // SAFETY: the bits cover the old space, and mark the objects there.
        unsafe { Marks::new(bitmap, [span].into(), usize::BITS - 1) }
    }
}
