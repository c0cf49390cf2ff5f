//! What one source of sizes says has grown. `docs/leaks.md` describes the fields as JSON.

use serde::Serialize;

pub use crate::analysis::allocation::Allocation;
use crate::analysis::native::FreedByCycle;
use crate::analysis::owners::Owner;
use crate::analysis::trend::{Judgement, Trend};

/// The live heap, divided into entries and the rest.
#[derive(Clone, Debug, Default)]
pub struct Growth {
    /// All that is not steady. No two share an object.
    pub entries: Vec<Suspect>,
    /// The live heap.
    pub series: Vec<Point>,
    pub heap: Judgement,
    pub rest: Judgement,
    /// Less growth than this is none.
    pub least: u64,
    pub heap_max: Option<u64>,
    /// The margin of the last point, and the lesser of that and the one before.
    pub uncertain_bytes: u64,
    pub narrowest_margin: u64,
    /// How many graphs or snapshots were unfit.
    pub left_out: usize,
    pub is_sampled: bool,
    /// Where what is new outside the heap was allocated: blocks of `malloc`, and mappings.
    pub native_allocations: [Vec<Allocation>; 2],
    /// The bytes of those that the JVM has not allocated for its own work, if they were sampled.
    pub program_native_bytes: Option<u64>,
    /// How fast the memory grows that the program has freed and `malloc` keeps.
    pub malloc_free_per_second: f64,
    /// For each point of `series`, what its collection has freed.
    pub freed: Vec<Vec<FreedByCycle>>,
    /// What the writer of the last graph wants the user to know.
    pub notes: Vec<String>,
    /// What would make the process smaller, by that graph.
    pub advice: Vec<String>,
}

impl Growth {
    /// Where the code of a class has allocated blocks that are new.
    pub fn allocations_by(&self, class: &str) -> Vec<Allocation> {
        let is_its = |it: &&Allocation| it.stack.iter().any(|frame| frame.class == class);
        self.native_allocations[0].iter().filter(is_its).cloned().collect()
    }
}

/// Where a series comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Graphs,
    /// The holders that earlier releases stored with a census.
    Holders,
    Classes,
    /// The readings of the whole process.
    Process,
    /// What the graphs' collections have freed outside the heap.
    Freed,
}

/// Why growth is not taken for a leak, where its trend does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It rose at once.
    Jumped,
    /// Loaders accumulate in concurrent cycles, which may keep what a full GC frees.
    UnconfirmedLoaders,
    /// It grew by no more than the collector's marks may have been off by.
    WithinMargin,
    /// It may be the work of a program that has since finished.
    EndedWell,
    /// Most of it is memory that the program has freed, and that `malloc` keeps.
    Fragmented,
    /// Collections free it, but the JVM has seldom run one of its own.
    Uncollected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    #[default]
    Low,
    Medium,
    High,
}

impl Confidence {
    /// The fewer the points, the more a warm-up looks like a leak.
    pub fn of(points: usize) -> Self {
        match points {
            ..5 => Self::Low,
            5..7 => Self::Medium,
            _ => Self::High,
        }
    }
}

/// An owner, a holder or a class that grew.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    pub from: Evidence,
    /// As of the last point. Only graphs give it a path.
    #[serde(flatten)]
    pub owner: Owner,
    pub trend: Trend,
    pub reason: Option<Reason>,
    pub confidence: Confidence,
    /// From the first point of `series` to the last.
    pub growth_bytes: i64,
    pub growth_objects: i64,
    pub growth_native_bytes: i64,
    /// By how much `growth_bytes` may be too high.
    pub growth_margin_bytes: u64,
    pub seconds: f64,
    /// For a leak, without any warm-up, and without what comes and goes.
    pub bytes_per_hour: f64,
    pub native_bytes_per_hour: f64,
    pub series: Vec<Point>,
    /// The classes of which it gained the most bytes.
    pub gained: Vec<Gain>,
    /// Its live threads, if they have become more.
    pub threads: Option<Increase>,
    /// Its loaded classes, if they have become more.
    pub classes: Option<Increase>,
    /// Where what it gained was allocated, the most first.
    pub allocations: Vec<Allocation>,
    #[serde(skip)]
    pub judgement: Judgement,
    /// Whether the JVM frees it when it must.
    #[serde(skip)]
    pub is_collectable: bool,
    /// The classes of its objects, as in source code.
    #[serde(skip)]
    pub holds: Vec<String>,
}

impl Suspect {
    /// Whether most of its growth is in native memory, threads or classes, which no census weighs.
    pub fn is_off_heap(&self) -> bool {
        self.bytes_per_hour < self.judgement.per_second() * 3600.0 / 2.0
    }

    /// Whether most of its growth is in native memory.
    pub fn is_native(&self) -> bool {
        matches!(self.from, Evidence::Process | Evidence::Freed)
            || self.growth_native_bytes > self.growth_bytes.max(0)
    }

    /// What it has gained in the heap and outside it.
    pub fn all_growth_bytes(&self) -> i64 {
        self.growth_bytes + self.growth_native_bytes
    }

    /// One whose `series` is of memory outside the heap.
    pub(in crate::analysis) fn outside(
        from: Evidence,
        owner: Owner,
        series: Vec<Point>,
        judgement: Judgement,
    ) -> Self {
        let inside = Self::new(from, owner, series, judgement);
        let (growth_native_bytes, native_bytes_per_hour) =
            (inside.growth_bytes, inside.bytes_per_hour);
        Self {
            growth_bytes: 0,
            bytes_per_hour: 0.0,
            growth_native_bytes,
            native_bytes_per_hour,
            ..inside
        }
    }

    pub(in crate::analysis) fn new(
        from: Evidence,
        owner: Owner,
        series: Vec<Point>,
        judgement: Judgement,
    ) -> Self {
        let (growth_bytes, seconds) = Point::change(&series);
        Self {
            from,
            owner,
            trend: judgement.trend,
            reason: None,
            confidence: Confidence::of(series.len()),
            growth_bytes,
            growth_objects: 0,
            growth_native_bytes: 0,
            growth_margin_bytes: 0,
            seconds,
            bytes_per_hour: judgement.per_second() * 3600.0,
            native_bytes_per_hour: 0.0,
            series,
            gained: Vec::new(),
            threads: None,
            classes: None,
            allocations: Vec::new(),
            judgement,
            is_collectable: false,
            holds: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Point {
    pub time_ms: u64,
    pub bytes: u64,
}

impl Point {
    pub(in crate::analysis) fn new(time_ms: u64, bytes: i64) -> Self {
        Self { time_ms, bytes: bytes.max(0) as u64 }
    }

    /// The bytes and the seconds from the first to the last.
    pub fn change(series: &[Self]) -> (i64, f64) {
        let [first, .., last] = series else { return (0, 0.0) };
        let seconds = last.time_ms.saturating_sub(first.time_ms) as f64 / 1000.0;
        (last.bytes as i64 - first.bytes as i64, seconds)
    }
}

/// How many more there are of one name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gain {
    pub name: String,
    pub objects: i64,
    pub bytes: i64,
}

/// Threads or classes that have become more.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Increase {
    pub count: u64,
    pub gained: u64,
    /// The names that gained the most, with `*` for what varies.
    pub names: Vec<Gain>,
}
