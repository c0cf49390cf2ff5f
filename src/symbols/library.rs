//! The objects that are loaded now, as the loader has them in memory. Nothing here pins one.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::slice;

use goblin::elf64::dynamic::{self as tag, Dyn};
use goblin::elf64::program_header::{
    PF_R, PF_W, PF_X, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_GNU_RELRO, PT_LOAD,
};
use goblin::elf64::reloc::{self, Rela};
use goblin::elf64::sym::{self, Sym};
use plain::Plain;

use super::elf::string_at;

/// A program or a shared object, which stays mapped for `'a`. The loader may still be relocating it.
pub(crate) struct Library<'a> {
    /// Empty for the program.
    pub path: &'a CStr,
    /// Run-time address minus link-time address.
    pub bias: usize,
    headers: &'a [libc::Elf64_Phdr],
}

/// How many objects have been loaded and unloaded. While it is the same, so are the objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Generation(u64, u64);

/// A word that the loader gives the address of a symbol.
pub(crate) struct Relocation<'a> {
    pub address: usize,
    pub kind: u32,
    pub name: &'a [u8],
    pub symbol: &'a Sym,
}

/// Runs `work` on all objects, in the order in which they were loaded, and keeps the loader from
/// adding or unmapping any meanwhile.
///
/// `work` must be brief. It must not call `dlopen`, `dlsym` or `dladdr`: a thread that has their lock
/// may be waiting for it to end.
pub(crate) fn with_libraries<T>(work: impl FnOnce(&[Library], Generation) -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    // The loader holds its lock while it calls back, and lets the same thread take it again.
    each_object(&mut |first| {
        let mut libraries = Vec::new();
        each_object(&mut |info| {
            // SAFETY: an object's name and headers last as long as the outer call holds the lock.
            libraries.push(unsafe {
                Library {
                    path: info.dlpi_name.as_ref().map_or(c"", |name| CStr::from_ptr(name)),
                    bias: info.dlpi_addr as usize,
                    headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                }
            });
            true
        });
        let generation = Generation(first.dlpi_adds, first.dlpi_subs);
        if let Some(work) = work.take() {
            result = Some(panic::catch_unwind(AssertUnwindSafe(|| work(&libraries, generation))));
        }
        false
    });
    result.expect("the program is loaded").unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// Gives whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

fn each_object(mut visit: Visit) {
    unsafe extern "C" fn pass(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: these are the loader's record and the argument below.
        c_int::from(!unsafe { (*visit.cast::<Visit>())(&*info) })
    }
    // SAFETY: `pass` takes its argument for what it is.
    unsafe { libc::dl_iterate_phdr(Some(pass), (&raw mut visit).cast()) };
}

impl<'a> Library<'a> {
    /// The headers of the segments that are mapped.
    pub fn segments(&self) -> impl Iterator<Item = &'a libc::Elf64_Phdr> {
        self.headers.iter().filter(|it| it.p_type == PT_LOAD)
    }

    /// From the start of the first segment to the end of the last.
    pub fn range(&self) -> Range<usize> {
        let ranges = self.segments().map(|it| self.place(it));
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    /// Whether the word lies in a segment of variables.
    pub fn has_data_at(&self, address: usize) -> bool {
        let is_data = |it: &&libc::Elf64_Phdr| it.p_flags & (PF_W | PF_X) == PF_W;
        address.is_multiple_of(8)
            && self.segments().filter(is_data).any(|it| self.place(it).contains(&address))
    }

    /// The pages that the loader makes read-only once it has relocated them.
    pub fn relro(&self) -> Range<usize> {
        let (page, Range { start, end }) = (region::page::size(), self.part(PT_GNU_RELRO));
        start / page * page..end / page * page
    }

    /// The index of its unwind tables, `.eh_frame_hdr`.
    pub fn unwind_index(&self) -> &'a [u8] {
        let index = self.part(PT_GNU_EH_FRAME);
        self.array(index.start, index.len())
    }

    pub fn relocations(&self) -> impl Iterator<Item = Relocation<'a>> {
        let table =
            |start, size| self.array(self.table(start), self.value(size) / size_of::<Rela>());
        let [data, calls]: [&[Rela]; 2] =
            [table(tag::DT_RELA, tag::DT_RELASZ), table(tag::DT_JMPREL, tag::DT_PLTRELSZ)];
        // The first are those that have no symbol, which are nearly all.
        let data = data.get(self.value(tag::DT_RELACOUNT)..).unwrap_or_default();
        let (symbols, strings) = (self.table(tag::DT_SYMTAB), self.strings());
        data.iter().chain(calls).filter(|it| it.r_addend == 0).filter_map(move |it| {
            let index = reloc::r_sym(it.r_info) as usize;
            let symbol: &Sym = self.array(symbols + index * size_of::<Sym>(), 1).first()?;
            Some(Relocation {
                address: self.bias.wrapping_add(it.r_offset as usize),
                kind: reloc::r_type(it.r_info),
                name: string_at(strings, symbol.st_name as usize),
                symbol,
            })
        })
    }

    /// The functions that it exports, each with its addresses.
    pub fn exports(&self) -> impl Iterator<Item = (&'a [u8], Range<usize>)> {
        let symbols: &[Sym] =
            self.array(self.table(tag::DT_SYMTAB), self.symbol_count().unwrap_or(0));
        let is_code =
            |it: &Sym| [sym::STT_FUNC, sym::STT_GNU_IFUNC].contains(&sym::st_type(it.st_info));
        let (bias, strings) = (self.bias, self.strings());
        symbols.iter().filter(move |it| it.st_shndx != 0 && is_code(it)).map(move |it| {
            let start = bias.wrapping_add(it.st_value as usize);
            (
                string_at(strings, it.st_name as usize),
                start..start.wrapping_add(it.st_size as usize),
            )
        })
    }

    /// Only a hash table tells it. In GNU's, the chain that starts last ends with the last symbol.
    fn symbol_count(&self) -> Option<usize> {
        if let &[_, count] = self.array::<u32>(self.table(tag::DT_HASH), 2) {
            return Some(count as usize);
        }
        let table = self.table(tag::DT_GNU_HASH);
        let &[buckets, first, filter_words] = self.array::<u32>(table, 3) else { return None };
        let start = table + 16 + 8 * filter_words as usize;
        let last = self.array::<u32>(start, buckets as usize).iter().max()?.checked_sub(first)?;
        let link = |index| self.array::<u32>(start + 4 * (buckets as usize + index), 1).first();
        let end = (last as usize..).find(|&index| link(index).is_none_or(|link| link & 1 == 1))?;
        Some(first as usize + end + 1)
    }

    fn strings(&self) -> &'a [u8] {
        self.array(self.table(tag::DT_STRTAB), self.value(tag::DT_STRSZ))
    }

    /// An entry of the dynamic section, or 0.
    fn value(&self, wanted: u64) -> usize {
        let section = self.part(PT_DYNAMIC);
        let entries = self.array::<Dyn>(section.start, section.len() / size_of::<Dyn>()).iter();
        let mut entries = entries.take_while(|it| it.d_tag != tag::DT_NULL);
        entries.find(|it| it.d_tag == wanted).map_or(0, |it| it.d_val as usize)
    }

    /// An entry that is an address. The loader has added the bias where it can write the section.
    fn table(&self, wanted: u64) -> usize {
        match self.value(wanted) {
            linked @ 1.. if !self.range().contains(&linked) => linked.wrapping_add(self.bias),
            address => address,
        }
    }

    fn part(&self, kind: u32) -> Range<usize> {
        self.headers.iter().find(|it| it.p_type == kind).map_or(0..0, |it| self.place(it))
    }

    fn place(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr as usize);
        start..start.saturating_add(header.p_memsz as usize)
    }

    /// Empty unless it lies in one readable segment.
    fn array<T: Plain>(&self, address: usize, count: usize) -> &'a [T] {
        let end = address.saturating_add(count.saturating_mul(size_of::<T>()));
        let mut readable =
            self.segments().filter(|it| it.p_flags & PF_R != 0).map(|it| self.place(it));
        if !address.is_multiple_of(align_of::<T>())
            || !readable.any(|it| it.start.max(1) <= address && end <= it.end)
        {
            return &[];
        }
        // SAFETY: it is aligned and mapped for `'a`, and the loader's tables are final once it lists them.
        unsafe { slice::from_raw_parts(address as *const T, count) }
    }
}
