//! Adds up the resident pages of each part.

use std::ops::Range;

use super::claims::{Claims, Part};
use crate::malloc::{Mapping, Pagemap};
use crate::recording::Parts;

/// All are bytes.
#[derive(Default)]
pub struct Tally {
    /// Of mapped files it has only the pages that the process has written to. The kernel knows the sum of the
    /// others, so a terabyte of mapped files costs nothing.
    pub parts: Parts,
    /// The pages that the kernel counts as those of files, and that are in other parts.
    pub of_files: u64,
    /// What the kernel counts more than once, since ZGC has several views of its heap.
    pub repeated: u64,
    pub heap_committed: u64,
    pub metaspace_committed: u64,
}

impl Tally {
    pub fn new(maps: &[Mapping], claims: &Claims, pagemap: &mut Pagemap) -> Self {
        let (mut tally, mut heap_file) = (Self::default(), HeapFile::default());
        for mapping in maps.iter().filter(|it| it.is_accessible) {
            if is_heap_file(mapping) {
                heap_file.add(mapping, pagemap);
                continue;
            }
            let unclaimed = unclaimed(mapping);
            for (range, part) in claims.split(mapping.range.clone()) {
                match part.unwrap_or(unclaimed) {
                    Part::Files if mapping.is_shared || mapping.name.starts_with('[') => {}
                    part => tally.add(part, range, pagemap),
                }
            }
        }
        let page = pagemap.page as u64;
        let [committed, resident] =
            [heap_file.mapped, heap_file.resident].map(|it| it.count() * page);
        tally.heap_committed += committed;
        tally.parts.heap += resident;
        tally.of_files += heap_file.in_all_views * page;
        tally.repeated = heap_file.in_all_views * page - resident;
        tally
    }

    fn add(&mut self, part: Part, range: Range<usize>, pagemap: &mut Pagemap) {
        match part {
            Part::Heap => self.heap_committed += range.len() as u64,
            Part::Metaspace => self.metaspace_committed += range.len() as u64,
            _ => {}
        }
        let mut pages = [0; 2];
        pagemap.resident(range, |_, is_of_file| pages[usize::from(is_of_file)] += 1);
        let [anonymous, of_files] = pages.map(|pages: u64| pages * pagemap.page as u64);
        let of_files = if part == Part::Files { 0 } else { of_files };
        self.of_files += of_files;
        let parts = &mut self.parts;
        *match part {
            Part::Heap => &mut parts.heap,
            Part::GcTables => &mut parts.gc_tables,
            Part::Metaspace => &mut parts.metaspace,
            Part::Code => &mut parts.code,
            Part::Stacks => &mut parts.stacks,
            Part::Malloc => &mut parts.malloc,
            Part::OtherMappings => &mut parts.other_mappings,
            Part::Files => &mut parts.files,
        } += anonymous + of_files;
    }
}

/// The part of whatever in a mapping has no claim.
fn unclaimed(mapping: &Mapping) -> Part {
    // The kernel lists these kinds of anonymous memory as files.
    const NO_FILES: [&str; 6] =
        ["/dev/zero", "/SYSV", "/memfd:", "/anon_hugepage", "[anon_shmem:", "[heap]"];
    match &*mapping.name {
        "[stack]" => Part::Stacks,
        _ if mapping.is_anonymous() => Part::OtherMappings,
        // Before Linux 4.5 each thread's stack has a name.
        name if name.starts_with("[stack:") => Part::Stacks,
        name if NO_FILES.iter().any(|it| name.starts_with(it)) => Part::OtherMappings,
        _ => Part::Files,
    }
}

/// Whether it is of the file, mostly in memory, that has ZGC's heap.
fn is_heap_file(mapping: &Mapping) -> bool {
    let name = mapping.file_name();
    mapping.is_shared && name.strip_prefix("memfd:").unwrap_or(name).starts_with("java_heap")
}

/// The pages of ZGC's heap, by their places in its file.
#[derive(Default)]
struct HeapFile {
    mapped: PageSet,
    resident: PageSet,
    in_all_views: u64,
}

impl HeapFile {
    fn add(&mut self, Mapping { range, offset, .. }: &Mapping, pagemap: &mut Pagemap) {
        let shift = pagemap.page.trailing_zeros();
        (offset >> shift..(offset + range.len()) >> shift)
            .for_each(|page| self.mapped.insert(page));
        pagemap.resident(range.clone(), |address, _| {
            self.resident.insert((address - range.start + offset) >> shift);
            self.in_all_views += 1;
        });
    }
}

#[derive(Default)]
struct PageSet(Vec<u64>);

impl PageSet {
    #[inline]
    fn insert(&mut self, page: usize) {
        if page / 64 >= self.0.len() {
            self.0.resize(page / 64 + 1, 0);
        }
        self.0[page / 64] |= 1 << (page % 64);
    }

    fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}
