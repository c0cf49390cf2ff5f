//! The look at the whole process: its processor time for each resident GB outside the heap, and how long it makes
//! a thread wait that maps and allocates memory. The peer is `malloc_info`, which takes `malloc`'s locks.
//!
//! `cargo bench --bench process [look|series]`. `RUNS` sets the rounds, and `MEGABYTES` the memory.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;
#[path = "../tests/native/mod.rs"]
mod native;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, sleep};
use std::time::Duration;

use common::{Jdk, Jvm, hookspot, setting};

/// Each has the bytes of its blocks, and keeps one in so many.
const SHAPES: [(&str, u32, u32); 3] = [
    ("large blocks", 1 << 20, 1),
    ("200-byte blocks, half free", 200, 2),
    ("56-byte blocks, half free", 56, 2),
];

/// The neighbour's longest wait during `work`, in milliseconds.
fn longest_wait(jvm: &Jvm, work: impl FnOnce()) -> f64 {
    let waits = || fs::read_to_string(jvm.file("stalls")).unwrap();
    let seen = waits().lines().count();
    work();
    // The neighbour logs a wait when it is over.
    sleep(Duration::from_millis(2));
    waits().lines().skip(seen).filter_map(|it| it.parse().ok()).fold(0.0, f64::max) / 1e3
}

/// The folder in `/proc` of the JVM's thread with that name.
fn task(jvm: &Jvm, name: &str) -> Option<PathBuf> {
    let tasks = fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
    let is_it =
        |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|it| it.trim() == name);
    tasks.map(|task| task.path()).find(is_it)
}

fn cpu_seconds(task: &Path) -> f64 {
    let times = fs::read_to_string(task.join("schedstat")).unwrap();
    times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

/// The processor seconds and the longest wait for the rows, and then the same for the whole graph. The rows
/// are all that the client's thread has done when the thread that asks for the collection starts.
fn dump(jvm: &Jvm) -> [f64; 4] {
    let (before, command) =
        (jvm.cpu_seconds(), ["dump".into(), jvm.pid(), "-o".into(), jvm.file("a.hkg")]);
    let (mut seconds, mut wait) = (0.0, 0.0);
    let whole_wait = longest_wait(jvm, || {
        let dumping = thread::spawn(|| hookspot(command));
        wait = longest_wait(jvm, || {
            while task(jvm, "hookspot-census").is_none() {
                assert!(!dumping.is_finished(), "the graph was taken unseen");
                sleep(Duration::from_millis(2));
            }
            seconds = cpu_seconds(&task(jvm, "hookspot-client").unwrap());
        });
        dumping.join().unwrap().success();
    });
    [seconds, wait, jvm.cpu_seconds() - before, whole_wait]
}

fn main() {
    let Some(jdk) = common::jdk(21) else { return };
    println!("{}", figures::LEGEND);
    if figures::is_wanted("look") {
        look(&jdk);
    }
    if figures::is_wanted("series") {
        series(&jdk);
    }
}

/// What the readings cost a JVM that does nothing, beside what that JVM costs anyway.
fn series(jdk: &Jdk) {
    let java =
        jdk.java("Resident").flags(["-XX:+UseG1GC", "-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch"]);
    let mut jvm = java.agent("file=a.hks").start();
    jvm.expect("ready");
    let writer = task(&jvm, "hookspot-writer").unwrap();
    let read = || {
        let ours = cpu_seconds(&writer) * 1e3;
        [
            ours,
            jvm.cpu_seconds() * 1e3 - ours,
            fs::metadata(jvm.file("a.hks")).unwrap().len() as f64,
        ]
    };
    sleep(Duration::from_secs(20));
    let [ours, theirs, bytes] = figures::rounds(setting("RUNS", 7), || {
        let before = read();
        sleep(Duration::from_secs(62));
        let after = read();
        [0, 1, 2].map(|at| after[at] - before[at])
    });
    println!("\nAn idle JVM with 2 GiB of heap resident, in 62 s");
    figures::show("the writer, CPU ms", &ours, "");
    figures::show("all other threads, CPU ms", &theirs, "");
    figures::show("bytes recorded", &bytes, "");
}

fn look(jdk: &Jdk) {
    let (runs, megabytes, folder) =
        (setting("RUNS", 7), setting("MEGABYTES", 1000), native::scratch());
    let library =
        native::compile("tests/native/neighbour.c", folder.path().join("neighbour.so"), &[]);
    for (shape, bytes, every) in SHAPES {
        // With one arena, the neighbour needs the lock of the one that has the blocks.
        let java =
            jdk.java("Resident").flags(["-XX:+UseG1GC", "-Xmx1g"]).env("MALLOC_ARENA_MAX", "1");
        let mut jvm =
            java.env("LD_PRELOAD", &library).env("STALLS", "stalls").agent("graph-at=off").start();
        jvm.expect("ready");
        let empty = figures::rounds(runs, || dump(&jvm));
        jvm.ask(&format!("fragments {megabytes} {bytes} {every}"));
        let full = figures::rounds(runs, || dump(&jvm));
        let process = hookspot(["why", &jvm.file("a.hkg"), "--json"]).json()["process"].take();
        let parts = process["parts"].as_array().unwrap().iter();
        let of_malloc = parts.filter(|it| it["kind"].as_str().unwrap().starts_with("malloc"));
        let gigabytes =
            of_malloc.map(|it| it["resident_bytes"].as_f64().unwrap()).sum::<f64>() / 1e9;
        let peer = || [longest_wait(&jvm, || drop(jvm.jcmd("System.native_heap_info")))];
        let [peer] = figures::rounds(runs, peer);

        println!("\n{gigabytes:.2} GB in {shape}");
        for (what, at) in [("the rows", 0), ("all of `dump`", 2)] {
            let each = Vec::from_iter(
                figures::excess(&full[at], &empty[at]).iter().map(|it| it / gigabytes),
            );
            figures::show(&format!("{what}, CPU seconds for each GB"), &each, "at most 1");
            figures::show(&format!("{what}, the longest wait in ms"), &full[at + 1], "");
        }
        figures::show("malloc_info, the longest wait in ms", &peer, "");
    }
}
