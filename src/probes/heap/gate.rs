//! How a walk that runs beside the application keeps collections out, and makes way for them.

use crate::hotspot::read;
use crate::probes::{Context, Error};

/// G1's suspendible thread set, or the token of CMS. No safepoint begins while a thread is inside.
pub struct Gate {
    join: extern "C" fn(is_collector_thread: bool),
    leave: extern "C" fn(is_collector_thread: bool),
    flag: usize,
    mask: u8,
}

impl Gate {
    pub fn new(context: &Context) -> Result<Self, Error> {
        // SAFETY: the rows name static functions that take that argument or none.
        let (join, leave) =
            unsafe { (context.function("gate-join")?, context.function("gate-leave")?) };
        let (flag, mask) = (context.symbol("gate-flag")?, context.integer("gate-mask")? as u8);
        Ok(Self { join, leave, flag, mask })
    }

    /// Waits for any safepoint to end, and goes in.
    ///
    /// # Safety
    /// The caller must be the collector's concurrent thread, outside the gate, holding no lock of the
    /// VM or of ours.
    pub unsafe fn enter(&self) -> Inside<'_> {
        (self.join)(true);
        Inside(self)
    }
}

/// Leaves the gate when dropped, in a panic too.
pub struct Inside<'a>(&'a Gate);

impl Inside<'_> {
    /// Whether a safepoint is waiting for this thread.
    #[inline(always)]
    pub fn is_in_the_way(&self) -> bool {
        // SAFETY: a static variable of the VM.
        unsafe { read::<u8>(self.0.flag) & self.0.mask != 0 }
    }

    /// Lets the safepoint pass. Objects may have moved when this returns.
    pub fn step_aside(&self) {
        (self.0.leave)(true);
        (self.0.join)(true);
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        (self.0.leave)(true);
    }
}
