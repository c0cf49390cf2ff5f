//! The one session that a process may have.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once, TryLockError};

use super::Result;
use super::control::server;
use super::faults::catch;
use super::reserve;
use super::session::Session;
use crate::hotspot::Jvmti;
use crate::probes::lock;

/// Held while a session starts or stops.
static CHANGING: Mutex<()> = Mutex::new(());
/// Never held for long, so that the JVM's exit can take it.
static SESSION: Mutex<Option<Arc<Session>>> = Mutex::new(None);
/// The session between `Agent_OnLoad` and the VM's being up.
pub static PENDING: Mutex<Option<Arc<Session>>> = Mutex::new(None);
/// A child of `fork` has our exit handler, but none of our threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// The session, once any start or stop is over.
pub fn session() -> Option<Arc<Session>> {
    let _changing = lock(&CHANGING);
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
pub fn start(make: impl FnOnce() -> Result<Arc<Session>>) -> Result<Option<Vec<String>>> {
    let changing = lock(&CHANGING);
    let started = catch(|| start_alone(make)).flatten();
    drop(changing);
    server::close_if_unused();
    started
}

fn start_alone(make: impl FnOnce() -> Result<Arc<Session>>) -> Result<Option<Vec<String>>> {
    let channel = server::open();
    if has_session() || channel == Ok(false) {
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
        failures.extend(channel.err().map(|why| format!("there is no control channel: {why}")));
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
pub fn stop() -> Result<()> {
    let _changing = lock(&CHANGING);
    let session = lock(&SESSION).clone();
    session.map_or(Ok(()), |session| session.stop())?;
    *lock(&SESSION) = None;
    server::close();
    Ok(())
}

/// Has [`at_exit`] run when the process calls `exit`.
pub fn watch_exit() {
    static ONCE: Once = Once::new();
    extern "C" fn exiting() {
        at_exit();
    }
    ONCE.call_once(|| {
        OWNER.store(std::process::id(), Ordering::Relaxed);
        // SAFETY: the function is sound to call at any time, and the library is never unloaded.
        unsafe { libc::atexit(exiting) };
    });
}

/// Writes what is left, and takes the socket away. It runs at the VM's death and again at `exit`.
pub fn at_exit() {
    if OWNER.load(Ordering::Relaxed) == std::process::id() {
        let _ = catch(|| {
            server::close();
            Jvmti::get().map(Jvmti::close);
            let session = lock(&SESSION).clone();
            session.inspect(|session| session.finish());
        });
    }
}
