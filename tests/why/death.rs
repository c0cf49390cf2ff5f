//! A JVM that dies of a leak leaves a graph behind, within bounds.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::common::{self, Java, Jdk, LowPause, Output, hookspot, wait_for};
use crate::programs::{activemq, tomcat};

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

/// What a user does the next morning: `leaks` says that the heap was full, and who filled it.
#[track_caller]
fn assert_explained(recording: &str, holders: &[&str]) {
    let output = hookspot(["leaks", recording]);
    let text = output.success();
    assert!(
        text.starts_with("The heap ran out") || text.starts_with("The heap is nearly"),
        "{text}"
    );
    let json = hookspot(["leaks", recording, "--json"]).json();
    let holder = json["graph"]["owners"][0]["holder"].as_str().unwrap_or("none");
    assert!(holders.iter().any(|it| holder.ends_with(it)), "{text}");
    assert!(text.lines().any(|it| it.starts_with(" 1. ") && it.contains(holder)), "{text}");
    assert!(json["verdict"] == "leak" || json["verdict"] == "full", "{text}");
}

/// The agent has no options. A server is killed if it outlives its first error, or if it does
/// nothing but collect for a minute, as Parallel may.
fn servers_are_explained(jdk: &Jdk, collector: &str, exits: bool) {
    for (java, holders) in [
        (tomcat(jdk), &["ManagerBase.sessions"][..]),
        // The queue's store and its cursor have the same messages.
        (activemq(jdk), &["MemoryMessageStore.messageTable", "AbstractStoreCursor.batchList"]),
    ] {
        let Some(java) = java else { return };
        let java = java.flags(["-XX:-UseG1GC", &format!("-XX:+Use{collector}GC"), "-Xmx32m"]);
        let java = java.flags(exits.then_some("-XX:+ExitOnOutOfMemoryError"));
        let mut jvm = java.flag("-Dscale=20").agent("").args(["100000000"]).start();
        let mut full_since = None;
        wait_for("the error", || {
            let said = jvm.stderr();
            full_since = full_since.or(said.contains("over 90% full").then(Instant::now));
            let is_stuck = full_since.is_some_and(|it| it.elapsed() > Duration::from_secs(60));
            (!jvm.is_alive() || said.contains("OutOfMemoryError") || is_stuck).then_some(())
        });
        if jvm.is_alive() {
            jvm.signal(libc::SIGKILL);
        }
        jvm.finish();
        assert_explained(&jvm.file(&format!("hookspot-{}.hks", jvm.pid())), holders);
    }
}

#[test]
fn tomcat_and_activemq_are_explained_by_the_files_that_they_leave() {
    common::sample(&[21]).iter().for_each(|jdk| servers_are_explained(jdk, "G1", true));
}

#[test]
#[ignore = "takes minutes"]
fn tomcat_and_activemq_are_explained_however_they_die() {
    for jdk in common::releases(&[11, 21, 25]) {
        for collector in ["G1", "Serial", "Parallel"] {
            [true, false].into_iter().for_each(|it| servers_are_explained(&jdk, collector, it));
        }
    }
}

/// A probe that is being turned on waits for the pause, and must not hold up the writer meanwhile.
#[test]
fn a_probe_that_waits_for_a_pause_holds_up_no_graph() {
    for jdk in common::sample(&[21]) {
        let flags = ["-XX:+UseSerialGC", "-Xms128m", "-Xmx128m", "-XX:TieredStopAtLevel=1"];
        let java = jdk.java("Crowd").flags(flags).agent("file=app.hks,graph-at=10%");
        let mut jvm = java.start();
        jvm.expect("ready");
        jvm.send("gc");
        jvm.expect("collecting");
        // On a busy machine the command may give up before the pause ends, but the agent goes on.
        hookspot(["enable", &jvm.pid(), "allocations"]);
        jvm.expect("ok");
        let status = hookspot(["status", &jvm.pid(), "--json"]).json();
        let is_on = |it: &Value| it["name"] == "allocations" && it["on"] == true;
        assert!(status["probes"].as_array().unwrap().iter().any(is_on), "{status:#}");
        let output = jvm.finish();
        assert_eq!(graphs_in(jvm.dir()), ["app.hkg"], "{output}");
        let size = std::fs::metadata(jvm.file("app.hkg")).unwrap().len();
        assert!(size > 12 << 20, "{size} bytes could have waited in memory");
    }
}

#[test]
fn every_collector_leaves_the_owner_of_the_leak() {
    for jdk in common::sample(&[8, 21, 25]) {
        let cms = (jdk.release <= 11).then_some("ConcMarkSweep");
        for collector in ["G1", "Serial", "Parallel"].into_iter().chain(cms) {
            let (jvm, output) = die(dying(&jdk, collector, "file=app.hks"));
            assert_eq!(graphs_in(jvm.dir()), ["app.hkg"], "{output}");
            let is_news = |it: &&str| it.contains("over 90% full") || it.contains("says why");
            assert!(matches!(output.complaints().len(), 1 | 2), "{output}");
            assert!(output.complaints().iter().all(is_news), "{output}");
            let graph = jvm.file("app.hkg");
            let answer = hookspot(["why", &graph, "--json"]).json();
            assert_eq!(answer["owners"][0]["holder"], "Estate.hoard", "{jdk} {collector}");
            assert_explained(&jvm.file("app.hks"), &["Estate.hoard"]);
            assert_eq!(std::fs::metadata(graph).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn zgc_and_shenandoah_leave_the_owner_of_the_leak() {
    for collector in LowPause::sample() {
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
