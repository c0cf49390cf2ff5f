//! The difference of graphs, on heaps that are built by hand.

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::growth::Series;
use hookspot::analysis::leaks::{self, Censuses, Findings, Verdict};
use hookspot::analysis::trend::Trend;
use hookspot::graph::{
    Block, BlockState, Closing, GraphFile, Id, Location, Native, Reading, RootKind, Sample,
    Sampling, Stack, Strength,
};
use hookspot::recording::Recording;

use crate::heap::Heap;
use crate::synthetic;

/// What an object of [`blocks`] retains.
const BLOCK: i64 = 100_024;
const STEADY: [usize; 7] = [10, 20, 30, 40, 50, 60, 70];

fn blocks(heap: &mut Heap, class: &str, count: usize) -> Vec<Id> {
    let one = |_| {
        let data = heap.bytes(100_000);
        heap.object(class, &[("data", data)])
    };
    (0..count).map(one).collect()
}

fn static_list(heap: &mut Heap, field: &str, count: usize) {
    let blocks = blocks(heap, "a.Block", count);
    let list = heap.list(&blocks);
    heap.set_static("a.Shop", field, list);
}

/// Of graphs that are five seconds apart. Also checks that no two suspects overlap.
fn judge(graphs: impl Iterator<Item = GraphFile>) -> Findings {
    let mut series = Series::default();
    for (at, mut file) in (0..).zip(graphs) {
        file.head.time_ms = 5000 * at;
        series.add(&file, &Tree::build(&file).unwrap());
    }
    let findings = leaks::judge(&Censuses::default(), series.growth());
    assert!(findings.all().map(|it| it.owner.retained_bytes).sum::<u64>() <= findings.live_bytes);
    for suspect in findings.all() {
        assert_eq!(suspect.series.last().unwrap().bytes, suspect.owner.retained_bytes);
    }
    findings
}

fn watch(counts: &[usize], build: impl Fn(&mut Heap, usize)) -> Findings {
    judge(counts.iter().map(|&count| {
        let mut heap = Heap::new();
        build(&mut heap, count);
        heap.tree().0
    }))
}

fn holders(findings: &Findings) -> Vec<&str> {
    findings.suspects.iter().map(|it| &*it.owner.holder).collect()
}

fn course(counts: &[usize]) -> (Verdict, Option<Trend>) {
    let findings = watch(counts, |heap, count| static_list(heap, "orders", count));
    (findings.verdict, findings.all().next().map(|it| it.trend))
}

#[test]
fn the_shape_of_the_growth_decides() {
    use {Trend::*, Verdict::*};
    for (counts, verdict, trend) in [
        (&STEADY[..], Leak, Some(Growing)),
        (&[10, 10, 30, 30, 50, 50, 70, 70], Leak, Some(Growing)),
        (&[10, 20, 30, 5, 50, 60, 70], Leak, Some(Growing)),
        (&[10, 200, 210, 220, 230, 240, 250], Leak, Some(Growing)),
        (&[10, 200, 200, 210, 210, 220, 220, 230], Leak, Some(Growing)),
        (&[10, 20, 30, 40, 50, 60, 70, 70, 80], Leak, Some(Growing)),
        (&[10, 40, 70, 100], Leak, Some(Growing)),
        (&[10, 40, 70], Leak, Some(Growing)),
        (&[1000, 1030, 1060], TooFewSnapshots, Some(TooShort)),
        (&[10, 60, 70], TooFewSnapshots, Some(TooShort)),
        (&[10, 70], TooFewSnapshots, Some(TooShort)),
        (&[10, 10, 10, 70, 70, 70, 70], Inconclusive, Some(Uneven)),
        (&[10, 50, 74, 88, 96, 101, 104], Inconclusive, Some(Slowing)),
        (&[10, 20, 30, 40, 50, 60, 60], Inconclusive, Some(Slowing)),
        (&[10, 10, 10, 10, 10, 10, 70], Inconclusive, Some(Uneven)),
        (&[10, 140, 180, 190, 190, 190, 190, 190, 220], Inconclusive, Some(Uneven)),
        (&[10, 11, 12, 13, 14, 15, 16], Inconclusive, Some(Slight)),
        (&[10, 230, 880, 780], Inconclusive, Some(TooShort)),
        (&[10, 10, 10], TooFewSnapshots, None),
        (&[10, 30, 50, 50, 50, 50, 50], NoLeak, Some(LevelledOff)),
        (&[10, 50, 52, 49, 51, 50, 53], NoLeak, Some(LevelledOff)),
        (&[10, 20, 30, 40, 50, 60, 10], NoLeak, None),
        (&[10, 40, 15, 45, 12, 42, 30], NoLeak, Some(Fluctuating)),
        (&[10, 10, 10, 10], NoLeak, None),
    ] {
        assert_eq!(course(counts), (verdict, trend), "{counts:?}");
    }
}

/// A class that gains ten blocks a minute for twelve minutes, and graphs of a list at some of those minutes.
/// Gives what they say together, and what the graphs say alone.
fn beside_a_leaking_class() -> impl Fn(&[usize], &[usize]) -> [Findings; 2] {
    let censuses = synthetic::Sample::new((0..=12).map(|minute| {
        let mut heap = synthetic::Heap::at(minute);
        heap.add("[B", 10 + 10 * minute, 100_000);
        heap.0
    }));
    let recording = Recording::open(&censuses.path).unwrap();
    let censuses = Censuses::read(&recording, recording.snapshots(), None).unwrap();
    move |minutes, counts| {
        let mut series = Series::default();
        for (&minute, &count) in minutes.iter().zip(counts) {
            let mut heap = Heap::new();
            static_list(&mut heap, "orders", count);
            let mut file = heap.tree().0;
            file.head.time_ms = recording.snapshots()[minute].summary.time_ms;
            series.add(&file, &Tree::build(&file).unwrap());
        }
        [&censuses, &Censuses::default()].map(|it| leaks::judge(it, series.growth()))
    }
}

#[test]
fn a_few_graphs_name_the_owner_of_what_a_longer_recording_has_seen_leak() {
    let judge = beside_a_leaking_class();
    // On their own, each of these leaves the question open.
    for counts in
        [&[100, 118, 127, 130][..], &[100, 100, 130, 130], &[100, 102, 104, 130], &[110, 122, 130]]
    {
        let [both, alone] = judge(&[9, 10, 11, 12][4 - counts.len()..], counts);
        assert!(alone.suspects.is_empty() && alone.undecided.len() == 1, "{counts:?}");
        assert_eq!(holders(&both), ["a.Shop.orders"], "{counts:?}");
    }
}

/// A graph may come just before a batch or just after, or while the list's elements are elsewhere.
#[test]
fn four_graphs_name_the_owner_whatever_curve_their_two_middle_sizes_suggest() {
    let judge = beside_a_leaking_class();
    let mut missed = Vec::new();
    for minutes in [[6, 8, 10, 12], [5, 8, 9, 12], [3, 5, 10, 12]] {
        for (second, third) in
            (0..=90).step_by(6).flat_map(|a| (0..=130).step_by(5).map(move |b| (a, b)))
        {
            let counts = [10 + 10 * minutes[0], 20 + second, 1 + third, 130];
            let [both, alone] = judge(&minutes, &counts);
            if holders(&both) != ["a.Shop.orders"] {
                missed.push((minutes, counts, alone.all().next().map(|it| it.trend)));
            }
        }
    }
    assert_eq!(missed, []);
}

#[test]
fn a_cache_that_has_filled_is_not_blamed_for_the_leak_of_its_class() {
    let [both, _] = beside_a_leaking_class()(&[6, 8, 10, 12], &[70, 130, 130, 130]);
    assert!(!holders(&both).contains(&"a.Shop.orders"), "{:?}", both.suspects);
}

/// What a full cache drops during a graph is in no owner, and what it adds is in no graph.
#[test]
fn a_full_cache_is_no_leak_however_much_it_replaces_during_each_graph() {
    for case in 0..3usize.pow(5) {
        let full = (0..5).map(|at| 4 * (case / 3usize.pow(at) % 3)).map(|lost| (100 - lost, lost));
        let sizes = Vec::from_iter([(5, 0), (70, 0)].into_iter().chain(full));
        let findings = judge(sizes.iter().map(|&(held, lost)| {
            let mut heap = Heap::new();
            static_list(&mut heap, "recent", held);
            blocks(&mut heap, "a.Block", lost);
            heap.tree().0
        }));
        assert_eq!(findings.verdict, Verdict::NoLeak, "{sizes:?}");
    }
}

#[test]
fn a_slight_leak_is_one_once_it_has_lasted() {
    let findings = watch(&Vec::from_iter(1..30), |heap, count| {
        let orders = heap.many("a.Order", 10 * count);
        let list = heap.list(&orders);
        heap.set_static("a.Shop", "orders", list);
    });
    assert_eq!((holders(&findings), findings.graphs), (vec!["a.Shop.orders"], 12));
}

#[test]
fn a_small_leak_is_found_beside_large_owners_that_stay_or_shrink() {
    let findings = watch(&[0, 5, 10, 15, 20], |heap, count| {
        static_list(heap, "archive", 5000);
        static_list(heap, "backlog", 1000 - 10 * count);
        static_list(heap, "orders", count);
    });
    assert_eq!(holders(&findings), ["a.Shop.orders"]);
    let (suspect, growth) = (&findings.suspects[0], 20 * (BLOCK + 4));
    assert_eq!((suspect.growth_bytes, suspect.growth_objects), (growth, 40));
    assert_eq!(suspect.bytes_per_hour.round(), growth as f64 * 180.0);
    assert_eq!(findings.unexplained_bytes, -10 * growth);
}

#[test]
fn of_the_thread_locals_of_a_pool_the_one_that_grows_is_blamed() {
    let findings = watch(&STEADY, |heap, count| {
        let locals = ["buffer", "trail"].map(|field| {
            let local = heap.object("java.lang.ThreadLocal", &[]);
            heap.set_static("a.Shop", field, local);
            local
        });
        for name in ["pool-1", "pool-2", "pool-3"] {
            let values = [200, count].map(|count| blocks(heap, "a.Block", count));
            let [buffer, trail] = values.map(|it| heap.list(&it));
            heap.thread_with_values(name, &[(locals[0], buffer), (locals[1], trail)]);
        }
    });
    assert_eq!(holders(&findings), ["a.Shop.trail"]);
    assert_eq!(findings.suspects[0].growth_bytes, 3 * 60 * (BLOCK + 4));
}

#[test]
fn objects_that_only_move_are_no_leak_and_get_no_forecast() {
    let findings = watch(&STEADY, |heap, count| {
        static_list(heap, "waiting", 100 - count);
        static_list(heap, "sent", count);
    });
    assert_eq!((findings.verdict, findings.levelled_off[0].trend), (Verdict::NoLeak, Trend::Moved));
    assert_eq!(findings.seconds_until_full, None);
}

#[test]
fn one_field_is_one_suspect_however_it_is_reached() {
    let findings = watch(&STEADY, |heap, count| {
        for field in ["first", "second"] {
            let jobs = blocks(heap, "a.Job", count);
            let jobs = heap.list(&jobs);
            let queue = heap.object("a.Queue", &[("jobs", jobs)]);
            heap.set_static("a.Shop", field, queue);
        }
    });
    assert_eq!(holders(&findings), ["a.Queue.jobs"]);
    assert_eq!(findings.suspects[0].growth_bytes, 120 * (BLOCK + 4));
}

#[test]
fn the_path_leads_to_the_elements_that_grow_and_not_to_the_largest() {
    let findings = watch(&STEADY, |heap, count| {
        let all = [blocks(heap, "a.Image", 500), blocks(heap, "a.Listener", count)].concat();
        let list = heap.list(&all);
        heap.set_static("a.Shop", "things", list);
    });
    let suspect = &findings.suspects[0];
    assert_eq!(suspect.owner.path.last().unwrap().class, "a.Listener");
    assert!(suspect.gained.iter().all(|it| it.name != "a.Image"));
}

#[test]
fn of_two_queues_the_one_that_grows_is_named() {
    let findings = watch(&STEADY, |heap, count| {
        let queues = [("audit", count), ("mail", 5)].map(|(name, count)| {
            let messages = blocks(heap, "a.Message", count);
            let messages = heap.list(&messages);
            let queue = heap.object("a.Destination", &[("pending", messages)]);
            heap.name(queue, "name", name);
            queue
        });
        let queues = heap.list(&queues);
        heap.set_static("a.Broker", "queues", queues);
    });
    assert_eq!(holders(&findings), ["a.Destination.pending"]);
    assert_eq!(findings.suspects[0].owner.name.as_deref(), Some("audit"));
}

#[test]
fn an_owner_that_gains_a_second_holder_is_still_the_same() {
    for (counts, leaks) in [([50; 7], 0), (STEADY, 1)] {
        let findings = judge((0..).zip(counts).map(|(at, count)| {
            let mut heap = Heap::new();
            let sessions = blocks(&mut heap, "a.Session", count);
            let sessions = heap.list(&sessions);
            let manager = heap.object("a.Manager", &[("sessions", sessions)]);
            heap.set_static("a.Server", "manager", manager);
            heap.thread("worker", if at % 3 == 0 && at > 0 { manager } else { 0 });
            heap.tree().0
        }));
        let growth: Vec<_> = findings.all().map(|it| it.growth_bytes).collect();
        assert_eq!(growth, vec![60 * (BLOCK + 4); leaks]);
        assert_eq!(holders(&findings), vec!["a.Manager.sessions"; leaks]);
    }
}

#[test]
fn a_part_that_is_elsewhere_in_some_graphs_stays_with_its_leak() {
    let findings = watch(&[1, 2, 3, 4, 5], |heap, count| {
        let waiting = |_| {
            let rows = heap.bytes(1000);
            heap.reference(Strength::Final, rows)
        };
        let references: Vec<_> = (0..5000 * count).map(waiting).collect();
        let queue = heap.list(&references);
        heap.set_static("a.Cleaner", "queue", queue);
        heap.set_static("a.Collector", "pending", if count % 2 == 0 { queue } else { 0 });
    });
    assert_eq!(holders(&findings), ["the finalizer queue"]);
    assert_eq!((findings.all().count(), findings.unexplained_bytes), (1, 0));
}

#[test]
fn a_graph_that_lost_much_to_no_root_is_left_out() {
    for bad in [10, 40, 70] {
        let findings = watch(&STEADY, |heap, count| {
            static_list(heap, "orders", if count == bad { 0 } else { count });
            blocks(heap, "a.Block", if count == bad { count + 10 } else { 0 });
        });
        assert_eq!(holders(&findings), ["a.Shop.orders"], "{bad}");
        assert_eq!((findings.graphs, findings.graphs_left_out), (6, 1), "{bad}");
    }
}

#[test]
fn a_leak_in_the_heap_is_named_whichever_graphs_have_native_blocks() {
    for with_blocks in [&[][..], &[70], &[10, 70], &[10, 20, 30, 40, 50, 60], &[20, 40, 60, 70]] {
        let findings = judge(STEADY.into_iter().map(|count| {
            let mut heap = Heap::new();
            static_list(&mut heap, "orders", count);
            let block =
                Block { address: 1 << 46, size: 48, resident: 48, state: BlockState::Lasting };
            let encoded = heap.encode_with(|encoder| {
                if with_blocks.contains(&count) {
                    encoder.block(block);
                    encoder.native(&Native { blocks: 1, ..Native::default() });
                }
            });
            Heap::load(&encoded).0
        }));
        assert_eq!(holders(&findings), ["a.Shop.orders"], "{with_blocks:?}");
    }
}

#[test]
fn a_buffer_that_doubles_ever_more_rarely_is_a_leak() {
    let verdict = |sizes: &[usize]| {
        let build = |heap: &mut Heap, size: usize| {
            let buffer = heap.bytes((size as u64) << 20);
            heap.set_static("a.Child", "output", buffer);
        };
        watch(sizes, build).verdict
    };
    assert_eq!(verdict(&[4, 8, 8, 16, 16, 16, 16]), Verdict::Leak);
    assert_eq!(verdict(&[4, 4, 4, 8, 8, 8, 8]), Verdict::Inconclusive);
    assert_eq!(verdict(&[[4].as_slice(), &[16; 11]].concat()), Verdict::NoLeak);
}

#[test]
fn growth_that_ends_because_the_heap_is_full_is_a_leak() {
    let findings = judge([10, 50, 90, 90, 90, 90].into_iter().map(|count| {
        let mut heap = Heap::new();
        static_list(&mut heap, "orders", count);
        let mut file = heap.tree().0;
        file.head.heap_max = Some(10_000_000);
        file
    }));
    assert_eq!((holders(&findings), findings.nearly_full), (vec!["a.Shop.orders"], true));
}

#[test]
fn growth_that_no_owner_explains_is_not_called_no_leak() {
    let findings = watch(&STEADY, |heap, count| {
        for field in 0..50 {
            let buffer = heap.bytes(1000 * count as u64);
            let (class, name) = (char::from(b'A' + field / 2), char::from(b'a' + field % 2));
            heap.set_static(&format!("a.{class}"), &name.to_string(), buffer);
        }
    });
    assert_eq!(findings.verdict, Verdict::Inconclusive);
}

#[test]
fn threads_that_accumulate_are_one_leak_with_their_pools() {
    let findings = watch(&STEADY, |heap, count| {
        for pool in 0..2 * count {
            let queue = heap.bytes(400);
            let shared = heap.object("a.Pool", &[("queue", queue)]);
            (1..3).for_each(|it| _ = heap.thread(&format!("pool-{pool}-thread-{it}"), shared));
        }
    });
    assert_eq!(holders(&findings), ["live thread \"pool-*-thread-*\""]);
    let threads = findings.suspects[0].threads.as_ref().unwrap();
    assert_eq!((threads.count, threads.gained, findings.unexplained_bytes), (280, 240, 0));
}

#[test]
fn a_suspect_has_the_stacks_of_its_own_new_objects() {
    let findings = judge(STEADY.into_iter().map(|count| {
        let mut heap = Heap::new();
        let [leaked, kept] = [count, 100].map(|count| blocks(&mut heap, "a.Block", count));
        let lists = [&leaked, &kept].map(|blocks| heap.list(blocks));
        heap.set_static("a.Shop", "orders", lists[0]);
        heap.root(RootKind::JniGlobal, lists[1]);
        let mut file = heap.tree().0;
        file.end.sampling = Some(Sampling::default());
        let places = [("java.util.Arrays", "copyOf"), ("a.Shop", "order"), ("a.Shop", "load")];
        let place = |(class, method): (&str, &str)| Location {
            class: class.into(),
            method: method.into(),
            ..Location::default()
        };
        file.locations = places.map(place).into();
        file.stacks =
            [vec![0, 1], vec![1], vec![2]].map(|frames| Stack { frames, truncated: false }).into();
        let sample = |object, stack| Sample { object, stack, bytes: 1000, time_ms: 1 };
        file.samples = vec![sample(leaked[0], 0), sample(leaked[1], 1), sample(kept[0], 2)];
        file
    }));
    let [allocation] = &findings.suspects[0].allocations[..] else { panic!("{findings:#?}") };
    assert_eq!((&*allocation.site.method, allocation.estimated_bytes), ("order", 2000));
}

/// A list that has so many blocks in each graph, where a walk that was not settled lacks `missing` more,
/// or has so many too much.
fn watch_blurred(counts: &[usize], missing: i64) -> Findings {
    watch(counts, |heap, count| {
        let blocks = blocks(heap, "a.Block", count);
        let array = heap.array("java.lang.Object", &blocks);
        let list = heap.object("java.util.ArrayList", &[("elementData", array)]);
        heap.set_static("a.Shop", "orders", list);
        heap.again(Reading::Revision, array, &blocks);
        let census_bytes = ((count as i64 + missing) * BLOCK) as u64;
        heap.closing = Some(Closing {
            census_bytes,
            late_bytes: census_bytes,
            is_checked: true,
            has_all_roots: true,
            ..Closing::default()
        });
    })
}

#[test]
fn growth_within_the_margins_is_no_leak_and_a_wide_margin_is_no_proof_of_none() {
    let narrow = watch_blurred(&STEADY, 4);
    assert_eq!((narrow.verdict, holders(&narrow)), (Verdict::Leak, vec!["a.Shop.orders"]));
    assert!(narrow.suspects[0].growth_margin_bytes > 8 * BLOCK as u64);
    let wide = watch_blurred(&STEADY, 40);
    assert_eq!((wide.verdict, wide.undecided[0].trend), (Verdict::Inconclusive, Trend::Uneven));
    let growing = watch_blurred(&STEADY.map(|it| it + 100), -40);
    assert!(growing.verdict == Verdict::Leak && growing.suspects[0].owner.uncertain_bytes > 0);
    assert_eq!(watch_blurred(&[100; 7], 4).verdict, Verdict::NoLeak);
    assert_eq!(watch_blurred(&[100; 7], 40).verdict, Verdict::Inconclusive);
}
