//! The functions that the JVM calls.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, Mutex};

use super::faults::{self, attempt, catch, report};
use super::session::Session;
use super::{Options, Result};
use crate::hotspot::Jvmti;
use crate::probes::{Phase, lock};
use crate::table::Table;

static SESSION: Mutex<Option<Arc<Session>>> = Mutex::new(None);

/// The entry point for `-agentpath`.
///
/// # Safety
/// The arguments must be as the JVMTI specification has them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnLoad(
    vm: *mut c_void,
    options: *const c_char,
    _: *mut c_void,
) -> i32 {
    faults::silence_panics();
    // SAFETY: the JVM passes its own pointer, and null or a C string.
    let (jvmti, text) = unsafe {
        (Jvmti::register(vm, at_exit), options.as_ref().map_or(c"", |text| CStr::from_ptr(text)))
    };
    let _ = catch(|| match Options::parse(&text.to_string_lossy()) {
        Ok(options) => tell(options.strict, catch(|| load(jvmti, options)).flatten()),
        Err(error) => tell(error.strict, Err(error.message)),
    });
    0
}

fn load(jvmti: &Jvmti, options: Options) -> Result<Vec<String>> {
    if lock(&SESSION).is_some() {
        return Ok(Vec::new());
    }
    let table = options.table.as_ref().map(|path| attempt(|| Table::load(path))).transpose()?;
    let session = Session::new(options, table, Phase::Load)?;
    jvmti.on_init(vm_init)?;
    extern "C" fn exiting() {
        at_exit();
    }
    // SAFETY: the function is sound to call at any time, and the library is never unloaded.
    unsafe { libc::atexit(exiting) };
    *lock(&SESSION) = Some(session.clone());
    session.start_early()
}

fn vm_init() {
    let Some(session) = lock(&SESSION).clone() else { return };
    let started = catch(|| session.start()).flatten();
    if started.is_err() {
        let _ = catch(|| session.stop());
    }
    tell(session.options.strict, started);
}

fn at_exit() {
    let _ = catch(|| {
        Jvmti::get().map(Jvmti::close);
        let session = lock(&SESSION).clone();
        session.inspect(|session| session.finish());
    });
}

fn tell(strict: bool, outcome: Result<Vec<String>>) {
    let lines = outcome.unwrap_or_else(|why| vec![format!("not started: {why}")]);
    lines.iter().for_each(report);
    if strict && !lines.is_empty() {
        // SAFETY: the program has not begun, so there is nothing to clean up after.
        unsafe { libc::_exit(1) };
    }
}
