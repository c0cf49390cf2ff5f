//! The threads that have an object in a local variable, whatever else holds it.

use std::cmp::Reverse;

use super::answer::ThreadAtWork;
use super::labels::{Labels, thread_pattern};
use crate::analysis::dominators::{Node, Tree};
use crate::graph::{GraphFile, Root, RootKind};

const MOST_THREADS: usize = 3;
const MOST_FRAMES: usize = 256;

pub struct Frames<'a> {
    /// The local variables, thread by thread, and those of a thread from its innermost frame outward.
    locals: Vec<&'a Root>,
    /// Indexes into those, by their objects.
    by_object: Vec<(Node, u32)>,
}

impl<'a> Frames<'a> {
    pub fn new(file: &'a GraphFile, tree: &Tree) -> Self {
        let locals = file.roots.iter().filter(|root| root.kind == RootKind::Local);
        let locals = locals.zip(tree.marks.locals.iter().copied());
        let mut locals = Vec::from_iter(locals.filter(|it| it.0.thread.is_some()));
        locals.sort_by_key(|it| it.0.thread);
        let mut by_object = Vec::from_iter(locals.iter().map(|it| it.1).zip(0..));
        by_object.sort_unstable();
        Self { locals: locals.into_iter().map(|it| it.0).collect(), by_object }
    }

    /// The threads that have any of the objects. A pool that waits on a queue tells less than the one
    /// thread that fills it, so those with the fewest of their kind come first.
    pub fn threads(&self, labels: &Labels, objects: &[Node]) -> Vec<ThreadAtWork> {
        let having = objects.iter().flat_map(|&node| {
            let rest = &self.by_object[self.by_object.partition_point(|it| it.0 < node)..];
            rest.iter().take_while(move |it| it.0 == node).map(|it| it.1 as usize)
        });
        let mut having = Vec::from_iter(having);
        having.sort_unstable();
        having.dedup_by_key(|&mut at| self.locals[at].thread);
        let having = having.into_iter().map(|at| {
            let (root, name) = (self.locals[at], labels.thread_of(self.locals[at]).unwrap_or(""));
            ((thread_pattern(name), &root.method), name, root)
        });
        let mut having = Vec::from_iter(having);
        having.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        // A graph may have a thread twice, from two pauses.
        having.dedup_by(|a, b| (&a.0, a.1) == (&b.0, b.1) && !a.1.is_empty());
        let mut kinds = Vec::from_iter(having.chunk_by(|a, b| a.0 == b.0));
        kinds.sort_by_key(|kind| (kind.len(), Reverse(kind[0].2.method.is_some())));
        let threads = kinds.into_iter().take(MOST_THREADS).map(|kind| {
            let (_, name, root) = kind[0];
            let (name, threads, method) = (name.into(), kind.len() as u64, root.method.clone());
            ThreadAtWork { name, threads, method, stack: self.stack(root.thread) }
        });
        threads.collect()
    }

    fn stack(&self, thread: Option<u32>) -> Vec<String> {
        let rest = &self.locals[self.locals.partition_point(|it| it.thread < thread)..];
        let locals = rest.iter().take_while(|it| it.thread == thread);
        let mut methods = Vec::from_iter(locals.filter_map(|it| it.method.as_ref()));
        // As in Java's own stack traces.
        methods.retain(|method| !method.contains("$$Lambda"));
        methods.dedup();
        methods.into_iter().take(MOST_FRAMES).cloned().collect()
    }
}
