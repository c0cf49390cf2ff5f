//! What every collector's heap offers.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::hotspot::error::Error;
use crate::hotspot::oops::oop::{NoGc, Oop};
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// The VM's `CollectedHeap`.
#[derive(Clone, Copy)]
pub struct CollectedHeap {
    pub address: usize,
    /// The most that it can grow to.
    pub max: u64,
    used: extern "C" fn(heap: usize) -> u64,
    iterate: extern "C" fn(heap: usize, closure: *mut Closure),
    is_collecting: usize,
    collections: usize,
}

/// A C++ `ObjectClosure`, whose only virtual function is `do_object`.
#[repr(C)]
struct Closure<'a> {
    vtable: &'static [extern "C" fn(&mut Closure, usize); 1],
    /// JDK 8's `Closure::_abort`.
    inherited: usize,
    visit: &'a mut dyn FnMut(usize),
}

impl CollectedHeap {
    /// # Safety
    /// The addresses must be those of `max_capacity`, `used` and `object_iterate` in the class of
    /// this VM's heap. The first two must take no lock.
    pub unsafe fn new(vm: &Vm, [max, used, iterate]: [usize; 3]) -> Result<Self, Error> {
        use std::mem::transmute;
        let address =
            vm.heap().ok_or_else(|| Error::Unsupported("the JVM has no heap yet".into()))?;
        let field = |names| vm.structs.field(names).map(|offset| address + offset);
        type Size = extern "C" fn(usize) -> u64;
        type Iterate = extern "C" fn(usize, *mut Closure);
        // SAFETY: the caller's contract.
        let (max, used, iterate) = unsafe {
            (
                transmute::<usize, Size>(max),
                transmute::<usize, Size>(used),
                transmute::<usize, Iterate>(iterate),
            )
        };
        Ok(Self {
            address,
            max: max(address),
            used,
            iterate,
            is_collecting: field("CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?,
            collections: field("CollectedHeap::_total_collections")?,
        })
    }

    /// How many collections there have been, young ones included.
    pub fn collections(vm: &Vm) -> Option<u32> {
        let address = vm.heap()? + vm.structs.field("CollectedHeap::_total_collections").ok()?;
        // SAFETY: a field of the heap object, which lives as long as the VM.
        Some(unsafe { read(address) })
    }

    /// The same, once there is a heap.
    pub fn count(&self) -> u32 {
        // SAFETY: a field of the heap object, which lives as long as the VM.
        unsafe { read(self.collections) }
    }

    /// The collector's own figure for the bytes in use.
    pub fn used(&self) -> u64 {
        (self.used)(self.address)
    }

    /// The number of the pause in which the collector is at work, if it is. It goes up once in each
    /// collection, at some point after its start.
    pub fn pause_in_progress(&self) -> Option<u32> {
        // SAFETY: two fields of the heap object, which lives as long as the VM.
        unsafe { (read::<u8>(self.is_collecting) != 0).then(|| read(self.collections)) }
    }

    /// Calls `visit` for each object in the heap, until it fails.
    ///
    /// # Safety
    /// The caller must be the VM thread, at the end of a full GC.
    pub unsafe fn each_object<'a, E>(
        &self,
        no_gc: NoGc<'a>,
        visit: &mut dyn FnMut(Oop<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        extern "C" fn do_object(closure: &mut Closure, object: usize) {
            (closure.visit)(object);
        }
        // A panic must not unwind through HotSpot, so it waits here until the heap has finished.
        let mut outcome = Ok(Ok(()));
        let visit = &mut |address| {
            if matches!(outcome, Ok(Ok(()))) {
                // SAFETY: the heap passes whole objects.
                let oop = unsafe { Oop::new(address, no_gc) };
                outcome = catch_unwind(AssertUnwindSafe(|| visit(oop)));
            }
        };
        (self.iterate)(self.address, &mut Closure { vtable: &[do_object], inherited: 0, visit });
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
