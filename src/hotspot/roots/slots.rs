//! Asks the VM where a thread, JNI or a class loader keeps references, as a collector does.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::hotspot::threads::list::JavaThread;
use crate::table::Table;

/// The most slots in one answer.
const MAX_SLOTS: usize = 1 << 20;

/// The address of a reference.
#[derive(Clone, Copy)]
pub struct Slot {
    pub address: usize,
    pub is_narrow: bool,
}

/// An `oops_do` that is a member function. The releases differ in its further arguments, which are
/// optional closures and flags, and all do the least when they are 0.
type Visit = extern "C" fn(this: usize, closure: &mut Closure, usize, usize);
type Take = extern "C" fn(closure: &mut Closure, slot: usize);

pub struct Slots {
    /// From JDK 16. It has a collector that updates threads lazily begin with one, by its own handles.
    start_update: Option<extern "C" fn(thread: usize, kind: u32)>,
    of_thread: Visit,
    of_loader: Visit,
    of_jni: extern "C" fn(closure: &mut Closure),
    vtable: [Take; 4],
}

/// A C++ `OopClosure`.
#[repr(C)]
struct Closure<'a> {
    vtable: &'a [Take; 4],
    /// JDK 8's `Closure::_abort`.
    inherited: usize,
    slots: &'a mut Vec<Slot>,
    is_whole: bool,
}

extern "C" fn take<const IS_NARROW: bool>(closure: &mut Closure, address: usize) {
    match closure.slots.len() < MAX_SLOTS && closure.slots.try_reserve(1).is_ok() {
        true => closure.slots.push(Slot { address, is_narrow: IS_NARROW }),
        false => closure.is_whole = false,
    }
}

impl Slots {
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        use std::mem::transmute;
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let address = |name| private.required(name).map(|symbol| symbol.address);
        let first_narrow = private.offset("slots.first-narrow")?;
        let start_update = (vm.release >= 16).then(|| address("slots.start-update")).transpose()?;
        // SAFETY: the rows name functions of these types.
        unsafe {
            Ok(Self {
                start_update: start_update
                    .map(|it| transmute::<usize, extern "C" fn(usize, u32)>(it)),
                of_thread: transmute::<usize, Visit>(address("slots.of-thread")?),
                of_loader: transmute::<usize, Visit>(address("slots.of-loader")?),
                of_jni: transmute::<usize, extern "C" fn(&mut Closure)>(address("slots.of-jni")?),
                vtable: std::array::from_fn(|at| match at < first_narrow {
                    true => take::<false> as Take,
                    false => take::<true>,
                }),
            })
        }
    }

    fn gather(&self, slots: &mut Vec<Slot>, ask: impl FnOnce(&mut Closure)) -> bool {
        let mut closure = Closure { vtable: &self.vtable, inherited: 0, slots, is_whole: true };
        ask(&mut closure);
        closure.is_whole
    }

    /// Adds those of its frames and handles to `slots`. False if there is no room for all. A collector
    /// that updates stacks lazily has done so by then.
    ///
    /// # Safety
    /// The caller must be the VM thread, in the operation in which `thread` was listed.
    pub unsafe fn of_thread(&self, thread: &JavaThread, slots: &mut Vec<Slot>) -> bool {
        // Asking for its slots would do that only if it has a Java frame. The kind is the collector's.
        self.start_update.inspect(|start| start(thread.address(), 0));
        self.gather(slots, |closure| (self.of_thread)(thread.address(), closure, 0, 0))
    }

    /// The same for JNI's global handles.
    ///
    /// # Safety
    /// The caller must be the VM thread, in an operation.
    pub unsafe fn of_jni(&self, slots: &mut Vec<Slot>) -> bool {
        self.gather(slots, |closure| (self.of_jni)(closure))
    }

    /// The same for what a `ClassLoaderData` keeps alive. None is narrow. Concurrent marking asks the
    /// same beside the program.
    ///
    /// # Safety
    /// `data` must be that of a loaded class, and no safepoint may begin or end meanwhile.
    pub unsafe fn of_loader(&self, data: usize, slots: &mut Vec<Slot>) -> bool {
        self.gather(slots, |closure| (self.of_loader)(data, closure, 0, 0))
    }
}
