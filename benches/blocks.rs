//! What it costs a JVM to add `malloc`'s blocks to its graph, for each resident GB of them.
//!
//! `cargo bench --bench blocks`. A graph of the same idle program with no such blocks is the peer.
//! `MEGABYTES` sets how much it has, and `ROUNDS` the turns.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;

use std::time::Instant;

use common::{Jdk, Jvm, hookspot, setting};
use figures::{pairwise, show, turns};

/// The bytes of a block, and how many of its words point to other blocks.
const SHAPES: [(usize, usize); 3] = [(65_000, 0), (1000, 1), (200, 2)];

fn started(jdk: &Jdk, megabytes: usize, (size, pointers): (usize, usize)) -> Jvm {
    let java = jdk.java("benches/Filled.java").flags(["-XX:+UseG1GC", "-Xmx64m"]);
    let mut jvm = java.args([megabytes, size, pointers].map(|it| it.to_string())).start();
    jvm.expect("ready");
    jvm
}

/// The JVM's processor time.
fn dump(jvm: &Jvm) -> f64 {
    let before = jvm.cpu_seconds();
    hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
    jvm.cpu_seconds() - before
}

fn main() {
    println!("{}", figures::LEGEND);
    let (megabytes, rounds) = (setting("MEGABYTES", 1000), setting("ROUNDS", 5));
    let gigabytes = megabytes as f64 / 1000.0;
    for jdk in common::releases(&[21]) {
        for shape @ (size, pointers) in SHAPES {
            println!(
                "\n## {megabytes} MB in blocks of {size} bytes, with {pointers} pointers each"
            );
            let jvms = [megabytes, 0].map(|it| started(&jdk, it, shape));
            let [full, empty] = turns(rounds, |which| dump(&jvms[which]));
            let each = Vec::from_iter(
                pairwise(&full, &empty, |a, b| a - b).iter().map(|it| it / gigabytes),
            );
            show("seconds of the JVM's CPU for each GB", &each, "at most 1");
            show("seconds for the graph without them", &empty, "");
            let (file, start) = (jvms[0].file("a.hkg"), Instant::now());
            hookspot(["why", &file]).success();
            show("seconds of `why FILE`", &[start.elapsed().as_secs_f64()], "");
            show("MB in the file", &[std::fs::metadata(file).unwrap().len() as f64 / 1e6], "");
        }
    }
}
