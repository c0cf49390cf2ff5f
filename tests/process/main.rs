//! The memory of the whole process, against the kernel's figures and the JVM's own tracking.

#[path = "../common/mod.rs"]
mod common;
#[path = "../native/mod.rs"]
mod native;

mod cases;
mod series;
mod tracking;

use common::{Java, Jvm, hookspot};
use serde_json::Value;

const MIB: u64 = 1 << 20;

fn resident(jdk: &common::Jdk) -> Java {
    jdk.java("Resident").flags(["-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Xms16m", "-Xmx128m"])
}

fn ready(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

/// `process` in the answer of `why`, whose rows must add up.
fn look(target: &str) -> Value {
    let process = hookspot(["why", target, "--json", "--allow-pause"]).json()["process"].take();
    let parts = process["parts"].as_array().unwrap().iter().map(|it| number(&it["resident_bytes"]));
    let sum = parts.sum::<u64>() + number(&process["unclassified_bytes"]);
    assert_eq!(sum, number(&process["resident_bytes"]), "{process:#}");
    process
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn row<'a>(process: &'a Value, kind: &str) -> &'a Value {
    let mut parts = process["parts"].as_array().unwrap().iter();
    parts.find(|it| it["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in {process:#}"))
}

#[track_caller]
fn part(process: &Value, kind: &str) -> u64 {
    number(&row(process, kind)["resident_bytes"])
}

fn kernels_resident(jvm: &Jvm) -> u64 {
    let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", jvm.id())).unwrap();
    rollup.lines().find_map(|line| kilobytes(line, "Rss:")).unwrap()
}

/// The bytes in a line such as `Rss: 4 kB`.
fn kilobytes(line: &str, key: &str) -> Option<u64> {
    Some(line.strip_prefix(key)?.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}

#[track_caller]
fn assert_near(what: &str, found: u64, expected: u64, margin: u64) {
    assert!(found.abs_diff(expected) <= margin, "{what}: {found}, and not {expected}");
}
