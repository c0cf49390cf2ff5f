//! The Java threads, at a safepoint.

use std::ops::Range;

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// Any further threads are left out.
const MAX_THREADS: usize = 1 << 16;

/// Where the threads and their fields are.
pub struct Threads {
    list: List,
    size: usize,
    stack_base: usize,
    stack_size: usize,
    anchor: usize,
    handles: usize,
    object: usize,
    /// Whether `object` holds the address of a slot, and not the reference itself.
    has_oop_handles: bool,
    mounted: Option<usize>,
}

enum List {
    Linked { first: usize, next: usize },
    Array { variable: usize, length: usize, data: usize },
}

/// A Java thread as it was at a safepoint.
#[derive(Clone, Debug)]
pub struct JavaThread {
    /// The address of its `java.lang.Thread` at that moment; none while it is being attached.
    pub object: Option<usize>,
    /// The same for the virtual thread that it carries, if any.
    pub virtual_object: Option<usize>,
    pub stack: Range<usize>,
    /// The VM's own structure for it.
    pub(crate) fields: Range<usize>,
    /// The slot that refers to `object`.
    pub object_slot: usize,
    /// The address of its `JavaFrameAnchor`.
    pub(super) anchor: usize,
    /// Its newest block of JNI local handles, or null.
    pub(crate) handles: usize,
}

impl JavaThread {
    /// The address of the VM's own structure for it.
    pub fn address(&self) -> usize {
        self.fields.start
    }
}

impl Threads {
    pub fn new(vm: &Vm) -> Result<Self, Error> {
        let structs = &vm.structs;
        let field = |names| structs.field(names);
        Ok(Self {
            list: match field("Threads::_thread_list") {
                Ok(first) => List::Linked { first, next: field("JavaThread::_next")? },
                Err(_) => List::Array {
                    variable: field("ThreadsSMRSupport::_java_thread_list")?,
                    length: field("ThreadsList::_length")?,
                    data: field("ThreadsList::_threads")?,
                },
            },
            size: structs.size("JavaThread")?,
            stack_base: field("JavaThread::_stack_base")?,
            stack_size: field("JavaThread::_stack_size")?,
            anchor: field("JavaThread::_anchor")?,
            handles: field("JavaThread::_active_handles|Thread::_active_handles")?,
            object: field("JavaThread::_threadObj")?,
            has_oop_handles: structs.field_type("JavaThread::_threadObj")? == "OopHandle",
            mounted: vm.field_from(21, "JavaThread::_vthread")?,
        })
    }

    /// # Safety
    /// The VM must be at a safepoint, during which no thread joins or leaves the list.
    pub unsafe fn for_each(&self, mut visit: impl FnMut(JavaThread)) {
        // SAFETY: the caller's contract. Each entry of either list is a `JavaThread`.
        unsafe {
            match self.list {
                List::Linked { first, next } => {
                    let follow = |link| Some(read::<usize>(link)).filter(|&thread| thread != 0);
                    std::iter::successors(follow(first), |thread| follow(thread + next))
                        .take(MAX_THREADS)
                        .for_each(|thread| visit(self.copy(thread)));
                }
                List::Array { variable, length, data } => {
                    let list: usize = read(variable);
                    let data: usize = read(list + data);
                    for index in 0..MAX_THREADS.min(read::<u32>(list + length) as usize) {
                        visit(self.copy(read(data + index * size_of::<usize>())));
                    }
                }
            }
        }
    }

    /// # Safety
    /// `thread` must be a `JavaThread`, at a safepoint.
    unsafe fn copy(&self, thread: usize) -> JavaThread {
        // SAFETY: the caller's contract. An `OopHandle` is null or the address of a slot, and these
        // slots are never compressed.
        unsafe {
            let slot =
                |field| if self.has_oop_handles { read(thread + field) } else { thread + field };
            let target =
                |slot: usize| (slot != 0).then(|| read::<usize>(slot)).filter(|&it| it != 0);
            let object = target(slot(self.object));
            let mounted = self.mounted.and_then(|field| target(slot(field)));
            JavaThread {
                object,
                virtual_object: mounted.filter(|_| mounted != object),
                object_slot: slot(self.object),
                handles: read(thread + self.handles),
                ..self.stack_of(thread)
            }
        }
    }

    /// Only what it takes to walk its frames.
    ///
    /// # Safety
    /// `thread` must be a `JavaThread`: the calling one, or any at a safepoint.
    pub unsafe fn stack_of(&self, thread: usize) -> JavaThread {
        // SAFETY: the caller's contract. A thread that has not run yet has no stack.
        let [base, size] = [self.stack_base, self.stack_size]
            .map(|field| unsafe { read::<usize>(thread + field) });
        JavaThread {
            object: None,
            virtual_object: None,
            stack: base.saturating_sub(size)..base,
            fields: thread..thread + self.size,
            object_slot: 0,
            anchor: thread + self.anchor,
            handles: 0,
        }
    }
}
