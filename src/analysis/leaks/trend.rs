//! Tells sustained growth from noise, a step, a sawtooth and a warm-up.
//!
//! A series is cut into stretches of time, and only the lowest point of each counts: what is freed
//! again is no leak. Those lows must climb, in several steps, without falling far back or slowing
//! down. If the whole series fails, later parts are tried, for a leak that follows a warm-up or
//! starts late; those must also rise clear of everything before them.
//!
//! In a heap that ends full, everything levels off for want of room. There the time before it was
//! full is tried too, and at last the mere difference that the final climb made.

use super::shapes;
use crate::recording::{GcKind, Snapshot};

/// Three rises are the least that can be called a trend.
pub const MIN_SNAPSHOTS: usize = 4;
const STRETCHES: usize = 8;
const HOUR_MS: f64 = 3_600_000.0;
/// A rise smaller than this share of the growth is no rise.
const NOTICEABLE: f64 = 0.02;

/// Sustained growth.
#[derive(Clone, Copy, Debug)]
pub struct Trend {
    /// The index of the point where it starts.
    pub from: usize,
    /// The index of its last low.
    pub to: usize,
    pub growth: f64,
    pub per_hour: f64,
    /// How many stretches were lower than the next.
    pub rises: usize,
    /// Out of how many.
    pub steps: usize,
}

/// The times of some snapshots, against which any number of series are judged.
pub struct Timeline {
    hours: Vec<f64>,
    windows: Vec<Window>,
    /// In a heap that ends full, the windows that end before it was.
    while_there_was_room: Vec<Window>,
    /// In such a heap, the start of the last tenth or more of its climb, and the top.
    final_climb: Option<(usize, usize)>,
}

struct Window {
    /// The points before it.
    before: Vec<usize>,
    points: Vec<usize>,
    stretches: Vec<Vec<usize>>,
}

impl Timeline {
    /// `full` is the live bytes at the end of the recording, if the heap was full then.
    pub fn new(snapshots: &[&Snapshot], full: Option<u64>) -> Self {
        let points: Vec<_> =
            snapshots.iter().map(|s| (s.summary.time_ms, s.summary.kind)).collect();
        let mut timeline = Self::of(&points);
        if let (Some(full), [_, .., last]) = (full, snapshots) {
            let live: Vec<f64> = snapshots.iter().map(|s| s.bytes as f64).collect();
            timeline.allow_for_filling(&live, last.bytes as f64, full as f64);
        }
        timeline
    }

    fn allow_for_filling(&mut self, live: &[f64], last: f64, full: f64) {
        let lowest = live.iter().copied().fold(f64::INFINITY, f64::min);
        let last_below = |level: f64| live.iter().rposition(|&bytes| bytes <= level);
        for share in [0.98, 0.9, 0.75] {
            let end = last_below(lowest + (full - lowest) * share).map_or(0, |at| at + 1);
            let points: Vec<usize> = (0..end).collect();
            self.while_there_was_room.extend(Window::all(&self.hours, &points));
        }
        // Snapshots that end long before the heap was full may have seen only its warm-up.
        if last >= full * 0.7 && last >= lowest * 1.02 {
            let from = last_below(last * 0.9).or(last_below(lowest)).unwrap_or(0);
            let top = last_below(last - (last - live[from]) / 20.0).unwrap_or(from) + 1;
            self.final_climb = (from < top && top < live.len()).then_some((from, top));
        }
    }

    fn of(points: &[(u64, GcKind)]) -> Self {
        // A clock that is set back must not make time run backwards.
        let mut hours = vec![0.0];
        for pair in points.windows(2) {
            let step = pair[1].0.saturating_sub(pair[0].0).clamp(1, 1 << 40);
            hours.push(hours[hours.len() - 1] + step as f64 / HOUR_MS);
        }
        let all: Vec<usize> = (0..points.len()).collect();
        let mut windows = Window::all(&hours, &all);
        // A concurrent cycle counts some dead objects that a full GC does not, and switching
        // between the two can hide a leak that either would show alone.
        for kind in [GcKind::Full, GcKind::Concurrent] {
            let own: Vec<usize> = all.iter().copied().filter(|&i| points[i].1 == kind).collect();
            let recent = own.last().is_some_and(|&last| last + 1 + all.len() / 4 >= all.len());
            if recent && own.len() < all.len() {
                windows.extend(Window::all(&hours, &own));
            }
        }
        Self { hours, windows, while_there_was_room: Vec::new(), final_climb: None }
    }

    /// The trend of `values`, one for each snapshot, if it is sustained growth of `least` or more.
    pub fn judge(&self, values: &[f64], least: f64) -> Option<Trend> {
        let lowest = values.iter().copied().fold(f64::INFINITY, f64::min);
        if values.last()? - lowest < least {
            return None;
        }
        let sustained = |values: &[f64]| {
            let whole = || self.windows.iter().find_map(|it| it.judge(&self.hours, values, least));
            let doubling = || shapes::doubling(&self.hours, values);
            self.until_full(values, least).or_else(whole).or_else(doubling)
        };
        let trend = sustained(values).or_else(|| {
            // Noise too has a worst point, so what is left must be all the more convincing.
            let mended = shapes::without_stray(values)?;
            let is_clear =
                |it: &Trend| it.rises > MIN_SNAPSHOTS + 1 || it.rises + 1 == values.len();
            let trend = sustained(&mended).filter(is_clear);
            trend.or_else(|| shapes::doubling(&self.hours, &mended))
        });
        // A full heap still creeps, and that is not the growth that filled it.
        let climb = self.in_final_climb(values, least);
        trend.filter(|it| climb.is_none_or(|climb| it.growth >= climb.growth / 2.0)).or(climb)
    }

    /// Growth that lasted as long as there was room, and has not been given back since.
    fn until_full(&self, values: &[f64], least: f64) -> Option<Trend> {
        let mut windows = self.while_there_was_room.iter();
        let trend = windows.find_map(|window| window.judge(&self.hours, values, least))?;
        let to = values.len() - 1;
        let growth = values[to] - values[trend.from];
        (growth >= trend.growth * 0.75).then_some(Trend { to, growth, ..trend })
    }

    fn in_final_climb(&self, values: &[f64], least: f64) -> Option<Trend> {
        let ((from, top), to) = (self.final_climb?, values.len() - 1);
        let growth = values[to] - values[from];
        let per_hour = growth / (self.hours[top] - self.hours[from]);
        let peak = values[..=from].iter().copied().fold(0.0, f64::max);
        let counts = growth >= least.max(values[to] / 50.0) && values[to] > peak;
        counts.then_some(Trend { from, to, growth, per_hour, rises: 1, steps: 1 })
    }
}

impl Window {
    fn all(hours: &[f64], points: &[usize]) -> Vec<Self> {
        let n = points.len();
        let mut starts = vec![0, (n / 8).max(1), (n / 4).max(1), n / 2, n * 3 / 4];
        starts.dedup();
        starts.retain(|start| start + MIN_SNAPSHOTS <= n);
        let window = |start| {
            let (before, points) = points.split_at(start);
            Self {
                before: before.into(),
                points: points.into(),
                stretches: stretches(hours, points),
            }
        };
        starts.into_iter().map(window).collect()
    }

    fn judge(&self, hours: &[f64], values: &[f64], least: f64) -> Option<Trend> {
        let lowest = |stretch: &Vec<usize>| {
            stretch.iter().copied().min_by(|&a, &b| values[a].total_cmp(&values[b]))
        };
        let all_lows: Vec<usize> = self.stretches.iter().filter_map(lowest).collect();
        let growth = values[*all_lows.last()?] - values[all_lows[0]];
        if growth <= 0.0 || growth < least {
            return None;
        }
        let rise = |pair: &[usize]| values[pair[1]] - values[pair[0]];
        let rose = |pair: &[usize]| rise(pair) > growth * NOTICEABLE;
        let lows = &all_lows[all_lows.windows(2).position(rose)?..];
        let (rises, steps) = (lows.windows(2).filter(|pair| rose(pair)).count(), lows.len() - 1);
        let sustained = rises >= MIN_SNAPSHOTS - 1
            && lows.windows(2).all(|pair| rise(pair) < growth * 0.7)
            && deepest_fall(values, &all_lows) <= growth / 4.0
            && self.stands_out_of_noise(values, growth)
            && self.clears_the_past(values, growth)
            && self.clears_its_own_teeth(values, values[all_lows[0]], growth)
            && self.keeps_pace(hours, values, lows)
            && !self.has_stalled(hours, values, growth);
        let per_hour = slope(hours, values, lows);
        (sustained && per_hour > 0.0).then_some(Trend {
            from: lows[0],
            to: lows[steps],
            growth,
            per_hour,
            rises,
            steps,
        })
    }

    /// The lowest of a few noisy points is itself noisy.
    fn stands_out_of_noise(&self, values: &[f64], growth: f64) -> bool {
        let error = |stretch: &Vec<usize>| {
            let values = || stretch.iter().map(|&i| values[i]);
            let range = values().fold(0.0, f64::max) - values().fold(f64::INFINITY, f64::min);
            range / stretch.len() as f64
        };
        let mut errors: Vec<f64> = self.stretches.iter().map(error).collect();
        errors.sort_by(f64::total_cmp);
        growth >= 4.0 * errors[errors.len() / 2]
    }

    /// Whether this is more than the latest tooth of a saw.
    fn clears_the_past(&self, values: &[f64], growth: f64) -> bool {
        let highest = |points: &[usize]| points.iter().map(|&i| values[i]).fold(0.0, f64::max);
        let past = [&self.before[..], &self.stretches[0]].concat();
        let excess = highest(&self.stretches[self.stretches.len() - 1]) - highest(&past);
        self.before.is_empty() || excess >= deepest_fall(values, &past).max(growth / 2.0)
    }

    /// Whether it has passed all that it reached before it was last near its `start`. Where snapshots
    /// come unevenly, a stretch can hide a whole tooth of a saw.
    fn clears_its_own_teeth(&self, values: &[f64], start: f64, growth: f64) -> bool {
        let highest = |points: &[usize]| points.iter().map(|&i| values[i]).fold(start, f64::max);
        let is_low = |&i: &usize| values[i] <= start + growth / 4.0;
        let (before, after) =
            self.points.split_at(self.points.iter().rposition(is_low).unwrap_or(0));
        highest(after) - highest(before) >= growth / 4.0
    }

    /// Whether the later half grows about as fast as the earlier. Any curve looks straight from
    /// close by, so a shorter window has to be straighter.
    fn keeps_pace(&self, hours: &[f64], values: &[f64], lows: &[usize]) -> bool {
        let skipped = self.before.len() as f64 / (self.before.len() + self.points.len()) as f64;
        let needed = 0.5 + 0.4 * skipped;
        let (early, late) = (&lows[..lows.len().div_ceil(2)], &lows[lows.len() / 2..]);
        let change = |of: &[f64], half: &[usize]| of[half[half.len() - 1]] - of[half[0]];
        let by_step = change(values, late) / change(values, early).max(f64::MIN_POSITIVE);
        let by_time = by_step * change(hours, early) / change(hours, late);
        // Collections follow the work done, and so do most leaks, however the pace of work varies.
        // But a change of pace can also make a warm-up look steady by one measure alone.
        let by_both = (by_time >= needed && by_step >= needed * 0.7)
            || (by_step >= needed && by_time >= needed / 3.0);
        // One measure does if it gives a straight line. At the end of a warm-up, three uneven steps
        // may lie on one by chance.
        let is_telling = self.before.is_empty() || lows.len() > MIN_SNAPSHOTS;
        let turns = || (0..values.len()).map(|turn| turn as f64).collect::<Vec<_>>();
        let is_straight_by = |axis: &[f64]| is_straight(axis, values, lows);
        by_both || (is_telling && (is_straight_by(hours) || is_straight_by(&turns())))
    }

    /// Whether it has now stood still for much longer than it ever did before.
    fn has_stalled(&self, hours: &[f64], values: &[f64], growth: f64) -> bool {
        let mut floor: Vec<f64> = self.points.iter().map(|&i| values[i]).collect();
        for at in (1..floor.len()).rev() {
            floor[at - 1] = floor[at - 1].min(floor[at]);
        }
        let (mut last_rise, mut longest_wait) = (0, 1);
        for at in 1..floor.len() {
            if floor[at] > floor[last_rise] + growth * NOTICEABLE {
                if last_rise > 0 {
                    longest_wait = longest_wait.max(at - last_rise);
                }
                last_rise = at;
            }
        }
        let end = floor.len() - 1;
        let since = |at: usize| hours[self.points[end]] - hours[self.points[at]];
        end - last_rise >= 2 * longest_wait && since(last_rise) >= since(0) / 10.0
    }
}

/// Equal stretches of time. A few points stand alone, unless they come in a burst.
fn stretches(hours: &[f64], points: &[usize]) -> Vec<Vec<usize>> {
    let start = hours[points[0]];
    let span = hours[points[points.len() - 1]] - start;
    let stretch =
        |i: usize| (((hours[i] - start) / span * STRETCHES as f64) as usize).min(STRETCHES - 1);
    let few = points.len() < 2 * STRETCHES;
    let together = |&a: &usize, &b: &usize| {
        if few { hours[b] - hours[a] < span / 100.0 } else { stretch(a) == stretch(b) }
    };
    let by_time: Vec<Vec<usize>> = points.chunk_by(together).map(Vec::from).collect();
    if by_time.len() >= if few { MIN_SNAPSHOTS } else { STRETCHES - 2 } {
        return by_time;
    }
    points.chunks((points.len() / STRETCHES).max(1)).map(Vec::from).collect()
}

/// Whether every step is within a fifth of the same rate.
fn is_straight(axis: &[f64], values: &[f64], points: &[usize]) -> bool {
    let rate = slope(axis, values, points);
    points.windows(2).all(|pair| (slope(axis, values, pair) - rate).abs() <= rate / 5.0)
}

fn deepest_fall(values: &[f64], points: &[usize]) -> f64 {
    let (mut peak, mut fall) = (0.0f64, 0.0f64);
    for &point in points {
        peak = peak.max(values[point]);
        fall = fall.max(peak - values[point]);
    }
    fall
}

/// By least squares.
fn slope(hours: &[f64], values: &[f64], points: &[usize]) -> f64 {
    let mean = |of: &[f64]| points.iter().map(|&i| of[i]).sum::<f64>() / points.len() as f64;
    let (mean_hour, mean_value) = (mean(hours), mean(values));
    let covariance = points.iter().map(|&i| (hours[i] - mean_hour) * (values[i] - mean_value));
    let variance = points.iter().map(|&i| (hours[i] - mean_hour).powi(2));
    covariance.sum::<f64>() / variance.sum::<f64>()
}

#[cfg(test)]
#[path = "trend_tests.rs"]
mod tests;
