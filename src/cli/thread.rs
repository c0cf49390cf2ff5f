//! For work that changes its thread for good, such as its user or its priority.

/// Runs `work` on a new thread, and waits for it.
pub fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let outcome = std::thread::scope(|scope| scope.spawn(work).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
