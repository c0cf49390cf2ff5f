//! What differs between two heaps that are built by hand.

use hookspot::analysis::comparison::{self, Comparison};
use hookspot::graph::RootKind;
use proptest::prelude::*;

use crate::heap::Heap;

/// Also checks that owners and classes add up, and that the totals are those of `why`.
fn compare(old: &Heap, new: &Heap) -> Comparison {
    let [a, b] = [old.tree(), new.tree()];
    let answer = comparison::compare([(&a.0, &a.1), (&b.0, &b.1)], Some(10_000), None);
    assert_eq!(
        answer.bytes_change,
        new.why().reachable_bytes as i64 - old.why().reachable_bytes as i64
    );
    assert_eq!(answer.classes.iter().map(|it| it.bytes_change).sum::<i64>(), answer.bytes_change);
    answer
}

fn owners(answer: &Comparison) -> Vec<(&str, u64, u64)> {
    let owners = answer.owners.iter();
    owners.map(|it| (&*it.owner.holder, it.old_bytes(), it.owner.retained_bytes)).collect()
}

/// Static fields, each with a list of so many objects of a class.
fn lists(fields: &[(&str, &str, usize)]) -> Heap {
    let mut heap = Heap::new();
    for &(field, class, count) in fields {
        let elements = heap.many(class, count);
        let list = heap.list(&elements);
        heap.set_static("a.Shop", field, list);
    }
    heap
}

/// The bytes of such a list, of an even number.
fn list(count: u64) -> u64 {
    24 + 16 + count * (4 + 1024)
}

#[test]
fn owners_that_grow_shrink_come_and_go_are_found_in_a_heap_of_the_same_size() {
    let old =
        lists(&[("a", "a.A", 100), ("b", "a.B", 300), ("gone", "a.C", 50), ("same", "a.E", 900)]);
    let new =
        lists(&[("same", "a.E", 900), ("new", "a.D", 50), ("b", "a.B", 100), ("a", "a.A", 300)]);
    let answer = compare(&old, &new);
    let expected = [
        ("a.Shop.a", list(100), list(300)),
        ("a.Shop.new", 0, list(50)),
        ("a.Shop.gone", list(50), 0),
        ("a.Shop.b", list(300), list(100)),
    ];
    assert_eq!((owners(&answer), answer.bytes_change), (expected.into(), 0));
}

#[test]
fn a_renamed_field_is_followed_but_a_second_one_is_new() {
    let old = lists(&[("orders", "a.Order", 100)]);
    let renamed = lists(&[("open", "a.Order", 120)]);
    assert_eq!(owners(&compare(&old, &renamed)), [("a.Shop.open", list(100), list(120))]);
    let second = lists(&[("orders", "a.Order", 100), ("copies", "a.Order", 300)]);
    assert_eq!(owners(&compare(&old, &second)), [("a.Shop.copies", 0, list(300))]);
}

#[test]
fn numbers_that_differ_from_run_to_run_are_no_change() {
    let run = |number: u32| {
        let mut heap = Heap::new();
        for class in [
            format!("a.Shop$$Lambda${number}/0x0000000800c0{number}"),
            format!("jdk.proxy{number}.$Proxy{number}"),
            format!("a.Order$$EnhancerByCGLIB$${number:x}f"),
        ] {
            let elements = heap.many(&class, 50);
            let list = heap.list(&elements);
            let thread = heap.thread(&format!("pool-{number}-thread-{number}"), list);
            let buffer = heap.bytes(50_000);
            heap.local(thread, "a.Shop.serve", buffer);
        }
        let _dead = heap.bytes(u64::from(number) * 8000);
        heap
    };
    let answer = compare(&run(17), &run(42));
    assert!(answer.owners.is_empty() && answer.classes.is_empty(), "{answer:#?}");

    let tuples = |class| {
        let mut heap = lists(&[("rows", class, 50)]);
        heap.class("a.Tuple2", &[]);
        heap
    };
    let classes = compare(&tuples("a.Tuple2"), &tuples("a.Tuple3")).classes;
    let tuples = classes.iter().filter(|it| it.name.starts_with("a."));
    assert!(
        tuples.map(|it| (&*it.name, it.instances_change)).eq([("a.Tuple3", 50), ("a.Tuple2", -50)])
    );
}

#[test]
fn elements_that_are_larger_count_for_their_collection_and_name_their_field() {
    let shop = |bytes| {
        let mut heap = Heap::new();
        let session = |_| {
            let (id, cart) = (heap.bytes(80), heap.bytes(bytes));
            heap.object("a.Session", &[("id", id), ("cart", cart)])
        };
        let sessions = Vec::from_iter((0..100).map(session));
        let sessions = heap.list(&sessions);
        heap.set_static("a.Shop", "sessions", sessions);
        heap
    };
    let (old, new) = (shop(1000), shop(1200));
    let answer = compare(&old, &new);
    let [before, after] = [old, new].map(|it| it.why().owners[0].retained_bytes);
    assert_eq!(owners(&answer), [("a.Shop.sessions", before, after)]);
    let field = &answer.owners[0].changed_fields[0];
    assert_eq!((&*field.name, field.bytes_change), ("a.Session.cart", 20_000));
}

#[test]
fn two_objects_with_one_field_are_two_owners_and_named_members_are_told_apart() {
    let shop = |counts: [usize; 2], is_listed: bool| {
        let mut heap = Heap::new();
        let books = [("open", counts[0]), ("archive", counts[1])].map(|(name, count)| {
            let orders = heap.many("a.Order", count);
            let orders = heap.list(&orders);
            let book = heap.object("a.Book", &[("orders", orders)]);
            match is_listed {
                true => heap.name(book, "name", name),
                false => heap.set_static("a.Shop", name, book),
            }
            book
        });
        if is_listed {
            let books = heap.list(&books);
            heap.set_static("a.Shop", "books", books);
        }
        heap
    };
    let answer = compare(&shop([100, 300], false), &shop([300, 100], false));
    let rows = answer.owners.iter().map(|it| (it.owner.distinction.as_deref(), it.bytes_change));
    assert!(
        rows.eq([(Some("via Shop.open"), 205_600), (Some("via Shop.archive"), -205_600)]),
        "{answer:#?}"
    );

    let answer = compare(&shop([100, 300], true), &shop([150, 300], true));
    let names = answer.owners[0].changed_names.iter().map(|it| (&*it.name, it.bytes_change));
    assert!(names.eq([("open", 51_400)]), "{answer:#?}");
}

proptest! {
    #![proptest_config(crate::seeded(32))]

    /// Each object is its class, the two earlier objects that it refers to, its bytes, and how it is rooted.
    #[test]
    fn any_two_heaps_add_up_and_a_heap_equals_itself(
        heaps in prop::array::uniform2(prop::collection::vec((0..4, any::<[usize; 2]>(), 1..9u64, 0..6), 1..40)),
    ) {
        let [old, new] = heaps.map(|objects| {
            let (mut heap, mut made) = (Heap::new(), vec![0]);
            for (at, (class, [a, b], size, root)) in objects.into_iter().enumerate() {
                let (data, [a, b]) = (heap.bytes(8000 * size), [a, b].map(|it| made[it % made.len()]));
                let object = match class {
                    0 => heap.list(&[data, a, b]),
                    _ => heap.object(&format!("a.{}", "C".repeat(class as usize)), &[("data", data), ("a", a), ("b", b)]),
                };
                match root {
                    0 => heap.set_static("a.Shop", &format!("f{at}"), object),
                    1 => heap.root(RootKind::JniGlobal, object),
                    _ => {}
                }
                made.push(object);
            }
            heap
        });
        let (answer, same) = (compare(&old, &new), compare(&old, &old));
        prop_assert!(same.owners.is_empty() && same.classes.is_empty());
        let sums = owners(&answer).iter().fold((0, 0), |sum, it| (sum.0 + it.1, sum.1 + it.2));
        prop_assert!(sums.0 <= answer.from.reachable_bytes && sums.1 <= answer.to.reachable_bytes);
    }
}
