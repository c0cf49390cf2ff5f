//! The courses that a series may take, and how likely each is before it is seen.
//!
//! A case that the rule gets wrong is mended here, by the shape that it lacks. Time runs from 0 to 1.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::judgement::{Limits, Trend};

/// The prior probability of each family of shapes.
const FLAT: f64 = 0.25;
const WANDERS: f64 = 0.01;
const TEETH: f64 = 0.10;
const SATURATES: f64 = 0.10;
const RISES_ONCE: f64 = 0.12;
const JUMPS_TWICE: f64 = 0.04;
const JUMPS_LATE: f64 = 0.02;
const CLIMBS: f64 = 0.18;
const CLIMBS_UNEVENLY: f64 = 0.10;
const STAIRS: f64 = 0.05;
const DOUBLES: f64 = 0.03;

/// Curves whose rate is `exp(-pace * time)`. A leak keeps two thirds of its rate, or speeds up. A warm-up
/// is over when it has a thirtieth left.
const PACES_OF_LEAKS: [f64; 7] = [0.0, 0.0, 0.0, 0.4, -0.4, -1.0, -2.0];
const PACES_OF_WARM_UPS: [f64; 12] = [1.0, 1.5, 2.0, 2.5, 3.0, 3.6, 4.4, 5.5, 7.0, 9.0, 13.0, 20.0];
const PACE_AT_REST: f64 = 3.4;
/// A program works in batches, so a last point that is a little low shows no rest of less than this.
const LEAST_REST: f64 = 0.1;
/// How many periods and phases of a repeating curve are tried.
const GRID: usize = 12;

#[derive(Clone)]
pub struct Shape {
    /// What it means if its last curve rises.
    means: Trend,
    pub prior: f64,
    /// Each has a value for every point, and is fitted with a factor of its own.
    pub curves: Vec<Vec<f64>>,
    /// Points that may be anywhere: a stray one, or all those of a warm-up.
    pub ignored: Range<usize>,
    /// From this point on it does what it means.
    pub from: usize,
    /// Whether its noise adds up from point to point, as in a queue.
    pub is_walk: bool,
}

impl Shape {
    fn new(means: Trend, curves: Vec<Vec<f64>>) -> Self {
        Self { means, prior: 1.0, curves, ignored: 0..0, from: 0, is_walk: false }
    }

    /// How many points at its start are ignored.
    pub fn warm_up(&self) -> usize {
        if self.ignored.start == 0 { self.ignored.end } else { 0 }
    }

    fn follows_warm_up(&self) -> bool {
        self.warm_up() > 0 || self.curves.len() > 1 && self.means == Trend::Growing
    }

    pub fn drifts(&self) -> bool {
        self.is_walk && self.means == Trend::Growing
    }

    /// What it means if it rises by `gain`. `None` for teeth that are upside down.
    pub fn trend(&self, gain: f64, limits: Limits) -> Option<Trend> {
        let least = limits.least + if self.follows_warm_up() { 2.0 * limits.lost } else { 0.0 };
        Some(match self.means {
            Trend::Fluctuating if gain < 0.0 => return None,
            Trend::Fluctuating => Trend::Fluctuating,
            _ if gain < least && self.follows_warm_up() => Trend::LevelledOff,
            _ if gain < least => Trend::Steady,
            means => means,
        })
    }
}

/// All shapes, at these `times`. There are at least four, and no two are equal.
pub fn library(times: &[f64]) -> Vec<Shape> {
    let last = times.len() - 1;
    let clock = Vec::from_iter(times.iter().map(|it| (it - times[0]) / (times[last] - times[0])));
    // Collections come with the program's work, so its work may show better in their number.
    let count = Vec::from_iter((0..=last).map(|at| at as f64 / last as f64));
    let on_both = |family: fn(&[f64]) -> Vec<Shape>| distinct([family(&clock), family(&count)]);
    let walk = |means| vec![Shape { is_walk: true, ..Shape::new(means, Vec::new()) }];
    let flat = vec![Shape::new(Trend::Steady, Vec::new())];
    let families = [
        (FLAT, with_exceptions(flat, &clock, true)),
        (WANDERS, walk(Trend::Uneven)),
        (TEETH, on_both(teeth)),
        (SATURATES, with_exceptions(on_both(warm_ups), &clock, true)),
        (RISES_ONCE, on_both(rises)),
        (JUMPS_TWICE, two_jumps(&clock)),
        (JUMPS_LATE, with_exceptions(late_jumps(&clock), &clock, false)),
        (CLIMBS, with_exceptions(on_both(leaks), &clock, true)),
        (CLIMBS_UNEVENLY, walk(Trend::Growing)),
        (STAIRS, with_exceptions(on_both(stairs), &clock, false)),
        (DOUBLES, with_exceptions(on_both(doublings), &clock, false)),
    ];
    let scaled = |(prior, shapes): (f64, Vec<Shape>)| {
        let whole: f64 = shapes.iter().map(|it| it.prior).sum();
        shapes.into_iter().map(move |it| Shape { prior: prior * it.prior / whole, ..it })
    };
    families.into_iter().flat_map(scaled).collect()
}

/// Shapes that are the same at every point are one, with the prior of all.
fn distinct(shapes: [Vec<Shape>; 2]) -> Vec<Shape> {
    let (mut all, mut places) = (Vec::<Shape>::new(), FxHashMap::default());
    for shape in shapes.into_iter().flatten() {
        let bits = Vec::from_iter(shape.curves.iter().flatten().map(|it| it.to_bits()));
        let place = *places.entry((shape.means as u8, bits)).or_insert(all.len());
        match all.get_mut(place) {
            Some(same) => same.prior += shape.prior,
            None => all.push(shape),
        }
    }
    all
}

/// Each shape also comes after a warm-up of up to half the time, and if it `may_stray` with one stray
/// point. That is never the last: what it lacks has been freed.
fn with_exceptions(shapes: Vec<Shape>, time: &[f64], may_stray: bool) -> Vec<Shape> {
    let last = time.len() - 1;
    let warm_ups = (1..=last / 2).filter(|&end| time[end] <= 0.6).map(|end| 0..end);
    let kinds: [Vec<_>; 2] =
        [warm_ups.collect(), (1..last).filter(|_| may_stray).map(|at| at..at + 1).collect()];
    let mut all = shapes.clone();
    for (shape, kind) in shapes.iter().flat_map(|shape| kinds.iter().map(move |it| (shape, it))) {
        let prior = shape.prior / 2.0 / kind.len() as f64;
        all.extend(kind.iter().map(|it| Shape { prior, ignored: it.clone(), ..shape.clone() }));
    }
    all
}

fn curve(time: &[f64], at: impl Fn(f64) -> f64) -> Vec<Vec<f64>> {
    vec![time.iter().map(|&it| at(it)).collect()]
}

fn paced(time: &[f64], pace: f64) -> Vec<Vec<f64>> {
    curve(time, |it| if pace == 0.0 { it } else { -(-pace * it).exp_m1() / pace })
}

fn leaks(time: &[f64]) -> Vec<Shape> {
    PACES_OF_LEAKS.map(|pace| Shape::new(Trend::Growing, paced(time, pace))).into()
}

fn warm_ups(time: &[f64]) -> Vec<Shape> {
    let from = time.partition_point(|&it| it < 2.0 / 3.0);
    let means = |pace| if pace < PACE_AT_REST { Trend::Slowing } else { Trend::LevelledOff };
    PACES_OF_WARM_UPS
        .map(|pace| Shape { from, ..Shape::new(means(pace), paced(time, pace)) })
        .into()
}

/// Flat, then a straight rise, then flat again. It is at rest once it has stood still for a third of
/// the time, and twice as long as before the rise: otherwise it may be one step of a staircase. If it
/// rises to the end, for half the time or more, it is a leak that began late. A leak may also
/// go on beneath a jump, or beneath a rise at the start.
fn rises(time: &[f64]) -> Vec<Shape> {
    let last = time.len() - 1;
    let mut shapes = Vec::new();
    for (first, end) in (0..last).flat_map(|first| (first + 1..=last).map(move |end| (first, end)))
    {
        // A cache is seldom full just when it is measured.
        let ends = [0.0, 0.33, 0.67].map(|back| time[end] - back * (time[end] - time[end - 1]));
        let is_jump = end == first + 1;
        for stop in ends.into_iter().take(if is_jump { 1 } else { 3 }) {
            let (start, still) = (time[first], 1.0 - stop);
            if end == last && still > 0.0 && still < LEAST_REST {
                continue;
            }
            let (means, from) = match () {
                _ if still > 0.33
                    && still >= 2.0 * if is_jump { stop } else { start }
                    && end < last =>
                {
                    (Trend::LevelledOff, end)
                }
                _ if still == 0.0 && start <= 0.5 && end - first >= 3 => (Trend::Growing, first),
                _ if is_jump || still == 0.0 => (Trend::Uneven, 0),
                _ => (Trend::Slowing, 0),
            };
            let ramp = curve(time, |it| ((it - start) / (stop - start)).clamp(0.0, 1.0));
            // Most of what fills has begun before, and seldom is it full just at the end.
            let prior = match means {
                Trend::Growing if first > 0 => 4.0,
                _ if first == 0 || is_jump => 1.0,
                _ => 2.0 / last as f64,
            };
            if is_jump || first == 0 && stop <= 0.5 {
                let then_leaks =
                    Shape::new(Trend::Growing, [ramp.clone(), paced(time, 0.0)].concat());
                shapes.push(Shape { prior: prior / 2.0, ..then_leaks });
            }
            shapes.push(Shape { from, prior, ..Shape::new(means, ramp) });
        }
    }
    shapes
}

fn jump(time: &[f64], at: usize) -> Vec<f64> {
    time.iter().map(|&it| f64::from(it >= time[at])).collect()
}

fn late_jumps(time: &[f64]) -> Vec<Shape> {
    let late = (1..time.len()).filter(|&at| time[at] > 0.5);
    late.map(|at| Shape::new(Trend::Uneven, vec![jump(time, at)])).collect()
}

/// Of any two sizes. Equal jumps at equal distances are stairs, which spend a parameter less.
fn two_jumps(time: &[f64]) -> Vec<Shape> {
    let pairs = (2..time.len()).flat_map(|second| (1..second).map(move |first| (first, second)));
    let shape = |(first, second): (usize, usize)| {
        let (means, from) = match time[second] <= 1.0 / 3.0 {
            true => (Trend::LevelledOff, second),
            false => (Trend::Uneven, 0),
        };
        Shape { from, ..Shape::new(means, vec![jump(time, first), jump(time, second)]) }
    };
    pairs.map(shape).collect()
}

/// The number of periods that have passed at each point, for periods from `shortest` to `longest`.
fn periods(
    time: &[f64],
    shortest: f64,
    longest: f64,
    grid: usize,
) -> impl Iterator<Item = Vec<f64>> {
    (0..grid * grid).map(move |at| {
        let period = shortest * (longest / shortest).powf((at / grid) as f64 / (grid - 1) as f64);
        curve(time, |it| it / period + ((at % grid) as f64 + 0.5) / grid as f64).remove(0)
    })
}

/// Shorter teeth than these are as good as noise.
fn teeth(time: &[f64]) -> Vec<Shape> {
    let falls = |it: &Vec<f64>| it.windows(2).any(|pair| pair[1] < pair[0]);
    let teeth =
        periods(time, 0.2, 0.8, GRID).map(|it| curve(&it, f64::fract).remove(0)).filter(falls);
    teeth.map(|it| Shape::new(Trend::Fluctuating, vec![it])).collect()
}

/// A leak if it is seen to rise twice.
fn in_steps(curves: impl Iterator<Item = Vec<Vec<f64>>>) -> Vec<Shape> {
    let rises = |it: &Vec<Vec<f64>>| it[0].windows(2).filter(|pair| pair[1] > pair[0]).count();
    curves.filter(|it| rises(it) >= 2).map(|it| Shape::new(Trend::Growing, it)).collect()
}

/// A step that is one point off fits badly, so these need a finer grid.
fn stairs(time: &[f64]) -> Vec<Shape> {
    in_steps(periods(time, 0.15, 0.5, 3 * GRID).map(|it| curve(&it, f64::floor)))
}

/// A buffer that is filled at a steady rate, and replaced by a larger one whenever it is full.
fn doublings(time: &[f64]) -> Vec<Shape> {
    let grown = |factor: f64, at: usize| {
        let had = 0.01 * 100f64.powf((at / GRID) as f64 / (GRID - 1) as f64);
        let phase = ((at % GRID) as f64 + 0.5) / GRID as f64;
        curve(time, |it| factor.powf(((1.0 + it / had).log(factor) + phase).floor()))
    };
    in_steps([1.5, 2.0].into_iter().flat_map(|by| (0..GRID * GRID).map(move |at| grown(by, at))))
}
