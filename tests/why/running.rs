//! A program that changes its largest structures while their graph is taken.

use std::time::Instant;

use crate::common::{self, hookspot, setting};
use crate::{bytes, program, started, why};

/// `RUNS` (5) sets the number of runs on each JDK. One in twenty may fall short.
#[test]
fn a_resized_map_and_a_copied_list_keep_their_bytes() {
    let (runs, holders) = (setting("RUNS", 5), ["Changing.map", "Changing.listeners"]);
    for jdk in common::sample(&[8, 21]) {
        let start =
            |is_busy| started(program(&jdk, "Changing", &[]).unwrap().flag("-Xmn8m"), is_busy);
        let still = why(&start(false), &[]);
        let mut jvm = start(true);
        let began = Instant::now();
        hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
        let duration = began.elapsed().as_millis() as usize;
        let shares = Vec::from_iter((0..runs).map(|run| {
            // The map is resized at another moment of each run.
            jvm.ask("reset");
            jvm.ask(&format!("grow {}", duration * (2 * run + 1) / (2 * runs)));
            let answer = why(&jvm, &[]);
            holders.map(|holder| {
                let found = answer.owners().iter().find(|owner| owner["holder"] == holder);
                found.map_or(0, bytes) * 1000 / bytes(still.owner(holder))
            })
        }));
        println!("{jdk}: thousandths of {holders:?}: {shares:?}");
        let short = shares.iter().filter(|shares| shares.iter().any(|&share| share < 980)).count();
        assert!(short <= runs / 20, "{jdk}: {shares:?}");
    }
}
