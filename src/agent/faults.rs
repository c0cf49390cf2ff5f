//! How the agent tells of a failure: one line on the JVM's standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use crate::probes::{Signal, lock};

/// A failure, in words for the user.
pub type Result<T, E = String> = std::result::Result<T, E>;

static LAST_PANIC: Mutex<Option<(Instant, String)>> = Mutex::new(None);
static WRITER: Mutex<Weak<Signal>> = Mutex::new(Weak::new());

/// Writes one line, in one piece, and does not mind if standard error is closed.
pub fn report(message: impl Display) {
    let line = message.to_string().replace(char::is_control, " ");
    let _ = io::stderr().write_all(format!("hookspot: {line}\n").as_bytes());
}

/// Reports what failed at start-up, which `strict` makes fatal.
pub fn tell(strict: bool, outcome: Result<Vec<String>>) {
    let lines = outcome.unwrap_or_else(|why| vec![format!("not started: {why}")]);
    lines.iter().for_each(report);
    if strict && !lines.is_empty() {
        // SAFETY: the program has not begun, so there is nothing to clean up after.
        unsafe { libc::_exit(1) };
    }
}

/// Has panics noted instead of printed. The library has its own copy of Rust's runtime, so other
/// Rust code in the process is not affected.
pub fn silence_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        panic::set_hook(Box::new(|info| {
            let place = info.location().map_or(String::new(), |place| format!(" at {place}"));
            let message = format!("{}{place}", info.payload_as_str().unwrap_or("a panic"));
            *lock(&LAST_PANIC) = Some((Instant::now(), message));
            wake_writer();
        }));
    });
}

/// Has the writer thread look for probes to turn off. It does not allocate.
pub fn wake_writer() {
    if let Some(writer) = lock(&WRITER).upgrade() {
        writer.wake();
    }
}

/// Has `signal` woken by a panic, so that the probe at fault is turned off.
pub fn wake_on_panic(signal: &Arc<Signal>) {
    *lock(&WRITER) = Arc::downgrade(signal);
}

/// Whether a panic may still be unwinding, so that its hook is not yet marked.
pub fn panicked_lately() -> bool {
    lock(&LAST_PANIC).as_ref().is_some_and(|(time, _)| time.elapsed() < Duration::from_secs(5))
}

/// The latest panic, in words for the user.
pub fn last_panic() -> String {
    let last = lock(&LAST_PANIC);
    let message = last.as_ref().map_or("a panic", |(_, message)| message);
    format!("a bug in hookspot: {message}")
}

/// Runs `work`, and turns a panic into an error.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| last_panic())
}

/// Runs `work`, and puts its error or panic into words.
pub fn attempt<T, E: Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch(work)?.map_err(|error| error.to_string())
}
