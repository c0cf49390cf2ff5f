//! What the agent does as the process ends.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use super::control::server::Server;
use super::faults::catch;
use super::lifecycle::{self, ControlChannel};
use crate::hotspot::Jvmti;

/// A child of `fork` has our exit handler, but none of our threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Has [`at_exit`] run when the process calls `exit`.
pub fn watch() {
    static ONCE: Once = Once::new();
    extern "C" fn exiting(code: c_int, _: *mut c_void) {
        end(Some(code));
    }
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    ONCE.call_once(|| {
        OWNER.store(std::process::id(), Ordering::Relaxed);
        // SAFETY: the function is sound to call at any time, and the library is never unloaded.
        unsafe { on_exit(exiting, std::ptr::null_mut()) };
    });
}

/// Writes what is left, and takes the socket away. It runs at `exit`, and in an agent that was loaded
/// at start also at the VM's death.
pub fn at_exit() {
    end(None);
}

fn end(code: Option<i32>) {
    if OWNER.load(Ordering::Relaxed) == std::process::id() {
        let _ = catch(|| {
            Server.close();
            Jvmti::get().map(Jvmti::close);
            lifecycle::current_session().inspect(|session| session.finish(code));
        });
    }
}
