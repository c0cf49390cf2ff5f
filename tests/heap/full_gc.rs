//! The census of a full GC, against `jcmd GC.class_histogram`.

use hookspot::recording::{Census, GcKind};

use crate::common::{H2, Jdk, Jvm, hookspot, releases, sample, wait_for, with_newest};
use crate::oracle::*;

/// With these, a full GC leaves no dead space and no archived objects. The last is for Parallel.
const EXACT: [&str; 4] = [
    "-XX:MarkSweepDeadRatio=0",
    "-Xshare:off",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:HeapMaximumCompactionInterval=0",
];

fn exact_zoo(jdk: &Jdk, collector: &str, flags: &[&str]) -> Jvm {
    zoo(jdk, collector, "", &[&EXACT, flags].concat())
}

fn twins(census: &Census) -> Vec<(&str, u64)> {
    let twins =
        census.classes.iter().filter(|class| class.name == "Zoo$Twin" && class.instances > 0);
    twins.map(|class| (&*census.loaders[class.loader as usize].name, class.instances)).collect()
}

fn equals_jcmd_before_and_after_unloading(jdk: &Jdk, collector: &str, flags: &[&str]) {
    let mut jvm = exact_zoo(jdk, collector, flags);
    let census = assert_equals_jcmd(&mut jvm);
    assert_zoo(&census, jdk.release);
    assert_eq!(instances(&census, "Zoo$Doomed"), 5_000);
    let summary = &census.summary;
    assert!(
        summary.kind == GcKind::Full && summary.cpu_ns > 0 && summary.heap_used < summary.heap_max
    );

    for command in ["load", "gc", "load", "doom"] {
        jvm.ask(command);
    }
    let census = assert_equals_jcmd(&mut jvm);
    assert_eq!(instances(&census, "Zoo$Doomed"), 0);
    let twins = twins(&census);
    assert_eq!(twins.len(), 3, "one name in three loaders, and a hundred more unloaded");
    assert_eq!(twins.iter().filter(|&&twin| twin == ("Zoo$Own", 1)).count(), 2);
    assert_eq!(jvm.finish().complaints(), [""; 0]);
}

#[test]
fn g1_equals_jcmd() {
    with_newest().iter().for_each(|jdk| equals_jcmd_before_and_after_unloading(jdk, G1, &[]));
}

#[test]
fn serial_equals_jcmd() {
    with_newest().iter().for_each(|jdk| equals_jcmd_before_and_after_unloading(jdk, SERIAL, &[]));
}

#[test]
fn parallel_equals_jcmd() {
    with_newest().iter().for_each(|jdk| equals_jcmd_before_and_after_unloading(jdk, PARALLEL, &[]));
    for jdk in releases(&[8, 11]) {
        equals_jcmd_before_and_after_unloading(&jdk, PARALLEL, &["-XX:-UseParallelOldGC"]);
    }
}

#[test]
fn cms_equals_jcmd() {
    for jdk in releases(&[8, 9, 10, 11]) {
        equals_jcmd_before_and_after_unloading(&jdk, CMS, &[]);
    }
}

/// The collectors of `jdk` that have a census.
pub fn collectors(jdk: &Jdk) -> Vec<&'static str> {
    [G1, SERIAL, PARALLEL].into_iter().chain((jdk.release <= 11).then_some(CMS)).collect()
}

/// The flags that change the layout of objects on `jdk`.
pub fn layouts(jdk: &Jdk) -> Vec<&'static [&'static str]> {
    let mut layouts: Vec<&[&str]> = vec![
        &["-XX:-UseCompressedOops"],
        &["-XX:ObjectAlignmentInBytes=16", "-XX:HeapBaseMinAddress=100g"],
    ];
    match jdk.release {
        ..25 => layouts.push(&["-XX:-UseCompressedClassPointers"]),
        25 | 26 => layouts
            .extend([&["-XX:-UseCompressedClassPointers"][..], &["-XX:+UseCompactObjectHeaders"]]),
        _ => layouts.push(&["-XX:-UseCompactObjectHeaders"]),
    }
    layouts
}

#[test]
fn every_object_layout_equals_jcmd() {
    for jdk in sample(&[8, 25]) {
        for flags in layouts(&jdk) {
            for collector in collectors(&jdk) {
                assert_zoo(
                    &assert_equals_jcmd(&mut exact_zoo(&jdk, collector, flags)),
                    jdk.release,
                );
            }
        }
    }
}

#[test]
fn with_default_flags_dead_space_is_left_but_no_dead_object_is_counted() {
    for jdk in sample(&[11, 21]) {
        for collector in collectors(&jdk) {
            let mut jvm = zoo(&jdk, collector, "", &[]);
            jvm.ask("gc");
            jvm.ask("doom");
            let census = assert_equals_jcmd_but_for_fillers(&mut jvm);
            assert_zoo(&census, jdk.release);
            assert_eq!(instances(&census, "Zoo$Doomed"), 0);
        }
    }
}

#[test]
fn every_cause_of_a_full_gc_gives_a_census() {
    for jdk in sample(&[8, 17]) {
        for collector in collectors(&jdk) {
            let log = if jdk.release == 8 { "-XX:+PrintGC" } else { "-Xlog:gc" };
            let flags =
                ["-Xmx48m", "-Xms48m", "-XX:MaxMetaspaceSize=20m", "-XX:-UseGCOverheadLimit", log];
            let mut jvm = zoo(&jdk, collector, "", &flags);
            for command in ["gc", "exhaust", "exhaust-metaspace"] {
                jvm.ask(command);
            }
            let output = jvm.finish();
            let is_full = |line: &&str| {
                line.contains("[Full GC") || line.contains("Pause Full") && line.contains("->")
            };
            let logged = output.success().lines().filter(is_full).count();
            let mut censuses = censuses(&jvm);
            censuses.retain(|census| census.summary.kind == GcKind::Full);
            assert_eq!(censuses.len(), logged, "{:?}", skipped(&jvm));
            for census in &censuses {
                assert_eq!(census.summary.mismatch, None);
            }
            let has =
                |causes: &[&str]| censuses.iter().any(|it| causes.contains(&&*it.summary.cause));
            assert!(has(&["System.gc()"]) && has(&["Metadata GC Threshold"]));
            assert!(has(&[
                "Allocation Failure",
                "G1 Evacuation Pause",
                "G1 Compaction Pause",
                "Ergonomics"
            ]));
            assert_zoo(censuses.last().unwrap(), jdk.release);
        }
    }
}

#[test]
fn a_switch_never_lets_one_of_parallels_workers_compact_under_the_others() {
    for jdk in releases(&[8, 21]) {
        let mut jvm = zoo(&jdk, PARALLEL, "", &["-XX:ParallelGCThreads=8"]);
        let hook =
            if jdk.release == 8 { "full-gc-workers.DrainStacksCompactionTask" } else { "heap" };
        for verb in ["disable", "enable"].repeat(8) {
            ["load", "gc", "load", "gc"].into_iter().for_each(|command| jvm.send(command));
            hookspot([verb, &jvm.pid(), hook]).success();
            (0..4).for_each(|_| drop(jvm.expect("ok")));
        }
        inspect(&mut jvm);
        censuses(&jvm).iter().for_each(|census| assert_zoo(census, jdk.release));
        assert!(jdk.release != 8 || skipped(&jvm).iter().any(|it| it.reason.contains("switched")));
    }
}

#[test]
fn a_real_server_under_load_equals_jcmd() {
    for (release, collector) in [(11, G1), (21, G1), (25, G1), (17, PARALLEL), (21, SERIAL)] {
        for jdk in releases(&[release]) {
            let configure = |java| with_agent(java, collector, "").flags(EXACT);
            let Some(mut h2) = H2::start(&jdk, configure) else { continue };
            h2.load(2, 100);
            h2.begin_load(4, 1_000_000);
            for _ in 0..2 {
                let census = assert_equals_jcmd(&mut h2.server);
                assert!(instances(&census, "org.h2.server.TcpServerThread") > 0);
            }
            assert!(h2.stop_load().transactions > 0);
        }
    }
}

#[test]
fn the_last_census_is_on_disk_when_the_jvm_dies_of_out_of_memory() {
    for jdk in sample(&[11, 25]) {
        let kill = "-XX:OnOutOfMemoryError=kill -9 %p";
        let exit = "-XX:+ExitOnOutOfMemoryError";
        for (collector, ending) in [(G1, exit), (SERIAL, exit), (PARALLEL, exit), (G1, kill)] {
            let log = if jdk.release == 8 { "-XX:+PrintGC" } else { "-Xlog:gc" };
            let mut jvm = zoo(&jdk, collector, "", &["-Xmx48m", "-Xms48m", ending, log]);
            jvm.send("exhaust");
            wait_for("the JVM to die", || (!jvm.is_alive()).then_some(()));
            let output = jvm.finish();
            let logged =
                output.stdout.lines().filter(|line| line.contains("Full") && line.contains("->"));
            let mut censuses = censuses(&jvm);
            censuses.retain(|census| census.summary.kind == GcKind::Full);
            assert_eq!(censuses.len(), logged.count());
            assert!(histogram(censuses.last().unwrap())["[J"].1 > 10 << 20);
        }
    }
}
