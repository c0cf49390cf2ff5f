//! The graphs that an agent with default options takes of a heap that grows. Each takes a minute, most of
//! it idle, so the JVMs of a test run side by side.

use std::path::Path;
use std::time::Duration;

use hookspot::graph::Source;

use crate::common::{self, Java, Jdk, Jvm, LowPause, hookspot, releases, sample, wait_for};
use crate::concurrent::gc_log;
use crate::host::ready;
use crate::oracle::*;

const MEGABYTES: u32 = 256;
/// The agent's warm-up, and time for the collections that tell it where the heap starts.
const WARM_UP: Duration = Duration::from_secs(20);

fn rising(jdk: &Jdk, collector: &str) -> Java {
    let log = if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc:gc.log" };
    let heap = ["-Xms", "-Xmx"].map(|flag| format!("{flag}{MEGABYTES}m"));
    // With its default reserve, G1 of JDK 21 fails to evacuate this program, even with no agent.
    let java = jdk.java("Rising").flags([collector, log, "-XX:G1ReservePercent=20"]).flags(heap);
    // Then the old generation has room for all that is promoted, so the JVM needs no full GC of its own.
    java.flags([SERIAL, PARALLEL].contains(&collector).then_some("-Xmn32m"))
}

fn start_alone(java: Java) -> Jvm {
    ready(java.flag("-XX:TieredStopAtLevel=1").deadline(Duration::from_secs(400)))
}

fn start(java: Java, options: &str) -> Jvm {
    start_alone(java.agent(&format!("file=a.hks,strict,{options}")))
}

/// One JVM on each collector, with its name.
fn on_each_collector() -> Vec<(String, Jvm)> {
    let others = [
        (G1, sample(&[8, 21])),
        (CMS, releases(&[8])),
        (SERIAL, sample(&[21])),
        (PARALLEL, sample(&[8])),
    ];
    let others = others.iter().flat_map(|(collector, jdks)| {
        jdks.iter().map(move |jdk| (format!("{collector} on {jdk}"), rising(jdk, collector)))
    });
    let low_pause = LowPause::sample().into_iter();
    let low_pause = low_pause.map(|it| (it.to_string(), it.java("Rising", MEGABYTES)));
    others.chain(low_pause).map(|(name, java)| (name, start(java, ""))).collect()
}

/// Has each program leak until it keeps so many megabytes.
fn leak<'a>(jvms: impl IntoIterator<Item = &'a mut Jvm>, megabytes: u64) {
    let mut jvms = Vec::from_iter(jvms);
    jvms.iter_mut().for_each(|jvm| drop(jvm.ask(&format!("leak {megabytes}"))));
    for jvm in jvms {
        while jvm.ask("kept") != (megabytes * 1_000_000).to_string() {
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

fn full_gcs(jvm: &Jvm) -> usize {
    gc_log(jvm).matches("Full").count()
}

#[test]
fn a_leak_to_half_of_the_heap_has_graphs_spread_over_its_growth() {
    let mut jvms = on_each_collector();
    std::thread::sleep(WARM_UP);
    leak(jvms.iter_mut().map(|it| &mut it.1), 122);
    for (_, jvm) in &mut jvms {
        jvm.finish().assert_quiet();
    }
    for (name, jvm) in &jvms {
        let graphs = numbered_graphs(jvm);
        let megabytes = Vec::from_iter(graphs.iter().map(|(path, graph)| {
            assert_eq!(graph.head.source, Source::ConcurrentCycle);
            let answer = hookspot(["why", path, "--json"]).json();
            let mut owners = answer["owners"].as_array().unwrap().iter();
            let leak = owners.find(|it| it["holder"] == "Rising.ORDERS");
            leak.map_or(0, |it| it["retained_bytes"].as_u64().unwrap() / 1_000_000)
        }));
        println!("{name}: the leak had {megabytes:?} MB");
        assert!((4..=6).contains(&megabytes.len()), "{name}: {megabytes:?}");
        assert!(megabytes[0] < 50 && megabytes.last() > Some(&85), "{name}: {megabytes:?}");
        assert!(megabytes.windows(2).all(|it| it[0] < it[1] && it[1] < it[0] + 50), "{name}");
        assert_graphs_are_within_their_censuses(jvm);
        assert_eq!(full_gcs(jvm), 0, "{name}");
    }
}

/// Leaks to three quarters of the heap, with the agent and beside that without it. Gives the full GCs and
/// failed evacuations of each.
fn failures_beside_no_agent(java: impl Fn() -> Java) -> [usize; 2] {
    let mut jvms = [start(java(), ""), start_alone(java())];
    std::thread::sleep(WARM_UP);
    leak(&mut jvms, 185);
    assert!(numbered_graphs(&jvms[0]).len() >= 2);
    jvms.map(|jvm| common::gc_failures(&gc_log(&jvm)))
}

#[test]
fn graphs_of_a_heap_that_fills_do_no_harm() {
    for jdk in sample(&[21]) {
        let [ours, alone] = failures_beside_no_agent(|| rising(&jdk, G1).flag("-Xmn24m"));
        assert!(ours <= alone, "{ours} failures, and {alone} with no agent");
    }
}

/// There each run has a few failures by chance, so their sums are compared. `RUNS` (12) run at once.
#[test]
#[ignore = "needs 6 GB of memory"]
fn graphs_do_not_make_a_struggling_g1_fail_more_often() {
    for jdk in sample(&[21]) {
        let java = || rising(&jdk, G1).flag("-XX:G1ReservePercent=10");
        let runs = std::thread::scope(|scope| {
            let runs = 0..common::setting("RUNS", 12);
            let runs = Vec::from_iter(runs.map(|_| scope.spawn(|| failures_beside_no_agent(java))));
            Vec::from_iter(runs.into_iter().map(|it| it.join().unwrap()))
        });
        let [ours, alone] = [0, 1].map(|at| runs.iter().map(|it| it[at] as f64).sum::<f64>());
        println!("{ours} failures, and {alone} with no agent: {runs:?}");
        // Two standard deviations of the difference of two counts.
        assert!(ours - alone <= 2.0 * (ours + alone).sqrt(), "{runs:?}");
    }
}

#[test]
fn a_steady_heap_has_no_graph_and_a_sawtooth_only_those_of_its_height() {
    let (mut steady, jdks) = (on_each_collector(), sample(&[21]));
    let mut sawtooths = Vec::from_iter(jdks.iter().map(|jdk| start(rising(jdk, G1), "")));
    sawtooths.iter_mut().for_each(|jvm| drop(jvm.ask("tooth 25")));
    std::thread::sleep(4 * WARM_UP);
    for jvm in &sawtooths {
        // It has had 60 teeth, each three steps high.
        let (graphs, cycles) = (numbered_graphs(jvm).len(), censuses(jvm).len());
        assert!(graphs <= 3 && cycles <= 8, "{graphs} graphs from {cycles} cycles");
    }
    for (name, jvm) in &mut steady {
        let status = hookspot(["status", &jvm.pid(), "--json"]).json();
        let is_on = |it: &serde_json::Value| it["name"] == "heap" && it["on"] == true;
        assert!(status["probes"].as_array().unwrap().iter().any(is_on), "{name}: {status:#}");
        jvm.finish().assert_quiet();
        assert_eq!((numbered_graphs(jvm).len(), full_gcs(jvm)), (0, 0), "{name}");
    }
}

#[test]
fn there_is_none_before_the_heap_is_nearly_full_if_it_would_take_a_full_gc_or_is_turned_off() {
    for jdk in releases(&[21]) {
        let small = |collector| rising(&jdk, collector).flags(["-Xms96m", "-Xmx96m", "-Xmn8m"]);
        let mut jvms =
            [start(small(SERIAL).flag(common::NO_MARKING), ""), start(small(G1), "graph-at=off")];
        std::thread::sleep(WARM_UP);
        leak(&mut jvms, 40);
        let is_full = |jvm: &Jvm| Path::new(&jvm.file("a.hkg")).exists();
        assert!(jvms.iter().all(|jvm| numbered_graphs(jvm).is_empty() && !is_full(jvm)));
        assert!(jvms.iter().all(|jvm| !gc_log(jvm).contains("Jvmti")));
        assert!(!gc_log(&jvms[1]).contains("Periodic"));

        let serial = &mut jvms[0];
        serial.ask("leak 1000");
        wait_for("the graph of a full heap", || is_full(serial).then_some(()));
        assert!(numbered_graphs(serial).is_empty());
    }
}
