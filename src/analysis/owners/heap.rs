//! A file and its tree, with the means to ask what a node or a reference is.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{self, Traits};
use super::doubts::Doubts;
use super::frames::Frames;
use super::labels::Labels;
use super::names::Names;
use crate::analysis::dominators::{Node, ROOT, Reference, Slot, Tree};
use crate::analysis::native::Native;
use crate::graph::{ClassId, GraphFile, Root, RootKind, Shape};

/// How many references to a `ThreadLocal` are looked at.
const MOST_HOLDERS: usize = 16;

pub struct Heap<'a> {
    pub file: &'a GraphFile,
    pub tree: &'a Tree,
    pub classes: Vec<Traits>,
    pub labels: Labels<'a>,
    pub doubts: Doubts,
    native: OnceLock<Native>,
    pub(super) names: Names<'a>,
    pub(super) frames: Frames<'a>,
    /// The class that each mirror stands for.
    mirrors: FxHashMap<Node, ClassId>,
    permanent_loaders: FxHashSet<Node>,
    /// For an entry in a thread's map, the field that has its `ThreadLocal`.
    thread_locals: FxHashMap<Node, Reference>,
    /// Indexes into the file's roots, by node. A node's most telling root is its first.
    roots: Vec<(Node, u32)>,
}

/// Why a node is alive if nothing refers to it.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// It is the mirror of a class that is never unloaded.
    Class(ClassId),
    /// It is a loader of such classes.
    Loader,
    Root(&'a Root),
}

/// What a reference is in its holder.
#[derive(Clone, Copy)]
pub enum ReferenceKind<'a> {
    Field {
        declarer: ClassId,
        name: &'a str,
    },
    Static {
        class: ClassId,
        name: &'a str,
    },
    /// An entry in the constant pool of a class.
    Constant(ClassId),
    /// The slot tells all that there is to tell.
    Other(Slot),
}

impl<'a> Heap<'a> {
    pub fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let mirrors = tree.marks.mirrors.iter().copied().zip(0..);
        let roots = tree.marks.roots.iter().copied().zip(0..);
        let mut roots: Vec<_> = roots.filter(|&(node, _)| node != ROOT).collect();
        roots.sort_unstable_by_key(|&(node, index)| {
            let root = tree.marks.root(file, index as usize);
            // Of a thread's frames the last is the outermost, which has held the object longest.
            (node, root.kind != RootKind::Thread, root.method.is_none(), !index)
        });
        let loaders = tree.marks.loaders.iter().zip(&tree.marks.permanent);
        let classes = classes::traits(file, tree);
        let heap = Self {
            doubts: Doubts::default(),
            native: OnceLock::new(),
            names: Names::new(file, tree, &classes),
            frames: Frames::new(file, tree),
            thread_locals: FxHashMap::default(),
            permanent_loaders: loaders.filter(|it| *it.1).map(|it| *it.0).collect(),
            file,
            tree,
            classes,
            labels: Labels::new(file, tree),
            mirrors: mirrors.filter(|&(node, _)| node != ROOT).collect(),
            roots,
        };
        let doubts = Doubts::new(tree, file.end.closing, |node| heap.origin(node).is_some());
        let field = |key| tree.incoming(key).take(MOST_HOLDERS).find(|&it| heap.can_be_blamed(it));
        let entries = tree.marks.thread_locals.iter();
        let thread_locals =
            entries.filter_map(|&[entry, key]| Some((entry, field(key)?))).collect();
        Self { doubts, thread_locals, ..heap }
    }

    /// What is kept outside the heap. The first call works it out.
    pub fn native(&self) -> &Native {
        self.native.get_or_init(|| Native::new(self.file, self.tree))
    }

    /// If the node is an entry in a thread's map, the field that has its `ThreadLocal`.
    #[inline]
    pub fn thread_local(&self, entry: Node) -> Option<Reference> {
        self.file.classes[self.tree.class(entry) as usize].referent?;
        self.thread_locals.get(&entry).copied()
    }

    /// The same, if the reference is from such an entry to the thread's value.
    pub fn thread_local_of_value(&self, reference: Reference) -> Option<Reference> {
        let field = self.thread_local(reference.from)?;
        matches!(self.place(reference), ReferenceKind::Field { name: "value", .. }).then_some(field)
    }

    #[inline]
    pub fn traits(&self, node: Node) -> &Traits {
        &self.classes[self.tree.class(node) as usize]
    }

    #[inline]
    pub fn shape(&self, node: Node) -> Shape {
        self.file.shapes[self.tree.class(node) as usize]
    }

    /// The class that the node stands for, if it is a mirror.
    #[inline]
    pub fn mirrored(&self, node: Node) -> Option<ClassId> {
        matches!(self.shape(node), Shape::Mirror { .. })
            .then(|| self.mirrors.get(&node).copied())?
    }

    /// The same for objects whose classes have one name, and for the mirrors of such classes.
    #[inline]
    pub fn sort(&self, node: Node) -> u32 {
        match self.mirrored(node) {
            Some(class) => !self.classes[class as usize].family,
            None => self.traits(node).family,
        }
    }

    /// `java.lang.String` for a string, and `class java.lang.String` for that class's mirror.
    pub fn class_name(&self, node: Node) -> String {
        match self.mirrored(node) {
            Some(class) => format!("class {}", self.classes[class as usize].name),
            None => self.traits(node).name.clone(),
        }
    }

    pub fn origin(&self, node: Node) -> Option<Origin<'a>> {
        if self.tree.dominator(node) != ROOT {
            return None;
        }
        if self.permanent_loaders.contains(&node) {
            return Some(Origin::Loader);
        }
        let class = self.mirrored(node).filter(|&class| self.tree.marks.permanent[class as usize]);
        class.map(Origin::Class).or_else(|| {
            let found = self.roots.get(self.roots.partition_point(|root| root.0 < node))?;
            (found.0 == node)
                .then(|| Origin::Root(self.tree.marks.root(self.file, found.1 as usize)))
        })
    }

    pub fn place(&self, Reference { from, slot, .. }: Reference) -> ReferenceKind<'a> {
        let Some(index) = slot.index() else { return ReferenceKind::Other(slot) };
        let classes = &self.file.classes;
        if let (Shape::Mirror { slots }, Some(class)) = (self.shape(from), self.mirrored(from))
            && let Some(index) = index.checked_sub(slots as usize)
        {
            let name = classes[class as usize].statics.get(index);
            return name.map_or(ReferenceKind::Constant(class), |name| ReferenceKind::Static {
                class,
                name,
            });
        }
        match classes[self.tree.class(from) as usize].fields.get(index) {
            Some(field) => ReferenceKind::Field { declarer: field.declarer, name: &field.name },
            None => ReferenceKind::Other(Slot::UNNAMED),
        }
    }

    /// Whether it is a field of the program's that leads to another object with the same field, as in a chain.
    pub fn is_link(&self, reference: Reference) -> bool {
        let ReferenceKind::Field { declarer, .. } = self.place(reference) else { return false };
        let classes = &self.file.classes;
        let mut lineage =
            classes::lineage(classes, &classes[self.tree.class(reference.to) as usize]);
        !self.classes[declarer as usize].is_plumbing
            && lineage.any(|class| std::ptr::eq(class, &classes[declarer as usize]))
    }

    /// Whether it is a static field, or a field that neither the JDK nor a collection declares. A
    /// thread's value of a `ThreadLocal` counts as being in the field that has that.
    pub fn can_be_blamed(&self, reference: Reference) -> bool {
        match self.place(reference) {
            ReferenceKind::Static { .. } => true,
            ReferenceKind::Field { declarer, .. } => {
                !self.classes[declarer as usize].is_plumbing
                    && !self.traits(reference.from).is_collection
                    || self.thread_local_of_value(reference).is_some()
            }
            _ => false,
        }
    }
}
