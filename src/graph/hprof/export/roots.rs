//! A graph's roots as a dump has them. A thread's stack trace lists the methods that hold any.

use std::io;

use rustc_hash::FxHashMap;

use super::output::{NO_TRACE, Output};
use super::survey::Survey;
use crate::graph::hprof::format::{heap, record};
use crate::graph::{GraphFile, Id, Root, RootKind};

/// A graph has neither the signature nor the source file of a method.
const SIGNATURE: &str = "()V";
const SOURCE: &str = "Unknown Source";
const UNKNOWN: u32 = u32::MAX;

pub struct Roots<'a> {
    graph: &'a GraphFile,
    /// Each has a serial number of 1 more than its index, and its trace one after [`NO_TRACE`].
    threads: Vec<Stack<'a>>,
    /// By the index of a root, that of its thread, and the depth of its frame.
    places: Vec<Option<(usize, u32)>>,
}

struct Stack<'a> {
    object: Id,
    /// The serial number of the class, and the name of the method.
    frames: Vec<(u32, &'a str)>,
}

impl<'a> Roots<'a> {
    pub fn new(graph: &'a GraphFile) -> Self {
        let (mut threads, mut by_object) = (Vec::new(), FxHashMap::default());
        let mut index_of = |object| {
            *by_object.entry(object).or_insert_with(|| {
                threads.push(Stack { object, frames: Vec::new() });
                threads.len() - 1
            })
        };
        let known = graph.threads.iter().filter(|thread| thread.object != 0);
        let by_number: FxHashMap<_, _> = known.map(|it| (it.number, index_of(it.object))).collect();
        for root in graph.roots.iter().filter(|root| root.kind == RootKind::Thread) {
            index_of(root.object);
        }

        let serials: FxHashMap<_, _> = graph.classes.iter().map(|it| &*it.name).zip(1..).collect();
        let mut depths = FxHashMap::default();
        let place = |root: &'a Root| {
            let thread = *by_number.get(&root.thread?)?;
            let method = root.method.as_ref().and_then(|method| method.rsplit_once('.'));
            let frame = method.and_then(|(class, method)| Some((*serials.get(class)?, method)));
            let depth = frame.map_or(UNKNOWN, |frame| {
                *depths.entry((thread, frame)).or_insert_with(|| {
                    threads[thread].frames.push(frame);
                    threads[thread].frames.len() as u32 - 1
                })
            });
            Some((thread, depth))
        };
        let places = graph.roots.iter().map(place).collect();
        Self { graph, threads, places }
    }

    fn frames(&self) -> impl Iterator<Item = (u32, &'a str)> {
        self.threads.iter().flat_map(|thread| thread.frames.iter().copied())
    }

    /// Defines all the symbols that frames use.
    pub fn name(&self, out: &mut Output) -> io::Result<()> {
        self.frames().map(|it| it.1).chain([SIGNATURE, SOURCE]).try_for_each(|it| out.define(it))
    }

    pub fn trace(&self, out: &mut Output) -> io::Result<()> {
        for (id, (class, method)) in (1..).zip(self.frames()) {
            out.id(id).symbol(method).symbol(SIGNATURE).symbol(SOURCE).u32(class).u32(UNKNOWN);
            out.record(record::FRAME)?;
        }
        out.u32(NO_TRACE).u32(0).u32(0).record(record::TRACE)?;
        let mut ids = 1..;
        for (serial, thread) in (1..).zip(&self.threads) {
            out.u32(NO_TRACE + serial).u32(serial).u32(thread.frames.len() as u32);
            ids.by_ref().take(thread.frames.len()).for_each(|id| _ = out.id(id));
            out.record(record::TRACE)?;
        }
        Ok(())
    }

    pub fn dump(&self, survey: &Survey, out: &mut Output) -> io::Result<()> {
        for (serial, thread) in (1..).zip(&self.threads) {
            out.start(heap::THREAD, 0)?;
            out.id(survey.address(thread.object)).u32(serial).u32(NO_TRACE + serial);
        }
        for (root, place) in self.graph.roots.iter().zip(&self.places) {
            let address = survey.address(root.object);
            let (tag, numbers) = match (root.kind, place.map(|it| (it.0 as u32 + 1, it.1))) {
                (RootKind::Thread, _) => continue,
                _ if address == 0 => continue,
                (RootKind::Local, Some((thread, depth))) => (heap::JAVA_FRAME, vec![thread, depth]),
                (RootKind::JniLocal, Some((thread, depth))) => {
                    (heap::JNI_LOCAL, vec![thread, depth])
                }
                (RootKind::Stack, Some((thread, _))) => (heap::NATIVE_STACK, vec![thread]),
                // The address of the handle.
                (RootKind::JniGlobal, _) => (heap::JNI_GLOBAL, vec![0, 0]),
                (RootKind::Monitor, _) => (heap::MONITOR, vec![]),
                (RootKind::ClassData, _) if survey.is_class(root.object) => {
                    (heap::STICKY_CLASS, vec![])
                }
                _ => (heap::UNKNOWN_ROOT, vec![]),
            };
            out.start(tag, 0)?;
            numbers.into_iter().fold(out.id(address), Output::u32);
        }
        for (class, &address) in self.graph.classes.iter().zip(&survey.class_addresses) {
            if class.loader == 0 && !class.hidden || self.graph.head.keeps_classes {
                out.start(heap::STICKY_CLASS, 0)?;
                out.id(address);
            }
        }
        Ok(())
    }
}
