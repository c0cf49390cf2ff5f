//! Calibrates the trend rule on simulated series. `--nocapture` prints the rates that the manual gives.

use hookspot::analysis::trend::{Ages, Judgement, Limits, Rule, Trend};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

const LEAST: f64 = 100_000.0;
const SECONDS: f64 = 600.0;
/// The bytes that a sample stands for.
const INTERVAL: f64 = 65_536.0;
/// How many points a series has: from a few graphs to the censuses of a long recording.
const POINTS: [usize; 10] = [4, 5, 6, 7, 9, 10, 12, 16, 40, 160];
const CLOCKS: usize = 12;
const SERIES: usize = 10;

/// What a heap does that has no leak.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Noise,
    Sawtooth,
    Step,
    TwoSteps,
    WarmUp,
    FillingCache,
    FilledBuffer,
    Churn,
    Queue,
}

const KINDS: [Kind; 9] = {
    use Kind::*;
    [Noise, Sawtooth, Step, TwoSteps, WarmUp, FillingCache, FilledBuffer, Churn, Queue]
};

struct Dice(TestRng);

impl Dice {
    fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn unit(&mut self) -> f64 {
        self.0.random_range(0.0..1.0)
    }

    /// Any order of magnitude between the two is as likely.
    fn between(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.unit())
    }

    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.unit()).sum::<f64>() - 6.0
    }

    /// Each gap is up to three times another.
    fn times(&mut self, points: usize) -> Vec<f64> {
        let mut times = vec![0.0];
        (1..points).for_each(|at| times.push(times[at - 1] + 0.5 + self.unit()));
        times.iter().map(|time| time * SECONDS / times[points - 1]).collect()
    }

    /// A sawtooth's period is at most half the time, and a warm-up is over before its end. Anything
    /// slower cannot be told from a leak, by any rule.
    fn sizes(&mut self, kind: Kind, times: &[f64]) -> Vec<f64> {
        let height = self.between(1e6, 1e8);
        let noise = height * self.between(1e-4, 0.03);
        let (period, phase) = (self.between(0.001, 0.5), self.unit());
        let (first, second, ratio) = (self.unit(), self.unit(), self.between(0.1, 10.0));
        let (pace, full) = (self.between(3.0, 30.0), 0.05 + 0.6 * self.unit());
        let (mut level, mut before) = (self.normal(), 0.0);
        let mut size = |time: f64| {
            let time = time / SECONDS;
            let share = match kind {
                Kind::Noise => self.unit(),
                Kind::Sawtooth => (time / period + phase).fract(),
                Kind::Step => f64::from(time > first),
                Kind::TwoSteps => f64::from(time > first) + ratio * f64::from(time > second),
                Kind::WarmUp => 1.0 - (-pace * time).exp(),
                Kind::FillingCache => (time / full).min(1.0),
                Kind::FilledBuffer => 2f64.powf((time.min(full / 2.0) / full + 0.02).log2().ceil()),
                Kind::Churn => 0.0,
                // It forgets its length within a period.
                Kind::Queue => {
                    let kept = (-(time - before) / period.min(0.2)).exp();
                    (level, before) =
                        (kept * level + (1.0 - kept * kept).sqrt() * self.normal(), time);
                    level / 3.0
                }
            };
            height * (2.0 + share) + noise * self.normal()
        };
        times.iter().map(|&time| size(time)).collect()
    }
}

fn judge(rule: &Rule, sizes: &[f64]) -> Judgement {
    rule.judge(sizes, Limits { least: LEAST, ..Limits::default() })
}

fn with_leak(times: &[f64], sizes: &[f64], per_second: f64) -> Vec<f64> {
    times.iter().zip(sizes).map(|(time, size)| size + per_second * time).collect()
}

/// Calls `trial` with many series' times.
fn each_clock(dice: &mut Dice, mut trial: impl FnMut(&mut Dice, &Rule, &[f64])) {
    for points in POINTS.repeat(CLOCKS) {
        let times = dice.times(points);
        let rule = Rule::new(times.clone());
        (0..SERIES).for_each(|_| trial(dice, &rule, &times));
    }
}

#[derive(Clone, Copy, Default)]
struct Share(usize, usize);

impl Share {
    fn count(&mut self, is: bool) {
        *self = Self(self.0 + usize::from(is), self.1 + 1);
    }

    fn percent(self) -> f64 {
        100.0 * self.0 as f64 / self.1 as f64
    }
}

#[test]
fn under_one_in_a_hundred_is_wrongly_called_a_leak_or_wrongly_cleared() {
    let [mut alarms, mut cleared, mut missed, mut understated] = [[Share::default(); 10]; 4];
    each_clock(&mut Dice::new(1), |dice, rule, times| {
        for (at, kind) in KINDS.into_iter().enumerate() {
            let sizes = dice.sizes(kind, times);
            let found = judge(rule, &sizes);
            // The same series with a leak of twice its bound, and another with a leak of any rate.
            let twice = judge(rule, &with_leak(times, &sizes, 2.0 * found.bound));
            let rate = dice.between(1e6, 1e9) / SECONDS;
            let any = judge(rule, &with_leak(times, &dice.sizes(kind, times), rate));
            for at in [at, KINDS.len()] {
                alarms[at].count(found.trend == Trend::Growing);
                cleared[at].count(found.trend.is_cleared());
                if found.trend.is_cleared() {
                    missed[at].count(twice.trend.is_cleared() && twice.bound < 2.0 * found.bound);
                }
                understated[at].count(any.trend.is_cleared() && 2.0 * any.bound <= rate);
            }
        }
    });
    for (at, name) in
        KINDS.map(|it| format!("{it:?}")).into_iter().chain(["all".into()]).enumerate()
    {
        let [a, b, c, d] = [alarms, cleared, missed, understated].map(|it| it[at].percent());
        println!("{name}: {a:.2}% alarms, {b:.1}% cleared; {c:.2}% and {d:.2}% of leaks cleared");
    }
    println!("{} series of each sort", alarms[KINDS.len()].1);
    for shares in [alarms, missed, understated] {
        assert!(shares[KINDS.len()].percent() < 1.0);
    }
    assert!(cleared[KINDS.len()].percent() > 60.0);
}

#[test]
fn leaks_of_every_shape_are_found() {
    let names = ["steady", "at a varying rate", "after a warm-up", "in steps", "doubling", "late"];
    let [mut found, mut cleared] = [[Share::default(); 6]; 2];
    each_clock(&mut Dice::new(2), |dice, rule, times| {
        for at in (0..names.len()).filter(|_| times.len() >= 9) {
            let (period, phase, had) =
                (dice.between(0.05, 0.4), dice.unit(), dice.between(0.02, 0.3));
            let (noise, warm_up) = (dice.between(1e-4, 0.02), dice.between(0.5, 20.0));
            let (mut sum, mut before) = (0.0, 0.0);
            let size = |time: &f64| {
                let time = time / SECONDS;
                (sum, before) = (sum + (time - before) * 2.0 * dice.unit(), time);
                let share = [
                    time,
                    sum,
                    time + warm_up * (time / period).min(1.0),
                    ((time / period) + phase).floor() * period,
                    2f64.powf(((had + time).log2() + phase).ceil() - phase),
                    (time - period).max(0.0),
                ];
                1e7 * (share[at] + noise * dice.normal())
            };
            let trend = judge(rule, &Vec::from_iter(times.iter().map(size))).trend;
            found[at].count(trend == Trend::Growing);
            cleared[at].count(trend.is_cleared());
        }
    });
    for ((name, found), cleared) in names.iter().zip(found).zip(cleared) {
        println!("{name}: {:.1}% found, {:.1}% cleared", found.percent(), cleared.percent());
    }
    assert!(found[0].percent() > 95.0 && found.iter().all(|it| it.percent() > 70.0));
}

/// A sawtooth and a cache that keeps its entries for `lifetime`, in one owner that leaks `per_second`.
fn by_ages(dice: &mut Dice, rule: &Rule, times: &[f64], per_second: f64) -> Judgement {
    let (period, phase) = (SECONDS * dice.between(0.01, 0.2), dice.unit());
    let (height, cache) = (dice.between(1e7, 1e8), dice.between(1e5, 1e8));
    let lifetime = SECONDS * dice.between(0.01, 10.0);
    // When each sample was allocated, and when it goes.
    let mut samples = Vec::new();
    for (source, rate) in [height / period, cache / lifetime, per_second].into_iter().enumerate() {
        let mut time = 0.0;
        loop {
            time -= dice.unit().max(1e-9).ln() * INTERVAL / rate;
            if time >= SECONDS {
                break;
            }
            let purged = ((time / period + phase).ceil() - phase) * period;
            samples.push((time, [purged, time + lifetime, f64::MAX][source]));
        }
    }
    let ages = |&now: &f64| {
        let alive = samples.iter().filter(|(born, gone)| *born < now && now < *gone);
        alive.fold(Ages::default(), |sum, (born, _)| sum + Ages::of(INTERVAL, born / now))
    };
    let size = |now: &f64| cache + height * (now / period + phase).fract() + per_second * now;
    let (sizes, ages) =
        (Vec::from_iter(times.iter().map(size)), Vec::from_iter(times.iter().map(ages)));
    rule.judge_ages(judge(rule, &sizes), (&sizes, &ages), (0.0, INTERVAL), LEAST)
}

#[test]
fn ages_tell_a_leak_under_teeth_from_a_cache_under_teeth() {
    let [mut alarms, mut cleared, mut found, mut understated] = [Share::default(); 4];
    let mut dice = Dice::new(3);
    for _ in 0..100 {
        let times = dice.times(10);
        let rule = Rule::new(times.clone());
        for _ in 0..SERIES {
            let trend = by_ages(&mut dice, &rule, &times, 0.0).trend;
            alarms.count(trend == Trend::Growing);
            cleared.count(trend.is_cleared());
            let rate = dice.between(5e6, 5e7) / SECONDS;
            let leak = by_ages(&mut dice, &rule, &times, rate);
            found.count(leak.trend == Trend::Growing);
            understated.count(leak.trend.is_cleared() && 2.0 * leak.bound <= rate);
        }
    }
    let [a, b, c, d] = [alarms, cleared, found, understated].map(Share::percent);
    println!("with ages: {a:.1}% alarms, {b:.1}% cleared; of leaks {c:.1}% found, {d:.1}% cleared");
    assert!(a < 1.0 && b > 80.0 && c > 70.0 && d < 1.0);
}

#[test]
fn a_steady_leak_has_its_rate_however_many_points_there_are() {
    for points in 4..200 {
        let times = Vec::from_iter((0..points).map(|at| 60.0 * at as f64));
        let found = judge(&Rule::new(times.clone()), &with_leak(&times, &vec![1e9; points], 1e4));
        assert_eq!(found.trend, Trend::Growing, "{points}");
        assert!((found.per_second() - 1e4).abs() < 1e-3, "{points}: {found:?}");
    }
}

#[test]
fn a_climb_in_the_last_stretch_of_a_long_series_is_not_cleared() {
    let sizes = Vec::from_iter((0..160).map(|at| 1e8 * (at as f64 - 150.0).max(0.0)));
    let found = judge(&Rule::new((0..160).map(f64::from).collect()), &sizes);
    assert_eq!((found.trend, found.gain), (Trend::Uneven, 9e8));
}

/// The class loaders that a real Tomcat leaked, one a second from its second second on.
#[test]
fn a_leak_in_small_steps_that_begins_just_after_the_first_point_is_found() {
    let times = [0.0, 1.68, 4.25, 7.33, 9.36, 12.13, 15.19, 17.39, 19.14];
    for loaders in [[0, 0, 3, 5, 7, 10, 12, 14, 16], [0, 0, 2, 5, 7, 10, 12, 14, 16]] {
        let sizes = loaders.map(|count| 404_400.0 * f64::from(count));
        assert_eq!(judge(&Rule::new(times.into()), &sizes).trend, Trend::Growing);
    }
}

#[test]
fn a_leak_in_batches_is_not_taken_to_have_stopped_just_before_the_end() {
    let rule = Rule::new(vec![0.0, 2.356, 5.191, 8.448, 12.344, 14.165]);
    let sizes = [4.0, 15.0, 30.0, 47.0, 67.0, 74.0].map(|batches| batches * 168_000.0);
    assert_eq!(judge(&rule, &sizes).trend, Trend::Growing);

    let (mut found, mut all) = (0, 0);
    each_clock(&mut Dice::new(5), |dice, rule, times| {
        if (5..=10).contains(&times.len()) {
            let mut batches = |time: f64| (75.0 * time / SECONDS + 2.0 * dice.unit()).floor();
            let sizes = Vec::from_iter(times.iter().map(|&it| 168_000.0 * batches(it)));
            found += usize::from(judge(rule, &sizes).trend == Trend::Growing);
            all += 1;
        }
    });
    println!("in batches: {found} of {all} found");
    assert!(100 * found >= 99 * all, "{found} of {all}");
}

#[test]
fn a_burst_of_points_is_no_levelling_off() {
    let times = [0.0, 600.0, 1200.0, 1800.0, 2400.0, 2401.0, 2402.0, 2402.0];
    let found = judge(&Rule::new(times.into()), &with_leak(&times, &[0.0; 8], 1e4));
    assert_eq!(found.trend, Trend::Growing);
}
