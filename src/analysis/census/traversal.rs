//! Counts every reference, and charges each object to one edge and one holder.
//!
//! An object is claimed by the first strong or soft reference to reach it. A claim goes on through
//! the JDK's collections, arrays and strings. It stops at the application's objects, and at threads,
//! classes and loaders, whose fields are holders of their own. So that the most telling holder gets a
//! shared object, claims start in the order of [`Traversal::run`].

use rustc_hash::FxHashMap;

use crate::analysis::dominators::{Node, Outgoing, ROOT, Slot, Tier};
use crate::analysis::names::{THREAD_LOCAL_ENTRY, is_plumbing};
use crate::graph::{ClassId, GraphFile, Shape};

/// The JDK's classes at which a claim stops, as it does at their subclasses.
const STOPS: [&str; 3] = ["java.lang.Class", "java.lang.ClassLoader", "java.lang.Thread"];

/// Where references are kept. A field is known by its class and its index there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Referrer {
    Field(ClassId, u32),
    Static(ClassId, u32),
    Elements(ClassId),
    Root,
}

/// The references from one referrer to one class, and the objects that they have claimed.
pub struct EdgeCount {
    pub from: Referrer,
    pub to: ClassId,
    pub references: u64,
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub edges: Vec<EdgeCount>,
    /// Instances and bytes, by holder and class. A holder is an index into `edges`.
    pub held: FxHashMap<(u32, ClassId), (u64, u64)>,
}

/// In place of a holder: each edge is the holder of what it claims.
const OWN: u32 = u32::MAX;
const NOBODY: u32 = u32::MAX - 1;

pub struct Traversal<'a> {
    file: &'a GraphFile,
    graph: &'a Outgoing<'a>,
    /// By class, whether a claim stops at its instances.
    stops: Vec<bool>,
    /// By class.
    is_thread_local_entry: Vec<bool>,
    is_claimed: Vec<bool>,
    /// Claimed objects that are yet to be scanned, with their holders.
    stack: Vec<(Node, u32)>,
    /// Roots that are yet to be followed.
    roots: Vec<Node>,
    /// By object, the first static field that refers to it.
    statics: FxHashMap<Node, u32>,
    edges: FxHashMap<(Referrer, ClassId), u32>,
    ledger: Ledger,
}

impl<'a> Traversal<'a> {
    pub fn run(file: &'a GraphFile, graph: &'a Outgoing<'a>) -> Ledger {
        let stops = |id: usize| {
            let lineage = std::iter::successors(Some(&file.classes[id]), |class| {
                class.superclass.map(|id| &file.classes[id as usize])
            });
            !is_plumbing(&file.classes[id].name)
                || lineage.take(32).any(|class| STOPS.contains(&&*class.name))
        };
        let mut this = Self {
            file,
            graph,
            stops: (0..file.classes.len()).map(stops).collect(),
            is_thread_local_entry: Vec::from_iter(
                file.classes.iter().map(|class| class.name == THREAD_LOCAL_ENTRY),
            ),
            is_claimed: vec![false; graph.nodes() as usize],
            stack: Vec::new(),
            roots: graph.marks().roots.clone(),
            statics: FxHashMap::default(),
            edges: FxHashMap::default(),
            ledger: Ledger::default(),
        };
        this.start_at_statics(false);
        for node in 1..graph.nodes() {
            if this.stops[graph.class(node) as usize] {
                this.stack.push((node, OWN));
                this.drain();
            }
        }
        this.start_at_statics(true);
        this.start_at_roots();
        // The JVM keeps its classes, though a graph has no roots for them.
        for &mirror in &graph.marks().mirrors {
            if mirror != ROOT && !this.is_claimed[mirror as usize] {
                this.follow(Referrer::Root, mirror, Some(OWN));
            }
        }
        for node in 1..graph.nodes() {
            if !this.is_claimed[node as usize] && !this.stops[graph.class(node) as usize] {
                this.is_claimed[node as usize] = true;
                this.stack.push((node, NOBODY));
                this.drain();
            }
        }
        this.start_at_roots();
        this.ledger
    }

    /// What a static field refers to directly is claimed before anything that lies deeper.
    fn start_at_statics(&mut self, of_jdk: bool) {
        let (file, graph) = (self.file, self.graph);
        for ((id, class), &mirror) in (0..).zip(&file.classes).zip(&graph.marks().mirrors) {
            let Shape::Mirror { slots } = file.shapes[graph.class(mirror) as usize] else {
                continue;
            };
            if is_plumbing(&class.name) != of_jdk {
                continue;
            }
            for (slot, to) in graph.of(mirror) {
                match slot.index().and_then(|index| index.checked_sub(slots as usize)) {
                    Some(index) if index < class.statics.len() => {
                        let edge = self.follow(Referrer::Static(id, index as u32), to, Some(OWN));
                        self.statics.entry(to).or_insert(edge);
                    }
                    // A constant of the class.
                    Some(_) => self.roots.push(to),
                    None => {}
                }
            }
        }
        self.drain();
    }

    fn start_at_roots(&mut self) {
        while let Some(root) = self.roots.pop() {
            if root != ROOT {
                self.follow(Referrer::Root, root, Some(OWN));
                self.drain();
            }
        }
    }

    fn drain(&mut self) {
        while let Some((node, mut holder)) = self.stack.pop() {
            let class = self.graph.class(node);
            let fields = self.file.classes[class as usize].fields.len();
            if self.is_thread_local_entry[class as usize] {
                holder = self.static_of_thread_local(node).unwrap_or(holder);
            }
            for (slot, to) in self.graph.of(node) {
                let from = match (slot, slot.index()) {
                    (Slot::ELEMENT, _) => Referrer::Elements(class),
                    (_, Some(index)) if index < fields => Referrer::Field(class, index as u32),
                    (Slot::FRAME | Slot::HANDLE | Slot::UNNAMED, _) => {
                        self.roots.push(to);
                        continue;
                    }
                    // Static fields have had their turn, and the others are not in the heap.
                    _ => continue,
                };
                self.follow(from, to, (slot.tier() <= Tier::Soft).then_some(holder));
            }
        }
    }

    /// A thread's value of a `ThreadLocal` is charged to the static field that has that.
    fn static_of_thread_local(&self, entry: Node) -> Option<u32> {
        let all = &self.graph.marks().thread_locals;
        let [_, local] = all[all.binary_search_by_key(&entry, |it| it[0]).ok()?];
        self.statics.get(&local).copied()
    }

    /// Counts a reference, and gives its edge. One that keeps nothing alive has no `holder`.
    fn follow(&mut self, from: Referrer, node: Node, holder: Option<u32>) -> u32 {
        let (to, bytes) = (self.graph.class(node), self.graph.bytes(node));
        let Ledger { edges, held } = &mut self.ledger;
        let index = *self.edges.entry((from, to)).or_insert_with(|| {
            edges.push(EdgeCount { from, to, references: 0, objects: 0, bytes: 0 });
            edges.len() as u32 - 1
        });
        let edge = &mut edges[index as usize];
        edge.references += u64::from(bytes > 0);
        let Some(holder) = holder.filter(|_| !self.is_claimed[node as usize]) else { return index };
        let holder = if holder == OWN { index } else { holder };
        self.is_claimed[node as usize] = true;
        if !self.stops[to as usize] {
            self.stack.push((node, holder));
        }
        (edge.objects, edge.bytes) = (edge.objects + u64::from(bytes > 0), edge.bytes + bytes);
        if holder != NOBODY && bytes > 0 {
            let sum = held.entry((holder, to)).or_default();
            *sum = (sum.0 + 1, sum.1 + bytes);
        }
        index
    }
}
