//! Work that several cores share.

use std::num::NonZero;
use std::thread;

/// How many threads to use for `len` objects.
pub fn cores(len: usize) -> usize {
    match len >> 16 {
        0 => 1,
        most => thread::available_parallelism().map_or(1, NonZero::get).min(most).min(16),
    }
}

/// Runs `work` on that many threads, and gives each its number.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> = (1..threads).map(|index| scope.spawn(move || work(index))).collect();
        let others = others.into_iter().map(|other| other.join().expect("a worker panicked"));
        [work(0)].into_iter().chain(others).collect()
    })
}

/// Runs both at once.
pub fn side_by_side<A, B: Send>(
    one: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        (one(), other.join().expect("a worker panicked"))
    })
}

/// Sorts in place, on all cores.
pub fn sort_by_key<T: Send>(items: &mut [T], key: impl Fn(&T) -> u32 + Copy + Send) {
    if items.is_sorted_by_key(key) {
        return;
    }
    let mut parts = vec![(cores(items.len()), items)];
    thread::scope(|scope| {
        while let Some((threads, part)) = parts.pop() {
            if threads > 1 {
                let (low, _, high) = part.select_nth_unstable_by_key(part.len() / 2, key);
                parts.extend([(threads / 2, low), (threads - threads / 2, high)]);
            } else if parts.is_empty() {
                part.sort_unstable_by_key(key);
            } else {
                scope.spawn(move || part.sort_unstable_by_key(key));
            }
        }
    });
}
