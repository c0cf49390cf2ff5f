//! `Method`: its name, its size and whether it has been used.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{checked_word, read, symbol_bytes};
use crate::hotspot::runtime::structs::Structs;

const ACC_STATIC: u16 = 0x08;
const ACC_SYNCHRONIZED: u16 = 0x20;

/// Where the fields of methods are.
pub struct Methods {
    const_method: usize,
    access_flags: usize,
    /// The counters, the profile and the code.
    signs_of_use: [usize; 3],
    constants: usize,
    name_index: usize,
    signature_index: usize,
    code_size: usize,
    code_start: usize,
    flags: usize,
    has_exception_table: u16,
    pool_entries: usize,
    pool_holder: usize,
    pool_cache: usize,
    cache_pool: usize,
    klass_name: usize,
    layout_helper: usize,
    klass_methods: usize,
    array_length: usize,
    array_data: usize,
    symbol_length: usize,
    symbol_body: usize,
}

/// A method whose class stays loaded for `'a`.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    address: usize,
    layout: &'a Methods,
}

impl Methods {
    pub fn new(structs: &Structs) -> Result<Self, Error> {
        let field = |names| structs.field(names);
        let has_table =
            "ConstMethodFlags::_misc_has_exception_table|ConstMethod::_has_exception_table";
        Ok(Self {
            const_method: field("Method::_constMethod")?,
            access_flags: field("Method::_access_flags")?,
            signs_of_use: [
                field("Method::_method_counters")?,
                field("Method::_method_data")?,
                field("Method::_code")?,
            ],
            constants: field("ConstMethod::_constants")?,
            name_index: field("ConstMethod::_name_index")?,
            signature_index: field("ConstMethod::_signature_index")?,
            code_size: field("ConstMethod::_code_size")?,
            code_start: structs.size("ConstMethod")?,
            flags: field("ConstMethod::_flags._flags|ConstMethod::_flags")?,
            has_exception_table: structs.constant(has_table)? as u16,
            pool_entries: structs.size("ConstantPool")?,
            pool_holder: field("ConstantPool::_pool_holder")?,
            pool_cache: field("ConstantPool::_cache")?,
            cache_pool: field("ConstantPoolCache::_constant_pool")?,
            klass_name: field("Klass::_name")?,
            layout_helper: field("Klass::_layout_helper")?,
            klass_methods: field("InstanceKlass::_methods")?,
            array_length: field("Array<Klass*>::_length")?,
            array_data: field("Array<Method*>::_data")?,
            symbol_length: field("Symbol::_length")?,
            symbol_body: field("Symbol::_body")?,
        })
    }

    /// The method at `address`, unless that is null.
    ///
    /// # Safety
    /// Any other address must be that of a `Method` which is not freed while the result is used.
    pub unsafe fn at(&self, address: usize) -> Option<Method<'_>> {
        (address != 0).then_some(Method { address, layout: self })
    }

    /// The method at `address`, which may be any number, if it leads to a constant pool whose cache
    /// leads back. It costs four system calls.
    ///
    /// # Safety
    /// If it is a method, it must not be freed while the result is used.
    pub(crate) unsafe fn checked(&self, address: usize) -> Option<Method<'_>> {
        let field = |object: usize, offset| checked_word(object.checked_add(offset)?);
        let pool = field(field(address, self.const_method)?, self.constants)?;
        let back = field(field(pool, self.pool_cache)?, self.cache_pool)?;
        (back == pool).then_some(Method { address, layout: self })
    }

    /// The method in the `methodHandle` at `handle`, unless that is empty.
    ///
    /// # Safety
    /// The handle must live while the result is used.
    pub unsafe fn in_handle(&self, handle: usize) -> Option<Method<'_>> {
        // SAFETY: a handle starts with its method, and keeps that from being freed.
        unsafe { self.at(read(handle)) }
    }

    /// The methods that a class declares. An array class has none.
    ///
    /// # Safety
    /// `klass` must be a loaded `Klass`, neither unloaded nor redefined while the result is used.
    pub unsafe fn of_class(&self, klass: usize) -> impl Iterator<Item = Method<'_>> {
        // SAFETY: only an `InstanceKlass` has a positive layout helper, and it has this array.
        let (array, length) = unsafe {
            let is_instance = read::<i32>(klass + self.layout_helper) > 0;
            let array = if is_instance { read::<usize>(klass + self.klass_methods) } else { 0 };
            (array, if array == 0 { 0 } else { read::<u32>(array + self.array_length) as usize })
        };
        // SAFETY: each index is within the array, whose methods live as long as their class.
        (0..length).filter_map(move |index| unsafe {
            self.at(read(array + self.array_data + index * size_of::<usize>()))
        })
    }
}

impl<'a> Method<'a> {
    pub fn address(self) -> usize {
        self.address
    }

    /// The pieces of `java/util/Hashtable.rehash:()V`, in modified UTF-8.
    pub fn name(self) -> [&'a [u8]; 5] {
        let layout = self.layout;
        let pool = self.pool();
        let entry = |field| {
            pool + layout.pool_entries
                + usize::from(self.constant::<u16>(field)) * size_of::<usize>()
        };
        // SAFETY: a method's pool has a holder, and a `Symbol` at each of these two indexes. The
        // class keeps all three symbols alive.
        unsafe {
            let text = |at| symbol_bytes(read(at), layout.symbol_length, layout.symbol_body);
            let class = text(read::<usize>(pool + layout.pool_holder) + layout.klass_name);
            [class, b".", text(entry(layout.name_index)), b":", text(entry(layout.signature_index))]
        }
    }

    /// Its `ConstantPool`, which it keeps when its class is redefined.
    pub(crate) fn pool(self) -> usize {
        self.constant(self.layout.constants)
    }

    /// The `InstanceKlass` that declares it.
    pub(crate) fn holder(self) -> usize {
        // SAFETY: a method's pool has a holder.
        unsafe { read(self.pool() + self.layout.pool_holder) }
    }

    /// The index of the bytecode at `address`, if that is one of its own.
    pub(crate) fn bytecode_index(self, address: usize) -> Option<u32> {
        let start = self.field::<usize>(self.layout.const_method) + self.layout.code_start;
        u32::try_from(address.checked_sub(start)?).ok().filter(|&index| index < self.code_size())
    }

    /// The length of its bytecode.
    pub fn code_size(self) -> u32 {
        self.constant::<u16>(self.layout.code_size).into()
    }

    pub fn has_handlers(self) -> bool {
        self.constant::<u16>(self.layout.flags) & self.layout.has_exception_table != 0
    }

    pub fn is_static(self) -> bool {
        self.field::<u16>(self.layout.access_flags) & ACC_STATIC != 0
    }

    pub fn is_synchronized(self) -> bool {
        self.field::<u16>(self.layout.access_flags) & ACC_SYNCHRONIZED != 0
    }

    /// Whether it has counters, a profile or compiled code.
    pub fn was_used(self) -> bool {
        self.layout.signs_of_use.iter().any(|&field| self.field::<usize>(field) != 0)
    }

    fn field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the method is alive, and this file reads its fields as integers no wider than they.
        unsafe { read(self.address + offset) }
    }

    fn constant<T: Copy>(self, offset: usize) -> T {
        // SAFETY: as in `field`, for the `ConstMethod` that every method has.
        unsafe { read(self.field::<usize>(self.layout.const_method) + offset) }
    }
}
