//! The functions that the JVM calls.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::sync::Arc;

use super::control::inspect;
use super::control::protocol::{DIAGNOSIS, DOCTOR, Diagnosis, FLAGS, STANDBY};
use super::control::server::Server;
use super::faults::{self, attempt, catch, tell};
use super::lifecycle::{self, ControlChannel, PENDING};
use super::pending::Pending;
use super::session::Session;
use super::{Options, Result, exit, preload, reserve};
use crate::hotspot::Jvmti;
use crate::probes::kinds::KINDS;
use crate::probes::{Phase, lock};
use crate::spelling;
use crate::table::Table;

/// The entry point for `-agentpath`. It fails only by ending the process, given `strict`.
///
/// # Safety
/// The arguments must be as the JVMTI specification has them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnLoad(
    vm: *mut c_void,
    options: *const c_char,
    _: *mut c_void,
) -> i32 {
    if !reserve::prepare() {
        return 0;
    }
    // SAFETY: the caller's contract.
    let (jvmti, text) = unsafe { enter(vm, options) };
    let _ = catch(|| {
        preload::withdraw();
        if pending_session().is_some() {
            return;
        }
        spelling::use_flags(text.starts_with(FLAGS) || text.starts_with(DOCTOR));
        let text = text.strip_prefix(FLAGS).unwrap_or(&text);
        match text.strip_prefix(DOCTOR).ok_or_else(|| Options::parse(text)) {
            Ok(options) => examine(jvmti, options).unwrap_or_else(|why| print_diagnosis(Err(why))),
            Err(Ok(options)) => tell(options.strict, catch(|| load(jvmti, options)).flatten()),
            Err(Err(error)) => tell(error.strict, Err(error.message)),
        }
    });
    0
}

/// The entry point for attaching. It never ends the process.
///
/// # Safety
/// The arguments must be as the JVMTI specification has them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnAttach(
    vm: *mut c_void,
    options: *const c_char,
    _: *mut c_void,
) -> i32 {
    if !reserve::prepare() {
        return -1;
    }
    // SAFETY: the caller's contract.
    let (_, text) = unsafe { enter(vm, options) };
    let outcome = catch(|| match &*text {
        STANDBY => Server.open().map(|_| Vec::new()),
        _ => attach(text.clone()),
    });
    let outcome = outcome.flatten();
    let status = if outcome.is_ok() { 0 } else { -1 };
    tell(false, outcome);
    status
}

/// # Safety
/// `vm` must be the JVM's own pointer, and `options` null or a C string.
unsafe fn enter(vm: *mut c_void, options: *const c_char) -> (&'static Jvmti, String) {
    faults::silence_panics();
    exit::watch();
    // SAFETY: the caller's contract.
    unsafe {
        let options = if options.is_null() { c"" } else { CStr::from_ptr(options) };
        (Jvmti::register(vm, exit::at_exit), options.to_string_lossy().into())
    }
}

fn prepare(options: Options, phase: Phase) -> Result<Arc<Session>> {
    let table = options.table.as_ref().map(|path| attempt(|| Table::load(path))).transpose()?;
    Session::new(options, table, phase)
}

/// Starts a session on a thread of our own, as a client's request would: probes may attach their
/// caller to the JVM and detach it again.
fn attach(text: String) -> Result<Vec<String>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    super::threads::spawn("hookspot-start", move || {
        let make = || {
            spelling::use_flags(false);
            prepare(attempt(|| Options::parse(&text))?, Phase::Late)
        };
        let _ = sender.send(lifecycle::start(&Server, make));
    })?;
    Ok(receiver.recv().map_err(|_| faults::last_panic())??.unwrap_or_default())
}

fn load(jvmti: &Jvmti, options: Options) -> Result<Vec<String>> {
    let is_early =
        KINDS.iter().any(|it| it.early && options.probes.iter().any(|name| name == it.name));
    // Which of a user's rows apply must not depend on how far the VM has come with its flags.
    let is_due_now = is_early || options.table.is_some();
    let pending = Pending::new(options.strict, || prepare(options, Phase::Load));
    let early = is_due_now.then(|| pending.session()).transpose()?;
    jvmti.on_init(vm_init)?;
    *lock(&PENDING) = Some(pending.clone());
    let failures = early.map_or(Ok(Vec::new()), |session| session.start_early());
    pending.get_ahead();
    failures
}

/// The session of an earlier load. If that has failed, this says so and forgets it.
fn pending_session() -> Option<Arc<Session>> {
    let pending = lock(&PENDING).clone()?;
    let give_up = |why| {
        *lock(&PENDING) = None;
        tell(pending.is_strict, Err(why));
    };
    pending.session().map_err(give_up).ok()
}

fn vm_init() {
    let Some(session) = pending_session() else { return };
    let started = lifecycle::start(&Server, || {
        *lock(&PENDING) = None;
        Ok(session.clone())
    });
    if started == Ok(None) {
        // Another copy of the library came first.
        *lock(&PENDING) = None;
        let _ = catch(|| session.stop());
    }
    tell(session.options.strict, started.map(Option::unwrap_or_default));
}

/// For `doctor`: makes each probe when a session would, and records nothing.
fn examine(jvmti: &Jvmti, options: &str) -> Result<()> {
    let session = prepare(attempt(|| Options::parse(options))?, Phase::Load)?;
    if !session.unmatched_rows.is_empty() {
        return Err(session.unmatched_rows.join("; "));
    }
    inspect::make_early(&session)?;
    *lock(&PENDING) = Some(Pending::new(false, || Ok(session)));
    jvmti.on_init(|| {
        let Some(Ok(session)) = lock(&PENDING).take().map(|it| it.session()) else { return };
        print_diagnosis(catch(|| inspect::diagnose(&session, Phase::Init)).flatten());
    })
}

fn print_diagnosis(diagnosis: Result<Diagnosis>) {
    let json = serde_json::to_string(&diagnosis).unwrap_or_default();
    let _ = writeln!(std::io::stdout(), "\n{DIAGNOSIS}{json}");
}
