use rustc_hash::FxHashSet;

use super::read::Dump;
use super::store::Stored;
use crate::graph::{ClassId, RootKind};

/// Finds out whether there are virtual threads with stacks that the dump does not show.
pub struct Stacks {
    chunk: Option<ClassId>,
    virtual_thread: Option<ClassId>,
    /// The threads whose stacks are in the dump.
    dumped: FxHashSet<u64>,
    has_chunks: bool,
    has_virtual_stacks: bool,
}

impl Stacks {
    pub fn new(dump: &Dump) -> Self {
        let class =
            |name| (0..).zip(&dump.classes.list).find(|it| it.1.name == name).map(|it| it.0);
        let threads = dump.roots.list.iter().filter(|root| root.kind == RootKind::Thread);
        Self {
            chunk: class("jdk.internal.vm.StackChunk").filter(|_| dump.cut_short_at.is_none()),
            virtual_thread: class("java.lang.VirtualThread"),
            dumped: threads.map(|root| root.address).collect(),
            has_chunks: false,
            has_virtual_stacks: false,
        }
    }

    #[inline]
    pub fn visit(&mut self, object: &Stored) {
        // The chunks of a graph that was exported have a size of 0, and their references.
        self.has_chunks |= Some(object.class) == self.chunk && object.value != 0;
        self.has_virtual_stacks |=
            Some(object.class) == self.virtual_thread && self.dumped.contains(&object.address);
    }

    pub fn are_missing(&self) -> bool {
        self.has_chunks && !self.has_virtual_stacks
    }
}
