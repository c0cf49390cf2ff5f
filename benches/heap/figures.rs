//! Series of measurements.

/// Runs `round` `count` times, and gives a series for each of its results.
pub fn rounds<const N: usize>(count: usize, mut round: impl FnMut() -> [f64; N]) -> [Vec<f64>; N] {
    let results: Vec<_> = (0..count).map(|_| round()).collect();
    std::array::from_fn(|index| results.iter().map(|result| result[index]).collect())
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

pub fn show(what: &str, series: &[f64], target: &str) {
    let mut sorted = series.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
    let median = (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0;
    println!("{what:48} {median:10.3}  {:24} {target}", format!("[{least:.3}, {most:.3}]"));
}
