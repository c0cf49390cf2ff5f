//! However a hunt ends, it answers, keeps its files and leaves the JVM as it was.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::common::{self, Jvm, hookspot};
use crate::{brief, hunt, list, program, started};

fn names(folder: &Path, extension: &str) -> Vec<String> {
    let names = fs::read_dir(folder).into_iter().flatten();
    let names = names.map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(extension)).collect()
}

/// Sends a signal once the hunt has its first graph.
fn signalled(jvm: &Jvm, signal: i32) -> Value {
    let folder = jvm.dir().join(format!("signal-{signal}"));
    let mut command = common::hookspot_command();
    command.args(["hunt", &jvm.pid(), "--json", "-o"]).arg(&folder).stdout(Stdio::piped());
    let child = command.spawn().unwrap();
    common::wait_for("a graph", || names(&folder, ".hkg").pop());
    // SAFETY: a plain system call, aimed at our own child, which has not been reaped.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&answer["stopped"], &answer["verdict"]], ["interrupted", "inconclusive"]);
    hookspot(["list", answer["recording"].as_str().unwrap()]).success();
    assert_eq!(names(&folder, "").len(), 1 + list(&answer, "graph_files").len());
    answer
}

#[test]
fn an_agent_that_it_attached_is_gone_after_any_signal() {
    for jdk in common::sample(&[11]) {
        let jvm = started(program(&jdk, "Growing"));
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            signalled(&jvm, signal);
            assert!(hookspot(["status", &jvm.pid()]).failure().contains("no hookspot agent"));
            assert_eq!(names(jvm.dir(), ".hks"), [""; 0]);
        }
    }
}

#[test]
fn an_agent_that_was_there_keeps_its_probes_and_its_recording() {
    for jdk in common::sample(&[17]) {
        let jvm = started(program(&jdk, "Growing").agent("file=own.hks"));
        let probes = || hookspot(["status", &jvm.pid(), "--json"]).json()["probes"].clone();
        let before = probes();
        assert_eq!(signalled(&jvm, libc::SIGINT)["sampled"], true);
        assert_eq!(probes(), before);
        assert_eq!(names(jvm.dir(), ".hks"), ["own.hks"]);
    }
}

#[test]
fn a_full_gc_needs_permission() {
    for jdk in common::sample(&[21]) {
        let jvm = started(jdk.java("tests/java/why/Growing.java").flag("-XX:+UseSerialGC"));
        assert!(hunt(&jvm, &[]).failure().contains("--allow-pause"));
        assert!(hookspot(["status", &jvm.pid()]).failure().contains("no hookspot agent"));
        let output = hunt(&jvm, &["--allow-pause", "--for", "2s"]);
        assert!(output.success().starts_with("Too short to tell"), "{output}");
        assert!(hunt(&jvm, &["--for", "10"]).failure().contains("such as 30s"));
    }
}

#[test]
fn a_jvm_that_leaks_to_death_is_explained() {
    for jdk in common::sample(&[21]) {
        let java = program(&jdk, "Growing").flags(["-Xmx64m", "-XX:+ExitOnOutOfMemoryError"]);
        let answer = hunt(&started(java.args(["Flood"])), &["--json"]).json();
        assert!(["jvm-ended", "sure"].contains(&answer["stopped"].as_str().unwrap()), "{answer:#}");
        assert_eq!(answer["suspects"][0]["holder"], "Growing$Flood.backlog", "{}", brief(&answer));
        assert_eq!(answer["nearly_full"], true);
    }
}
