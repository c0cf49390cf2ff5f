//! One hook's permanent stub, and the data that the stub reads.
//!
//! A link is never freed, so a thread may linger in its stub for as long as it likes. When its hook
//! is dropped, the next hook of that kind on that site takes it over.
//!
//! Only the handler is ever released. A call raises `inside` and then reads `armed`; a release
//! clears `armed` and then reads `inside`. All four are sequentially consistent, so either the call
//! sees that the hook is off and leaves the handler alone, or the release sees the call and waits.

use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::action::{Action, Signature};
use super::call::{Call, Handler};
use super::code;
use super::counter::{Stripe, StripedCounter};
use super::error::Error;
use crate::arch::{self, Stub};

/// What a link's stub does, which is fixed when it is generated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Count,
    Handler {
        sse_only: bool,
    },
    /// Calls this function. It never changes, so no thread can pair it with another's context.
    Visit(usize),
}

impl Kind {
    pub fn of(action: &Action, Signature { sse_only, .. }: Signature) -> Kind {
        match action {
            Action::Count => Kind::Count,
            Action::Enter(_) | Action::Around(_) => Kind::Handler { sse_only },
            Action::Visit { function, .. } => Kind::Visit(*function as usize),
        }
    }
}

pub(super) struct Binding {
    handler: Arc<dyn Handler>,
    wants_exit: bool,
    stack_arguments: usize,
}

#[repr(C, align(64))]
pub(super) struct Link {
    /// The stub of the next armed link, or the original function.
    pub next: AtomicUsize,
    pub context: AtomicUsize,
    pub kind: Kind,
    pub counter: &'static StripedCounter,
    pub armed: AtomicBool,
    pub panicked: AtomicBool,
    /// The address of its code.
    pub stub: usize,
    binding: UnsafeCell<Option<Binding>>,
}

// SAFETY: `binding` is written only while no call can read it, as the module's comment explains.
unsafe impl Sync for Link {}

/// What the assembly keeps on the stack for one call.
#[repr(C)]
pub(super) struct Frame {
    pub call: Call,
    stripe: *const Stripe,
}

arch::handler_frames! {
    frame_size = const size_of::<Frame>(),
    entry = const offset_of!(Frame, call.entry),
    exit = const offset_of!(Frame, call.exit),
    stack_arguments = const offset_of!(Frame, call.stack_arguments),
    next = const offset_of!(Link, next),
    on_enter = sym on_enter,
    on_exit = sym on_exit,
}

impl Link {
    pub fn new(kind: Kind) -> Result<&'static Link, Error> {
        // One mapping has a page for the stub, the link, and the counter. So the stub is near enough to
        // the others to reach them without a register, and a page is resident only once it is used.
        let page = region::page::size();
        let pages = code::map(0, page + size_of::<Link>() + size_of::<StripedCounter>())?;
        let (stub, place) = (pages + code::stagger(pages / page), (pages + page) as *mut Link);
        // SAFETY: the memory is aligned, never unmapped, and zero, which is a valid `StripedCounter`.
        let counter = unsafe { &*place.add(1).cast() };
        let link = Link {
            next: AtomicUsize::new(0),
            context: AtomicUsize::new(0),
            kind,
            counter,
            armed: AtomicBool::new(false),
            panicked: AtomicBool::new(false),
            stub,
            binding: UnsafeCell::new(None),
        };
        // SAFETY: nothing else uses the mapping, and a stub is far shorter than half a page.
        unsafe {
            place.write(link);
            code::seal(stub, &(*place).code())?;
            Ok(&*place)
        }
    }

    fn code(&self) -> Vec<u8> {
        let stub = Stub {
            address: self.stub,
            link: &raw const *self as usize,
            next: offset_of!(Link, next),
            context: offset_of!(Link, context),
        };
        match self.kind {
            Kind::Count => arch::count_stub(stub, self.counter.layout()),
            Kind::Handler { sse_only } => arch::handler_stub(stub, sse_only),
            Kind::Visit(function) => arch::visit_stub(stub, function),
        }
    }

    /// # Safety
    /// The caller must be the link's only owner, and the link new or unbound.
    pub unsafe fn bind(&self, action: Action, signature: Signature) {
        self.panicked.store(false, Relaxed);
        let wants_exit = matches!(action, Action::Around(_));
        match action {
            Action::Count => {}
            Action::Visit { context, .. } => self.context.store(context, Release),
            Action::Enter(handler) | Action::Around(handler) => {
                let stack_arguments = signature.stack_arguments;
                let binding = Binding { handler, wants_exit, stack_arguments };
                // SAFETY: the link has been off since it was last seen idle, so nobody reads this.
                unsafe { *self.binding.get() = Some(binding) };
            }
        }
    }

    /// # Safety
    /// The caller must be the link's only owner, and have seen it disarmed and then idle.
    pub unsafe fn unbind(&self) -> Option<Binding> {
        // SAFETY: no call is using the binding, and new calls see that the link is off.
        unsafe { (*self.binding.get()).take() }
    }

    /// Runs a handler's method, and keeps its panic and its `errno` from the caller.
    fn contain(&self, method: impl FnOnce()) {
        // SAFETY: the C library gives each thread an `errno` that lives as long as the thread.
        let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(method)) {
            self.panicked.store(true, Relaxed);
            // Dropping the payload could panic again.
            std::mem::forget(payload);
        }
        // SAFETY: as above.
        unsafe { *errno = saved };
    }
}

/// Each level of a recursion keeps a copy of the stack arguments, which could overflow the stack.
/// Threads that share a stripe share this limit.
const MAX_COPIED_WORDS: usize = 4096;

/// Returns 1 if [`on_exit`] must follow, and otherwise 0.
///
/// # Safety
/// `frame` must be writable, with its entry registers filled in, and `stack` the stack arguments.
pub(super) unsafe extern "C" fn on_enter(
    link: &Link,
    frame: *mut Frame,
    stack: *mut usize,
) -> usize {
    let stripe = link.counter.stripe();
    let depth = stripe.inside.fetch_add(1, SeqCst);
    // SAFETY: the link is armed and `inside` is raised, so the binding stays as it is.
    let binding = link.armed.load(SeqCst).then(|| unsafe { (*link.binding.get()).as_ref() });
    if let Some(Some(binding)) = binding {
        stripe.shared.fetch_add(1, Relaxed);
        let has_room = !binding.wants_exit || depth * binding.stack_arguments < MAX_COPIED_WORDS;
        if has_room && !link.panicked.load(Relaxed) {
            // SAFETY: these writes complete the frame, which is this call's alone.
            let call = unsafe {
                (*frame).stripe = stripe;
                (*frame).call.exit = Default::default();
                (*frame).call.stack = stack;
                (*frame).call.stack_arguments = binding.stack_arguments;
                (*frame).call.scratch = [0; 2];
                &mut (*frame).call
            };
            link.contain(|| binding.handler.enter(call));
            if binding.wants_exit {
                return 1;
            }
        }
    }
    stripe.inside.fetch_sub(1, Release);
    0
}

/// # Safety
/// [`on_enter`] must have asked for this call, with the same link and frame.
pub(super) unsafe extern "C" fn on_exit(link: &Link, frame: &mut Frame) {
    // SAFETY: `inside` has been raised since `on_enter`, so the binding is the same.
    if let Some(binding) = unsafe { &*link.binding.get() }
        && !link.panicked.load(Relaxed)
    {
        link.contain(|| binding.handler.exit(&mut frame.call));
    }
    // SAFETY: `on_enter` stored a stripe of a counter, which is never freed.
    unsafe { &*frame.stripe }.inside.fetch_sub(1, Release);
}
