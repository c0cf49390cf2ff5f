//! The nodes of the objects that a file's tables name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::Index;
use super::node::{Node, ROOT};
use crate::graph::{Class, ClassId, GraphFile, Root, RootKind};

/// The loaders that the JVM never unloads, besides the boot loader.
const PERMANENT_LOADERS: [&str; 4] = [
    "jdk.internal.loader.ClassLoaders$AppClassLoader",
    "jdk.internal.loader.ClassLoaders$PlatformClassLoader",
    "sun.misc.Launcher$AppClassLoader",
    "sun.misc.Launcher$ExtClassLoader",
];

/// Each list runs parallel to a table of the file.
pub struct Marks {
    /// [`ROOT`] too for a root whose object belongs to an earlier tier.
    pub roots: Vec<Node>,
    /// What the local variables have, whatever its tier. It runs parallel to nothing.
    pub locals: Vec<Node>,
    pub threads: Vec<Node>,
    pub labels: Vec<Node>,
    /// The holder and the element of each.
    pub keys: Vec<[Node; 2]>,
    pub samples: Vec<Node>,
    /// The holders of the addresses of native blocks.
    pub addresses: Vec<Node>,
    /// By class.
    pub mirrors: Vec<Node>,
    /// By class.
    pub loaders: Vec<Node>,
    /// By class: whether it can never be unloaded, which makes its mirror and its loader roots.
    pub permanent: Vec<bool>,
    /// For each slot that had another value in the aftermath, its holder and both targets, or [`ROOT`].
    pub doubts: Vec<[Node; 3]>,
    /// The objects that were written again.
    pub revised: Vec<Node>,
    /// Each entry in a thread's map of values, with its `ThreadLocal`, which it refers to only weakly.
    /// They are in the order of their ids.
    pub thread_locals: Vec<[Node; 2]>,
    /// Every object in the order of the ids, if that was asked for.
    pub(super) numbers: Vec<Node>,
    /// The roots whose kind is not what the file says, by their index.
    demoted: FxHashMap<usize, Root>,
}

impl Marks {
    pub(super) fn new(file: &GraphFile, index: &Index, permanent_loaders: &FxHashSet<u64>) -> Self {
        let is_permanent = |class: &Class| {
            let is_built_in = class.loader == 0 || permanent_loaders.contains(&class.loader);
            file.head.keeps_classes || is_built_in && !class.hidden
        };
        Self {
            roots: file.roots.iter().map(|root| index.node(root.object)).collect(),
            locals: (file.roots.iter().filter(|root| root.kind == RootKind::Local))
                .map(|root| index.node(root.object))
                .collect(),
            threads: file.threads.iter().map(|thread| index.node(thread.object)).collect(),
            labels: file.labels.iter().map(|label| index.node(label.object)).collect(),
            keys: file
                .keys
                .iter()
                .map(|it| [it.holder, it.element].map(|id| index.node(id)))
                .collect(),
            samples: file.samples.iter().map(|sample| index.node(sample.object)).collect(),
            mirrors: file.classes.iter().map(|class| index.node(class.mirror)).collect(),
            loaders: file.classes.iter().map(|class| index.node(class.loader)).collect(),
            permanent: file.classes.iter().map(is_permanent).collect(),
            addresses: Vec::new(),
            doubts: Vec::new(),
            revised: Vec::new(),
            numbers: Vec::new(),
            thread_locals: Vec::new(),
            demoted: FxHashMap::default(),
        }
    }

    /// Beside its `Thread`, the JVM keeps for a thread what it is about to hand over, such as the
    /// array that it has just allocated. That is as fleeting as a local variable.
    pub(super) fn demote_results(&mut self, file: &GraphFile, class: impl Fn(Node) -> ClassId) {
        let is_thread = |node: Node| {
            let superclass = |&class: &ClassId| file.classes[class as usize].superclass;
            let mut lineage = std::iter::successors(Some(class(node)), superclass).take(32);
            lineage.any(|class| file.classes[class as usize].name == "java.lang.Thread")
        };
        for (index, (root, &node)) in file.roots.iter().zip(&self.roots).enumerate() {
            if root.kind == RootKind::Thread && node != ROOT && !is_thread(node) {
                self.demoted.insert(index, Root { kind: RootKind::Stack, ..root.clone() });
            }
        }
    }

    /// One of the file's roots, with the kind that counts.
    pub fn root<'a>(&'a self, file: &'a GraphFile, index: usize) -> &'a Root {
        self.demoted.get(&index).unwrap_or(&file.roots[index])
    }

    /// By class: whether its instances are loaders that are never unloaded.
    pub(super) fn permanent_loader_classes(file: &GraphFile) -> Vec<bool> {
        file.classes.iter().map(|class| PERMANENT_LOADERS.contains(&&*class.name)).collect()
    }

    /// The mirror that an instance of the class keeps alive, or [`ROOT`] if it needs no keeping.
    pub(super) fn kept_mirror(&self, class: ClassId) -> Node {
        if self.permanent[class as usize] { ROOT } else { self.mirrors[class as usize] }
    }

    pub(super) fn renumber(&mut self, number: impl Fn(Node) -> Node) {
        let Self { roots, threads, labels, samples, mirrors, loaders, doubts, revised, .. } = self;
        let lists =
            [roots, threads, labels, samples, mirrors, loaders, revised, &mut self.addresses];
        let (thread_locals, keys) = (&mut self.thread_locals, &mut self.keys);
        let tuples =
            [doubts.as_flattened_mut(), thread_locals.as_flattened_mut(), keys.as_flattened_mut()];
        for node in
            lists.into_iter().flatten().chain(&mut self.locals).chain(tuples.into_iter().flatten())
        {
            *node = number(*node);
        }
        self.numbers.iter_mut().for_each(|node| *node = number(*node));
    }
}
