//! Keeps safepoints out while a thread of the agent reads the heap, where the VM has no such means.
//!
//! The VM thread [closes](close) the gate before it begins to stop the program, and waits until the reader has
//! stepped aside. The reader looks at [`IS_CLOSED`] every few microseconds, and comes back once the gate is
//! [opened](open). So the program itself never waits for it, but for a thread that needs the safepoint.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::hotspot::{SafepointPoll, SuspendibleSet};
use crate::probes::lock;

/// It changes only under the lock of `HAS_READER`.
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static HAS_READER: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();

/// For one reader at a time.
pub fn suspendible_set() -> SuspendibleSet {
    extern "C" fn join(_: bool) {
        let waited = CHANGED.wait_while(lock(&HAS_READER), |_| is_closed());
        *waited.unwrap_or_else(PoisonError::into_inner) = true;
    }
    extern "C" fn leave(_: bool) {
        *lock(&HAS_READER) = false;
        CHANGED.notify_all();
    }
    SuspendibleSet {
        join,
        leave,
        // SAFETY: a static byte.
        poll: unsafe { SafepointPoll::new(IS_CLOSED.as_ptr() as usize, 1) },
    }
}

pub fn is_closed() -> bool {
    IS_CLOSED.load(SeqCst)
}

pub fn close() {
    let has_reader = lock(&HAS_READER);
    IS_CLOSED.store(true, SeqCst);
    drop(CHANGED.wait_while(has_reader, |has_reader| *has_reader));
}

pub fn open() {
    let _held = lock(&HAS_READER);
    IS_CLOSED.store(false, SeqCst);
    CHANGED.notify_all();
}

/// False if it stays closed for that long.
pub fn opens_within(time: Duration) -> bool {
    drop(CHANGED.wait_timeout_while(lock(&HAS_READER), time, |_| is_closed()));
    !is_closed()
}
