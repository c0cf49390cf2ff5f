//! Series of measurements, and their 95% confidence intervals.

// Each benchmark uses its own part of this.
#![allow(dead_code)]

pub const LEGEND: &str = "A figure is a median or a mean, with its 95% confidence interval in brackets. \
                          Fewer than six rounds give only a range, in parentheses.";

/// Whether the command line names `part`, or no part at all.
pub fn is_wanted(part: &str) -> bool {
    let mut parts = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    parts.peek().is_none() || parts.any(|it| it == part)
}

/// Runs `round` `count` times, and gives a series for each of its results.
pub fn rounds<const N: usize>(count: usize, mut round: impl FnMut() -> [f64; N]) -> [Vec<f64>; N] {
    let results: Vec<_> = (0..count).map(|_| round()).collect();
    std::array::from_fn(|index| results.iter().map(|result| result[index]).collect())
}

/// Runs `turn` for each of `N` peers in each of `count` rounds, and gives a series for each peer. The
/// order changes from round to round, so that neither drift nor the turn before favours one.
pub fn turns<const N: usize>(count: usize, mut turn: impl FnMut(usize) -> f64) -> [Vec<f64>; N] {
    let mut series = [const { Vec::new() }; N];
    for round in 0..count {
        for step in 0..N {
            let peer = (round / 2 + if round % 2 == 0 { step } else { N - 1 - step }) % N;
            series[peer].push(turn(peer));
        }
    }
    series
}

pub fn pairwise(ours: &[f64], theirs: &[f64], combine: fn(f64, f64) -> f64) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(&ours, &theirs)| combine(ours, theirs)).collect()
}

pub fn ratio(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    pairwise(ours, theirs, |ours, theirs| ours / theirs)
}

pub fn excess(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    pairwise(ours, theirs, |ours, theirs| ours - theirs)
}

pub fn median(series: &[f64]) -> f64 {
    let mut sorted = series.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// Shows the median. Its interval is the sign test's, which assumes nothing of the noise's shape.
pub fn show(what: &str, series: &[f64], target: &str) {
    let (mut sorted, count) = (series.to_vec(), series.len());
    sorted.sort_by(f64::total_cmp);
    // The chance that at most `below` of the values are under the true median.
    let (mut log_chance, mut sum) = (-(count as f64) * 2f64.ln(), 0.0);
    let unlikely = (0..count).take_while(|&below| {
        sum += log_chance.exp();
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
        sum <= 0.025
    });
    let bounds = match unlikely.last() {
        Some(rank) => format!("[{:.4}, {:.4}]", sorted[rank], sorted[count - 1 - rank]),
        None => format!("({:.4}, {:.4})", sorted[0], sorted[count - 1]),
    };
    println!("{what:48} {:12.4}  {bounds:26} {target}", median(series));
}

/// Shows the sum of `ours` over that of `theirs`. Unlike a median it includes a cost that few rounds
/// have. Its interval is Student's, for ten rounds or more.
pub fn show_ratio_of_sums(what: &str, ours: &[f64], theirs: &[f64], target: &str) {
    let (count, whole) = (ours.len() as f64, theirs.iter().sum::<f64>());
    let ratio = ours.iter().sum::<f64>() / whole;
    let squares: f64 = ours.iter().zip(theirs).map(|(a, b)| (a - ratio * b).powi(2)).sum();
    let error = student(count) * (squares * count / (count - 1.0)).sqrt() / whole;
    let bounds = format!("[{:.4}, {:.4}]", ratio - error, ratio + error);
    println!("{what:48} {ratio:12.4}  {bounds:26} {target}");
}

/// Shows the geometric mean of `ratios`, with Student's interval for their logarithms. Where each
/// round is off by a factor, that is narrower than the median's.
pub fn show_geometric_mean(what: &str, ratios: &[f64], target: &str) {
    let (count, logarithms) = (ratios.len() as f64, ratios.iter().map(|it| it.ln()));
    let mean = logarithms.clone().sum::<f64>() / count;
    let squares: f64 = logarithms.map(|it| (it - mean).powi(2)).sum();
    let error = student(count) * (squares / (count - 1.0) / count).sqrt();
    let bounds = format!("[{:.4}, {:.4}]", (mean - error).exp(), (mean + error).exp());
    println!("{what:48} {:12.4}  {bounds:26} {target}", mean.exp());
}

/// The standard errors in a 95% interval from that many rounds. Fewer than ten give no interval.
fn student(count: f64) -> f64 {
    if count < 10.0 {
        return f64::NAN;
    }
    1.96 + 2.8 / (count - 1.0)
}
