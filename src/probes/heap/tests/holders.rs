//! The walk for references and holders.

use std::collections::BTreeSet;

use super::*;
use crate::probes::Detail;
use crate::probes::heap::holders::{self, Caveat};
use crate::recording::{Census, Source};

type Outcome = Result<(Census, Option<Caveat>), Stop>;

fn walk(model: &ObjectModel, live: &mut LiveSet, young: &Counts) -> Outcome {
    let mut catalog = take_census(model, live, young)?;
    let objects = catalog.census.classes.iter().map(|class| class.instances).sum();
    let caveat = holders::add(&mut catalog, model, live, (objects, young), Detail::Holders)?;
    Ok((catalog.census, caveat))
}

/// What the holders that are `wanted` hold.
fn held(census: &Census, wanted: impl Fn(&Source) -> bool) -> Histogram {
    let holders = census.holders.iter().flatten().filter(|holder| wanted(&holder.source));
    let name = |class: u32| census.classes[class as usize].name.clone();
    sum(holders.flat_map(|it| &it.held).map(|it| (name(it.class), it.instances, it.bytes)))
}

fn is_first(source: &Source) -> bool {
    matches!(source, Source::Field { name, .. } if name == "FIRST")
}

/// The objects that strong references lead to from a static field, an old owner or a root.
fn attributable(heap: &FakeHeap, through: impl Fn(Id) -> bool) -> BTreeSet<Id> {
    let owners = heap
        .objects
        .iter()
        .filter(|it| matches!(it.class, Class::App | Class::Mirror) && !it.is_young);
    let mut pending = Vec::from_iter(owners.flat_map(|it| it.references.iter().flatten().copied()));
    pending.extend(&heap.roots);
    let mut found = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if through(id) && found.insert(id) && heap.objects[id].class != Class::Weak {
            pending.extend(heap.objects[id].references.iter().flatten());
        }
    }
    found
}

fn assert_within(part: &Histogram, whole: &Histogram) {
    for (name, (instances, bytes)) in part {
        let limit = whole.get(name).copied().unwrap_or_default();
        assert!(*instances <= limit.0 && *bytes <= limit.1, "{name}: {part:?} exceeds {whole:?}");
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn on_a_still_heap_every_reference_is_counted_once(plans in plans(0.0)) {
        let mut heap = build(&plans);
        let (census, caveat) = run(&mut heap, &mut |_, _| Meanwhile::Nothing, walk).result.unwrap();
        let heap = heap.0;
        prop_assert_eq!(caveat, None);
        let name = |class: u32| census.classes[class as usize].name.clone();
        let edges = census.references.iter().flatten().map(|it| (name(it.to), it.references, 0));
        let targets = heap.objects.iter().flat_map(|it| it.references.iter().flatten()).chain(&heap.roots);
        prop_assert_eq!(sum(edges), sum(targets.map(|&id| (heap.objects[id].class.name(), 1, 0))));
    }

    #[test]
    fn on_a_still_heap_all_that_is_strongly_reachable_has_one_holder(plans in plans(0.3)) {
        let mut heap = build(&plans);
        let (census, _) = run(&mut heap, &mut |_, _| Meanwhile::Nothing, walk).result.unwrap();
        let (held, heap) = (held(&census, |_| true), heap.0);
        assert_within(&histogram_of(&heap, attributable(&heap, |_| true)), &held);
        assert_within(&held, &histogram_of(&heap, 0..heap.objects.len()));
    }

    #[test]
    fn young_gcs_lose_no_path_through_fixed_objects(plans in plans(0.3), every in 1..25usize) {
        let mut heap = build(&plans);
        let whole = histogram_of(&heap.0, 0..heap.0.objects.len());
        let fixed = histogram_of(&heap.0, attributable(&heap.0, |id| !heap.0.objects[id].is_young));
        let script = &mut |step: usize, _: &mut _| {
            if step.is_multiple_of(every) { Meanwhile::YoungGc } else { Meanwhile::Nothing }
        };
        let (census, caveat) = run(&mut heap, script, walk).result.unwrap();
        prop_assert_eq!(caveat, Some(Caveat::Moved));
        assert_within(&fixed, &held(&census, |_| true));
        assert_within(&held(&census, |_| true), &whole);
    }

    #[test]
    fn a_busy_program_swells_no_class_and_shows_nothing_freed(
        plans in plans(0.3),
        choices in vec(any::<u16>(), 1..20),
    ) {
        let mut heap = build(&plans);
        let whole = histogram_of(&heap.0, 0..heap.0.objects.len());
        let (census, _) = run(&mut heap, &mut busy(&choices), walk).result.unwrap();
        prop_assert!(census.classes.iter().all(|class| class.name != Class::Freed.name()));
        assert_within(&held(&census, |_| true), &whole);
        let name = |class: u32| census.classes[class as usize].name.clone();
        let edges = census.references.iter().flatten().map(|it| (name(it.to), it.objects, it.bytes));
        assert_within(&sum(edges), &whole);
    }

    #[test]
    fn a_full_gc_at_any_step_leaves_no_holders(plans in plans(0.3), at in 0..10_000usize) {
        let steps = run(&mut build(&plans), &mut |_, _| Meanwhile::Nothing, walk).steps;
        // The last step only gives memory back.
        let script = &mut |step, _: &mut _| {
            if step == 1 + at % (steps - 1) { Meanwhile::FullGc } else { Meanwhile::Nothing }
        };
        prop_assert_eq!(run(&mut build(&plans), script, walk).result.err(), Some(Stop::Aborted));
    }
}

/// A queue in the field `FIRST`, whose first nodes are young. Twenty old nodes with a leaf each follow.
fn queue(young: usize) -> (FakeHeap, ObjectModel) {
    let (mut heap, model) = FakeHeap::new();
    let mut head = None;
    for index in 0..20 + young {
        let node = heap.allocate(Class::Node, 0, index >= 20);
        let leaf = (index < 20).then(|| heap.allocate(Class::Leaf, 0, false));
        heap.set(node, 0, head.replace(node));
        heap.set(node, 1, leaf);
    }
    heap.set(FakeHeap::STATICS, 0, head);
    (heap, model)
}

/// Runs the walk on a queue once for each step at which `event` can come.
fn holds_its_leaves_despite(event: impl Fn(&mut FakeHeap) -> Meanwhile) {
    for at in 1..=run(&mut queue(3), &mut |_, _| Meanwhile::Nothing, walk).steps {
        let script =
            &mut |step, heap: &mut _| if step == at { event(heap) } else { Meanwhile::Nothing };
        let (census, _) = run(&mut queue(3), script, walk).result.unwrap();
        assert_eq!(held(&census, is_first).get("Leaf"), Some(&(20, 20 * 24)), "at step {at}");
    }
}

#[test]
fn old_objects_behind_young_ones_keep_their_holder_through_a_young_gc() {
    holds_its_leaves_despite(|_| Meanwhile::YoungGc);
}

#[test]
fn a_queue_keeps_its_holder_when_the_program_takes_its_young_head() {
    holds_its_leaves_despite(|heap| {
        let head = heap.objects[FakeHeap::STATICS].references[0].unwrap();
        heap.set(FakeHeap::STATICS, 0, heap.objects[head].references[0]);
        heap.set(head, 0, None);
        Meanwhile::Nothing
    });
}

#[test]
fn what_grows_with_the_heap_is_unmapped_while_safepoints_can_pass() {
    for ending in [Meanwhile::Nothing, Meanwhile::FullGc] {
        let script = &mut |step, _: &mut _| if step == 30 { ending } else { Meanwhile::Nothing };
        let Run { result: unmapped, unmapped_aside, .. } =
            run(&mut queue(3), script, |model, live, young| {
                let (mut catalog, before) =
                    (take_census(model, live, young).unwrap(), UNMAPPED.get());
                let outcome = holders::add(&mut catalog, model, live, (1, young), Detail::Holders);
                assert_eq!(outcome.is_ok(), ending == Meanwhile::Nothing);
                UNMAPPED.get() - before
            });
        assert!(unmapped > 0 && unmapped_aside == unmapped, "{unmapped_aside} of {unmapped}");
    }
}
