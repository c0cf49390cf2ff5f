//! Bulk barriers, which follow a copy between reference arrays.

use std::mem::transmute;
use std::sync::{Arc, OnceLock};

use super::counters::Counters;
use super::state::State;
use crate::hotspot::read;
use crate::patch::{Call, Handler};
use crate::probes::{Context, Error};

type Barrier = unsafe extern "C" fn(start: usize, count: usize);

/// The VM's own bulk barrier, set once a stub has been pointed at [`count_elements`].
static BARRIER: OnceLock<Barrier> = OnceLock::new();

fn add_elements(count: u64) {
    Counters::get().inspect(|counters| counters.add_elements(count));
}

unsafe extern "C" fn count_elements(start: usize, count: usize) {
    add_elements(count as u64);
    if let Some(barrier) = BARRIER.get() {
        // SAFETY: the stub meant these arguments for this function.
        unsafe { barrier(start, count) }
    }
}

/// Whether any of the VM's copy stubs counts.
pub fn stubs_count() -> bool {
    BARRIER.get().is_some()
}

/// The hook on the assembly of any call into the VM. Compiled code copies arrays through stubs,
/// which are made to call [`count_elements`] in place of the barrier.
pub struct StubCall {
    state: Arc<State>,
    barrier: usize,
}

impl StubCall {
    pub fn new(context: &Context, state: Arc<State>) -> Result<Self, Error> {
        Ok(Self { state, barrier: context.symbol("barriers.array-barrier")? })
    }
}

impl Handler for StubCall {
    fn enter(&self, call: &mut Call) {
        if call.arg(1) == self.barrier && self.state.sites().is_some() {
            // SAFETY: the row names a function of this type.
            BARRIER.get_or_init(|| unsafe { transmute::<usize, Barrier>(self.barrier) });
            call.set_arg(1, count_elements as Barrier as usize);
        }
    }
}

/// The hook on the VM's own copy, which the interpreter uses. Its barrier is inlined, and covers
/// every element unless it throws.
pub struct RuntimeCopy {
    pending_exception: usize,
}

impl RuntimeCopy {
    const LENGTH: usize = 5;
    const THREAD: usize = 6;

    pub fn new(context: &Context) -> Result<Self, Error> {
        let pending_exception = context.vm.structs.field("ThreadShadow::_pending_exception")?;
        Ok(Self { pending_exception })
    }
}

impl Handler for RuntimeCopy {
    fn enter(&self, call: &mut Call) {
        // The function may overwrite an argument on the stack.
        call.scratch[0] = call.arg(Self::THREAD);
    }

    fn exit(&self, call: &mut Call) {
        // SAFETY: that argument is the calling thread.
        if unsafe { read::<usize>(call.scratch[0] + self.pending_exception) } == 0 {
            add_elements((call.arg(Self::LENGTH) as u32).into());
        }
    }
}
