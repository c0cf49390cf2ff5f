//! Says what a GC root is, from the address of its slot.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::handles::{Global, Handles};
use crate::hotspot::code::method::Method;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::hotspot::threads::frames::{Code, Frame, Frames};
use crate::hotspot::threads::list::{JavaThread, Threads};
use crate::table::Table;

/// Slots in any further frames are known only by their thread.
const MAX_FRAMES: usize = 1 << 18;
/// Slots in any further blocks of handles are unknown.
const MAX_AREAS: usize = 1 << 18;

/// Where this VM keeps its roots.
pub struct RootPlaces {
    threads: Threads,
    frames: Frames,
    handles: Handles,
    library: Range<usize>,
}

/// Where a root's slot lies. A `thread` is an index into [`RootIndex::threads`].
#[derive(Clone, Copy)]
pub enum RootLocation<'a> {
    /// A local variable, an operand or a locked object.
    Stack {
        thread: usize,
        /// For compiled code, the method into which any others were inlined.
        method: Option<Method<'a>>,
        /// Whether the frame is of the virtual thread that `thread` carries.
        is_virtual: bool,
    },
    JniLocal {
        thread: usize,
    },
    /// What the VM keeps for a thread, such as its `java.lang.Thread` or a pending exception.
    Thread {
        thread: usize,
    },
    JniGlobal,
    /// A constant in compiled code.
    Code,
    /// One of the VM's own variables or global handles.
    Vm,
    /// A weak handle, of JNI or of the VM. It keeps nothing alive, but a full GC updates it.
    Weak,
    /// Such as a class loader's handles, a monitor, or a C++ function's temporary handle.
    Unknown,
}

/// Where the threads and handles were at one safepoint. It has only addresses, and outlasts that.
pub struct RootAddresses {
    threads: Vec<JavaThread>,
    /// For each thread.
    walks: Vec<Walk>,
    frames: Vec<Frame>,
    areas: Vec<(Range<usize>, Area)>,
}

/// Those addresses, made ready for look-ups.
pub struct RootIndex<'a> {
    places: &'a RootPlaces,
    /// Its areas are in the order of their addresses.
    addresses: RootAddresses,
    /// The thread for each slot that refers to a `java.lang.Thread` from outside its thread.
    object_slots: FxHashMap<usize, usize>,
    /// The words of interpreted frames that have been checked.
    methods: FxHashMap<usize, Option<Method<'a>>>,
}

struct Walk {
    frames: Range<usize>,
    virtual_end: usize,
}

#[derive(Clone, Copy)]
enum Area {
    Stack(u32),
    Fields(u32),
    Locals(u32),
    Global(Global),
}

impl RootPlaces {
    /// The VM must be up.
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        Ok(Self {
            threads: Threads::new(vm)?,
            frames: Frames::new(private)?,
            handles: Handles::new(private)?,
            library: vm.image.range(),
        })
    }

    /// Lists the threads, their frames and the blocks of handles. It reads no Java object and takes no
    /// lock. If memory runs out, places are less exact.
    ///
    /// # Safety
    /// The VM must be at a safepoint for as long as the result, or a method from it, is used.
    pub unsafe fn root_index(&self) -> RootIndex<'_> {
        // SAFETY: the caller's contract.
        self.index_of(unsafe { self.list([true; 2], &mut |_| true) })
    }

    /// As [`root_index`](Self::root_index), without weak handles, and with only the threads that `choose` takes.
    /// Unless it is `with_frames`, a slot in a stack is known only by its thread.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn index_some(
        &self,
        with_frames: bool,
        choose: &mut dyn FnMut(&JavaThread) -> bool,
    ) -> RootIndex<'_> {
        // SAFETY: the caller's contract.
        self.index_of(unsafe { self.list([with_frames, false], choose) })
    }

    /// The least of an index, for a collector whose pauses are short: no frames, no weak handles, and
    /// no address of a `Thread` object.
    ///
    /// # Safety
    /// The VM must be at a safepoint.
    pub unsafe fn addresses(&self) -> RootAddresses {
        // SAFETY: the caller's contract.
        let mut addresses = unsafe { self.list([false; 2], &mut |_| true) };
        addresses.threads.iter_mut().for_each(|it| (it.object, it.virtual_object) = (None, None));
        addresses
    }

    pub fn index_of(&self, mut addresses: RootAddresses) -> RootIndex<'_> {
        addresses.areas.sort_unstable_by_key(|(slots, _)| slots.start);
        let (mut object_slots, methods) = (FxHashMap::default(), FxHashMap::default());
        if object_slots.try_reserve(addresses.threads.len()).is_ok() {
            object_slots.extend(addresses.threads.iter().map(|it| it.object_slot).zip(0..));
        }
        RootIndex { places: self, addresses, object_slots, methods }
    }

    /// # Safety
    /// The VM must be at a safepoint. If it is `with_frames`, that must last as long as the result.
    unsafe fn list(
        &self,
        [with_frames, with_weak]: [bool; 2],
        choose: &mut dyn FnMut(&JavaThread) -> bool,
    ) -> RootAddresses {
        let (mut threads, mut walks, mut frames) = (Vec::new(), Vec::new(), Vec::new());
        let mut areas = Vec::new();
        let mut add = |slots, area| push(&mut areas, (slots, area), MAX_AREAS);
        let mut walker = with_frames.then(|| self.frames.walker()).flatten();
        // SAFETY: the caller's contract. Each chain comes from a thread, or from one of its calls.
        unsafe {
            self.threads.for_each(|thread| {
                if threads.try_reserve(1).and(walks.try_reserve(1)).is_err() || !choose(&thread) {
                    return;
                }
                let (index, first) = (threads.len() as u32, frames.len());
                add(thread.stack.clone(), Area::Stack(index));
                add(thread.fields.clone(), Area::Fields(index));
                let mut add_locals =
                    |block| self.handles.chain(block, |it| add(it, Area::Locals(index)));
                add_locals(thread.handles);
                let visit = |frame: Frame| {
                    if let Code::Native(wrapper) = frame.code {
                        add_locals(self.handles.of_caller(wrapper));
                    }
                    push(&mut frames, frame, MAX_FRAMES)
                };
                let virtual_end = walker.as_mut().map_or(0, |walker| walker.walk(&thread, visit));
                walks.push(Walk { frames: first..frames.len(), virtual_end });
                threads.push(thread);
            });
            self.handles.globals(with_weak, |slots, kind| add(slots, Area::Global(kind)));
        }
        RootAddresses { threads, walks, frames, areas }
    }
}

/// False if there is no room.
fn push<T>(list: &mut Vec<T>, item: T, limit: usize) -> bool {
    let has_room = list.len() < limit && list.try_reserve(1).is_ok();
    list.extend(has_room.then_some(item));
    has_room
}

impl<'a> RootIndex<'a> {
    pub fn threads(&self) -> &[JavaThread] {
        &self.addresses.threads
    }

    /// Whether [`stored_roots`](Self::stored_roots) has JNI's global handles.
    pub fn has_stored_roots(&self) -> bool {
        self.places.handles.are_stored()
    }

    /// From JDK 11, the blocks of strong global handles, in the order of their addresses. Each slot is
    /// a root or null. A collector may update them without calling its closure for roots.
    pub fn stored_roots(&self) -> Vec<Range<usize>> {
        let is_strong = |area| matches!(area, Area::Global(Global::Jni | Global::Vm));
        let areas = self
            .addresses
            .areas
            .iter()
            .filter(|it| self.places.handles.are_stored() && is_strong(it.1));
        areas.map(|(slots, _)| slots.clone()).collect()
    }

    /// `slot` may be any number. It is not read.
    pub fn place_of(&mut self, slot: usize) -> RootLocation<'a> {
        if let Some(&thread) = self.object_slots.get(&slot).filter(|_| slot != 0) {
            return RootLocation::Thread { thread };
        }
        let before = &self.addresses.areas
            [..self.addresses.areas.partition_point(|(slots, _)| slots.start <= slot)];
        match before.last().filter(|(slots, _)| slots.contains(&slot)).map(|&(_, area)| area) {
            Some(Area::Stack(thread)) => self.in_stack(thread as usize, slot),
            Some(Area::Fields(thread)) => RootLocation::Thread { thread: thread as usize },
            Some(Area::Locals(thread)) => RootLocation::JniLocal { thread: thread as usize },
            Some(Area::Global(Global::Jni)) => RootLocation::JniGlobal,
            Some(Area::Global(Global::Vm)) => RootLocation::Vm,
            Some(Area::Global(Global::Weak)) => RootLocation::Weak,
            None if self.places.library.contains(&slot) => RootLocation::Vm,
            // SAFETY: the VM is up, and the blob is not used.
            None if unsafe { self.places.frames.code_cache.start_of(slot) }.is_some() => {
                RootLocation::Code
            }
            None => RootLocation::Unknown,
        }
    }

    fn in_stack(&mut self, thread: usize, slot: usize) -> RootLocation<'a> {
        let walk = &self.addresses.walks[thread];
        let is_virtual =
            slot < walk.virtual_end && self.addresses.threads[thread].virtual_object.is_some();
        let frames = &self.addresses.frames[walk.frames.clone()];
        let older = &frames[frames.partition_point(|frame| frame.end <= slot)..];
        let code = older.iter().find(|frame| frame.saved_register != slot).map(|frame| frame.code);
        let methods = &self.places.frames.methods;
        // SAFETY: a method stays loaded while a frame runs it.
        let method = unsafe {
            match code {
                Some(Code::Compiled(method)) => methods.at(method),
                Some(Code::Interpreted(word)) if self.methods.try_reserve(1).is_ok() => {
                    *self.methods.entry(word).or_insert_with(|| methods.checked(word))
                }
                _ => None,
            }
        };
        RootLocation::Stack { thread, method, is_virtual }
    }
}
