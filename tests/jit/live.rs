//! Attaching, switching, following, and what happens at the probes' limits.

use std::fs::{self, File};

use serde_json::Value;

use crate::common::{self, H2, Jdk, Jvm, hookspot, hookspot_command, wait_for};
use crate::{FILE, KNOWN_SITES, events, finished, number, subject, with_probes};

const PROBES: [&str; 3] = ["touched", "compiles", "inline-caches"];

fn attach(jvm: &Jvm) {
    let probes = PROBES.join("+");
    hookspot(["attach", &jvm.pid(), "--probes", &probes, "--file", &jvm.file(FILE)]).assert_quiet();
}

fn switch(jvm: &Jvm, verb: &str) {
    hookspot([verb, &jvm.pid()].iter().chain(&PROBES)).assert_quiet();
}

/// Whether a method is touched, and the notes.
fn touched(target: &str, method: &str) -> (Option<String>, String) {
    let json = hookspot(["touched", target, "--json", "--method", method]).json();
    (json["methods"][0]["evidence"].as_str().map(Into::into), json["notes"].to_string())
}

/// A collector that unloads classes beside the program, where the release has one.
fn concurrent_collector(jdk: &Jdk) -> &'static [&'static str] {
    match jdk.release {
        ..=10 => &["-XX:+UseConcMarkSweepGC", "-XX:+ExplicitGCInvokesConcurrent"],
        11..=16 => &["-XX:+UseG1GC", "-XX:+ExplicitGCInvokesConcurrent"],
        _ => &["-XX:+UseZGC"],
    }
}

#[test]
fn each_probe_is_attached_and_switched_while_classes_unload() {
    for jdk in common::jdks() {
        let java = subject(&jdk).flags(KNOWN_SITES).flags(concurrent_collector(&jdk));
        let mut jvm = java.args(["first", "churn"]).start();
        jvm.expect("ready");
        let pid = &jvm.pid();
        attach(&jvm);

        ["second", "square", "circle"].iter().for_each(|command| drop(jvm.ask(command)));
        let (evidence, notes) = touched(pid, "*Known::first");
        assert_eq!(evidence.as_deref(), Some("scan"), "{jdk}");
        assert!(notes.contains("may have missed"), "{jdk}: {notes}");
        assert_eq!(touched(pid, "*Known::second").0.as_deref(), Some("counters"), "{jdk}");
        assert_eq!(touched(pid, "*Known::third").0, None, "{jdk}");
        let compiled = events(&["compiles", pid, "--method", "JitSubject::site"]);
        assert!(compiled[0]["queue_us"].is_u64() && compiled[0]["total_size"].is_u64(), "{jdk}");
        let changes = events(&["inline-caches", pid, "--method", "*Circle::area"]);
        assert_eq!(changes[0]["state"], "megamorphic", "{jdk}");
        wait_for("transitions in classes that come and go", || {
            (events(&["inline-caches", pid, "--method", "*Passing::work"]).len() > 30).then_some(())
        });

        switch(&jvm, "disable");
        ["third", "loop"].iter().for_each(|command| drop(jvm.ask(command)));
        let (evidence, notes) = touched(pid, "*Known::third");
        assert!(evidence.is_none() && notes.contains("switched off"), "{jdk}: {notes}");
        for verb in ["enable", "disable"].repeat(4).into_iter().chain(["enable"]) {
            switch(&jvm, verb);
        }
        jvm.ask("guarded");
        assert_eq!(touched(pid, "*Known::third").0.as_deref(), Some("scan"), "{jdk}");
        assert!(!events(&["compiles", pid, "--method", "*Hot::guarded"]).is_empty(), "{jdk}");
        for command in ["compiles", "inline-caches"] {
            assert_eq!(events(&[command, pid, "--method", "*Hot::step"]).len(), 0, "{jdk}");
        }

        hookspot(["detach", pid]).assert_quiet();
        jvm.ask("calm");
        jvm.finish().assert_quiet();
        assert!(touched(&jvm.file(FILE), "*Passing::work").0.is_some(), "{jdk}");
    }
}

#[test]
fn a_server_under_load_is_attached_to_and_switched() {
    for jdk in common::releases(&[11, 25]) {
        let Some(mut h2) = H2::start(&jdk, |java| java) else { return };
        h2.begin_load(4, u32::MAX >> 1);
        attach(&h2.server);
        let pid = h2.server.pid();
        for _ in 0..3 {
            let count = |command| events(&[command, &pid, "--method", "org.h2.*"]).len();
            let before = ["compiles", "inline-caches"].map(count);
            wait_for("more of H2 to be compiled", || {
                (count("compiles") > before[0] && count("inline-caches") > before[1]).then_some(())
            });
            switch(&h2.server, "disable");
            switch(&h2.server, "enable");
        }
        assert!(touched(&pid, "org.h2.command.Parser").0.is_some(), "{jdk}");
        hookspot(["detach", &pid]).assert_quiet();
        h2.stop_load();
        h2.server.finish().assert_quiet();
    }
}

#[test]
fn touched_is_refused_late_if_the_interpreter_does_not_count() {
    let mut jvm = subject(&common::jdks()[0]).flag("-Xint").start();
    jvm.expect("ready");
    let output = hookspot(["attach", &jvm.pid(), "--probes", "touched", "--file", &jvm.file(FILE)]);
    assert!(output.failure().contains("start it with --probes touched"), "{output}");
    jvm.ask("first");
}

fn values(rows: &[(&str, i64)]) -> String {
    rows.iter()
        .map(|(name, value)| format!("[[value]]\nname = '{name}'\nvalue = {value}\n"))
        .collect()
}

#[test]
fn what_a_full_buffer_drops_is_counted_exactly() {
    let Some(jdk) = common::jdk(25) else { return };
    let table = values(&[
        ("compiles-capacity", 1),
        ("inline-caches-capacity", 1),
        ("touched-name-bytes", 5000),
    ]);
    let java = with_probes(&jdk, &format!("{},table=small.toml", PROBES.join("+")));
    let java = java.with_file("small.toml", table).args(["library"]);
    let logs =
        ["-Xlog:inlinecache=trace:file=ic.log:none", "-Xlog:jit+compilation=debug:file=jit.log"];
    let (jvm, _) = finished(java.flag("-Xbatch").flags(logs));
    let file = jvm.file(FILE);

    for (command, list, log) in
        [("inline-caches", "transitions", "ic.log"), ("compiles", "compiles", "jit.log")]
    {
        let log = fs::read_to_string(jvm.file(log)).unwrap();
        let is_event = |line: &&str| line.contains("C@") || line.ends_with(" bytes)");
        let output = hookspot([command, &file, "--json"]);
        let (json, logged) = (output.json(), log.lines().filter(is_event).count());
        let dropped = number(&json["missing"], "dropped");
        assert_eq!(json[list].as_array().unwrap().len() + dropped as usize, logged, "{command}");
        assert_eq!(output.stderr.contains(&format!("{dropped} events were dropped")), dropped > 0);
        assert!(dropped > 0 || command == "compiles", "transitions come in bursts");
    }
    let output = hookspot(["touched", &file]);
    assert!(output.success().len() < 6000 && output.stderr.contains("methods were dropped"));
}

#[test]
fn a_wrong_private_offset_is_not_trusted() {
    let Some(jdk) = common::jdk(17) else { return };
    let table = values(&[("compiles-is-success", 3), ("inline-caches-selected-method", 32)]);
    let options = format!("probes=compiles+inline-caches,table=wrong.toml,file={FILE}");
    let java = subject(&jdk).agent(&options).with_file("wrong.toml", table).flags(KNOWN_SITES);
    let mut jvm = java.args(["square", "circle"]).start();
    let output = jvm.finish();
    output.success();
    assert!(output.stderr.contains("the compiles probe is off: this JVM's CompileTask is not"));

    let json = hookspot(["inline-caches", &jvm.file(FILE), "--json"]).json();
    let transitions = json["transitions"].as_array().unwrap();
    assert!(number(&json["missing"], "dropped") > 0 && !transitions.is_empty());
    assert!(transitions.iter().all(|it| it["state"] != "megamorphic"));
}

#[test]
fn follow_streams_each_task_once_and_ends_with_the_process() {
    let mut jvm =
        with_probes(&common::jdks()[0], "compiles").flag("-Xbatch").args(["loop"]).start();
    jvm.expect("ready");
    let printed = jvm.file("followed");
    let mut follower = hookspot_command()
        .args(["compiles", &jvm.pid(), "--follow", "--json"])
        .stdout(File::create(&printed).unwrap())
        .spawn()
        .unwrap();
    let text = || fs::read_to_string(&printed).unwrap();
    wait_for("the earlier tasks", || text().contains("Hot::loop").then_some(()));
    jvm.ask("guarded");
    wait_for("a later task", || text().contains("Hot::guarded").then_some(()));
    jvm.ask("square");

    for verb in ["disable", "enable"] {
        hookspot([verb, &jvm.pid(), "compiles-finish"]).assert_quiet();
    }
    assert!(hookspot(["compiles", &jvm.pid()]).stderr.contains("a hook was off"));
    jvm.finish().assert_quiet();
    assert!(wait_for("the follower to end", || follower.try_wait().unwrap()).success());
    let followed: Vec<Value> = text().lines().map(|line| line.parse().unwrap()).collect();
    let all = hookspot(["compiles", &jvm.file(FILE), "--json"]).json();
    assert_eq!(&followed, all["compiles"].as_array().unwrap());
}
