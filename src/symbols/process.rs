//! Finds a shared object in this process, and the very file that it was loaded from.

use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, slice};

use goblin::elf64::program_header::PF_W;

use super::elf::Elf;
use super::error::Error;
use super::library::with_libraries;

/// A shared object that the loader has mapped and will never unmap.
pub(super) struct Loaded {
    pub path: PathBuf,
    /// Run-time address minus link-time address.
    pub bias: usize,
    headers: Vec<libc::Elf64_Phdr>,
}

impl Loaded {
    pub fn find(file_name: &str) -> Result<Loaded, Error> {
        let found = with_libraries(|libraries, _| {
            libraries.iter().filter(|_| !file_name.is_empty()).find_map(|library| {
                let path = Path::new(OsStr::from_bytes(library.path.to_bytes()));
                path.ends_with(file_name).then(|| {
                    let (bias, headers) = (library.bias, library.segments().copied().collect());
                    (library.path.to_owned(), Loaded { path: path.into(), bias, headers })
                })
            })
        });
        let pin = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the name is a C string, and with RTLD_NOLOAD no library's code is run.
        let pinned = |name: &CStr| !unsafe { libc::dlopen(name.as_ptr(), pin) }.is_null();
        let found = found.filter(|(name, _)| pinned(name));
        found.map(|(_, loaded)| loaded).ok_or_else(|| Error::NotLoaded(file_name.into()))
    }

    /// Opens the file that is mapped, wherever it now is, or else a copy of it.
    pub fn open(&self) -> Result<Elf, Error> {
        let start = self.bias + self.headers.first().map_or(0, |it| it.p_vaddr as usize);
        let at_path = Elf::open(&self.path);
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        let mapped = MapsLine::holding(&maps, start);
        // Both identities come from the same listing: `stat` reports others on an overlay.
        let is_mapped_file = |elf: &Elf| {
            let ours = MapsLine::holding(&maps, elf.bytes().as_ptr() as usize);
            ours.zip(mapped.as_ref()).is_some_and(|(ours, theirs)| ours.file == theirs.file)
        };
        let failure = match at_path {
            Ok(elf) if self.has_layout_of(&elf) && is_mapped_file(&elf) => return Ok(elf),
            Ok(elf) if self.has_contents_of(&elf) => return Ok(elf),
            Err(Error::Io { path, cause }) if cause.kind() != std::io::ErrorKind::NotFound => {
                Error::Io { path, cause }
            }
            _ => Error::Replaced(self.path.clone()),
        };
        let Some(MapsLine { range, path, .. }) = mapped else { return Err(failure) };
        // The kernel follows a rename, and gives a privileged process even a deleted file.
        let held = format!("/proc/self/map_files/{:x}-{:x}", range.start, range.end);
        let renamed = Elf::open(path).ok().filter(|elf| self.has_contents_of(elf));
        renamed
            .or_else(|| Elf::open(held.as_ref()).ok().filter(|elf| self.has_layout_of(elf)))
            .ok_or(failure)
    }

    fn has_layout_of(&self, elf: &Elf) -> bool {
        let ours = self.headers.iter().map(|it| (it.p_vaddr, it.p_memsz, it.p_flags));
        elf.segments().map(|it| (it.p_vaddr, it.p_memsz, it.p_flags)).eq(ours)
    }

    fn has_contents_of(&self, elf: &Elf) -> bool {
        self.has_layout_of(elf)
            && self.headers.iter().filter(|it| it.p_flags & PF_W == 0).all(|it| {
                let (address, len) = (it.p_vaddr as usize, it.p_filesz as usize);
                // SAFETY: this is a read-only segment of a pinned library.
                let memory = unsafe { slice::from_raw_parts((self.bias + address) as _, len) };
                elf.read(address, len) == Some(memory)
            })
    }
}

/// One mapping in `/proc/self/maps`.
pub(crate) struct MapsLine<'a> {
    pub range: Range<usize>,
    /// Where in its file it starts.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    pub offset: usize,
    /// Device and inode.
    file: (&'a [u8], &'a [u8]),
    pub path: &'a Path,
}

impl MapsLine<'_> {
    pub fn holding(maps: &[u8], address: usize) -> Option<MapsLine<'_>> {
        maps.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
            let hex = |text| usize::from_str_radix(text, 16).ok();
            let range = Some(hex(start)?..hex(end)?).filter(|it| it.contains(&address))?;
            let offset = hex(str::from_utf8(fields.nth(1)?).ok()?)?;
            let file = (fields.next()?, fields.next()?);
            let path = Path::new(OsStr::from_bytes(fields.next()?.trim_ascii_start()));
            Some(MapsLine { range, offset, file, path })
        })
    }
}
