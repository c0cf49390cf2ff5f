//! The `interval` option: asks for a census when none has come for a while.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::faults;
use super::session::Session;
use crate::probes::{heap, lock, now_ms};

/// The body of the timer thread, which ends when the sender of `stop` is dropped.
pub fn run(session: &Session, interval: Duration, stop: &Receiver<()>) {
    let latest = || session.recorder.progress().censuses.back().copied();
    let (mut seen, mut wait, mut told) = (latest(), interval, false);
    while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = interval;
        if let Some((_, time_ms)) = latest().filter(|&census| seen.replace(census) != Some(census))
        {
            let age = Duration::from_millis(now_ms().saturating_sub(time_ms));
            wait = interval.saturating_sub(age);
            continue;
        }
        let Some(taker) = lock(&session.roster).census_taker() else { continue };
        let allow_pause = session.options.allow_pause;
        if taker.needs_pause() && !allow_pause {
            return faults::report(
                "interval= is ignored: on this collector a census needs a full GC, which stops \
                 the program; add allow-pause=true to permit that",
            );
        }
        let taken = faults::attempt(|| taker.take(None, allow_pause));
        // A census that fails because the probe was just switched off is no news.
        if let Err(why) = taken
            && lock(&session.roster).census_taker().is_some()
            && !session.is_ending()
            && !why.ends_with(heap::EXITING)
            && !std::mem::replace(&mut told, true)
        {
            faults::report(format_args!("interval= gave no census, and will try again: {why}"));
        }
        // The full interval follows each census of our own, however long that took.
        session.recorder.flush(Duration::from_secs(1));
        seen = latest();
    }
}
