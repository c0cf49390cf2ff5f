//! The cost of a census, beside no agent, `jcmd GC.class_histogram` and JFR's object count.
//!
//! `cargo bench --bench heap [-- PART…]`, where a part is `cycle`, `low-pause`, `why`, `marker`, `crowded`, `waste`,
//! `full-gc`, `collectors`, `scaling`, `memory` or `start-up`. `HOOKSPOT_JDKS=21` narrows the JDKs from 8, 21
//! and 25. `ROUNDS`, `OBJECTS` and `ORDER` (`allocation` or `shuffled`; both) set the rest.
//!
//! Within a round the peers take turns on one JVM and one heap; "no agent" is that JVM, detached.

#[path = "../../tests/common/mod.rs"]
mod common;
#[path = "../figures/mod.rs"]
mod figures;
mod subject;
#[path = "../usage/mod.rs"]
mod usage;
mod why;

use std::hint::black_box;
use std::time::Instant;

use common::{Jdk, LowPause, releases, setting};
use figures::{LEGEND, excess, is_wanted, ratio, rounds, show, turns};
use subject::{G1, Subject};

fn main() {
    let objects = setting("OBJECTS", 24_000_000);
    let orders = ["allocation", "shuffled"].into_iter();
    let orders = orders.filter(|&order| std::env::var("ORDER").ok().is_none_or(|it| it == order));
    println!("{LEGEND}");
    if is_wanted("low-pause") {
        LowPause::sample().iter().for_each(|collector| low_pause(collector, objects));
    }
    for jdk in releases(&[21, 8, 25]) {
        println!("\n# JDK {}", jdk.release);
        for order in orders.clone() {
            if is_wanted("cycle") {
                cycle(&jdk, objects, order);
            }
            if is_wanted("why") {
                why::against_a_heap_dump(&jdk, objects, order);
            }
            if is_wanted("marker") {
                why::with_own_marking(&jdk, objects, order);
            }
            let mut collectors = Vec::from_iter(is_wanted("full-gc").then_some(G1));
            if is_wanted("collectors") {
                collectors.extend(["-XX:+UseSerialGC", "-XX:+UseParallelGC"]);
                collectors.extend((jdk.release == 8).then_some("-XX:+UseConcMarkSweepGC"));
            }
            for collector in collectors {
                // Many short collections give a narrower interval than a few long ones.
                full_gc(&jdk, collector, objects / 5, order);
            }
        }
        let run = |part, measure: &dyn Fn(&Jdk)| is_wanted(part).then(|| measure(&jdk));
        run("why", &|jdk| why::agent_memory(jdk, objects));
        run("why", &|jdk| why::in_a_full_gc(jdk, objects));
        run("crowded", &|jdk| why::beside_spinning_threads(jdk, objects));
        run("waste", &|jdk| why::against_waste(jdk, objects));
        run("scaling", &scaling);
        run("memory", &memory);
        run("start-up", &start_up);
    }
}

fn cycle(jdk: &Jdk, objects: usize, order: &str) {
    println!("\n## A concurrent cycle of G1, {objects} objects in {order} order");
    let mut jvm = Subject::start(jdk, &[G1, "-XX:+ExplicitGCInvokesConcurrent"], objects, order, 0);
    let lines = vec![[1u64; 8]; jvm.live_bytes() / 64];
    let [plain, marking, ours, census, touch, jcmd] = rounds(setting("ROUNDS", 9), || {
        let plain = jvm.watch(Subject::collect);
        // Each peer starts after a full GC, so none inherits the mixed GCs of the one before.
        let jcmd = jvm.watch(Subject::inspect).longest_pause();
        let (ours, census) = jvm.snapshot();
        let touch = touch(&lines);
        jvm.inspect();
        let pauses = [&plain, &ours].map(subject::Log::longest_pause);
        [pauses[0], plain.marking(), pauses[1], census, touch, jcmd]
    });
    let [jfr] = jvm.with_jfr(|jvm| rounds(3, || [jvm.watch(Subject::collect).longest_pause()]));
    show("longest pause, no agent (ms)", &plain, "");
    show("longest pause, hookspot (ms)", &ours, "");
    show("longest pause, jcmd (ms)", &jcmd, "");
    show("longest pause, JFR (ms)", &jfr, "");
    show("jcmd's pause / hookspot's", &ratio(&jcmd, &ours), "at least 200");
    show("JFR's pause / hookspot's", &ratio(&jfr, &ours), "");
    show("hookspot's pause - no agent's (ms)", &excess(&ours, &plain), "at most 1");
    show("census CPU (ms)", &census, "");
    show("census CPU / marking's", &ratio(&census, &marking), "at most 0.05");
    show("census CPU / touching each cache line", &ratio(&census, &touch), "at most 1.3");
}

/// The milliseconds that it takes to read one word of each of `lines`.
fn touch(lines: &[[u64; 8]]) -> f64 {
    let start = Instant::now();
    black_box(black_box(lines).iter().map(|line| line[0]).sum::<u64>());
    start.elapsed().as_secs_f64() * 1e3
}

fn low_pause(collector: &LowPause, objects: usize) {
    println!("\n## {collector}, {objects} objects in allocation order");
    let flags = [collector.flags(), vec!["-XX:-ZProactive", "-Xlog:gc+phases:stderr"]].concat();
    let mut jvm = Subject::start(&collector.jdk, &flags, objects, "allocation", 0);
    jvm.collect();
    let [plain, marking, ours, census, graph] = rounds(setting("ROUNDS", 5), || {
        let plain = jvm.watch(Subject::collect);
        let (ours, census) = jvm.snapshot();
        let graph = jvm.watch(|jvm| {
            common::hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
            std::fs::remove_file(jvm.file("a.hkg")).unwrap();
        });
        let pauses = [&plain, &ours, &graph].map(subject::Log::longest_pause);
        [pauses[0], plain.low_pause_marking(), pauses[1], census, pauses[2]]
    });
    let [jcmd] = rounds(2, || [jvm.watch(Subject::inspect).longest_pause()]);
    let [jfr] = jvm.with_jfr(|jvm| rounds(2, || [jvm.watch(Subject::collect).longest_pause()]));
    show("longest pause, no agent (ms)", &plain, "");
    show("longest pause, hookspot (ms)", &ours, "");
    show("longest pause, hookspot's graph (ms)", &graph, "");
    show("longest pause, jcmd (ms)", &jcmd, "");
    show("longest pause, JFR (ms)", &jfr, "");
    show("hookspot's pause - no agent's (ms)", &excess(&ours, &plain), "at most 1");
    show("census CPU (ms)", &census, "");
    show("census CPU / marking's", &ratio(&census, &marking), "at most 0.15");
}

fn full_gc(jdk: &Jdk, collector: &str, objects: usize, order: &str) {
    println!("\n## A full GC, {collector}, {objects} objects in {order} order");
    // Otherwise only some collections compact, and the peers would not be doing the same work.
    let mut jvm =
        Subject::start(jdk, &[collector, "-XX:MarkSweepAlwaysCompactCount=1"], objects, order, 0);
    let pause = |jvm: &mut Subject| jvm.watch(Subject::collect).longest_pause();
    pause(&mut jvm);
    let [plain, ours] = turns(setting("ROUNDS", 100), |peer| match peer {
        0 => pause(&mut jvm),
        _ => jvm.attached(pause),
    });
    show("pause, no agent (ms)", &plain, "");
    show("hookspot / no agent", &ratio(&ours, &plain), "at most 1.03");
    if collector == G1 {
        let [jfr] = jvm.with_jfr(|jvm| rounds(3, || [pause(jvm)]));
        show("JFR / no agent", &ratio(&jfr, &plain), "");
    }
}

/// The largest population fills nine tenths of a heap of 16 GB.
fn scaling(jdk: &Jdk) {
    for objects in [2_400_000, 24_000_000, setting("MOST_OBJECTS", 500_000_000)] {
        println!("\n## The added pause at {objects} objects");
        let flags = [G1, "-XX:+ExplicitGCInvokesConcurrent", "-XX:+AlwaysPreTouch"];
        let mut jvm = Subject::start(jdk, &flags, objects, "allocation", 0);
        jvm.collect();
        let (before, mut census) = (jvm.resident_mb(), Vec::new());
        let [plain, ours] = turns(setting("ROUNDS", 9), |peer| match peer {
            0 => jvm.watch(Subject::collect).longest_pause(),
            _ => {
                let (log, cpu) = jvm.snapshot();
                census.push(cpu * 1e6 / objects as f64);
                log.longest_pause()
            }
        });
        show("longest pause, no agent (ms)", &plain, "");
        show("added pause (ms)", &excess(&ours, &plain), "the same at each size");
        show("census CPU (ns an object)", &census, "the same at each size");
        show("added memory (MB)", &[jvm.resident_mb() - before], "the same at each size");
    }
}

fn memory(jdk: &Jdk) {
    println!("\n## Resident memory at 20,000 classes");
    let [added, peak] = rounds(3, || {
        let flags = [G1, "-XX:+ExplicitGCInvokesConcurrent", "-XX:+AlwaysPreTouch", "-Xint"];
        let mut jvm = Subject::start(jdk, &flags, 100_000, "allocation", 20_000);
        (0..3).for_each(|_| jvm.collect());
        let before = jvm.resident_mb();
        jvm.attached(|jvm| {
            (0..5).for_each(|_| jvm.collect());
            [jvm.resident_mb() - before, jvm.peak_mb() - before]
        })
    });
    show("added (MB)", &added, "at most 16");
    show("added at the peak (MB)", &peak, "");
}

fn start_up(jdk: &Jdk) {
    println!("\n## Start-up");
    // The library that users get is built apart, and is a third smaller than the one that tests load.
    let library = common::hookspot(["agent-path"]);
    let agent = format!("-agentpath:{}=strict", library.success().trim_end());
    let time = |flags: &[&str]| {
        let java = subject::population(jdk, 0, "allocation", 0).flags(flags);
        let start = Instant::now();
        let mut jvm = java.start();
        jvm.expect("ready");
        let time = start.elapsed().as_secs_f64() * 1e3;
        jvm.finish().assert_quiet();
        time
    };
    let peers: [&[&str]; 2] = [&[G1], &[G1, &agent]];
    let [plain, ours] = turns(setting("ROUNDS", 1000), |peer| time(peers[peer]));
    show("no agent (ms)", &plain, "");
    show("added (ms)", &excess(&ours, &plain), "at most 5");
}
