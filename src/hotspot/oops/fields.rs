//! The fields that a class declares.

use super::klass::{Klass, Klasses};
use super::oop::{NoGc, Oop};
use super::pointers::Pointers;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{checked_bytes, checked_word, read};
use crate::hotspot::runtime::unsigned5::unsigned5;
use crate::hotspot::runtime::vm::Vm;

const ACC_STATIC: u32 = 0x8;
/// In the access flags of a field record, up to JDK 20.
const ACC_INJECTED: u32 = 0x400;
const ACC_HAS_GENERIC_SIGNATURE: u32 = 0x800;

/// One field. Its name lives as long as its class.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Its name, in modified UTF-8.
    pub name: &'a [u8],
    /// Its offset in an instance, or for a static field in the `Class` object.
    pub offset: u32,
    pub is_static: bool,
    /// The first letter of its type's descriptor.
    pub descriptor: u8,
}

impl Field<'_> {
    pub fn is_reference(&self) -> bool {
        matches!(self.descriptor, b'L' | b'[')
    }
}

/// A field as the VM stores it. A name is an index into the constant pool, or for a field that the
/// VM has injected, into the VM's own symbols.
struct Raw {
    name: u32,
    signature: u32,
    offset: u32,
    access: u32,
    injected: bool,
}

#[derive(Clone)]
enum Format {
    /// Up to JDK 20: six shorts a field, then one for each generic signature.
    Records { array: usize, data: usize },
    /// From JDK 21: variable-length numbers. `optional` is the flags that each add one to a field.
    Stream { array: usize, data: usize, injected: u32, optional: u32 },
}

/// How to read the fields of classes.
#[derive(Clone)]
pub struct Fields {
    format: Format,
    constants: usize,
    pool_header: usize,
    vm_symbols: usize,
    /// The offsets that lead from a constant pool to its array of resolved objects.
    to_resolved: Vec<usize>,
}

impl Fields {
    pub fn new(vm: &Vm) -> Result<Self, Error> {
        let structs = &vm.structs;
        let flag = |name| {
            structs.constant(&format!("FieldInfo::FieldFlags::_ff_{name}")).map(|bit| 1u32 << bit)
        };
        let format = match structs.field("InstanceKlass::_fieldinfo_stream") {
            Ok(array) => Format::Stream {
                array,
                data: structs.field("Array<u1>::_data")?,
                injected: flag("injected")?,
                optional: flag("initialized")? | flag("generic")? | flag("contended")?,
            },
            Err(_) => Format::Records {
                array: structs.field("InstanceKlass::_fields")?,
                data: structs.field("Array<u2>::_data")?,
            },
        };
        Ok(Self {
            format,
            constants: structs.field("InstanceKlass::_constants")?,
            pool_header: structs.size("ConstantPool")?,
            vm_symbols: structs.field("Symbol::_vm_symbols[0]|vmSymbols::_symbols[0]")?,
            to_resolved: match structs.field("ConstantPoolCache::_resolved_references") {
                Ok(handle) => vec![structs.field("ConstantPool::_cache")?, handle, 0],
                Err(_) => vec![structs.field("ConstantPool::_resolved_references")?, 0],
            },
        })
    }

    /// For the classes that a test has made.
    #[cfg(test)]
    pub(crate) fn fake() -> Self {
        use std::mem::offset_of;

        use crate::hotspot::fake::FakeKlass;
        let format = Format::Records { array: offset_of!(FakeKlass, fields), data: 4 };
        Self {
            format,
            constants: offset_of!(FakeKlass, constants),
            pool_header: 0,
            vm_symbols: 0,
            to_resolved: vec![5 * 8],
        }
    }

    /// The array with the strings, method handles and call sites that the code of `klass` has used.
    ///
    /// # Safety
    /// `klass` must not be a class of arrays, and must be loaded.
    pub unsafe fn constants<'a>(
        &self,
        klass: Klass,
        pointers: Pointers,
        no_gc: NoGc<'a>,
    ) -> Option<Oop<'a>> {
        // SAFETY: each pointer is null until what it leads to is whole. The last is a root.
        unsafe {
            let step = |from, offset| Some(read::<usize>(from + offset)).filter(|&it| it != 0);
            let value = self.to_resolved.iter().try_fold(klass.pointer(self.constants)?, step)?;
            Some(pointers.load(value)).filter(|&it| it != 0).map(|it| Oop::new(it, no_gc))
        }
    }

    /// The fields that `klass` itself declares.
    ///
    /// # Safety
    /// `klass` must not be a class of arrays, and no safepoint may pass during the call, since one
    /// may redefine it. The names last until it is unloaded: a redefinition keeps its fields.
    pub unsafe fn declared<'a>(&self, klasses: &'a Klasses, klass: Klass) -> Vec<Field<'a>> {
        let (Format::Records { array, data } | Format::Stream { array, data, .. }) = self.format;
        let (Some(array), Some(pool)) = (klass.pointer(array), klass.pointer(self.constants))
        else {
            return Vec::new();
        };
        // SAFETY: an `Array` starts with its length, and its elements are immutable at this time.
        let raw = unsafe {
            let (data, length) = (array + data, read::<u32>(array) as usize);
            match self.format {
                Format::Records { .. } => records(std::slice::from_raw_parts(data as _, length)),
                Format::Stream { injected, optional, .. } => {
                    stream(std::slice::from_raw_parts(data as _, length), injected, optional)
                }
            }
        };
        let field = |raw: Raw| {
            let symbols = if raw.injected { self.vm_symbols } else { pool + self.pool_header };
            // SAFETY: the indices are the VM's own, and name symbols that the class keeps alive.
            let text = |index| unsafe { klasses.text(read(symbols + index as usize * 8)) };
            Field {
                name: text(raw.name),
                offset: raw.offset,
                is_static: raw.access & ACC_STATIC != 0,
                descriptor: text(raw.signature).first().copied().unwrap_or_default(),
            }
        };
        raw.into_iter().map(field).collect()
    }

    /// The offset of the field whose name is a symbol that `is_wanted`. It may be called at any time, since
    /// the kernel makes each read.
    pub(super) fn checked_offset(
        &self,
        klass: usize,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        const MOST_BYTES: usize = 1 << 12;
        let (Format::Records { array, data } | Format::Stream { array, data, .. }) = self.format;
        let word = |base: usize, offset| checked_word(base.checked_add(offset)?);
        let (array, pool) = (word(klass, array)?, word(klass, self.constants)?);
        let length = MOST_BYTES.min(word(array, 0)? as u32 as usize);
        let raw = match self.format {
            Format::Records { .. } => {
                let bytes = checked_bytes(array + data, 2 * length);
                records(&Vec::from_iter(
                    bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes),
                ))
            }
            Format::Stream { injected, optional, .. } => {
                stream(&checked_bytes(array + data, length), injected, optional)
            }
        };
        let name = |raw: &Raw| word(pool, self.pool_header + raw.name as usize * 8);
        let found = raw.iter().find(|raw| !raw.injected && name(raw).is_some_and(&is_wanted));
        found.map(|raw| raw.offset as usize)
    }
}

fn records(mut shorts: &[u16]) -> Vec<Raw> {
    let mut fields = Vec::new();
    while let Some((record, rest)) = shorts.split_first_chunk::<6>() {
        let [access, name, signature, _, low, high] = record.map(u32::from);
        let offset = (high << 16 | low) >> 2;
        fields.push(Raw { name, signature, offset, access, injected: access & ACC_INJECTED != 0 });
        let generic = usize::from(access & ACC_HAS_GENERIC_SIGNATURE != 0);
        shorts = &rest[..rest.len().saturating_sub(generic)];
    }
    fields
}

fn stream(bytes: &[u8], injected: u32, optional: u32) -> Vec<Raw> {
    let mut bytes = bytes.iter().copied();
    let mut next = || unsigned5(&mut bytes, 1);
    let count = next().zip(next()).map_or(0, |(declared, injected)| declared + injected);
    let field = |_| {
        let (name, signature, offset, access, flags) =
            (next()?, next()?, next()?, next()?, next()?);
        for _ in 0..(flags & optional).count_ones() {
            next()?;
        }
        Some(Raw { name, signature, offset, access, injected: flags & injected != 0 })
    };
    (0..count).map_while(field).collect()
}
