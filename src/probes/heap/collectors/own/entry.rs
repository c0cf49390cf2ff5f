//! Takes a thread of the agent inside the VM, from where it can ask for a pause.
//!
//! `JVM_MaxMemory` goes there, and holds no lock while it makes one virtual call on the heap. A hook on that
//! slot runs the work. If the hook is not in, the call only returns a number.

use std::sync::Mutex;

use crate::probes::{Context, Error, lock};

/// The thread that is on its way, and the address of its `&mut dyn FnMut()`.
static VISITOR: Mutex<Option<(libc::pthread_t, usize)>> = Mutex::new(None);

pub struct Entry(extern "C" fn() -> i64);

fn own_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Entry {
    pub fn new(context: &Context) -> Result<Self, Error> {
        // SAFETY: the row names that function.
        Ok(Self(unsafe { context.function("marker-entry") }?))
    }

    /// Runs `work` inside the VM, unless the hook is not in.
    ///
    /// # Safety
    /// The calling thread must be attached to the JVM, and the only one to be in this function.
    pub unsafe fn run(&self, mut work: &mut dyn FnMut()) {
        *lock(&VISITOR) = Some((own_thread(), &raw mut work as usize));
        self.0();
        *lock(&VISITOR) = None;
    }

    /// For the hook, on any thread.
    pub fn arrive() {
        let visitor = lock(&VISITOR).take_if(|(thread, _)| *thread == own_thread());
        if let Some((_, work)) = visitor {
            // SAFETY: this thread is within `run`, which has that variable and does not use it meanwhile.
            unsafe { (*(work as *mut &mut dyn FnMut()))() }
        }
    }
}
