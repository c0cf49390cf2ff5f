//! When the process's memory is read for the recording. All of this runs on the writer thread.
//!
//! A *glance* reads the resident size alone, which takes microseconds. Glances are rare while nothing changes
//! and the limit is far. One leads to a reading only if there is news, or has been no reading for a minute. So
//! a steady JVM records little, and one that the kernel kills has recorded how close it came.

use std::time::{Duration, Instant};

use super::look::Look;
use super::status::Status;
use crate::agent::faults;
use crate::hotspot::Vm;
use crate::memory::Limits;
use crate::probes::heap::thread_time;
use crate::recording::Process;
use crate::table::{Collector, Table};

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The time between two glances: at the least, while the size changes, and at the most.
const QUICKEST: Duration = Duration::from_millis(50);
const USUAL: Duration = seconds(1);
const SLOWEST: Duration = seconds(5);
/// The time between two readings of a hunt.
const HUNTED: Duration = Duration::from_millis(500);
/// The time between two readings of a size that goes up and down, and of one that stands still.
const RESTLESS: Duration = seconds(10);
const STEADY: Duration = seconds(60);
/// The bytes a second at which a quiet process may begin to grow.
const SUDDEN_GROWTH: u64 = 100 << 20;
/// A change is news if it is this part of the size, or of the room that is left, and no less than `LEAST_NEWS`.
const NEWS_OF_SIZE: u64 = 128;
const NEWS_OF_ROOM: u64 = 4;
const LEAST_NEWS: u64 = 512 << 10;

/// Why there is a reading, with how many times its processor time must pass before the parts are read again.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Hunt = 20,
    Highest = 100,
    Routine = 1000,
}

/// The pace of the series.
#[derive(Clone, Copy)]
struct Pace {
    next_glance: Instant,
    /// Each is a time and a resident size.
    glanced: (Instant, u64),
    read: Option<(Instant, u64)>,
    highest: u64,
    /// The resident size at which the cgroup would be full.
    ceiling: u64,
}

pub struct Series {
    vm: &'static Vm,
    table: Table,
    /// Both are made on first use, which a short run never comes to.
    look: Option<Look>,
    pace: Option<Pace>,
    /// When the parts were last read, and the processor time that this took.
    spent: Option<(Instant, Duration)>,
    /// The times of the first reading and the latest.
    span: Option<(Instant, Instant)>,
    has_failed: bool,
}

impl Series {
    pub fn new(vm: &'static Vm, table: Table) -> Self {
        Self { vm, table, look: None, pace: None, spent: None, span: None, has_failed: false }
    }

    /// Whether it is long enough to be worth a file of its own.
    pub fn is_long(&self) -> bool {
        self.span.is_some_and(|(first, latest)| latest - first >= STEADY)
    }

    /// Takes a reading if one is due, and says when to come again. Unless it `may_linger`, it reads no parts.
    pub fn follow(
        &mut self,
        is_hunted: bool,
        may_linger: bool,
    ) -> (Option<Process>, Option<Duration>) {
        if self.has_failed {
            return (None, None);
        }
        let outcome = faults::catch(|| self.glance(is_hunted, may_linger));
        let reading = outcome.unwrap_or_else(|why| {
            faults::report(format_args!("the process's memory is no longer recorded: {why}"));
            self.has_failed = true;
            None
        });
        let wait =
            self.pace.map(|pace| pace.due(is_hunted).saturating_duration_since(Instant::now()));
        (reading, wait)
    }

    fn glance(&mut self, is_hunted: bool, may_linger: bool) -> Option<Process> {
        let now = Instant::now();
        if self.pace.is_some_and(|pace| now < pace.due(is_hunted)) {
            return None;
        }
        // Without `/proc`, or without a descriptor to spare, the size seems to stand still.
        let resident =
            Status::now().map(|it| it.resident).or(self.pace.map(|it| it.glanced.1)).unwrap_or(0);
        let Some(mut pace) = self.pace else {
            let room = Limits::own().cgroup().map(|it| it.room());
            self.pace = Some(Pace::new(now, resident, room));
            return None;
        };
        let reading =
            pace.cause(now, resident, is_hunted).and_then(|cause| self.read(cause, may_linger));
        if let Some(process) = &reading {
            let room =
                process.limit_bytes.zip(process.cgroup_bytes).map(|it| it.0.saturating_sub(it.1));
            pace.note_reading(now, resident, room);
            self.span = Some((self.span.map_or(now, |span| span.0), now));
        }
        pace.note_glance(now, resident);
        self.pace = Some(pace);
        reading
    }

    fn read(&mut self, cause: Cause, may_linger: bool) -> Option<Process> {
        let look = self.look.get_or_insert_with(|| Look::new(self.vm, &self.table));
        let is_affordable =
            self.spent.is_none_or(|(then, cost)| then.elapsed() >= cost * cause as u32);
        if !(is_affordable && may_linger) {
            // Only the parts tell how much of its heap ZGC has mapped more than once.
            let vm = self.vm;
            let has_views = vm.collector() == Some(Collector::Z)
                && vm.release < 24
                && !vm.has_feature("ZGenerational");
            return look.totals().filter(|_| !has_views);
        }
        let before = thread_time();
        let process = look.parts();
        // The first reading has also had to search the JVM.
        let cost = (thread_time() - before) / if self.spent.is_none() { 10 } else { 1 };
        self.spent = Some((Instant::now(), cost));
        process
    }
}

impl Pace {
    /// `room` is what is left under the cgroup's limit.
    fn new(now: Instant, resident: u64, room: Option<u64>) -> Self {
        let ceiling = resident.saturating_add(room.unwrap_or(u64::MAX));
        let mut pace =
            Self { next_glance: now, glanced: (now, resident), read: None, highest: 0, ceiling };
        pace.note_glance(now, resident);
        pace
    }

    fn due(&self, is_hunted: bool) -> Instant {
        match (is_hunted, self.read) {
            (true, None) if self.next_glance > self.glanced.0 + HUNTED => self.glanced.0 + QUICKEST,
            (true, _) => self.next_glance.min(self.glanced.0 + HUNTED),
            (false, _) => self.next_glance,
        }
    }

    fn news(&self, resident: u64) -> u64 {
        let room = self.ceiling.saturating_sub(resident);
        (resident / NEWS_OF_SIZE).min(room / NEWS_OF_ROOM).max(LEAST_NEWS)
    }

    fn cause(&self, now: Instant, resident: u64, is_hunted: bool) -> Option<Cause> {
        let Some((then, before)) = self.read else { return Some(Cause::Highest) };
        let (age, news) = (now - then, self.news(resident));
        if is_hunted && age >= HUNTED {
            Some(Cause::Hunt)
        } else if resident >= self.highest + news {
            Some(Cause::Highest)
        } else {
            let patience = if resident.abs_diff(before) >= news { RESTLESS } else { STEADY };
            (age >= patience).then_some(Cause::Routine)
        }
    }

    fn note_reading(&mut self, now: Instant, resident: u64, room: Option<u64>) {
        (self.read, self.highest) = (Some((now, resident)), self.highest.max(resident));
        self.ceiling = resident.saturating_add(room.unwrap_or(u64::MAX));
    }

    /// The next glance comes before half of the room can be gone.
    fn note_glance(&mut self, now: Instant, resident: u64) {
        let (then, before) = std::mem::replace(&mut self.glanced, (now, resident));
        let half = self.ceiling.saturating_sub(resident) as f64 / 2.0;
        let within = |rate: f64, least: Duration, most: Duration| {
            Duration::from_secs_f64((half / rate).clamp(least.as_secs_f64(), most.as_secs_f64()))
        };
        self.next_glance = now
            + match resident.saturating_sub(before) {
                growth if growth >= self.news(resident) => {
                    within(growth as f64 / (now - then).as_secs_f64(), QUICKEST, USUAL)
                }
                _ => within(SUDDEN_GROWTH as f64, USUAL, SLOWEST),
            };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    /// Follows a size, given in MB by the second, until the end or the limit. Gives the number of glances,
    /// and the sizes that were read.
    fn follow(
        size: impl Fn(f64) -> f64,
        end: u64,
        limit: Option<u64>,
        is_hunted: bool,
    ) -> (u64, Vec<u64>) {
        let (start, mut glances, mut readings) = (Instant::now(), 0, Vec::new());
        let at = |now: Instant| (size((now - start).as_secs_f64()) * MB as f64) as u64;
        let room = |resident| limit.map(|limit| limit * MB - resident);
        let mut pace = Pace::new(start, at(start), room(at(start)));
        loop {
            let now = pace.due(is_hunted);
            if now > start + seconds(end) || limit.is_some_and(|limit| at(now) > limit * MB) {
                return (glances, readings);
            }
            if pace.cause(now, at(now), is_hunted).is_some() {
                pace.note_reading(now, at(now), room(at(now)));
                readings.push(at(now) / MB);
            }
            pace.note_glance(now, at(now));
            glances += 1;
        }
    }

    #[test]
    fn a_steady_size_is_read_once_a_minute_and_a_restless_one_six_times() {
        let (glances, readings) = follow(|_| 500.0, 3600, None, false);
        assert_eq!((glances, readings.len()), (720, 60));
        let (glances, readings) =
            follow(|second| 500.0 + 100.0 * second.sin(), 3600, Some(620), false);
        assert!(
            glances < 3 * 3600 && (200..400).contains(&readings.len()),
            "{glances} {}",
            readings.len()
        );
    }

    #[test]
    fn a_hunt_reads_twice_a_second() {
        assert_eq!(follow(|_| 500.0, 60, None, true).1.len(), 120);
    }

    #[test]
    fn the_last_reading_before_a_kill_is_close_to_the_limit() {
        for rate in [0.01, 1.0, 20.0, 100.0] {
            let size = |second: f64| 300.0 + rate * (second - 100.0).max(0.0);
            let readings = follow(size, 100_000, Some(1024), false).1;
            assert!(readings.last() >= Some(&1015), "{rate}: {readings:?}");
        }
    }
}
