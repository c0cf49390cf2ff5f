//! Weighs the shapes against each other.

use std::cell::OnceCell;
use std::ops::Range;

use super::fit::{self, Line, Model};
use super::judgement::{Judgement, LEAST_POINTS, Limits, Trend};
use super::shapes;

const MOST_POINTS: usize = 16;
/// The probability from which on a series is said to leak.
const SURE: f64 = 0.8;
/// What a parameter costs a curve: about the share of its plausible values that fit the data.
const OCCAM: f64 = 1.0 / 20.0;
/// A fit is no better for being closer than one part in so many of the least growth.
const RESOLUTION: f64 = 20.0;
/// A buffer that doubles waits longer each time. It is at rest only if it last rose in this share of the time.
const BUFFER_AT_REST: f64 = 0.1;

/// The rule, made ready for the series that were measured at the same times.
pub struct Rule {
    /// Of every point, in seconds.
    pub(super) all_times: Vec<f64>,
    /// The points of each stretch, and when it began.
    stretches: Vec<Range<usize>>,
    times: Vec<f64>,
    /// Most series are too flat to need them.
    models: OnceCell<Vec<Model>>,
}

impl Rule {
    /// `times` are in seconds, and in order.
    pub fn new(all_times: Vec<f64>) -> Self {
        let (all, count) = (all_times.len(), all_times.len().min(MOST_POINTS));
        let stretches =
            Vec::from_iter((0..count).map(|at| at * all / count..(at + 1) * all / count));
        let mut times = Vec::from_iter(stretches.iter().map(|it| all_times[it.start]));
        for at in 1..count {
            times[at] = times[at].max(times[at - 1] + 1e-3);
        }
        Self { all_times, stretches, times, models: OnceCell::new() }
    }

    /// `sizes` has one for each of the times.
    pub fn judge(&self, sizes: &[f64], limits: Limits) -> Judgement {
        let (Some(first), Some(last)) = (sizes.first(), sizes.last()) else {
            return Judgement { bound: f64::INFINITY, ..Judgement::default() };
        };
        let seconds = (self.all_times[sizes.len() - 1] - self.all_times[0]).max(1e-3);
        let plain = |trend, bound| Judgement { trend, gain: last - first, seconds, bound };
        let lowest = |of: &[f64]| of.iter().copied().fold(f64::MAX, f64::min);
        let range = sizes.iter().copied().fold(f64::MIN, f64::max) - lowest(sizes);
        if sizes.len() < LEAST_POINTS {
            let has_grown = last - first >= limits.least;
            return plain(if has_grown { Trend::TooShort } else { Trend::Steady }, f64::INFINITY);
        } else if range < limits.least {
            return plain(Trend::Steady, limits.least / seconds);
        }
        let lows = Vec::from_iter(self.stretches.iter().map(|it| lowest(&sizes[it.clone()])));
        let Fit { trend, model, gain, noise, .. } = self.likeliest(&lows, limits);
        let Line { slope, most } = model.line(&self.times, &lows, noise);
        let bound = most.max(limits.least / seconds);
        let falls: f64 = sizes.windows(2).map(|pair| (pair[0] - pair[1]).max(0.0)).sum();
        let rose = lows.windows(2).rposition(|pair| pair[1] - pair[0] >= limits.least);
        let has_risen_late =
            rose.is_some_and(|at| self.times[at + 1] - self.times[0] > BUFFER_AT_REST * seconds);
        let is_enlarged =
            limits.is_buffer && has_risen_late && last - first > 2.0 * falls.max(first / 6.0);
        // The lowest size of the last stretch hides a climb within it.
        let latest = self.stretches[lows.len() - 1].start;
        let above_all = last - sizes[..=latest].iter().copied().fold(f64::MIN, f64::max);
        // To clear a series that has only moved up, or ends above all else, its bound must rule out a leak of that size.
        let (early, late) = sizes.split_at(sizes.len() / 2);
        let ends_on_top = sizes[..sizes.len() - 1].iter().all(|it| last - it >= limits.least)
            && 2.0 * (last - first) >= range;
        let has_moved_up = ends_on_top || early.iter().all(|it| lowest(late) - it >= limits.least);
        match trend {
            _ if trend.is_cleared() && has_moved_up && bound * seconds >= last - first => {
                plain(Trend::TooShort, bound)
            }
            _ if trend.is_cleared() && above_all >= limits.least => {
                let bound = bound.max(above_all / seconds);
                Judgement { trend: Trend::Uneven, gain: above_all, seconds, bound }
            }
            Trend::Growing => {
                let lasted = seconds - (self.times[model.from] - self.times[0]);
                let span = self.times[lows.len() - 1] - self.times[0];
                let rate = if model.shape.curves.len() > 1 { gain / span } else { slope.max(0.0) };
                // Where the curve leaves out little, the plain difference is the more exact.
                let is_plain = last - first + 2.0 * falls < 1.5 * rate * seconds;
                let lasting = Judgement { trend, gain: rate * lasted, seconds: lasted, bound };
                if is_plain && 1.5 * (last - first) > rate * seconds {
                    plain(trend, bound)
                } else {
                    lasting
                }
            }
            _ if is_enlarged => plain(Trend::Enlarged, bound),
            Trend::LevelledOff if last - first >= limits.least => plain(trend, bound),
            _ if !trend.is_cleared() => plain(trend, bound),
            _ if falls >= limits.least => plain(Trend::Fluctuating, bound),
            _ if last - first >= limits.least => plain(Trend::LevelledOff, bound),
            _ => plain(Trend::Steady, bound),
        }
    }

    /// The best fit that has the trend of the series.
    fn likeliest(&self, lows: &[f64], limits: Limits) -> Fit<'_> {
        let floor = lows.len() as f64 * (limits.least / RESOLUTION).powi(2);
        let centred = fit::centred(lows);
        let whole = fit::dot(&centred, &centred);
        let models = self.models.get_or_init(|| {
            let shapes = shapes::library(&self.times).into_iter();
            shapes.filter_map(|it| Model::new(it, &self.times)).collect()
        });
        let fits = Vec::from_iter(models.iter().filter_map(|model| {
            let (gain, left) = model.fit(&self.times, &centred, whole)?;
            let freedom = (lows.len() - 1 - model.parameters) as f64;
            let evidence = ((whole + floor) / (left + floor)).powf(freedom / 2.0)
                * OCCAM.powi(model.parameters as i32);
            let (trend, weight) = (model.shape.trend(gain, limits)?, model.shape.prior * evidence);
            Some(Fit { trend, weight, model, gain, noise: left / freedom })
        }));
        let of = |is: fn(Trend) -> bool| fits.iter().filter(move |it| is(it.trend));
        let mass = |is| of(is).map(|it| it.weight).sum::<f64>();
        let best = |is| *of(is).max_by(|a, b| a.weight.total_cmp(&b.weight)).unwrap_or(&fits[0]);
        let (all, is_growing) = (mass(|_| true), |it| it == Trend::Growing);
        if mass(is_growing) >= SURE * all {
            return best(is_growing);
        } else if mass(Trend::is_cleared) > all / 2.0 {
            return best(Trend::is_cleared);
        }
        let open = best(|it| !it.is_cleared());
        let doubt = if lows.len() < 2 * LEAST_POINTS { Trend::TooShort } else { Trend::Uneven };
        Fit { trend: if is_growing(open.trend) { doubt } else { open.trend }, ..open }
    }
}

#[derive(Clone, Copy)]
struct Fit<'a> {
    model: &'a Model,
    trend: Trend,
    /// The posterior probability, but for a factor that all have.
    weight: f64,
    /// By how much the curve rises, and the variance of what it leaves.
    gain: f64,
    noise: f64,
}
