//! The agent's own marking, on Serial and Parallel.

use std::time::Duration;

use hookspot::recording::{Census, GcKind};

use crate::common::{self, Jdk, Jvm, hookspot, releases, sample, wait_for, with_newest};
use crate::concurrent::{gc_log, is_exact_by};
use crate::full_gc::layouts;
use crate::host::{has_holders, ready, snapshot};
use crate::oracle::*;

fn marked(jvm: &mut Jvm) -> Census {
    let time_ms = snapshot(jvm, &[]).json()["time_ms"].clone();
    let census = await_census(jvm, 0, |census| time_ms == census.summary.time_ms);
    assert_eq!(census.summary.kind, GcKind::Concurrent);
    census
}

/// The stacks of its virtual threads can be read once a collection has met them.
fn settled_zoo(jdk: &Jdk, collector: &str, flags: &[&str]) -> Jvm {
    let mut jvm = zoo(jdk, collector, "detail=classes", flags);
    if jdk.release >= 21 {
        let census = snapshot(&jvm, &[]).json();
        assert!(census["mismatch"].as_str().unwrap().contains("virtual threads"), "{census:#}");
        jvm.ask("gc");
    }
    jvm
}

fn with_log(jdk: &Jdk, program: &str, collector: &str) -> common::Java {
    let log = if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc:gc.log" };
    jdk.java(program).flags([collector, log, "-Xms160m", "-Xmx160m"])
}

#[test]
fn a_census_of_an_idle_heap_has_what_jcmd_finds_and_no_dead_old_object() {
    for (jdk, collector) in with_newest().iter().flat_map(|jdk| [(jdk, SERIAL), (jdk, PARALLEL)]) {
        is_exact_by(marked, settled_zoo(jdk, collector, &[]));
    }
}

#[test]
fn so_it_has_in_every_object_layout() {
    for jdk in sample(&[25]) {
        for flags in layouts(&jdk) {
            is_exact_by(marked, settled_zoo(&jdk, SERIAL, flags));
        }
    }
}

#[test]
fn a_busy_heap_that_is_nearly_full_gets_no_full_gc_that_it_lacks_alone() {
    let flags = ["-Dentries=100000", "-Dblocks=120000", "-Dgarbage=40", "-Xmn8m"];
    for (jdk, collector) in releases(&[8, 21]).iter().zip([PARALLEL, SERIAL]) {
        let jvms = [(); 2].map(|()| ready(with_log(jdk, "Busy", collector).flags(flags)));
        let before = jvms.each_ref().map(|jvm| gc_log(jvm).len());
        for _ in 0..3 {
            let output = snapshot(&jvms[0], &["--detail", "holders"]);
            assert!(has_holders(&output), "{output}");
            assert!(output.json()["bytes"].as_u64() > Some((160 << 20) * 3 / 4), "{output}");
        }
        let [ours, alone] =
            [0, 1].map(|at| gc_log(&jvms[at])[before[at]..].matches("Full").count());
        assert!(ours <= alone, "{jdk}: {ours} full GCs, and {alone} with no agent");
    }
}

#[test]
fn full_gcs_and_a_detach_interrupt_it_safely() {
    for (jdk, collector) in releases(&[8, 21]).iter().zip([SERIAL, PARALLEL]) {
        let java =
            with_log(jdk, "Busy", collector).flags(["-Dentries=400000", "-Dgarbage=200", "-Xmn8m"]);
        let mut jvm = ready(java.agent("file=a.hks,strict,detail=holders,interval=100ms"));
        let mut delay = Duration::ZERO;
        wait_for("cycles that end early, and others that do not", || {
            delay = if delay.as_secs() > 1 {
                Duration::ZERO
            } else {
                delay * 2 + Duration::from_millis(50)
            };
            std::thread::sleep(delay);
            jvm.ask("gc");
            let aborted = skipped(&jvm).iter().any(|it| it.reason.contains("aborted"));
            let aborted =
                aborted || crate::host::notes(&jvm).iter().any(|it| it.contains("aborted"));
            (aborted && cycles_with_graphs(&jvm) > 0).then_some(())
        });
        hookspot(["detach", &jvm.pid()]).assert_quiet();
        jvm.ask("gc");
        // The first full GC comes once the program has filled its heap.
        let censuses = censuses(&jvm);
        let filled =
            censuses.iter().find(|it| it.summary.cause == "System.gc()").unwrap().summary.time_ms;
        for census in censuses.iter().filter(|it| it.summary.time_ms > filled) {
            assert_eq!(instances(census, "Busy$Item"), 400_000, "{jdk}: {:?}", census.summary);
        }
    }
}
