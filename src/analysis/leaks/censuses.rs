//! What the censuses of a recording say: how full the heap ended, and which classes grow.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::ending::{Ending, Fullness};
use super::process::ProcessGrowth;
use super::rows::{self, Content, Row};
use super::trouble::Trouble;
use super::{loaders, sample};
use crate::analysis::deaths::times;
use crate::analysis::growth::{Evidence, Growth, Point, Reason, Suspect};
use crate::analysis::trend::{Judgement, LEAST_POINTS, Limits, Rule, Trend, least_growth};
use crate::recording::{Entry, Error, Margin, Recording, Snapshot, Tag};

/// How many snapshots are read for their classes, and for their holders.
const FOR_CLASSES: usize = 160;
const FOR_HOLDERS: usize = 48;
const MOST_LARGEST: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Censuses {
    pub(super) ending: Option<Ending>,
    pub(super) ran_out_earlier: Option<Ending>,
    /// Whether the program finished, with exit code 0 and no `OutOfMemoryError`.
    pub(super) ended_well: bool,
    /// Whether the JVM has ended by itself, with any exit code.
    pub(super) exited: bool,
    pub(super) process: Option<ProcessGrowth>,
    /// How many snapshots are fit for use.
    pub(super) snapshots: usize,
    pub(super) classes: Growth,
    /// If the recording is of an earlier release, and has enough of them up to its end.
    pub(super) holders: Option<Growth>,
    pub(super) largest: Vec<Content>,
    /// The latest snapshot read with each distinct mark.
    pub(super) marked: Vec<Snapshot>,
}

impl Censuses {
    /// Judges `range`, which is some of the recording's snapshots. `min_growth` is in bytes.
    pub fn read(
        recording: &Recording,
        range: &[Snapshot],
        min_growth: Option<u64>,
    ) -> Result<Self, Error> {
        let is_to_end = range.last() == recording.snapshots().last();
        let process = ProcessGrowth::read(recording, times(recording, range), min_growth);
        let Trouble { snapshots: range, ending, ran_out } = Trouble::read(recording, range);
        let has_died = ran_out.or(ending).is_some_and(|it| it.state != Fullness::NearlyFull);
        let has_finished = recording.entries(Tag::Exit).any(|it| matches!(it, Ok(Entry::Exit(0))));

        let exact = Vec::from_iter(range.iter().filter(|it| it.summary.mismatch.is_none()));
        let usable = if exact.len() < LEAST_POINTS { range.iter().collect() } else { exact };
        let for_classes = sample::spread(&usable, FOR_CLASSES);
        let mut censuses = Self {
            ending,
            ran_out_earlier: ran_out.filter(|_| ending.is_none()),
            ended_well: is_to_end && has_finished && !has_died,
            exited: recording.written(Tag::Exit) > 0,
            process,
            snapshots: usable.len(),
            ..Self::default()
        };
        let Some(&last) = usable.last() else { return Ok(censuses) };
        let least = least_growth(min_growth, last.bytes);
        // Loaders keep things of all sorts, and there is no telling how much, short of much of the heap.
        let are_unconfirmed = ending.is_none() && loaders::are_unconfirmed(recording, &usable)?;
        let of_loaders = if are_unconfirmed { last.summary.heap_max / 10 } else { 0 };
        let judge = |snapshots: &[&Snapshot], rows| Growth {
            left_out: range.len() - usable.len(),
            ..judge(snapshots, rows, least, of_loaders)
        };

        let classes = rows::of_classes(recording, &for_classes, least)?;
        let large = classes.iter().filter(|it| 100 * it.owner.retained_bytes >= last.bytes);
        censuses.largest = large.take(MOST_LARGEST).map(Row::content).collect();
        censuses.classes = judge(&for_classes, classes);
        let with_holders = Vec::from_iter(usable.iter().copied().filter(|it| it.has_holders));
        let mut read = sample::spread(&with_holders, FOR_HOLDERS);
        let series = live(&read);
        if ending.map_or(is_current(&series, last.summary.time_ms), |it| shows(&series, &it)) {
            censuses.holders = Some(judge(&read, rows::of_holders(recording, &read, least)?));
        }

        read.extend(for_classes);
        read.sort_by_key(|snapshot| Reverse(snapshot.number));
        let mut seen = HashSet::from([(&None, &None)]);
        read.retain(|it| seen.insert((&it.summary.mismatch, &it.summary.graph_note)));
        censuses.marked = read.into_iter().cloned().collect();
        Ok(censuses)
    }
}

/// Whether there are enough points for a trend, and they go on until about `end_ms`.
pub(super) fn is_current(series: &[Point], end_ms: u64) -> bool {
    let after = series.last().map_or(0, |last| end_ms.saturating_sub(last.time_ms));
    series.len() >= LEAST_POINTS && 3.0 * after as f64 / 1000.0 <= Point::change(series).1
}

/// Whether a series goes far enough to show what filled the heap.
pub(super) fn shows(series: &[Point], ending: &Ending) -> bool {
    series.len() > 1 && ending.is_shown_by(series[series.len() - 1])
}

fn live(snapshots: &[&Snapshot]) -> Vec<Point> {
    snapshots.iter().map(|it| Point::new(it.summary.time_ms, it.bytes as i64)).collect()
}

/// Growth of up to `of_loaders` bytes may be that of dead class loaders.
fn judge(snapshots: &[&Snapshot], rows: Vec<Row>, least: u64, of_loaders: u64) -> Growth {
    let series = live(snapshots);
    let since = |it: &Point| (it.time_ms as f64 - series[0].time_ms as f64) / 1000.0;
    let rule = Rule::new(series.iter().map(since).collect());
    let limits = Limits { least: least as f64, ..Limits::default() };
    let mut rest = Vec::from_iter(series.iter().map(|it| it.bytes as f64));
    let (heap, margin) = (rule.judge(&rest, limits), margin(snapshots));

    let mut entries = Vec::new();
    for row in rows {
        let judgement = rule.judge(&row.sizes, Limits { is_buffer: row.is_buffer(), ..limits });
        if judgement.trend == Trend::Steady {
            continue;
        }
        let judgement = after_warm_up(judgement, &series, &row.sizes, margin);
        rest.iter_mut().zip(&row.sizes).for_each(|(rest, size)| *rest -= size);
        let points =
            series.iter().zip(&row.sizes).map(|(it, &size)| Point::new(it.time_ms, size as i64));
        let trend = judgement.weighed(least as f64, margin.max(of_loaders) as f64);
        let reason = match trend {
            _ if trend.is_cleared() => None,
            _ if of_loaders > 0 && judgement.gain <= of_loaders as f64 => {
                Some(Reason::UnconfirmedLoaders)
            }
            _ if judgement.gain <= margin as f64 => Some(Reason::WithinMargin),
            Trend::Uneven | Trend::Enlarged => Some(Reason::Jumped),
            _ => None,
        };
        let from = if row.owner.holder.is_empty() { Evidence::Classes } else { Evidence::Holders };
        entries.push(Suspect {
            trend,
            reason,
            growth_objects: row.more_objects,
            growth_margin_bytes: margin,
            is_collectable: row.is_collectable,
            holds: row.holds,
            gained: row.gained,
            ..Suspect::new(from, row.owner, points.collect(), judgement)
        });
    }
    let heap_max = snapshots.last().map(|it| it.summary.heap_max).filter(|&max| max > 0);
    let rest = rule.judge(&rest, limits);
    Growth { entries, series, heap, rest, least, heap_max, ..Growth::default() }
}

/// Sizes that may be off by the `margin` leave a series in doubt that has only warmed up. Then the growth in
/// question is that since the first quarter of the time.
fn after_warm_up(whole: Judgement, series: &[Point], sizes: &[f64], margin: u64) -> Judgement {
    let (start, end) = (series[0].time_ms, series[series.len() - 1].time_ms);
    let warm = start + end.saturating_sub(start) / 4;
    let later = series.iter().zip(sizes).filter(|it| it.0.time_ms >= warm);
    let gain = later.map(|(_, size)| sizes[sizes.len() - 1] - size).fold(0.0, f64::max);
    let is_doubt = matches!(whole.trend, Trend::Uneven | Trend::Slowing);
    if !is_doubt || gain >= (margin as f64).min(whole.gain) {
        return whole;
    }
    let seconds = whole.seconds * 0.75;
    Judgement { gain, seconds, bound: whole.bound.max(gain / seconds), ..whole }
}

/// What the early snapshots usually miss, and the late ones usually take for alive.
fn margin(snapshots: &[&Snapshot]) -> u64 {
    let usual = |part: &[&Snapshot], bytes: fn(Margin) -> u64| {
        let mut all = Vec::from_iter(part.iter().map(|it| it.summary.margin.map_or(0, bytes)));
        *all.select_nth_unstable(part.len() / 2).1
    };
    let few = snapshots.len().div_ceil(5);
    usual(&snapshots[..few], |it| it.missing_bytes)
        .saturating_add(usual(&snapshots[snapshots.len() - few..], |it| it.dead_bytes))
}
