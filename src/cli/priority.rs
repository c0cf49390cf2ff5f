//! Keeps an analysis out of the way of the JVM whose processors it shares.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::thread::on_a_thread;

/// A thread of this niceness gets a third of what a normal one gets, while both want a processor.
const NICENESS: i32 = 5;
/// The shortest turn that Linux grants. Before 6.12 it ignores the wish.
const SLICE_NANOSECONDS: u64 = 100_000;
/// Processors are crowded if a thread runs for less than the first time within the second.
const TRIAL: [Duration; 2] = [Duration::from_millis(8), Duration::from_millis(32)];
/// Between two readings of the clock that are further apart, a thread has been set aside.
const GAP: Duration = Duration::from_micros(100);

/// Runs `work` so that a thread that wakes up soon gets its processor. That costs nothing while one
/// is idle. `SCHED_IDLE` does no better, and would hardly run at all beside a JVM that is thrashing.
///
/// It gets a thread of its own, since a priority cannot be raised again, and whoever receives a graph
/// must keep up with the agent.
pub fn giving_way<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    with_niceness(NICENESS, work)
}

/// As [`giving_way`], for an answer that someone waits for. Where threads wait in line anyway, it takes its fair
/// share: the JVM loses the same processor time in the end, and the answer comes in a third of the time.
pub fn giving_way_unless_crowded<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static IS_CROWDED: LazyLock<bool> = LazyLock::new(|| is_crowded(Instant::now));
    with_niceness(if *IS_CROWDED { 0 } else { NICENESS }, work)
}

fn with_niceness<T: Send>(niceness: i32, work: impl FnOnce() -> T + Send) -> T {
    on_a_thread(|| {
        take_short_turns(niceness);
        work()
    })
}

fn is_crowded(mut clock: impl FnMut() -> Instant) -> bool {
    let (start, mut running) = (clock(), Duration::ZERO);
    let mut last = start;
    while running < TRIAL[0] && last - start < TRIAL[1] {
        let before = std::mem::replace(&mut last, clock());
        running += Some(last - before).filter(|&it| it < GAP).unwrap_or_default();
    }
    running < TRIAL[0]
}

/// For this thread and those that it starts, which also get at least that niceness. A thread with
/// short turns is the first to run when it wakes up. If the kernel refuses, all stays as it was.
pub fn take_short_turns(niceness: i32) {
    // SAFETY: the structure has only integers, and both calls stay within its size.
    unsafe {
        let mut attr: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0) == 0 {
            attr.sched_nice = attr.sched_nice.max(niceness);
            attr.sched_runtime = SLICE_NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_with_under_a_quarter_of_a_processor_is_crowded() {
        let among = |threads: u32| {
            let (mut now, mut readings) = (Instant::now(), 0);
            is_crowded(|| {
                readings += 1;
                let others = if readings % 100 == 0 { 100 * (threads - 1) } else { 0 };
                now += Duration::from_micros(10) * (1 + others);
                now
            })
        };
        assert_eq!([1, 2, 3, 6, 9].map(among), [false, false, false, true, true]);
    }

    #[test]
    fn only_the_work_and_its_threads_are_lowered_and_nothing_is_raised() {
        // SAFETY: plain system calls, about the calling thread.
        let nice = |by| unsafe { libc::nice(by) };
        let before = nice(0);
        let inner = giving_way(|| std::thread::spawn(move || nice(0)).join().unwrap());
        assert_eq!((inner, nice(0)), (before.max(NICENESS), before));
        assert_eq!(giving_way(|| (nice(19), giving_way(|| nice(0)))), (19, 19));
    }
}
