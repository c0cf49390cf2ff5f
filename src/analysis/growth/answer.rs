//! The answer. Its fields are those of `hookspot hunt --json`, which `docs/hunt.md` describes.

use serde::Serialize;

use super::size::Size;
use crate::analysis::owners::Owner;
use crate::graph::Location;

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    pub verdict: Verdict,
    /// How many graphs it rests on.
    pub graphs: usize,
    /// How many more were unfit, because no root reached much of them.
    pub graphs_left_out: usize,
    /// From the first graph to the last.
    pub seconds: f64,
    /// In the last graph, without what only weak references or no root reach.
    pub live_bytes: u64,
    pub heap_max: Option<u64>,
    pub nearly_full: bool,
    /// The margin of the last graph.
    pub uncertain_bytes: u64,
    /// Whether growth could hide in that.
    #[serde(skip)]
    pub is_blurred: bool,
    /// How `live_bytes` changed.
    pub growth_bytes: i64,
    /// The part of that which none of the four lists has.
    pub unexplained_bytes: i64,
    /// Whether that part keeps growing.
    pub unexplained_grows: bool,
    /// Less growth than this is not reported.
    pub min_growth_bytes: u64,
    /// At the rate of all suspects together.
    pub seconds_until_full: Option<f64>,
    /// Whether allocations were sampled.
    pub sampled: bool,
    pub series: Vec<Point>,
    /// What the writer of the last graph wants the user to know.
    pub notes: Vec<String>,
    /// What keeps growing, the fastest first. No two entries of the four lists share an object.
    pub suspects: Vec<Suspect>,
    /// What grew, and may or may not go on.
    pub undecided: Vec<Suspect>,
    /// What grew and then stopped.
    pub levelled_off: Vec<Suspect>,
    /// What grew, but only soft references keep.
    pub collectable: Vec<Suspect>,
}

impl Findings {
    /// The entries of the four lists.
    pub fn all(&self) -> impl Iterator<Item = &Suspect> {
        [&self.suspects, &self.undecided, &self.levelled_off, &self.collectable]
            .into_iter()
            .flatten()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    Leak,
    NoLeak,
    #[default]
    Inconclusive,
}

/// How an owner grew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trend {
    /// To the end, and about as fast as before; or until the heap was full.
    Growing,
    /// Steadily, but by too little to tell it from warm-up in so short a time.
    Slight,
    /// Ever more slowly, or it has only just stopped.
    Slowing,
    /// In a jump or two, only of late, or with large falls between.
    Uneven,
    /// It is a buffer, and was enlarged too seldom to tell whether that will go on.
    Enlarged,
    /// There are too few graphs of it, or they span too little time.
    TooShort,
    LevelledOff,
}

/// An owner that grew.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    /// As of the last graph.
    #[serde(flatten)]
    pub owner: Owner,
    pub trend: Trend,
    /// From the first point of `series` to the last.
    pub growth_bytes: i64,
    pub growth_objects: i64,
    pub growth_native_bytes: i64,
    /// If it was too small to be remembered at first, `growth_bytes` may be too high by this much.
    pub growth_margin_bytes: u64,
    pub seconds: f64,
    pub bytes_per_hour: f64,
    pub series: Vec<Point>,
    /// The classes of which it gained the most bytes.
    pub gained: Vec<Gain>,
    /// Its live threads, if they have become more.
    pub threads: Option<Pile>,
    /// Its loaded classes, if they have become more.
    pub classes: Option<Pile>,
    /// Where what it gained was allocated, the most first.
    pub allocations: Vec<Allocation>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Point {
    pub time_ms: u64,
    pub bytes: u64,
}

impl Point {
    pub(super) fn new(time_ms: u64, size: Size) -> Self {
        Self { time_ms, bytes: size.bytes.max(0) as u64 }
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

/// Threads or classes that pile up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pile {
    pub count: u64,
    pub gained: u64,
    /// The names that gained the most, with `*` for what varies.
    pub names: Vec<Gain>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// The innermost frame that is not the JDK's, or else the innermost.
    pub site: Location,
    pub estimated_bytes: u64,
    pub samples: u64,
    /// The heaviest stack through `site`, from the allocating method outward.
    pub stack: Vec<Location>,
    pub truncated: bool,
}
