//! The readings that the resident agent records.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use hookspot::recording::{Process, Recording};

use crate::common::{self, Cgroup, Jvm, hookspot, wait_for};
use crate::{MIB, assert_near, kernels_resident, look, part, ready, resident};

fn readings(jvm: &Jvm) -> Vec<Process> {
    Recording::open(jvm.file("a.hks")).map_or(Vec::new(), |it| it.processes().collect())
}

#[test]
fn a_jvm_that_the_kernel_kills_has_recorded_what_grew_and_how_close_it_came() {
    let (Some(jdk), Some(cgroup)) = (common::jdk(21), Cgroup::new(200)) else { return };
    let mut jvm =
        ready(resident(&jdk).flag("-Xmn64m").agent("file=a.hks").under(cgroup.launcher()));
    jvm.send("leak 40");
    assert_eq!((jvm.finish().status.signal(), cgroup.kills()), (Some(libc::SIGKILL), 1));
    assert!(Recording::open(jvm.file("a.hks")).unwrap().snapshots().is_empty());

    let readings = readings(&jvm);
    let last = readings.last().unwrap();
    assert_eq!(last.limit_bytes, Some(200 * MIB));
    assert!(last.cgroup_bytes > Some(190 * MIB), "{readings:#?}");
    let parts = Vec::from_iter(readings.iter().filter_map(|it| it.parts));
    let (first, last) = (parts[0], parts[parts.len() - 1]);
    assert!(last.malloc > first.malloc + 40 * MIB, "{readings:#?}");
    assert_near("the rest", last.total() - last.malloc, first.total() - first.malloc, 8 * MIB);

    let output = hookspot(["leaks", &jvm.file("a.hks")]);
    assert!(output.success().starts_with("The cgroup's limit was reached"), "{output}");
    assert!(output.stdout.contains("\nLeak: memory from malloc."), "{output}");
}

#[test]
fn readings_are_the_kernels_and_go_into_graphs_but_keep_no_short_run() {
    let Some(jdk) = common::jdk(21) else { return };
    let start = || {
        let mut jvm = ready(resident(&jdk).flags(["-Xms128m", "-Xmn64m"]).agent("file=a.hks"));
        let capacity: u64 = jvm.ask("direct 30").parse().unwrap();
        (jvm, capacity)
    };
    let mut both = [start(), start()];
    for (jvm, capacity) in &both {
        let has_all = |it: &Process| it.direct.is_some_and(|direct| direct.bytes == *capacity);
        let reading = wait_for("a reading", || readings(jvm).pop().filter(has_all));
        assert_near("resident", reading.resident_bytes, kernels_resident(jvm), 3 * MIB);
        let threads = std::fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().count();
        assert_near("threads", reading.threads, threads as u64, 2);
    }
    let [(short, _), (asked, _)] = &mut both;
    short.finish().assert_quiet();
    assert!(!Path::new(&short.file("a.hks")).exists());

    hookspot(["snapshot", &asked.pid(), "--detail", "refs"]).success();
    assert!(part(&look(&asked.file("a.g1.hkg")), "malloc") > 30 * MIB);
}

#[test]
fn a_hunt_tells_a_heap_that_is_being_touched_from_native_growth() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = ready(resident(&jdk).flags(["-Xms128m", "-Xmn100m"]).agent("file=a.hks"));
    let mut hunt = common::hookspot_command();
    hunt.args(["hunt", &jvm.pid(), "--for", "60s", "-o", &jvm.file("hunt")]);
    let mut hunt = hunt
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut after = |line| {
        jvm.ask(line);
        let seen = readings(&jvm).len();
        wait_for("a reading", || readings(&jvm).into_iter().skip(seen + 1).find_map(|it| it.parts))
    };
    let (start, touched, grown) = (after("garbage 1"), after("garbage 60"), after("direct 40"));
    hunt.kill().unwrap();
    hunt.wait().unwrap();
    assert!(
        touched.heap > start.heap + 30 * MIB && touched.malloc < start.malloc + 10 * MIB,
        "{start:?} {touched:?}"
    );
    assert_near("malloc", grown.malloc - touched.malloc, 40 * MIB, 10 * MIB);
}

/// Each reading of a hunt reads the JVM's structures while its collector is hard at work.
#[test]
fn readings_of_a_busy_and_nearly_full_heap_bring_on_no_full_gc() {
    let Some(jdk) = common::jdk(21) else { return };
    let full_gcs = [false, true].map(|has_agent| {
        let java = resident(&jdk).flags(["-Xms128m", "-Xlog:gc:gc.log"]);
        let mut jvm = ready(if has_agent { java.agent("file=a.hks,graph-at=off") } else { java });
        jvm.ask("live 108");
        let mut rounds = 0;
        wait_for("some readings", || {
            jvm.ask("garbage 50");
            jvm.ask("direct 2");
            rounds += 1;
            (rounds >= 20 && (!has_agent || readings(&jvm).len() >= 2)).then_some(())
        });
        jvm.finish().assert_quiet();
        std::fs::read_to_string(jvm.file("gc.log")).unwrap().matches("Pause Full").count()
    });
    assert_eq!(full_gcs, [0, 0]);
}

#[test]
fn a_filter_on_system_calls_such_as_systemd_s_is_not_tripped() {
    let Some(jdk) = common::jdk(21) else { return };
    let java = resident(&jdk).agent("file=a.hks");
    let launcher = java.dir().join("confined");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/confined.c");
    crate::native::run("gcc", &[&source, &"-o", &launcher]);
    let mut jvm = ready(java.under([launcher]));
    jvm.ask("direct 30");
    assert!(part(&look(&jvm.pid()), "malloc_in_use") > 30 * MIB);
    jvm.finish().assert_quiet();
}
