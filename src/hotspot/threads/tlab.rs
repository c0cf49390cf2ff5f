//! A thread's allocation buffer (TLAB), in which generated code allocates without calling the VM.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

const WORD: usize = size_of::<usize>();
/// The words of an empty `int[]`, which fills the rest of a buffer, with and without compressed
/// class pointers.
const FILLER_WORDS: (usize, usize) = (2, 3);

/// Where the fields of a buffer are, in bytes into its thread.
pub struct Tlabs {
    allocated: usize,
    start: usize,
    top: usize,
    end: usize,
    /// From JDK 11.
    true_end: Option<usize>,
    desired_size: usize,
    waste_limit: usize,
    /// Before JDK 11, the words that a buffer has past its end.
    reserve: usize,
    alignment: usize,
}

/// The calling thread's buffer.
#[derive(Clone, Copy)]
pub struct Tlab<'a> {
    thread: usize,
    layout: &'a Tlabs,
}

/// A field's own value, and the one that it has been given for a while.
#[derive(Clone, Copy)]
pub struct Override {
    field: usize,
    own: usize,
    given: usize,
}

/// The words that a buffer needs past its end.
fn reserve(vm: &Vm) -> Result<usize, Error> {
    let prefetch = vm.structs.field(
        "ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch|\
         Abstract_VM_Version::_reserve_for_allocation_prefetch",
    )?;
    let filler =
        if vm.flag("UseCompressedClassPointers")? { FILLER_WORDS.0 } else { FILLER_WORDS.1 };
    // SAFETY: an `int` of the library, which is final once the VM is up.
    Ok(filler.max(unsafe { read::<u32>(prefetch) } as usize))
}

impl Tlabs {
    /// `true_end` is the offset in a buffer of the end that its `_end` may be lowered from.
    pub fn new(vm: &Vm, true_end: Option<usize>) -> Result<Self, Error> {
        let structs = &vm.structs;
        let tlab = structs.field("Thread::_tlab")?;
        let field = |name| structs.field(&format!("ThreadLocalAllocBuffer::{name}"));
        let (end, desired_size) = (field("_end")?, field("_desired_size")?);
        if true_end.is_some_and(|it| it != end + WORD || desired_size != it + WORD) {
            return Err(Error::Unsupported("allocation buffers have an unknown layout".into()));
        }
        let alignment = vm.small_flag("ObjectAlignmentInBytes")? as usize;
        Ok(Self {
            allocated: structs.field("Thread::_allocated_bytes")?,
            start: tlab + field("_start")?,
            top: tlab + field("_top")?,
            end: tlab + end,
            true_end: true_end.map(|offset| tlab + offset),
            desired_size: tlab + desired_size,
            waste_limit: tlab + field("_refill_waste_limit")?,
            reserve: if true_end.is_some() {
                0
            } else {
                reserve(vm)?.next_multiple_of(alignment / WORD)
            },
            alignment,
        })
    }

    /// # Safety
    /// `thread` must be the calling thread, which must be in the VM while the result is used. No other
    /// thread then touches its buffer.
    pub unsafe fn of(&self, thread: usize) -> Tlab<'_> {
        Tlab { thread, layout: self }
    }
}

impl Tlab<'_> {
    /// All that the thread has allocated so far, in bytes.
    pub fn allocated(self) -> u64 {
        let used = self.get(self.layout.top).saturating_sub(self.get(self.layout.start));
        self.get(self.layout.allocated).wrapping_add(used) as u64
    }

    /// Has generated code call the VM for the object that reaches past the next `bytes`. It does
    /// nothing if that would happen anyway, or if buffers have only one end.
    pub fn lower_end(self, bytes: u64) -> Option<Override> {
        self.layout.true_end?;
        let (top, end) = (self.get(self.layout.top), self.get(self.layout.end));
        let lower = top.checked_add(self.whole_objects(bytes)).filter(|&lower| lower < end)?;
        Some(self.give(self.layout.end, lower))
    }

    /// Undoes [`lower_end`](Self::lower_end), however long ago that was.
    pub fn raise_end(self, lowered: Override) {
        // By now this may be another buffer, which ends just where the old one was made to.
        if let Some(true_end) = self.layout.true_end {
            self.restore(Override { own: lowered.own.min(self.get(true_end)), ..lowered });
        }
    }

    /// For an object that does not fit, where buffers have only one end: has the thread go on with a
    /// buffer that has room for at most `bytes` more. [`restore`](Self::restore) the result once the VM
    /// has dealt with that object.
    pub fn limit_next(self, bytes: u64) -> [Option<Override>; 2] {
        let (layout, bytes) = (self.layout, self.whole_objects(bytes));
        let words = bytes / WORD + layout.reserve;
        let free = self.get(layout.end).saturating_sub(self.get(layout.top));
        [
            (words < self.get(layout.desired_size)).then(|| self.give(layout.desired_size, words)),
            (free > bytes).then(|| self.give(layout.waste_limit, isize::MAX as usize)),
        ]
    }

    /// Gives a field its own value back, unless the VM has set it since.
    pub fn restore(self, Override { field, own, given }: Override) {
        if self.get(field) == given {
            self.give(field, own);
        }
    }

    fn whole_objects(self, bytes: u64) -> usize {
        bytes as usize & !(self.layout.alignment - 1)
    }

    fn give(self, field: usize, given: usize) -> Override {
        let own = self.get(field);
        // SAFETY: a word of the calling thread, which by the contract of `of` is its alone.
        unsafe { ((self.thread + field) as *mut usize).write_volatile(given) };
        Override { field, own, given }
    }

    fn get(self, field: usize) -> usize {
        // SAFETY: as in `give`.
        unsafe { read(self.thread + field) }
    }
}
