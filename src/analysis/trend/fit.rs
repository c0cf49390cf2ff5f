//! Least squares for one shape.

use std::ops::Range;

use super::shapes::Shape;

/// The 99.5th percentile of Student's t, by its degrees of freedom from 1 on.
const STUDENT: [f64; 15] =
    [63.66, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17, 3.11, 3.05, 3.01, 2.98, 2.95];

pub struct Model {
    pub shape: Shape,
    pub parameters: usize,
    /// The first point of the part that says what the series does now.
    pub from: usize,
    /// One for each of the shape's curves. They are orthonormal, add up to 0, and are 0 at the ignored points.
    basis: Vec<Vec<f64>>,
    /// By how much that curve rises for each unit of its vector.
    rise: f64,
    /// How far the last of two curves lies along the vector of the first, for each unit of its own.
    overlap: Option<f64>,
}

/// In bytes a second.
pub struct Line {
    pub slope: f64,
    /// The upper limit of the slope's confidence interval.
    pub most: f64,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn centred(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

fn mean_without(values: &[f64], ignored: &Range<usize>) -> f64 {
    let sum = values.iter().sum::<f64>() - values[ignored.clone()].iter().sum::<f64>();
    sum / (values.len() - ignored.len()) as f64
}

/// The slope of the line that fits best, and the sum of squares of the times.
pub fn slope(times: &[f64], sizes: &[f64]) -> (f64, f64) {
    let times = centred(times);
    let spread = dot(&times, &times).max(1e-9);
    (dot(&times, sizes) / spread, spread)
}

impl Model {
    /// `None` if the points are too few for the shape, or it is flat at all of them.
    pub fn new(shape: Shape, times: &[f64]) -> Option<Self> {
        let count = times.len();
        let (mut basis, mut rise, mut overlap) = (Vec::<Vec<f64>>::new(), 0.0, None);
        // Gram and Schmidt.
        for curve in &shape.curves {
            let mean = mean_without(curve, &shape.ignored);
            let mut rest = Vec::from_iter(curve.iter().map(|it| it - mean));
            rest[shape.ignored.clone()].fill(0.0);
            for unit in &basis {
                let along = dot(unit, &rest);
                rest.iter_mut().zip(unit).for_each(|(it, unit)| *it -= along * unit);
            }
            let length = Some(dot(&rest, &rest).sqrt()).filter(|&it| it > 1e-9)?;
            let shown = || curve[shape.warm_up()..].iter().copied();
            rise = (shown().fold(f64::MIN, f64::max) - shown().fold(f64::MAX, f64::min)) / length;
            overlap = basis.last().map(|it| dot(it, curve) / length);
            rest.iter_mut().for_each(|it| *it /= length);
            basis.push(rest);
        }
        // An ignored point has a parameter of its own.
        let parameters = shape.ignored.len() + basis.len() + usize::from(shape.drifts());
        let from = shape.from.max(shape.warm_up()).min(count - 2);
        (parameters + 1 < count).then_some(Self { shape, parameters, from, basis, rise, overlap })
    }

    /// By how much the last curve rises, and the sum of squares that is left of the `whole`, for `sizes` that are [`centred`]. `None` if the
    /// first of two curves would have to fall.
    pub fn fit(&self, times: &[f64], sizes: &[f64], whole: f64) -> Option<(f64, f64)> {
        if self.shape.is_walk {
            return Some(self.fit_walk(times, sizes));
        }
        // The sizes add up to 0, so the sum of the others follows from that of the ignored ones.
        let ignored = &sizes[self.shape.ignored.clone()];
        let shift = ignored.iter().sum::<f64>().powi(2) / (sizes.len() - ignored.len()) as f64;
        let (mut left, mut before, mut last) = (whole - dot(ignored, ignored) - shift, 0.0, 0.0);
        for unit in &self.basis {
            (before, last) = (last, dot(unit, sizes));
            left -= last * last;
        }
        self.overlap
            .is_none_or(|it| before >= last * it)
            .then_some((last * self.rise, left.max(0.0)))
    }

    /// In a random walk it is the steps that are independent, and not the sizes. The factors make the
    /// two kinds of likelihood comparable.
    fn fit_walk(&self, times: &[f64], sizes: &[f64]) -> (f64, f64) {
        let steps = times.len() - 1;
        let gain = sizes[steps] - sizes[0];
        let drift = if self.shape.drifts() { gain / (times[steps] - times[0]) } else { 0.0 };
        let (mut left, mut log_gaps) = (0.0, 0.0);
        for (time, size) in times.windows(2).zip(sizes.windows(2)) {
            let gap = time[1] - time[0];
            left += (size[1] - size[0] - drift * gap).powi(2) / gap;
            log_gaps += gap.ln();
        }
        (gain, left * ((log_gaps - (times.len() as f64).ln()) / steps as f64).exp())
    }

    /// The line through the points that say what the series does now. `noise` is a variance.
    pub fn line(&self, times: &[f64], sizes: &[f64], noise: f64) -> Line {
        let (freedom, ignored) = (times.len() - 1 - self.parameters, &self.shape.ignored);
        let kept = || (self.from..times.len()).filter(|at| !ignored.contains(at));
        let [times, sizes] = [times, sizes].map(|all| Vec::from_iter(kept().map(|at| all[at])));
        let (slope, spread) = slope(&times, &sizes);
        let error = match times[..] {
            [first, .., last] if self.shape.is_walk => {
                (noise * times.len() as f64).sqrt() / (last - first)
            }
            _ => (noise / spread).sqrt(),
        };
        Line { slope, most: slope.max(0.0) + STUDENT[freedom - 1] * error }
    }
}
