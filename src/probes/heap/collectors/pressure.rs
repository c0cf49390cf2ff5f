//! Whether a walk would make the collector late.
//!
//! A walk holds up its cycle, and so all that frees old space. The collector is late if the old
//! generation fills up before this cycle has freed its garbage, or before the next has. How full the
//! heap is does not matter in itself: a steady heap at 91% has all the time in the world.
//!
//! Where the heap grows at a stroke, in young GCs, a walk must go by its forecast and leave a wide margin.
//! Where it grows with each allocation, a walk sees the end coming and can stop in time. So there one that
//! has been requested *insists*: it goes on for as long as stopping would still leave the collector
//! well ahead.

use std::time::{Duration, Instant};

/// The share of the free space that may be counted on. The rest is for survivors, and is broken up.
const USABLE: f64 = 0.75;
/// How long the next cycle is taken to need until it frees anything, as a multiple of this one's time.
const NEXT_CYCLE: f64 = 1.5;
/// Work that lengthens the cycle by no more than this share is not worth giving up.
const NEGLIGIBLE: f64 = 0.1;
/// The share of the heap that a walk which insists leaves alone. Shenandoah keeps 5% for evacuation, and
/// would start a cycle with 10% left.
const RESERVE: f64 = 0.15;
/// Such a walk is hopeless if there is no time for even this share of the work that is forecast.
const BEST_CASE: f64 = 0.25;
/// The seconds that the collector may need to get going again, on a machine that is busy.
const RESUMING: f64 = 0.1;

/// The old generation's growth since a cycle began.
#[derive(Clone, Copy)]
pub struct Pressure {
    since: Instant,
    /// The bytes that it had then, less those that the cycle has freed.
    base: u64,
    capacity: u64,
    /// A growth that says nothing, such as one region.
    noise: u64,
    /// The bytes that the cycle will free once the walk is over.
    garbage: u64,
    /// How long the cycle needs after the walk to free them, as a share of its time before.
    tail: f64,
    insists: bool,
}

impl Pressure {
    pub fn new(since: Instant, occupied: u64, capacity: u64, noise: u64) -> Self {
        Self { since, base: occupied, capacity, noise, garbage: 0, tail: 0.0, insists: false }
    }

    pub fn with_tail(self, tail: f64) -> Self {
        Self { tail, ..self }
    }

    /// Only for a heap that grows with each allocation.
    pub fn insisting(self, insists: bool) -> Self {
        Self { insists, ..self }
    }

    pub fn note_freed(&mut self, bytes: u64) {
        self.base = self.base.saturating_sub(bytes);
    }

    /// Notes that the cycle's own young collection may have promoted up to `most` of the `occupied` bytes.
    /// Those had been waiting since long before the cycle, so they say nothing of the rate.
    pub fn note_promoted(&mut self, occupied: u64, most: u64) {
        self.noise += occupied.saturating_sub(self.base).min(most);
    }

    /// Notes how many of the bytes that the cycle began with are alive.
    pub fn note_live(&mut self, bytes: u64) {
        self.garbage = self.base.saturating_sub(bytes);
    }

    pub fn age(&self, now: Instant) -> Duration {
        now - self.since
    }

    /// Whether to give up a walk that has `work` left, in a cycle that took `marking` without it.
    pub fn is_too_high(
        &self,
        now: Instant,
        occupied: u64,
        marking: Duration,
        work: Duration,
    ) -> bool {
        let (marking, work) = (marking.as_secs_f64(), work.as_secs_f64());
        let growth = occupied.saturating_sub(self.base + self.noise);
        let rate = growth as f64 / self.age(now).as_secs_f64().max(1e-6);
        // Whether the room runs out, if this cycle and the next get so many seconds less.
        let is_late = |capacity: f64, this: f64, next: f64| {
            let free = (capacity - occupied as f64).max(0.0) * USABLE;
            rate * (this + self.tail * marking) > free
                || rate * (next + NEXT_CYCLE * marking) > free + self.garbage as f64
        };
        let (capacity, least) = (self.capacity as f64, BEST_CASE * work + RESUMING);
        let can_stop_later = self.insists
            && !is_late(capacity * (1.0 - RESERVE), least, least + self.tail * marking);
        work > NEGLIGIBLE * marking && is_late(capacity, 2.0 * work, work) && !can_stop_later
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    /// A heap of 768 MB whose cycle began at `start` MB a second ago, and has `now` MB.
    fn gives_up(start: u64, now: u64, live: u64, work_ms: u64) -> bool {
        let (since, second) = (Instant::now(), Duration::from_secs(1));
        let mut pressure = Pressure::new(since, start * MB, 768 * MB, MB);
        pressure.note_live(live * MB);
        pressure.is_too_high(since + second, now * MB, second, Duration::from_millis(work_ms))
    }

    #[test]
    fn a_full_heap_that_does_not_grow_has_time() {
        assert!(!gives_up(760, 761, 760, 60_000));
    }

    #[test]
    fn the_rate_and_the_work_left_decide() {
        assert!(!gives_up(322, 402, 322, 1600));
        assert!(gives_up(322, 402, 322, 2500));
        assert!(gives_up(322, 480, 322, 1600));
        assert!(!gives_up(322, 760, 322, 90), "a census is nearly free");
    }

    #[test]
    fn what_a_cycle_has_to_do_after_the_walk_counts_too() {
        let (since, second) = (Instant::now(), Duration::from_secs(1));
        let mut pressure = Pressure::new(since, 300 * MB, 768 * MB, MB);
        pressure.note_live(0);
        let gives_up = |it: Pressure| it.is_too_high(since + second, 450 * MB, second, second / 2);
        assert!(!gives_up(pressure) && gives_up(pressure.with_tail(0.7)));
    }

    #[test]
    fn a_walk_that_insists_goes_on_while_it_can_still_stop_in_time() {
        let (since, marking) = (Instant::now(), Duration::from_millis(250));
        // 80 MB a second in a heap of 500 MB, of which 150 MB are alive.
        let gives_up = |insists, seconds, work| {
            let mut pressure = Pressure::new(since, 180 * MB, 500 * MB, MB).with_tail(0.7);
            pressure.note_live(150 * MB);
            let (now, work) = (since + Duration::from_secs_f64(seconds), Duration::from_secs(work));
            let occupied = (180.0 + 80.0 * seconds) as u64 * MB;
            pressure.insisting(insists).is_too_high(now, occupied, marking, work)
        };
        assert!(gives_up(false, 0.4, 3) && !gives_up(true, 0.4, 3));
        assert!(gives_up(true, 0.4, 10), "it is hopeless");
        assert!(!gives_up(true, 1.8, 1) && gives_up(true, 2.4, 1));
    }

    #[test]
    fn what_the_cycle_itself_has_promoted_is_no_growth() {
        let (since, second) = (Instant::now(), Duration::from_secs(1));
        let gives_up = |young| {
            let mut pressure = Pressure::new(since, 300 * MB, 768 * MB, MB);
            pressure.note_promoted(500 * MB, young * MB);
            pressure.is_too_high(since + second, 500 * MB, second, second)
        };
        assert!(gives_up(0) && gives_up(20) && !gives_up(200));
    }

    #[test]
    fn garbage_helps_the_next_cycle_but_not_this_one() {
        assert!(gives_up(500, 580, 500, 600));
        assert!(!gives_up(500, 580, 322, 600));
        assert!(gives_up(500, 580, 0, 1000));
    }
}
