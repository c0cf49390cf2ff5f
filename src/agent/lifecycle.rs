//! The one session that a process may have.

use std::sync::{Arc, Mutex, TryLockError};

use super::Result;
use super::faults::catch;
use super::pending::Pending;
use super::reserve;
use super::session::Session;
use crate::probes::lock;

/// Held while a session starts or stops.
static CHANGING: Mutex<()> = Mutex::new(());
/// Never held for long, so that the JVM's exit can take it.
static SESSION: Mutex<Option<Arc<Session>>> = Mutex::new(None);
/// The session between `Agent_OnLoad` and the VM's being up.
pub static PENDING: Mutex<Option<Pending>> = Mutex::new(None);

/// The control channel, which is open for as long as there is a session.
pub trait ControlChannel {
    /// Opens it, unless it is open. False if another copy of the library has it.
    fn open(&self) -> Result<bool>;

    /// Closes it. Clients that are being served find their input at its end, and can still be
    /// answered.
    fn close(&self);

    /// Closes it if the agent has neither a session nor a client.
    fn close_if_unused(&self);
}

/// The session, once any start or stop is over.
pub fn session() -> Option<Arc<Session>> {
    let _changing = lock(&CHANGING);
    current_session()
}

/// The session, without waiting for a start or stop.
pub fn current_session() -> Option<Arc<Session>> {
    lock(&SESSION).clone()
}

pub fn has_session() -> bool {
    lock(&SESSION).is_some()
}

/// Whether there is no session, and none about to start.
pub fn is_idle() -> bool {
    !matches!(CHANGING.try_lock(), Err(TryLockError::WouldBlock)) && !has_session()
}

/// Starts the session that `make` gives, and gives a line for each part that failed; or gives `None`
/// if the process has a session already. With `strict`, any failure undoes it all.
pub fn start(
    channel: &dyn ControlChannel,
    make: impl FnOnce() -> Result<Arc<Session>>,
) -> Result<Option<Vec<String>>> {
    let changing = lock(&CHANGING);
    let started = catch(|| start_alone(channel, make)).flatten();
    drop(changing);
    channel.close_if_unused();
    started
}

fn start_alone(
    channel: &dyn ControlChannel,
    make: impl FnOnce() -> Result<Arc<Session>>,
) -> Result<Option<Vec<String>>> {
    let opened = channel.open();
    if has_session() || opened == Ok(false) {
        return Ok(None);
    }
    if lock(&PENDING).is_none() {
        // What an earlier attach ran into must not turn off the probes of this one.
        reserve::take_shortage();
    }
    let session = make()?;
    if lock(&PENDING).is_some() {
        return Err("the JVM is still starting, with an agent of its own; try again".into());
    }
    let started = catch(|| session.start()).flatten().and_then(|mut failures| {
        failures.extend(opened.err().map(|why| format!("there is no control channel: {why}")));
        match failures.is_empty() || !session.options.strict {
            true => Ok(failures),
            false => Err(failures.join("; ")),
        }
    });
    match started {
        Ok(_) => *lock(&SESSION) = Some(session),
        Err(_) => drop(catch(|| session.stop())),
    }
    started.map(Some)
}

/// Ends the session, if there is one, and closes the control channel.
pub fn stop(channel: &dyn ControlChannel) -> Result<()> {
    let _changing = lock(&CHANGING);
    end_alone().map(|()| channel.close())
}

/// Ends the session, if there is one. The control channel stays for as long as it has clients.
pub fn end_session() -> Result<()> {
    let _changing = lock(&CHANGING);
    end_alone()
}

fn end_alone() -> Result<()> {
    current_session().map_or(Ok(()), |session| session.stop())?;
    *lock(&SESSION) = None;
    Ok(())
}
