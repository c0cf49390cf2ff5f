//! A pause of the agent's own.
//!
//! The VM thread stops the program for whatever *operation* another of the VM's threads hands it. Ours
//! is the VM's empty one, with a copy of its vtable in which the function for the work is replaced.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::table::Table;

/// An object's vtable pointer skips the offset to top and the type information.
const VTABLE_HEAD: usize = 2;

pub struct Pauses {
    execute: extern "C" fn(operation: &mut Operation),
    vtable: Box<[usize]>,
}

/// A C++ `VM_Operation`.
#[repr(C)]
struct Operation<'a> {
    vtable: *const usize,
    /// More than the VM's own fields, for all of which zero will do.
    inherited: [usize; 15],
    work: &'a mut dyn FnMut(),
    panic: Option<Box<dyn Any + Send>>,
}

extern "C" fn do_work(operation: &mut Operation) {
    // A panic must not unwind through HotSpot, so it waits here for the thread that asked.
    operation.panic = catch_unwind(AssertUnwindSafe(&mut *operation.work)).err();
}

impl Pauses {
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let [execute, vtable, prologue] =
            ["pause.execute", "pause.vtable", "pause.prologue"].map(|it| private.required(it));
        let (execute, vtable, prologue) = (execute?.address, vtable?, prologue?.address);
        let slots = (vtable.address..vtable.address + vtable.size).step_by(size_of::<usize>());
        // SAFETY: the words of a vtable of the library.
        let mut vtable = Box::from_iter(slots.map(|slot| unsafe { read::<usize>(slot) }));
        // The work comes just before the prologue. Being empty, it may share its address with others.
        let place = vtable.iter().position(|&it| it == prologue).filter(|&it| it > VTABLE_HEAD);
        let unknown = || Error::Unsupported("a VM operation has an unknown layout".into());
        vtable[place.ok_or_else(unknown)? - 1] = do_work as *const () as usize;
        // SAFETY: the row names `VMThread::execute`, a static function that takes an operation.
        let execute =
            unsafe { std::mem::transmute::<usize, extern "C" fn(&mut Operation)>(execute) };
        Ok(Self { execute, vtable })
    }

    /// Has the VM thread run `work` while the program stands still, and waits for that.
    ///
    /// # Safety
    /// The caller must be a concurrent thread of the collector that keeps no safepoint out, or a Java thread
    /// inside the VM, and hold no lock of the VM. `work` must be sound on another thread while this one waits.
    pub unsafe fn run(&self, work: &mut dyn FnMut()) {
        let vtable = self.vtable[VTABLE_HEAD..].as_ptr();
        let mut operation = Operation { vtable, inherited: [0; _], work, panic: None };
        (self.execute)(&mut operation);
        if let Some(panic) = operation.panic {
            resume_unwind(panic);
        }
    }
}
