//! The allocation that has just failed on this thread. The VM reports its error a moment later, but
//! without the size.

use std::cell::Cell;

const WORD: u64 = size_of::<usize>() as u64;

#[derive(Clone, Copy)]
pub struct Failure {
    pub bytes: u64,
    /// When the thread began to wait for them.
    pub since_ms: u64,
}

thread_local! {
    static LATEST: Cell<Option<Failure>> = const { Cell::new(None) };
}

impl Failure {
    pub fn note(words: usize, since_ms: u64) {
        LATEST.set(Some(Self { bytes: WORD.saturating_mul(words as u64), since_ms }));
    }

    pub fn take() -> Option<Self> {
        LATEST.take()
    }
}
