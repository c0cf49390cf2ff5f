//! The graph writer.

use std::collections::BTreeSet;
use std::io::Write;

use super::*;
use crate::graph::{Closing, GraphFile, Reading, UNMARKED};
use crate::probes::heap::graph::{self, Chunk, GraphOrder};

/// No time at all for a pause.
const HURRIED: Option<Duration> = Some(Duration::ZERO);

/// What a graph says: the objects with their sizes, and what each slot had in the end.
struct Written {
    objects: BTreeMap<u64, (String, u64)>,
    references: BTreeMap<(u64, u32), u64>,
    /// The objects that are in the aftermath.
    doubtful: BTreeSet<u64>,
    roots: Vec<u64>,
    closing: Closing,
}

fn write(model: &ObjectModel, live: &mut LiveSet, young: &Counts) -> Result<Written, Stop> {
    let (order, mut file) = (GraphOrder::default(), tempfile::tempfile().unwrap());
    let census = take_census(model, live, young)?;
    graph::write(&order, model, live, &census)?;
    while let Some(chunk) = order.pipe.receive(Duration::ZERO) {
        if let Chunk::Bytes(bytes) = chunk {
            file.write_all(&bytes).unwrap();
        }
    }
    let (file, mut buffer) = (GraphFile::from_file(file).unwrap(), Vec::new());
    let (mut objects, mut references) = (BTreeMap::new(), BTreeMap::new());
    let revisions = file.revisions(Reading::Revision).unwrap();
    for run in 0..file.runs() {
        let mut run = file.run(run, &mut buffer).unwrap();
        while let Some(object) = run.next_object().unwrap() {
            let description = (file.classes[object.class as usize].name.clone(), object.size);
            assert_eq!(objects.insert(object.id, description), None, "an id is used twice");
            let values = revisions.apply(object.id, &mut run).unwrap();
            references.extend(values.into_iter().map(|it| ((object.id, it.slot), it.to)));
        }
    }
    Ok(Written {
        objects,
        references,
        doubtful: file.revisions(Reading::Aftermath).unwrap().holders().collect(),
        roots: file.roots.iter().map(|root| root.object).collect(),
        closing: file.end.closing.unwrap(),
    })
}

fn id(heap: &FakeHeap, object: Id) -> u64 {
    heap.address(object) as u64 / 8
}

fn old(heap: &FakeHeap) -> impl Iterator<Item = Id> {
    (0..heap.objects.len()).filter(|&id| !heap.objects[id].is_young)
}

impl Written {
    /// The objects in place that `start` leads to.
    fn behind(&self, start: u64) -> BTreeSet<u64> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(self.references.range((id, 0)..(id + 1, 0)).map(|it| it.1));
            }
        }
        found.into_iter().filter(|&id| id < UNMARKED).collect()
    }

    /// It has each old object of `heap` as that was made, and nothing that was freed.
    fn assert_has_the_objects_of(&self, heap: &FakeHeap) {
        let describe =
            |it: Id| (id(heap, it), (heap.objects[it].class.name(), heap.objects[it].bytes as u64));
        let fixed = self.objects.range(..UNMARKED).map(|(&id, object)| (id, object.clone()));
        assert_eq!(BTreeMap::from_iter(fixed), old(heap).map(describe).collect());
        assert!(self.objects.values().all(|(class, _)| *class != Class::Freed.name()));
    }

    /// From the roots and from the old objects that are not doubtful, it has each object of `moment`
    /// once, with its size and with the references that it had then.
    fn assert_is(&self, moment: &Moment, heap: &FakeHeap) {
        self.assert_has_the_objects_of(heap);
        assert_eq!(self.roots.len(), moment.roots.len());
        let mut pending = Vec::from_iter(old(heap).map(|it| (it, id(heap, it))));
        pending.extend(moment.roots.iter().copied().zip(self.roots.iter().copied()));
        let mut ids = BTreeMap::new();
        while let Some((object, id)) = pending.pop() {
            if let Some(earlier) = ids.insert(object, id) {
                assert_eq!(earlier, id, "an object has two ids");
                continue;
            }
            let made = &heap.objects[object];
            assert_eq!(self.objects[&id], (made.class.name(), made.bytes as u64));
            for (slot, target) in (0..).zip(&moment.references[object]) {
                let written = self.references.get(&(id, slot)).copied();
                if !self.doubtful.contains(&id) {
                    assert_eq!(written.is_some(), target.is_some());
                    pending.extend(target.zip(written));
                }
            }
        }
        assert_eq!(BTreeSet::from_iter(ids.values()).len(), ids.len(), "two objects have one id");
    }

    fn is_exact(&self) -> bool {
        self.closing.is_settled && self.closing.is_checked && self.doubtful.is_empty()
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

/// As [`busy`], but it also swaps references, clears them, and changes the roots.
fn restless(choices: &[u16]) -> impl FnMut(usize, &mut FakeHeap) -> Meanwhile {
    let mut busy = busy(choices);
    move |step, heap| {
        let choice = usize::from(choices[step % choices.len()]) + step;
        let has_slots =
            |&id: &Id| heap.objects[id].address.is_some() && heap.objects[id].references.len() > 1;
        let holders = Vec::from_iter((0..heap.objects.len()).filter(has_slots));
        let [one, other] = [choice, choice / 7].map(|it| holders[it % holders.len()]);
        let (first, second) = (heap.objects[one].references[0], heap.objects[other].references[1]);
        heap.set(one, 0, second);
        heap.set(other, 1, first.filter(|_| choice % 3 != 0));
        heap.roots.first_mut().zip(first).into_iter().for_each(|(root, first)| *root = first);
        busy(step, heap)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_graph_of_a_still_heap_is_that_heap_whatever_the_budget(plans in plans(0.3)) {
        for budget in [None, HURRIED] {
            let mut heap = build(&plans);
            let written = run_within(budget, &mut heap, &mut |_, _| Meanwhile::Nothing, write).result.unwrap();
            prop_assert!(written.is_exact());
            written.assert_is(&Moment::of(&heap.0), &heap.0);
        }
    }

    #[test]
    fn with_time_enough_the_graph_is_the_heap_of_its_pause(plans in plans(0.3), choices in vec(any::<u16>(), 1..20)) {
        let mut heap = build(&plans);
        let Run { result, paused, .. } = run(&mut heap, &mut restless(&choices), write);
        let written = result.unwrap();
        prop_assert!(written.is_exact() && written.closing.has_all_roots);
        written.assert_is(&paused.unwrap(), &heap.0);
    }

    #[test]
    fn a_young_gc_at_any_step_cuts_no_path_through_young_objects(plans in plans(0.3), at in 0..10_000usize) {
        let steps = run_within(HURRIED, &mut build(&plans), &mut |_, _| Meanwhile::Nothing, write).steps;
        let mut heap = build(&plans);
        let script = &mut |step, _: &mut _| if step == at % steps { Meanwhile::YoungGc } else { Meanwhile::Nothing };
        let written = run_within(HURRIED, &mut heap, script, write).result.unwrap();
        written.assert_has_the_objects_of(&heap.0);
        prop_assert_eq!(written.roots.len(), heap.0.roots.len());
        for start in old(&heap.0) {
            prop_assert_eq!(written.behind(id(&heap.0, start)), behind(&heap.0, start));
        }
    }

    #[test]
    fn without_time_a_busy_program_puts_nothing_false_in_the_graph(plans in plans(0.3), choices in vec(any::<u16>(), 1..20)) {
        let mut heap = build(&plans);
        let before = behind(&heap.0, FakeHeap::STATICS);
        let written = run_within(HURRIED, &mut heap, &mut busy(&choices), write).result.unwrap();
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
fn a_graph_that_young_gcs_keep_interrupting_says_so() {
    let mut heap = FakeHeap::new();
    heap.0.roots = vec![heap.0.allocate(Class::Node, 0, true)];
    let written =
        run_within(HURRIED, &mut heap, &mut |_, _| Meanwhile::YoungGc, write).result.unwrap();
    assert!(!written.closing.is_settled && !written.closing.has_all_roots);
}

/// Whenever it moves, the graph has it in one of its places, or has a doubt about one of them.
#[test]
fn a_reference_that_moves_to_a_place_that_has_been_read_is_not_lost_in_silence() {
    let make = || {
        let (mut heap, model) = FakeHeap::new();
        let [early, _, late, _, leaf] = [
            (Class::Node, 0),
            (Class::Bytes, 2000),
            (Class::Node, 0),
            (Class::Bytes, 2000),
            (Class::Node, 0),
        ]
        .map(|(class, length)| heap.allocate(class, length, false));
        heap.set(FakeHeap::STATICS, 0, Some(early));
        heap.set(early, 0, Some(late));
        heap.set(late, 1, Some(leaf));
        ((heap, model), [early, late, leaf])
    };
    for budget in [None, HURRIED, Some(Duration::from_micros(200))] {
        for at in 1..=run_within(budget, &mut make().0, &mut |_, _| Meanwhile::Nothing, write).steps
        {
            let (mut heap, [early, late, leaf]) = make();
            let script = &mut |step, heap: &mut FakeHeap| {
                if step == at {
                    heap.set(early, 1, Some(leaf));
                    heap.set(late, 1, None);
                }
                Meanwhile::Nothing
            };
            let written = run_within(budget, &mut heap, script, write).result.unwrap();
            let is_kept =
                written.behind(id(&heap.0, FakeHeap::STATICS)).contains(&id(&heap.0, leaf));
            let is_doubted = written.doubtful.contains(&id(&heap.0, early));
            assert!(is_kept || is_doubted && budget.is_some(), "at step {at} with {budget:?}");
        }
    }
}

#[test]
fn what_grows_with_the_heap_is_unmapped_while_safepoints_can_pass() {
    let plans = vec![(Class::Node, 0, false, vec![Some(1)]); 100];
    let write = |model: &ObjectModel, live: &mut LiveSet, young: &Counts| {
        let (census, before) = (take_census(model, live, young).unwrap(), UNMAPPED.get());
        let written = graph::write(&GraphOrder::default(), model, live, &census);
        (written, UNMAPPED.get() - before)
    };
    let steps = run(&mut build(&plans), &mut |_, _| Meanwhile::Nothing, write).steps;
    for (ending, outcome) in [(Meanwhile::Nothing, Ok(())), (Meanwhile::FullGc, Err(Stop::Aborted))]
    {
        let script =
            &mut |step, _: &mut _| if step == steps / 2 { ending } else { Meanwhile::Nothing };
        let Run { result, unmapped_aside, .. } = run(&mut build(&plans), script, write);
        assert!(unmapped_aside > 0);
        assert_eq!(result, (outcome, unmapped_aside));
    }
}
