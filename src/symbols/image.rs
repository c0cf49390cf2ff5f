use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, slice};

use goblin::elf64::program_header::PF_R;
use goblin::elf64::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf64::sym::{self, Sym};
use memchr::memmem::Finder;

use super::elf::{Elf, Table};
use super::error::Error;
use super::index::{self, Index, name_of};
use super::pattern::{Fit, Pattern};
use super::process::Loaded;
use super::separate;
use super::symbol::Symbol;

/// The symbols and contents of one shared object. The [module](super) says how names are written.
pub struct Image {
    path: PathBuf,
    library: Elf,
    /// The symbols of a stripped library, from another file.
    separate: Option<Elf>,
    /// Symbols that were found in their place, but are from another build.
    refused: Option<PathBuf>,
    /// Run-time address minus link-time address; `None` for an image on disk.
    bias: Option<usize>,
    /// The readable segments.
    segments: Vec<Range<usize>>,
    /// For the full symbol table and for the exported one.
    indexes: [Index; 2],
}

impl Image {
    /// A shared object in this process, by file name or path. Addresses are those at run time.
    ///
    /// The object stays loaded from now on, whatever `dlclose` is told.
    pub fn loaded(file_name: &str) -> Result<Image, Error> {
        Image::loaded_with(file_name, None)
    }

    /// As [`loaded`](Image::loaded), with a file of separate symbols or a directory that holds one.
    pub fn loaded_with(file_name: &str, extra_symbols: Option<&Path>) -> Result<Image, Error> {
        let loaded = Loaded::find(file_name)?;
        Image::new(&loaded.path, loaded.open()?, Some(loaded.bias), extra_symbols)
    }

    /// A shared object on disk. Addresses are those at link time.
    pub fn open(path: impl AsRef<Path>) -> Result<Image, Error> {
        Image::open_with(path, None)
    }

    /// As [`open`](Image::open), with a file of separate symbols or a directory that holds one.
    pub fn open_with(path: impl AsRef<Path>, extra_symbols: Option<&Path>) -> Result<Image, Error> {
        Image::new(path.as_ref(), Elf::open(path.as_ref())?, None, extra_symbols)
    }

    fn new(
        path: &Path,
        library: Elf,
        bias: Option<usize>,
        extra_symbols: Option<&Path>,
    ) -> Result<Image, Error> {
        let (separate, refused) = match separate::find(&library, path, extra_symbols) {
            Err(Error::WrongBuild { symbols, .. }) if extra_symbols.is_none() => {
                (None, Some(symbols))
            }
            found => (found?, None),
        };
        let segments = library.segments().filter(|it| it.p_flags & PF_R != 0).map(|it| {
            let start = bias.unwrap_or(0).wrapping_add(it.p_vaddr as usize);
            start..start.saturating_add(it.p_memsz as usize)
        });
        let segments = segments.collect();
        let indexes = Default::default();
        Ok(Image { path: path.into(), library, separate, refused, bias, segments, indexes })
    }

    /// The path that the object was loaded or opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that local symbols come from; `None` if only exported ones are known.
    pub fn symbols_path(&self) -> Option<&Path> {
        match &self.separate {
            Some(separate) => Some(&separate.path),
            None if self.library.is_intact() => self.library.table(SHT_SYMTAB).map(|_| self.path()),
            None => None,
        }
    }

    /// What is amiss with its symbols, in words that follow its path.
    pub(crate) fn lack_of_symbols(&self) -> Option<String> {
        let has_variables =
            |it: Table| it.symbols.iter().any(|it| sym::st_type(it.st_info) == sym::STT_OBJECT);
        let separate = self.separate.as_ref().and_then(|elf| elf.table(SHT_SYMTAB));
        match &self.refused {
            Some(file) => Some(format!("is stripped, and the symbols in {file:?} do not match it")),
            None if self.symbols_path().is_none() => Some("is stripped".into()),
            // MiniDebugInfo is often made so.
            None if separate.is_some_and(|table| !has_variables(table)) => {
                Some("has symbols for its functions, but none for its vtables".into())
            }
            None => None,
        }
    }

    /// The addresses from the start of the first segment to the end of the last.
    pub fn range(&self) -> Range<usize> {
        let start = self.segments.iter().map(|it| it.start).min().unwrap_or(0);
        start..self.segments.iter().map(|it| it.end).max().unwrap_or(0)
    }

    fn holds(&self, address: usize, len: usize) -> bool {
        let end = address.saturating_add(len);
        self.segments.iter().any(|it| it.start <= address && end <= it.end)
    }

    /// The bytes at `address`, if they lie within one segment.
    ///
    /// For a loaded image this is live memory: use it for code and constants, and copy out at once
    /// anything that the library may write. On disk, zero-filled variables have no bytes.
    pub fn read(&self, address: usize, len: usize) -> Option<&[u8]> {
        if self.bias.is_none() {
            return self.library.is_intact().then(|| self.library.read(address, len))?;
        }
        // SAFETY: the range is within a readable segment of a library that is never unloaded.
        self.holds(address, len).then(|| unsafe { slice::from_raw_parts(address as _, len) })
    }

    /// The words of a vtable or other table, from its first byte and within its size.
    ///
    /// On disk they are relocated as if the image were loaded at zero, and a word that points into
    /// another library is zero.
    pub fn slots(&self, table: &Symbol) -> Vec<usize> {
        const MAX_SIZE: usize = 1 << 28;
        let (start, len) = (table.address, table.size / 8 * 8);
        if !self.holds(start, len) || !start.is_multiple_of(8) || len > MAX_SIZE {
            return Vec::new();
        }
        match self.bias {
            Some(_) => {
                // SAFETY: aligned words within a segment of a library that is never unloaded.
                let words: &[AtomicUsize] = unsafe { slice::from_raw_parts(start as _, len / 8) };
                words.iter().map(|word| word.load(Ordering::Relaxed)).collect()
            }
            None if self.library.is_intact() => self.library.relocated_words(start..start + len),
            None => Vec::new(),
        }
    }

    /// The one symbol of this name.
    ///
    /// A name that fits one symbol letter for letter is not made ambiguous by a `*` in it.
    pub fn find(&self, name: &str) -> Result<Symbol, Error> {
        let mut found = self.search(name, None)?;
        let best = found.iter().map(|(fit, _)| *fit).max();
        if !name.trim_end().ends_with('*') {
            found.retain(|(fit, _)| Some(*fit) == best);
        }
        match found.len() {
            0 if self.symbols_path().is_none() => Err(match self.refused.clone() {
                Some(symbols) => Error::WrongBuild { library: self.path.clone(), symbols },
                None => Error::NoSymbols(self.path.clone()),
            }),
            0 => Err(Error::NotFound(name.into())),
            1 => Ok(found.remove(0).1),
            _ => {
                let candidates = found.iter().map(|(_, symbol)| symbol.name()).collect();
                Err(Error::Ambiguous { name: name.into(), candidates })
            }
        }
    }

    /// Every symbol that matches, in address order.
    pub fn matching(&self, pattern: &str) -> Vec<Symbol> {
        self.matching_among(pattern, None)
    }

    /// As [`matching`](Image::matching). Given `addresses`, it may leave out the symbols that are at
    /// none of them, which is several times quicker for a name that begins with a wildcard.
    pub(crate) fn matching_among(&self, pattern: &str, addresses: Option<&[usize]>) -> Vec<Symbol> {
        let found = self.search(pattern, addresses).unwrap_or_default();
        found.into_iter().map(|(_, symbol)| symbol).collect()
    }

    /// The symbol that starts at or covers `address`.
    pub fn at(&self, address: usize) -> Option<Symbol> {
        let linked = address.checked_sub(self.bias.unwrap_or(0))? as u64;
        self.tables().ok()?.find_map(|(table, _)| {
            let covers = |it: &&Sym| linked.wrapping_sub(it.st_value) < it.st_size.max(1);
            let covering = table.symbols.iter().filter(covers).filter(|it| index::is_defined(it));
            Some(self.symbol(table, covering.min_by_key(|it| (it.st_size == 0, it.st_size))?))
        })
    }

    /// Every function's addresses, with the strings from its mangled name on. For many addresses it is quicker than [`at`](Self::at).
    pub(crate) fn functions(&self) -> impl Iterator<Item = (&[u8], Range<usize>)> {
        let bias = self.bias.unwrap_or(0);
        self.tables().into_iter().flatten().flat_map(move |(table, _)| {
            let is_function =
                |it: &&Sym| it.st_shndx != 0 && sym::st_type(it.st_info) == sym::STT_FUNC;
            table.symbols.iter().filter(is_function).map(move |it| {
                let start = bias.wrapping_add(it.st_value as usize);
                let name = table.strings.get(it.st_name as usize..).unwrap_or_default();
                (name, start..start.wrapping_add(it.st_size as usize))
            })
        })
    }

    /// Up to five readable names that are near `name`, nearest first.
    pub fn suggest(&self, name: &str) -> Vec<String> {
        const MAX_CANDIDATES: usize = 5000;
        let pattern = Pattern::new(name);
        let (head, tail) = pattern.last.as_bytes().split_at(pattern.last.len() / 2);
        let mut names = BTreeSet::new();
        for (table, index) in self.tables().into_iter().flatten() {
            // One slip leaves either the class or a half of the member's name as it should be.
            let class = pattern.first.iter().map(|first| index.starting_with(table, first));
            let halves = [head, tail].into_iter().filter(|half| half.len() >= 2);
            let members = halves.map(|half| index::holding(table, &Finder::new(half)));
            for entry in class.chain(members).flat_map(|it| it.into_iter().take(MAX_CANDIDATES)) {
                let symbol = self.symbol(table, entry);
                if !symbol.mangled.contains('.') {
                    names.insert(symbol.name());
                }
            }
        }
        super::pattern::nearest(name, names)
    }

    /// Gives back the memory that look-ups made resident. Later look-ups still work.
    pub fn release_pages(&self) {
        self.files().for_each(Elf::release_pages);
    }

    fn files(&self) -> impl Iterator<Item = &Elf> {
        [&self.library].into_iter().chain(&self.separate)
    }

    fn tables(&self) -> Result<impl Iterator<Item = (Table<'_>, &Index)>, Error> {
        if let Some(changed) = self.files().find(|file| !file.is_intact()) {
            return Err(Error::Replaced(changed.path.clone()));
        }
        let full = self.separate.as_ref().unwrap_or(&self.library).table(SHT_SYMTAB);
        let tables = [full, self.library.table(SHT_DYNSYM)].into_iter().zip(&self.indexes);
        Ok(tables.filter_map(|(table, index)| Some((table?, index))))
    }

    fn search(&self, name: &str, among: Option<&[usize]>) -> Result<Vec<(Fit, Symbol)>, Error> {
        let pattern = Pattern::new(name);
        let mut found = Vec::new();
        for (table, index) in self.tables()? {
            let linked = |address: &usize| address.wrapping_sub(self.bias.unwrap_or(0)) as u64;
            let candidates = match among.filter(|_| pattern.first.is_none()) {
                Some(addresses) => index.near(table, addresses.iter().map(linked)),
                None => index.candidates(table, &pattern),
            };
            for entry in candidates {
                let fit = pattern.fit(name_of(table, entry));
                found.extend(fit.map(|fit| (fit, self.symbol(table, entry))));
            }
        }
        found.retain(|(_, symbol)| self.holds(symbol.address, symbol.size));
        found.sort_by_key(|(fit, symbol)| (symbol.address, std::cmp::Reverse(*fit)));
        found.dedup_by_key(|(_, symbol)| symbol.address);
        Ok(found)
    }

    fn symbol(&self, table: Table, entry: &Sym) -> Symbol {
        let function = sym::st_type(entry.st_info) == sym::STT_FUNC;
        let first_bytes = || {
            let bytes =
                self.library.read(entry.st_value as usize, entry.st_size.min(8) as usize)?;
            Some(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
        };
        Symbol {
            address: self.bias.unwrap_or(0).wrapping_add(entry.st_value as usize),
            size: entry.st_size as usize,
            mangled: String::from_utf8_lossy(name_of(table, entry)).into(),
            function,
            first_bytes: self.bias.filter(|_| function).and_then(|_| first_bytes()),
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:?} at {:#x?})", self.path, self.range())
    }
}
