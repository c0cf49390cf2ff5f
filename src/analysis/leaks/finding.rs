//! What `leaks` finds. These types are its JSON output.

use serde::Serialize;

use super::ending::Ending;
use super::outlook::{Confidence, Course, Growth};
use super::trend::Trend;
use crate::analysis::place::Place;
use crate::recording::{Census, Snapshot};

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub verdict: Verdict,
    /// Set if the heap was nearly full, or had run out, at the last snapshot.
    pub ending: Option<Ending>,
    /// Set if it ran out earlier, and has had room again since.
    pub ran_out_earlier: Option<Ending>,
    /// What the live heap and its classes do, whoever holds them.
    pub course: Course,
    pub heap_growth: Option<Growth>,
    /// How many snapshots are in range and fit for use.
    pub snapshots: usize,
    /// How many of those have holders.
    pub snapshots_with_holders: usize,
    /// How many were left out because their counts do not add up.
    pub snapshots_left_out: usize,
    /// The time from the first to the last.
    pub seconds: f64,
    /// When the last was taken.
    pub time_ms: u64,
    /// The live bytes in the first.
    pub first_live_bytes: u64,
    /// The live bytes in the last.
    pub live_bytes: u64,
    pub heap_max: u64,
    /// Less growth than this is not reported.
    pub min_growth_bytes: u64,
    /// The share of the latest census with holders that no holder is charged with.
    pub unattributed_share: Option<f64>,
    /// From the last snapshot on, at the rate of the live heap, if there is enough to go by.
    pub seconds_until_full: Option<f64>,
    /// The part of the live heap's growth that is in no suspect, and is not collectable.
    pub unexplained_bytes_per_hour: Option<f64>,
    /// The fastest first.
    pub suspects: Vec<Suspect>,
    /// Growth that is kept only by soft, weak or phantom references.
    pub collectable: Vec<Suspect>,
    /// Growth that may be a leak, but that the data do not prove to be one.
    pub doubts: Vec<Doubt>,
    /// The largest classes of a full heap in which nothing was seen to grow.
    pub largest: Vec<Content>,
    /// The snapshots read that have a mismatch or a note.
    pub marked: Vec<Snapshot>,
    /// The censuses with holders that the suspects rest on.
    #[serde(skip)]
    pub charges: Option<Charges>,
}

/// The first and the last census with holders, with their charges mended.
#[derive(Debug)]
pub struct Charges {
    pub first: Option<Census>,
    pub last: Census,
    /// The number of the last.
    pub snapshot: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    TooFewSnapshots,
    NoLeak,
    Leak,
    /// The heap is full, and there is no suspect.
    Full,
    /// Something grew, and there is no suspect.
    Inconclusive,
}

#[derive(Debug, Serialize)]
pub struct Doubt {
    pub reason: Reason,
    #[serde(flatten)]
    pub suspect: Suspect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// A class kept growing, but none of the fields that have it did.
    NoFieldGrows,
    /// A field grew by much at once, as a buffer does that doubles.
    Jumped,
    /// Loaders pile up in concurrent cycles, and nothing is seen to keep them.
    UnconfirmedLoaders,
    /// It grew by no more than the collector's marks may have been off by.
    WithinMargin,
}

/// Something that keeps growing: a field or, where holders do not tell, a class.
#[derive(Debug, Default, Serialize)]
pub struct Suspect {
    pub holder: Option<Holder>,
    /// The class that says best what is leaking, and how many there are of it.
    pub class: String,
    pub instances: u64,
    /// The size of all that the suspect holds.
    pub bytes: u64,
    /// Whether the figures include a share of what several fields hold.
    pub estimated: bool,
    pub growth_bytes: u64,
    pub bytes_per_hour: f64,
    /// At this suspect's rate alone.
    pub seconds_until_full: Option<f64>,
    /// The snapshot where the growth starts.
    pub since_snapshot: u64,
    /// In how many steps it rose, and out of how many.
    pub rises: usize,
    pub steps: usize,
    pub confidence: Confidence,
    pub series: Vec<Point>,
    /// The largest classes in it.
    pub contents: Vec<Content>,
    /// Where the growth is.
    pub causes: Vec<Cause>,
    /// The fields that lead to the holder, nearest first.
    pub reached_from: Vec<Holder>,
    /// Other fields that lead into the same linked structure.
    pub alternatives: Vec<Holder>,
    pub loaders: Option<LeakedLoaders>,
    /// For a class, the fields with the most of it in the latest snapshot that has holders.
    pub largest_holders: Vec<Share>,
    /// For a field, the fields of which `bytes` is the sum, each with the share that it counts.
    #[serde(skip)]
    pub shares: Vec<(Holder, f64)>,
}

impl Suspect {
    pub(super) fn new(class: &str, trend: &Trend, series: Vec<Point>) -> Self {
        Self {
            class: class.into(),
            growth_bytes: trend.growth as u64,
            bytes_per_hour: trend.per_hour,
            since_snapshot: series[trend.from].snapshot,
            rises: trend.rises,
            steps: trend.steps,
            confidence: Confidence::of(trend),
            series,
            ..Self::default()
        }
    }

    /// Gives up the share of its growth that other suspects have.
    pub(super) fn leave_out(&mut self, share: f64) {
        let theirs = (self.growth_bytes as f64 * share) as u64;
        let left = self.bytes.saturating_sub(theirs);
        self.instances = (self.instances as f64 * left as f64 / self.bytes.max(1) as f64) as u64;
        (self.bytes, self.growth_bytes) = (left, self.growth_bytes - theirs);
        self.bytes_per_hour *= 1.0 - share;
        self.estimated |= theirs > 0;
    }

    /// Takes in another suspect that is a part of the same leak.
    pub(super) fn absorb(&mut self, part: Self) {
        self.bytes += part.bytes;
        self.growth_bytes += part.growth_bytes;
        self.bytes_per_hour += part.bytes_per_hour;
        self.estimated |= part.estimated;
        self.shares.extend(part.shares);
        if self.series.iter().map(|it| it.snapshot).eq(part.series.iter().map(|it| it.snapshot)) {
            self.series.iter_mut().zip(&part.series).for_each(|(sum, it)| sum.bytes += it.bytes);
        }
        for content in part.contents {
            match self.contents.iter_mut().find(|it| it.class == content.class) {
                Some(sum) => {
                    sum.instances += content.instances;
                    sum.bytes += content.bytes;
                }
                None => self.contents.push(content),
            }
        }
        self.contents.sort_by_key(|content| std::cmp::Reverse(content.bytes));
        self.contents.truncate(super::EVIDENCE);
    }
}

#[derive(Debug, Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub place: Place,
    /// The class of the object in the field.
    pub container: String,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub snapshot: u64,
    pub time_ms: u64,
    pub bytes: u64,
}

impl Point {
    pub(super) fn series(snapshots: &[&Snapshot], values: &[f64]) -> Vec<Self> {
        let point = |(snapshot, value): (&&Snapshot, &f64)| Self {
            snapshot: snapshot.number,
            time_ms: snapshot.summary.time_ms,
            bytes: value.round() as u64,
        };
        snapshots.iter().zip(values).map(point).collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Content {
    pub class: String,
    pub instances: u64,
    pub bytes: u64,
}

impl Content {
    pub(super) fn new(class: &str) -> Self {
        Self { class: class.into(), instances: 0, bytes: 0 }
    }
}

#[derive(Debug, Serialize)]
pub struct Cause {
    /// The fields from the holder down to the one that grows. Empty if that is the holder itself.
    pub through: Vec<Holder>,
    pub bytes_per_hour: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct LeakedLoaders {
    /// The class of the loaders.
    pub loader: String,
    /// A class that each of them defines.
    pub class: String,
    pub count: u64,
    pub per_hour: f64,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub holder: Holder,
    pub instances: u64,
    pub bytes: u64,
}
