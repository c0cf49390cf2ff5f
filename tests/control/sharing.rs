//! Commands that run at once on one JVM share its agent, or wait for each other.

use std::path::Path;

use crate::common::{LowPause, Mode, hookspot_command, run, wait_for};
use crate::graphs::await_departure;
use crate::*;

const HUNT: &[&str] = &["hunt", "--for", "1s", "--json"];
const WHY: &[&str] = &["why", "--json"];

fn start(jdk: &Jdk, collector: &[&str]) -> Jvm {
    let flags = ["-Xms256m", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-verbose:gc"];
    ready(jdk.java("Swelling").flags(collector).flags(flags).args(["100000"]))
}

/// Runs a command in the JVM's folder, and checks its answer.
fn answer(pid: u32, folder: &Path, words: &[&str]) {
    let output = run(hookspot_command().args(words).arg(pid.to_string()).current_dir(folder));
    output.success();
    if words == WHY {
        assert_eq!(output.json()["owners"][0]["holder"], "Swelling.MAP", "{output}");
    } else if words == HUNT {
        let hunt = output.json();
        assert!(hunt["graphs"].as_u64() > Some(0) && hunt["recording"].is_string(), "{output}");
        assert_eq!(hunt["warnings"], serde_json::json!([]), "{output}");
    }
}

/// Starts the first command, and the others once the agent has that thread, if one is named.
fn at_once(jvm: &Jvm, commands: &[&[&str]], thread: Option<&str>) {
    let (pid, folder) = (jvm.id(), jvm.dir());
    std::thread::scope(|scope| {
        let first = scope.spawn(|| answer(pid, folder, commands[0]));
        let has_begun = |thread: &str| agent_threads(pid).contains(&thread.into());
        wait_for("the first", || {
            (thread.is_none_or(has_begun) || first.is_finished()).then_some(())
        });
        for words in &commands[1..] {
            scope.spawn(|| answer(pid, folder, words));
        }
    });
}

fn share(jdk: &Jdk, collector: &[&str]) {
    let mut jvm = start(jdk, collector);
    at_once(&jvm, &[WHY, HUNT, HUNT, &["dump", "-o", "a.hkg"]], None);
    await_departure(&jvm);
    at_once(&jvm, &[WHY, HUNT, WHY], Some("hookspot-census"));
    await_departure(&jvm);
    let pid = jvm.pid();
    assert_eq!(recordings_in(&jvm), ["-2", "-3", ""].map(|it| format!("hunt-{pid}{it}.hks")));

    // `snapshot` leaves the agent attached, whoever has loaded it.
    at_once(&jvm, &[HUNT, &["snapshot"], WHY], Some("hookspot-writer"));
    let probes = &json("status", &jvm, &[])["probes"];
    assert_eq!([&named(probes, "heap")["on"], &named(probes, "allocations")["on"]], [true, false]);

    let harms = |jvm: &mut Jvm| {
        let log = jvm.finish().success().to_owned();
        ["Full GC", "Pause Full", "Degenerated", "Allocation Stall", "Full thread dump"]
            .map(|harm| log.contains(harm))
    };
    assert_eq!(harms(&mut jvm), harms(&mut start(jdk, collector)), "{jdk} {collector:?}");
}

#[test]
fn commands_at_once_all_answer_on_g1() {
    share(&any_jdk(), &["-XX:+UseG1GC"]);
}

#[test]
fn commands_at_once_all_answer_on_zgc_and_shenandoah() {
    let collectors = [LowPause::on(25, Mode::GenerationalZ), LowPause::on(21, Mode::Shenandoah)];
    collectors.iter().flatten().for_each(|it| share(&it.jdk, &it.flags()));
}

#[test]
#[ignore = "takes minutes"]
fn commands_at_once_answer_every_time() {
    for _ in 0..common::setting("RUNS", 10) {
        common::releases(&[8, 17, 21, 25, 27]).iter().for_each(|it| share(it, &["-XX:+UseG1GC"]));
        let collectors = LowPause::all().into_iter().filter(|it| !it.has_compact_headers);
        collectors.for_each(|it| share(&it.jdk, &it.flags()));
    }
}
