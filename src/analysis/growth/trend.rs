//! Judges the sizes of one owner over time.

use super::Trend;

/// With less than this, growth is not called a leak, nor its absence proof of none.
pub const LEAST_GRAPHS: usize = 4;
pub const LEAST_SECONDS: f64 = 8.0;
/// Warm-up fills many small caches. Less than so many times the least growth must last this long.
const SLIGHT: f64 = 10.0;
const SLIGHT_SECONDS: f64 = 120.0;
/// From so many graphs on, one may be ignored if it lies far off.
const LEAST_FOR_OUTLIER: usize = 6;

#[derive(Clone, Copy)]
pub struct Rules {
    /// Less growth than this is none.
    pub least: f64,
    /// Set if the heap is full, which ends any growth. To have gained this much is then a leak.
    pub fatal: Option<f64>,
    /// For this much, three graphs are enough if they lie on a line.
    pub glaring: f64,
    /// The most that a graph lost, or is unsure of. An owner that replaces its objects while a graph is
    /// taken may lack this much in it.
    pub lost: f64,
}

impl Rules {
    /// The trend to report for a whole suspect, if it is worth reporting. `is_settled` says that
    /// there are enough graphs for a verdict.
    pub fn temper(self, trend: Trend, gain: f64, seconds: f64, is_settled: bool) -> Option<Trend> {
        let is_fatal = self.fatal.is_some_and(|fatal| gain >= fatal);
        match trend {
            _ if gain < self.least => None,
            _ if gain >= SLIGHT * self.least || is_fatal => Some(trend),
            Trend::Growing if seconds < SLIGHT_SECONDS => Some(Trend::Slight),
            Trend::Enlarged => None,
            Trend::Uneven | Trend::TooShort if is_settled && gain < 3.0 * self.least => None,
            _ => Some(trend),
        }
    }
}

/// Seconds, and a size.
pub type Point = (f64, f64);

/// `None` if it does not grow. `is_buffer` says that the growth is in a few arrays.
pub fn judge(points: &[Point], is_buffer: bool, rules: Rules) -> Option<Trend> {
    let gain = points.last()?.1 - points[0].1;
    if gain < rules.least {
        return None;
    } else if rules.fatal.is_some_and(|fatal| gain >= fatal) {
        return Some(Trend::Growing);
    }
    // The last graph is never the one to ignore: what it lacks has been freed.
    let others = (0..points.len() - 1).filter(|_| points.len() >= LEAST_FOR_OUTLIER);
    let without = others.map(|at| [&points[..at], &points[at + 1..]].concat());
    match std::iter::once(points.to_vec()).chain(without).find(|it| is_rising(it, rules)) {
        Some(rising) => Some(shape(&rising, is_buffer, rules)),
        None => is_drifting_up(points, rules).then_some(Trend::Uneven),
    }
}

fn falls(points: &[Point]) -> impl Iterator<Item = f64> {
    points.windows(2).map(|pair| (pair[0].1 - pair[1].1).max(0.0))
}

fn is_rising(points: &[Point], rules: Rules) -> bool {
    let gain = points[points.len() - 1].1 - points[0].1;
    gain >= rules.least && 5.0 * falls(points).sum::<f64>() <= gain
}

/// Whether all of the last third lies well above all of the first.
fn is_drifting_up(points: &[Point], rules: Rules) -> bool {
    let third = (points.len() / 3).max(2).min(points.len());
    let early = points[..third].iter().map(|it| it.1).fold(f64::MIN, f64::max);
    let late = points[points.len() - third..].iter().map(|it| it.1).fold(f64::MAX, f64::min);
    late - early >= falls(points).fold(rules.least, f64::max)
}

fn shape(points: &[Point], is_buffer: bool, rules: Rules) -> Trend {
    let ((start, first), (end, last)) = (points[0], points[points.len() - 1]);
    let (span, gain) = (end - start, last - first);
    if let [_, (time, size), _] = *points
        && span >= LEAST_SECONDS
        && gain >= rules.glaring
    {
        let (before, after) = ((size - first) / (time - start), (last - size) / (end - time));
        let is_line = after >= 0.7 * before && before >= 0.5 * after;
        return if is_line { Trend::Growing } else { Trend::TooShort };
    } else if points.len() < LEAST_GRAPHS || span < LEAST_SECONDS {
        return Trend::TooShort;
    }
    // What was there at each time, and has not been freed since.
    let mut kept = points.to_vec();
    for at in (1..kept.len()).rev() {
        kept[at - 1].1 = kept[at - 1].1.min(kept[at].1);
    }
    let is_rise = |it: &[Point]| (it[1].1 - it[0].1) * span > gain * (it[1].0 - it[0].0) / 10.0;
    let (mut rose_at, mut longest_pause, mut count) = (start, 0f64, 0);
    for pair in kept.windows(2).filter(|it| is_rise(it)) {
        longest_pause = longest_pause.max(pair[0].0 - rose_at);
        (rose_at, count) = (pair[1].0, count + 1);
    }
    let pause = end - rose_at;

    // A buffer that doubles waits twice as long each time, so a pause says little.
    if is_buffer && last >= 1.4 * first {
        return match pause <= span * 0.7 {
            true if count >= 2 && last >= 2.1 * first => Trend::Growing,
            true => Trend::Enlarged,
            false => Trend::LevelledOff,
        };
    }
    let at = |third: f64| size_at(&kept, start + span * third / 3.0);
    let [early, middle, late] = [0.0, 1.0, 2.0].map(|third| at(third + 1.0) - at(third));
    let is_fading = middle < 0.8 * early && late < 0.8 * middle && late < 0.55 * early;
    let is_within_noise = middle + late <= 2.0 * falls(points).fold(0.0, f64::max);
    // An owner may fill, stand still, and then gain a little in a step or two. The steps of the
    // filling say nothing about whether that will go on.
    let is_filled = |&at: &usize| {
        let (time, size) = kept[at];
        let is_slow = 8.0 * (last - size) * (time - start) <= (size - first) * (end - time);
        is_slow && end - time >= span * 0.3 && !is_rise(&kept[at..])
    };
    let after_filling = (1..kept.len() - 1)
        .find(is_filled)
        .filter(|&at| kept[at..].windows(2).filter(|it| is_rise(it)).count() < 3)
        .map(|at| last - kept[at].1);
    let is_within_loss = after_filling.is_some_and(|more| more <= 2.0 * rules.lost);
    if pause >= span * 0.3 || late < rules.least / 6.0 || is_within_noise || is_within_loss {
        Trend::LevelledOff
    } else if pause > 1.5 * longest_pause + span / 12.0
        || is_fading
        || late < 0.35 * early.min(middle)
    {
        Trend::Slowing
    } else if count < 3
        || after_filling.is_some()
        || middle < late / 8.0
        || middle + late < rules.least * 2.0 / 3.0
    {
        Trend::Uneven
    } else {
        Trend::Growing
    }
}

fn size_at(points: &[Point], time: f64) -> f64 {
    let next = points.partition_point(|it| it.0 < time).clamp(1, points.len() - 1);
    let ((from, before), (to, after)) = (points[next - 1], points[next]);
    before + (after - before) * ((time - from) / (to - from).max(1e-3)).clamp(0.0, 1.0)
}
