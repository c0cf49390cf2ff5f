//! What the rule is told of a series, and what it says.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Serialize;

/// With fewer points there is no trend.
pub const LEAST_POINTS: usize = 4;
/// Warm-up fills many small caches. Less than so many times the least growth must go on for this long.
pub const SLIGHT: f64 = 10.0;
const SLIGHT_SECONDS: f64 = 120.0;

/// Less growth than this is none: what the user has `chosen`, or else what an idle JVM drifts by.
pub fn least_growth(chosen: Option<u64>, live_bytes: u64) -> u64 {
    chosen.unwrap_or((live_bytes / 10_000).max(100_000)).max(1)
}

/// A share from 0 to 1 by which to shift the measurement with that number. Even steps could fall in with
/// a sawtooth, and show it as one long climb.
pub fn jitter(number: usize) -> f64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(number) as f64 / u64::MAX as f64
}

/// What a series does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trend {
    /// It goes on rising, or rose until the heap was full.
    Growing,
    /// The same, but by too little to tell it from warm-up in so short a time.
    Slight,
    /// It rises ever more slowly, or has only just stopped.
    Slowing,
    /// It rose in a jump or two, only of late, or with large falls between.
    Uneven,
    /// It is a buffer, and was enlarged too seldom to tell whether that will go on.
    Enlarged,
    /// It rose, and there are too few points.
    TooShort,
    LevelledOff,
    /// It rises and falls.
    Fluctuating,
    /// It has gained what another owner has lost.
    Moved,
    #[default]
    Steady,
}

impl Trend {
    /// Whether it is known to be no leak.
    pub fn is_cleared(self) -> bool {
        matches!(self, Self::LevelledOff | Self::Fluctuating | Self::Moved | Self::Steady)
    }
}

/// What is known of a series besides its sizes. Amounts are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Less growth than this is none.
    pub least: f64,
    /// The most that a size may lack. What follows a warm-up must be well above that.
    pub lost: f64,
    /// Whether it is a few arrays, which grow by being replaced.
    pub is_buffer: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Judgement {
    pub trend: Trend,
    /// The growth that the trend is about, without any warm-up or noise, and how long it took.
    pub gain: f64,
    pub seconds: f64,
    /// The fastest leak that it may have, in bytes a second. It is infinite if there are too few points.
    pub bound: f64,
}

impl Judgement {
    pub fn per_second(&self) -> f64 {
        self.gain / self.seconds.max(1e-3)
    }

    /// The trend to report, once it is known by how much the sizes may be off.
    pub fn weighed(&self, least: f64, margin: f64) -> Trend {
        match self.trend {
            Trend::Growing if self.gain <= margin => Trend::Uneven,
            Trend::Growing if self.gain < SLIGHT * least && self.seconds < SLIGHT_SECONDS => {
                Trend::Slight
            }
            trend => trend,
        }
    }
}
