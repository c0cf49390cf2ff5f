//! vmStructs: the offsets, sizes and constants that HotSpot publishes for debuggers.

use std::ffi::{CStr, CString};

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{read, text_at};
use crate::hotspot::error::Error;

/// HotSpot's description of its own types.
///
/// Names move between releases, so each look-up takes alternatives, of which the first that exists
/// counts: `"G1HeapRegion::_top|HeapRegion::_top"`.
pub struct Structs {
    /// The offset of a field, or the address of a static one, and where its type's name is kept.
    fields: FxHashMap<(&'static str, &'static str), (usize, usize)>,
    statics: FxHashSet<usize>,
    sizes: FxHashMap<&'static str, usize>,
    constants: FxHashMap<&'static str, i64>,
}

impl Structs {
    /// Reads the tables of the loaded `libjvm.so`, given any address `inside` it.
    pub(super) fn new(inside: usize) -> Result<Self, Error> {
        let exports = Exports::new(inside)?;
        let (mut fields, mut sizes, mut constants) =
            <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default();

        let mut statics = FxHashSet::default();
        let columns = ["TypeName", "FieldName", "IsStatic", "Offset", "Address", "TypeString"];
        for (name, [_, field, is_static, offset, address, kind]) in
            exports.rows("Struct", columns)?
        {
            // SAFETY: these are the columns of a `VMStructEntry`, read as their own types.
            let (field, value, is_static) = unsafe {
                let is_static = read::<i32>(is_static) != 0;
                (
                    text_at(field).map_or("", as_str),
                    read(if is_static { address } else { offset }),
                    is_static,
                )
            };
            statics.extend(is_static.then_some(value));
            fields.insert((name, field), (value, kind));
        }
        for (name, [_, size]) in exports.rows("Type", ["TypeName", "Size"])? {
            // SAFETY: the size of a `VMTypeEntry` is a `uint64_t`.
            sizes.insert(name, unsafe { read(size) });
        }
        for (name, [_, value]) in exports.rows("IntConstant", ["Name", "Value"])? {
            // SAFETY: the value of a `VMIntConstantEntry` is an `int32_t`.
            constants.insert(name, unsafe { read::<i32>(value) }.into());
        }
        for (name, [_, value]) in exports.rows("LongConstant", ["Name", "Value"])? {
            // SAFETY: the value of a `VMLongConstantEntry` is a `uint64_t`.
            constants.insert(name, unsafe { read(value) });
        }
        Ok(Self { fields, statics, sizes, constants })
    }

    /// The offset of `Type::field`, or its address if it is static.
    pub fn field(&self, names: &str) -> Result<usize, Error> {
        Ok(self.entry(names)?.0)
    }

    /// The address of `Type::field` in the one `object` of that type, whether or not it is static.
    pub fn field_in(&self, object: usize, names: &str) -> Result<usize, Error> {
        self.field(names).map(|it| if self.statics.contains(&it) { it } else { object + it })
    }

    /// The declared type of `Type::field`.
    pub fn field_type(&self, names: &str) -> Result<&'static str, Error> {
        // SAFETY: the type column of a static `VMStructEntry` is null or a literal.
        Ok(unsafe { text_at(self.entry(names)?.1) }.map_or("", as_str))
    }

    fn entry(&self, names: &str) -> Result<(usize, usize), Error> {
        let fields: &FxHashMap<(&str, &str), _> = &self.fields;
        first(names, |name| {
            // Type names may be nested, and the index of an array field may be qualified too.
            let at = name.split('[').next()?.rfind("::")?;
            fields.get(&(&name[..at], &name[at + 2..])).copied()
        })
    }

    /// The size of a type.
    pub fn size(&self, names: &str) -> Result<usize, Error> {
        first(names, |name| self.sizes.get(name).copied())
    }

    /// An integer constant.
    pub fn constant(&self, names: &str) -> Result<i64, Error> {
        first(names, |name| self.constants.get(name).copied())
    }
}

fn first<T>(names: &str, find: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
    names.split('|').find_map(find).ok_or_else(|| Error::Undescribed(names.into()))
}

fn as_str(text: &CStr) -> &str {
    text.to_str().unwrap_or_default()
}

/// The exported variables that say where the tables are. The loader finds them by hash, which is
/// much quicker than a search of the symbol table.
struct Exports(*mut libc::c_void);

impl Exports {
    fn new(inside: usize) -> Result<Self, Error> {
        // SAFETY: `dladdr` only fills in `info`. With `RTLD_NOLOAD`, `dlopen` returns the handle of
        // the library that is loaded under that name and runs no code.
        let handle = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            match libc::dladdr(inside as _, &mut info) {
                0 => std::ptr::null_mut(),
                _ => libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD),
            }
        };
        (!handle.is_null())
            .then_some(Self(handle))
            .ok_or_else(|| Error::Unsupported("libjvm.so is not loaded".into()))
    }

    fn word(&self, name: String) -> Result<usize, Error> {
        let text = CString::new(&*name).unwrap_or_default();
        // SAFETY: the handle is open, and each `gHotSpotVM*` variable is eight bytes long.
        let word = unsafe { libc::dlsym(self.0, text.as_ptr()).cast::<usize>().as_ref() };
        word.copied().ok_or(Error::Undescribed(name))
    }

    /// The name of each entry of a table, which is its first column, and the address of each column.
    fn rows<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
    ) -> Result<impl Iterator<Item = (&'static str, [usize; N])> + use<N>, Error> {
        let start = self.word(format!("gHotSpotVM{table}s"))?;
        let stride = self.word(format!("gHotSpotVM{table}EntryArrayStride"))?;
        let mut offsets = [0; N];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = self.word(format!("gHotSpotVM{table}Entry{column}Offset"))?;
        }
        Ok((0..).map_while(move |index| {
            let cells = offsets.map(|offset| start + index * stride + offset);
            // SAFETY: the table is static, and ends with an entry whose name is null.
            Some((as_str(unsafe { text_at(cells[0]) }?), cells))
        }))
    }
}
