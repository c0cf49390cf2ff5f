//! However a hunt ends, it answers, keeps its files and leaves the JVM as it was.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::common::{self, Jvm, hookspot};
use crate::{brief, hunt, list, program, started};

fn names(folder: &Path, extension: &str) -> Vec<String> {
    let names = fs::read_dir(folder).into_iter().flatten();
    let names = names.map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(extension)).collect()
}

fn has_thread(jvm: &Jvm, name: &str) -> bool {
    let mut tasks = fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
    tasks.any(|it| fs::read_to_string(it.path().join("comm")).is_ok_and(|it| it.starts_with(name)))
}

/// Sends a signal once the hunt has its first graph.
fn signalled(jvm: &Jvm, signal: i32) -> Value {
    let folder = jvm.dir().join(format!("signal-{signal}"));
    let mut command = common::hookspot_command();
    command.args(["hunt", &jvm.pid(), "--json", "-o"]).arg(&folder).stdout(Stdio::piped());
    // A signal that the tests were started to ignore, as by `nohup`, would stay ignored.
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(move || Ok(_ = libc::signal(signal, libc::SIG_DFL))) };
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
fn a_hunt_that_is_killed_leaves_neither_a_probe_nor_half_a_file() {
    for jdk in common::sample(&[21]) {
        let jvm = started(program(&jdk, "Growing"));
        let kill_during_a_graph = || {
            let mut command = common::hookspot_command();
            let mut hunt =
                command.args(["hunt", &jvm.pid(), "-o", &jvm.file("hunt")]).spawn().unwrap();
            common::wait_for("a graph", || has_thread(&jvm, "hookspot-room").then_some(()));
            hunt.kill().and_then(|()| hunt.wait()).unwrap();
            for name in names(&jvm.dir().join("hunt"), "") {
                hookspot(["why", &jvm.file(&format!("hunt/{name}"))]).success();
            }
        };
        kill_during_a_graph();
        common::wait_for("the agent to go", || (!has_thread(&jvm, "hookspot")).then_some(()));

        hookspot(["attach", &jvm.pid(), "--file", &jvm.file("own.hks")]).success();
        let probes = || hookspot(["status", &jvm.pid(), "--json"]).json()["probes"].clone();
        let before = probes();
        kill_during_a_graph();
        common::wait_for("the probes to be as they were", || (probes() == before).then_some(()));
    }
}

#[test]
fn a_full_gc_needs_permission() {
    for jdk in common::releases(&[21]) {
        let jvm = started(
            jdk.java("tests/java/why/Growing.java").flags(["-XX:+UseSerialGC", common::NO_MARKING]),
        );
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

/// The heap fills all at once after the first graph, and the JVM ends.
fn burst(jvm: &Jvm, flags: &[&str]) -> common::Output {
    let folder = jvm.dir();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            common::wait_for("a graph", || names(&folder.join("hunt"), ".hkg").pop());
            fs::write(folder.join("burst"), "").unwrap();
        });
        hunt(jvm, &[&["--fail-on-leak"], flags].concat())
    })
}

#[test]
fn the_censuses_answer_when_the_graphs_are_too_few() {
    for jdk in common::sample(&[21]) {
        let start = || {
            let java = jdk.java("tests/java/why/Growing.java").agent("graph-at=off");
            let flags = ["-XX:+UseSerialGC", "-Xmx48m", "-XX:+ExitOnOutOfMemoryError"];
            started(java.flags(flags).args(["Burst"]))
        };
        let output = burst(&start(), &["--allow-pause", "--json"]);
        assert_eq!(output.status.code(), Some(3), "{output}");
        let answer: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!([&answer["verdict"], &answer["verdict_from"]], ["leak", "censuses"], "{output}");
        assert_eq!(answer["ending"]["state"], "ran-out", "{output}");
        assert_eq!(answer["leaks"]["suspects"][0]["class"], "[B", "{output}");
        assert_eq!(answer["suspects"], answer["leaks"]["suspects"]);

        let output = burst(&start(), &["--allow-pause"]);
        let start = "The JVM ended during the hunt.\nThe heap ran out";
        assert!(output.stdout.starts_with(start) && output.stdout.contains("byte[]"), "{output}");
    }
}

#[test]
fn a_terminal_shows_progress_and_ctrl_c_ends_a_graph() {
    if common::which("script").is_none() {
        return common::skip("hunt on a terminal; install util-linux's script");
    }
    for jdk in common::sample(&[21]) {
        let jvm = started(program(&jdk, "Growing").args(["SmallMap"]));
        let mut script = Command::new("script");
        script.args(["-qefc", "exec \"$HOOKSPOT\" hunt \"$PID\" --for 1m -o hunt", "/dev/null"]);
        script.env("HOOKSPOT", env!("CARGO_BIN_EXE_hookspot")).env("PID", jvm.pid());
        script.current_dir(jvm.dir()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let (mut keys, mut screen) = (script.stdin.take().unwrap(), script.stdout.take().unwrap());
        let (mut seen, mut buffer) = (String::new(), [0; 4096]);
        // A busy machine has no rest after the first graph, in which to show it.
        while !seen.contains(" live, ") {
            let len = screen.read(&mut buffer).unwrap();
            assert!(len > 0, "the hunt ended with no progress: {seen}");
            seen += &String::from_utf8_lossy(&buffer[..len]);
        }

        let is_writing = || has_thread(&jvm, "hookspot-room");
        while !is_writing() {
            assert!(script.try_wait().unwrap().is_none(), "there was no second graph");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        keys.write_all(b"\x03").unwrap();
        screen.read_to_string(&mut seen).unwrap();
        assert!(script.wait().unwrap().success(), "{seen}");

        let (progress, answer) = seen.rsplit_once("\r\x1b[K").expect("the line is wiped");
        assert!(progress.split('\r').all(|it| it.len() < 80 && !it.contains('\n')), "{progress:?}");
        let is_open = answer.starts_with("Too short to tell") || answer.starts_with("Cannot tell");
        assert!(is_open && answer.contains("Kept hunt/") && !answer.contains("NOTE"), "{answer}");
        assert!(names(&jvm.dir().join("hunt"), "").iter().all(|it| it.starts_with("hunt-")));
        assert!(hookspot(["status", &jvm.pid()]).failure().contains("no hookspot agent"));
    }
}
