//! Finds the tables that a collector has mapped beside the heap: cards, mark bitmaps and the like.
//!
//! They differ between all collectors and most releases, and vmStructs has few of them. But each is
//! described by neighbouring fields close to the heap's own structure: its start, and either its end or
//! its size. So this searches those structures for such pairs, and the caller says which are possible.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{checked_word, checked_words};
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::table::{Collector, Table};

/// The start and the size of every table are multiples of this.
const PAGE: usize = 4096;
/// Smaller sizes are more often those of a page or an alignment.
const SMALLEST: usize = 16 << 10;
/// No table is larger than this part of the heap, unless it is small anyway.
const LARGEST_SHARE: usize = 16;
const SMALL: usize = 64 << 20;
const MOST_STRUCTURES: usize = 1 << 14;
/// What NMT puts before each block of the JVM's.
const NMT_HEADER: usize = 16;

/// Where to search.
pub struct GcTables {
    roots: Vec<Structure>,
    depth: usize,
    /// The most bytes that are read of a structure whose type is not known.
    window: usize,
    /// How far before a structure `malloc` has its size. Other allocators have it nowhere.
    size_at: Option<usize>,
    largest: usize,
    /// What needs no search.
    known: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Structure {
    address: usize,
    bytes: usize,
    /// The bytes in a unit of the sizes that it has.
    unit: usize,
}

impl GcTables {
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let unknown = || Error::Unsupported("the collector is not known".into());
        let (heap, collector) = vm.heap().zip(vm.collector()).ok_or_else(unknown)?;
        let types: &[&str] = match collector {
            Collector::G1 => &["G1CollectedHeap"],
            Collector::Serial => &["SerialHeap|GenCollectedHeap"],
            Collector::Cms => &["CMSHeap|GenCollectedHeap"],
            Collector::Parallel => &["ParallelScavengeHeap"],
            Collector::Z if !vm.has_feature("ZGenerational") => {
                &["XCollectedHeap", "ZCollectedHeap"]
            }
            Collector::Z => &["ZCollectedHeap"],
            Collector::Shenandoah => &["ShenandoahHeap"],
            _ => &["CollectedHeap"],
        };
        let bytes = vm.structs.size(&types.join("|"))?;
        let has_its_size =
            |&at: &usize| block(heap, at).is_some_and(|it| (bytes..bytes + 64).contains(&it));
        let mut tables = Self {
            roots: vec![Structure { address: heap, bytes, unit: private.offset("tables-unit")? }],
            depth: private.offset("tables-depth")?,
            window: private.offset("tables-window")?,
            size_at: [8, 8 + NMT_HEADER].into_iter().find(has_its_size),
            largest: SMALL.max(vm.size_flag("MaxHeapSize")? as usize / LARGEST_SHARE),
            known: match collector {
                Collector::Shenandoah => shenandoah_regions(vm, heap),
                _ => named_table(private),
            },
        };
        let old = vm.structs.field_in(heap, "ParallelScavengeHeap::_old_gen").ok();
        let pointers = [
            vm.structs.field("BarrierSet::_barrier_set").ok(),
            old.filter(|_| collector == Collector::Parallel),
            private.variable("tables-behind-collector")?.map(|it| it.address),
        ];
        for address in pointers.into_iter().flatten().filter_map(checked_word) {
            tables.roots.extend(tables.structure(address));
        }
        for name in ["tables-in-bitmap", "tables-in-summary"] {
            let variable = private.variable(name)?;
            tables.roots.extend(variable.map(|it| Structure {
                address: it.address,
                bytes: it.size,
                unit: 1,
            }));
        }
        Ok(tables)
    }

    /// What a pointer leads to, if that is a block of `malloc`'s. Its neighbours may describe any other memory.
    fn structure(&self, address: usize) -> Option<Structure> {
        let bytes = self.size_at.map_or(Some(self.window), |at| block(address, at))?;
        Some(Structure { address, bytes: bytes.min(self.window), unit: 1 })
    }

    /// The tables, which may overlap. `is_unknown` says whether a range is all anonymous memory that nothing
    /// else has a claim to, as tables and the structures that describe them are.
    pub fn find(&self, is_unknown: impl Fn(&Range<usize>) -> bool) -> Vec<Range<usize>> {
        let mut tables = Vec::from_iter(self.known.clone().filter(&is_unknown));
        let mut seen = FxHashSet::default();
        let mut level = self.roots.clone();
        for _ in 0..=self.depth {
            for structure in std::mem::take(&mut level) {
                let words = checked_words(structure.address, structure.bytes / 8);
                for (index, &word) in words.iter().enumerate() {
                    if word % 8 != 0 || !is_unknown(&(word..word.saturating_add(8))) {
                        continue;
                    }
                    tables
                        .extend(self.described(&words, index, structure.unit).filter(&is_unknown));
                    if seen.len() < MOST_STRUCTURES && seen.insert(word) {
                        level.extend(self.structure(word));
                    }
                }
            }
        }
        tables
    }

    /// The ranges that could start at the address in `words[index]`, by the fields around it.
    fn described(
        &self,
        words: &[usize],
        index: usize,
        unit: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let start = words[index];
        let near = |distance| words.get(index.checked_add_signed(distance)?).copied();
        let by_end = [1, 2].map(|distance| near(distance)?.checked_sub(start));
        let by_size = [-1, 1].map(|distance| near(distance)?.checked_mul(unit));
        let is_possible = move |bytes: &usize| {
            (start | bytes).is_multiple_of(PAGE) && (SMALLEST..=self.largest).contains(bytes)
        };
        let sizes = by_end.into_iter().chain(by_size).flatten().filter(is_possible);
        sizes.map(move |bytes| start..start + bytes)
    }
}

/// The bytes from `address` to the end of its block, by the size of a chunk that comes so far before it.
fn block(address: usize, size_at: usize) -> Option<usize> {
    let chunk = checked_word(address.checked_sub(size_at)?)? & !7;
    (address.is_multiple_of(16) && chunk.is_multiple_of(16) && chunk < 1 << 20)
        .then_some(chunk.checked_sub(size_at)?)
}

/// A table whose start and size are variables of their own.
fn named_table(private: PrivateLayout) -> Option<Range<usize>> {
    let value = |name| checked_word(private.variable(name).ok()??.address);
    let (start, bytes) = (value("table-start")?, value("table-size")?);
    start.is_multiple_of(PAGE).then_some(start..start.checked_add(bytes)?)
}

/// Shenandoah keeps the structures of its regions one after another, and not how large they are together.
fn shenandoah_regions(vm: &Vm, heap: usize) -> Option<Range<usize>> {
    let field = |name| checked_word(heap + vm.structs.field(name).ok()?);
    let (list, count) =
        (field("ShenandoahHeap::_regions")?, field("ShenandoahHeap::_num_regions")?);
    let (first, second) = (checked_word(list)?, checked_word(list.checked_add(8)?)?);
    let end = first.checked_add(second.checked_sub(first)?.checked_mul(count)?)?;
    (first % PAGE == 0).then_some(first..end.checked_next_multiple_of(PAGE)?)
}
