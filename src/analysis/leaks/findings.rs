//! The verdict that judged series come to. These types are the JSON of `leaks` and `hunt`.

use serde::Serialize;

use super::censuses::Censuses;
use super::ending::{Ending, Fullness};
use super::forecast::{self, Forecast, LONGEST_FORECAST, Limit};
use super::process::ProcessGrowth;
use super::rows::Content;
use super::{freed, outside};
use crate::analysis::growth::{Confidence, Evidence, Growth, Point, Reason, Suspect};
use crate::analysis::owners::Link;
use crate::analysis::trend::{Judgement, LEAST_POINTS, SLIGHT, Trend};
use crate::recording::Snapshot;

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    pub verdict: Verdict,
    /// What the suspects, the series and the figures beside it are from.
    pub verdict_from: Source,
    /// What the censuses alone come to.
    pub census_verdict: Verdict,
    pub course: Course,
    /// Set if the heap was nearly full, or had run out, at the end.
    pub ending: Option<Ending>,
    pub nearly_full: bool,
    /// Set if it ran out earlier, and has had room again since.
    pub ran_out_earlier: Option<Ending>,
    /// How many there are, and how many more were unfit.
    pub snapshots: usize,
    pub snapshots_left_out: usize,
    pub graphs: usize,
    pub graphs_left_out: usize,
    /// The live heap, its last size, and the change and the time from its first point.
    pub series: Vec<Point>,
    pub live_bytes: u64,
    pub growth_bytes: i64,
    pub seconds: f64,
    /// When the last snapshot or graph was taken.
    pub time_ms: u64,
    pub heap_max: Option<u64>,
    /// The margin of the last graph, and whether much could hide in that and the one before.
    pub uncertain_bytes: u64,
    #[serde(skip)]
    pub is_blurred: bool,
    /// Set if the live heap as a whole keeps growing.
    pub heap_growth: Option<HeapGrowth>,
    pub seconds_until_full: Option<f64>,
    /// The first limit that the suspects reach, which may be the heap's.
    pub forecast: Option<Forecast>,
    /// The whole process, if the recording has readings of it.
    pub process: Option<ProcessGrowth>,
    /// Whether the JVM has ended by itself.
    pub exited: bool,
    /// Less growth than this is not reported.
    pub min_growth_bytes: u64,
    /// If there is no leak: the fastest that could have gone unseen.
    pub ruled_out_bytes_per_hour: Option<f64>,
    pub ruled_out_native_bytes_per_hour: Option<f64>,
    /// What keeps growing, the fastest first. No two entries of the four lists share an object.
    pub suspects: Vec<Suspect>,
    pub suspects_not_shown: usize,
    /// What grew, and may or may not go on.
    pub undecided: Vec<Suspect>,
    /// What grew, and is no leak.
    pub levelled_off: Vec<Suspect>,
    /// What grew, but only soft references keep.
    pub collectable: Vec<Suspect>,
    /// Those of `undecided` that have a reason.
    pub doubts: Vec<Suspect>,
    /// The part of `growth_bytes` that none of the four lists has, and whether it goes on.
    pub unexplained_bytes: i64,
    pub unexplained_grows: bool,
    pub unexplained_bytes_per_hour: Option<f64>,
    /// The largest classes of a full heap in which nothing was seen to grow.
    pub largest: Vec<Content>,
    /// Whether allocations were sampled.
    pub sampled: bool,
    /// What the writer of the last graph wants the user to know.
    pub notes: Vec<String>,
    /// If there is no leak: what would make the process smaller.
    pub advice: Vec<String>,
    /// The snapshots read that have a mismatch or a note.
    pub marked: Vec<Snapshot>,
    /// What the graphs come to, if there are two or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Box<Findings>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    TooFewSnapshots,
    NoLeak,
    Leak,
    /// The heap or the cgroup is full, and there is no suspect.
    Full,
    /// Something grew, and there is no suspect.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    Censuses,
    Graphs,
}

/// What the heap does, whoever is to blame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Course {
    #[default]
    TooShort,
    Steady,
    Unsettled,
    Growing,
    Full,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct HeapGrowth {
    pub bytes_per_hour: f64,
    pub confidence: Confidence,
}

impl Findings {
    /// The first suspect, or else the first that may be one.
    pub fn lead(&self) -> Option<&Suspect> {
        self.suspects.first().or(self.undecided.first())
    }

    /// The entries of the four lists.
    pub fn all(&self) -> impl Iterator<Item = &Suspect> {
        let Self { suspects, undecided, levelled_off, collectable, .. } = self;
        [suspects, undecided, levelled_off, collectable].into_iter().flatten()
    }

    /// Shows only the first `top` of each list that are `chosen`. The verdict and the figures stay.
    pub fn narrow(&mut self, top: usize, chosen: &dyn Fn(&Suspect) -> bool) {
        let before = self.suspects.len();
        let Self { suspects, undecided, levelled_off, collectable, doubts, .. } = self;
        for list in [suspects, undecided, levelled_off, collectable, doubts] {
            list.retain(chosen);
            list.truncate(top);
        }
        self.suspects_not_shown += before - self.suspects.len();
        self.growth.iter_mut().for_each(|graphs| graphs.narrow(top, chosen));
    }

    pub(super) fn new(
        mut growth: Growth,
        verdict_from: Source,
        ending: Option<Ending>,
        censuses: &Censuses,
    ) -> Self {
        blame_for_filling(&mut growth, ending, censuses);
        let outside = censuses.process.as_ref().map(|process| {
            growth.entries.extend(freed::entries(&growth, &censuses.classes.series, process));
            outside::join(&mut growth, process)
        });
        // Beside a JVM in trouble, what only may be a leak is noise.
        let is_noise = |it: &Suspect| it.from == Evidence::Process && it.trend != Trend::Growing;
        growth.entries.retain(|it| ending.is_none() || !is_noise(it));
        for entry in growth.entries.iter_mut().filter(|it| censuses.ended_well && may_be_work(it)) {
            (entry.trend, entry.reason) = (Trend::Uneven, Some(Reason::EndedWell));
        }
        let (growth_bytes, seconds) = Point::change(&growth.series);
        let live_bytes = growth.series.last().map_or(0, |it| it.bytes);
        let ends = [&growth.series, &censuses.classes.series].map(|it| it.last().copied());
        let latest = ends.into_iter().flatten().max_by_key(|it| it.time_ms);
        let is_of_graphs = verdict_from == Source::Graphs;
        let mut findings = Self {
            verdict_from,
            ending,
            nearly_full: ending.is_some_and(|it| it.state.is_of_heap()),
            ran_out_earlier: censuses.ran_out_earlier,
            snapshots: censuses.snapshots,
            snapshots_left_out: censuses.classes.left_out,
            graphs: if is_of_graphs { growth.series.len() } else { 0 },
            graphs_left_out: if is_of_graphs { growth.left_out } else { 0 },
            series: growth.series.clone(),
            live_bytes,
            growth_bytes,
            seconds,
            time_ms: latest
                .map_or(censuses.process.as_ref().map_or(0, |it| it.time_ms), |it| it.time_ms),
            process: censuses.process.clone(),
            exited: censuses.exited,
            heap_max: growth.heap_max,
            uncertain_bytes: growth.uncertain_bytes,
            is_blurred: growth.narrowest_margin >= (live_bytes / 10).max(growth.least).max(1),
            min_growth_bytes: growth.least,
            sampled: growth.is_sampled,
            notes: std::mem::take(&mut growth.notes),
            marked: censuses.marked.clone(),
            ..Self::default()
        };
        let bound = findings.list(&mut growth);
        findings.conclude(&growth, bound);
        match findings.verdict {
            Verdict::Full if ending.is_some() => findings.largest = censuses.largest.clone(),
            Verdict::NoLeak => {
                findings.advice = growth.advice.clone();
                let bound = outside.filter(|it| it.is_finite());
                findings.ruled_out_native_bytes_per_hour = bound.map(|it| it * 3600.0);
            }
            _ => {}
        }
        let live_bytes = latest.map_or(0, |it| it.bytes);
        findings.seconds_until_full = findings.until_full(&growth, live_bytes);
        let heap = findings.seconds_until_full.zip(findings.heap_max);
        let heap = heap.map(|(seconds, limit_bytes)| Forecast {
            limit: Limit::Heap,
            limit_bytes,
            seconds,
        });
        let process = findings.process.as_ref().filter(|_| !findings.exited);
        findings.forecast = forecast::first(heap, live_bytes, &findings.suspects, process);
        findings
    }

    /// Sorts the entries into the four lists. Gives the fastest leak that any part of the heap may have.
    fn list(&mut self, growth: &mut Growth) -> f64 {
        // What filled a heap is what grew most, however fast.
        let rank = |it: &Suspect| match self.ending {
            Some(_) => it.judgement.gain.max(it.all_growth_bytes() as f64),
            None => it.judgement.per_second(),
        };
        growth.entries.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let mut bound = growth.rest.bound.max(self.uncertain_bytes as f64 / self.seconds);
        for entry in std::mem::take(&mut growth.entries) {
            let Judgement { bound: hidden, .. } = entry.judgement;
            if !entry.is_collectable && entry.trend != Trend::Moved && !entry.is_native() {
                bound = bound.max(if hidden.is_finite() {
                    hidden
                } else {
                    entry.judgement.per_second()
                });
            }
            match entry.trend {
                trend if trend.is_cleared() && entry.all_growth_bytes() < growth.least as i64 => {}
                _ if entry.is_collectable => self.collectable.push(entry),
                Trend::Growing => self.suspects.push(entry),
                trend if trend.is_cleared() => self.levelled_off.push(entry),
                _ => self.undecided.push(entry),
            }
        }
        self.doubts = self.undecided.iter().filter(|it| it.reason.is_some()).cloned().collect();
        self.unexplained_bytes =
            self.growth_bytes - self.all().map(|it| it.growth_bytes).sum::<i64>();
        bound
    }

    fn conclude(&mut self, growth: &Growth, bound: f64) {
        // A server is never quite still. What is too small to be sure of goes into the bound.
        let matters =
            |it: &Judgement| !it.trend.is_cleared() && it.gain >= SLIGHT * growth.least as f64;
        let is_noise = |Suspect { judgement, growth_margin_bytes, .. }: &Suspect| {
            judgement.trend != Trend::Growing && judgement.gain <= *growth_margin_bytes as f64
        };
        let is_open =
            |it: &Suspect| it.trend == Trend::Slight || matters(&it.judgement) && !is_noise(it);
        self.unexplained_grows = matters(&growth.rest);
        self.verdict = if !self.suspects.is_empty() {
            Verdict::Leak
        } else if self.ending.is_some() || self.process.as_ref().is_some_and(|it| it.at_limit) {
            Verdict::Full
        } else if self.series.len().max(self.snapshots) < LEAST_POINTS
            && !self
                .undecided
                .iter()
                .any(|it| it.from == Evidence::Process && it.trend != Trend::Slight)
        {
            Verdict::TooFewSnapshots
        } else if self.undecided.iter().any(is_open)
            || self.unexplained_grows
            || self.is_blurred
            || self.ran_out_earlier.is_some()
            || self.series.len() < LEAST_POINTS
            || !bound.is_finite()
        {
            Verdict::Inconclusive
        } else {
            self.ruled_out_bytes_per_hour = Some(bound * 3600.0);
            Verdict::NoLeak
        };
        if growth.heap.trend == Trend::Growing && matters(&growth.heap) {
            let (bytes_per_hour, points) = (growth.heap.per_second() * 3600.0, self.series.len());
            self.heap_growth =
                Some(HeapGrowth { bytes_per_hour, confidence: Confidence::of(points) });
            let listed = self.suspects.iter().chain(&self.collectable).map(|it| it.bytes_per_hour);
            self.unexplained_bytes_per_hour = Some((bytes_per_hour - listed.sum::<f64>()).max(0.0));
        }
        self.course = match self.verdict {
            _ if self.ending.is_some() => Course::Full,
            Verdict::TooFewSnapshots => Course::TooShort,
            _ if self.suspects.iter().any(|it| !it.is_native()) || self.heap_growth.is_some() => {
                Course::Growing
            }
            Verdict::NoLeak => Course::Steady,
            _ => Course::Unsettled,
        };
    }

    /// The heap fills at the suspects' rate, and at that of the rest if it grows too. If the heap is seen to
    /// grow more slowly than its suspects, something else gives way to them, and there is no telling.
    fn until_full(&self, growth: &Growth, live_bytes: u64) -> Option<f64> {
        let per_hour: f64 = self.suspects.iter().map(|it| it.bytes_per_hour).sum();
        let has_room = self.ending.is_none_or(|it| it.state == Fullness::NearlyFull);
        let is_seen = self.heap_growth.is_some() || 2.0 * growth.heap.bound * 3600.0 >= per_hour;
        let is_on_heap = per_hour * self.seconds / 3600.0 >= growth.least as f64;
        let has_points = self.series.len().max(self.snapshots) > LEAST_POINTS;
        let rest = if self.unexplained_grows { growth.rest.per_second() } else { 0.0 };
        let seconds = self.heap_max?.saturating_sub(live_bytes) as f64 / (per_hour / 3600.0 + rest);
        let is_near = seconds <= LONGEST_FORECAST * self.seconds;
        (has_room && is_seen && is_on_heap && has_points && is_near).then_some(seconds)
    }
}

/// Whether it keeps growing, but nothing shows that it would outlive the method that made it.
fn may_be_work(entry: &Suspect) -> bool {
    let root = entry.owner.path.first();
    let is_local = root.is_some_and(|it| it.kind == Link::Local);
    entry.trend == Trend::Growing
        && (matches!(entry.from, Evidence::Classes | Evidence::Process | Evidence::Freed)
            || is_local)
}

/// In a full heap all growth ends. There a leak is whatever made a tenth of the heap's last climb, which is
/// from when it last had under nine tenths of its final size.
pub(super) fn blame_for_filling(growth: &mut Growth, ending: Option<Ending>, censuses: &Censuses) {
    let end = growth
        .series
        .last()
        .filter(|_| ending.is_some_and(|it| it.is_filled) && !censuses.ended_well);
    let start = end.and_then(|end| growth.series.iter().rfind(|it| it.bytes < end.bytes / 10 * 9));
    let (Some(start), Some(end)) = (start, end) else { return };
    let least = ((end.bytes - start.bytes) / 10).max(growth.least) as i64;
    for entry in growth.entries.iter_mut().filter(|it| it.trend != Trend::Moved) {
        let from = entry.series.iter().rposition(|it| it.time_ms <= start.time_ms).unwrap_or(0);
        if Point::change(&entry.series[from..]).0 >= least {
            (entry.trend, entry.reason) = (Trend::Growing, None);
        }
    }
}
