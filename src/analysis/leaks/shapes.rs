//! Shapes of a series that a search for steady growth would misread.

use super::trend::Trend;

/// The least factor by which a collection or a buffer is enlarged, with some slack.
const ENLARGED: f64 = 1.4;

/// The series with its one stray point put in line, if it has just one.
///
/// A last point that is too low is never taken for a stray: memory may really have been freed.
pub fn without_stray(values: &[f64]) -> Option<Vec<f64>> {
    let n = values.len();
    if n < 5 {
        return None;
    }
    let step = |at: usize| values[at + 1] - values[at];
    let in_line = |at: usize| match at {
        0 => values[1] - step(1).max(0.0),
        _ if at == n - 1 => values[at - 1] + step(at - 2).max(0.0),
        _ => (values[at - 1] + values[at + 1]) / 2.0,
    };
    // How far the series would go up and down without the point.
    let detour = |at: usize| match at {
        0 => -2.0 * step(0),
        _ if at == n - 1 => step(at - 1) - 3.0 * step(at - 2).abs(),
        _ => step(at - 1).abs() + step(at).abs() - (values[at + 1] - values[at - 1]).abs(),
    };
    let stray = (0..n).max_by(|&a, &b| detour(a).total_cmp(&detour(b)))?;
    let size = detour(stray);
    // A high point and a low one after it look alike, so take the one that leaves less of a fall.
    let candidates = (stray.saturating_sub(1)..n.min(stray + 2)).filter(|&at| detour(at) > 0.0);
    let mended = candidates.map(|at| {
        let mut mended = values.to_vec();
        mended[at] = in_line(at);
        let fall = mended.windows(2).map(|pair| pair[0] - pair[1]).fold(0.0, f64::max);
        (fall, at == 0 || at == n - 1, mended)
    });
    let (fall, _, mended) = mended.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?;
    (fall <= size / 24.0).then_some(mended)
}

/// The points at which a series was enlarged by half or more, if it stands still at all others.
pub fn enlargements(values: &[f64]) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    for (at, pair) in (1..).zip(values.windows(2)) {
        if pair[0] > 0.0 && pair[1] >= pair[0] * ENLARGED {
            found.push(at);
        } else if (pair[1] - pair[0]).abs() > pair[0] / 50.0 {
            return None;
        }
    }
    Some(found)
}

/// The growth of a buffer that doubles. It stands still for twice as long each time, so it has
/// stopped only once the next doubling is overdue.
pub fn doubling(hours: &[f64], values: &[f64]) -> Option<Trend> {
    let steps = enlargements(values)?;
    let &[.., previous, latest] = &steps[..] else { return None };
    let (wait, end) = (hours[latest] - hours[previous], values.len() - 1);
    let is_due = latest > previous + 1 && hours[end] - hours[latest] <= 2.5 * wait;
    is_due.then(|| Trend {
        from: steps[0] - 1,
        to: end,
        growth: values[end] - values[0],
        // At each doubling its contents are as large as it was before.
        per_hour: (values[latest - 1] - values[previous - 1]) / wait,
        rises: steps.len(),
        steps: end + 1 - steps[0],
    })
}

/// By how much a series that shows no trend ends above all that it was before, if that is too much
/// to call it level. A warm-up that is dying down, a sawtooth and noise are level.
pub fn late_rise(values: &[f64]) -> Option<f64> {
    let n = values.len();
    let (before, &[next_to_last, last]) =
        (values.get(..n.checked_sub((n / 3).max(2))?)?, values.last_chunk()?);
    let peak = before.iter().copied().reduce(f64::max)?;
    let mut falls: Vec<f64> = values.windows(2).map(|pair| (pair[0] - pair[1]).max(0.0)).collect();
    falls.sort_by(f64::total_cmp);
    let noise = falls[falls.len() * 3 / 4];
    // One point alone counts only if it is far out.
    let rise = if last > peak * 1.2 { last } else { last.min(next_to_last) } - peak;
    (rise > noise && rise >= (last - values[0]) * 0.15).then_some(rise)
}
