//! Dominators against their definition, and on the shapes that break simple algorithms.

use std::collections::BTreeSet;

use hookspot::analysis::dominators::{Node, ROOT, Tier, Tree};
use hookspot::analysis::owners::Question;
use hookspot::graph::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::heap::Heap;

/// Objects by their index. Each is of the class of that number, modulo the count of `loaders`.
#[derive(Clone, Debug)]
struct Random {
    objects: usize,
    /// A holder, a target, and whether it is written as a link.
    references: Vec<(usize, usize, bool)>,
    /// An object, and whether a local variable holds it or a JNI global.
    roots: Vec<(usize, bool)>,
    /// For each class its loader, unless it is the boot loader.
    loaders: Vec<Option<usize>>,
}

fn any_graph() -> impl Strategy<Value = Random> {
    prop_oneof![2..14usize, 2..140usize].prop_flat_map(|objects| {
        let object = move || 0..objects;
        // Mostly a tree, so that dominators lie deep, with references across it.
        let tree = vec(0..4usize, objects - 1).prop_map(|back| {
            (1..).zip(back).map(|(to, back): (usize, _)| ((to - 1).saturating_sub(back), to, false))
        });
        let across = vec((object(), object(), any::<bool>()), 0..objects);
        let roots = vec((prop_oneof![Just(0), object()], any::<bool>()), 1..4);
        let loaders = vec(proptest::option::of(object()), 1..3);
        (tree, across, roots, loaders).prop_map(move |(tree, across, roots, loaders)| Random {
            objects,
            references: tree.chain(across).collect(),
            roots,
            loaders,
        })
    })
}

impl Random {
    /// The labels are on the objects in order, and then on the mirrors.
    fn heap(&self) -> Heap {
        let mut heap = Heap::new();
        let shape = Shape::Instance { size: 24, slots: 400 };
        let class = |number| heap.shaped(&format!("Class{number}"), shape, &[]);
        let classes: Vec<_> = (0..self.loaders.len()).map(class).collect();
        let ids = (0..self.objects).map(|at| heap.instance(classes[at % classes.len()], &[]));
        let mut ids: Vec<_> = ids.collect();
        for (&class, loader) in classes.iter().zip(&self.loaders) {
            heap.classes[class as usize].loader = loader.map_or(0, |loader| ids[loader]);
            ids.push(heap.classes[class as usize].mirror);
        }
        for (slot, &(from, to, is_link)) in (0..).zip(&self.references) {
            match is_link {
                true => heap.links.push(Link { from: ids[from], slot, to: ids[to] }),
                false => heap.set(ids[from], slot, ids[to]),
            }
        }
        for &(object, is_local) in &self.roots {
            heap.root(if is_local { RootKind::Local } else { RootKind::JniGlobal }, ids[object]);
        }
        heap.labels =
            ids.iter().map(|&object| Label { object, text: Text::NativeBytes(8) }).collect();
        heap
    }

    fn edges(&self) -> Vec<(usize, usize)> {
        let mut edges: Vec<_> = self.references.iter().map(|&(from, to, _)| (from, to)).collect();
        for (class, loader) in self.loaders.iter().enumerate() {
            let (mirror, Some(loader)) = (self.objects + class, *loader) else { continue };
            edges.extend([(mirror, loader), (loader, mirror)]);
            edges.extend((class..self.objects).step_by(self.loaders.len()).map(|it| (it, mirror)));
        }
        edges
    }
}

fn reached(edges: &[(usize, usize)], roots: &[usize], closed: &BTreeSet<usize>) -> BTreeSet<usize> {
    let (mut found, mut next) = (BTreeSet::new(), roots.to_vec());
    while let Some(node) = next.pop() {
        if !closed.contains(&node) && found.insert(node) {
            next.extend(edges.iter().filter(|edge| edge.0 == node).map(|edge| edge.1));
        }
    }
    found
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn an_object_retains_what_would_be_lost_without_it(graph in any_graph()) {
        let (_, tree) = graph.heap().tree();
        let (nodes, edges) = (&tree.marks.labels, graph.edges());
        let mut earlier = BTreeSet::new();
        for (tier, is_local) in [(Tier::Lasting, false), (Tier::Stack, true)] {
            let roots = graph.roots.iter().filter(|root| root.1 == is_local);
            let roots: Vec<_> = roots.map(|root| root.0).collect();
            let all = reached(&edges, &roots, &earlier);
            for &object in &all {
                let without = reached(&edges, &roots, &(&earlier | &[object].into()));
                let lost: BTreeSet<Node> = all.difference(&without).map(|&it| nodes[it]).collect();
                prop_assert_eq!(tree.retained(nodes[object]).collect::<BTreeSet<_>>(), lost);
                prop_assert!(tree.tier_nodes(tier).contains(&nodes[object]));
            }
            earlier.extend(all);
        }
        for object in (0..graph.objects).filter(|object| !earlier.contains(object)) {
            prop_assert!(tree.tier_nodes(Tier::Unreached).contains(&nodes[object]));
        }
    }

    #[test]
    fn every_reference_that_is_kept_is_true(graph in any_graph()) {
        let (_, tree) = graph.heap().tree();
        let nodes = &tree.marks.labels;
        let edges: BTreeSet<_> = graph.edges().iter().map(|it| (nodes[it.0], nodes[it.1])).collect();
        for reference in nodes.iter().flat_map(|&node| tree.incoming(node)) {
            prop_assert!(edges.contains(&(reference.from, reference.to)), "{reference:?}");
        }
    }

    #[test]
    fn rows_never_overlap(graph in any_graph(), top in 0..200usize) {
        let answer = graph.heap().ask(&Question { top, depth: 3, classes: Vec::new() });
        prop_assert!(answer.owners.is_sorted_by(|a, b| a.retained_bytes >= b.retained_bytes));
        let objects: u64 = answer.owners.iter().map(|owner| owner.retained_objects).sum();
        prop_assert!(objects <= answer.live_objects);
    }
}

/// A list of `length` links under `Main.head`. With `indexed`, an array has each link's value too.
fn long_list(length: u64, indexed: bool) -> (GraphFile, Tree) {
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    let link = encoder.shape(Shape::Instance { size: 24, slots: 2 });
    let array = encoder.shape(Shape::ReferenceArray { header: 16, element: 4 });
    let fields = ["next", "value"].map(|name| Field { name: name.into(), declarer: link }).into();
    encoder.class(link, &Class { name: "Link".into(), fields, ..Class::default() });
    let (owner, index) = (6 * length + 6, 6 * length + 9);
    for id in (1..=length).map(|number| 6 * number) {
        encoder.object(id, link, 0);
        encoder.reference(0, if id < 6 * length { id + 6 } else { 0 });
        if indexed {
            encoder.reference(1, id + 3);
            encoder.object(id + 3, link, 0);
        }
    }
    encoder.object(owner, link, 0);
    encoder.reference(0, 6);
    if indexed {
        encoder.reference(1, index);
        encoder.object(index, array, length);
        (0..length).for_each(|number| encoder.reference(number as u32, 6 * number + 9));
    }
    encoder.root(&Root { object: owner, kind: RootKind::JniGlobal, thread: None, method: None });
    encoder.label(&Label { object: 6, text: Text::NativeBytes(0) });
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, &encoder.finish().unwrap()).unwrap();
    let file = GraphFile::from_file(file).unwrap();
    let tree = Tree::build(&file).unwrap();
    (file, tree)
}

#[test]
fn a_list_five_million_deep_is_one_owner() {
    let (file, tree) = long_list(5_000_000, false);
    assert_eq!(tree.retained(tree.marks.labels[0]).len(), 5_000_000);
    let answer = hookspot::analysis::owners::owners(&file, &tree, &Question::default());
    assert_eq!(answer.owners[0].retained_objects, 5_000_001);
}

/// Plain semi-NCA takes half a million million steps over this.
#[test]
fn a_long_list_whose_values_are_in_an_array_too() {
    let (_, tree) = long_list(1_000_000, true);
    let head = tree.marks.labels[0];
    assert_eq!(tree.retained(head).len(), 1_000_000);
    assert_eq!(tree.children(tree.dominator(head)).count(), 1_000_002);
    assert_eq!(tree.dominator(tree.dominator(head)), ROOT);
}

#[test]
fn one_instance_among_many_keeps_its_class_from_a_single_owner() {
    let mut heap = Heap::new();
    let (loader, class) = (heap.object("app.Loader", &[]), heap.class("app.Bean", &[]));
    heap.classes[class as usize].loader = loader;
    let beans: Vec<_> = (0..300).map(|_| heap.instance(class, &[])).collect();
    // The search meets bean 150 neither first nor last, and only it is held from outside as well.
    let inside = heap.list(&beans);
    heap.set_static("app.Main", "inside", inside);
    heap.set_static("app.Main", "outside", beans[150]);
    heap.name(inside, "name", "inside");
    let (_, tree) = heap.tree();
    assert!(!tree.retained(tree.marks.labels[0]).contains(&tree.marks.mirrors[class as usize]));
}
