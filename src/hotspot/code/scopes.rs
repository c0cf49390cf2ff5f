//! The debug information of compiled code: which inlined methods a return address is in.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::structs::Structs;
use crate::hotspot::runtime::unsigned5::unsigned5;

/// Where the parts of the debug information are, as fields of an `nmethod`.
pub struct Scopes {
    place: ScopesLocation,
    code: Start,
    /// Offsets from where the `place` is.
    descriptors: [usize; 2],
    methods: Methods,
    descriptor_size: usize,
    descriptor_pc: usize,
    descriptor_scope: usize,
    /// How many of the lowest byte values are not used.
    unused_bytes: u8,
}

enum ScopesLocation {
    /// In the `nmethod`, with the start of the scopes.
    Inside(Start),
    /// From JDK 23, at the address in this field. The scopes follow the descriptors.
    Apart(usize),
}

#[derive(Clone, Copy)]
enum Start {
    Address(usize),
    Offset(usize),
}

/// Where the table is that scopes name their methods by.
enum Methods {
    Offset(usize),
    /// JDK 23 and 24: a 16-bit offset into the data.
    InData {
        data: usize,
        offset: usize,
    },
    AfterRelocations {
        address: usize,
        size: usize,
    },
}

impl Scopes {
    pub fn new(structs: &Structs, unused_bytes: u8) -> Result<Self, Error> {
        let field = |names| structs.field(names);
        let start = |address, offset| {
            field(address).map(Start::Address).or_else(|_| field(offset).map(Start::Offset))
        };
        let scopes = "nmethod::_scopes_data_offset";
        let (place, end) = match field("nmethod::_immutable_data") {
            Ok(address) => (ScopesLocation::Apart(address), field(scopes)?),
            Err(_) => (
                ScopesLocation::Inside(start("CompiledMethod::_scopes_data_begin", scopes)?),
                field("nmethod::_dependencies_offset")?,
            ),
        };
        let methods = match (field("nmethod::_metadata_offset"), &place) {
            (Ok(offset), ScopesLocation::Inside(_)) => Methods::Offset(offset),
            (Ok(offset), _) => Methods::InData { data: field("CodeBlob::_data_offset")?, offset },
            _ => Methods::AfterRelocations {
                address: field("CodeBlob::_mutable_data")?,
                size: field("CodeBlob::_relocation_size")?,
            },
        };
        Ok(Self {
            place,
            code: start("CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
            descriptors: [field("nmethod::_scopes_pcs_offset")?, end],
            methods,
            descriptor_size: structs.size("PcDesc")?,
            descriptor_pc: field("PcDesc::_pc_offset")?,
            descriptor_scope: field("PcDesc::_scope_decode_offset")?,
            unused_bytes,
        })
    }

    /// Each method at `pc` with its bytecode index, the innermost first. There are none if the code
    /// makes no call there, or wraps a native method.
    ///
    /// # Safety
    /// `nmethod` must be one that a frame of the calling thread runs, while the result is used.
    pub unsafe fn at(&self, nmethod: usize, pc: usize) -> impl Iterator<Item = (usize, i32)> {
        // SAFETY: the caller's contract. All that is read was written when the code was compiled.
        unsafe {
            let int = |field| read::<u32>(nmethod + field) as usize;
            let start = |start| match start {
                Start::Address(field) => read(nmethod + field),
                Start::Offset(field) => nmethod + int(field),
            };
            let (base, scopes) = match self.place {
                ScopesLocation::Inside(scopes) => (nmethod, start(scopes)),
                ScopesLocation::Apart(field) => {
                    let base: usize = read(nmethod + field);
                    (base, base + int(self.descriptors[1]))
                }
            };
            let methods = match self.methods {
                Methods::Offset(field) => nmethod + int(field),
                Methods::InData { data, offset } => {
                    nmethod + int(data) + usize::from(read::<u16>(nmethod + offset))
                }
                Methods::AfterRelocations { address, size } => {
                    read::<usize>(nmethod + address) + int(size)
                }
            };
            let [first, end] = self.descriptors.map(|field| base + int(field));
            let mut next = self.find(first, end, pc.wrapping_sub(start(self.code)) as i64);
            std::iter::from_fn(move || {
                let this = Some(next).filter(|&it| it != 0)?;
                let mut bytes = (scopes + this..).map(|at| read::<u8>(at));
                let mut number = || unsigned5(&mut bytes, self.unused_bytes);
                let (caller, method, index) = (number()?, number()?, number()?);
                // A caller's scope is written before its callee's.
                next = if (caller as usize) < this { caller as usize } else { 0 };
                let entry = methods + method.checked_sub(1)? as usize * size_of::<usize>();
                Some((read(entry), index as i32 - 1))
            })
        }
    }

    /// The offset of the scope for the instruction at `pc`, or 0.
    ///
    /// # Safety
    /// There must be descriptors from `first` up to `end`. They are in the order of their code.
    unsafe fn find(&self, first: usize, end: usize, pc: i64) -> usize {
        let (mut low, mut high) = (0, end.saturating_sub(first) / self.descriptor_size);
        while low < high {
            let middle = low.midpoint(high);
            // SAFETY: the caller's contract.
            let field = |it| unsafe { read::<i32>(first + middle * self.descriptor_size + it) };
            match i64::from(field(self.descriptor_pc)).cmp(&pc) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return field(self.descriptor_scope).max(0) as usize,
            }
        }
        0
    }
}
