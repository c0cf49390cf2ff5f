//! A reading of the process's memory as rows that add up, and what they suggest. Its fields are those of
//! `process` in `hookspot why --json`, which `docs/native.md` describes.

use serde::Serialize;

use crate::recording::{Malloc, Parts, Process, Usage};
use crate::units::size;

const MIB: u64 = 1 << 20;
/// Less than this is not worth any advice, nor more than a line.
const NOTABLE: u64 = 64 * MIB;
/// A heap of so many times the live set leaves every collector room to work.
const ROOMY: u64 = 4;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Footprint {
    pub time_ms: u64,
    pub resident_bytes: u64,
    pub limit_bytes: Option<u64>,
    pub cgroup_bytes: Option<u64>,
    pub swapped_bytes: u64,
    /// What none of `parts` has.
    pub unclassified_bytes: u64,
    /// Largest first.
    pub parts: Vec<Row>,
    pub threads: u64,
    pub heap: Option<Usage>,
    pub metaspace: Option<Usage>,
    pub direct: Option<Usage>,
    pub advice: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    pub kind: Kind,
    pub resident_bytes: u64,
    /// Of [`Kind::MallocFree`], what `malloc_trim` would return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trimmable_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    HeapLive,
    HeapNotLive,
    /// Both of those, where there is no graph.
    Heap,
    GcTables,
    Metaspace,
    Code,
    Stacks,
    MallocInUse,
    MallocFree,
    /// Both of those, where the chunks were not walked.
    Malloc,
    OtherMappings,
    Files,
}

impl Footprint {
    /// `live` is the bytes of the heap's live objects.
    pub fn new(process: &Process, live: u64) -> Self {
        let mut parts =
            process.parts.map_or(Vec::new(), |parts| rows(&parts, process.malloc, live));
        parts.sort_by_key(|row| std::cmp::Reverse(row.resident_bytes));
        let advice = process.parts.map(|parts| {
            let freed =
                process.malloc.and_then(|malloc| on_malloc(&malloc, process.resident_bytes));
            [on_heap(process, &parts, live), freed]
        });
        Self {
            time_ms: process.time_ms,
            resident_bytes: process.resident_bytes,
            limit_bytes: process.limit_bytes,
            cgroup_bytes: process.cgroup_bytes,
            swapped_bytes: process.swapped_bytes,
            unclassified_bytes: process.unclassified_bytes(),
            parts,
            threads: process.threads,
            heap: process.heap,
            metaspace: process.metaspace,
            direct: process.direct,
            advice: advice.into_iter().flatten().flatten().collect(),
            notes: process.notes.clone(),
        }
    }

    /// As far as advice goes, all that is resident of the heap may be live.
    pub fn without_graph(process: &Process) -> Self {
        let mut footprint = Self::new(process, process.parts.map_or(0, |parts| parts.heap));
        footprint.parts.retain(|row| row.kind != Kind::HeapNotLive);
        let live = footprint.parts.iter_mut().filter(|row| row.kind == Kind::HeapLive);
        live.for_each(|row| row.kind = Kind::Heap);
        footprint
    }

    pub fn bytes(&self, kind: Kind) -> u64 {
        self.parts.iter().find(|row| row.kind == kind).map_or(0, |row| row.resident_bytes)
    }

    /// The resident bytes that are not the heap's.
    pub fn outside_bytes(&self) -> u64 {
        let heap = [Kind::HeapLive, Kind::HeapNotLive, Kind::Heap].map(|kind| self.bytes(kind));
        self.resident_bytes.saturating_sub(heap.iter().sum())
    }

    /// Whether the live heap explains the process well enough: there is no advice, and the rest is small
    /// beside the heap or small anyway. Mapped files do not count, since the kernel can drop their pages.
    pub fn is_ordinary(&self) -> bool {
        let rest = self.outside_bytes().saturating_sub(self.bytes(Kind::Files));
        self.advice.is_empty()
            && self.bytes(Kind::Heap) == 0
            && rest <= NOTABLE.max(self.resident_bytes / 4)
    }
}

fn rows(parts: &Parts, malloc: Option<Malloc>, live: u64) -> Vec<Row> {
    let row = |(kind, resident_bytes)| Row { kind, resident_bytes, trimmable_bytes: None };
    // Live objects may be in swap, or be arrays that nothing has touched.
    let live = live.min(parts.heap);
    let mut rows = Vec::from(
        [
            (Kind::HeapLive, live),
            (Kind::HeapNotLive, parts.heap - live),
            (Kind::GcTables, parts.gc_tables),
            (Kind::Metaspace, parts.metaspace),
            (Kind::Code, parts.code),
            (Kind::Stacks, parts.stacks),
            (Kind::OtherMappings, parts.other_mappings),
            (Kind::Files, parts.files),
        ]
        .map(row),
    );
    match malloc {
        Some(Malloc { free_bytes, trimmable_bytes, .. }) => {
            let free = free_bytes.min(parts.malloc);
            rows.push(row((Kind::MallocInUse, parts.malloc - free)));
            rows.push(Row {
                trimmable_bytes: Some(trimmable_bytes),
                ..row((Kind::MallocFree, free))
            });
        }
        None => rows.push(row((Kind::Malloc, parts.malloc))),
    }
    rows
}

/// A heap keeps each page that garbage has once touched, so in time all of it is resident.
fn on_heap(process: &Process, parts: &Parts, live: u64) -> Option<String> {
    let (idle, max) = (parts.heap.saturating_sub(live), process.heap?.limit_bytes?);
    let enough = (ROOMY * live).max(NOTABLE).next_multiple_of(32 * MIB);
    let outside = process.resident_bytes.saturating_sub(parts.heap + parts.files);
    // If much is outside the heap, that is what needs looking into.
    let passed = process.limit_bytes.filter(|&limit| max + outside > limit && outside <= max / 2);
    let danger = passed.map(|limit| {
        format!(
            "The heap may grow to {}, which with the {} outside it passes the limit of {}, so the kernel \
             would kill the JVM before it ran out of heap.",
            size(max),
            size(outside),
            size(limit)
        )
    });
    // A tenth of the limit is left for the rest to grow into.
    let fitting = passed.map(|limit| (limit / 10 * 9).saturating_sub(outside) / MIB * MIB);
    let is_roomy = 2 * idle >= process.resident_bytes && parts.heap >= 2 * enough;
    let (new_max, remedy) = match fitting {
        _ if is_roomy && fitting.is_none_or(|fitting| enough <= fitting) => (
            enough,
            format!(
                "Garbage has touched {} of the heap, which stays resident. If {} is all that is ever \
                 live, a smaller heap will do: try -Xmx{}m, and no larger -Xms.",
                size(idle),
                size(live),
                enough / MIB
            ),
        ),
        Some(fitting) if fitting >= live + live / 2 => {
            (fitting, format!("Raise the limit, or set -Xmx{}m and no larger -Xms.", fitting / MIB))
        }
        Some(_) => (max, "Raise the limit.".into()),
        None => return None,
    };
    let direct =
        process.direct.filter(|direct| new_max < max && direct.bytes > new_max / 2).map(|_| {
            "Set -XX:MaxDirectMemorySize too, since it otherwise falls with the heap's size."
                .to_owned()
        });
    Some(Vec::from_iter([danger, Some(remedy), direct].into_iter().flatten()).join(" "))
}

fn on_malloc(malloc: &Malloc, resident: u64) -> Option<String> {
    let Malloc { free_bytes: free, trimmable_bytes: trimmable, arenas, largest_arena_free_bytes } =
        *malloc;
    if free < NOTABLE.max(resident / 5) {
        return None;
    }
    let mut advice =
        format!("The program has freed {} that malloc keeps, which is no leak.", size(free));
    // A thread can reuse only what is free in its own arena.
    if arenas > 2 && largest_arena_free_bytes <= free / 3 {
        advice += &format!(
            " It is spread over {arenas} arenas; with MALLOC_ARENA_MAX=2 in the environment, the threads \
             would reuse each other's."
        );
    }
    advice += &match size(trimmable) {
        bytes if trimmable >= free / 4 => format!(
            " A trim would return {bytes}: `jcmd PID System.trim_native_heap` does one, in \
             current updates of JDK 11 and later."
        ),
        bytes => format!(
            " It lies between blocks in use, or at the end of an arena, so a trim would return only {bytes}. \
             Later allocations will fill it."
        ),
    };
    Some(advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In MiB. 40 of it are outside the heap.
    fn process(heap: u64, max: u64, limit: Option<u64>) -> Process {
        Process {
            resident_bytes: (heap + 40) * MIB,
            limit_bytes: limit.map(|limit| limit * MIB),
            parts: Some(Parts { heap: heap * MIB, malloc: 40 * MIB, ..Parts::default() }),
            heap: Some(Usage { bytes: heap * MIB, limit_bytes: Some(max * MIB) }),
            ..Process::default()
        }
    }

    fn advice(process: &Process, live: u64) -> String {
        Footprint::new(process, live * MIB).advice.join(" ")
    }

    #[test]
    fn a_heap_is_called_too_large_only_if_far_more_than_the_live_set_is_resident() {
        assert!(advice(&process(800, 900, None), 20).contains("-Xmx96m"));
        for (heap, live) in [(800, 200), (100, 20), (100, 150)] {
            let footprint = Footprint::new(&process(heap, 4000, None), live * MIB);
            assert!(footprint.is_ordinary(), "{footprint:?}");
            let sum: u64 = footprint.parts.iter().map(|row| row.resident_bytes).sum();
            assert_eq!(sum, footprint.resident_bytes);
        }
    }

    #[test]
    fn a_heap_that_cannot_fit_its_limit_gets_a_size_that_does() {
        assert!(advice(&process(300, 1000, Some(1000)), 200).contains("-Xmx860m"));
        assert!(advice(&process(800, 1000, Some(1000)), 700).ends_with("heap. Raise the limit."));
        assert_eq!(advice(&process(300, 750, Some(1000)), 200), "");
        let direct = Some(Usage { bytes: 500 * MIB, limit_bytes: None });
        assert!(
            advice(&Process { direct, ..process(800, 900, None) }, 20)
                .contains("MaxDirectMemorySize")
        );
    }
}
