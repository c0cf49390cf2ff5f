//! Views into one ELF file. Nothing is parsed before it is needed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use goblin::elf64::header::{self, Header};
use goblin::elf64::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf64::reloc::{self, Rela};
use goblin::elf64::section_header::{SHT_DYNSYM, SHT_NOBITS, SHT_RELA, SectionHeader};
use goblin::elf64::sym::Sym;
use plain::Plain;

use super::error::Error;
use super::mapping::Mapping;
use crate::arch;

pub(super) struct Elf {
    pub path: PathBuf,
    contents: Contents,
}

enum Contents {
    Mapped(Mapping),
    Unpacked(Vec<u8>),
}

/// A symbol table and the names that it refers to.
#[derive(Clone, Copy, Default)]
pub(super) struct Table<'a> {
    pub symbols: &'a [Sym],
    pub strings: &'a [u8],
}

/// The string at `offset`, without its terminator.
pub(super) fn string_at(strings: &[u8], offset: usize) -> &[u8] {
    let rest = strings.get(offset..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, Error> {
        let contents =
            Mapping::open(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
        Elf { path: path.into(), contents: Contents::Mapped(contents) }.checked()
    }

    /// An ELF file that was embedded in the one at `path`.
    pub fn unpacked(path: &Path, bytes: Vec<u8>) -> Result<Elf, Error> {
        Elf { path: path.into(), contents: Contents::Unpacked(bytes) }.checked()
    }

    fn checked(self) -> Result<Elf, Error> {
        let reason = match self.header() {
            Some(it) if it.e_ident.starts_with(header::ELFMAG) => {
                if it.e_ident[header::EI_CLASS] != header::ELFCLASS64
                    || it.e_machine != arch::ELF_MACHINE
                {
                    "it is for another processor"
                } else if self.segments().next().is_none()
                    || self.sections().len() != usize::from(it.e_shnum)
                {
                    "it is cut short or damaged"
                } else {
                    return Ok(self);
                }
            }
            _ => "it has no ELF header",
        };
        Err(Error::Malformed { path: self.path, reason })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Mapped(mapping) => mapping.bytes(),
            Contents::Unpacked(bytes) => bytes,
        }
    }

    pub fn is_intact(&self) -> bool {
        !matches!(&self.contents, Contents::Mapped(mapping) if !mapping.is_intact())
    }

    pub fn release_pages(&self) {
        if let Contents::Mapped(mapping) = &self.contents {
            mapping.release_pages();
        }
    }

    fn array<T: Plain>(&self, offset: u64, count: u64) -> Option<&[T]> {
        let bytes = self.bytes().get(offset as usize..)?;
        let len = (count as usize).checked_mul(size_of::<T>())?;
        plain::slice_from_bytes(bytes.get(..len)?).ok()
    }

    fn header(&self) -> Option<&Header> {
        self.array(0, 1)?.first()
    }

    /// The segments that the loader maps.
    pub fn segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        let all = self.header().and_then(|it| self.array(it.e_phoff, it.e_phnum.into()));
        all.unwrap_or_default().iter().filter(|it: &&ProgramHeader| it.p_type == PT_LOAD)
    }

    pub fn sections(&self) -> &[SectionHeader] {
        self.header().and_then(|it| self.array(it.e_shoff, it.e_shnum.into())).unwrap_or_default()
    }

    pub fn contents<T: Plain>(&self, section: &SectionHeader) -> Option<&[T]> {
        let count = section.sh_size / size_of::<T>() as u64;
        self.array(section.sh_offset, count).filter(|_| section.sh_type != SHT_NOBITS)
    }

    /// The contents of the section with this name.
    pub fn section(&self, name: &str) -> Option<&[u8]> {
        let names = self.contents(self.sections().get(usize::from(self.header()?.e_shstrndx))?)?;
        let has_name =
            |it: &&SectionHeader| string_at(names, it.sh_name as usize) == name.as_bytes();
        self.contents(self.sections().iter().find(has_name)?)
    }

    /// The symbol table of this section type.
    pub fn table(&self, kind: u32) -> Option<Table<'_>> {
        let section = self.sections().iter().find(|it| it.sh_type == kind)?;
        let strings = self.contents(self.sections().get(section.sh_link as usize)?)?;
        Some(Table { symbols: self.contents(section)?, strings })
    }

    /// The file's bytes for a link-time address.
    pub fn read(&self, address: usize, len: usize) -> Option<&[u8]> {
        self.segments().find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr as usize)?;
            self.array(segment.p_offset, segment.p_filesz)?.get(offset..offset.checked_add(len)?)
        })
    }

    /// The words at these link-time addresses, as the loader would leave them at base zero.
    pub fn relocated_words(&self, range: Range<usize>) -> Vec<usize> {
        let word = |at| Some(usize::from_le_bytes(self.read(at, 8)?.try_into().ok()?));
        let mut words: Vec<usize> =
            range.clone().step_by(8).map(|at| word(at).unwrap_or(0)).collect();
        let exported = self.table(SHT_DYNSYM).unwrap_or_default().symbols;
        let sections = self.sections().iter().filter(|it| it.sh_type == SHT_RELA);
        for rela in sections.filter_map(|it| self.contents::<Rela>(it)).flatten() {
            if !range.contains(&(rela.r_offset as usize)) {
                continue;
            }
            let symbol = exported.get(reloc::r_sym(rela.r_info) as usize);
            words[(rela.r_offset as usize - range.start) / 8] =
                match (reloc::r_type(rela.r_info), symbol) {
                    (arch::RELOCATION_RELATIVE, _) => rela.r_addend as usize,
                    (arch::RELOCATION_ABSOLUTE, Some(symbol)) if symbol.st_shndx != 0 => {
                        symbol.st_value.wrapping_add_signed(rela.r_addend) as usize
                    }
                    _ => 0,
                };
        }
        words
    }
}
