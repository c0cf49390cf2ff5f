//! What the hooks know of the loaded libraries. It may be a second old, so they trust no address in it.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::FxBuildHasher;

use super::unwind::Index;
use crate::probes::allocations::pace::mix;
use crate::symbols::{Generation, Library, with_libraries};

#[derive(Clone)]
pub struct Module {
    pub path: PathBuf,
    pub range: Range<usize>,
    pub bias: usize,
    pub index: Option<Index>,
    /// Tells it from another library that has had its addresses.
    identity: u64,
}

#[derive(Default)]
pub struct Modules {
    /// By their addresses.
    all: Vec<Module>,
    generation: Generation,
}

impl Module {
    pub fn new(library: &Library) -> Self {
        let (path, range) = (library.path.to_bytes(), library.range());
        Self {
            identity: mix(FxBuildHasher.hash_one((path, &range))),
            path: match path.is_empty() {
                true => std::env::current_exe().unwrap_or_default(),
                false => OsStr::from_bytes(path).into(),
            },
            range,
            bias: library.bias,
            index: Index::new(library.unwind_index()),
        }
    }

    /// The key of the frame that returns to `pc`.
    pub fn key(&self, pc: usize) -> u64 {
        mix(self.identity ^ pc as u64) | 1
    }

    pub fn name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_bytes()
    }
}

impl Modules {
    /// `None` if they are still those of that generation.
    pub fn since(known: Generation) -> Option<Self> {
        with_libraries(|libraries, generation| {
            (generation != known).then(|| {
                let mut all = Vec::from_iter(libraries.iter().map(Module::new));
                all.sort_unstable_by_key(|it| it.range.start);
                Self { all, generation }
            })
        })
    }

    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn holding(&self, address: usize) -> Option<&Module> {
        let after = self.all.partition_point(|it| it.range.start <= address);
        self.all[..after].last().filter(|it| it.range.contains(&address))
    }
}
