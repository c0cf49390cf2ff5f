//! Which edge and which holder get an object, in heaps that are built by hand.

use std::collections::BTreeSet;

use hookspot::analysis::place::Place;
use hookspot::analysis::{census, references};
use hookspot::graph::{Closing, Reading, RootKind, Strength};
use hookspot::recording::Census;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::heap::Heap;

fn census_of(heap: &Heap) -> Census {
    let (file, tree) = heap.tree();
    census::with_holders(&file, &tree).unwrap()
}

fn chosen(census: &Census, class: &str) -> Vec<bool> {
    census.classes.iter().map(|it| it.name == class).collect()
}

/// Each holder of the class, with its instances.
fn holders(census: &Census, class: &str) -> Vec<String> {
    let rows = references::holdings(census, &chosen(census, class));
    rows.iter().map(|it| format!("{} {}", it.holder.describe(), it.instances)).collect()
}

#[test]
fn a_shared_object_goes_to_the_most_telling_holder() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 15);
    // Each has all that the one before has, and the least telling come first in the file.
    let [weak, root, jdk, field, own] = [15, 10, 6, 3, 1].map(|count| heap.list(&items[..count]));
    let weak = heap.reference(Strength::Weak, weak);
    heap.set_static("java.lang.System", "cache", jdk);
    heap.root(RootKind::JniGlobal, root);
    let service = heap.object("app.Service", &[("items", field), ("weak", weak)]);
    heap.root(RootKind::Local, service);
    heap.set_static("app.Main", "items", own);
    let census = census_of(&heap);
    assert_eq!(
        holders(&census, "app.Item"),
        [
            "GC root 4",
            "static field java.lang.System.cache 3",
            "field app.Service.items 2",
            "static field app.Main.items 1"
        ]
    );
    let item = chosen(&census, "app.Item").iter().position(|&it| it).unwrap();
    assert_eq!(references::unattributed(&census)[item], (5, 5 * 24));
    assert_eq!(holders(&census, "[B"), ["field app.Item.data 15"]);
}

#[test]
fn only_last_values_and_live_copies_count() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 1000);
    let array = heap.array("java.lang.Object", &items);
    heap.set_static("app.Main", "items", array);
    // Young objects are written twice, and the second time take the place of half of the items.
    for _ in 0..2 {
        let young = [(); 10].map(|()| {
            let object = heap.object("app.Young", &[("item", items[0])]);
            heap.young(object)
        });
        heap.again(Reading::Revision, array, &[&items[..500], &young].concat());
    }
    heap.again(Reading::Aftermath, array, &items[..1]);
    let closing =
        Closing { is_settled: true, has_all_roots: true, is_checked: true, ..Closing::default() };
    heap.closing = Some(Closing { census_bytes: 500 * 1024, changed_blocks: 100, ..closing });
    let census = census_of(&heap);
    assert_eq!(holders(&census, "app.Item"), ["static field app.Main.items 500"]);
    assert_eq!(holders(&census, "app.Young"), ["static field app.Main.items 10"]);
    assert_eq!(holders(&census, "[B"), ["field app.Item.data 500"]);
    let links = references::referrers(&census, &chosen(&census, "app.Item"));
    assert_eq!(
        Vec::from_iter(links.iter().map(|it| (it.references, it.objects))),
        [(500, 500), (10, 0)]
    );
    assert!(references::unattributed(&census).iter().all(|&left| left == (0, 0)));
}

const CLASSES: [&str; 3] = ["app.Node", "java.util.Node", "java.lang.ref.WeakReference"];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// An object is a class and two targets, of which a weak reference has only the first.
    #[test]
    fn every_reference_is_counted_and_all_that_is_kept_has_one_holder(
        objects in vec((0..3usize, any::<[usize; 2]>()), 1..40),
        roots in vec(any::<usize>(), 0..3),
    ) {
        let mut heap = Heap::new();
        let ids = Vec::from_iter(objects.iter().map(|&(class, _)| match class {
            2 => heap.reference(Strength::Weak, 0),
            _ => heap.object(CLASSES[class], &[("left", 0), ("right", 0)]),
        }));
        let targets = |at: usize| objects[at].1.map(|to| to % ids.len()).into_iter().take(2 - objects[at].0 / 2);
        let mut pending = Vec::from_iter(roots.iter().map(|root| root % ids.len()));
        pending.iter().for_each(|&root| heap.root(RootKind::JniGlobal, ids[root]));
        let mut referred = pending.clone();
        for (at, &id) in ids.iter().enumerate() {
            heap.again(Reading::Revision, id, &Vec::from_iter(targets(at).map(|to| ids[to])));
            referred.extend(targets(at));
            pending.extend(targets(at).filter(|_| objects[at].0 == 0));
        }
        let mut kept = BTreeSet::new();
        while let Some(at) = pending.pop() {
            if kept.insert(at) && objects[at].0 != 2 {
                pending.extend(targets(at));
            }
        }

        let census = census_of(&heap);
        for (class, name) in CLASSES.into_iter().enumerate() {
            let count = |all: &mut dyn Iterator<Item = usize>| all.filter(|&at| objects[at].0 == class).count() as u64;
            let chosen = chosen(&census, name);
            let links = references::referrers(&census, &chosen);
            prop_assert_eq!(links.iter().map(|it| it.references).sum::<u64>(), count(&mut referred.iter().copied()));
            prop_assert!(links.iter().map(|it| it.objects).sum::<u64>() <= count(&mut (0..ids.len())));
            let held = references::holdings(&census, &chosen).iter().map(|it| it.instances).sum::<u64>();
            prop_assert_eq!(held, count(&mut kept.iter().copied()));
        }
        let is_weak = |it: &&hookspot::recording::Edge| Place::of(&census, &it.from).kind.is_collectable();
        prop_assert!(census.references.iter().flatten().filter(is_weak).all(|it| it.bytes == 0));
    }
}
