//! What the analysis makes of a graph that was written while the program ran.

use hookspot::analysis::owners::{Answer, Link as Kind};
use hookspot::graph::{CensusAccuracy, Closing, Id, Link, Reading, Source};

use crate::heap::Heap;

/// What one of [`Heap::many`] retains.
const ITEM: u64 = 1024;

/// A list in a static field, and its array.
fn list(heap: &mut Heap, field: &str, items: &[Id]) -> Id {
    let array = heap.array("java.lang.Object", items);
    let list = heap.object("java.util.ArrayList", &[("elementData", array)]);
    heap.set_static("app.Main", field, list);
    array
}

/// The bytes of a list with so many slots, without its items.
fn bare(slots: u64) -> u64 {
    24 + 16 + 4 * slots
}

/// Of a busy program, with a census of so many items and a little more.
fn closed(mut heap: Heap, items: u64, is_settled: bool) -> Heap {
    let (census_bytes, has_all_roots, is_checked) = (items * ITEM + 10_000, true, true);
    let closing =
        Closing { census_bytes, is_settled, has_all_roots, is_checked, ..Closing::default() };
    heap.closing = Some(Closing { changed_blocks: 100, ..closing });
    heap
}

/// The size and the margin of the row of a static field.
#[track_caller]
fn row(answer: &Answer, field: &str) -> (u64, u64) {
    let found = answer.owners.iter().find(|it| it.holder == format!("app.Main.{field}"));
    let owner = found.unwrap_or_else(|| panic!("no row for {field}: {answer:#?}"));
    (owner.retained_bytes, owner.uncertain_bytes)
}

#[test]
fn a_slot_counts_with_its_last_value_and_what_was_dropped_is_not_live() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 1000);
    let [one, other] =
        [("one", &items[..500]), ("other", &items[500..])].map(|it| list(&mut heap, it.0, it.1));
    heap.again(Reading::Revision, one, &items[250..750]);
    heap.again(Reading::Revision, one, &items[500..]);
    // The other has got young items in place of the first half, which were also written once in vain.
    let copies = [(); 2].map(|()| {
        Vec::from_iter((0..400).map(|_| {
            let data = heap.bytes(ITEM);
            heap.young(data)
        }))
    });
    copies.iter().for_each(|items| heap.again(Reading::Revision, other, items));
    let answer = closed(heap, 1000, true).why();
    assert_eq!(row(&answer, "one"), (bare(500) + 500 * ITEM, 0));
    assert_eq!(row(&answer, "other"), (bare(500) + 400 * ITEM, 0));
    assert_eq!((answer.unreached_bytes, answer.uncertain_bytes), (0, 0));
    assert!(answer.live_bytes < 910 * ITEM && answer.live_objects < 1420, "{answer:#?}");
}

#[test]
fn what_moved_around_the_moment_is_within_the_margins() {
    let mut heap = Heap::new();
    let (items, kept) = (heap.many("app.Item", 200), heap.many("app.Item", 50));
    let [one, other] =
        [("one", &items[..100]), ("other", &items[100..])].map(|it| list(&mut heap, it.0, it.1));
    list(&mut heap, "still", &kept);
    // They have swapped ten items. The pause saw that in the one, and only the aftermath in the other.
    heap.again(Reading::Revision, one, &[&items[100..110], &items[10..100]].concat());
    heap.again(Reading::Aftermath, other, &[&items[..10], &items[110..]].concat());
    let answer = closed(heap, 250, true).why();
    assert_eq!(row(&answer, "one"), (bare(100) + 90 * ITEM, 10 * ITEM));
    assert_eq!(row(&answer, "other"), (bare(100) + 100 * ITEM, 20 * ITEM));
    assert_eq!(row(&answer, "still"), (bare(50) + 50 * ITEM, 0));
}

#[test]
fn what_a_local_variable_was_about_to_put_back_is_within_the_margin() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 100);
    let sorted = list(&mut heap, "sorted", &[&items[..60], &items[..40]].concat());
    let (thread, spare) = (heap.thread("worker", 0), heap.array("java.lang.Object", &items[60..]));
    heap.local(thread, "java.util.TimSort.mergeHi", spare);
    heap.again(Reading::Aftermath, sorted, &items);
    assert_eq!(row(&closed(heap, 100, false).why(), "sorted"), (bare(100) + 60 * ITEM, 40 * ITEM));
}

#[test]
fn the_copies_of_the_aftermath_are_not_counted() {
    let mut heap = Heap::new();
    let heads = [(); 2].map(|()| {
        (0..1000).fold(0, |next, _| {
            let data = heap.bytes(1000);
            let data = heap.young(data);
            let link = heap.object("app.Link", &[("next", next), ("data", data)]);
            heap.young(link)
        })
    });
    heap.set_static("app.Main", "chain", heads[0]);
    let class = heap.class("app.Main", &[]);
    heap.again(Reading::Aftermath, heap.classes[class as usize].mirror, &[heads[1]]);
    let answer = closed(heap, 1000, false).why();
    let instances = answer.owners[0].path.iter().map(|step| step.instances).max();
    assert_eq!((row(&answer, "chain"), instances), ((1000 * ITEM, 0), Some(1000)));
}

#[test]
fn an_owner_that_has_lost_nearly_all_has_a_row_whose_margin_covers_that() {
    for is_settled in [false, true] {
        let mut heap = Heap::new();
        let (items, kept) = (heap.many("app.Item", 1000), heap.many("app.Item", 1000));
        let queue = list(&mut heap, "queue", &[0, 0]);
        list(&mut heap, "still", &kept);
        heap.again(Reading::Revision, queue, &[0, 0]);
        heap.again(Reading::Aftermath, queue, &[items[0], 0]);
        let answer = closed(heap, 2000, is_settled).why();
        let (bytes, margin) = row(&answer, "queue");
        assert!(bytes < 2 * ITEM && bytes + margin > 1000 * ITEM, "{bytes} {margin}");
        assert_eq!(row(&answer, "still").1, 0);
        assert_eq!(answer.unreached_bytes, 999 * ITEM);
        assert!(answer.owners.is_sorted_by(|a, b| a.retained_bytes >= b.retained_bytes));
    }
}

#[test]
fn an_owner_whose_static_field_changed_has_the_margin_too() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 1000);
    list(&mut heap, "queue", &items);
    let class = heap.class("app.Main", &[]);
    heap.again(Reading::Aftermath, heap.classes[class as usize].mirror, &[0]);
    assert!(row(&closed(heap, 1500, false).why(), "queue").1 > 490 * ITEM);
}

/// A cache of 1,000 items is read while they are replaced, so that the graph has 1,500. The census is as wrong.
#[test]
fn a_census_that_is_not_of_one_moment_hides_no_excess() {
    for (accuracy, dead) in [(CensusAccuracy::WithDead, 500), (CensusAccuracy::Rough, 0)] {
        let mut heap = Heap::new();
        let items = heap.many("app.Item", 1500 + dead);
        let cache = list(&mut heap, "cache", &items);
        heap.again(Reading::Revision, cache, &items[dead..]);
        heap.again(Reading::Aftermath, cache, &items[dead + 1..]);
        let mut heap = closed(heap, 1500, false);
        let closing = heap.closing.as_mut().unwrap();
        (closing.census_accuracy, closing.late_bytes) = (accuracy, 600 * ITEM);
        let (bytes, margin) = row(&heap.why(), "cache");
        assert!(bytes > 1500 * ITEM && bytes - margin < 1000 * ITEM, "{bytes} {margin}");
    }
}

#[test]
fn a_graph_that_was_not_checked_has_a_margin_for_every_owner() {
    let mut heap = Heap::new();
    let items = heap.many("app.Item", 1000);
    list(&mut heap, "still", &items);
    let mut heap = closed(heap, 1500, true);
    heap.closing.as_mut().unwrap().is_checked = false;
    assert!(row(&heap.why(), "still").1 > 490 * ITEM);
}

#[test]
fn on_an_idle_heap_what_no_root_reaches_is_shown_but_for_the_fillers_of_a_full_gc() {
    for (source, unreached) in [(Source::ConcurrentCycle, ITEM + 4016), (Source::FullGc, ITEM)] {
        let mut heap = Heap::new();
        heap.many("app.Item", 1);
        let shape = hookspot::graph::Shape::PrimitiveArray { header: 16, element: 4 };
        let ints = heap.shaped("[I", shape, &[]);
        heap.sized(ints, 1000);
        let census_bytes = heap.tree().0.end.bytes;
        let (is_settled, is_checked, is_exact) = (true, true, true);
        let closing =
            Closing { census_bytes, is_settled, is_checked, is_exact, ..Closing::default() };
        (heap.source, heap.closing) = (source, Some(closing));
        assert_eq!(heap.why().unreached_bytes, unreached);
    }
}

/// A class with 10 kB in a static field, whose loader nothing refers to.
fn plugin(heap: &mut Heap) -> Id {
    let (loader, cache) = (heap.object("app.Loader", &[]), heap.bytes(10_000));
    heap.set_static("app.Plugin", "cache", cache);
    let class = heap.class("app.Plugin", &[]);
    heap.classes[class as usize].loader = loader;
    loader
}

#[test]
fn a_loader_is_kept_by_the_handle_of_another_or_by_class_unloading_being_off() {
    let first = |change: fn(&mut Heap, Id)| {
        let mut heap = Heap::new();
        let loader = plugin(&mut heap);
        change(&mut heap, loader);
        let owner = heap.why().owners.remove(0);
        (owner.kind, owner.path[0].link.clone())
    };
    assert_eq!(first(|_, _| ()).0, Kind::Unreached);
    assert_eq!(first(|heap, _| heap.keeps_classes = true).1, "static Plugin.cache");
    let importing = |heap: &mut Heap, to| {
        let from = heap.object("app.Importer", &[]);
        heap.set_static("app.Main", "importer", from);
        heap.links.push(Link { from, slot: Link::HANDLE, to });
    };
    assert_eq!(first(importing).1, "static Main.importer");
}
