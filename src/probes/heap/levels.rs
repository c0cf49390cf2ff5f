//! The turning points in what collections leave in use. They show the spikes that no census has seen.

use std::sync::{Arc, Mutex};

use crate::probes::{Signal, lock};
use crate::recording::{Entry, Occupancy};

/// Of so long a time, only the lowest, the highest and the last reading are kept.
const WINDOW_MS: u64 = 2000;
/// A rise is measured from the lowest reading of this period and the one before.
const PERIOD_MS: u64 = 5000;
/// A reading is news if it differs from the last by one part in so many of the heap's limit.
const STEPS_IN_LIMIT: u64 = 32;
const MOST_WAITING: usize = 64;

pub struct Levels {
    heap_max: u64,
    state: Mutex<State>,
    signal: Arc<Signal>,
}

#[derive(Default)]
struct State {
    latest: Option<Occupancy>,
    /// The number of a period and its lowest reading, for the latest two that had any.
    lows: [Option<(u64, u64)>; 2],
    /// The lowest, the highest and the last reading since the time that follows them.
    window: Option<([Occupancy; 3], u64)>,
    /// The latest that was news, and the highest.
    news: Option<u64>,
    highest: u64,
    waiting: Vec<Occupancy>,
    /// Until the recording has something else, or the heap has fallen from a peak, they only wait. So a
    /// short run still leaves no file.
    is_recorded: bool,
}

impl Levels {
    pub fn new(heap_max: u64, signal: Arc<Signal>) -> Self {
        Self { heap_max, state: Mutex::default(), signal }
    }

    pub fn note(&self, time_ms: u64, bytes: u64) {
        let (mut state, period) = (lock(&self.state), time_ms / PERIOD_MS);
        let lows = state.lows.into_iter().flatten().filter(|low| low.0 + 1 >= period);
        let base = lows.map(|low| low.1).chain(state.latest.map(|it| it.bytes)).min();
        let rise_bytes = bytes.saturating_sub(base.unwrap_or(bytes));
        let reading = Occupancy { time_ms, bytes, rise_bytes, heap_max: self.heap_max };
        state.latest = Some(reading);
        state.lows = match state.lows {
            [Some((of, low)), before] if of == period => [Some((of, low.min(bytes))), before],
            [last, _] => [Some((period, bytes)), last],
        };
        if state.window.is_some_and(|(_, since_ms)| time_ms.abs_diff(since_ms) >= WINDOW_MS) {
            state.close_window();
            if state.is_recorded && !state.waiting.is_empty() {
                self.signal.wake();
            }
        }
        let ([low, high, last], _) = state.window.get_or_insert(([reading; 3], time_ms));
        *last = reading;
        if bytes <= low.bytes {
            *low = reading;
        }
        if bytes > high.bytes {
            *high = reading;
        }
    }

    pub fn latest(&self) -> Option<Occupancy> {
        lock(&self.state).latest
    }

    /// `entries` has whatever else is to be recorded now.
    pub fn drain(&self, entries: &mut Vec<Entry>) {
        let mut state = lock(&self.state);
        state.close_window();
        state.is_recorded |= !entries.is_empty();
        if state.is_recorded {
            entries.extend(state.waiting.drain(..).map(Entry::Occupancy));
        }
    }
}

impl State {
    fn close_window(&mut self) {
        let Some((mut readings, _)) = self.window.take() else { return };
        readings.sort_by_key(|it| it.time_ms);
        for reading in readings {
            let step = reading.heap_max / STEPS_IN_LIMIT;
            if self.news.is_none_or(|it| it.abs_diff(reading.bytes) >= step) {
                self.is_recorded |= self.highest >= reading.bytes + reading.least_spike();
                (self.news, self.highest) = (Some(reading.bytes), self.highest.max(reading.bytes));
                if self.waiting.len() == MOST_WAITING {
                    self.waiting.remove(0);
                }
                self.waiting.push(reading);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes and the rise of what is recorded of a heap of 1,000 with a collection every 100 ms.
    fn recorded(seconds: u64, bytes: fn(u64) -> u64) -> Vec<(u64, u64)> {
        let (levels, mut entries) = (Levels::new(1000, Arc::default()), Vec::new());
        (0..10 * seconds).for_each(|tenth| levels.note(100 * tenth, bytes(tenth)));
        levels.drain(&mut entries);
        let figures = |entry| match entry {
            Entry::Occupancy(it) => (it.bytes, it.rise_bytes),
            _ => unreachable!(),
        };
        entries.into_iter().map(figures).collect()
    }

    #[test]
    fn a_spike_between_two_readings_of_a_steady_heap_is_kept() {
        let spike = |tenth| if tenth == 305 { 700 } else { 100 + tenth % 7 };
        let kept = recorded(60, spike);
        assert!(matches!(kept[..], [(100..=106, _), (700, 600), (100..=106, _)]), "{kept:?}");
    }

    #[test]
    fn a_heap_that_only_rises_leaves_no_recording() {
        assert_eq!(recorded(60, |tenth| 100 + tenth), []);
    }

    #[test]
    fn slow_garbage_is_no_surge_and_wild_swings_stay_few() {
        let teeth = recorded(120, |tenth| 100 + tenth % 600);
        assert!(teeth.len() > 20 && teeth.iter().all(|it| it.1 <= 100), "{teeth:?}");
        assert!(recorded(20, |tenth| 100 + tenth % 2 * 500).len() <= 30);
    }
}
