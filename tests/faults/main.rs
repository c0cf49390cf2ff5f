//! Faults on real JVMs. After each, the JVM runs on and what was written can be read.
//! `docs/safety.md` lists them.

#[path = "../common/mod.rs"]
mod common;

mod clients;
mod disk;
mod endings;
mod memory;
mod panics;
mod plan;

use std::fs;
use std::path::Path;

use common::{Java, Jdk, Jvm, hookspot, wait_for};
use hookspot::recording::Recording;
use plan::*;
use serde_json::Value;

/// Without `native`, through which the JVM's own calls would look to the shim like the agent's.
const ALL_PROBES: &str = "probes=heap+marking+touched+compiles+inline-caches+barriers+allocations";

/// `Churn` on G1, recording to `a.hks` unless `options` say otherwise.
fn churn(jdk: &Jdk, options: &str) -> Java {
    bare(jdk).agent(&format!("file=a.hks,{options}"))
}

fn bare(jdk: &Jdk) -> Java {
    jdk.java("Churn").flags(["-Xmx64m", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1"])
}

fn ready(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

fn with_shim(java: Java) -> (Jvm, Plan) {
    let (java, plan) = Plan::preload(java);
    let jvm = ready(java);
    // The hooks for an `OutOfMemoryError` go in a tenth of a second late, and a fault would stop those too.
    std::thread::sleep(std::time::Duration::from_millis(200));
    (jvm, plan)
}

/// For what does not depend on the release.
fn any_jdk() -> Jdk {
    common::jdk(21).unwrap_or_else(|| common::jdks().remove(0))
}

fn old_and_new() -> Vec<Jdk> {
    Some(common::releases(&[8, 25])).filter(|it| !it.is_empty()).unwrap_or_else(|| vec![any_jdk()])
}

/// It also waits for the writer thread, up to a second.
#[track_caller]
fn status(jvm: &Jvm) -> Value {
    hookspot(["status", &jvm.pid(), "--json"]).json()
}

#[track_caller]
fn probe(jvm: &Jvm, name: &str) -> Value {
    let status = status(jvm);
    status["probes"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

/// Waits for a probe to go off, and gives the reason.
#[track_caller]
fn await_off(jvm: &Jvm, name: &str) -> String {
    wait_for("the probe to go off", || {
        let probe = probe(jvm, name);
        probe["reason"].as_str().filter(|_| probe["on"] == false).map(Into::into)
    })
}

/// Has the program collect, and waits until the census is written.
#[track_caller]
fn collect(jvm: &mut Jvm) {
    let number = |jvm: &Jvm| status(jvm)["last_census"]["number"].as_u64();
    let before = number(jvm);
    jvm.ask("gc");
    wait_for("a census", || (number(jvm) > before).then_some(()));
}

/// Checks that each census in a recording is exact for the planted objects, and gives their numbers.
#[track_caller]
fn censuses(path: impl AsRef<Path>) -> Vec<u64> {
    let path = path.as_ref();
    let recording = Recording::open(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    for snapshot in recording.snapshots() {
        let census = recording.census(snapshot).unwrap();
        let seeds = census.classes.iter().find(|class| class.name == "Churn$Seed");
        assert_eq!(seeds.map(|seeds| seeds.instances), Some(12_345), "{snapshot:?}");
        assert_eq!(snapshot.summary.mismatch, None);
    }
    recording.snapshots().iter().map(|snapshot| snapshot.number).collect()
}

/// As [`censuses`], for a file that must have no damage at all.
#[track_caller]
fn whole_censuses(path: impl AsRef<Path>) -> Vec<u64> {
    let numbers = censuses(&path);
    assert_eq!(Recording::open(path).unwrap().warnings(), [""; 0]);
    numbers
}

/// Checks that the JVM still collects and ends well, and gives the agent's lines.
#[track_caller]
fn survives(jvm: &mut Jvm) -> Vec<String> {
    jvm.ask("gc");
    let output = jvm.finish();
    output.success();
    assert!(!output.stderr.contains("panicked"), "{output}");
    output.complaints().into_iter().map(Into::into).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
fn assert_one_line(lines: &[String], part: &str) {
    assert!(matches!(lines, [line] if line.contains(part)), "expected one {part:?}: {lines:#?}");
}
