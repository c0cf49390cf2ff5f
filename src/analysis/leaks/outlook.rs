//! What the live heap and its classes are doing. This needs no holders.

use serde::Serialize;

use super::ending::{Ending, ending, without_aftermath};
use super::trend::{MIN_SNAPSHOTS, Timeline, Trend};
use super::{Point, Suspect, classes, sample, shapes};
use crate::recording::{Error, Recording, Snapshot};

/// How many snapshots are read for their classes.
const SAMPLES: usize = 160;
/// An idle JVM drifts by less than this.
const MIN_GROWTH: u64 = 100_000;

#[derive(Debug, Default)]
pub struct Outlook {
    pub course: Course,
    pub ending: Option<Ending>,
    /// The growth of the live heap. A small leak in a restless heap shows only in `classes`.
    pub heap: Option<Growth>,
    /// The classes that keep growing, the fastest first.
    pub classes: Vec<Suspect>,
    /// Less growth than this is not reported.
    pub min_growth_bytes: u64,
    /// The names of those classes and of smaller ones that grow, those that grew most first.
    pub(super) growing: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Course {
    /// There are too few snapshots for a trend.
    #[default]
    TooShort,
    /// Neither the heap nor any class grows.
    Steady,
    /// The heap has risen lately, but not often enough for a trend.
    Unsettled,
    /// The heap or some class keeps growing.
    Growing,
    /// The heap is nearly full or has run out, whatever it did before.
    Full,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Growth {
    pub growth_bytes: u64,
    pub bytes_per_hour: f64,
    pub since_snapshot: u64,
    pub confidence: Confidence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    /// A warm-up could look the same.
    #[default]
    Low,
    Medium,
    /// It rose in six steps or more, and in nearly every step.
    High,
}

impl Confidence {
    pub(super) fn of(trend: &Trend) -> Self {
        match trend.rises {
            6.. if trend.rises * 5 >= trend.steps * 4 => Self::High,
            4.. if trend.steps >= 5 => Self::Medium,
            _ => Self::Low,
        }
    }
}

/// Judges `range`, which is some of the recording's snapshots. `min_growth` is in bytes; by default
/// it is 100 kB or a thousandth of the live heap.
pub fn outlook(
    recording: &Recording,
    range: &[Snapshot],
    min_growth: Option<u64>,
) -> Result<Outlook, Error> {
    let range = without_aftermath(recording, range);
    let snapshots = samples(&usable(range));
    let Some(last) = snapshots.last() else { return Ok(Outlook::default()) };
    let ending = ending(recording, range);
    let min_growth_bytes = min_growth.unwrap_or(MIN_GROWTH.max(last.bytes / 1000)).max(1);
    let least = min_growth_bytes as f64;
    let timeline = Timeline::new(&snapshots, ending.map(|_| last.bytes));

    // Few bytes of a small class may hold many of another.
    let mut classes = classes::suspects(recording, &snapshots, &timeline, least / 20.0)?;
    classes.sort_by_key(|class| std::cmp::Reverse(class.growth_bytes));
    let growing = classes.iter().map(|class| class.class.clone()).collect();
    classes.retain(|class| class.growth_bytes >= min_growth_bytes);
    classes.sort_by(|a, b| b.bytes_per_hour.total_cmp(&a.bytes_per_hour));

    let live: Vec<f64> = snapshots.iter().map(|snapshot| snapshot.bytes as f64).collect();
    let growth = |trend: Trend| Growth {
        growth_bytes: trend.growth as u64,
        bytes_per_hour: trend.per_hour,
        since_snapshot: Point::series(&snapshots, &live)[trend.from].snapshot,
        confidence: Confidence::of(&trend),
    };
    let heap = timeline.judge(&live, least).map(growth);
    // The sum of all that drifts in a JVM is more than any part of it.
    let noticeable = least.max(last.bytes as f64 / 50.0);
    let course = if ending.is_some() {
        Course::Full
    } else if snapshots.len() < MIN_SNAPSHOTS {
        Course::TooShort
    } else if !classes.is_empty() || heap.is_some_and(|it| it.growth_bytes as f64 >= noticeable) {
        Course::Growing
    } else if shapes::late_rise(&live).is_some_and(|rise| rise >= noticeable)
        || has_enlarged_an_array(&snapshots)
    {
        Course::Unsettled
    } else {
        Course::Steady
    };
    Ok(Outlook { course, ending, heap, classes, min_growth_bytes, growing })
}

/// Whether the heap rose by a fifth for good, with hardly any more objects, and not so long ago that
/// a buffer which doubles would have done so again.
fn has_enlarged_an_array(snapshots: &[&Snapshot]) -> bool {
    (snapshots.len().div_ceil(10).max(1)..snapshots.len()).any(|at| {
        let (before, after) = snapshots.split_at(at);
        let peak = before.iter().map(|it| it.bytes).max().unwrap_or(0);
        let rise = after.iter().map(|it| it.bytes).min().unwrap_or(0).saturating_sub(peak);
        let more_objects = after[0].instances.saturating_sub(before[at - 1].instances);
        rise > peak / 5 && more_objects < rise / MIN_GROWTH
    })
}

/// Those whose counts add up, if there are enough of them.
pub(super) fn usable(range: &[Snapshot]) -> Vec<&Snapshot> {
    let exact: Vec<&Snapshot> = range.iter().filter(|s| s.summary.mismatch.is_none()).collect();
    if exact.len() < MIN_SNAPSHOTS { range.iter().collect() } else { exact }
}

pub(super) fn samples<'a>(usable: &[&'a Snapshot]) -> Vec<&'a Snapshot> {
    sample::spread(usable, SAMPLES)
}
