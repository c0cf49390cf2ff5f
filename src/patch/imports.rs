//! The slots through which loaded libraries reach the functions that they import.
//!
//! Libraries come and go, so no slot is touched but within [`with_libraries`], which keeps its library
//! mapped. None is pinned, so the program's own `dlclose` does what it always did. A slot is only ever
//! swapped between a function and its replacement, which must do the same: a call works whichever it
//! meets, and nothing need be remembered to put a slot back.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use goblin::elf64::sym;
use rustc_hash::FxHashMap;

use super::error::Error;
use super::protection;
use crate::arch;
use crate::symbols::{Generation, Library, Relocation, with_libraries};

/// A function that libraries call by its name, and what they are to call instead.
#[derive(Clone, Debug)]
pub struct Import {
    /// As in the symbol table, so mangled for C++.
    pub name: &'static CStr,
    /// What [`Import::find`] gives. A slot that is bound to anything else is left as it is.
    pub function: usize,
    /// It must pass the call on to `function`.
    pub replacement: usize,
    /// An address in each library whose slots are to be left as they are.
    pub except: Vec<usize>,
}

/// The slots of some [`Import`]s, in the global offset table and the data of every loaded library.
/// Dropping it disarms them.
pub struct Imports {
    imports: Vec<Import>,
    /// For each import, the libraries that define it.
    definers: Vec<Vec<Range<usize>>>,
    importers: Vec<Importer>,
    /// When those two were found.
    generation: Option<Generation>,
}

struct Importer {
    range: Range<usize>,
    relro: Range<usize>,
    slots: Vec<Slot>,
}

struct Slot {
    address: usize,
    import: usize,
    /// Whether the loader may leave it leading into its own library until the first call.
    is_lazy: bool,
    /// The library's own function of that name, or 0.
    own: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Function,
    Replacement,
    NotYet,
    Other,
}

impl Import {
    /// The definition that libraries get by default: a preloaded library's, or else the C library's.
    pub fn find(name: &CStr) -> Option<usize> {
        let first = look_up(None, name)?;
        let others = with_libraries(|libraries, _| {
            let defines = |it: &&Library| it.exports().any(|it| it.0 == name.to_bytes());
            // A program that is not position-independent lends its own stub to a function that it imports.
            let is_stub = libraries[0].range().contains(&first) && !defines(&&libraries[0]);
            is_stub.then(|| libraries.iter().find(defines).map(|it| it.path.to_owned()))
        });
        others.map_or(Some(first), |path| look_up(Some(&path?), name))
    }
}

/// In a loaded library, or else in the program's scope. It waits for any load in progress to end.
fn look_up(library: Option<&CStr>, name: &CStr) -> Option<usize> {
    let path = library.map_or(std::ptr::null(), CStr::as_ptr);
    // SAFETY: both are C strings, and with RTLD_NOLOAD no library's code is run.
    unsafe {
        let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let address = libc::dlsym(handle, name.as_ptr()) as usize;
        libc::dlclose(handle);
        (address != 0).then_some(address)
    }
}

impl Imports {
    /// Changes nothing yet.
    ///
    /// # Safety
    /// Each replacement must be fit to be called in place of its function, by any thread and for good:
    /// a program may keep the address that it has read from a slot. Neither may ever be unloaded.
    pub unsafe fn new(imports: Vec<Import>) -> Imports {
        Imports { imports, definers: Vec::new(), importers: Vec::new(), generation: None }
    }

    /// Puts the replacements in, and gives the number of slots that have one. Call it again from time to
    /// time, for the libraries that have been loaded since. That takes microseconds if there are none.
    ///
    /// A slot that is not bound yet is taken only if it is certain what the loader would put there.
    pub fn arm(&mut self) -> Result<usize, Error> {
        let (armed, generation) = self.take_slots(None)?;
        if generation.is_none() {
            return Ok(armed);
        }
        // Once the loader has been seen idle, the libraries of that generation are whole.
        look_up(None, c"dlopen");
        Ok(self.take_slots(generation)?.0)
    }

    /// Puts the functions back. A slot that was not bound before is bound now.
    pub fn disarm(&mut self) -> Result<(), Error> {
        with_libraries(|libraries, generation| {
            self.survey(libraries, generation);
            let mut result = Ok(());
            for importer in &self.importers {
                for slot in &importer.slots {
                    let Import { function, replacement, .. } = self.imports[slot.import];
                    // SAFETY: the survey is of these libraries, and one that has our slot is whole.
                    let swapped = unsafe { importer.swap(slot, replacement..function, true) };
                    result = result.and(swapped.map(drop));
                }
            }
            result
        })
    }

    /// Also gives the generation, if a slot was left because its library may still be loading.
    fn take_slots(
        &mut self,
        whole: Option<Generation>,
    ) -> Result<(usize, Option<Generation>), Error> {
        with_libraries(|libraries, generation| {
            self.survey(libraries, generation);
            let (mut armed, mut unsure) = (0, None);
            for importer in &self.importers {
                // SAFETY: the survey is of these libraries.
                let values = Vec::from_iter(
                    importer.slots.iter().map(|it| unsafe { it.word() }.load(SeqCst)),
                );
                let slots = importer.slots.iter().zip(values);
                let slots =
                    slots.map(|(slot, value)| (slot, value, self.binding(importer, slot, value)));
                // With RTLD_DEEPBIND a library prefers its own dependencies. Only its other slots tell, and
                // one vouches for another only if the loader has the same libraries to choose from.
                let telling = slots.clone().filter(|it| self.is_ambiguous(it.0));
                let binds_by_default = |slot: &Slot| {
                    let is_alike =
                        |it: &Slot| self.definers[it.import] == self.definers[slot.import];
                    telling.clone().all(|it| it.2 != Binding::Other)
                        && telling.clone().any(|it| it.2 != Binding::NotYet && is_alike(it.0))
                };
                for (slot, value, binding) in slots {
                    let is_certain = || !self.is_ambiguous(slot) || binds_by_default(slot);
                    if binding == Binding::Function || binding == Binding::NotYet && is_certain() {
                        let change = value..self.imports[slot.import].replacement;
                        // SAFETY: the survey is of these libraries.
                        match unsafe { importer.swap(slot, change, whole == Some(generation)) }? {
                            true => armed += 1,
                            false => unsure = Some(generation),
                        }
                    }
                    armed += usize::from(binding == Binding::Replacement);
                }
            }
            Ok((armed, unsure))
        })
    }

    /// Whether another library than that of its function defines the slot's import.
    fn is_ambiguous(&self, slot: &Slot) -> bool {
        self.definers[slot.import]
            .iter()
            .any(|it| !it.contains(&self.imports[slot.import].function))
    }

    fn binding(&self, importer: &Importer, slot: &Slot, value: usize) -> Binding {
        match self.imports[slot.import] {
            Import { function, .. } if value == function => Binding::Function,
            Import { replacement, .. } if value == replacement => Binding::Replacement,
            _ if slot.is_lazy && value != slot.own && importer.range.contains(&value) => {
                Binding::NotYet
            }
            _ => Binding::Other,
        }
    }

    fn survey(&mut self, libraries: &[Library], generation: Generation) {
        if self.generation == Some(generation) {
            return;
        }
        let names = self.imports.iter().map(|it| it.name.to_bytes());
        let indexes = FxHashMap::from_iter(names.zip(0usize..));
        // The loader has a small `malloc` of its own, up to glibc 2.31, to which no library is bound.
        // SAFETY: `getauxval` only reads what the kernel gave the process.
        let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        let libraries = libraries.iter().filter(|it| !it.range().contains(&loader));
        self.definers = vec![Vec::new(); self.imports.len()];
        for library in libraries.clone() {
            for &index in library.exports().filter_map(|(name, _)| indexes.get(name)) {
                self.definers[index].push(library.range());
            }
        }
        // A library may have several versions of a function.
        self.definers.iter_mut().for_each(Vec::dedup);
        let importer = |library: &Library| {
            let range = library.range();
            let slot = |relocation: Relocation| {
                let import = *indexes.get(relocation.name)?;
                let is_left = self.imports[import].except.iter().any(|it| range.contains(it));
                Slot::new(library, relocation, import).filter(|_| !is_left)
            };
            let slots = library.relocations().filter_map(slot).collect();
            Importer { range, relro: library.relro(), slots }
        };
        self.importers = libraries.map(importer).collect();
        self.generation = Some(generation);
    }
}

impl Drop for Imports {
    fn drop(&mut self) {
        // A slot that cannot be written keeps a replacement that passes calls on.
        if self.generation.is_some() {
            let _ = self.disarm();
        }
    }
}

impl Importer {
    /// Changes the slot from the start of `change` to its end, if it has that value. False if it is left
    /// because the loader may be about to make it read-only, which it is not if the library `is_whole`.
    ///
    /// # Safety
    /// The library must be mapped.
    unsafe fn swap(
        &self,
        slot: &Slot,
        change: Range<usize>,
        is_whole: bool,
    ) -> Result<bool, Error> {
        // SAFETY: the caller's contract.
        let word = unsafe { slot.word() };
        let write = || word.compare_exchange(change.start, change.end, SeqCst, SeqCst).is_ok();
        if word.load(SeqCst) != change.start {
            return Ok(true);
        }
        if self.relro.contains(&slot.address) {
            // Another tool may have made the page writable, and count on its staying so.
            // SAFETY: the caller's contract. No such page is executable.
            match unsafe { protection::if_read_only(slot.address, write) }? {
                Some(_) => return Ok(true),
                None if !is_whole => return Ok(false),
                None => {}
            }
        }
        write();
        Ok(true)
    }
}

impl Slot {
    fn new(library: &Library, relocation: Relocation, import: usize) -> Option<Slot> {
        let Relocation { address, kind, symbol, .. } = relocation;
        let kinds = [arch::RELOCATION_CALL, arch::RELOCATION_GOT, arch::RELOCATION_ABSOLUTE];
        let is_own = symbol.st_shndx != 0;
        (kinds.contains(&kind) && library.has_data_at(address)).then(|| Slot {
            address,
            import,
            is_lazy: kind == arch::RELOCATION_CALL
                && !(is_own && sym::st_type(symbol.st_info) != sym::STT_FUNC),
            own: if is_own { library.bias.wrapping_add(symbol.st_value as usize) } else { 0 },
        })
    }

    /// # Safety
    /// Its library must be mapped while the result is used.
    unsafe fn word(&self) -> &AtomicUsize {
        // SAFETY: the caller's contract. It is an aligned word of a segment.
        unsafe { AtomicUsize::from_ptr(self.address as *mut usize) }
    }
}
