//! Locks that ignore poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex of our own. Poison tells nothing new: no critical section of `patch` leaves its data
/// half changed, and a panic in a hook turns its probe off.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
