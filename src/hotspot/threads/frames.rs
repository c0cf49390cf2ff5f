//! Walks the frames of a stopped thread or of the calling one.
//!
//! Every frame starts with a return address and the caller's frame pointer. A walk reads only
//! words of that stack, each frame above the last, and ends at the first that makes no sense.

use std::ops::Range;

use super::list::JavaThread;
use crate::arch::{JAVA_REGISTER_ARGUMENTS as IN_REGISTERS, code_address};
use crate::hotspot::code::code_cache::{Blob, CodeCache};
use crate::hotspot::code::method::Methods;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::private::PrivateLayout;

const WORD: usize = size_of::<usize>();
/// The `_entry_bci` of code that is entered by a call, and not from a loop.
const CALLED: i32 = -1;
/// No method has more locals.
const MAX_LOCALS: usize = 1 << 16;
const REMEMBERED_PCS: usize = 1 << 10;

/// Where the parts of frames are.
pub struct Frames {
    pub code_cache: CodeCache,
    pub methods: Methods,
    /// In a `JavaFrameAnchor`.
    anchor_sp: usize,
    anchor_fp: usize,
    anchor_pc: usize,
    interpreter: Range<usize>,
    /// Bytes below an interpreted frame's frame pointer.
    sender_sp: usize,
    method: usize,
    locals: usize,
    /// Where Java code returns to when native code has called it.
    entry_return: usize,
    /// Bytes below such an entry frame's frame pointer.
    call_wrapper: usize,
    wrapper_anchor: usize,
    /// Where the frames of a virtual thread end.
    return_barrier: Option<usize>,
    continuation_return: Option<usize>,
    frame_size: usize,
    entry_bci: usize,
}

/// The part of a stack from the end of the last frame up to `end`.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Past its arguments, which lie in the caller's frame.
    pub end: usize,
    /// The one word in it that is the caller's: compiled code may keep a reference in that register.
    pub saved_register: usize,
    pub code: Code,
}

#[derive(Clone, Copy)]
pub enum Code {
    /// With the word that should be its `Method`.
    Interpreted(usize),
    /// With its `Method`.
    Compiled(usize),
    /// The VM's or a library's, with the `JavaCallWrapper` through which it has called Java.
    Native(usize),
}

/// What a return address in the code cache says about its frame.
#[derive(Clone, Copy, Default)]
struct Shape {
    pc: usize,
    blob: usize,
    bytes: usize,
    argument_bytes: usize,
    /// Null for a stub.
    method: usize,
}

/// Where a frame was when it made a call.
#[derive(Clone, Copy)]
pub struct Position {
    pub pc: usize,
    /// Before any adapter or interpreted callee extended the frame.
    pub sp: usize,
    pub fp: usize,
    /// The start of its code's blob, if it is compiled.
    pub blob: usize,
}

/// Walks stacks during one safepoint.
pub struct Walker<'a> {
    layout: &'a Frames,
    /// Many threads wait at the same places. If this is empty, frames end before their arguments.
    shapes: Vec<Shape>,
}

impl Frames {
    /// The VM must be up.
    pub fn new(private: PrivateLayout) -> Result<Self, Error> {
        let structs = &private.vm.structs;
        let field = |names| structs.field(names);
        let below = |name| Ok::<_, Error>(private.offset(name)? * WORD);
        // SAFETY: each is a pointer in the library, which is set for good as the VM starts.
        let pointer = |variable| unsafe { read::<usize>(variable) };
        let optional = |name| Ok::<_, Error>(private.variable(name)?.map(|it| pointer(it.address)));
        let queue = pointer(field("AbstractInterpreter::_code")?);
        if queue == 0 {
            return Err(Error::Unsupported("the VM has no interpreter yet".into()));
        }
        let start = pointer(queue + field("StubQueue::_stub_buffer")?);
        // SAFETY: an `int` of the interpreter's queue, which is never freed.
        let length = unsafe { read::<u32>(queue + field("StubQueue::_buffer_limit")?) };
        let call_wrapper = match structs.constant("frame::entry_frame_call_wrapper_offset") {
            Ok(words) => words.unsigned_abs() as usize * WORD,
            Err(_) => below("roots.entry-call-wrapper")?,
        };
        Ok(Self {
            code_cache: CodeCache::new(structs)?,
            methods: Methods::new(structs)?,
            anchor_sp: field("JavaFrameAnchor::_last_Java_sp")?,
            anchor_fp: field("JavaFrameAnchor::_last_Java_fp")?,
            anchor_pc: field("JavaFrameAnchor::_last_Java_pc")?,
            interpreter: start..start + length as usize,
            sender_sp: below("roots.interpreter-sender-sp")?,
            method: below("roots.interpreter-method")?,
            locals: below("roots.interpreter-locals")?,
            entry_return: pointer(field("StubRoutines::_call_stub_return_address")?),
            call_wrapper,
            wrapper_anchor: field("JavaCallWrapper::_anchor")?,
            return_barrier: optional("roots.return-barrier")?,
            continuation_return: optional("roots.continuation-return")?,
            frame_size: field("CodeBlob::_frame_size")?,
            entry_bci: field("nmethod::_entry_bci")?,
        })
    }

    /// Whether the thread has left Java code for the VM.
    ///
    /// # Safety
    /// As for [`walk_own`](Self::walk_own).
    pub unsafe fn has_any(&self, thread: &JavaThread) -> bool {
        // SAFETY: the caller's contract.
        unsafe { read::<usize>(thread.anchor + self.anchor_sp) != 0 }
    }

    /// Whether it has left Java code from a method, and not from a stub.
    ///
    /// # Safety
    /// As for [`walk_own`](Self::walk_own).
    pub unsafe fn is_in_method(&self, thread: &JavaThread) -> bool {
        // SAFETY: the caller's contract. The call has pushed its return address, and that code is in use.
        unsafe {
            let [sp, pc] =
                [self.anchor_sp, self.anchor_pc].map(|it| read::<usize>(thread.anchor + it));
            thread.stack.contains(&sp.wrapping_sub(WORD)) && {
                let pc = if pc == 0 { code_address(read(sp - WORD)) } else { pc };
                self.interpreter.contains(&pc)
                    || matches!(self.code_cache.find(pc), Some(Blob::Method(_)))
            }
        }
    }

    /// Whether `pc` is where the oldest frame of a virtual thread returns to.
    pub fn ends_virtual_thread(&self, pc: usize) -> bool {
        self.continuation_return == Some(pc)
    }

    /// Visits the frames from the newest on, until `visit` gives false. It allocates nothing.
    ///
    /// # Safety
    /// `thread` must be the calling thread, in the VM or in native code.
    pub unsafe fn walk_own(&self, thread: &JavaThread, visit: impl FnMut(Frame, Position) -> bool) {
        // SAFETY: the caller's contract: its frames stay as they are, and keep their code.
        unsafe { Walker { layout: self, shapes: Vec::new() }.try_walk(thread, &mut 0, visit) };
    }

    /// `None` for want of memory.
    pub fn walker(&self) -> Option<Walker<'_>> {
        let mut shapes = Vec::new();
        shapes.try_reserve_exact(REMEMBERED_PCS).ok()?;
        shapes.resize(REMEMBERED_PCS, Shape::default());
        Some(Walker { layout: self, shapes })
    }
}

/// The part of a stack that is in use, and so is mapped.
struct Stack(Range<usize>);

impl Stack {
    fn word(&self, address: usize) -> Option<usize> {
        // SAFETY: the word is aligned, and in a mapped range whose end is aligned too.
        (self.0.contains(&address) && address.is_multiple_of(WORD))
            .then(|| unsafe { read(address) })
    }

    fn return_address(&self, address: usize) -> Option<usize> {
        self.word(address).map(code_address)
    }
}

impl Walker<'_> {
    /// Visits the frames from the newest on, until `visit` gives false. Gives the address below which
    /// they are a virtual thread's, or 0.
    ///
    /// # Safety
    /// The VM must still be at the safepoint at which `thread` was copied.
    pub unsafe fn walk(
        &mut self,
        thread: &JavaThread,
        mut visit: impl FnMut(Frame) -> bool,
    ) -> usize {
        let mut virtual_end = 0;
        // SAFETY: the caller's contract.
        unsafe { self.try_walk(thread, &mut virtual_end, |frame, _| visit(frame)) };
        virtual_end
    }

    unsafe fn try_walk(
        &mut self,
        thread: &JavaThread,
        virtual_end: &mut usize,
        mut visit: impl FnMut(Frame, Position) -> bool,
    ) -> Option<()> {
        let layout = self.layout;
        // SAFETY: the anchor is part of the thread, which leaves it alone until the safepoint ends.
        let anchor = |field| unsafe { read::<usize>(thread.anchor + field) };
        let top = Some(anchor(layout.anchor_sp)).filter(|sp| thread.stack.contains(sp))?;
        // The call into the VM has pushed its return address.
        let stack = Stack((top - WORD).max(thread.stack.start)..thread.stack.end);
        let resume = |sp: usize, fp, pc| {
            Some(Position {
                sp,
                fp,
                blob: 0,
                pc: if pc == 0 { stack.return_address(sp.checked_sub(WORD)?)? } else { pc },
            })
        };
        let mut at = resume(top, anchor(layout.anchor_fp), anchor(layout.anchor_pc))?;
        // It rises with each frame, and never leaves the stack.
        let (mut floor, mut end) = (top, top);
        loop {
            let below_fp = |bytes| stack.word(at.fp.checked_sub(bytes).filter(|&it| it >= floor)?);
            if [layout.return_barrier, layout.continuation_return].contains(&Some(at.pc)) {
                *virtual_end = end;
            }
            let mut from = at;
            let frame;
            if Some(at.pc) == layout.return_barrier {
                // The carrier's frames are found only through private fields, and hold little.
                return None;
            } else if layout.interpreter.contains(&at.pc) {
                let (method, locals) = (below_fp(layout.method)?, below_fp(layout.locals)?);
                // From JDK 21 the first local's place is counted in words from the frame pointer.
                let locals = if locals < 2 * MAX_LOCALS { at.fp + locals * WORD } else { locals };
                let sp = below_fp(layout.sender_sp)?;
                (locals > at.fp).then(|| stack.word(locals))??;
                let code = Code::Interpreted(method);
                frame = Frame { end: locals + WORD, saved_register: at.fp, code };
                floor = at.fp + 2 * WORD;
                at = Position {
                    pc: stack.return_address(at.fp + WORD)?,
                    sp,
                    fp: stack.word(at.fp)?,
                    ..at
                };
            } else if at.pc == layout.entry_return {
                // A wrapper is a local of the C++ caller, and starts with its thread.
                let wrapper = below_fp(layout.call_wrapper).filter(|&it| it > at.fp)?;
                stack.word(wrapper).filter(|&owner| owner == thread.fields.start)?;
                let anchor = |field| stack.word(wrapper + layout.wrapper_anchor + field);
                let (sp, fp) = (anchor(layout.anchor_sp)?, anchor(layout.anchor_fp)?);
                let is_last = sp <= wrapper || sp >= thread.stack.end;
                floor = if is_last { thread.stack.end } else { sp };
                frame = Frame { end: floor, saved_register: 0, code: Code::Native(wrapper) };
                if is_last {
                    visit(frame, from);
                    return Some(());
                }
                at = resume(sp, fp, anchor(layout.anchor_pc)?)?;
            } else {
                // SAFETY: no code is freed at a safepoint while a frame uses it.
                let shape = unsafe { self.shape(at.pc) }?;
                let sp = Some(at.sp).filter(|&sp| sp >= floor)?.checked_add(shape.bytes)?;
                let saved_register = sp - 2 * WORD;
                at = Position {
                    pc: stack.return_address(sp - WORD)?,
                    sp,
                    fp: stack.word(saved_register)?,
                    ..at
                };
                from.blob = shape.blob;
                floor = sp;
                if shape.method == 0 {
                    // A stub holds only its caller's registers.
                    continue;
                }
                let code = Code::Compiled(shape.method);
                frame = Frame { end: sp + shape.argument_bytes, saved_register, code };
            }
            (frame.end >= end && visit(frame, from)).then_some(())?;
            end = frame.end;
        }
    }

    /// # Safety
    /// As for [`CodeCache::find`].
    unsafe fn shape(&mut self, pc: usize) -> Option<Shape> {
        let (layout, is_kept, mut once) = (self.layout, !self.shapes.is_empty(), Shape::default());
        let known = self.shapes.get_mut((pc ^ pc >> 10) % REMEMBERED_PCS).unwrap_or(&mut once);
        if known.pc != pc {
            // SAFETY: the caller's contract. These fields are `int`s, and code keeps its method alive.
            unsafe {
                let blob = layout.code_cache.start_of(pc)?;
                // A stub through which native code calls Java, as for `java.lang.foreign`, has no size.
                let words = usize::try_from(read::<i32>(blob + layout.frame_size)).ok()?;
                *known = Shape { pc, blob, bytes: words * WORD, ..Shape::default() };
                if let Some(Blob::Method(code)) = layout.code_cache.blob(blob) {
                    known.method = code.method();
                    if let Some(method) = layout.methods.at(known.method)
                        && is_kept
                        && read::<i32>(blob + layout.entry_bci) == CALLED
                    {
                        let [.., signature] = method.name();
                        known.argument_bytes =
                            stack_arguments(signature, method.is_static()) * WORD;
                    }
                }
            }
        }
        Some(*known).filter(|shape| shape.bytes >= 2 * WORD)
    }
}

/// How many arguments a compiled method with this signature takes on the stack.
fn stack_arguments(signature: &[u8], is_static: bool) -> usize {
    let (mut integers, mut floats) = (usize::from(!is_static), 0usize);
    let (mut bytes, mut is_array) = (signature.iter().skip(1), false);
    while let Some(&byte) = bytes.next().filter(|&&byte| byte != b')') {
        match byte {
            b'[' => {}
            b'F' | b'D' if !is_array => floats += 1,
            _ => integers += 1,
        }
        if byte == b'L' {
            bytes.find(|&&byte| byte == b';');
        }
        is_array = byte == b'[';
    }
    integers.saturating_sub(IN_REGISTERS.0) + floats.saturating_sub(IN_REGISTERS.1)
}

#[cfg(test)]
mod tests {
    use super::{IN_REGISTERS, stack_arguments};

    #[test]
    fn arguments_past_the_registers_are_on_the_stack() {
        // With six more, these fill the registers.
        let integers = "I".repeat(IN_REGISTERS.0 - 6);
        let count =
            |rest, is_static| stack_arguments(format!("({integers}{rest}").as_bytes(), is_static);
        assert_eq!(count("IJLa/FD;[D[[La;Z)D", true), 0);
        assert_eq!(count("IJLa/FD;[D[[La;Z)D", false), 1);
        assert_eq!(count("DDDDFFFFFIIIIIII)V", true), 2);
    }
}
