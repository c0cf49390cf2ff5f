//! What the `native` probe adds to a `malloc` and its `free`, and what it costs a real server.
//!
//! `cargo bench --bench native [calls|server]`. One JVM is measured with the probe on and off in turns, so
//! both have the same compiled code. The server needs H2's jar. `ROUNDS` sets the turns.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;
#[path = "../tests/native/mod.rs"]
mod native;

use common::{H2, Jdk, Jvm, hookspot};
use figures::{excess, ratio, show, show_ratio_of_sums, turns};

const ROUNDS: usize = 200;
const CALLS: u32 = 1_000_000;
const WARM_UP_ROUNDS: usize = 30;
const CONNECTIONS: u32 = 2;
const TRANSACTIONS: u32 = 1000;

fn main() {
    println!("{}", figures::LEGEND);
    let rounds = common::setting("ROUNDS", ROUNDS);
    for jdk in common::releases(&[21]) {
        println!("\n## JDK {}", jdk.release);
        if figures::is_wanted("calls") {
            calls(&jdk, rounds);
        }
        if figures::is_wanted("server") {
            server(&jdk, rounds);
        }
    }
}

fn switch(jvm: &Jvm, is_on: bool) {
    hookspot([if is_on { "enable" } else { "disable" }, &jvm.pid(), "native"]).assert_quiet();
}

/// The probe's samples so far, and the nanoseconds that they took.
fn sampling(jvm: &Jvm) -> [f64; 2] {
    let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
    ["returned", "total_ns"].map(|key| hooks["timings"][0]["latency"][key].as_f64().unwrap())
}

fn calls(jdk: &Jdk, rounds: usize) {
    let java = jdk.java("Outside").agent("probes=native,strict");
    native::compile_for_jdk(
        "tests/native/outside.cpp",
        java.dir().join("liboutside.so"),
        &jdk.home,
    );
    let mut jvm = java.start();
    jvm.ask("load");
    for size in [32, 1000] {
        let [off, on] = turns(rounds, |peer| {
            switch(&jvm, peer == 1);
            // The interval has to rise to the speed of the loop.
            jvm.ask(&format!("time {} {size}", CALLS / 4));
            jvm.ask(&format!("time {CALLS} {size}")).parse().unwrap()
        });
        show(&format!("malloc and free of {size} bytes, probe off (ns)"), &off, "");
        show("  added by the probe (ns)", &excess(&on, &off), "at most 2");
        show("  on, over off", &ratio(&on, &off), "");
    }
    let [samples, nanoseconds] = sampling(&jvm);
    println!("{samples} samples took {:.1} us each", nanoseconds / samples / 1e3);
    jvm.finish().assert_quiet();
}

fn server(jdk: &Jdk, rounds: usize) {
    let flags = ["-Xms512m", "-Xmx512m", "-XX:+UseG1GC"];
    let mut h2 =
        H2::start(jdk, |java| java.flags(flags).agent("probes=native,strict")).expect("H2");
    (0..WARM_UP_ROUNDS).for_each(|_| _ = h2.load(CONNECTIONS, TRANSACTIONS));
    let (mut sampled, mut speeds) = ([0.0; 2], [Vec::new(), Vec::new()]);
    let [off, on] = turns(rounds, |peer| {
        switch(&h2.server, peer == 1);
        // Each start of the probe has to learn the frames anew.
        h2.load(CONNECTIONS, TRANSACTIONS);
        let (before, cpu) = (sampling(&h2.server), h2.server.cpu_seconds());
        speeds[peer].push(h2.load(CONNECTIONS, TRANSACTIONS).per_second);
        let (cpu, after) = (h2.server.cpu_seconds() - cpu, sampling(&h2.server));
        sampled = [0, 1].map(|of| sampled[of] + after[of] - before[of]);
        cpu
    });
    show("H2's throughput, on over off", &ratio(&speeds[1], &speeds[0]), "at least 0.99");
    show("its CPU time, on over off", &ratio(&on, &off), "at most 1.01");
    show_ratio_of_sums("  of all rounds together", &on, &off, "");
    let share = sampled[1] / 1e7 / on.iter().sum::<f64>();
    println!("{} samples took {share:.3}% of the CPU time", sampled[0]);
    h2.server.finish().assert_quiet();
}
