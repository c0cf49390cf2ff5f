//! The agent's threads, which keep out of the host's way.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use super::{Result, faults};

/// Enough to be attached to the JVM, which wants room for its guard pages and some Java frames.
const STACK_BYTES: usize = 512 << 10;

/// The signals that a thread's own faults raise. Blocking one turns a fault that HotSpot would
/// handle, or at least report, into sudden death.
const FAULTS: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGABRT,
];

/// Starts a thread that takes none of the signals meant for the process. Real-time signals stay
/// as they are, since a detour is installed with the help of one.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigemptyset` fills in the first set, and `pthread_sigmask` the second.
    unsafe {
        libc::sigemptyset(blocked.as_mut_ptr());
        for signal in (1..32).filter(|signal| !FAULTS.contains(signal)) {
            libc::sigaddset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(|| {
        if let Err(panic) = faults::catch(work) {
            faults::report(panic);
        }
    });
    // SAFETY: `before` was filled in above. The new thread keeps the mask that it was born with.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread.map_err(|cause| format!("cannot start a thread: {cause}"))
}

/// Waits for a thread to end. If it has not by `deadline`, it is left to end by itself.
pub fn join(thread: JoinHandle<()>, deadline: Instant) {
    while !thread.is_finished() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    if thread.is_finished() {
        let _ = thread.join();
    }
}
