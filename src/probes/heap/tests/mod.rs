//! The consumers on a fake heap, with moves and frees each time that they step aside.

mod graph;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::census::{self, Counts};
use super::live_set::{Handle, LiveSet, Members, Others};
use super::pacer::{Pacer, Pause, Stage};
use super::roots::{Root, RootSet};
use super::stop::Stop;
use crate::hotspot::fake::{Class, FakeHeap, Id};
use crate::hotspot::{NoGc, ObjectModel, Oop, SafepointPoll};
use crate::probes::pages::UNMAPPED;
use crate::recording::Census;

fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(12);
    ProptestConfig { cases: 96, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// What the program and the collector do while a consumer steps aside.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Meanwhile {
    Nothing,
    YoungGc,
    FullGc,
}

type Script<'a> = &'a mut dyn FnMut(usize, &mut FakeHeap) -> Meanwhile;

/// Has a safepoint waiting at all times, and plays a script in each.
struct Player<'a> {
    heap: &'a mut FakeHeap,
    script: Script<'a>,
    steps: usize,
    epoch: Result<u32, Stop>,
    /// The bytes that were unmapped while safepoints could pass.
    unmapped_aside: usize,
    budget: Option<Duration>,
    paused: Option<Moment>,
}

/// The references of each object, and the roots.
#[derive(Clone)]
struct Moment {
    references: Vec<Vec<Option<Id>>>,
    roots: Vec<Id>,
}

impl Moment {
    fn of(heap: &FakeHeap) -> Self {
        let references = heap.objects.iter().map(|it| it.references.clone()).collect();
        Self { references, roots: heap.roots.clone() }
    }
}

fn roots_of(heap: &FakeHeap, epoch: u32) -> RootSet {
    let roots = heap.roots.iter().map(|&it| Root::unknown(heap.address(it))).collect();
    RootSet { roots, epoch, are_described: true, ..RootSet::default() }
}

impl Pacer for Player<'_> {
    fn step_aside(&mut self, work: &mut dyn FnMut()) -> Result<u32, Stop> {
        let before = UNMAPPED.get();
        work();
        self.unmapped_aside += UNMAPPED.get() - before;
        self.steps += 1;
        match self.epoch.map(|epoch| (epoch, (self.script)(self.steps, self.heap)))? {
            (_, Meanwhile::Nothing) => {}
            (epoch, Meanwhile::YoungGc) => {
                self.heap.young_gc();
                self.epoch = Ok(epoch + 1);
            }
            (_, Meanwhile::FullGc) => {
                self.heap.full_gc();
                self.epoch = Err(Stop::Aborted);
            }
        }
        self.epoch
    }

    fn pause(&mut self, work: &mut dyn FnMut(Pause)) -> Result<u32, Stop> {
        let epoch = self.step_aside(&mut || ())?;
        self.paused = Some(Moment::of(self.heap));
        let (roots, until) =
            (Some(roots_of(self.heap, epoch)), self.budget.map(|it| Instant::now() + it));
        work(Pause { epoch, roots, until });
        self.step_aside(&mut || ())
    }

    fn budget(&self) -> Option<Duration> {
        self.budget
    }

    fn review(&mut self, _: Stage, done: f64) -> Result<(), Stop> {
        assert!((0.0..=1.0).contains(&done));
        Ok(())
    }
}

/// What came of running a consumer.
struct Run<T> {
    result: T,
    steps: usize,
    unmapped_aside: usize,
    /// The heap in the last pause that the consumer made.
    paused: Option<Moment>,
}

/// Runs `consume` on the live set of `heap`, with the counts of its young objects.
fn run<T>(
    heap: &mut (FakeHeap, ObjectModel),
    script: Script,
    consume: impl FnOnce(&ObjectModel, &mut LiveSet, &Counts) -> T,
) -> Run<T> {
    run_within(None, heap, script, consume)
}

/// The same, with a budget for a pause.
fn run_within<T>(
    budget: Option<Duration>,
    (heap, model): &mut (FakeHeap, ObjectModel),
    script: Script,
    consume: impl FnOnce(&ObjectModel, &mut LiveSet, &Counts) -> T,
) -> Run<T> {
    static WAITING: u8 = 1;
    let mut young = Counts::default();
    for address in heap.objects.iter().filter(|it| it.is_young).filter_map(|it| it.address) {
        // SAFETY: an object of the heap, which nothing changes meanwhile.
        young.add_object(&model.objects, unsafe { Oop::new(address, NoGc::new(heap)) });
    }
    let (marks, roots) = (heap.marks(), roots_of(heap, 0));
    let script: Script = &mut |step, heap| script(step, heap);
    let mut player =
        Player { heap, script, steps: 0, epoch: Ok(0), unmapped_aside: 0, budget, paused: None };
    // SAFETY: the flag is static, and the player changes the heap only as it steps aside.
    let mut live = unsafe {
        let poll = SafepointPoll::new(&raw const WAITING as usize, 1);
        LiveSet::new(
            &model.objects,
            (Members::Marked(&marks), Others::default()),
            &roots,
            (poll, &mut player),
            0,
        )
    };
    let result = consume(model, &mut live, &young);
    Run {
        result,
        steps: player.steps,
        unmapped_aside: player.unmapped_aside,
        paused: player.paused,
    }
}

/// An object to be: its class, length, whether it is young, and for each slot a choice of target.
type Plan = (Class, usize, bool, Vec<Option<u16>>);

fn plans(young_share: f64) -> impl Strategy<Value = Vec<Plan>> {
    let class = prop_oneof![
        4 => Just(Class::Node),
        2 => Just(Class::App),
        2 => Just(Class::Leaf),
        1 => Just(Class::Array),
        1 => Just(Class::Bytes),
        1 => Just(Class::Weak),
    ];
    let targets = vec(prop::option::weighted(0.8, any::<u16>()), 1..8);
    vec((class, 0..300usize, prop::bool::weighted(young_share), targets), 2..150)
}

/// The first two objects are in the static fields, and every tenth is a root.
fn build(plans: &[Plan]) -> (FakeHeap, ObjectModel) {
    let (mut heap, model) = FakeHeap::new();
    let ids = Vec::from_iter(plans.iter().map(|it| heap.allocate(it.0, it.1, it.2)));
    for (&id, (.., targets)) in ids.iter().zip(plans) {
        for (slot, target) in (0..heap.objects[id].references.len()).zip(targets.iter().cycle()) {
            heap.set(id, slot, target.map(|it| ids[(usize::from(it) + slot / 8) % ids.len()]));
        }
    }
    (0..2).for_each(|slot| heap.set(FakeHeap::STATICS, slot, Some(ids[slot])));
    heap.roots = ids.into_iter().skip(9).step_by(10).collect();
    (heap, model)
}

/// Instances and bytes by class name.
type Histogram = BTreeMap<String, (u64, u64)>;

fn sum(rows: impl IntoIterator<Item = (String, u64, u64)>) -> Histogram {
    let mut histogram = Histogram::new();
    for (name, instances, bytes) in rows.into_iter().filter(|row| row.1 > 0) {
        let row = histogram.entry(name).or_default();
        *row = (row.0 + instances, row.1 + bytes);
    }
    histogram
}

fn histogram_of(heap: &FakeHeap, ids: impl IntoIterator<Item = Id>) -> Histogram {
    let objects = ids.into_iter().map(|id| &heap.objects[id]);
    sum(objects.map(|object| (object.class.name(), 1, object.bytes as u64)))
}

/// Replaces one reference of a live object with a new young object that leads to the old target.
fn mutate(heap: &mut FakeHeap, choice: usize) {
    let id = choice % heap.objects.len();
    let object = &heap.objects[id];
    if object.address.is_some() && !object.references.is_empty() {
        let slot = choice % object.references.len();
        let (target, node) = (object.references[slot], heap.allocate(Class::Node, 0, true));
        heap.set(node, 0, target.filter(|_| !choice.is_multiple_of(5)));
        heap.set(id, slot, Some(node));
    }
}

/// A script of young GCs and changes, which follows `choices` round and round.
fn busy(choices: &[u16]) -> impl FnMut(usize, &mut FakeHeap) -> Meanwhile {
    |step, heap| match usize::from(choices[step % choices.len()]) {
        choice if choice % 4 == 0 => Meanwhile::YoungGc,
        choice => {
            if step < 500 {
                mutate(heap, choice + step);
            }
            Meanwhile::Nothing
        }
    }
}

fn take_census(model: &ObjectModel, live: &mut LiveSet, young: &Counts) -> Result<Census, Stop> {
    let mut counts = census::count(&model.objects, live)?;
    counts.merge(young);
    census::name(model, &counts, live)
}

fn classes(model: &ObjectModel, live: &mut LiveSet, young: &Counts) -> Result<Histogram, Stop> {
    let classes = take_census(model, live, young)?.classes;
    Ok(sum(classes.into_iter().map(|class| (class.name, class.instances, class.bytes))))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_census_is_of_its_moment_whatever_happens_meanwhile(
        plans in plans(0.3),
        choices in vec(any::<u16>(), 1..20),
    ) {
        let mut heap = build(&plans);
        let expected = histogram_of(&heap.0, 0..heap.0.objects.len());
        prop_assert_eq!(run(&mut heap, &mut busy(&choices), classes).result, Ok(expected));
    }

    #[test]
    fn a_full_gc_at_any_step_ends_the_census(plans in plans(0.3), at in 0..1000usize) {
        let steps = run(&mut build(&plans), &mut |_, _| Meanwhile::Nothing, classes).steps;
        let script = &mut |step, _: &mut _| {
            if step == 1 + at % steps { Meanwhile::FullGc } else { Meanwhile::Nothing }
        };
        prop_assert_eq!(run(&mut build(&plans), script, classes).result, Err(Stop::Aborted));
    }
}

#[test]
fn a_handle_outlives_a_young_gc_only_if_its_object_is_fixed() {
    let mut heap = FakeHeap::new();
    heap.0.roots = [false, true].map(|is_young| heap.0.allocate(Class::Leaf, 0, is_young)).into();
    let script = &mut |step, _: &mut _| {
        [Meanwhile::Nothing, Meanwhile::YoungGc, Meanwhile::FullGc][step - 1]
    };
    run(&mut heap, script, |_, live, _| {
        let [old, young] = [0, 1].map(|index| live.roots().roots[index].target);
        // SAFETY: both are roots of epoch 0, and the first is fixed.
        let handles = unsafe {
            [Handle::of_fixed(old), live.lasting_handle(live.found_in(0, young).unwrap()).1]
        };
        for expected in [[true, true], [true, false], [false, false]] {
            assert_eq!(live.make_way().is_ok(), expected[0]);
            assert_eq!(handles.map(|handle| live.get(handle).is_some()), expected);
            // SAFETY: as above.
            assert_eq!([old, young].map(|it| unsafe { live.found_in(0, it) }.is_some()), expected);
        }
    });
}
