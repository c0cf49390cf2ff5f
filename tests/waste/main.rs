//! `hookspot waste`. The oracle is the JVM's own histogram, before and after a cure.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod hashes;
mod planted;

use common::{Jdk, Jvm};
use serde_json::Value;

/// These releases, or all three that differ most in their layouts if `HOOKSPOT_JDKS` is set.
fn jdks(usual: &[u32]) -> Vec<Jdk> {
    common::releases(if std::env::var_os("HOOKSPOT_JDKS").is_some() { &[8, 21, 27] } else { usual })
}

fn start(jdk: &Jdk, flags: &[&str]) -> Jvm {
    let java = jdk.java("Wasteful").flags(["-Xmx256m", "-XX:TieredStopAtLevel=1"]);
    let is_chosen = flags.iter().any(|flag| flag.ends_with("GC"));
    let java = java.flags((!is_chosen).then_some("-XX:+UseG1GC"));
    let mut jvm = java.flag("-XX:MarkSweepDeadRatio=0").flags(flags).start();
    jvm.expect("ready");
    jvm
}

/// What `jcmd` counts after a full GC, but for the classes that only pad the heap.
fn live_bytes(jvm: &Jvm) -> u64 {
    let histogram = jvm.jcmd("GC.class_histogram");
    let rows = histogram.lines().filter(|line| line.contains(':') && !line.contains("vm.Filler"));
    rows.filter_map(|row| row.split_whitespace().nth(2)?.parse::<u64>().ok()).sum()
}

fn findings(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["findings"].as_array().unwrap().iter()
}

/// The sum of the findings that have one of those holders and kinds.
fn wasted(answer: &Value, wanted: &[(&str, &str)]) -> u64 {
    let is_wanted = |it: &&Value| wanted.iter().any(|w| it["holder"] == w.0 && it["kind"] == w.1);
    findings(answer).filter(is_wanted).map(|it| it["wasted_bytes"].as_u64().unwrap()).sum()
}

#[track_caller]
fn assert_within(percent: u64, promised: u64, saved: u64, what: &str) {
    println!("{what}: {promised} promised, {saved} saved");
    let is_near = 100 * promised.abs_diff(saved) <= percent * saved;
    assert!(saved > 0 && is_near, "{what}: {promised} bytes were promised, and {saved} saved");
}
