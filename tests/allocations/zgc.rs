//! Generational ZGC's young marking takes weak handles for strong, which must not show.

use common::{LowPause, Mode, wait_for};

use super::*;

fn collectors() -> impl Iterator<Item = LowPause> {
    [21, 25, 27].into_iter().filter_map(|release| LowPause::on(release, Mode::GenerationalZ))
}

/// Its young objects stay young for long, and are collected every so many seconds.
fn java(collector: &LowPause, program: &str, megabytes: u32, seconds: f64) -> Java {
    let flags =
        ["-XX:+UnlockDiagnosticVMOptions", "-XX:ZTenuringThreshold=14", "-Xlog:gc+heap:heap.log"];
    let interval = format!("-XX:ZCollectionIntervalMinor={seconds}");
    collector.java(program, megabytes).flags(flags).flag(interval)
}

/// The megabytes that each young collection has found alive.
fn young_live(jvm: &Jvm) -> Vec<u32> {
    let log = std::fs::read_to_string(jvm.file("heap.log")).unwrap();
    let rows = log.lines().filter_map(|line| line.split_once(" y: ")?.1.split_once("Live:"));
    rows.filter_map(|(_, row)| row.split_once('M')?.0.rsplit(' ').next()?.parse().ok()).collect()
}

/// Waits for so many more young collections, and gives the most that one of them has found alive.
fn most_young_live(jvm: &Jvm, collections: usize) -> u32 {
    let before = young_live(jvm).len();
    let most = || young_live(jvm).get(before..before + collections)?.iter().copied().max();
    wait_for("young collections", most)
}

#[test]
fn a_dead_sample_keeps_no_queue_alive_in_a_nearly_full_heap() {
    // The queue has 0.4 MB, and 2 MB pass through it between two collections. None of it grows old.
    let flags = ["-Dstock=170000", "-Dsize=1000", "-Dparcels=10000", "-Dyoung=true"];
    for collector in collectors() {
        let run = |is_probed: bool| {
            let jvm = ready(java(&collector, "Conveyor", 256, 0.2).flags(flags));
            if is_probed {
                attach(&jvm, &[]);
            }
            let live = most_young_live(&jvm, 10);
            let log = std::fs::read_to_string(jvm.file("gc.log")).unwrap();
            (live, log.rsplit("System.gc").next().unwrap().matches("Allocation Stall (").count())
        };
        let (probed, alone) = std::thread::scope(|scope| {
            let alone = scope.spawn(|| run(false));
            (run(true), alone.join().unwrap())
        });
        println!("{collector}: megabytes and stalls: {probed:?}, and alone {alone:?}");
        assert!(probed.0 <= alone.0 + 2 && probed.1 <= alone.1, "{collector}");
    }
}

#[test]
fn samples_outlive_young_collections_with_their_objects() {
    for collector in collectors() {
        // One young marking follows another, so the graph's pause mostly finds the samples hidden.
        let mut jvm = ready(java(&collector, "Allocating", 512, 0.01));
        attach(&jvm, FINE);
        jvm.ask("gc");
        jvm.ask("keep");
        jvm.ask("drop");
        most_young_live(&jvm, 3);
        let sampled = Sampled::of(&jvm, "on ZGC");
        // Without compressed references, the first kind is larger than the program reckons.
        KEPT[1..].iter().for_each(|&kept| sampled.assert_kept(kept, TOLERANCE));
        assert!(sampled.at("small").len() > 800, "{collector}");
        assert!(sampled.at("doomed").is_empty(), "{collector}");
        jvm.finish().assert_quiet();
    }
}
