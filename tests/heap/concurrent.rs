//! The census of a concurrent cycle, against a known population.

use std::time::UNIX_EPOCH;

use hookspot::recording::{Census, GcKind};

use crate::common::{Jdk, Jvm, releases, sample, wait_for, with_newest};
use crate::full_gc::layouts;
use crate::oracle::*;

pub const EXPLICIT: &str = "-XX:+ExplicitGCInvokesConcurrent";
const VERIFY: [&str; 2] = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+VerifyAfterGC"];

fn is_concurrent(census: &Census) -> bool {
    census.summary.kind == GcKind::Concurrent
}

/// The census of a cycle that `System.gc()` starts now. The JVM needs [`EXPLICIT`].
pub fn cycle(jvm: &mut Jvm) -> Census {
    let is_ours = |census: &Census| is_concurrent(census) && census.summary.cause == "System.gc()";
    let earlier = censuses(jvm).iter().filter(|census| is_ours(census)).count();
    jvm.ask("gc");
    await_census(jvm, earlier, is_ours)
}

fn is_exact_on_an_idle_heap(jdk: &Jdk, collector: &str, flags: &[&str]) {
    is_exact_by(cycle, zoo(jdk, collector, "detail=classes", &[&[EXPLICIT], flags].concat()));
}

/// `cycle` takes a census of the `Zoo`.
pub fn is_exact_by(cycle: impl Fn(&mut Jvm) -> Census, mut jvm: Jvm) {
    let jdk = jvm.jdk.clone();
    assert_zoo(&cycle(&mut jvm), jdk.release);

    // The full GC makes everything old.
    let (jcmd, _) = inspect(&mut jvm);
    jvm.ask("doom");
    jvm.ask("young");
    let census = cycle(&mut jvm);
    assert_zoo(&census, jdk.release);
    assert_eq!([instances(&census, "Zoo$Young"), instances(&census, "Zoo$Doomed")], [1_000, 0]);
    let mut differences = differences(&jcmd, &census);
    differences.retain(|name, _| name.contains("Zoo$") || name == "[D" || name == "[Z");
    differences.retain(|name, _| {
        !name.contains("Young") && !name.contains("Doomed") && !name.contains("Lambda")
    });
    assert!(differences.is_empty(), "[jcmd, census]: {differences:?}");
    // Padding would add far more than the few arrays that running these commands has left.
    assert!(histogram(&census)["[I"].1 < jcmd["[I"].1 + 20_000);
}

#[test]
fn g1_is_exact_on_an_idle_heap() {
    with_newest().iter().for_each(|jdk| is_exact_on_an_idle_heap(jdk, G1, &[]));
}

#[test]
fn cms_is_exact_on_an_idle_heap() {
    releases(&[8, 9, 10, 11]).iter().for_each(|jdk| is_exact_on_an_idle_heap(jdk, CMS, &[]));
}

#[test]
fn every_object_layout_is_exact() {
    for jdk in sample(&[11, 25]) {
        for flags in layouts(&jdk) {
            for collector in [G1, CMS].into_iter().take(if jdk.release <= 11 { 2 } else { 1 }) {
                let mut jvm = zoo(&jdk, collector, "", &[&[EXPLICIT], flags].concat());
                assert_zoo(&cycle(&mut jvm), jdk.release);
            }
        }
    }
}

/// Runs the churn until there are `cycles` more concurrent censuses, and checks every census.
fn stays_exact_under_churn(
    jvm: &mut Jvm,
    cycles: usize,
    mut meanwhile: impl FnMut(&mut Jvm) -> bool,
) {
    let populated = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    jvm.ask("churn");
    wait_for("concurrent censuses", || {
        assert!(jvm.is_alive());
        let is_enough = meanwhile(jvm);
        let recording = recording(jvm);
        let later = recording.snapshots().iter().filter(|it| it.summary.time_ms > populated);
        let count = later.filter(|it| it.summary.kind == GcKind::Concurrent).count();
        (count >= cycles && is_enough).then_some(())
    });
    jvm.ask("rest");
    assert_eq!(jvm.finish().complaints(), [""; 0]);
    for census in censuses(jvm).iter().filter(|it| it.summary.time_ms > populated) {
        assert_eq!(census.summary.mismatch, None);
        assert_zoo(census, jvm.jdk.release);
    }
}

/// Flags under which cycles follow each other, with young and mixed GCs all through them.
fn busy(jdk: &Jdk, collector: &str) -> Vec<&'static str> {
    let mut flags = vec!["-Xmn6m", "-XX:ParallelGCThreads=2", "-XX:+IgnoreUnrecognizedVMOptions"];
    flags.extend(match collector {
        G1 => [
            "-XX:InitiatingHeapOccupancyPercent=1",
            "-XX:-G1UseAdaptiveIHOP",
            "-XX:G1HeapWastePercent=0",
        ],
        _ => [
            "-XX:CMSInitiatingOccupancyFraction=1",
            "-XX:+UseCMSInitiatingOccupancyOnly",
            "-XX:CMSMaxAbortablePrecleanTime=1",
        ],
    });
    flags.push(if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc*:gc.log" });
    flags
}

pub fn gc_log(jvm: &Jvm) -> String {
    std::fs::read_to_string(jvm.file("gc.log")).unwrap()
}

#[test]
fn churn_leaves_the_count_exact_while_young_gcs_interrupt_the_walk() {
    for (collector, jdks) in [(G1, with_newest()), (CMS, releases(&[8, 11]))] {
        for jdk in jdks {
            let details = if jdk.release == 8 { &["-XX:+PrintGCDetails"][..] } else { &[] };
            let flags = [&busy(&jdk, collector), details].concat();
            let mut jvm = zoo(&jdk, collector, "detail=holders", &flags);
            stays_exact_under_churn(&mut jvm, 8, |jvm| {
                jvm.ask("load");
                let log = gc_log(jvm).to_lowercase();
                let has_mixed = log.contains("(mixed)") || log.contains("pause mixed");
                // The walk comes between Remark and Cleanup or the sweep.
                let end = if collector == CMS { "sweep" } else { "cleanup" };
                let mut walks = log.split("remark").skip(1).filter_map(|it| it.split_once(end));
                let signs = ["pause young", "(young)", "[parnew"];
                let has_moved = walks.any(|walk| signs.iter().any(|sign| walk.0.contains(sign)));
                (collector == CMS || has_mixed) && has_moved && cycles_with_graphs(jvm) > 1
            });
            assert_graphs_are_within_their_censuses(&jvm);
        }
    }
}

#[test]
fn the_heap_still_verifies() {
    for jdk in sample(&[8, 21]) {
        // Verifying takes so long that marking would otherwise never get a turn.
        let flags = [&busy(&jdk, G1)[..], &VERIFY, &["-Dnap=10"]].concat();
        let mut jvm = zoo(&jdk, G1, "detail=holders", &flags);
        stays_exact_under_churn(&mut jvm, 2, |jvm| cycles_with_graphs(jvm) > 0);
        assert_graphs_are_within_their_censuses(&jvm);
    }
}

#[test]
fn marking_that_overflows_its_stack_is_counted_once() {
    for jdk in sample(&[17, 25]) {
        let small = ["-XX:MarkStackSize=1", "-XX:G1ConcMarkStepDurationMillis=1"];
        let flags = [
            &busy(&jdk, G1)[..],
            if jdk.release == 8 { &["-XX:MarkStackSize=64k"] } else { &small },
        ]
        .concat();
        let mut jvm = zoo(&jdk, G1, "detail=classes", &flags);
        jvm.ask("deepen");
        stays_exact_under_churn(&mut jvm, 3, |_| true);
        let log = gc_log(&jvm).to_lowercase();
        assert!(
            log.contains("overflow") || log.contains("expanded mark stack"),
            "{jdk} never overflowed"
        );
    }
}

#[test]
fn a_cycle_that_a_full_gc_aborts_gives_no_census() {
    for (collector, jdks) in [(G1, sample(&[11, 21])), (CMS, releases(&[8, 11]))] {
        for jdk in jdks {
            let mut jvm = zoo(&jdk, collector, "detail=holders", &busy(&jdk, collector));
            stays_exact_under_churn(&mut jvm, 2, |jvm| {
                let aborted =
                    skipped(jvm).iter().filter(|it| it.reason.contains("aborted")).count();
                if aborted < 3 {
                    jvm.ask("gc");
                }
                aborted >= 3
            });
        }
    }
}

#[test]
fn a_flight_recording_changes_nothing() {
    for jdk in sample(&[8, 25]) {
        let jfr = "-XX:StartFlightRecording=settings=profile,filename=a.jfr";
        let flags = [&busy(&jdk, G1)[..], &[jfr]].concat();
        let mut jvm = zoo(&jdk, G1, "detail=holders", &flags);
        stays_exact_under_churn(&mut jvm, 3, |_| true);
        assert!(std::fs::metadata(jvm.file("a.jfr")).unwrap().len() > 10_000);
    }
}
