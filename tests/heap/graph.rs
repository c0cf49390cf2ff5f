//! References and holders, against the known graph of `Graph.java`.

use hookspot::recording::{Census, FieldKind, Source};

use crate::common::{Jdk, Jvm, jdks, releases, sample, wait_for};
use crate::concurrent::{EXPLICIT, cycle};
use crate::full_gc::{collectors, layouts};
use crate::oracle::*;

fn graph(jdk: &Jdk, collector: &str, detail: &str, flags: &[&str], depth: u64) -> Jvm {
    let java = with_agent(jdk.java("Graph"), collector, &format!("detail={detail}"));
    let mut jvm = java.flags(flags).args([depth.to_string()]).start();
    jvm.expect("ready");
    jvm
}

fn label(census: &Census, source: &Source) -> String {
    let name = |class: &u32| &census.classes[*class as usize].name;
    match source {
        Source::Field { class, name: field, kind: FieldKind::Instance, .. } => {
            format!("{}.{field}", name(class))
        }
        Source::Field { class, name: field, kind, .. } => {
            format!("{kind:?} {}.{field}", name(class))
        }
        Source::Elements { class } => name(class).clone(),
        _ => "root".into(),
    }
}

/// The edges into the class `to`, but for roots: source and references.
fn referrers(census: &Census, to: &str) -> Vec<(String, u64)> {
    let edges = census.references.as_ref().expect("references").iter();
    let edges = edges
        .filter(|edge| census.classes[edge.to as usize].name == to && edge.from != Source::Root);
    let mut edges: Vec<_> =
        edges.map(|edge| (label(census, &edge.from), edge.references)).collect();
    edges.sort();
    edges
}

/// The holders of the class `held`: source, container and instances.
fn holders(census: &Census, held: &str) -> Vec<(String, String, u64)> {
    let name = |class: u32| census.classes[class as usize].name.clone();
    let mut found = Vec::new();
    for holder in census.holders.as_ref().expect("holders") {
        let rows = holder.held.iter().filter(|row| name(row.class) == held);
        found.extend(
            rows.map(|row| (label(census, &holder.source), name(holder.container), row.instances)),
        );
    }
    found
}

#[track_caller]
pub fn assert_references(census: &Census) {
    let check = |to, expected: &[(&str, u64)]| {
        let found = referrers(census, to);
        assert_eq!(
            found.iter().map(|(from, count)| (&**from, *count)).collect::<Vec<_>>(),
            expected
        );
    };
    check("Graph$Shared", &[("Graph$Session.shared", 5_000)]);
    check(
        "Graph$Session",
        &[("Graph$Session.inherited", 2_500), ("java.util.HashMap$Node.value", 5_000)],
    );
    check("Graph$Repeated", &[("[LGraph$Repeated;", 700)]);
    check("Graph$Service", &[("Static Graph.service", 1)]);
    check("Graph$OnStack", &[("[Ljava.lang.Object;", 300)]);
    check(
        "Graph$Referent",
        &[
            ("Phantom java.lang.ref.PhantomReference.referent", 1),
            ("Soft java.lang.ref.SoftReference.referent", 1),
            ("Static Graph.referent", 1),
            ("Weak java.lang.ref.WeakReference.referent", 2),
        ],
    );
    let edge = |from: &str| {
        let mut edges = census.references.iter().flatten();
        edges.find(|edge| label(census, &edge.from) == from).unwrap()
    };
    let (shared, payload) = (edge("Graph$Session.shared"), edge("Graph$Session.payload"));
    assert_eq!((shared.objects, shared.bytes), histogram(census)["Graph$Shared"]);
    assert!(payload.objects == 5_000 && (5_000 * 112..=5_000 * 128).contains(&payload.bytes));
    assert!(matches!(&edge("Graph$Session.inherited").from,
        Source::Field { declared_in: Some(base), .. } if base == "Graph$Base"));
    assert_graph_is_within_the_census(census);
}

#[track_caller]
pub fn assert_holders(census: &Census, depth: u64) {
    let check = |held, source: &str, container: &str, count| {
        assert_eq!(holders(census, held), [(source.into(), container.into(), count)]);
    };
    check("Graph$Session", "Static Graph.sessions", "java.util.HashMap", 5_000);
    check("Graph$Other", "Static Graph.others", "java.util.HashMap", 3_000);
    check(
        "Graph$Queued",
        "Graph$Service.queue",
        "java.util.concurrent.ConcurrentLinkedQueue",
        2_000,
    );
    check("Graph$Listed", "Static Graph.deep", "java.util.LinkedList", depth);
    check("Graph$Local", "Static Graph.local", "java.lang.ThreadLocal$SuppliedThreadLocal", 400);
    check("Graph$OnStack", "root", "java.util.ArrayList", 300);
    let nodes = holders(census, "java.util.HashMap$Node");
    assert!(nodes.contains(&("Static Graph.others".into(), "java.util.HashMap".into(), 3_000)));
    assert!(holders(census, "[B").contains(&("Graph$Session.payload".into(), "[B".into(), 5_000)));
}

fn full_gc(jvm: &mut Jvm) -> Census {
    jvm.ask("gc");
    await_census(jvm, 0, |census| census.summary.cause == "System.gc()")
}

#[test]
fn a_full_gc_gives_the_exact_graph() {
    for jdk in jdks() {
        for collector in collectors(&jdk) {
            let census = full_gc(&mut graph(&jdk, collector, "holders", &[], 1_000));
            assert_eq!(census.summary.graph_note, None);
            assert_references(&census);
            assert_holders(&census, 1_000);
        }
    }
}

#[test]
fn a_cycle_gives_the_exact_graph_of_young_objects_and_of_old_ones() {
    for (collector, jdks) in [(G1, jdks()), (CMS, releases(&[8, 9, 10, 11]))] {
        for jdk in jdks {
            let mut jvm = graph(&jdk, collector, "holders", &[EXPLICIT, "-Xmn64m"], 1_000);
            let young = cycle(&mut jvm);
            inspect(&mut jvm);
            let old = cycle(&mut jvm);
            for census in [&young, &old] {
                assert_eq!(census.summary.graph_note, None);
                assert_references(census);
                assert_holders(census, 1_000);
            }
        }
    }
}

#[test]
fn every_object_layout_gives_the_exact_graph() {
    for jdk in sample(&[8, 25]) {
        for flags in layouts(&jdk) {
            let census = cycle(&mut graph(&jdk, G1, "holders", &[&[EXPLICIT], flags].concat(), 10));
            assert_references(&census);
            assert_holders(&census, 10);
        }
    }
}

#[test]
fn detail_says_what_a_full_gc_takes() {
    for jdk in releases(&[21]) {
        let census = full_gc(&mut graph(&jdk, G1, "refs", &[], 10));
        assert_references(&census);
        assert_eq!(census.holders, None);
        for detail in ["auto", "classes"] {
            let census = full_gc(&mut graph(&jdk, G1, detail, &[], 10));
            assert_eq!((census.references, census.holders), (None, None));
        }
    }
}

#[test]
fn dead_objects_that_the_heap_takes_for_live_are_not_followed() {
    for jdk in releases(&[17, 21]) {
        let census = full_gc(&mut graph(&jdk, G1, "holders", &["-Xnoclassgc"], 10));
        assert_eq!(instances(&census, "Graph$Session"), 5_000);
        match jdk.release {
            17 => assert!(census.summary.graph_note.unwrap().contains("class unloading")),
            _ => assert_holders(&census, 10),
        }
    }
}

#[test]
fn auto_adds_holders_once_it_has_earned_the_time() {
    for jdk in releases(&[21]) {
        let mut jvm = graph(&jdk, G1, "auto", &[EXPLICIT], 10);
        let census =
            wait_for("holders", || Some(cycle(&mut jvm)).filter(|it| it.holders.is_some()));
        assert_holders(&census, 10);
        let started = recording(&jvm).origin().unwrap().start_ms;
        assert!(census.summary.time_ms - started > 1_000, "20 ms of CPU take two seconds to earn");
    }
}

#[test]
fn a_list_a_million_deep_is_followed_through_its_moving_head() {
    for jdk in sample(&[17, 21]) {
        let mut jvm = graph(&jdk, G1, "holders", &[EXPLICIT, "-Xmx300m", "-Xmn8m"], 1_000_000);
        inspect(&mut jvm);
        assert_holders(&cycle(&mut jvm), 1_000_000);

        jvm.ask("churn");
        let census = wait_for("young GCs in the cycle", || {
            jvm.ask("gc");
            censuses(&jvm)
                .pop()
                .filter(|it| it.holders.is_some() && it.summary.graph_note.is_some())
        });
        assert_graph_is_within_the_census(&census);
        let nodes = holders(&census, "java.util.LinkedList$Node");
        let held = nodes.iter().find(|(source, ..)| source == "Static Graph.deep").unwrap().2;
        assert!(held >= 999_990, "{held} nodes; {:?}", census.summary.graph_note);
    }
}
