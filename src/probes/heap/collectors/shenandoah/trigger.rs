//! How to ask Shenandoah for a cycle without harm.
//!
//! Without generations, any cycle that is asked for clears all soft references, and some flags turn it
//! into a full GC or into nothing. So the agent does not ask: it has the heuristics say, once, that it
//! is time. With generations there is a cause that starts an ordinary cycle of the whole heap.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::patch::{Action, Next};
use crate::probes::collections::Causes;
use crate::probes::{Context, Error};

/// It is static, since the control thread may be in the hook as that is removed.
static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub struct Trigger {
    has_generations: bool,
    pub cause: u32,
}

impl Trigger {
    pub fn new(context: &Context, has_generations: bool) -> Result<Self, Error> {
        let cause = || Causes::new(context)?.number(context.text("request-cause")?);
        Ok(Self { has_generations, cause: if has_generations { cause()? } else { 0 } })
    }

    /// For the hook on `should_start_gc`, which the control thread calls every few milliseconds.
    pub fn action(&self) -> Action {
        unsafe extern "C" fn decide(
            this: usize,
            a1: usize,
            a2: usize,
            _: usize,
            next: Next,
        ) -> usize {
            // SAFETY: the call is passed on as it came. The function returns a `bool`.
            let is_due = unsafe { next(this, a1, a2) } as u8 != 0;
            usize::from(is_due || IS_WANTED.load(SeqCst))
        }
        Action::Visit { function: decide, context: 0 }
    }

    /// False if the cycle must be asked for with the cause.
    pub fn ask(&self) -> bool {
        IS_WANTED.store(!self.has_generations, SeqCst);
        !self.has_generations
    }

    pub fn withdraw(&self) {
        IS_WANTED.store(false, SeqCst);
    }
}
