//! How a thread that runs beside the application keeps safepoints out, and makes way for them.

use crate::hotspot::runtime::memory::read;

/// Where to look whether a safepoint is waiting.
#[derive(Clone, Copy)]
pub struct SafepointPoll {
    flag: usize,
    mask: u8,
}

impl SafepointPoll {
    /// For a thread that is in a pause itself.
    pub fn never() -> Self {
        static CLEAR: u8 = 0;
        Self { flag: &raw const CLEAR as usize, mask: 0 }
    }

    /// # Safety
    /// `flag` must be the address of a byte that outlives the result.
    pub unsafe fn new(flag: usize, mask: u8) -> Self {
        Self { flag, mask }
    }

    #[inline(always)]
    pub fn is_pending(self) -> bool {
        // SAFETY: by the contract of `new`.
        unsafe { read::<u8>(self.flag) & self.mask != 0 }
    }
}

/// G1's suspendible thread set, or the token of CMS. No safepoint begins while a thread has joined.
pub struct SuspendibleSet {
    pub join: extern "C" fn(is_collector_thread: bool),
    pub leave: extern "C" fn(is_collector_thread: bool),
    pub poll: SafepointPoll,
}

impl SuspendibleSet {
    /// Waits for any safepoint to end, and joins.
    ///
    /// # Safety
    /// The caller must be the collector's concurrent thread, outside the set, holding no lock of the
    /// VM or of ours.
    pub unsafe fn enter(&self) -> Joined<'_> {
        (self.join)(true);
        Joined(self)
    }
}

/// Leaves the set when dropped, in a panic too.
pub struct Joined<'a>(&'a SuspendibleSet);

impl Joined<'_> {
    /// Lets safepoints pass while `work` runs, and any that is waiting. Objects may move.
    pub fn step_aside(&mut self, work: &mut dyn FnMut()) {
        /// Joins again in a panic too, since the owner of a `Joined` leaves once more.
        struct Aside<'a>(&'a SuspendibleSet);
        impl Drop for Aside<'_> {
            fn drop(&mut self) {
                (self.0.join)(true);
            }
        }
        (self.0.leave)(true);
        let _aside = Aside(self.0);
        work();
    }
}

impl Drop for Joined<'_> {
    fn drop(&mut self) {
        (self.0.leave)(true);
    }
}
