//! The rules by which a row is blamed, named and split, each on the smallest heap that shows it.

use hookspot::analysis::owners::{Answer, Owner};

use crate::heap::Heap;
use crate::owners::{list_of, rows};

/// What makes a title.
fn titles(answer: &Answer, count: usize) -> Vec<(&str, Option<&str>, Option<&str>)> {
    let owners = answer.owners.iter().take(count);
    owners.map(|it| (&*it.holder, it.name.as_deref(), it.distinction.as_deref())).collect()
}

fn shares(owner: &Owner) -> Vec<(&str, u64)> {
    let shares = owner.splits.iter().flat_map(|split| &split.shares);
    shares.map(|it| (&*it.name, it.retained_bytes)).collect()
}

#[test]
fn a_wrapper_is_passed_over_unless_it_is_shared_or_says_what_it_is_for() {
    let holder = |class: &str, field: &str, is_shared: bool| {
        let mut heap = Heap::new();
        let readers = list_of(&mut heap, "app.Reader", 500);
        let wrapper = heap.object(class, &[(field, readers)]);
        let service = heap.object("app.Service", &[("readers", wrapper)]);
        heap.set_static("app.Main", "service", service);
        heap.thread("reaper", if is_shared { wrapper } else { 0 });
        heap.why().owners.swap_remove(0).holder
    };
    assert_eq!(holder("lib.ListOfLongs", "list", false), "app.Service.readers");
    assert_eq!(holder("lib.Pools$2", "pools", true), "app.Service.readers");
    assert_eq!(holder("lib.ListOfLongs", "list", true), "lib.ListOfLongs.list");
    assert_eq!(holder("app.ReaderList", "expired", false), "app.ReaderList.expired");
    assert_eq!(holder("app.Listener", "list", false), "app.Listener.list");
}

#[test]
fn a_chain_is_one_row_of_the_field_that_holds_it() {
    // A long chain passes for a collection, and so would the class that it is nested in.
    for (links, bytes) in [(20, 50_000), (1000, 1000)] {
        let mut heap = Heap::new();
        let first = (0..links).fold(0, |next, _| {
            let data = heap.bytes(bytes);
            heap.object("app.Recorder$Event", &[("data", data), ("next", next)])
        });
        let recorder = heap.object("app.Recorder", &[("latest", first)]);
        heap.thread("recorder", recorder);
        let answer = heap.why();
        assert_eq!(rows(&answer, 1), [("app.Recorder.latest", links * (24 + bytes))]);
        assert!(answer.owners[0].path.len() <= 5, "{answer:#?}");
    }
}

#[test]
fn a_node_of_the_domain_is_no_part_of_a_collection() {
    let mut heap = Heap::new();
    heap.class("app.AbstractMap", &["table"]);
    heap.class("app.Watch$Entry", &["key", "value"]);
    let nodes = list_of(&mut heap, "app.DataNode", 500);
    heap.set_static("app.Main", "nodes", nodes);
    let answer = heap.why();
    let last = answer.owners[0].path.last().unwrap();
    assert_eq!((&*last.class, last.instances), ("app.DataNode", 500));
}

#[test]
fn one_field_on_two_paths_is_two_rows_that_say_so() {
    let mut heap = Heap::new();
    for (field, count) in [("urgent", 600), ("nightly", 400)] {
        let jobs = list_of(&mut heap, "app.Job", count);
        let scheduler = heap.object("app.Scheduler", &[("jobs", jobs)]);
        heap.set_static("app.Main", field, scheduler);
    }
    let via = |field| ("app.Scheduler.jobs", None, Some(field));
    assert_eq!(titles(&heap.why(), 2), [via("via Main.urgent"), via("via Main.nightly")]);
}

#[test]
fn a_tree_is_named_by_the_index_that_has_it_too_and_what_all_share_by_none() {
    let mut heap = Heap::new();
    let buffers = list_of(&mut heap, "db.Buffer", 200);
    let pool = heap.object("db.Recycler", &[("free", buffers)]);
    let spare = heap.object("db.Recycler", &[]);
    let made = [("ORDERS", 900), ("USERS", 400)].map(|(name, count)| {
        let rows = list_of(&mut heap, "db.Row", count);
        let tree = heap.object("db.Btree", &[("rows", rows)]);
        let index = heap.object("db.Index", &[("tree", tree), ("pool", pool)]);
        heap.name(index, "objectName", name);
        (tree, index)
    });
    let [trees, indexes] = [made.map(|it| it.0), made.map(|it| it.1)].map(|it| heap.list(&it));
    for (field, object) in [("trees", trees), ("indexes", indexes), ("spare", spare)] {
        heap.set_static("db.Store", field, object);
    }
    let named = |name| ("db.Btree.rows", Some(name), None);
    assert_eq!(
        titles(&heap.why(), 3),
        [named("ORDERS"), named("USERS"), ("db.Recycler.free", None, None)]
    );
}

#[test]
fn a_map_is_split_by_the_names_of_its_keys_unless_each_has_its_own() {
    let split = |tenants: usize| {
        let mut heap = Heap::new();
        let tenants = Vec::from_iter((0..tenants).map(|number| {
            let tenant = heap.object("app.Tenant", &[]);
            heap.name(tenant, "name", &format!("tenant-{number}"));
            tenant
        }));
        let entries = Vec::from_iter((0..500).map(|at| {
            let tenant = tenants[at * tenants.len() / 600];
            let (key, value) = (heap.object("app.Key", &[("tenant", tenant)]), heap.bytes(1000));
            heap.object("java.util.HashMap$Node", &[("key", key), ("value", value)])
        }));
        let table = heap.array("java.util.HashMap$Node", &entries);
        let (map, tenants) =
            (heap.object("java.util.HashMap", &[("table", table)]), heap.list(&tenants));
        heap.set_static("app.Main", "cache", map);
        heap.set_static("app.Main", "tenants", tenants);
        heap.why().owners.swap_remove(0)
    };
    assert_eq!(shares(&split(2)), [("tenant-0", 300 * 1024), ("tenant-1", 200 * 1024)]);
    assert_eq!(shares(&split(500)), []);
}

#[test]
fn a_thread_is_at_work_on_an_owner_if_it_has_much_of_it() {
    let mut heap = Heap::new();
    let (rows, others) = (heap.many("app.Row", 500), list_of(&mut heap, "app.User", 900));
    let list = heap.list(&rows);
    let query = heap.object("app.Query", &[("found", list)]);
    let server = heap.object("app.Server", &[("query", query), ("users", others)]);
    heap.set_static("app.Main", "server", server);
    let [worker, reader] = ["query-7", "reader"].map(|name| heap.thread(name, 0));
    for (method, object) in
        [("app.Row.parse", rows[499]), ("app.Query.run", query), ("app.Server.serve", server)]
    {
        heap.local(worker, method, object);
    }
    heap.local(reader, "app.Reader.read", rows[0]);
    let answer = heap.why();
    let [thread] = &answer.owners[1].threads_at_work[..] else { panic!("{answer:#?}") };
    assert_eq!((&*thread.name, thread.method.as_deref()), ("query-7", Some("app.Query.run")));
    assert_eq!(thread.stack, ["app.Row.parse", "app.Query.run", "app.Server.serve"]);
}
