//! The calling thread, in a hook that any code of the process may run.

use super::stacks::{RawFrame, Stacks};
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::table::Table;

/// From the start of a vtable to where objects point.
const VTABLE_HEADER: usize = 2 * size_of::<usize>();

pub struct CurrentThread {
    pub stacks: Stacks,
    /// Gives null for a thread that the VM does not know. It neither allocates nor locks.
    get: unsafe extern "C" fn() -> usize,
    /// That of a `JavaThread` which is not one of the VM's own.
    vtable: usize,
    state: usize,
    in_native: i32,
    in_vm: i32,
}

impl CurrentThread {
    /// The VM must be up.
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let get = private.required("stacks.current-thread")?.address;
        Ok(Self {
            stacks: Stacks::new(vm, table)?,
            // SAFETY: the row names a function without parameters that gives a pointer.
            get: unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> usize>(get) },
            vtable: private.required("stacks.java-thread")?.address + VTABLE_HEADER,
            state: vm.structs.field("JavaThread::_thread_state")?,
            in_native: vm.structs.constant("_thread_in_native")? as i32,
            in_vm: vm.structs.constant("_thread_in_vm")? as i32,
        })
    }

    /// As [`Stacks::take`], or no frames if the thread has none that are safe to walk.
    ///
    /// Those of a thread in native code always are, since a collector may walk them at any time. In the VM
    /// they are if a method has called it. A stub may have done so to rebuild them.
    pub fn take_stack(&self, frames: &mut [RawFrame]) -> (usize, bool) {
        // SAFETY: the VM forgets a thread's structure before it frees it, and only that thread does so.
        // A `Thread` starts with its vtable, and only the thread itself changes its state.
        unsafe {
            let thread = (self.get)();
            let is_walkable = thread != 0 && read::<usize>(thread) == self.vtable && {
                let state = read::<i32>(thread + self.state);
                state == self.in_native || state == self.in_vm && self.stacks.is_in_method(thread)
            };
            if is_walkable { self.stacks.take(thread, frames) } else { (0, true) }
        }
    }
}
