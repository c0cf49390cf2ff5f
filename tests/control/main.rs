//! The agent in real JVMs: the ways in, the control channel, and the commands that use it.

#[path = "../common/mod.rs"]
mod common;

mod channel;
mod commands;
mod companions;
mod containers;
mod cramped;
mod failures;
mod graphs;
mod install;
mod jdk_variants;
mod memory_limits;
mod parsers;
mod refusals;
mod self_test;
mod sharing;
mod snapshots;
mod switching;
mod tracing;
mod ways_in;

use std::fs;

use common::{Java, Jdk, Jvm, hookspot};
use hookspot::recording::{Recording, Snapshot};
use serde_json::Value;

/// How many `Planted$Seed` the program keeps alive.
const SEEDS: u64 = 12_345;

fn planted(jdk: &Jdk) -> Java {
    planted_on(jdk, "G1")
}

fn planted_on(jdk: &Jdk, collector: &str) -> Java {
    let flags = ["-Xmx64m", "-XX:TieredStopAtLevel=1", "-XX:+UnlockExperimentalVMOptions"];
    jdk.java("Planted").flags(flags).flag(format!("-XX:+Use{collector}GC"))
}

fn ready(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

/// For what does not depend on the release.
fn any_jdk() -> Jdk {
    common::jdk(21).unwrap_or_else(|| common::jdks().remove(0))
}

/// The oldest and the newest, whose attach protocols and start-up differ most.
fn old_and_new() -> Vec<Jdk> {
    Some(common::releases(&[8, 25]))
        .filter(|jdks| !jdks.is_empty())
        .unwrap_or_else(|| vec![any_jdk()])
}

/// Runs a command that must succeed, on a JVM.
#[track_caller]
fn command(name: &str, jvm: &Jvm, rest: &[&str]) -> String {
    hookspot([name, &jvm.pid()].iter().chain(rest)).success().into()
}

#[track_caller]
fn json(name: &str, jvm: &Jvm, rest: &[&str]) -> Value {
    hookspot([name, &jvm.pid(), "--json"].iter().chain(rest)).json()
}

/// The item of a JSON array whose `name` is this.
#[track_caller]
fn named<'a>(items: &'a Value, name: &str) -> &'a Value {
    let found = items.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {items}"))
}

/// Checks that every census of a recording is exact for the planted population, and gives them.
#[track_caller]
fn exact_censuses(path: &str) -> Vec<Snapshot> {
    let recording = Recording::open(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    for snapshot in recording.snapshots() {
        let census = recording.census(snapshot).unwrap();
        let seeds = census.classes.iter().find(|class| class.name == "Planted$Seed");
        let seeds = seeds.map(|seeds| (seeds.instances, seeds.bytes));
        assert_eq!(seeds, Some((SEEDS, SEEDS * 24)), "{snapshot:?}");
        assert_eq!(snapshot.summary.mismatch, None);
    }
    recording.snapshots().into()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

fn names_in(folder: impl AsRef<std::path::Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().flatten();
    let mut names: Vec<_> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

fn recordings_in(jvm: &Jvm) -> Vec<String> {
    names_in(jvm.dir()).into_iter().filter(|name| name.ends_with(".hks")).collect()
}

fn agent_threads(pid: u32) -> Vec<String> {
    let name = |task| fs::read_to_string(format!("/proc/{pid}/task/{task}/comm")).ok();
    let names = names_in(format!("/proc/{pid}/task")).into_iter().filter_map(name);
    let mut names: Vec<_> = names.filter(|name| name.starts_with("hookspot")).collect();
    names.sort();
    names.iter().map(|name| name.trim().into()).collect()
}

/// What its open descriptors lead to.
fn descriptors(pid: u32) -> Vec<String> {
    let target = |fd| fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok();
    let targets = names_in(format!("/proc/{pid}/fd")).into_iter().filter_map(target);
    targets.map(|target| target.display().to_string()).collect()
}

fn socket_of(jvm: &Jvm) -> std::path::PathBuf {
    let folder = std::path::PathBuf::from(format!("/proc/{}", jvm.id()));
    std::path::Path::new("/tmp").join(hookspot::agent::control::socket::name(&folder, jvm.id()))
}

fn is_root() -> bool {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}
