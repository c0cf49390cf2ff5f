//! A JVM that dies of a leak leaves a graph behind, within bounds.

use std::os::unix::fs::PermissionsExt;

use crate::common::{self, Java, Jdk, LowPause, Output, hookspot, wait_for};

fn dying(jdk: &Jdk, collector: &str, options: &str) -> Java {
    let flags = [&format!("-XX:+Use{collector}GC"), "-Xmx48m", "-XX:+ExitOnOutOfMemoryError"];
    jdk.java("Estate").flags(flags).flag("-XX:TieredStopAtLevel=1").agent(options).args(["leak"])
}

#[track_caller]
fn die(java: Java) -> (common::Jvm, Output) {
    let mut jvm = java.start();
    let output = jvm.finish();
    assert_eq!(output.status.code(), Some(3), "{output}");
    (jvm, output)
}

fn graphs_in(folder: &std::path::Path) -> Vec<String> {
    let names =
        std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.contains(".hkg")).collect()
}

#[test]
fn every_collector_leaves_the_owner_of_the_leak() {
    for jdk in common::sample(&[8, 21, 25]) {
        let cms = (jdk.release <= 11).then_some("ConcMarkSweep");
        for collector in ["G1", "Serial", "Parallel"].into_iter().chain(cms) {
            let (jvm, output) = die(dying(&jdk, collector, "file=app.hks"));
            assert_eq!(graphs_in(jvm.dir()), ["app.hkg"], "{output}");
            assert!(
                matches!(output.complaints()[..], [line] if line.contains("over 90% full")),
                "{output}"
            );
            let graph = jvm.file("app.hkg");
            let answer = hookspot(["why", &graph, "--json"]).json();
            assert_eq!(answer["owners"][0]["holder"], "Estate.hoard", "{jdk} {collector}");
            assert_eq!(std::fs::metadata(graph).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn zgc_and_shenandoah_leave_the_owner_of_the_leak() {
    for collector in LowPause::all() {
        let flags = ["-XX:+ExitOnOutOfMemoryError", "-XX:TieredStopAtLevel=1"];
        let (jvm, output) =
            die(collector.java("Estate", 128).flags(flags).agent("file=app.hks").args(["leak"]));
        assert_eq!(graphs_in(jvm.dir()), ["app.hkg"], "{collector}: {output}");
        let answer = hookspot(["why", &jvm.file("app.hkg"), "--json"]).json();
        assert_eq!(answer["owners"][0]["holder"], "Estate.hoard", "{collector}");
        let leaks = hookspot(["leaks", &jvm.file("app.hks"), "--json"]).json();
        assert!(leaks["ending"]["state"].is_string(), "{collector}: {leaks:#}");
    }
}

#[test]
fn a_cycle_that_finds_the_heap_full_has_the_next_write_the_graph_with_no_full_gc() {
    for jdk in common::sample(&[21]) {
        let flags =
            ["-XX:+UseG1GC", "-Xms64m", "-Xmx64m", "-Dblocks=40000", "-Dgarbage=20", "-Xlog:gc"];
        // The program's one full GC comes before the agent.
        let mut jvm = jdk.java("Busy").flags(flags).start();
        jvm.expect("ready");
        hookspot(["attach", &jvm.pid(), "--file", &jvm.file("app.hks"), "--graph-at", "50%"])
            .success();
        wait_for("the graph", || (graphs_in(jvm.dir()) == ["app.hkg"]).then_some(()));
        let answer = hookspot(["why", &jvm.file("app.hkg"), "--json"]).json();
        assert_eq!(answer["owners"][0]["holder"], "Busy.BLOCKS");
        assert_eq!(answer["graph"]["source"], "concurrent_cycle");
        assert_eq!(jvm.finish().stdout.matches("Pause Full").count(), 1);
    }
}

#[test]
fn it_can_be_turned_off_and_a_crash_loop_stays_within_its_cap() {
    for jdk in common::sample(&[21]) {
        let (jvm, output) = die(dying(&jdk, "Serial", "graph-at=off"));
        assert!(graphs_in(jvm.dir()).is_empty() && output.complaints().is_empty(), "{output}");

        let folder = tempfile::tempdir().unwrap();
        let options = format!("file={}/app.hks,max-graph-size=4M", folder.path().display());
        let complaints =
            [(); 4].map(|()| die(dying(&jdk, "Serial", &options)).1.complaints().concat());
        let sizes = graphs_in(folder.path())
            .into_iter()
            .map(|it| folder.path().join(it).metadata().unwrap().len());
        assert!((1 << 20..=4 << 20).contains(&sizes.sum::<u64>()), "{complaints:#?}");
        assert!(
            complaints[0].contains("over 90% full") && complaints[3].contains("max-graph-size"),
            "{complaints:#?}"
        );
        assert!(graphs_in(folder.path()).iter().all(|name| name.ends_with(".hkg")));
    }
}
