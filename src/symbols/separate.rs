//! Finds the symbols of a stripped library, and makes sure that they are from the same build.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use goblin::elf64::section_header::SHT_SYMTAB;

use super::elf::{Elf, string_at};
use super::error::Error;

const DEBUG_ROOT: &str = "/usr/lib/debug";
/// The most that MiniDebugInfo may unpack to. A JVM's is under 10 MB.
const MAX_UNPACKED: u64 = 64 << 20;

/// `None` if the library has its own symbols, or there are none. `path` is where it is installed.
pub(super) fn find(library: &Elf, path: &Path, given: Option<&Path>) -> Result<Option<Elf>, Error> {
    let wrong_build = |symbols| Error::WrongBuild { library: path.into(), symbols };
    if let Some(file) = given.filter(|it| !it.is_dir()) {
        let symbols = Elf::open(file)?;
        if symbols.table(SHT_SYMTAB).is_none() {
            return Err(Error::Malformed { path: file.into(), reason: "it has no symbol table" });
        }
        return if belongs(&symbols, library) {
            Ok(Some(symbols))
        } else {
            Err(wrong_build(file.into()))
        };
    }
    if library.table(SHT_SYMTAB).is_some() {
        return Ok(None);
    }
    let mut refused = None;
    let files = candidates(library, path, given).into_iter().filter_map(|it| Elf::open(&it).ok());
    for symbols in files.filter(|it| it.table(SHT_SYMTAB).is_some()) {
        if belongs(&symbols, library) {
            return Ok(Some(symbols));
        }
        refused.get_or_insert(symbols.path);
    }
    match (mini_debug_info(library, path), refused) {
        (None, Some(symbols)) => Err(wrong_build(symbols)),
        (embedded, _) => Ok(embedded),
    }
}

/// The places that gdb searches, under the user's directory first.
fn candidates(library: &Elf, path: &Path, given: Option<&Path>) -> Vec<PathBuf> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let (folder, name) = (real.parent().unwrap_or(&real), real.file_name().unwrap_or_default());
    let mut names: Vec<PathBuf> = debug_link(library).map(|it| it.0.into()).into_iter().collect();
    names.extend([Path::new(name).with_added_extension("debug"), name.into()]);
    names.push(Path::new(name).with_extension("debuginfo"));

    let roots = || given.into_iter().chain([Path::new(DEBUG_ROOT)]);
    let mut files = Vec::new();
    if let Some([first, rest @ ..]) = build_id(library) {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        files.extend(roots().map(|root| root.join(format!(".build-id/{first:02x}/{rest}.debug"))));
    }
    let mirrors = roots().map(|root| root.join(folder.strip_prefix("/").unwrap_or(folder)));
    let nearby = [folder.into(), folder.join(".debug")];
    for folder in given.map(PathBuf::from).into_iter().chain(nearby).chain(mirrors) {
        files.extend(names.iter().map(|name| folder.join(name)));
    }
    files
}

fn belongs(symbols: &Elf, library: &Elf) -> bool {
    if let Some((theirs, ours)) = build_id(symbols).zip(build_id(library)) {
        return theirs == ours;
    }
    let has_checksum = |(_, checksum)| crc32fast::hash(symbols.bytes()) == checksum;
    let layout = |elf: &Elf| elf.segments().map(|it| (it.p_vaddr, it.p_memsz)).collect::<Vec<_>>();
    let is_unstripped_copy = || {
        library.section(".text").is_some()
            && layout(symbols) == layout(library)
            && [".text", ".rodata", ".data", ".data.rel.ro", ".rela.dyn"]
                .iter()
                .all(|name| symbols.section(name) == library.section(name))
    };
    let belongs = debug_link(library).is_some_and(has_checksum) || is_unstripped_copy();
    symbols.release_pages();
    belongs
}

fn build_id(elf: &Elf) -> Option<&[u8]> {
    // Three words of header and "GNU\0" come first.
    elf.section(".note.gnu.build-id")?.get(16..).filter(|id| !id.is_empty())
}

/// The name of the file with the symbols, and its CRC-32.
fn debug_link(library: &Elf) -> Option<(&OsStr, u32)> {
    let (name, checksum) = library.section(".gnu_debuglink")?.split_last_chunk()?;
    let name = Path::new(OsStr::from_bytes(string_at(name, 0))).file_name()?;
    Some((name, u32::from_le_bytes(*checksum)))
}

fn mini_debug_info(library: &Elf, path: &Path) -> Option<Elf> {
    let reader = lzma_rust2::XzReader::new(library.section(".gnu_debugdata")?, false);
    let mut bytes = Vec::new();
    reader.take(MAX_UNPACKED).read_to_end(&mut bytes).ok()?;
    bytes.shrink_to_fit();
    Elf::unpacked(path, bytes).ok().filter(|it| it.table(SHT_SYMTAB).is_some())
}
