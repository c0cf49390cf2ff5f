//! One reading of the process's memory.

use std::ops::Range;

use super::claims::{Claims, Part};
use super::status::Status;
use super::tally::Tally;
use super::{chunks, stacks};
use crate::hotspot::{CodeCache, CollectedHeap, DirectMemory, GcTables, Metaspace, Vm};
use crate::malloc::{Heap, Mapping, Pagemap, Refusal};
use crate::memory::Limits;
use crate::probes::now_ms;
use crate::recording::{Process, Usage};
use crate::table::Table;
use crate::units::size;

/// The JVM writes "no limit" as a huge number.
const UNLIMITED: u64 = 1 << 50;
/// The user is told if a walk of `malloc`'s chunks has missed more than one byte in so many.
const NOTABLE: u64 = 100;

/// A collector may be waiting for the writer thread, which therefore searches only so many pages for blocks that
/// have mappings of their own.
const MOST_PAGES_SEARCHED: usize = 1 << 16;

/// What it takes to look at this process. Any thread of the agent's may do that, at any time.
pub struct Look {
    vm: &'static Vm,
    metaspace: Option<Metaspace>,
    search: Option<GcTables>,
    /// The collector has made its tables before the program began, so they are sought once.
    tables: Option<Vec<Range<usize>>>,
    direct: Option<DirectMemory>,
}

/// The claims of the JVM and of the threads, and the parts that could not be found.
struct Known {
    claims: Claims,
    missing: Vec<&'static str>,
}

impl Look {
    pub fn new(vm: &'static Vm, table: &Table) -> Self {
        let (metaspace, search) = (Metaspace::new(vm, table).ok(), GcTables::new(vm, table).ok());
        vm.image.release_pages();
        Self { vm, metaspace, search, tables: None, direct: DirectMemory::new(vm).ok() }
    }

    /// What the kernel and the JVM count anyway. `None` without `/proc`.
    pub fn totals(&mut self) -> Option<Process> {
        Status::now().map(|status| self.totals_of(status))
    }

    /// The totals and the parts. The time that this takes grows with the number of pages.
    pub fn parts(&mut self) -> Option<Process> {
        self.look(MOST_PAGES_SEARCHED).map(|(process, _)| process)
    }

    /// All that can be told. The time that this takes also grows with the number of `malloc`'s chunks. It asks now and
    /// then whether it `may_go_on` with those.
    pub fn whole(&mut self, may_go_on: impl FnMut() -> bool) -> Option<Process> {
        let (mut process, heap) = self.look(usize::MAX)?;
        if let Some(((mut malloc, skipped), parts)) = heap
            .filter(|_| !Heap::is_swapped())
            .and_then(|it| chunks::walk(&it, may_go_on))
            .zip(process.parts)
        {
            // The program has run on since the parts were counted.
            malloc.free_bytes = malloc.free_bytes.min(parts.malloc);
            malloc.trimmable_bytes = malloc.trimmable_bytes.min(malloc.free_bytes);
            if skipped as u64 > parts.malloc / NOTABLE {
                let bytes = size(skipped as u64);
                process.notes.push(format!(
                    "{bytes} of malloc changed too fast to be read, and count as in use"
                ));
            }
            process.malloc = Some(malloc);
        }
        Some(process)
    }

    fn totals_of(&mut self, status: Status) -> Process {
        let (cgroup, direct) =
            (Limits::own().cgroup(), self.direct.as_mut().and_then(DirectMemory::read));
        Process {
            time_ms: now_ms(),
            resident_bytes: status.resident,
            swapped_bytes: status.swapped,
            limit_bytes: cgroup.map(|it| it.limit),
            cgroup_bytes: cgroup.map(|it| it.used),
            threads: status.threads,
            collections: CollectedHeap::collections(self.vm).map(u64::from),
            direct: direct.map(|(bytes, limit)| usage(bytes, Some(limit))),
            ..Process::default()
        }
    }

    fn look(&mut self, most_pages: usize) -> Option<(Process, Option<Heap>)> {
        let before = Status::now()?.resident;
        let Some((maps, mut pagemap)) = Mapping::all().ok().zip(Pagemap::open()) else {
            let note = "the parts are not known, since the process may not read /proc/self/pagemap";
            return Some((Process { notes: vec![note.into()], ..self.totals()? }, None));
        };
        let Known { mut claims, missing } = self.known(&maps);
        let tables = self.tables.clone().unwrap_or_default();
        let heap = Heap::find(&Vec::from_iter(claims.ranges().chain(tables.clone())), most_pages);
        claims.add(Part::Malloc, heap.iter().flat_map(Heap::segments).map(|it| it.range.clone()));
        claims.add(Part::GcTables, tables);
        let tally = Tally::new(&maps, &claims, &mut pagemap);
        let (status, mut parts) = (Status::now()?, tally.parts);
        parts.files += status.of_files.saturating_sub(tally.of_files);

        let mut notes = Vec::new();
        if !missing.is_empty() {
            parts.other_mappings = 0;
            let missing = missing.join(" and ");
            notes
                .push(format!("what is unclassified includes {missing}, which could not be found"));
        }
        match &heap {
            Err(why @ Refusal::OtherAllocator(_)) if missing.is_empty() => {
                notes.push(format!("{why}, so what it holds is among the other mappings"));
            }
            Err(why) => {
                parts.other_mappings = 0;
                notes.push(format!("{why}, so what it holds is unclassified"));
            }
            Ok(_) => {}
        }
        if tally.repeated > 0 {
            let bytes = size(status.resident);
            notes
                .push(format!("`top` and `ps` say {bytes}, since ZGC maps its heap several times"));
        }
        let flag = |name| self.vm.size_flag(name).ok();
        let metaspace = (tally.metaspace_committed > 0).then_some(tally.metaspace_committed);
        let process = Process {
            // What the process has gained or lost while its parts were counted is not unclassified.
            resident_bytes: before
                .min(status.resident)
                .saturating_sub(tally.repeated)
                .max(parts.total()),
            parts: Some(parts),
            heap: Some(usage(tally.heap_committed, flag("MaxHeapSize"))),
            metaspace: metaspace.map(|bytes| usage(bytes, flag("MaxMetaspaceSize"))),
            notes,
            ..self.totals_of(status)
        };
        Some((process, heap.ok()))
    }

    fn known(&mut self, maps: &[Mapping]) -> Known {
        let (mut claims, mut missing) = (Claims::default(), Vec::new());
        let code = CodeCache::new(&self.vm.structs).ok().zip(self.vm.heap());
        let found = [
            (Part::Heap, "the heap", self.vm.reserved_heap().ok().map(|heap| vec![heap])),
            // SAFETY: the VM makes its code cache before its heap.
            (Part::Code, "the compiled code", code.map(|(code, _)| unsafe { code.reserved() })),
            (Part::Metaspace, "metaspace", self.metaspace.as_ref().and_then(Metaspace::ranges)),
            (Part::Stacks, "the threads' stacks", stacks::all()),
        ];
        for (part, name, ranges) in found {
            missing.extend(ranges.is_none().then_some(name));
            claims.add(part, ranges.unwrap_or_default());
        }
        // The JVM's variables that start as zeros are in no file.
        claims.add(Part::Files, Some(self.vm.image.range()));
        if self.tables.is_none() {
            let is_unknown =
                |range: &Range<usize>| is_anonymous(maps, range) && claims.is_free(range);
            self.tables = self.search.as_ref().map(|search| search.find(is_unknown));
        }
        missing.extend(self.tables.is_none().then_some("the collector's tables"));
        Known { claims, missing }
    }
}

fn usage(bytes: u64, limit: Option<u64>) -> Usage {
    Usage { bytes, limit_bytes: limit.filter(|&limit| limit < UNLIMITED) }
}

/// Whether all of `range` is mapped, and none of it from a file.
fn is_anonymous(maps: &[Mapping], range: &Range<usize>) -> bool {
    let mut end = range.start;
    for mapping in &maps[maps.partition_point(|it| it.range.end <= range.start)..] {
        let is_own = mapping.is_anonymous()
            || ["[heap]", "/anon_hugepage"].iter().any(|it| mapping.name.starts_with(it));
        if end >= range.end || mapping.range.start > end || !is_own {
            break;
        }
        end = mapping.range.end;
    }
    end >= range.end
}
