//! The census of a graph's moment: its classes, the references between them, and their holders.

mod traversal;

use rustc_hash::FxHashMap;

use self::traversal::{Referrer, Traversal};
use super::dominators::{self, Outgoing, ROOT, Tree};
use super::owners::heap::Heap;
use crate::graph::{self, ClassId, Error, GraphFile, Strength};
use crate::recording::{Census, Class, Edge, FieldKind, GcKind, Held, Holder, Loader, Source};

/// The classes and their loaders. A loader's id is that of its object in the graph.
pub fn classes(file: &GraphFile, tree: &Tree) -> Census {
    Catalog::new(file, tree).census
}

/// The same with references and holders. [`memory_needed`] tells beforehand what this takes.
pub fn with_holders(file: &GraphFile, tree: &Tree) -> Result<Census, Error> {
    let ledger = Traversal::run(file, &Outgoing::load(file, tree)?);
    let mut catalog = Catalog::new(file, tree);
    let mut edges = Vec::from_iter(ledger.edges.iter().map(|edge| Edge {
        from: catalog.source(edge.from),
        to: catalog.class(edge.to),
        references: edge.references,
        objects: edge.objects,
        bytes: edge.bytes,
    }));
    let mut holders = FxHashMap::default();
    for ((edge, class), (instances, bytes)) in ledger.held {
        let Edge { from, to, .. } = &edges[edge as usize];
        let new = || Holder { source: from.clone(), container: *to, held: Vec::new() };
        let held = Held { class: catalog.class(class), instances, bytes };
        holders.entry(edge).or_insert_with(new).held.push(held);
    }
    edges.retain(|edge| edge.references > 0);
    let holders = Some(holders.into_values().collect());
    Ok(Census { references: Some(edges), holders, ..catalog.census })
}

/// About the most memory that [`with_holders`] adds to that of the tree.
pub fn memory_needed(file: &GraphFile) -> u64 {
    let (nodes, classes) = (file.end.objects + file.end.bridges, file.classes.len() as u64);
    // The traversal's stack mostly fits in what decoding has given back by then.
    dominators::memory_to_load(file) + 2 * nodes + 4000 * classes
}

/// By how many bytes the figures may be off in all, since the program ran while the graph was written.
pub fn uncertain_bytes(file: &GraphFile, tree: &Tree) -> u64 {
    Heap::new(file, tree).doubts.total()
}

/// A census that takes in a graph's classes as they are needed.
struct Catalog<'a> {
    file: &'a GraphFile,
    tree: &'a Tree,
    census: Census,
    classes: FxHashMap<ClassId, u32>,
    loaders: FxHashMap<graph::Id, u32>,
}

impl<'a> Catalog<'a> {
    /// Starts with the classes that have instances.
    fn new(file: &'a GraphFile, tree: &'a Tree) -> Self {
        let mut counts = vec![(0, 0); file.classes.len()];
        for node in (1..tree.nodes()).filter(|&node| tree.bytes(node) > 0) {
            let count = &mut counts[tree.class(node) as usize];
            *count = (count.0 + 1, count.1 + tree.bytes(node));
        }
        let (census, classes, loaders) = Default::default();
        let mut catalog = Self { file, tree, census, classes, loaders };
        for (id, count) in (0..).zip(counts).filter(|(_, count)| count.0 > 0) {
            let index = catalog.class(id);
            let class = &mut catalog.census.classes[index as usize];
            (class.instances, class.bytes) = count;
        }
        let (head, summary) = (&file.head, &mut catalog.census.summary);
        summary.time_ms = head.time_ms;
        summary.heap_used = head.heap_used.unwrap_or(file.end.bytes);
        summary.heap_max = head.heap_max.unwrap_or(0);
        if head.source == graph::Source::ConcurrentCycle {
            summary.kind = GcKind::Concurrent;
        }
        catalog
    }

    fn class(&mut self, id: ClassId) -> u32 {
        let (classes, Census { classes: rows, loaders, .. }) =
            (&self.file.classes, &mut self.census);
        *self.classes.entry(id).or_insert_with(|| {
            let class = &classes[id as usize];
            let loader = *self.loaders.entry(class.loader).or_insert_with(|| {
                let name = match self.tree.marks.loaders[id as usize] {
                    _ if class.loader == 0 => "bootstrap",
                    ROOT => "(unknown loader)",
                    node => &classes[self.tree.class(node) as usize].name,
                };
                loaders.push(Loader { id: class.loader, name: name.into() });
                loaders.len() as u32 - 1
            });
            rows.push(Class { name: class.name.clone(), loader, instances: 0, bytes: 0 });
            rows.len() as u32 - 1
        })
    }

    fn source(&mut self, referrer: Referrer) -> Source {
        let classes = &self.file.classes;
        match referrer {
            Referrer::Root => Source::Root,
            Referrer::Elements(id) => Source::Elements { class: self.class(id) },
            Referrer::Static(id, index) => Source::Field {
                class: self.class(id),
                name: classes[id as usize].statics[index as usize].clone(),
                declared_in: None,
                kind: FieldKind::Static,
            },
            Referrer::Field(id, slot) => {
                let class = &classes[id as usize];
                let graph::Field { name, declarer } = &class.fields[slot as usize];
                let kind = match class.referent.filter(|it| it.1 == slot).map(|it| it.0) {
                    Some(Strength::Soft) => FieldKind::Soft,
                    Some(Strength::Weak) => FieldKind::Weak,
                    Some(Strength::Phantom) => FieldKind::Phantom,
                    Some(Strength::Final) => FieldKind::Final,
                    None => FieldKind::Instance,
                };
                let declared_in =
                    (*declarer != id).then(|| classes[*declarer as usize].name.clone());
                Source::Field { class: self.class(id), name: name.clone(), declared_in, kind }
            }
        }
    }
}
