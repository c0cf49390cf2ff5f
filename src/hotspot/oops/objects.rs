//! The layout of Java objects under this VM's flags.

use std::ops::Range;

use super::klass::Klass;
use super::oop::{NoGc, Oop};
use super::pointers::Pointers;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// Where a compact header has its class, in every release so far.
const COMPACT_KEY_SHIFT: u32 = 42;

/// How to get the size of the objects of one class, with no branch between arrays and the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizing {
    /// The header or the whole instance, plus what rounds it up to the alignment.
    base: u32,
    /// Where the length is; 0 for an instance, whose scale is 0.
    length_offset: u8,
    scale: u8,
    /// Whether only the class can tell, as for `Class` objects and stack chunks.
    varies: bool,
    /// Whether it is the same for all of them.
    fixed: bool,
}

impl Sizing {
    #[inline(always)]
    pub fn varies(self) -> bool {
        self.varies
    }

    #[inline(always)]
    pub fn is_fixed(self) -> bool {
        self.fixed
    }
}

/// How to read objects.
#[derive(Clone, Debug)]
pub struct Objects {
    /// The reserved heap.
    pub heap: Range<usize>,
    /// The logarithm of the alignment of objects in bytes.
    pub alignment_shift: u32,
    /// The size of a reference.
    pub reference_size: usize,
    pub(crate) pointers: Pointers,
    alignment_mask: u64,
    key_offset: usize,
    key_shift: u32,
    key_mask: u64,
    klass_base: usize,
    klass_shift: u32,
    oop_base: usize,
    oop_shift: u32,
    length_offset: u8,
    layout_helper: usize,
    size_slot: usize,
    /// How far to shift a layout helper for its tag, and the tag of an array of references.
    tag_shift: u32,
    references_tag: i32,
}

impl Objects {
    /// `size_slot` is the offset of `Klass::oop_size` in a class's vtable.
    pub fn new(vm: &Vm, size_slot: usize) -> Result<Self, Error> {
        let structs = &vm.structs;
        let heap = vm.reserved_heap()?;
        let encoding = |owner: &str, what: &str, part: &str| {
            let inner = format!("_narrow_{what}._{part}");
            structs.field(&format!("{owner}::_{part}|{owner}::{inner}|Universe::{inner}"))
        };
        // Each encoding is a base and a shift, and the identity where it is not in use.
        let decoding = |used: bool, owner, what| -> Result<(usize, u32), Error> {
            let (base, shift) = (encoding(owner, what, "base")?, encoding(owner, what, "shift")?);
            // SAFETY: static variables, a pointer and an int, that are final once the heap exists.
            Ok(if used { unsafe { (read(base), read(shift)) } } else { (0, 0) })
        };
        let narrow_oops = vm.flag("UseCompressedOops")?;
        let narrow_klasses = vm.flag("UseCompressedClassPointers")?;
        let (oop_base, oop_shift) = decoding(narrow_oops, "CompressedOops", "oop")?;
        let (klass_base, klass_shift) =
            decoding(narrow_klasses, "CompressedKlassPointers", "klass")?;
        let (key_offset, key_shift, key_mask, length_offset) =
            if vm.flag("UseCompactObjectHeaders")? {
                (0, structs.constant("markWord::klass_shift")? as u32, u64::MAX, 8)
            } else if narrow_klasses {
                (8, 0, u32::MAX.into(), 12)
            } else {
                (8, 0, u64::MAX, 16)
            };
        let alignment = vm.small_flag("ObjectAlignmentInBytes")?;
        Ok(Self {
            heap,
            alignment_shift: alignment.ilog2(),
            reference_size: if narrow_oops { 4 } else { 8 },
            pointers: Pointers::default(),
            alignment_mask: u64::from(alignment) - 1,
            key_offset,
            key_shift,
            key_mask,
            klass_base,
            klass_shift,
            oop_base,
            oop_shift,
            length_offset,
            layout_helper: structs.field("Klass::_layout_helper")?,
            size_slot,
            tag_shift: structs.constant("Klass::_lh_array_tag_shift")? as u32,
            references_tag: structs
                .constant("Klass::_lh_array_tag_ref_value|Klass::_lh_array_tag_obj_value")?
                as i32,
        })
    }

    /// The default layout, for a heap and classes that a test has made.
    #[cfg(test)]
    pub(crate) fn fake(heap: Range<usize>, classes: usize, layout_helper: usize) -> Self {
        Self {
            oop_base: heap.start - 8,
            oop_shift: 3,
            heap,
            alignment_shift: 3,
            reference_size: 4,
            pointers: Pointers::default(),
            alignment_mask: 7,
            key_offset: 8,
            key_shift: 0,
            key_mask: u32::MAX.into(),
            klass_base: classes - 8,
            klass_shift: 0,
            length_offset: 12,
            layout_helper,
            size_slot: 0,
            tag_shift: 30,
            references_tag: -2,
        }
    }

    /// Whether headers and alignment are as they are by default up to JDK 26.
    pub fn is_usual(&self) -> bool {
        self.length_offset == 12 && self.alignment_shift == 3
    }

    /// A copy in which the compiler can see those defaults, for the loops over every object.
    ///
    /// # Safety
    /// [`is_usual`](Self::is_usual) must hold.
    #[inline(always)]
    pub unsafe fn usual(&self) -> Self {
        Self {
            alignment_shift: 3,
            alignment_mask: 7,
            key_offset: 8,
            key_shift: 0,
            key_mask: u32::MAX.into(),
            length_offset: 12,
            ..self.clone()
        }
    }

    /// Whether they are as they are by default from JDK 27, with compact headers.
    pub fn is_compact(&self) -> bool {
        (self.key_offset, self.key_shift, self.alignment_shift) == (0, COMPACT_KEY_SHIFT, 3)
    }

    /// As [`usual`](Self::usual), for those defaults.
    ///
    /// # Safety
    /// [`is_compact`](Self::is_compact) must hold.
    #[inline(always)]
    pub unsafe fn compact(&self) -> Self {
        Self {
            alignment_shift: 3,
            alignment_mask: 7,
            key_offset: 0,
            key_shift: COMPACT_KEY_SHIFT,
            key_mask: u64::MAX,
            length_offset: 8,
            ..self.clone()
        }
    }

    /// The class of `oop` as its header encodes it. Never 0.
    #[inline(always)]
    pub fn key(&self, oop: Oop) -> u64 {
        // SAFETY: the word is part of the header, or of the smallest object's padding.
        (unsafe { read::<u64>(oop.0 + self.key_offset) } >> self.key_shift) & self.key_mask
    }

    /// The class of `oop`.
    #[inline(always)]
    pub fn klass(&self, oop: Oop) -> Klass {
        // SAFETY: the class of a live object is loaded.
        unsafe { self.klass_of(self.key(oop)) }
    }

    /// # Safety
    /// `key` must come from [`key`](Self::key), and its class must still be loaded.
    #[inline(always)]
    pub unsafe fn klass_of(&self, key: u64) -> Klass {
        // SAFETY: the caller's contract.
        unsafe { Klass::new(self.klass_base + ((key as usize) << self.klass_shift)) }
    }

    /// Where the class would be of an object that starts with these words, which may be any.
    pub(super) fn klass_address(&self, header: [usize; 2]) -> usize {
        let key = (header[self.key_offset / 8] >> self.key_shift) & self.key_mask as usize;
        self.klass_base.wrapping_add(key << self.klass_shift)
    }

    /// The address in the reference that `word` starts with, or 0.
    pub(super) fn target_of(&self, word: usize) -> usize {
        if self.reference_size == 4 { self.widen(word as u32) } else { word }
    }

    /// The first two words of an instance of `klass`, as far as they name its class.
    pub fn header(&self, klass: Klass) -> [u64; 2] {
        let mut words = [0; 2];
        let key = (klass.address() - self.klass_base) >> self.klass_shift;
        words[self.key_offset / 8] = (key as u64) << self.key_shift;
        words
    }

    /// A positive helper is the size of an instance, with bit 0 set if it may vary. A negative one
    /// has, from the top byte down: a tag, the header's size, the element type and its log size.
    fn layout_helper(&self, klass: Klass) -> i32 {
        // SAFETY: a field of every `Klass`.
        unsafe { read(klass.address() + self.layout_helper) }
    }

    /// Whether `oop` looks like what a young GC pads its buffers with: an `int[]` or an instance of
    /// `object_class` that has never been copied, locked or hashed. In a survivor space, where every
    /// real object has been copied, that settles it.
    #[inline(always)]
    pub fn looks_like_padding(&self, oop: Oop, object_class: Klass) -> bool {
        // The lock and the age, and the hash or the thread that it is biased to.
        const IN_USE: u64 = 0b0111_1011 | ((1 << 42) - (1 << 10));
        const UNLOCKED: u64 = 1;
        const T_INT: u8 = 10;
        // SAFETY: every object starts with its mark word.
        if unsafe { read::<u64>(oop.0) } & IN_USE != UNLOCKED {
            return false;
        }
        let klass = self.klass(oop);
        klass == object_class
            || self.is_array(klass) && (self.layout_helper(klass) >> 8) as u8 == T_INT
    }

    /// Whether `klass` is a class of arrays.
    pub fn is_array(&self, klass: Klass) -> bool {
        self.layout_helper(klass) < 0
    }

    /// Where the elements start, if `klass` is a class of arrays of references.
    pub fn reference_elements(&self, klass: Klass) -> Option<usize> {
        let helper = self.layout_helper(klass);
        (helper >> self.tag_shift == self.references_tag).then_some((helper >> 16) as u8 as usize)
    }

    /// The bytes of the header and of an element, if `klass` is a class of arrays.
    pub fn array_layout(&self, klass: Klass) -> Option<(u32, u32)> {
        let helper = self.layout_helper(klass);
        (helper < 0).then(|| (((helper >> 16) as u8).into(), 1 << (helper & 3)))
    }

    /// The bytes before the first field of an instance, and before an array's elements at the least.
    pub fn header_sizes(&self) -> (u32, u32) {
        (self.length_offset.into(), u32::from(self.length_offset) + 4)
    }

    /// The size of an instance of a class that has no objects of other sizes.
    pub fn instance_size(&self, sizing: Sizing) -> u32 {
        sizing.base & !self.alignment_mask as u32
    }

    /// How to size the instances of `klass`.
    pub fn sizing(&self, klass: Klass) -> Sizing {
        let helper = self.layout_helper(klass);
        let rounding = self.alignment_mask as u32;
        if helper < 0 {
            let base = u32::from((helper >> 16) as u8) + rounding;
            Sizing {
                base,
                length_offset: self.length_offset,
                scale: 1 << (helper & 3),
                varies: false,
                fixed: false,
            }
        } else {
            let varies = helper & 1 != 0 || helper == 0;
            let base = (helper as u32 & !1) + rounding;
            Sizing { base, length_offset: 0, scale: 0, varies, fixed: !varies }
        }
    }

    /// The size in bytes of every object of a class, if they have just one.
    pub fn fixed_size(&self, sizing: Sizing) -> Option<u64> {
        sizing.fixed.then_some(self.instance_size(sizing).into())
    }

    /// The size of `oop` in bytes, if `sizing`, which is that of its class, does not vary.
    #[inline(always)]
    pub fn quick_size(&self, oop: Oop, sizing: Sizing) -> u64 {
        // With a narrow class word, even the smallest instance has that word. Its scale is zero.
        let length_offset = if self.length_offset == 12 { 12 } else { sizing.length_offset.into() };
        // SAFETY: an array's length, or else a word within the object.
        let length = unsafe { read::<u32>(oop.0 + length_offset) };
        let size = u64::from(sizing.base) + u64::from(length) * u64::from(sizing.scale);
        size & !self.alignment_mask
    }

    /// The size of `oop` in bytes. `sizing` is that of its class.
    #[inline(always)]
    pub fn size_by(&self, oop: Oop, sizing: Sizing) -> u64 {
        if sizing.varies { self.ask_size(oop) } else { self.quick_size(oop, sizing) }
    }

    /// The size of `oop` in bytes.
    pub fn size(&self, oop: Oop) -> u64 {
        self.size_by(oop, self.sizing(self.klass(oop)))
    }

    #[cold]
    fn ask_size(&self, oop: Oop) -> u64 {
        let klass = self.klass(oop).address();
        // SAFETY: the slot holds `Klass::oop_size`, which only reads the object, and which the
        // collectors call at the same points. It returns words, as an `int` before JDK 18.
        let words = unsafe {
            let oop_size: extern "C" fn(usize, usize) -> u32 =
                read(read::<usize>(klass) + self.size_slot);
            oop_size(klass, oop.0)
        };
        u64::from(words) * 8
    }

    /// The length of an array.
    pub fn length(&self, array: Oop) -> usize {
        // SAFETY: callers pass arrays; for any other object this is still aligned heap memory.
        unsafe { read::<u32>(array.0 + usize::from(self.length_offset)) as usize }
    }

    /// What the field or element at `offset` in `oop` refers to.
    ///
    /// # Safety
    /// It must hold a reference that the collector keeps up to date.
    #[inline(always)]
    pub unsafe fn follow<'a>(&self, oop: Oop<'a>, offset: usize) -> Option<Oop<'a>> {
        let address = oop.0 + offset;
        // SAFETY: the caller's contract.
        let target = unsafe {
            let is_narrow = self.reference_size == 4;
            self.pointers.load(if is_narrow { self.widen(read(address)) } else { read(address) })
        };
        self.heap.contains(&target).then_some(Oop(target, oop.1))
    }

    /// What the elements of `array` with these indices refer to. Indices past its end are left out,
    /// and so is all of an object that is no array of references.
    #[inline(always)]
    pub fn elements<'a>(
        &self,
        array: Oop<'a>,
        indices: Range<usize>,
    ) -> impl ExactSizeIterator<Item = Option<Oop<'a>>> + Clone {
        let start = self.reference_elements(self.klass(array));
        // SAFETY: it is an array.
        let start = start.filter(|_| !unsafe { self.pointers.is_unfinished(array.0) });
        let (start, length) = start.map_or((0, 0), |start| (start, self.length(array)));
        // SAFETY: an element of a live array of references.
        let element =
            move |index| unsafe { self.follow(array, start + index * self.reference_size) };
        (indices.start..indices.end.min(length)).map(element)
    }

    /// The primitive field at `offset` in `oop`.
    ///
    /// # Safety
    /// There must be one, of the size of `T`, and every bit pattern must be a valid `T`.
    #[inline(always)]
    pub unsafe fn primitive<T: Copy>(&self, oop: Oop, offset: usize) -> T {
        // SAFETY: the caller's contract.
        unsafe { read(oop.0 + offset) }
    }

    /// The address that `slot` holds, if that is in the heap. It is compressed if `narrow`.
    ///
    /// # Safety
    /// `slot` must be readable, and aligned if it is narrow.
    pub unsafe fn address_in(&self, slot: usize, narrow: bool) -> Option<usize> {
        // SAFETY: the caller's contract. A root in compiled code need not be aligned.
        self.address_of(unsafe {
            if narrow { self.widen(read(slot)) } else { (slot as *const usize).read_unaligned() }
        })
    }

    /// The address in the heap that `value` stands for, as far as that can be told without asking
    /// the collector. It may be any number.
    pub fn address_of(&self, value: usize) -> Option<usize> {
        Some(self.pointers.peek(value)).filter(|target| self.heap.contains(target))
    }

    /// A copy whose [`address_of`](Self::address_of) asks the collector.
    ///
    /// # Safety
    /// It must be given only the values of roots that the collector keeps up to date, in a pause.
    pub unsafe fn for_roots(&self) -> Self {
        // SAFETY: the caller's contract.
        Self { pointers: unsafe { self.pointers.loading() }, ..self.clone() }
    }

    /// What the root at `slot` refers to.
    ///
    /// # Safety
    /// It must hold a reference that is not compressed, and that the collector keeps up to date.
    pub unsafe fn follow_root<'a>(&self, slot: usize, no_gc: NoGc<'a>) -> Option<Oop<'a>> {
        // SAFETY: the caller's contract.
        let target = unsafe { self.pointers.load(read(slot)) };
        self.heap.contains(&target).then_some(Oop(target, no_gc))
    }

    /// The objects that fill `span`.
    ///
    /// # Safety
    /// `span` must be empty, or whole objects from end to end.
    pub unsafe fn filling<'a>(
        &self,
        mut span: Range<usize>,
        no_gc: NoGc<'a>,
    ) -> impl Iterator<Item = Oop<'a>> {
        std::iter::from_fn(move || {
            let oop = (!span.is_empty()).then_some(Oop(span.start, no_gc))?;
            span.start += self.size(oop) as usize;
            Some(oop)
        })
    }

    /// The address in a compressed reference; outside the heap for null.
    #[inline(always)]
    fn widen(&self, narrow: u32) -> usize {
        if narrow == 0 { 0 } else { self.oop_base + ((narrow as usize) << self.oop_shift) }
    }
}
