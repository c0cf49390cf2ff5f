//! `hookspot why PID` and `hookspot dump` leave the JVM as they found it, however they end.

use std::process::{Child, Command, Stdio};

use crate::common::{hookspot_command, run, wait_for};
use crate::switching::Memory;
use crate::*;

/// A JVM whose graph is much larger than the agent's buffer.
fn large(jdk: &Jdk) -> Jvm {
    let flags = ["-XX:+UseG1GC", "-Xms600m", "-Xmx600m", "-Dentries=2000000", "-Xlog:gc:gc.log"];
    ready(jdk.java("Busy").flags(flags))
}

fn cycles_ended(jvm: &Jvm) -> usize {
    fs::read_to_string(jvm.file("gc.log")).unwrap().matches("Pause Cleanup").count()
}

pub fn await_departure(jvm: &Jvm) {
    wait_for("the agent to leave", || agent_threads(jvm.id()).is_empty().then_some(()));
}

/// Starts `dump`, and waits until the agent is at work on it.
fn start_dump(jvm: &Jvm) -> Child {
    let mut dump = hookspot_command();
    dump.args(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).stdin(Stdio::null());
    let child = dump.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for("the request", || {
        agent_threads(jvm.id()).contains(&"hookspot-census".into()).then_some(())
    });
    child
}

pub fn signal(child: &Child, signal: i32) {
    // SAFETY: a plain system call, aimed at our own child, which has not been reaped.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

pub fn complaint(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8_lossy(&output.stderr).into()
}

pub fn graphs_in(jvm: &Jvm) -> Vec<String> {
    names_in(jvm.dir())
        .into_iter()
        .filter(|it| it.contains("hookspot") || it.ends_with(".hkg"))
        .collect()
}

#[test]
fn why_needs_no_full_gc_and_leaves_nothing_behind() {
    for jdk in old_and_new() {
        let mut jvm = ready(planted(&jdk).flags([
            "-verbose:gc",
            "-XX:+DisableExplicitGC",
            "-XX:MaxTenuringThreshold=7",
        ]));
        let memory = Memory::of(&jvm);
        let output = hookspot(["why", &jvm.pid(), "--class", "Planted$Seed", "--json"]);
        output.assert_quiet();
        assert_eq!(output.json()["matched"]["objects"], SEEDS);
        assert_eq!(agent_threads(jvm.id()), [""; 0]);
        assert!(
            memory.is_restored(&jvm) && graphs_in(&jvm).is_empty() && !socket_of(&jvm).exists()
        );
        assert_has(&jvm.jcmd("VM.flags"), "MaxTenuringThreshold=7");
        assert!(!jvm.finish().stdout.contains("Full"));
    }
}

#[test]
fn an_agent_that_is_running_keeps_its_state() {
    let jvm = ready(planted(&any_jdk()).agent("file=a.hks"));
    assert_has(&command("why", &jvm, &[]), "Planted.");
    assert_eq!(json("list", &jvm, &[])["snapshots"].as_array().unwrap().len(), 1);
    command("disable", &jvm, &["heap"]);
    assert_has(&command("why", &jvm, &[]), "Planted.");
    assert_eq!(named(&json("status", &jvm, &[])["probes"], "heap")["on"], false);
    command("snapshot", &jvm, &[]);
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 2);
}

#[test]
fn a_graph_of_a_full_gc_needs_leave() {
    let mut jvm = ready(planted_on(&any_jdk(), "Serial").flag("-verbose:gc"));
    for (flags, source) in [(&[][..], "a concurrent cycle"), (&["--allow-pause"], "a full GC")] {
        let answer = command("why", &jvm, flags);
        assert_has(&answer, "Planted.");
        assert_has(&answer, source);
    }
    assert_eq!(jvm.finish().stdout.matches("Full").count(), 1);
}

#[test]
fn a_command_that_is_interrupted_killed_or_stalled_holds_nothing_up() {
    let jvm = large(&any_jdk());
    let memory = Memory::of(&jvm);

    let begun =
        || fs::read_to_string(jvm.file("gc.log")).unwrap().matches("Concurrent Start").count();
    let earlier = begun();
    let interrupted = start_dump(&jvm);
    // A request that is cancelled sooner starts no cycle.
    wait_for("the cycle to begin", || (begun() > earlier).then_some(()));
    signal(&interrupted, libc::SIGINT);
    assert_has(&complaint(interrupted), "interrupted");
    await_departure(&jvm);
    assert!(memory.is_restored(&jvm) && graphs_in(&jvm).is_empty());
    wait_for("that cycle", || (cycles_ended(&jvm) == 1).then_some(()));

    let stalled = start_dump(&jvm);
    signal(&stalled, libc::SIGSTOP);
    wait_for("the cycle to go on", || (cycles_ended(&jvm) == 2).then_some(()));
    await_departure(&jvm);
    signal(&stalled, libc::SIGCONT);
    assert_has(&complaint(stalled), "hookspot: ");
    assert!(memory.is_restored(&jvm) && graphs_in(&jvm).is_empty());

    let mut killed = start_dump(&jvm);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    await_departure(&jvm);
    assert!(memory.is_restored(&jvm) && graphs_in(&jvm).is_empty());
}

#[test]
fn a_disk_without_room_is_not_filled() {
    let jvm = ready(any_jdk().java("Busy").flags(["-XX:+UseG1GC", "-Dentries=200000"]));
    fs::create_dir(jvm.file("small")).unwrap();
    let script = "mount -t tmpfs -o size=2m tmpfs \"$1\" || exit 77; \"$0\" dump $2 -o \"$1/a.hkg\"; ls -A \"$1\"";
    let mut unshare = Command::new("unshare");
    unshare.args((!is_root()).then_some("--map-root-user")).args(["--mount", "sh", "-c", script]);
    let output =
        run(unshare.args([env!("CARGO_BIN_EXE_hookspot"), &jvm.file("small"), &jvm.pid()]));
    if !output.status.success() || !is_root() {
        return common::skip("a full disk, which needs root");
    }
    assert_has(&output.stderr, "can be spared; choose a place on a disk with more room");
    assert_eq!(output.stdout, "");
    await_departure(&jvm);
}
