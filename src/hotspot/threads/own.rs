//! What a thread of the program can do for the agent while it is inside the VM.
//!
//! There it keeps safepoints out, so it must not simply sleep. It parks as `LockSupport.parkUntil` would,
//! but on a `Parker` of its own making, so that it takes no permit that was meant for the program.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::mem::transmute;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::table::Table;

const NAP: Duration = Duration::from_millis(5);
/// An object's vtable pointer skips the offset to top and the type information.
const VTABLE_HEAD: usize = 2 * size_of::<usize>();

/// More than enough room for a `Parker`. Zeros are a mutex that is free, conditions that nobody waits
/// for, and no permit.
#[repr(C, align(64))]
struct Parker([u8; 1024]);

type Current = extern "C" fn() -> usize;
type Name = extern "C" fn(thread: usize) -> *const c_char;
type Park = extern "C" fn(parker: &mut Parker, is_absolute: bool, time_ms: i64);
type Collect = extern "C" fn(environment: usize) -> i32;

pub struct OwnThreads {
    current: Current,
    /// Those of the threads that run the program, and of the compilers'.
    vtables: [usize; 2],
    state: usize,
    in_vm: i32,
    name: Name,
    park: Park,
    collect: Collect,
    gc_is_held_up: Option<usize>,
}

/// The calling thread.
pub struct OwnThread<'a> {
    threads: &'a OwnThreads,
    pub address: usize,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl OwnThreads {
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let address = |name| private.required(name).map(|symbol| symbol.address);
        // SAFETY: the rows name functions of these types.
        unsafe {
            Ok(Self {
                current: transmute::<usize, Current>(address("own.current")?),
                vtables: [address("own.java-vtable")?, address("own.compiler-vtable")?]
                    .map(|vtable| vtable + VTABLE_HEAD),
                state: vm.structs.field("JavaThread::_thread_state")?,
                in_vm: vm.structs.constant("_thread_in_vm")? as i32,
                name: transmute::<usize, Name>(address("own.name")?),
                park: transmute::<usize, Park>(address("own.park")?),
                collect: transmute::<usize, Collect>(address("own.collect")?),
                gc_is_held_up: private.variable("own.gc-is-held-up")?.map(|it| it.address),
            })
        }
    }

    /// `None` unless it is a thread of the program or of a compiler, and inside the VM.
    ///
    /// # Safety
    /// For as long as the result is used, the caller must be at a place where the VM could collect.
    pub unsafe fn current(&self) -> Option<OwnThread<'_>> {
        let address = (self.current)();
        // SAFETY: every thread has a vtable, and those two kinds have a state.
        let is_fit = address != 0
            && unsafe {
                self.vtables.contains(&read(address))
                    && read::<i32>(address + self.state) == self.in_vm
            };
        is_fit.then_some(OwnThread { threads: self, address, _stays_on_its_thread: PhantomData })
    }
}

impl OwnThread<'_> {
    pub fn name(&self) -> String {
        // SAFETY: the function gives a literal, or a copy in the thread's own resource area.
        let name = unsafe { CStr::from_ptr((self.threads.name)(self.address)) };
        simd_cesu8::mutf8::decode_lossy(name.to_bytes()).into()
    }

    /// Sleeps for a moment, and lets safepoints pass. False if it cannot, since it has been interrupted.
    pub fn nap(&self) -> bool {
        let (start, until) = (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default() + NAP);
        (self.threads.park)(&mut Parker([0; _]), true, until.as_millis() as i64);
        start.elapsed() > NAP / 4
    }

    /// Whether a collection waits for some thread to leave a JNI critical region. If that is this thread, asking
    /// for one would never return.
    pub fn is_gc_held_up(&self) -> bool {
        // SAFETY: a `bool` of `libjvm.so`.
        self.threads.gc_is_held_up.is_some_and(|flag| unsafe { read::<u8>(flag) != 0 })
    }

    /// As [`Jvmti::force_gc`](crate::hotspot::Jvmti::force_gc), but it needs no new thread and no room.
    pub fn force_gc(&self) {
        (self.threads.collect)(0);
    }
}
