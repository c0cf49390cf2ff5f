//! Ties the growth that the censuses detect to the owners that the graphs know.
//!
//! Both measure one heap. So an owner has the trend of the class that it gained most of, unless its own
//! series has seen as much as the censuses have.

use super::censuses::is_current;
use super::findings::Findings;
use crate::analysis::growth::{Growth, Point, Suspect};
use crate::analysis::names::source_name;
use crate::analysis::trend::{Judgement, LEAST_POINTS, Trend};

/// An owner makes the growth of a class if it gains that class at such a share of the class's rate.
const SHARES: std::ops::RangeInclusive<f64> = 0.25..=2.0;
/// Three sizes that come and go rise one time in six, and the middle one is then within this share of
/// their gain from a straight line one time in twenty.
const OFF_LINE: f64 = 1.0 / 40.0;

/// How much the graphs have seen of what the censuses have.
#[derive(Clone, Copy)]
pub struct Reach {
    /// They are enough for a trend, and go on until about the end.
    is_current: bool,
    /// They span two thirds of the time.
    is_long: bool,
    /// They are too many to take a batch more or less for a bend, or the censuses are not many more.
    is_dense: bool,
}

impl Reach {
    pub fn new(graphs: &[Point], censuses: &[Point]) -> Self {
        Self {
            is_current: is_current(graphs, censuses.last().map_or(0, |it| it.time_ms)),
            is_long: 3.0 * Point::change(graphs).1 >= 2.0 * Point::change(censuses).1,
            is_dense: graphs.len() >= (censuses.len() / 2).min(2 * LEAST_POINTS),
        }
    }

    /// Whether graphs that have no suspect would have shown those of the censuses.
    pub fn covers(self, graphs: &Findings, censuses: &Findings) -> bool {
        let bound = graphs.ruled_out_bytes_per_hour.unwrap_or(f64::INFINITY);
        let is_refuted = |it: &Suspect| it.bytes_per_hour > bound;
        self.is_current && (self.is_long || censuses.suspects.iter().all(is_refuted))
    }

    pub fn is_current(self) -> bool {
        self.is_current
    }
}

/// Gives each owner in the `graphs` the trend that it has by all that is known.
pub fn attribute(mut graphs: Growth, classes: &Growth, reach: Reach) -> Growth {
    let live_bytes = graphs.series.last().map_or(0, |it| it.bytes);
    for owner in &mut graphs.entries {
        let is_growing = Judgement { trend: Trend::Growing, ..owner.judgement };
        let growing = is_growing.weighed(graphs.least as f64, owner.growth_margin_bytes as f64);
        owner.trend = match classes.series.len() {
            LEAST_POINTS.. if owner.is_off_heap() => owner.trend,
            LEAST_POINTS.. => by_class(owner, classes, reach, growing),
            _ if owner.trend == Trend::TooShort && is_steep_line(&owner.series, live_bytes) => {
                growing
            }
            _ => owner.trend,
        };
    }
    graphs
}

fn by_class(owner: &Suspect, classes: &Growth, reach: Reach, growing: Trend) -> Trend {
    let Some(gained) = owner.gained.first() else { return owner.trend };
    let rate = gained.bytes as f64 / owner.seconds.max(1e-3);
    let class = classes.entries.iter().find(|it| source_name(&it.owner.class) == gained.name);
    let (trend, bound) = class.map_or((Trend::Steady, 0.0), |it| (it.trend, it.judgement.bound));
    // What filled early may have gained as much as the class, but has no part in its later growth.
    let (bytes, seconds) = Point::change(&owner.series[(owner.series.len() - 1) / 2..]);
    let lately = bytes as f64 / seconds.max(1e-3) * gained.bytes as f64 / owner.growth_bytes as f64;
    let makes_it = class.map(|it| it.judgement.per_second()).is_some_and(|of_class| {
        SHARES.contains(&(rate / of_class)) && lately / of_class >= *SHARES.start()
    });
    let has_seen_all = reach.is_current && reach.is_long && reach.is_dense;
    match (owner.trend, trend) {
        (own @ (Trend::Moved | Trend::Slight), Trend::Growing) => own,
        (own, _) if has_seen_all && own != Trend::TooShort => own,
        (own, Trend::Growing) if makes_it && own != Trend::Growing => growing,
        (own, _) if reach.is_current || own.is_cleared() => own,
        _ if trend.is_cleared() && bound < rate => Trend::LevelledOff,
        (Trend::Growing, Trend::Slowing) => Trend::Slowing,
        (own, _) => own,
    }
}

/// With no censuses to ask, three points are enough if they are on a line, and it gains a tenth of the heap.
fn is_steep_line(series: &[Point], live_bytes: u64) -> bool {
    let [_, _, _] = series else { return false };
    let ((gain, seconds), (early, until)) = (Point::change(series), Point::change(&series[..2]));
    let off = early as f64 - gain as f64 * until / seconds;
    10 * gain >= live_bytes as i64 && off.abs() <= OFF_LINE * gain as f64
}
