use super::*;

fn judge_at(minutes: &[u64], values: &[f64]) -> Option<Trend> {
    let points: Vec<_> = minutes.iter().map(|minute| (minute * 60_000, GcKind::Full)).collect();
    Timeline::of(&points).judge(values, 0.001)
}

fn judge(values: &[f64]) -> Option<Trend> {
    judge_at(&(0..values.len() as u64).map(|i| i * 60).collect::<Vec<_>>(), values)
}

fn series(n: usize, mut value: impl FnMut(f64) -> f64) -> Vec<f64> {
    (0..n).map(|i| value(i as f64)).collect()
}

/// Uniform in 0..1, and the same in every run.
fn noise(mut state: u64) -> impl FnMut() -> f64 {
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f64 / (1 << 24) as f64
    }
}

const LENGTHS: [usize; 7] = [6, 8, 11, 16, 31, 64, 128];

#[test]
fn steady_growth_gives_its_rate() {
    for n in 4..130 {
        let trend = judge(&series(n, |i| 1000.0 + 3.0 * i)).unwrap();
        assert!((trend.per_hour - 3.0).abs() < 1e-6, "{n}: {trend:?}");
    }
    assert!(judge(&[1.0, 2.0, 3.0]).is_none());
}

#[test]
fn growth_counts_after_a_warm_up_or_a_quiet_start() {
    for n in LENGTHS {
        let after_warm_up = judge(&series(n, |i| i + if i > 0.0 { 5000.0 } else { 0.0 })).unwrap();
        assert!((after_warm_up.per_hour - 1.0).abs() < 0.01, "{n}");
        let late = judge(&series(n, |i| 50.0 + (i - (n / 2 - 1) as f64).max(0.0))).unwrap();
        assert!((late.per_hour - 1.0).abs() < 0.2, "{n}: {late:?}");
    }
}

#[test]
fn growth_counts_in_steps_under_a_saw_and_despite_a_spike() {
    assert!(judge(&[1.0, 2.0, 2.0, 4.0, 4.0, 4.0, 4.0, 8.0]).is_some());
    assert!(judge(&series(128, |i| i + 40.0 * (i % 7.0))).is_some());
    assert!(judge(&series(64, |i| if i == 30.0 { 1e6 } else { i })).is_some());
    // It grows by day only, and it is night.
    assert!(judge(&series(120, |i| (i / 24.0).floor() * 12.0 + (i % 24.0).min(12.0))).is_some());
}

#[test]
fn a_burst_of_snapshots_is_no_levelling_off() {
    let minutes = [0, 600, 1200, 1800, 2400, 2401, 2402, 2403];
    assert!(judge_at(&minutes, &minutes.map(|minute| minute as f64)).is_some());
}

#[test]
fn uneven_timing_hides_no_leak_and_makes_none() {
    let minutes = [0, 60, 120, 180, 190, 200, 210, 220];
    assert_eq!(judge_at(&minutes, &minutes.map(|minute| minute as f64)).unwrap().from, 0);
    assert!(judge_at(&minutes, &series(8, |i| i)).is_some());
    assert!(judge_at(&minutes, &series(8, |i| 1.0 - (-i / 2.0).exp())).is_none());
}

#[test]
fn alternating_kinds_of_collection_hide_nothing() {
    let kinds = [GcKind::Full, GcKind::Concurrent];
    let points: Vec<_> = (0..8).map(|i| (i as u64 * 1000, kinds[i % 2])).collect();
    let timeline = Timeline::of(&points);
    assert!(timeline.judge(&series(8, |i| i + 100.0 * (i % 2.0)), 1.0).is_some());
    assert!(timeline.judge(&series(8, |i| 100.0 * (i % 2.0)), 1.0).is_none());
}

#[test]
fn what_levels_off_is_no_leak() {
    for n in LENGTHS {
        let end = n as f64 - 1.0;
        for full_at in [0.1, 0.3, 0.5, 0.6, 0.8] {
            let cap = (end * full_at).min(end - 2.0);
            assert!(judge(&series(n, |i| i.min(cap))).is_none(), "cache {n} {full_at}");
            assert!(judge(&series(n, |i| f64::from(i > cap))).is_none(), "step {n} {full_at}");
        }
        for pace in [3.0, 4.0, 8.0] {
            let warm_up = series(n, |i| 1000.0 * (1.0 - (-pace * i / end).exp()));
            assert!(judge(&warm_up).is_none(), "warm-up {n} {pace}");
        }
    }
}

#[test]
fn a_sawtooth_is_no_leak_in_any_phase() {
    for n in LENGTHS {
        for period in [2.0, 2.1, 3.0, 3.7, 4.0, 7.9, 16.0, 16.3, 30.0, 64.0] {
            for phase in (0..16).filter(|_| period <= n as f64 / 2.0) {
                let saw = series(n, |i| (i + period * f64::from(phase) / 16.0) % period);
                assert!(judge(&saw).is_none(), "{n} {period} {phase}");
            }
        }
    }
}

#[test]
fn noise_seldom_passes_and_seldom_hides() {
    for n in [8, 16, 64, 128] {
        let mut random = noise(n as u64);
        let mut passes = |growth: f64| {
            let trial = |_: &u32| judge(&series(n, |i| growth * i / n as f64 + random())).is_some();
            (0..2000).filter(trial).count()
        };
        let (false_alarms, found) = (passes(0.0), passes(8.0));
        assert!(false_alarms <= 10 && found >= 1980, "{n}: {false_alarms} and {found} of 2000");
    }
}

#[test]
fn snapshots_at_random_times_hide_no_leak_and_make_none() {
    let mut random = noise(1);
    let warm_up = series(8, |i| 1.0 - (-i / 2.0).exp());
    let (mut missed, mut false_alarms) = (0, 0);
    for _ in 0..5000 {
        let mut now = 0.0;
        let minutes = [(); 8].map(|()| {
            now += 100.0 * 15f64.powf(random());
            now as u64
        });
        let leaks = [series(8, |i| i), minutes.map(|minute| minute as f64).into()];
        missed += leaks.iter().filter(|leak| judge_at(&minutes, leak).is_none()).count();
        false_alarms += usize::from(judge_at(&minutes, &warm_up).is_some());
    }
    assert!(missed == 0 && false_alarms <= 2, "{missed} missed, {false_alarms} false alarms");
}

#[test]
fn two_teeth_of_a_saw_are_no_trend_however_unevenly_they_are_seen() {
    let (mut random, values) = (noise(7), [6.0, 12.0, 17.0, 23.0, 8.6, 13.4, 18.2, 23.0]);
    for _ in 0..2000 {
        let mut minute = 0;
        let minutes = values.map(|_| {
            minute += 1 + (random().powi(3) * 20.0) as u64;
            minute
        });
        assert!(judge_at(&minutes, &values).is_none(), "{minutes:?}");
    }
}
