//! The flags that choose classes and snapshots, which several commands share.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use hookspot::analysis::filter::{Filter, Pattern};
use hookspot::recording::{Recording, Snapshot};

use super::target;

#[derive(clap::Args, Clone, Default)]
pub struct Classes {
    /// Only classes that match, such as 'com.example.*', Session or 'byte[]'; may be repeated
    #[arg(long = "class", value_name = "PATTERN")]
    classes: Vec<Pattern>,
    /// Leave out classes that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Pattern>,
    /// Only classes of this loader: a pattern for its class, its id, or 'bootstrap'
    #[arg(long, value_name = "PATTERN")]
    loader: Option<Pattern>,
}

impl Classes {
    pub fn filter(&self) -> Filter {
        let Self { classes, exclude, loader } = self.clone();
        Filter { classes, exclude, loader }
    }
}

#[derive(clap::Args, Clone, Default)]
pub struct Range {
    /// Start at a snapshot number, a UTC time (2026-01-31T14:00:00), or this long before the
    /// latest snapshot (2h)
    #[arg(long, value_name = "WHEN")]
    from: Option<Moment>,
    /// End at a snapshot number, a UTC time, or this long before the latest snapshot
    #[arg(long, value_name = "WHEN")]
    to: Option<Moment>,
}

impl Range {
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// The snapshots in range, of which there is at least one.
    pub fn snapshots<'a>(&self, recording: &'a Recording) -> Result<&'a [Snapshot]> {
        target::snapshot(recording, None)?;
        let chosen = self.of(recording.snapshots());
        ensure!(!chosen.is_empty(), "no snapshot is in that range; `hookspot list` shows them all");
        Ok(chosen)
    }

    /// The snapshots in range, if any.
    pub fn of<'a>(&self, all: &'a [Snapshot]) -> &'a [Snapshot] {
        let latest = all.last().map_or(0, |snapshot| snapshot.summary.time_ms);
        let inside = |snapshot: &Snapshot| {
            self.from.is_none_or(|from| from.compare(snapshot, latest).is_le())
                && self.to.is_none_or(|to| to.compare(snapshot, latest).is_ge())
        };
        match (all.iter().position(inside), all.iter().rposition(inside)) {
            (Some(first), Some(last)) => &all[first..=last],
            _ => &[],
        }
    }

    /// The first and last time in range, in milliseconds, for what has no snapshot number.
    pub fn times(&self, all: &[Snapshot]) -> std::ops::RangeInclusive<u64> {
        let time = |snapshot: &Snapshot| snapshot.summary.time_ms;
        let (latest, chosen) = (all.last().map_or(0, time), self.of(all));
        let from = self.from.map_or(0, |from| {
            from.time_ms(latest).or(chosen.first().map(time)).unwrap_or(u64::MAX)
        });
        let to = self
            .to
            .map_or(u64::MAX, |to| to.time_ms(latest).or(chosen.last().map(time)).unwrap_or(0));
        from..=to
    }
}

#[derive(Clone, Copy)]
enum Moment {
    Number(u64),
    Time(Duration),
    BeforeLatest(Duration),
}

impl Moment {
    fn time_ms(self, latest_ms: u64) -> Option<u64> {
        let ms = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        match self {
            Self::Number(_) => None,
            Self::Time(time) => Some(ms(time)),
            Self::BeforeLatest(age) => Some(latest_ms.saturating_sub(ms(age))),
        }
    }

    fn compare(self, snapshot: &Snapshot, latest_ms: u64) -> std::cmp::Ordering {
        match self {
            Self::Number(number) => number.cmp(&snapshot.number),
            _ => self.time_ms(latest_ms).cmp(&Some(snapshot.summary.time_ms)),
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let time = |text: &str| {
            let time = humantime::parse_rfc3339_weak(&text.to_ascii_uppercase()).ok()?;
            time.duration_since(UNIX_EPOCH).ok()
        };
        (text.parse().ok().map(Self::Number))
            .or_else(|| time(text).map(Self::Time))
            .or_else(|| humantime::parse_duration(text).ok().map(Self::BeforeLatest))
            .ok_or("expected a snapshot number, a UTC time such as 2026-01-31T14:00:00, or an age such as 2h")
    }
}
