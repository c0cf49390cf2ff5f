//! The look at the whole process: its processor time for each resident GB outside the heap, and how long it makes
//! a thread wait that maps and allocates memory. The peer is the JVM's own trim, which takes `malloc`'s locks.
//!
//! `cargo bench --bench process`. `RUNS` sets the rounds, and `MEGABYTES` the memory.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;
#[path = "../tests/native/mod.rs"]
mod native;

use std::fs;

use common::{Jvm, hookspot, setting};

/// Each has the bytes of its blocks, and keeps one in so many.
const SHAPES: [(&str, u32, u32); 3] = [
    ("large blocks", 1 << 20, 1),
    ("200-byte blocks, half free", 200, 2),
    ("56-byte blocks, half free", 56, 2),
];

/// The JVM's processor seconds during `work`, and the neighbour's longest wait in milliseconds.
fn measure(jvm: &Jvm, work: impl FnOnce()) -> [f64; 2] {
    let waits = || fs::read_to_string(jvm.file("stalls")).unwrap();
    let (seen, before) = (waits().lines().count(), jvm.cpu_seconds());
    work();
    let seconds = jvm.cpu_seconds() - before;
    let longest = waits().lines().skip(seen).filter_map(|it| it.parse().ok()).fold(0.0, f64::max);
    [seconds, longest / 1e3]
}

fn main() {
    let Some(jdk) = common::jdk(21) else { return };
    let (runs, megabytes, folder) =
        (setting("RUNS", 7), setting("MEGABYTES", 1000), native::scratch());
    let library =
        native::compile("tests/native/neighbour.c", folder.path().join("neighbour.so"), &[]);
    println!("{}", figures::LEGEND);
    for (shape, bytes, every) in SHAPES {
        // With one arena, the neighbour needs the lock of the one that has the blocks.
        let java =
            jdk.java("Resident").flags(["-XX:+UseG1GC", "-Xmx1g"]).env("MALLOC_ARENA_MAX", "1");
        let mut jvm = java.env("LD_PRELOAD", &library).env("STALLS", "stalls").start();
        jvm.expect("ready");
        let dump = |jvm: &Jvm| {
            measure(jvm, || {
                hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
            })
        };
        let [empty, _] = figures::rounds(runs, || dump(&jvm));
        jvm.ask(&format!("fragments {megabytes} {bytes} {every}"));
        let [full, waits] = figures::rounds(runs, || dump(&jvm));
        let process = hookspot(["why", &jvm.file("a.hkg"), "--json"]).json()["process"].take();
        let parts = process["parts"].as_array().unwrap().iter();
        let of_malloc = parts.filter(|it| it["kind"].as_str().unwrap().starts_with("malloc"));
        let gigabytes =
            of_malloc.map(|it| it["resident_bytes"].as_f64().unwrap()).sum::<f64>() / 1e9;
        let [_, trims] =
            figures::rounds(runs, || measure(&jvm, || drop(jvm.jcmd("System.trim_native_heap"))));

        println!("\n{gigabytes:.2} GB in {shape}");
        let each = Vec::from_iter(figures::excess(&full, &empty).iter().map(|it| it / gigabytes));
        figures::show("dump, CPU seconds for each GB", &each, "at most 1");
        figures::show("dump, the longest wait in ms", &waits, "");
        figures::show("trim, the longest wait in ms", &trims, "");
    }
}
