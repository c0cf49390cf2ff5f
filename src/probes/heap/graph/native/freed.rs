//! What a graph's collection has freed: the memory of objects that the program had dropped without closing.
//!
//! Those objects are not in the graph. So before the collection, the blocks that each cleaner and finalizer
//! has an address of are noted, with those that they point to.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Index, Listed};
use super::longs::Filter;
use crate::graph::Freed;
use crate::hotspot::Cleanable;
use crate::malloc::Window;

const MOST_BLOCKS: usize = 1 << 16;
/// How many pointers are followed from a cleaner's block, and how much of each block is read for that.
const DEPTH: usize = 3;
const READ_BYTES: usize = 512;
/// What is gone of no known class, or of threads, is told from so much on.
const LEAST_BYTES: u64 = 4 << 20;
const LEAST_THREADS: u64 = 4;

pub struct Before {
    pub index: Index,
    /// In the order of their addresses.
    noted: Vec<Noted>,
    /// How many cleanables each noted one stands for.
    weight: u64,
    threads: BTreeMap<String, u64>,
}

struct Noted {
    chunk: Range<usize>,
    resident: u64,
    class: Arc<str>,
    /// Whether the cleaner has its address.
    is_first: bool,
}

impl Before {
    pub fn new(index: Index, mut cleanables: Vec<Cleanable>) -> Self {
        let used = |address| {
            let found = index.find(address).filter(|it| address - it.address <= 16);
            found.filter(|it| index.is_used(it.block)).and_then(|it| index.listed(it.address))
        };
        cleanables.retain(|it| used(it.word).is_some());
        // An object has a few blocks, so a sample of the objects leaves room for all of theirs.
        let weight = cleanables.len().div_ceil(MOST_BLOCKS / 8).max(1);
        let sample = cleanables.into_iter().step_by(weight);
        let mut level = Vec::from_iter(sample.filter_map(|it| Some((used(it.word)?, it.class))));
        let (mut noted, mut seen, filter) =
            (Vec::new(), FxHashSet::default(), Filter::around(&index));
        let mut window = Window::open();
        for depth in 0..=DEPTH {
            let Some(window) = &mut window else { break };
            level.retain(|(listed, _)| seen.len() < MOST_BLOCKS && seen.insert(listed.block));
            for (listed, class) in std::mem::take(&mut level) {
                let Range { start, end } = listed.contents();
                window.enter(listed.chunk.start..end);
                let resident = window.resident(listed.chunk.clone()) as u64;
                window.scan(start..end.min(start + READ_BYTES), |_, words| {
                    let targets = words.iter().filter_map(|&word| used(filter.address(word)?));
                    let room = if depth < DEPTH { MOST_BLOCKS - level.len() } else { 0 };
                    let new = targets.filter(|it| !seen.contains(&it.block)).take(room);
                    level.extend(new.map(|it| (it, class.clone())));
                });
                noted.push(Noted { chunk: listed.chunk, resident, class, is_first: depth == 0 });
            }
        }
        noted.sort_unstable_by_key(|it| it.chunk.start);
        Self { noted, weight: weight as u64, threads: threads(), index }
    }

    /// Whether a block that is there now was there then. One that a cleaner had may have been freed, and
    /// another have taken its very place.
    pub fn had(&self, chunk: &Range<usize>) -> bool {
        self.index.has(chunk)
            && self.noted.binary_search_by_key(&chunk.start, |it| it.chunk.start).is_err()
    }

    pub fn cleanable_bytes(&self) -> u64 {
        self.weight * self.noted.iter().map(|it| it.resident).sum::<u64>()
    }

    /// Objects that are in use come and go too. So each new block makes up for one of its size that is gone.
    pub fn freed(&self, now: &Index) -> Vec<Freed> {
        let gone = Vec::from_iter(self.noted.iter().filter(|it| !now.has(&it.chunk)));
        let mut new = FxHashMap::from_iter(gone.iter().map(|it| (it.chunk.len(), 0)));
        for Listed { block, chunk, .. } in now.all().take_while(|_| !gone.is_empty()) {
            if let Some(count) = new.get_mut(&chunk.len()) {
                *count += u64::from(now.is_used(block) && !self.index.has(&chunk));
            }
        }
        // With the bytes that are gone before any are made up for.
        let mut classes = BTreeMap::<&str, (Freed, u64)>::new();
        for Noted { chunk, resident, class, is_first } in gone {
            let ((freed, all), size) =
                (classes.entry(class).or_default(), self.weight * chunk.len() as u64);
            (freed.count, *all) = (freed.count + self.weight * u64::from(*is_first), *all + size);
            match new.get_mut(&chunk.len()).filter(|count| **count >= self.weight) {
                Some(count) => *count -= self.weight,
                None => {
                    freed.resident_bytes += self.weight * resident;
                    freed.allocated_bytes += size;
                }
            }
        }
        let named = classes.into_iter().filter_map(|(class, (freed, all))| {
            let count =
                (freed.count as f64 * freed.allocated_bytes as f64 / all as f64).round() as u64;
            (count > 0).then(|| Freed { class: Some(class.into()), count, ..freed })
        });
        let mut all = Vec::from_iter(named);
        let known = now.resident_bytes + all.iter().map(|it| it.resident_bytes).sum::<u64>();
        let bytes = self.index.resident_bytes.saturating_sub(known);
        if bytes >= LEAST_BYTES {
            all.push(Freed { resident_bytes: bytes, allocated_bytes: bytes, ..Freed::default() });
        }
        let threads = threads();
        for (name, before) in &self.threads {
            let count = before.saturating_sub(threads.get(name).copied().unwrap_or(0));
            if count >= LEAST_THREADS {
                all.push(Freed { thread: Some(name.clone()), count, ..Freed::default() });
            }
        }
        all
    }
}

/// How many threads have each name up to its first number.
fn threads() -> BTreeMap<String, u64> {
    let mut threads = BTreeMap::new();
    for task in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let Ok(name) = fs::read_to_string(task.path().join("comm")) else { continue };
        let name = match name.split_once(|c: char| c.is_ascii_digit()) {
            Some((start, _)) => format!("{start}*"),
            None => name.trim_end().into(),
        };
        *threads.entry(name).or_default() += 1;
    }
    threads
}
