//! Clients that need a session and its probes for as long as they stay connected, as `hunt` does.
//!
//! They share what any of them has started. The agent undoes it when the last has gone, however that
//! one ended, and after the graphs and censuses that others have asked for by then.

use std::sync::{Arc, Mutex, Weak};

use super::client::Client;
use super::turn::Turn;
use crate::agent::faults::Result;
use crate::agent::lifecycle;
use crate::agent::session::Session;
use crate::probes::lock;

/// It is locked after a turn is taken, and held while the loans are undone.
static GUESTS: Mutex<Guests> =
    Mutex::new(Guests { count: 0, loans: Vec::new(), kept: Weak::new() });

struct Guests {
    count: usize,
    /// Oldest first.
    loans: Vec<Loan>,
    /// The session that somebody has asked for, perhaps before the guest that started it has said so.
    kept: Weak<Session>,
}

/// What is running only for the guests: one probe of a session, or else the session itself.
struct Loan {
    session: Weak<Session>,
    probe: Option<String>,
}

/// While one exists, no loan is undone.
pub(super) struct Guest(());

impl Guest {
    pub fn arrive() -> Self {
        lock(&GUESTS).count += 1;
        Self(())
    }

    /// Gives whether the session has ended with this guest's stay.
    pub fn leave(self, client: &Client) -> Result<bool> {
        drop(self);
        // After a detach there is nothing to undo, and a JVM that is exiting must be left alone.
        let is_due = |guests: &Guests| {
            guests.count == 0 && !guests.loans.is_empty() && !client.is_dismissed()
        };
        if !is_due(&lock(&GUESTS)) {
            return Ok(false);
        }
        let _turn = Turn::insist(client);
        let mut guests = lock(&GUESTS);
        let mut has_ended = false;
        while is_due(&guests)
            && let Some(Loan { session, probe }) = guests.loans.pop()
        {
            match (session.upgrade().filter(|session| !session.is_ending()), probe) {
                (Some(session), Some(probe)) => session.switch(&probe, false)?,
                (Some(_), None) => has_ended = lifecycle::end_session().map(|()| true)?,
                (None, _) => {}
            }
        }
        Ok(has_ended)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        lock(&GUESTS).count -= 1;
    }
}

/// Notes that a probe, or else the session, has been started for the guests.
pub(super) fn lend(session: &Arc<Session>, probe: Option<&str>) {
    let loan = Loan { session: Arc::downgrade(session), probe: probe.map(Into::into) };
    let mut guests = lock(&GUESTS);
    if probe.is_some() || !guests.kept.ptr_eq(&loan.session) {
        guests.loans.push(loan);
    }
}

/// Has a probe, or else the session, outlast the guests. Gives whether it would not have.
pub(super) fn keep(session: &Arc<Session>, probe: Option<&str>) -> bool {
    let is_it = |loan: &mut Loan| {
        loan.session.as_ptr() == Arc::as_ptr(session) && loan.probe.as_deref() == probe
    };
    let mut guests = lock(&GUESTS);
    if probe.is_none() {
        guests.kept = Arc::downgrade(session);
    }
    guests.loans.extract_if(.., is_it).count() > 0
}
