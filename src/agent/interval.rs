//! The `interval` option: asks for a census when none has come for a while.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::faults;
use super::recorder::Recorder;
use super::roster::Roster;
use crate::probes::heap::{CensusRequest, NoCensus, Stop};
use crate::probes::{lock, now_ms};
use crate::spelling;

/// What the timer thread needs of its session.
pub struct Timer {
    pub interval: Duration,
    pub allow_pause: bool,
    pub recorder: Arc<Recorder>,
    pub roster: Arc<Mutex<Roster>>,
    /// Raised when the session ends.
    pub ending: Arc<AtomicBool>,
}

/// The body of the timer thread, which ends when the sender of `stop` is dropped.
pub fn run(timer: Timer, stop: &Receiver<()>) {
    let Timer { interval, allow_pause, recorder, roster, ending } = timer;
    let option = spelling::option("interval");
    let latest = || recorder.progress().censuses.back().copied();
    let (mut seen, mut wait, mut told) = (latest(), interval, false);
    while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = interval;
        if let Some((_, time_ms)) = latest().filter(|&census| seen.replace(census) != Some(census))
        {
            let age = Duration::from_millis(now_ms().saturating_sub(time_ms));
            wait = interval.saturating_sub(age);
            continue;
        }
        let Some(taker) = lock(&roster).census_taker() else { continue };
        if taker.needs_pause() && !allow_pause {
            return faults::report(format_args!(
                "{option} is ignored: on this JVM a census needs a full GC, which stops \
                 the program; add {} to permit that",
                spelling::setting("allow-pause", "true")
            ));
        }
        let census_request =
            CensusRequest { allow_pause: taker.needs_pause(), ..CensusRequest::default() };
        let failure = match faults::catch(|| taker.take(&census_request)) {
            Ok(Ok(_) | Err(NoCensus::Stopped(Stop::Exiting))) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(panic) => Some(panic),
        };
        // A census that fails because the probe was just switched off is no news.
        if let Some(why) = failure
            && lock(&roster).census_taker().is_some()
            && !ending.load(Ordering::SeqCst)
            && !std::mem::replace(&mut told, true)
        {
            faults::report(format_args!("{option} gave no census, and will try again: {why}"));
        }
        // The full interval follows each census of our own, however long that took.
        recorder.flush(Duration::from_secs(1));
        seen = latest();
    }
}
