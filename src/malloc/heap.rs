//! The whole heap: all arenas, and the chunks with mappings of their own.

use std::ffi::CStr;
use std::ops::{ControlFlow, Range};

use super::arenas::Arenas;
use super::cached::Cached;
use super::chunk::{Chunk, Segment};
use super::mapped;
use super::maps::Mapping;
use super::refusal::Refusal;
use super::walk::Walk;
use super::window::Window;

const MOST_SWAPPED: u64 = 64 << 20;

/// Where `malloc`'s memory was when it was found. Walk it soon, since it grows and shrinks.
pub struct Heap {
    arenas: Arenas,
    segments: Vec<Segment>,
    /// The second number of glibc's version.
    minor: u32,
}

impl Heap {
    /// `foreign` has ranges that are known not to be `malloc`'s, in any order. In all other anonymous memory
    /// each resident page costs a system call, and may by chance look like the start of a mapped chunk. After
    /// `most_pages` in vain, only those are found that follow the start of a mapping without a gap.
    pub fn find(foreign: &[Range<usize>], mut most_pages: usize) -> Result<Self, Refusal> {
        let witness = std::hint::black_box(Box::new([0u8; 64]));
        let maps = Mapping::all().map_err(|_| Refusal::Unreadable)?;
        let mut window = Window::open().ok_or(Refusal::Unreadable)?;
        let version = glibc_version().ok_or(Refusal::Musl)?;
        let refusal = || match allocator() {
            Some(name) if !is_glibc(&name) => Refusal::OtherAllocator(name),
            _ => Refusal::UnknownLayout(version.clone()),
        };
        let minor = version.split('.').nth(1).and_then(|it| it.parse().ok()).ok_or_else(refusal)?;
        let mut data = maps.iter().filter(|it| it.is_data && is_glibc(it.file_name()));
        let arenas = data.find_map(|it| Arenas::find(it, &window)).ok_or_else(refusal)?;
        let mut segments = arenas.segments(&maps, &window).ok_or_else(refusal)?;
        // A library that only passes calls on to glibc does no harm.
        if !segments.iter().any(|it| it.range.contains(&(witness.as_ptr() as usize))) {
            return Err(refusal());
        }
        let mut taken = Vec::from_iter(segments.iter().map(|it| it.range.clone()));
        taken.extend_from_slice(foreign);
        let anonymous = maps.iter().filter(|it| it.is_data && it.is_anonymous());
        for range in Mapping::outside(anonymous, taken) {
            mapped::find(range, &mut window, &mut most_pages, &mut segments);
        }
        segments.sort_by_key(|it| it.range.start);
        Ok(Self { arenas, segments, minor })
    }

    /// Whether a walk would read much back in from swap, and push out what the program uses.
    pub fn is_swapped() -> bool {
        crate::memory::resident("/proc/self".as_ref(), &["VmSwap:"]) > MOST_SWAPPED
    }

    /// In the order of their addresses.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn arenas(&self) -> usize {
        self.arenas.tops.len()
    }

    /// Visits the chunks in the order of their addresses, each with a window on its segment. Returns the
    /// bytes that were changing too fast to be read, or `None` if the walk was ended early.
    pub fn walk(
        &self,
        mut visit: impl FnMut(Chunk, &mut Window) -> ControlFlow<()>,
    ) -> Option<usize> {
        let window = &mut Window::open()?;
        let cached = &Cached::find(&self.arenas, &self.segments, self.minor, window);
        let segments = self.segments.iter().enumerate();
        segments
            .map(|(index, segment)| {
                Walk { segment, index, cached, window }.run(&mut visit).continue_value()
            })
            .sum()
    }
}

fn is_glibc(file_name: &str) -> bool {
    file_name.starts_with("libc.so") || file_name.starts_with("libc-2.")
}

#[cfg(target_env = "gnu")]
fn glibc_version() -> Option<String> {
    // SAFETY: it returns a constant C string.
    Some(unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy().into())
}

#[cfg(not(target_env = "gnu"))]
fn glibc_version() -> Option<String> {
    None
}

/// The name of the file that defines `malloc`.
fn allocator() -> Option<String> {
    // SAFETY: all zeros are a valid `Dl_info`. The loader checks the address, and gives a C string that
    // lives as long as the library, which for `malloc` is for ever.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()), &mut info);
        CStr::from_ptr(info.dli_fname.as_ref()?).to_string_lossy()
    };
    path.rsplit('/').next().map(String::from)
}
