//! The program fares as it does with no agent.

use crate::common::{self, Java, LowPause, hookspot};
use crate::{leaks_json, low_pause, native, plain, program};

/// The exit code, the output without the agent's lines, and whether there is a heap dump.
fn fate(java: Java) -> (Option<i32>, String, bool) {
    let mut jvm = java.start();
    let output = jvm.finish();
    // These have times and sizes in them.
    let varies = |line: &&str| {
        ["hookspot: ", "Heap dump file", "["]
            .iter()
            .any(|it| line.starts_with(it) && !line.ends_with(']'))
    };
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let lines = lines.filter(|line| !varies(line) && !line.ends_with("secs]"));
    (output.status.code(), Vec::from_iter(lines).join("\n"), jvm.dir().join("a.hprof").exists())
}

#[test]
fn the_errors_the_exit_code_and_the_heap_dump_are_the_same() {
    let dump = ["-XX:+HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath=a.hprof"];
    let cases = [
        ("huge", "G1", true),
        ("grow", "Parallel", false),
        ("threads", "G1", false),
        ("direct", "Serial", true),
    ];
    for (jdk, (mode, collector, exits)) in common::sample(&[8, 25]).iter().cycle().zip(cases) {
        let java = || {
            let java = program(&plain(jdk, collector), mode).flags(dump);
            java.flags(exits.then_some("-XX:+ExitOnOutOfMemoryError"))
        };
        let alone = fate(java());
        assert!(
            alone.1.contains("OutOfMemoryError") && alone.2 == ["huge", "grow"].contains(&mode)
        );
        assert_eq!(fate(java().agent("")), alone, "{jdk}, {mode}");
    }
}

#[test]
fn an_error_in_a_jni_critical_region_does_not_wait_for_a_collection() {
    for jdk in common::sample(&[8, 21]) {
        let folder = native::scratch();
        let library = folder.path().join("libcritical.so");
        let library = native::compile_for_jdk("tests/native/critical.cpp", library, &jdk.home);
        let java = || jdk.java("Critical").flags(["-XX:+UseSerialGC", "-Xmx32m"]).args([&library]);
        let alone = fate(java());
        assert!(alone.0 == Some(0) && alone.1.contains("caught"), "{alone:?}");
        assert_eq!(fate(java().agent("")), alone, "{jdk}");
    }
}

#[test]
fn busy_threads_that_fail_at_once_in_a_full_heap_keep_their_interrupts_and_permits() {
    let g1 = common::sample(&[21]).into_iter().map(|jdk| plain(&jdk, "G1"));
    for setup in g1.chain(LowPause::sample().into_iter().skip(1).take(2).map(low_pause)) {
        let alone = fate(program(&setup, "crowd").flag("-Xmx72m"));
        assert_eq!(alone, (Some(0), "[3, 3, 3, 3, 3, 3]".into(), false));
        assert_eq!(
            fate(program(&setup, "crowd").flag("-Xmx72m").agent("")),
            alone,
            "{:?}",
            setup.1
        );
    }
}

#[test]
fn a_flood_of_errors_gets_few_graphs_and_few_records() {
    for jdk in common::sample(&[21]) {
        let java = program(&plain(&jdk, "G1"), "again").flag("-Xlog:gc");
        let mut jvm = java.agent("file=a.hks").start();
        let errors: u64 = jvm.expect("errors").parse().unwrap();
        let log = jvm.finish().stdout;
        let cycles = log.matches("Pause Remark").count();
        assert!((1..=4).contains(&cycles) && !log.contains("Pause Full"), "{log}");
        let error = &leaks_json(&jvm)["out_of_memory"];
        let seen = error["number"].as_u64().unwrap() + error["later_errors"].as_u64().unwrap();
        assert!((16..=errors).contains(&seen), "{error:#}");
        let recording = hookspot::recording::Recording::open(jvm.file("a.hks")).unwrap();
        assert!(recording.written(hookspot::recording::Tag::OutOfMemory) < 24 && errors >= 40);
        let graph = hookspot(["why", &jvm.file("a.hkg"), "--json"]).json();
        assert_eq!(graph["graph"]["occasion"], "out_of_memory");
    }
}
