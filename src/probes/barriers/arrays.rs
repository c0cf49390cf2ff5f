//! Bulk barriers, which follow a copy between reference arrays.

use std::mem::transmute;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use super::counters::Counters;
use super::layout::Assembler;
use super::shape::Operand;
use super::state::State;
use crate::hotspot::read;
use crate::patch::{Call, Handler};
use crate::probes::{Context, Error};

type Barrier = unsafe extern "C" fn(start: usize, count: usize);

/// The VM's own bulk barrier, set once a stub has been pointed at [`count_elements`].
static BARRIER: OnceLock<Barrier> = OnceLock::new();
/// Whether a stub has been given a site instead.
static HAS_SITE: AtomicBool = AtomicBool::new(false);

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
    BARRIER.get().is_some() || HAS_SITE.load(SeqCst)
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

/// From JDK 26 a stub has its barrier in line. This is the hook on the assembly of that.
pub struct StubBarrier {
    pub state: Arc<State>,
    pub assembler: Assembler,
}

impl StubBarrier {
    const ASSEMBLER: usize = 1;
    const COUNT: usize = 4;
}

impl Handler for StubBarrier {
    fn enter(&self, call: &mut Call) {
        let Some(sites) = self.state.sites() else { return };
        let Some(Operand::Register(count)) =
            Operand::register(call.arg(Self::COUNT) as u32 as usize)
        else {
            return self.state.miss("a copy stub has its length in an unknown register");
        };
        // SAFETY: the hooked function is about to write to this assembler. The sites of all stubs
        // come to less than the 200 bytes that HotSpot leaves free after them.
        unsafe { self.assembler.cursor(call.arg(Self::ASSEMBLER)) }
            .append(&sites.before_bulk(count));
        HAS_SITE.store(true, SeqCst);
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
