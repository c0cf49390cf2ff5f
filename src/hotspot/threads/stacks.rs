//! The Java stack of the calling thread, from the VM or from native code, with no lock and no safepoint.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::frames::{Code, Frames};
use super::list::Threads;
use crate::hotspot::code::method::Method;
use crate::hotspot::code::scopes::Scopes;
use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{read, symbol_bytes};
use crate::hotspot::runtime::private::PrivateLayout;
use crate::hotspot::runtime::vm::Vm;
use crate::table::Table;

const WORD: usize = size_of::<usize>();
const CHECKED_METHODS: usize = 1 << 12;
/// No method has more inlined into one another.
const MAX_INLINED: usize = 128;
/// The tag of a `Symbol` in a constant pool.
const UTF8: u8 = 1;

/// How to read stacks.
pub struct Stacks {
    threads: Threads,
    frames: Frames,
    scopes: Scopes,
    /// Bytes below an interpreted frame's frame pointer.
    bytecode: usize,
    original_pc: usize,
    line_number: unsafe extern "C" fn(usize, i32) -> i32,
    files: Files,
    /// Words of interpreted frames that have been found to be methods.
    checked: Box<[AtomicUsize]>,
}

/// The fields that lead from a method to the name of its source file.
struct Files {
    index: usize,
    /// If not, the index is a field of the class.
    is_in_pool: bool,
    length: usize,
    tags: usize,
    tag_data: usize,
    entries: usize,
    symbol_length: usize,
    symbol_body: usize,
}

/// Where one frame is in its code. Two that are equal have the same [`Call`]s, at any time.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RawFrame {
    /// An `nmethod`, or null in the interpreter.
    code: usize,
    method: usize,
    /// A return address, or the address of a bytecode.
    pc: usize,
    /// Tells the code from any that had its address before.
    identity: usize,
}

/// One method's part in a frame. Its texts are in modified UTF-8.
pub struct Call<'a> {
    pub class: &'a [u8],
    pub method: &'a [u8],
    pub file: &'a [u8],
    /// 0 if unknown.
    pub line: u32,
}

impl Stacks {
    /// The VM must be up.
    pub fn new(vm: &Vm, table: &Table) -> Result<Self, Error> {
        let private = PrivateLayout { vm, table, rows: &table.select(&vm.target(table)) };
        let (structs, field) = (&vm.structs, |names| vm.structs.field(names));
        let line_number = private.variable("stacks.line-number")?;
        let line_number = line_number.ok_or(Error::Undescribed("line numbers".into()))?.address;
        let in_pool = field("ConstantPool::_source_file_name_index");
        Ok(Self {
            threads: Threads::new(vm)?,
            frames: Frames::new(private)?,
            scopes: Scopes::new(structs, private.offset("stacks.unused-bytes")? as u8)?,
            bytecode: private.offset("stacks.interpreter-bytecode")? * WORD,
            original_pc: field("nmethod::_orig_pc_offset")?,
            // SAFETY: the row names a method of `Method` that takes an `int` and gives one.
            line_number: unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn(usize, i32) -> i32>(line_number)
            },
            files: Files {
                is_in_pool: in_pool.is_ok(),
                index: in_pool.or_else(|_| field("InstanceKlass::_source_file_name_index"))?,
                length: field("ConstantPool::_length")?,
                tags: field("ConstantPool::_tags")?,
                tag_data: field("Array<u1>::_data")?,
                entries: structs.size("ConstantPool")?,
                symbol_length: field("Symbol::_length")?,
                symbol_body: field("Symbol::_body")?,
            },
            checked: (0..CHECKED_METHODS).map(|_| 0.into()).collect(),
        })
    }

    /// As [`Frames::is_in_method`].
    ///
    /// # Safety
    /// As for [`take`](Self::take).
    pub unsafe fn is_in_method(&self, thread: usize) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.frames.is_in_method(&self.threads.stack_of(thread)) }
    }

    /// Fills `frames` with the newest frames. Gives their number, and whether they are all.
    ///
    /// # Safety
    /// `thread` must be the calling `JavaThread`, in the VM or in native code.
    pub unsafe fn take(&self, thread: usize, frames: &mut [RawFrame]) -> (usize, bool) {
        let (mut count, mut is_whole) = (0, true);
        // SAFETY: the caller's contract. Another thread may change the references in this one's frames,
        // or deoptimize one, but they keep their code and their methods alive. The walk has checked that a frame
        // lies in the stack, and the words read here lie in their frames.
        unsafe {
            let thread = self.threads.stack_of(thread);
            if !self.frames.has_any(&thread) {
                return (0, true);
            }
            self.frames.walk_own(&thread, |frame, at| {
                let raw = match frame.code {
                    Code::Native(_) => {
                        is_whole = frame.end == thread.stack.end;
                        return true;
                    }
                    Code::Interpreted(word) => self.method(word).map(|method| {
                        let [class, _, name, ..] = method.name().map(|it| it.as_ptr() as usize);
                        let identity = class ^ name.rotate_left(32);
                        RawFrame {
                            code: 0,
                            method: word,
                            pc: read(at.fp - self.bytecode),
                            identity,
                        }
                    }),
                    Code::Compiled(method) => {
                        let code = self.frames.code_cache.nmethod(at.blob);
                        // A deoptimized frame returns to a stub, and keeps where it was.
                        let kept = at.sp + read::<u32>(at.blob + self.original_pc) as usize;
                        let is_moved = code.has_stub_at(at.pc) && kept < frame.saved_register;
                        let pc = if is_moved { read(kept) } else { at.pc };
                        Some(RawFrame {
                            code: at.blob,
                            method,
                            pc,
                            identity: code.compile_id() as usize,
                        })
                    }
                };
                // What lies beyond is a carrier's.
                let is_end = self.frames.ends_virtual_thread(at.pc);
                is_whole = is_end;
                let Some((place, raw)) = frames.get_mut(count).zip(raw).filter(|_| !is_end) else {
                    return false;
                };
                (*place, count) = (raw, count + 1);
                true
            });
        }
        (count, is_whole && count > 0)
    }

    /// The methods of a frame, the innermost first.
    ///
    /// # Safety
    /// `raw` must be of a frame that the calling thread has, and keeps while the result is used.
    pub unsafe fn calls(&self, raw: RawFrame) -> impl Iterator<Item = Call<'_>> {
        // SAFETY: the caller's contract. Compiled code keeps the methods that it has inlined.
        unsafe {
            let inlined = (raw.code != 0).then(|| self.scopes.at(raw.code, raw.pc));
            let mut inlined = inlined.into_iter().flatten().take(MAX_INLINED).peekable();
            let interpreted = self.frames.methods.at(raw.method).filter(|_| raw.code == 0);
            let index = interpreted.and_then(|method| method.bytecode_index(raw.pc));
            let alone = inlined.peek().is_none().then_some((raw.method, index));
            // Code that locks the receiver is at index -1.
            let inlined = inlined.map(|(method, index)| (method, Some(index.max(0) as u32)));
            inlined.chain(alone).filter_map(|(address, index)| {
                let method = self.frames.methods.at(address)?;
                let index = index.filter(|&index| index < method.code_size());
                let line = index.map_or(0, |index| (self.line_number)(address, index as i32));
                let [class, _, name, ..] = method.name();
                let file = self.files.of(method).unwrap_or_default();
                Some(Call { class, method: name, file, line: line.max(0) as u32 })
            })
        }
    }

    /// A walk that has gone astray must not follow just any word. Checking takes system calls.
    ///
    /// # Safety
    /// If `word` is a method, it must not be freed while the result is used.
    unsafe fn method(&self, word: usize) -> Option<Method<'_>> {
        let known = &self.checked[((word >> 3) ^ (word >> 15)) % CHECKED_METHODS];
        // SAFETY: the caller's contract.
        unsafe {
            if known.load(Relaxed) != word {
                known.store(self.frames.methods.checked(word)?.address(), Relaxed);
            }
            self.frames.methods.at(word)
        }
    }
}

impl Files {
    /// It reads the method's own pool. That of its class may be replaced and freed at any safepoint, and a
    /// safepoint does not wait for a thread in native code.
    fn of<'a>(&self, method: Method<'a>) -> Option<&'a [u8]> {
        // SAFETY: a method keeps its pool and its class. The entry is read only if the pool says that it is a symbol.
        unsafe {
            let pool = method.pool();
            let owner = if self.is_in_pool { pool } else { method.holder() };
            let index = usize::from(read::<u16>(owner + self.index));
            let is_symbol = index < read::<u32>(pool + self.length) as usize
                && read::<u8>(read::<usize>(pool + self.tags) + self.tag_data + index) == UTF8;
            let symbol = is_symbol.then(|| read(pool + self.entries + index * WORD))?;
            Some(symbol_bytes(symbol, self.symbol_length, self.symbol_body))
        }
    }
}
