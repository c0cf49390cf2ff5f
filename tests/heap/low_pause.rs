//! The census on ZGC and Shenandoah, against `jcmd` and known populations.

use std::collections::BTreeMap;

use hookspot::recording::{Census, GcKind};

use crate::common::{Java, Jvm, LowPause, Mode, hookspot, releases, wait_for};
use crate::concurrent::gc_log;
use crate::oracle::*;

fn start(java: Java, options: &str) -> Jvm {
    let java = java.flag("-XX:TieredStopAtLevel=1");
    let mut jvm = java.agent(&format!("file=a.hks,strict,{options}")).start();
    jvm.expect("ready");
    jvm
}

fn snapshot(jvm: &mut Jvm, detail: &str) -> Census {
    let taken = hookspot(["snapshot", &jvm.pid(), "--json", "--detail", detail]).json();
    await_census(jvm, 0, |census| taken["time_ms"] == census.summary.time_ms)
}

/// The census of a cycle that leaves no object in the heap, as a request from the agent would.
fn run_gc(jvm: &mut Jvm) -> Census {
    let is_ours = |census: &Census| census.summary.cause == "Diagnostic Command";
    let earlier = censuses(jvm).iter().filter(|census| is_ours(census)).count();
    jvm.jcmd("GC.run");
    await_census(jvm, earlier, is_ours)
}

#[test]
fn an_idle_heap_equals_jcmd_before_and_after_unloading() {
    for collector in LowPause::all() {
        let mut jvm = start(collector.java("Zoo", 256).flag("-Xshare:off"), "detail=classes");
        let census = snapshot(&mut jvm, "classes");
        assert_zoo(&census, jvm.jdk.release);
        assert_eq!(instances(&census, "Zoo$Doomed"), 5_000, "{collector}");
        for command in ["load", "doom", "young", "gc"] {
            jvm.ask(command);
        }
        // What a cycle hands to finalizers and cleaners goes in a later one.
        let mut attempts = 0..4;
        let census = loop {
            let census = run_gc(&mut jvm);
            let mut differences = differences(&jcmd_histogram(&jvm), &census);
            differences.retain(|name, _| !name.contains("vm.Filler"));
            if differences.is_empty() || attempts.next().is_none() {
                assert_eq!(differences, BTreeMap::new(), "{collector}: [jcmd, census]");
                break census;
            }
        };
        let found = ["Zoo$Young", "Zoo$Doomed", "Zoo$Twin"].map(|name| instances(&census, name));
        assert_eq!(found, [1_000, 0, 3], "{collector}");
        assert_eq!(jvm.finish().complaints(), [""; 0]);
    }
}

#[test]
fn churn_leaves_the_count_exact() {
    for collector in LowPause::all() {
        // Shenandoah then evacuates every object in every cycle.
        let flags = match collector.mode {
            Mode::Shenandoah => {
                &["-XX:ShenandoahGarbageThreshold=0", "-XX:ShenandoahImmediateThreshold=100"][..]
            }
            _ => &["-XX:ZCollectionInterval=0.3"],
        };
        let mut jvm =
            start(collector.java("Zoo", 768).flags(flags).flag("-Dnap=4"), "detail=holders");
        let populated = snapshot(&mut jvm, "classes").summary.time_ms;
        jvm.ask("churn");
        let later =
            |jvm: &Jvm| censuses(jvm).into_iter().filter(|it| it.summary.time_ms > populated);
        wait_for("censuses with graphs", || {
            jvm.ask("load");
            hookspot(["snapshot", &jvm.pid(), "--top", "1"]);
            (later(&jvm).filter(|it| it.summary.graph_note.is_none()).count() >= 4).then_some(())
        });
        jvm.ask("rest");
        assert_eq!(jvm.finish().complaints(), [""; 0]);
        for census in later(&jvm) {
            assert_eq!(census.summary.mismatch, None, "{collector}");
            assert_zoo(&census, jvm.jdk.release);
        }
        assert_graphs_are_within_their_censuses(&jvm);
    }
}

#[test]
fn the_hooks_on_roots_are_in_only_while_a_cycle_is_counted() {
    for collector in LowPause::sample() {
        let mut jvm = start(collector.java("Graph", 256).args(["1000"]), "");
        snapshot(&mut jvm, "holders");
        let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
        let hooks = hooks["hooks"].as_array().unwrap().iter();
        let on_roots = Vec::from_iter(hooks.filter(|it| it["group"] == "heap-marked-roots"));
        assert!(on_roots.iter().any(|it| it["hits"].as_u64() > Some(0)), "{collector}");
        assert!(on_roots.iter().all(|it| it["armed"] == false), "{collector}: {on_roots:?}");
    }
}

#[test]
fn other_object_layouts_are_exact() {
    for collector in LowPause::sample() {
        let flags = ["-XX:-UseCompressedOops", "-XX:ObjectAlignmentInBytes=16"];
        let mut jvm = start(collector.java("Zoo", 256).flags(flags), "");
        let census = snapshot(&mut jvm, "holders");
        assert_zoo(&census, jvm.jdk.release);
        assert_graphs_are_within_their_censuses(&jvm);
    }
}

#[test]
fn a_full_gc_of_shenandoah_gives_the_exact_graph() {
    for collector in LowPause::sample().into_iter().filter(|it| !it.is_z()) {
        let java = collector.java("Graph", 256).flag("-XX:-ExplicitGCInvokesConcurrent");
        let mut jvm = start(java.args(["1000"]), "detail=classes");
        let cycle = snapshot(&mut jvm, "classes");
        assert!(!gc_log(&jvm).contains("Pause Full"), "{collector}");
        jvm.ask("gc");
        let full = await_census(&mut jvm, 0, |census| census.summary.kind == GcKind::Full);
        let own = |census| histogram(census).into_iter().filter(|row| row.0.starts_with("Graph$"));
        assert_eq!(Vec::from_iter(own(&full)), Vec::from_iter(own(&cycle)), "{collector}");
    }
}

#[test]
fn a_wrong_offset_gives_no_census_or_a_marked_one() {
    let cases = [
        (17, Mode::SingleZ, "z-live-map-bits", 24, "not laid out as the hook table says"),
        (21, Mode::SingleZ, "z-live-map-segments", 8, "not laid out as the hook table says"),
        (
            21,
            Mode::GenerationalZ,
            "z-sequence-after-field",
            8,
            "not laid out as the hook table says",
        ),
        (25, Mode::GenerationalZ, "z-live-map-after-top", 8, "INEXACT"),
        (25, Mode::GenerationalZ, "z-live-map-bytes", 40, "INEXACT"),
        (21, Mode::Shenandoah, "shenandoah-live-words-after-top", 32, "INEXACT"),
        (
            25,
            Mode::Shenandoah,
            "shenandoah-live-words-after-top",
            0,
            "regions have an unknown layout",
        ),
    ];
    for (release, mode, name, value, expected) in cases {
        let Some(collector) = LowPause::on(release, mode) else { continue };
        let table = format!("[[value]]\nname = '{name}'\nvalue = {value}\n");
        let java = collector.java("Busy", 128).flag("-Dentries=50000").with_file("own.toml", table);
        let mut jvm = java.agent("file=a.hks,table=own.toml").start();
        jvm.expect("ready");
        let output = hookspot(["snapshot", &jvm.pid(), "--top", "1"]);
        assert!(output.to_string().contains(expected), "{collector}, {name}: {output}");
        assert_eq!(output.status.success(), expected == "INEXACT", "{output}");
        assert!(jvm.finish().status.success());
    }
}

#[test]
fn other_modes_are_refused_by_name() {
    let cases = [
        (21, "-XX:ShenandoahGCMode=iu", "Shenandoah is not supported in its iu mode"),
        (25, "-XX:ShenandoahGCMode=passive", "Shenandoah is not supported in its passive mode"),
        (17, "-XX:-ShenandoahSuspendibleWorkers", "without -XX:+ShenandoahSuspendibleWorkers"),
        (11, "-XX:+UseZGC", "ZGC is not supported on JDK 11"),
    ];
    for (release, flag, why) in cases {
        for jdk in releases(&[release]).into_iter().filter(|jdk| jdk.release == release) {
            let collector = if flag.contains("Shenandoah") { "-XX:+UseShenandoahGC" } else { flag };
            let unlocks = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UnlockDiagnosticVMOptions"];
            let doctor = ["doctor", jdk.home.to_str().unwrap(), "--"];
            let report = hookspot(doctor.iter().chain(&unlocks).chain(&[collector, flag]));
            let row = report.success().lines().find(|row| row.starts_with("heap")).unwrap();
            assert!(row.contains("refused") && row.contains(why), "{row}");
        }
    }
}
