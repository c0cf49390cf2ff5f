//! The graph writer.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use super::*;
use crate::graph::{BRIDGE, GraphFile};
use crate::probes::heap::graph::{self, Chunk, GraphOrder};

/// What a graph says: the objects with their sizes, and each reference as holder, slot and target.
struct Written {
    objects: BTreeMap<u64, (String, u64)>,
    references: BTreeSet<(u64, u32, u64)>,
    roots: Vec<u64>,
    notes: Vec<String>,
}

fn write(model: &ObjectModel, live: &mut LiveSet, young: &Counts) -> Result<Written, Stop> {
    let (order, mut file) = (GraphOrder::default(), tempfile::tempfile().unwrap());
    let census = take_census(model, live, young)?.census;
    graph::write(&order, model, live, &census)?;
    while let Some(chunk) = order.pipe.receive(Duration::ZERO) {
        if let Chunk::Bytes(bytes) = chunk {
            file.write_all(&bytes).unwrap();
        }
    }
    let (file, mut buffer) = (GraphFile::from_file(file).unwrap(), Vec::new());
    let (mut objects, mut references) = (BTreeMap::new(), BTreeSet::new());
    for run in 0..file.runs() {
        let mut run = file.run(run, &mut buffer).unwrap();
        while let Some(object) = run.next_object().unwrap() {
            objects
                .insert(object.id, (file.classes[object.class as usize].name.clone(), object.size));
            while let Some((slot, to)) = run.next_reference().unwrap() {
                references.insert((object.id, slot, to));
            }
        }
    }
    file.links(|link| _ = references.insert((link.from, link.slot, link.to))).unwrap();
    Ok(Written {
        notes: file.end.notes.clone(),
        objects,
        references,
        roots: file.roots.iter().map(|root| root.object).collect(),
    })
}

fn id(heap: &FakeHeap, object: Id) -> u64 {
    heap.address(object) as u64 / 8
}

fn old(heap: &FakeHeap) -> impl Iterator<Item = Id> {
    (0..heap.objects.len()).filter(|&id| !heap.objects[id].is_young)
}

impl Written {
    /// The objects of the snapshot that `start` leads to.
    fn behind(&self, start: u64) -> BTreeSet<u64> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(self.references.range((id, 0, 0)..(id + 1, 0, 0)).map(|it| it.2));
            }
        }
        found.into_iter().filter(|&id| id < BRIDGE).collect()
    }

    /// It has each old object of `heap` as that was made, and besides them only bridges.
    fn assert_has_the_objects_of(&self, heap: &FakeHeap) {
        let describe =
            |it: Id| (id(heap, it), (heap.objects[it].class.name(), heap.objects[it].bytes as u64));
        let fixed = self.objects.range(..BRIDGE).map(|(&id, object)| (id, object.clone()));
        assert_eq!(BTreeMap::from_iter(fixed), old(heap).map(describe).collect());
        assert!(self.objects.values().all(|(class, _)| *class != Class::Freed.name()));
        assert!(
            self.references
                .iter()
                .all(|it| [it.0, it.2].iter().all(|id| self.objects.contains_key(id)))
        );
    }
}

/// The old objects that `start` leads to.
fn behind(heap: &FakeHeap, start: Id) -> BTreeSet<u64> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(heap.objects[id].references.iter().flatten());
        }
    }
    old(heap).filter(|it| found.contains(it)).map(|it| id(heap, it)).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_graph_of_a_still_heap_is_that_heap(plans in plans(0.0)) {
        let mut heap = build(&plans);
        let written = run(&mut heap, &mut |_, _| Meanwhile::Nothing, write).result.unwrap();
        let heap = &heap.0;
        written.assert_has_the_objects_of(heap);
        let references = old(heap).flat_map(|from| {
            let slots = (0..).zip(&heap.objects[from].references);
            slots.filter_map(move |(slot, to)| Some((id(heap, from), slot, id(heap, (*to)?))))
        });
        prop_assert_eq!(written.references, references.collect());
        prop_assert_eq!(written.roots, Vec::from_iter(heap.roots.iter().map(|&it| id(heap, it))));
    }

    #[test]
    fn a_young_gc_at_any_step_cuts_no_path_through_young_objects(plans in plans(0.3), at in 0..10_000usize) {
        let steps = run(&mut build(&plans), &mut |_, _| Meanwhile::Nothing, write).steps;
        let mut heap = build(&plans);
        let script = &mut |step, _: &mut _| if step == at % steps { Meanwhile::YoungGc } else { Meanwhile::Nothing };
        let written = run(&mut heap, script, write).result.unwrap();
        written.assert_has_the_objects_of(&heap.0);
        for start in old(&heap.0) {
            prop_assert_eq!(written.behind(id(&heap.0, start)), behind(&heap.0, start));
        }
    }

    #[test]
    fn a_busy_program_puts_nothing_false_in_the_graph(plans in plans(0.3), choices in vec(any::<u16>(), 1..20)) {
        let mut heap = build(&plans);
        let before = behind(&heap.0, FakeHeap::STATICS);
        let written = run(&mut heap, &mut busy(&choices), write).result.unwrap();
        written.assert_has_the_objects_of(&heap.0);
        prop_assert!(written.behind(id(&heap.0, FakeHeap::STATICS)).is_subset(&before));
    }

    #[test]
    fn a_full_gc_at_any_step_leaves_no_graph(plans in plans(0.3), at in 0..10_000usize) {
        let steps = run(&mut build(&plans), &mut |_, _| Meanwhile::Nothing, write).steps;
        // In the last step the graph is whole already.
        let script = &mut |step, _: &mut _| {
            if step == 1 + at % (steps - 1) { Meanwhile::FullGc } else { Meanwhile::Nothing }
        };
        prop_assert_eq!(run(&mut build(&plans), script, write).result.err(), Some(Stop::Aborted));
    }
}

#[test]
fn a_root_that_a_young_gc_has_voided_is_noted() {
    for (meanwhile, notes) in [(Meanwhile::Nothing, 0), (Meanwhile::YoungGc, 1)] {
        let mut heap = FakeHeap::new();
        heap.0.roots = vec![heap.0.allocate(Class::Node, 0, true)];
        let written = run(&mut heap, &mut |_, _| meanwhile, write).result.unwrap();
        assert_eq!(written.notes.iter().filter(|it| it.contains("local variables")).count(), notes);
    }
}

#[test]
fn a_reference_that_moves_to_a_place_that_has_been_read_is_not_lost() {
    let make = || {
        let (mut heap, model) = FakeHeap::new();
        let [early, _, late, leaf] =
            [(Class::Node, 0), (Class::Bytes, 2000), (Class::Node, 0), (Class::Leaf, 0)]
                .map(|(class, length)| heap.allocate(class, length, false));
        heap.set(FakeHeap::STATICS, 0, Some(early));
        heap.set(early, 0, Some(late));
        heap.set(late, 1, Some(leaf));
        ((heap, model), [early, late, leaf])
    };
    for at in 1..=run(&mut make().0, &mut |_, _| Meanwhile::Nothing, write).steps {
        let (mut heap, [early, late, leaf]) = make();
        let script = &mut |step, heap: &mut FakeHeap| {
            if step == at {
                heap.set(early, 1, Some(leaf));
                heap.set(late, 1, None);
            }
            Meanwhile::Nothing
        };
        let written = run(&mut heap, script, write).result.unwrap();
        assert!(
            written.behind(id(&heap.0, FakeHeap::STATICS)).contains(&id(&heap.0, leaf)),
            "at step {at}"
        );
    }
}
