//! The rules by which a heap is cut into owners, each on the smallest heap that shows it.

use hookspot::analysis::owners::{Answer, Link as Kind, Owner, Question};
use hookspot::graph::*;

use crate::heap::Heap;

/// What `Heap::list` retains, of that many from `Heap::many`.
fn list_bytes(count: u64) -> u64 {
    24 + (16 + 4 * count).next_multiple_of(8) + 1024 * count
}

pub fn list_of(heap: &mut Heap, class: &str, count: usize) -> Id {
    let elements = heap.many(class, count);
    heap.list(&elements)
}

pub fn rows(answer: &Answer, count: usize) -> Vec<(&str, u64)> {
    answer.owners.iter().take(count).map(|it| (&*it.holder, it.retained_bytes)).collect()
}

fn links(owner: &Owner) -> Vec<&str> {
    owner.path.iter().map(|step| &*step.link).collect()
}

#[test]
fn a_large_object_is_opened_into_its_fields() {
    let mut heap = Heap::new();
    let (orders, users) =
        (list_of(&mut heap, "app.Order", 600), list_of(&mut heap, "app.User", 400));
    let shop = heap.object("app.Shop", &[("users", users), ("orders", orders)]);
    heap.set_static("app.Main", "shop", shop);
    let answer = heap.why();
    assert_eq!(
        rows(&answer, 2),
        [("app.Shop.orders", list_bytes(600)), ("app.Shop.users", list_bytes(400))]
    );
    let owner = &answer.owners[0];
    assert_eq!(owner.retained_objects, 1202);
    assert_eq!(links(owner), ["static Main.shop", "Shop.orders", "ArrayList.elementData"]);
    assert_eq!(owner.path.iter().map(|step| step.blamed).collect::<Vec<_>>(), [false, true, false]);
    assert_eq!((&*owner.path[2].class, owner.path[2].instances), ("app.Order", 600));
    assert_eq!((&*owner.mostly[0].class, owner.mostly[0].bytes), ("byte[]", 600_000));
}

#[test]
fn a_collection_that_nobody_has_heard_of_is_collapsed() {
    let mut heap = Heap::new();
    let link = |next, (item, heap): (Id, &mut Heap)| {
        heap.object("lib.Sack$Cell", &[("item", item), ("rest", next)])
    };
    let items = heap.many("app.Item", 500);
    let first = items.into_iter().fold(0, |next, item| link(next, (item, &mut heap)));
    let sack = heap.object("lib.Sack", &[("first", first)]);
    heap.set_static("app.Main", "items", sack);
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("app.Main.items", 24 + 500 * 1048)]);
    let last = answer.owners[0].path.last().unwrap();
    assert_eq!((answer.owners[0].path.len(), &*last.class, last.instances), (2, "app.Item", 500));
}

#[test]
fn a_cache_class_of_the_programs_is_not_hidden() {
    let answer = |has_nodes: bool| {
        let mut heap = Heap::new();
        if has_nodes {
            heap.class("app.ConfigEntry", &["key", "value"]);
        }
        let orders = list_of(&mut heap, "app.Order", 500);
        let cache = heap.object("app.OrderCache", &[("orders", orders)]);
        let beans = heap.list(&[cache]);
        heap.set_static("lib.Context", "beans", beans);
        heap.why()
    };
    assert_eq!(answer(false).owners[0].holder, "app.OrderCache.orders");
    // Beside a class of entries it passes for a collection, but its field is still on the path.
    assert!(links(&answer(true).owners[0]).contains(&"OrderCache.orders"));
}

#[test]
fn a_thread_s_value_is_blamed_on_the_field_that_has_the_thread_local() {
    let mut heap = Heap::new();
    let [known, stale] = [(); 2].map(|()| heap.object("java.lang.ThreadLocal", &[]));
    heap.set_static("app.Audit", "trail", known);
    let [events, others] = [500, 300].map(|count| heap.many("app.Event", count));
    let values = [(known, heap.list(&events)), (stale, heap.list(&others))];
    heap.thread_with_values("worker-1", &values);
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("app.Audit.trail", list_bytes(500))]);
    assert_eq!(answer.owners[1].holder, "live thread \"worker-1\"");
}

#[test]
fn locals_and_the_vm_take_nothing_from_a_field() {
    let mut heap = Heap::new();
    let orders = heap.many("app.Order", 500);
    let list = heap.list(&orders);
    heap.set_static("app.Main", "orders", list);
    let (own, worker) = (heap.list(&orders[..300]), heap.thread("worker-1", 0));
    heap.local(worker, "app.Worker.run", own);
    heap.local(worker, "app.Worker.run", list);
    heap.root(RootKind::Code, orders[499]);
    // What the JVM is about to hand to a thread is among that thread's roots.
    heap.root(RootKind::Thread, orders[498]);
    let answer = heap.why();
    let local = "a local variable of app.Worker.run in thread \"worker-1\"";
    assert_eq!(rows(&answer, 2), [("app.Main.orders", list_bytes(500)), (local, 24 + 1216)]);
}

#[test]
fn a_shared_structure_has_several_paths_and_the_programs_field_first() {
    let mut heap = Heap::new();
    let queue = list_of(&mut heap, "app.Task", 500);
    let pool = heap.object("java.util.concurrent.ThreadPoolExecutor", &[("workQueue", queue)]);
    heap.thread("pool-1-thread-1", pool);
    let watcher = heap.object("app.Watcher", &[("polls", pool)]);
    let context = heap.object("app.Context", &[("watcher", watcher)]);
    heap.set_static("app.Main", "context", context);
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("app.Watcher.polls", 24 + list_bytes(500))]);
    let [other] = &answer.owners[0].other_paths[..] else { panic!("{answer:#?}") };
    let other: Vec<_> = other.iter().map(|step| &*step.link).collect();
    assert_eq!(other, ["live thread \"pool-1-thread-1\"", "Thread.target"]);
}

#[test]
fn objects_that_two_lists_share_are_one_row_with_both_fields() {
    let mut heap = Heap::new();
    let orders = heap.many("app.Order", 500);
    for class in ["app.Shop", "app.Audit"] {
        let list = heap.list(&orders);
        heap.set_static(class, "orders", list);
    }
    let owner = &heap.why().owners[0];
    assert_eq!((owner.instances, owner.retained_bytes), (500, 500 * 1024));
    let mut fields = [&owner.holder, owner.other_paths[0][0].field.as_ref().unwrap()];
    fields.sort();
    assert_eq!(fields, ["app.Audit.orders", "app.Shop.orders"]);
}

#[test]
fn a_holder_of_only_some_of_a_row_is_marked_as_an_example() {
    let mut heap = Heap::new();
    let loggers = heap.many("lib.Logger", 40);
    let all = heap.list(&loggers);
    heap.set_static("app.Main", "loggers", all);
    assert!(!heap.why().owners[0].holder_is_example);
    for (number, &logger) in loggers.iter().enumerate() {
        heap.set_static(&format!("app.Service{number}"), "log", logger);
    }
    let owner = &heap.why().owners[0];
    assert_eq!((owner.instances, owner.holder_is_example), (40, true));
}

#[test]
fn parts_of_a_caches_values_that_a_search_has_too_are_the_caches() {
    let mut heap = Heap::new();
    let (terms, numbers) = (heap.many("lib.Terms", 30), heap.many("lib.Numbers", 30));
    let value = |(&terms, &numbers)| {
        heap.object("app.FieldData", &[("terms", terms), ("numbers", numbers)])
    };
    let values: Vec<_> = terms.iter().zip(&numbers).map(value).collect();
    let cache = heap.list(&values);
    heap.set_static("app.Main", "cache", cache);
    let search = heap.list(&[terms, numbers].concat());
    heap.thread("search", search);
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("app.Main.cache", 60 * 1024)]);
    assert_eq!(answer.owners[0].other_paths[0][0].link, "live thread \"search\"");
}

#[test]
fn a_class_that_is_mostly_one_list_is_opened_all_the_same() {
    let mut heap = Heap::new();
    let class = heap.class("app.Link", &["next", "previous"]);
    let links: Vec<_> = (0..9000).map(|_| heap.instance(class, &[])).collect();
    links.windows(2).for_each(|pair| heap.set(pair[0], 0, pair[1]));
    links.windows(2).for_each(|pair| heap.set(pair[1], 1, pair[0]));
    let orders = list_of(&mut heap, "app.Order", 100);
    for (name, object) in [("first", links[0]), ("last", links[8999]), ("orders", orders)] {
        heap.set_static("app.Main", name, object);
    }
    let answer = heap.why();
    assert_eq!((&*answer.owners[0].class, answer.owners[0].kind), ("app.Link", Kind::StaticField));
    assert_eq!(rows(&answer, 2)[1], ("app.Main.orders", list_bytes(100)));
}

#[test]
fn many_threads_are_one_row_with_their_pools_and_a_large_one_stands_out() {
    let mut heap = Heap::new();
    heap.class("java.util.concurrent.ThreadPoolExecutor", &["data", "worker"]);
    let pools = heap.many("java.util.concurrent.ThreadPoolExecutor", 300);
    for (number, &pool) in pools.iter().enumerate() {
        heap.thread(&format!("pool-{number}-thread-1"), pool);
        heap.thread(&format!("pool-{number}-thread-2"), pool);
    }
    // One more has started since the roots were taken, and its group and its pool both know it.
    let late = heap.object("java.lang.Thread", &[("target", pools[0])]);
    let late = heap.bridge(late);
    heap.set(pools[0], 1, late);
    heap.set_static("java.lang.ThreadGroup", "threads", late);
    let hoard = heap.bytes(100_000);
    heap.thread("pool-999-thread-1", hoard);
    let answer = heap.why();
    let many = ("live thread \"pool-*-thread-*\"", 600 * 24 + 300 * 1024);
    assert_eq!(rows(&answer, 2), [many, ("live thread \"pool-999-thread-1\"", 100_024)]);
    assert_eq!((answer.owners[0].instances, answer.owners[0].together[0].objects), (600, 300));
}

#[test]
fn one_large_element_is_opened_and_named_by_what_identifies_it() {
    let mut heap = Heap::new();
    let queues = [("live", 2), ("audit", 900), ("dead", 1), ("mail", 3)].map(|(name, count)| {
        let messages = list_of(&mut heap, "mq.Message", count);
        let (address, counter) = (heap.object("mq.Address", &[]), heap.object("mq.Counter", &[]));
        heap.name(address, "physicalName", name);
        heap.name(counter, "name", "enqueued");
        heap.object(
            "mq.Topic",
            &[("counter", counter), ("address", address), ("pending", messages)],
        )
    });
    let list = heap.list(&queues);
    heap.set_static("mq.Broker", "topics", list);
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("mq.Topic.pending", list_bytes(900))]);
    assert_eq!(answer.owners[0].name.as_deref(), Some("audit"));
    let around = &answer.owners[1];
    assert_eq!((&*around.holder, around.listed_apart_bytes), ("mq.Broker.topics", list_bytes(900)));
    assert!(answer.owners[0].key.starts_with(&around.key));
}

#[test]
fn the_loaders_of_one_application_are_one_row() {
    let mut heap = Heap::new();
    let deploy = |_| {
        let loader = heap.object("web.AppLoader", &[]);
        let class = heap.shaped("shop.Filter", Shape::Instance { size: 24, slots: 0 }, &[]);
        let (templates, described) = (heap.bytes(50_000), &mut heap.classes[class as usize]);
        (described.loader, described.statics) = (loader, vec!["templates".into()]);
        let mirror = described.mirror;
        heap.set(mirror, 0, templates);
        heap.instance(class, &[])
    };
    let filters: Vec<_> = (0..12).map(deploy).collect();
    let list = heap.list(&filters);
    heap.set_static("web.Registry", "listeners", list);
    let bytes = 24 + 64 + 12 * (24 + crate::heap::MIRROR_BYTES + 24 + 50_000);
    assert_eq!(rows(&heap.why(), 1), [("web.Registry.listeners", bytes)]);
}

#[test]
fn what_is_not_strongly_reached_has_rows_of_its_own() {
    let mut heap = Heap::new();
    let mut references = Vec::new();
    for (strength, count) in [(Strength::Soft, 400), (Strength::Final, 300), (Strength::Weak, 200)]
    {
        for object in heap.many("app.Picture", count) {
            references.push(heap.reference(strength, object));
        }
    }
    let strong = heap.many("app.Picture", 50);
    references
        .extend(strong.iter().map(|&it| heap.reference(Strength::Soft, it)).collect::<Vec<_>>());
    for (name, elements) in [("references", references), ("strong", strong)] {
        let list = heap.list(&elements);
        heap.set_static("app.Main", name, list);
    }
    heap.many("app.Lost", 100);
    let answer = heap.why();
    let found: Vec<_> =
        answer.owners.iter().take(4).map(|it| (it.kind, it.retained_bytes / 1024)).collect();
    assert_eq!(
        found,
        [(Kind::Soft, 400), (Kind::Finalizer, 300), (Kind::Weak, 200), (Kind::Unreached, 100)]
    );
    assert_eq!(rows(&answer, 5)[4], ("app.Main.strong", list_bytes(50)));
    assert_eq!(answer.owners[0].path[0].link, "static Main.references");
}

#[test]
fn a_virtual_threads_stack_keeps_its_own_and_takes_nothing_from_a_field() {
    let mut heap = Heap::new();
    let chunks = heap.shaped("jdk.internal.vm.StackChunk", Shape::StackChunk { slots: 0 }, &[]);
    let (own, orders) = (list_of(&mut heap, "app.Row", 500), heap.many("app.Order", 100));
    let (list, chunk) = (heap.list(&orders), heap.sized(chunks, 400));
    (0..).zip([own, orders[7], own]).for_each(|(slot, to)| heap.set(chunk, slot, to));
    let thread = heap.object("java.lang.VirtualThread", &[("tail", chunk)]);
    heap.set_static("jdk.internal.vm.ThreadContainers", "threads", thread);
    heap.set_static("app.Main", "orders", list);
    let answer = heap.why();
    assert_eq!(answer.owners[0].kind, Kind::VirtualThreadStack, "{answer:#?}");
    assert!((list_bytes(500)..=list_bytes(500) + 424).contains(&answer.owners[0].retained_bytes));
    assert_eq!(rows(&answer, 2)[1], ("app.Main.orders", list_bytes(100)));
}

/// `Main.list` held 1,000 orders in the snapshot, and has a newer array now.
fn replaced(is_emptied: bool, new_length: usize) -> Heap {
    let mut heap = Heap::new();
    let mut orders = heap.many("app.Order", 1000);
    heap.array("java.lang.Object", &if is_emptied { vec![0; 1000] } else { orders.clone() });
    orders.resize(new_length, 0);
    let new = heap.array("java.lang.Object", &orders);
    let new = heap.bridge(new);
    let list = heap.object("java.util.ArrayList", &[("elementData", new)]);
    heap.set_static("app.Main", "list", list);
    heap
}

#[test]
fn an_array_that_was_copied_or_resized_is_charged_to_its_holder() {
    for (is_emptied, new_length) in [(false, 1001), (false, 100_000), (true, 2000), (true, 8000)] {
        let answer = replaced(is_emptied, new_length).why();
        assert_eq!(rows(&answer, 1), [("app.Main.list", list_bytes(1000))]);
        let owner = &answer.owners[0];
        assert_eq!(
            (owner.inferred_bytes, owner.retained_objects, answer.unreached_bytes),
            (4016, 2002, 0)
        );
    }
}

#[test]
fn a_table_that_is_half_resized_keeps_the_entries_of_its_other_array() {
    for (method, lengths, is_charged) in [
        ("resize", [1024, 2048], true),
        ("resize", [1024, 512], true),
        ("other", [1024, 2048], false),
        ("resize", [1024, 3000], false),
    ] {
        let mut heap = Heap::new();
        heap.source = Source::Hprof;
        let [loose, held] = lengths.map(|length| {
            let mut entries = heap.many("app.Entry", 500);
            entries.resize(length, 0);
            heap.array("app.Entry", &entries)
        });
        let table = heap.object("java.util.HashMap", &[("table", held)]);
        heap.set_static("app.Main", "table", table);
        let thread = heap.thread("main", 0);
        heap.local(thread, "java.util.HashMap.resize", loose);
        heap.local(thread, &format!("java.util.HashMap.{method}"), held);
        let answer = heap.why();
        let owner = &answer.owners[0];
        let expected = if is_charged { (2003, 500 * 1024 + 4112) } else { (1002, 0) };
        assert_eq!((owner.retained_objects, owner.inferred_bytes), expected, "{owner:#?}");
    }
}

#[test]
fn without_evidence_an_array_stays_unreached() {
    assert_eq!(replaced(true, 100_000).why().unreached_bytes, 4016);
    let mut dump = replaced(false, 1001);
    dump.source = Source::Hprof;
    assert_eq!(dump.why().unreached_bytes, 4016);
}

#[test]
fn a_link_reaches_what_moved_between_the_scans() {
    let mut heap = Heap::new();
    let (orders, holder) =
        (list_of(&mut heap, "app.Order", 100), heap.object("app.Shop", &[("orders", 0)]));
    heap.set_static("app.Main", "shop", holder);
    heap.links.extend([orders, 0, 1 << 40].map(|to| Link { from: holder, slot: 0, to }));
    let answer = heap.why();
    assert_eq!(rows(&answer, 1), [("app.Shop.orders", list_bytes(100))]);
    assert_eq!(answer.dangling_references, 1);
}

#[test]
fn a_class_is_traced_to_its_owners_however_small() {
    let mut heap = Heap::new();
    let (large, few) =
        (list_of(&mut heap, "app.Order", 3000), list_of(&mut heap, "app.Session", 2));
    let more = list_of(&mut heap, "app.Session", 5);
    for (name, list) in [("orders", large), ("few", few), ("more", more)] {
        heap.set_static("app.Main", name, list);
    }
    let answer =
        heap.ask(&Question { classes: vec!["Session".parse().unwrap()], ..Question::default() });
    let kept = answer.owners.iter().map(|it| (&*it.holder, it.matched.unwrap().objects));
    assert_eq!(kept.collect::<Vec<_>>(), [("app.Main.more", 5), ("app.Main.few", 2)]);
}

#[test]
fn direct_buffers_are_traced_although_they_take_little_heap() {
    let mut heap = Heap::new();
    let buffers: Vec<_> = (0..5).map(|_| heap.object("java.nio.DirectByteBuffer", &[])).collect();
    heap.labels
        .extend(buffers.iter().map(|&object| Label { object, text: Text::NativeBytes(1 << 30) }));
    let (frames, orders) = (heap.list(&buffers), list_of(&mut heap, "app.Order", 3000));
    heap.set_static("app.Main", "frames", frames);
    heap.set_static("app.Main", "orders", orders);
    let answer = heap.why();
    let owner = &answer.native_owners[0];
    assert_eq!(
        (&*owner.holder, owner.native_bytes, answer.native_bytes),
        ("app.Main.frames", 5 << 30, 5 << 30)
    );
    assert_eq!(answer.owners[0].native_bytes, 0);
}

#[test]
fn depth_adds_parts_and_top_leaves_rows_to_the_rest() {
    let mut heap = Heap::new();
    let (orders, users) =
        (list_of(&mut heap, "app.Order", 600), list_of(&mut heap, "app.User", 400));
    heap.set_static("app.Shop", "orders", orders);
    heap.set_static("app.Login", "users", users);
    let answer = heap.ask(&Question { top: 1, depth: 3, ..Question::default() });
    let ([owner], true) = (&answer.owners[..], answer.unattributed_bytes > list_bytes(400)) else {
        panic!()
    };
    let (part, inner) = (&owner.parts[0], &owner.parts[0].parts[0]);
    assert_eq!((&*part.class, part.instances, part.retained_bytes), ("app.Order", 600, 600 * 1024));
    assert_eq!((&*inner.link, inner.retained_bytes, inner.parts.len()), ("Order.data", 600_000, 0));
}

#[test]
fn an_owner_keeps_its_key_as_it_grows() {
    let key = |count, thread: &str| {
        let mut heap = Heap::new();
        let (list, thread) = (list_of(&mut heap, "app.Row", count), heap.thread(thread, 0));
        heap.local(thread, "app.Importer.run", list);
        heap.why().owners.swap_remove(0).key
    };
    assert_eq!(key(100, "importer-1"), key(900, "importer-22"));
    assert_ne!(key(100, "importer-1"), key(100, "exporter-1"));
}
