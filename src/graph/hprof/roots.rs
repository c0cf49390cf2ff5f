//! A dump's roots, and the stack traces that say in which method each is.

use rustc_hash::FxHashMap;

use super::classes::{Symbols, external_name};
use super::error::Error;
use super::format::heap;
use super::input::Input;
use crate::graph::RootKind;

pub struct Root {
    pub address: u64,
    pub kind: RootKind,
    pub thread: Option<u32>,
    /// The number of its frame, from the top of the thread's stack.
    depth: u32,
}

#[derive(Default)]
pub struct Roots {
    pub list: Vec<Root>,
    /// By serial number, the symbol of a class's name.
    pub class_names: FxHashMap<u32, u64>,
    /// By id, the serial number of a frame's class and the symbol of its method.
    frames: FxHashMap<u64, (u32, u64)>,
    /// By serial number, a trace's place in `traced`.
    traces: FxHashMap<u32, (usize, usize)>,
    traced: Vec<u64>,
    /// By a thread's serial number, that of its trace.
    stacks: FxHashMap<u32, u32>,
}

impl Roots {
    pub fn memory(&self) -> usize {
        let maps = self.class_names.capacity() + self.frames.capacity() + self.traces.capacity();
        self.list.len() * size_of::<Root>() + self.traced.len() * 8 + maps * 48
    }

    pub fn read_frame(&mut self, input: &mut Input) -> Result<(), Error> {
        let (id, method) = (input.id()?, input.id()?);
        // Its signature and its source file.
        input.skip(2 * input.id_size as u64)?;
        self.frames.insert(id, (input.u32()?, method));
        Ok(())
    }

    pub fn read_trace(&mut self, input: &mut Input) -> Result<(), Error> {
        let (serial, _thread, depth) = (input.u32()?, input.u32()?, input.u32()?);
        let start = self.traced.len();
        for _ in 0..depth.min(1 << 16) {
            self.traced.push(input.id()?);
        }
        self.traces.insert(serial, (start, self.traced.len()));
        Ok(())
    }

    pub fn read_root(&mut self, tag: u8, input: &mut Input) -> Result<(), Error> {
        let (kind, numbers) = match tag {
            heap::JNI_GLOBAL => (RootKind::JniGlobal, 0),
            heap::JNI_LOCAL => (RootKind::JniLocal, 2),
            heap::JAVA_FRAME => (RootKind::Local, 2),
            heap::NATIVE_STACK | heap::THREAD_BLOCK => (RootKind::Stack, 1),
            heap::STICKY_CLASS => (RootKind::ClassData, 0),
            heap::MONITOR => (RootKind::Monitor, 0),
            heap::THREAD => (RootKind::Thread, 2),
            heap::UNKNOWN_ROOT => (RootKind::Unknown, 0),
            _ => return Err(input.damaged("a record in the heap has an unknown tag")),
        };
        let address = input.id()?;
        if tag == heap::JNI_GLOBAL {
            input.id()?;
        }
        let thread = if numbers > 0 { Some(input.u32()?) } else { None };
        let mut depth = if numbers > 1 { input.u32()? } else { u32::MAX };
        if let (heap::THREAD, Some(thread)) = (tag, thread) {
            self.stacks.insert(thread, std::mem::replace(&mut depth, u32::MAX));
        }
        self.list.push(Root { address, kind, thread, depth });
        Ok(())
    }

    /// As in `com.example.Worker.run`.
    pub fn method(&self, root: &Root, symbols: &Symbols) -> Option<String> {
        let &(start, end) = self.traces.get(self.stacks.get(&root.thread?)?)?;
        let &(class, method) =
            self.frames.get(self.traced[start..end].get(root.depth as usize)?)?;
        let class = external_name(&symbols.text(*self.class_names.get(&class)?));
        Some(format!("{class}.{}", symbols.text(method)))
    }
}
