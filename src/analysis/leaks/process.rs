//! What the readings of the whole process say: which of its parts grow, and whether it is at its limit.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::analysis::growth::Point;
use crate::analysis::trend::{Judgement, Limits, Rule, SLIGHT, Trend};
use crate::recording::{Parts, Process, Recording, Usage};

/// How many readings are judged.
const MOST_READINGS: u64 = 160;
/// The JIT compiler and `malloc` take and keep this much as they please, or one part in so many of what is
/// outside the heap.
const LEAST_GROWTH: u64 = 4_000_000;
const LEAST_GROWTH_SHARE: u64 = 100;
/// A cgroup is at its limit with no more than one part in so many left.
const LAST_ROOM: u64 = 25;
/// Stacks that only grow deeper have a limit. So many more threads may be a leak.
const MORE_THREADS: i64 = 8;

/// A part of the resident size. No byte is in two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Area {
    /// The heap's pages, with the collector's tables.
    Heap,
    Code,
    Files,
    Metaspace,
    Stacks,
    DirectBuffers,
    Malloc,
    OtherMappings,
    Unclassified,
}

impl Area {
    const ALL: [Self; 9] = [
        Self::Heap,
        Self::Code,
        Self::Files,
        Self::Metaspace,
        Self::Stacks,
        Self::DirectBuffers,
        Self::Malloc,
        Self::OtherMappings,
        Self::Unclassified,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "the heap's pages",
            Self::Code => "compiled code",
            Self::Files => "mapped files",
            Self::Metaspace => "metaspace",
            Self::Stacks => "thread stacks",
            Self::DirectBuffers => "direct buffers",
            Self::Malloc => "memory from malloc",
            Self::OtherMappings => "memory from mmap",
            Self::Unclassified => "unclassified memory",
        }
    }

    /// The JDK zeroes a direct buffer, so all of it is resident. It is in `malloc`, or in the mappings of an
    /// allocator that has taken the place of that.
    fn bytes(self, reading: &Process) -> u64 {
        let Parts { heap, gc_tables, metaspace, code, stacks, malloc, other_mappings, files } =
            reading.parts.unwrap_or_default();
        let direct = reading.direct.map_or(0, |it| it.bytes).min(malloc + other_mappings);
        let mapped_direct = if direct > malloc { direct.min(other_mappings) } else { 0 };
        match self {
            Self::Heap => heap + gc_tables,
            Self::Code => code,
            Self::Files => files,
            Self::Metaspace => metaspace,
            Self::Stacks => stacks,
            Self::DirectBuffers => direct,
            Self::Malloc => malloc - (direct - mapped_direct),
            Self::OtherMappings => other_mappings - mapped_direct,
            Self::Unclassified => reading.unclassified_bytes(),
        }
    }
}

/// The JSON of `process` in `leaks` and `hunt`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessGrowth {
    /// As of the last reading.
    pub time_ms: u64,
    pub resident_bytes: u64,
    pub limit_bytes: Option<u64>,
    pub cgroup_bytes: Option<u64>,
    pub at_limit: bool,
    pub metaspace: Option<Usage>,
    pub direct: Option<Usage>,
    pub heap: Option<Usage>,
    pub threads: u64,
    /// From the first reading on.
    pub growth_bytes: i64,
    pub growth_threads: i64,
    pub collections: Option<u64>,
    pub seconds: f64,
    pub series: Vec<Point>,
    /// Less growth than this is none.
    pub min_growth_bytes: u64,
    /// Those that have gained most come first.
    pub parts: Vec<PartGrowth>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartGrowth {
    pub kind: Area,
    pub resident_bytes: u64,
    pub growth_bytes: i64,
    pub trend: Trend,
    /// Whether it cannot leak: its size has a limit that the JVM sets, or the kernel takes it back.
    pub bounded: bool,
    #[serde(skip)]
    pub series: Vec<Point>,
    #[serde(skip)]
    pub judgement: Judgement,
}

impl ProcessGrowth {
    /// `None` if there is no reading in those `times`. `min_growth` may raise the least growth.
    pub(super) fn read(
        recording: &Recording,
        times: RangeInclusive<u64>,
        min_growth: Option<u64>,
    ) -> Option<Self> {
        let all = Vec::from_iter(recording.processes().filter(|it| times.contains(&it.time_ms)));
        let last = all.last()?;
        let has_parts = all.iter().any(|it| it.parts.is_some());
        let readings = spread(all.iter().filter(|it| it.parts.is_some() == has_parts).collect());
        let points = |bytes: &dyn Fn(&Process) -> u64| {
            Vec::from_iter(readings.iter().map(|it| Point::new(it.time_ms, bytes(it) as i64)))
        };
        let (first, latest) = (readings[0], readings[readings.len() - 1]);
        let since = |it: &&Process| it.time_ms.saturating_sub(first.time_ms) as f64 / 1000.0;
        let rule = Rule::new(readings.iter().map(since).collect());
        let outside = latest.resident_bytes.saturating_sub(Area::Heap.bytes(latest));
        let least = LEAST_GROWTH.max(outside / LEAST_GROWTH_SHARE).max(min_growth.unwrap_or(0));
        let growth_threads = last.threads as i64 - first.threads as i64;

        let part = |kind: Area| {
            let series = points(&|it| kind.bytes(it));
            let sizes = Vec::from_iter(series.iter().map(|it| it.bytes as f64));
            let judgement = rule.judge(&sizes, Limits { least: least as f64, ..Limits::default() });
            PartGrowth {
                kind,
                resident_bytes: kind.bytes(latest),
                growth_bytes: Point::change(&series).0,
                trend: judgement.weighed(least as f64, 0.0),
                bounded: matches!(kind, Area::Heap | Area::Code | Area::Files)
                    || kind == Area::Stacks && growth_threads < MORE_THREADS,
                series,
                judgement,
            }
        };
        let mut parts = Vec::from(Area::ALL.map(part));
        parts.sort_by_key(|it| -it.growth_bytes);
        let mut series = points(&|it| it.resident_bytes);
        if last.time_ms > latest.time_ms {
            series.push(Point::new(last.time_ms, last.resident_bytes as i64));
        }
        let (growth_bytes, seconds) = Point::change(&series);
        let room = last.limit_bytes.zip(last.cgroup_bytes);
        let mut process = Self {
            time_ms: last.time_ms,
            resident_bytes: last.resident_bytes,
            limit_bytes: last.limit_bytes,
            cgroup_bytes: last.cgroup_bytes,
            at_limit: room.is_some_and(|(limit, used)| used >= limit - limit / LAST_ROOM),
            metaspace: last.metaspace.or(latest.metaspace),
            direct: last.direct.or(latest.direct),
            heap: last.heap.or(latest.heap),
            threads: last.threads,
            growth_bytes,
            growth_threads,
            collections: last
                .collections
                .zip(first.collections)
                .map(|it| it.0.saturating_sub(it.1)),
            seconds,
            series,
            min_growth_bytes: least,
            parts,
        };
        process.blame_for_filling();
        Some(process)
    }

    pub fn part(&self, kind: Area) -> Option<&PartGrowth> {
        self.parts.iter().find(|it| it.kind == kind)
    }

    /// Whether a part has gained too much for a warm-up.
    pub fn is_much(&self, bytes: f64) -> bool {
        bytes >= SLIGHT * self.min_growth_bytes as f64
    }

    /// At the limit all growth ends. There a part keeps growing if it has gained much, and made a quarter of
    /// the climb through the last fifth of the resident size.
    fn blame_for_filling(&mut self) {
        let start = self.series.iter().rfind(|it| it.bytes < self.resident_bytes / 5 * 4);
        let Some(&start) = start.filter(|_| self.at_limit) else { return };
        let least = (self.resident_bytes - start.bytes) as i64 / 4;
        for at in 0..self.parts.len() {
            let PartGrowth { series, growth_bytes, .. } = &self.parts[at];
            let from = series.iter().rposition(|it| it.time_ms <= start.time_ms).unwrap_or(0);
            if Point::change(&series[from..]).0 >= least && self.is_much(*growth_bytes as f64) {
                self.parts[at].trend = Trend::Growing;
            }
        }
    }
}

/// Readings crowd where much happens. This keeps the first, and the last of each stretch of time.
fn spread(mut readings: Vec<&Process>) -> Vec<&Process> {
    let start = readings[0].time_ms;
    let span = readings[readings.len() - 1].time_ms.saturating_sub(start);
    let stretch =
        |it: &Process| it.time_ms.saturating_sub(start).div_ceil(span / MOST_READINGS + 1);
    readings.reverse();
    readings.dedup_by_key(|it| stretch(it));
    readings.reverse();
    readings
}
